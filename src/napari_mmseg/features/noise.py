"""What the noise is like: how far it is correlated, and how much blur it calls for."""

from functools import cache

import numpy as np

from napari_mmseg.sites.diffusion import diffuse
from napari_mmseg.sites.grid import Grid

BLUR_STEPS = (1, 2, 3, 5, 8, 12, 18, 27)
LONGEST_REACH = 4
_PLATEAU, _LEVEL = 1.25, 1.05  # growth from a lag to its double: nearly none, and none


def noise_reach(grid: Grid, plane: np.ndarray) -> int:
    """How many pixels apart the noise is independent, as after enlarging or demosaicing.

    The typical second difference grows with its lag until then, and no further. Where it never levels off, the image
    shows structure and not noise, and the answer is 1.
    """
    axes = [axis for axis, coupling in zip(grid.axes, grid.couplings, strict=True) if coupling > 0.75]
    if not axes or min(grid.shape[axis] for axis in axes) <= 4 * LONGEST_REACH:
        return 1
    values, inside = grid.shaped(plane), grid.shaped(grid.inside).view(bool)
    roughness = cache(lambda lag: _roughness(values, inside, axes, lag))
    for reach in range(1, LONGEST_REACH + 1):
        if roughness(2 * reach) <= _PLATEAU * roughness(reach):
            is_nearly = reach < LONGEST_REACH and roughness(2 * reach) > _LEVEL**2 * roughness(reach)
            return reach + 1 if is_nearly and roughness(2 * reach + 2) <= _LEVEL * roughness(reach + 1) else reach
    return 1


def _roughness(values: np.ndarray, inside: np.ndarray, axes: list[int], lag: int) -> float:
    bends = []
    for axis in axes:
        x, used = np.moveaxis(values, axis, 0), np.moveaxis(inside, axis, 0)
        before, at, after = (slice(start, len(x) - 2 * lag + start, 3) for start in (0, lag, 2 * lag))
        bends.append(np.abs(x[before] - 2 * x[at] + x[after])[used[before] & used[at] & used[after]])
    pooled = np.concatenate(bends)
    # The mean of all but the top fifth ignores edges, and unlike a median it does not jump between integer levels.
    kept = len(pooled) * 4 // 5
    return float(np.partition(pooled, kept)[:kept].mean()) if kept else 0.0


def rounding_variances(points: np.ndarray) -> np.ndarray:
    """Per channel of (P, N) values: step²/12, the step being the least gap between its levels."""
    gaps = np.diff(np.sort(points, axis=1), axis=1)
    steps = np.min(gaps, axis=1, where=gaps > 0, initial=np.inf)
    return np.where(np.isfinite(steps), steps, 0) ** 2 / 12


def white_noise(grid: Grid) -> np.ndarray:
    """A flat plane of ±1, to measure what a blur does to noise on this very grid."""
    plane = grid.planes(1)
    plane[0] = (2 * np.random.default_rng(0).integers(0, 2, plane.shape[1], np.int8) - 1) * grid.inside
    return plane


def best_blur(grid: Grid, features: np.ndarray) -> tuple[int, np.ndarray]:
    """The steps of diffusion that best predict a site from its neighbours, and the features after them.

    This is generalised cross-validation, which needs no estimate of the noise.
    """
    probe = white_noise(grid)
    blurred, blurred_probe, done = features, probe, 0
    best = np.inf, 0, features
    for steps in BLUR_STEPS:
        blurred, blurred_probe = diffuse(grid, blurred, steps - done), diffuse(grid, blurred_probe, steps - done)
        own_weight = np.vdot(probe, blurred_probe) / grid.n_sites
        error = np.square(features - blurred).sum(dtype=np.float64) / max(1 - own_weight, 1e-6) ** 2
        if error >= best[0]:
            break
        best, done = (error, steps, blurred), steps
    return best[1:]
