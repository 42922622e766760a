"""What an image's noise is like: how far it is correlated, whether it is striped, and whether it is all there is."""

from functools import cache

import numpy as np

from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.kernels.compiled import kernel

_LONGEST_REPEAT = _LONGEST_CORRELATION = 4  # pixels
LONGEST_REACH = _LONGEST_REPEAT * _LONGEST_CORRELATION
_BLUR_CHOICES = (1, 2, 3, 5, 8, 12, 18, 27)  # steps of diffusion
_PLATEAU = 1.25  # the most that the roughness may grow from a lag to its double, once the noise is independent
_HEAVY_TAIL = 4.4  # the 80th percentile of the bends over their 30th. It is 3.3 for Gaussian noise.
_TRIMMED_BEND = 1.37  # the mean of the lower four fifths of the bends of white noise, in its standard deviations
_NOISE_ENTROPY = 1.9  # Gaussian noise has 2.1 nats, in bins of half its standard deviation.
_TEST_BLURS = (4, 16, 64)  # steps of diffusion, which give σ = 1.3, 2.5 and 5 pixels
_SLOPE_TOLERANCE = 0.05
_TWO_PEAKS = -0.7  # an excess kurtosis, which is 0 for a Gaussian and −2 for two sharp peaks
_STRIPE_LAG, _MOST_STRIPED = 8, 0.8
_LONE_SHARE = 0.1  # of the runs of one value
_MOST_BINS = _POINTS = 1 << 14


def repeat_factor(grid: Grid, plane: np.ndarray) -> int:
    """Return how many times each pixel is repeated along the finest axes, as after zooming without interpolation."""
    factors = set()
    for d in grid.finest:
        values = np.moveaxis(grid.shaped(plane), grid.axes[d], -1)
        is_linked = np.moveaxis(grid.shaped(grid.links[d]), grid.axes[d], -1)[..., :-1] > 0
        lines, places = np.divmod(np.flatnonzero((np.diff(values) != 0) & is_linked), values.shape[-1] - 1)
        runs = np.diff(places)[np.diff(lines) == 0]
        factor = int(np.gcd.reduce(runs)) if len(runs) else 1
        # A drawing on a coarse raster has such runs too, but few of them are as short as the factor.
        factors.add(factor if factor <= _LONGEST_REPEAT and 2 * np.count_nonzero(runs == factor) > len(runs) else 1)
    return factors.pop() if len(factors) == 1 else 1


def noise_reach(grid: Grid, plane: np.ndarray) -> int:
    """Return how many pixels apart the noise is independent. Interpolation and demosaicing make that more than 1.

    A bend is the size of a second difference. The typical bend grows with its lag up to that distance, and no further.
    If it never levels off, or if the bends are far from Gaussian, the image shows texture, and the answer is 1.
    """
    axes = [grid.axes[d] for d in grid.finest]
    if not axes or min(grid.shape[axis] for axis in axes) <= 4 * _LONGEST_CORRELATION:
        return 1
    values, inside = grid.shaped(plane), grid.shaped(grid.inside).view(bool)

    @cache
    def bends(lag: int) -> np.ndarray:
        """Return the lower four fifths of the bends, sorted. The rest may lie on edges."""
        found = []
        for axis in axes:
            x, used = np.moveaxis(values, axis, 0), np.moveaxis(inside, axis, 0)
            is_used = used[: -2 * lag] & used[lag:-lag] & used[2 * lag :]
            found.append(np.abs(x[: -2 * lag] - 2 * x[lag:-lag] + x[2 * lag :])[is_used])
        pooled = np.sort(np.concatenate(found))
        return pooled[: len(pooled) * 4 // 5]

    for reach in range(1, _LONGEST_CORRELATION + 1):
        near, far = bends(reach), bends(2 * reach)
        if not len(near) or not len(far):
            break
        if far.mean() <= _PLATEAU * near.mean():
            if reach == 1 or not 0 < far[-1] <= _HEAVY_TAIL * far[len(far) * 3 // 8]:
                return 1
            # Noise can only widen the histogram. If that is narrower than the noise, these are grains of a few values.
            deviation = near.mean() / _TRIMMED_BEND
            return reach if entropy(2 * values[inside] / deviation) > _NOISE_ENTROPY else 1
    return 1


def is_featureless(grid: Grid, plane: np.ndarray) -> bool:
    """Tell whether a flat plane is only noise, however smooth that is.

    Gaussian noise is equally rough everywhere, so its slopes have the same distribution whatever its correlation.
    A specimen has steep edges between flat areas, and a regular pattern has slopes that are too much alike. So the
    slopes are compared with those of white noise on the same grid, under three blurs. Faint classes may show no edges,
    but a blur then gives the histogram two peaks, which its kurtosis reveals.
    """
    blurred, done = np.vstack([plane, white_noise(grid)[0]]), 0
    for steps in _TEST_BLURS:
        blurred, done = diffuse(grid, blurred, steps - done), steps
        by_chance = np.sqrt(steps / grid.n_sites)  # A wide blur leaves few independent values.
        own, of_noise = (_slope_unevenness(grid, each) for each in blurred)
        if not abs(own / of_noise - 1) < _SLOPE_TOLERANCE + by_chance / 2:
            return False
        if excess_kurtosis(blurred[0, grid.inside.view(bool)]) < _TWO_PEAKS - 8 * by_chance:
            return False
    return True


def excess_kurtosis(values: np.ndarray) -> float:
    """Return the fourth standardised moment, less the 3 of a Gaussian."""
    squares = np.square(values - values.mean(), dtype=np.float64)
    return float(np.square(squares).mean() / max(squares.mean() ** 2, 1e-300) - 3)


def _slope_unevenness(grid: Grid, plane: np.ndarray) -> float:
    """Return the mean squared slope over the squared mean slope, after evening out any preferred direction."""
    gradients = grid.gradients(plane)
    if not gradients.any():
        return np.nan
    variances, axes = np.linalg.eigh(covariance(gradients, gradients.shape[1]))
    whitening = axes.T / np.sqrt(np.maximum(variances, 1e-3 * variances[-1]))[:, None]
    squares = np.square(whitening.astype(np.float32) @ gradients).sum(axis=0)
    return float(squares.mean(dtype=np.float64) / np.sqrt(squares).mean(dtype=np.float64) ** 2)


def noise_covariance(grid: Grid, planes: np.ndarray) -> np.ndarray:
    """Return the covariance of the white noise in flat planes, which is half that of the steps between neighbours."""
    if not grid.finest:
        return covariance(planes, grid.n_sites)
    count = 2 * grid.n_edges[grid.finest].sum()
    return np.sum([covariance(grid.steps(planes, d), count) for d in grid.finest], axis=0)


@kernel
def covariance(planes: np.ndarray, count: float) -> np.ndarray:
    """Return the sums of products of (F, N) values about 0, divided by `count`."""
    sums = np.zeros((len(planes), len(planes)))
    for f in range(len(planes)):
        for g in range(f + 1):
            total, first, second = 0.0, planes[f], planes[g]
            for n in range(len(first)):
                total += np.float64(first[n]) * second[n]
            sums[f, g] = sums[g, f] = total / count
    return sums


def stripe_gain(grid: Grid, plane: np.ndarray, white_gain: float) -> float:
    """Return the variance that a blur leaves of a camera's row, column or slice noise, over `noise_covariance`.

    `white_gain` is the share of white noise that the blur leaves. An offset per row gives the same bend across the row
    all along it, so stripes are measured by how often the signs of two such bends agree.
    """
    values, inside, gain = grid.shaped(plane), grid.shaped(grid.inside).view(bool), 0.0
    for d, axis in enumerate(grid.axes):
        x, used = np.moveaxis(values, axis, 0), np.moveaxis(inside, axis, 0)
        signs = np.sign(x[:-2] - 2 * x[1:-1] + x[2:]) * (used[:-2] & used[1:-1] & used[2:])
        correlations = []
        for other in grid.axes:
            if other == axis or grid.shape[other] <= _STRIPE_LAG:
                continue
            along = np.moveaxis(np.moveaxis(signs, 0, axis), other, 0)
            products = along[_STRIPE_LAG:] * along[:-_STRIPE_LAG]
            count = max(int(np.count_nonzero(products)), 1)
            agreement = float(products.sum(dtype=np.float64)) / count
            if agreement > 4 / np.sqrt(count):
                correlations.append(min(float(np.sin(np.pi / 2 * agreement)), _MOST_STRIPED))
        if correlations:
            share = np.mean(correlations)  # of the stripes in a pixel's variance
            measured = 1 - share + (share / len(grid.finest) if d in grid.finest else 0)
            # The blur averages over stripes only across them.
            gain += white_gain ** (1 - len(correlations) / len(grid.axes)) * share / measured
    return float(gain)


def rounding_errors(points: np.ndarray) -> np.ndarray:
    """Return the standard deviation that rounding added to each row of values: the least gap between them over √12."""
    gaps = np.diff(np.sort(points, axis=1), axis=1)
    steps = np.min(gaps, axis=1, where=gaps > 0, initial=np.inf)
    return np.where(np.isfinite(steps), steps, 0) / np.sqrt(12)


def is_drawing(grid: Grid, values: np.ndarray) -> bool:
    """Tell whether flat planes consist of areas of one value. Noise, even rounded to a few levels, has lone pixels."""
    n_runs = n_lone = 0
    for linked, stride in zip(grid.links, grid.strides, strict=True):
        sites = grid.subsample(linked[stride:] & linked[:-stride], _POINTS)
        before, here, after = (values[:, sites + step * stride] for step in range(3))
        starts_run, ends_run = (before != here).any(axis=0), (here != after).any(axis=0)
        n_runs += int(starts_run.sum())
        n_lone += int((starts_run & ends_run).sum())
    return n_lone < _LONE_SHARE * n_runs


def white_noise(grid: Grid) -> np.ndarray:
    """Return one flat plane of Gaussian noise, to measure what a filter does to noise on this very grid."""
    plane = grid.planes(1)
    plane[0, grid.inside.view(bool)] = np.random.default_rng(0).standard_normal(grid.n_sites, np.float32)
    return plane


def best_blur(grid: Grid, features: np.ndarray) -> tuple[int, np.ndarray]:
    """Return the steps of diffusion that best predict a site from its neighbours, and the features after them.

    This is generalised cross-validation, which needs no estimate of the noise.
    """
    probe = white_noise(grid)
    blurred, blurred_probe, done = features, probe, 0
    least_error, best = np.inf, features
    for steps in _BLUR_CHOICES:
        blurred, blurred_probe = diffuse(grid, blurred, steps - done), diffuse(grid, blurred_probe, steps - done)
        own_weight = np.vdot(probe, blurred_probe) / np.vdot(probe, probe)  # of a site in its own blurred value
        error = np.square(features - blurred).sum(dtype=np.float64) / max(1 - own_weight, 1e-6) ** 2
        if error >= least_error:
            break
        least_error, best, done = error, blurred, steps
    return done, best


def entropy(values: np.ndarray) -> float:
    """Return the entropy in nats of a histogram with bins of width 1. Each value is shared by its two nearest bins."""
    middle = np.median(values)
    bins, fractions = np.divmod(np.clip(values - middle, -_MOST_BINS, _MOST_BINS) + _MOST_BINS, 1)
    counts = np.bincount(np.append(bins, bins + 1).astype(int), np.append(1 - fractions, fractions))
    shares = counts[counts > 0] / len(values)
    return float(-shares @ np.log(shares))
