"""Suggestions that divide an image by its brightness."""

import numpy as np

from napari_mmseg.features.cues import FINE, Cue, Neighbourhoods
from napari_mmseg.kernels.separable import TRUNCATE
from napari_mmseg.methods.cues import FilterMethod, highest, lowest, suggestion


def _brightness(levels: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    return [near.blur(levels.mean(axis=0), FINE)]


def _root_of_brightness(levels: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    """Take the square root, which evens out photon noise and spreads the dark shades."""
    return [np.sqrt(near.blur(levels.mean(axis=0), FINE))]


_ROOT = Cue("root of brightness", _root_of_brightness, reach=TRUNCATE * FINE)

DARK_OBJECTS = suggestion(
    name="dark-objects",
    description="The darkest of three shades, against the rest.",
    method=FilterMethod(_ROOT, count=3, foreground=lowest),
    rank=1,
)
BRIGHT_OBJECTS = suggestion(
    name="bright-objects",
    description="The brightest of three shades, against the rest.",
    method=FilterMethod(_ROOT, count=3, foreground=highest),
    rank=2,
)
SHADES = suggestion(
    name="shades",
    description="Four shades of brightness.",
    method=FilterMethod(Cue("shades", _brightness, reach=TRUNCATE * FINE), count=4),
    rank=3,
)
