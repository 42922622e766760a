"""A suggestion that finds small things on an uneven background."""

import numpy as np

from napari_mmseg.features.cues import FINE, SURROUNDINGS, Cue, Neighbourhoods
from napari_mmseg.kernels.separable import TRUNCATE
from napari_mmseg.methods.cues import FilterMethod, farthest, suggestion


def _contrast(levels: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    """Return a difference of Gaussians: the brightness less that of the surroundings."""
    brightness = levels.mean(axis=0)
    return [near.blur(brightness, FINE) - near.blur(brightness, SURROUNDINGS)]


LOCAL_CONTRAST = suggestion(
    name="local-contrast",
    description="Small things that are darker, or else brighter, than their surroundings.",
    method=FilterMethod(Cue("local contrast", _contrast, reach=TRUNCATE * SURROUNDINGS), count=3, foreground=farthest),
    rank=5,
)
