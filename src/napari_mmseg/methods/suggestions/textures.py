"""Suggestions that divide an image by the strength and direction of its gradient."""

import numpy as np

from napari_mmseg.features.cues import GRAIN, SURROUNDINGS, Cue, Neighbourhoods
from napari_mmseg.kernels.separable import TRUNCATE
from napari_mmseg.methods.cues import FilterMethod, suggestion

_COARSE, _PATCH = 3.0, 8.0  # the σ of coarse detail, and of the window over which a pattern is judged
_FLATTEST = 1e-5  # a squared slope, about that of 8-bit rounding, which keeps the logarithm finite


def _roughness(levels: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    """Return the local mean of the log squared gradient, which a few strong edges cannot dominate."""
    return [near.blur(np.log(_energy(near.slopes(near.blur(levels.mean(axis=0), GRAIN)))), SURROUNDINGS)]


def _patterns(levels: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    """Return the local strength of fine and coarse detail, and the fine detail's direction in the last two axes."""
    brightness = levels.mean(axis=0)
    fine, coarse = (near.slopes(near.blur(brightness, sigma)) for sigma in (GRAIN, _COARSE))
    energies = [_energy(fine), _energy(coarse)]
    planes = [np.log(energy) / 2 for energy in energies]
    if len(fine) > 1:
        down, across = fine[-2:]
        planes += [2 * (down * down - across * across) / energies[0], 4 * down * across / energies[0]]
    return [near.blur(plane, _PATCH) for plane in planes]


def _energy(slopes: list[np.ndarray]) -> np.ndarray:
    return sum((slope * slope for slope in slopes[1:]), slopes[0] * slopes[0] + np.float32(_FLATTEST))


ROUGHNESS = suggestion(
    name="roughness",
    description="Rough areas against smooth ones.",
    method=FilterMethod(Cue("roughness", _roughness, reach=TRUNCATE * (GRAIN + SURROUNDINGS)), count=2),
    rank=7,
)
PATTERNS = suggestion(
    name="patterns",
    description="Three textures, by the strength, coarseness and direction of their detail.",
    method=FilterMethod(Cue("patterns", _patterns, reach=TRUNCATE * (_COARSE + _PATCH)), count=3),
    rank=8,
    pixel_bytes=56,
)
