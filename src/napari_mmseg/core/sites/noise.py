"""What the noise is like: how far it is correlated, whether it is striped, and how much blur it calls for."""

from functools import cache

import numpy as np

from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Grid

BLUR_STEPS = (1, 2, 3, 5, 8, 12, 18, 27)
LONGEST_REACH = 4
_TRIMMED_BEND = 1.37  # the roughness of white noise, in its standard deviations
_NOISE_ENTROPY = 1.9  # Gaussian noise has 2.1 in bins of half its deviation
_MOST_BINS = 1 << 14
_STRIPE_LAG, _MOST_STRIPED = 8, 0.8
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
            reach += is_nearly and roughness(2 * reach + 2) <= _LEVEL * roughness(reach + 1)
            # Noise can only widen the histogram. If that is narrower, these are small regions of a few values.
            deviation = roughness(reach) / _TRIMMED_BEND
            is_noise = deviation > 0 and entropy(2 * values[inside][::7] / deviation) > _NOISE_ENTROPY
            return reach if is_noise else 1
    return 1


def entropy(values: np.ndarray) -> float:
    """In nats, of a histogram with bins of width 1, each value shared between the two nearest."""
    middle = np.median(values)
    bins, fractions = np.divmod(np.clip(values - middle, -_MOST_BINS, _MOST_BINS) + _MOST_BINS, 1)
    counts = np.bincount(np.append(bins, bins + 1).astype(int), np.append(1 - fractions, fractions))
    shares = counts[counts > 0] / len(values)
    return float(-shares @ np.log(shares))


def stripe_gain(grid: Grid, plane: np.ndarray, white_gain: float) -> float:
    """The variance that a blur leaves of a camera's row, column or slice noise, over that of the pixels' own noise.

    `white_gain` is what it leaves of the latter. An offset per row gives the same bend all along the row.
    """
    values, inside, gain = grid.shaped(plane), grid.shaped(grid.inside).view(bool), 0.0
    for d, axis in enumerate(grid.axes):
        x, used = np.moveaxis(values, axis, 0), np.moveaxis(inside, axis, 0)
        signs = np.sign(x[:-2] - 2 * x[1:-1] + x[2:]) * (used[:-2] & used[1:-1] & used[2:])
        correlations = []
        for other in (other for other in grid.axes if other != axis and grid.shape[other] > _STRIPE_LAG):
            along = np.moveaxis(np.moveaxis(signs, 0, axis), other, 0)
            products = along[_STRIPE_LAG:] * along[:-_STRIPE_LAG]
            count = max(int(np.count_nonzero(products)), 1)
            if (agreement := float(products.sum(dtype=np.float64)) / count) > 4 / np.sqrt(count):
                correlations.append(min(float(np.sin(np.pi / 2 * agreement)), _MOST_STRIPED))
        if correlations:
            share = np.mean(correlations)
            left = white_gain ** (1 - len(correlations) / len(grid.axes))
            gain += left * share / (1 if d == grid.finest else 1 - share)
    return float(gain)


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


def rounding_errors(points: np.ndarray) -> np.ndarray:
    """The deviation per channel of (P, N) values: step/√12, the step being the least gap between its levels."""
    gaps = np.diff(np.sort(points, axis=1), axis=1)
    steps = np.min(gaps, axis=1, where=gaps > 0, initial=np.inf)
    return np.where(np.isfinite(steps), steps, 0) / np.sqrt(12)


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
