"""The paper's equations for one vector of sites: the WIDTH sites that begin at index `at`.

`z` is a (K, WIDTH) scratch array. Sums are gathered per lane in float32 over RUN sites, and then added up in float64.
Loops over the classes have short bodies, since a long one runs out of vector registers.
"""

from typing import Any, NamedTuple

import numpy as np

from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.kernels.compiled import inner_kernel, kernel
from napari_mmseg.kernels.fast_math import exp, log, maximum, minimum
from napari_mmseg.kernels.lanes import WIDTH, Lanes, any_above, if_above, load, prefetch, spread, sqrt, store, total

RUN = 64 * WIDTH
AHEAD = 4 * WIDTH  # how far to prefetch
LOWEST = -1e30
TINY = 1e-30
_SMALLEST_WEIGHT = 1e-9


class Sites(NamedTuple):
    """The arrays of a grid and its features, in the form that kernels take."""

    features: np.ndarray  # (F, sites)
    inside: np.ndarray  # (sites,)
    pins: np.ndarray  # (sites,) 0, or 1 + the class that a site must take
    links: np.ndarray  # (D, sites)
    strides: np.ndarray  # (D,)


class Gaussians(NamedTuple):
    """The classes' Gaussians (eq. 1) in float32, such that ln N(x) = log_peaks − |whitening (x − means)|²."""

    means: np.ndarray  # (K, F)
    whitening: np.ndarray  # (K, F, F), lower triangular
    log_peaks: np.ndarray  # (K,)


def sites_of(grid: Grid, features: np.ndarray, pins: np.ndarray | None = None) -> Sites:
    """Bundle a grid with its flat feature planes. `pins` has the grid's shape."""
    flat_pins = grid.planes(1, np.uint8) if pins is None else grid.flat(pins[None], np.uint8)
    return Sites(features, grid.inside, flat_pins[0], grid.links, grid.strides)


def gaussians_of(means: np.ndarray, covariances: np.ndarray) -> Gaussians:
    roots = np.linalg.cholesky(covariances)
    log_peaks = -np.log(np.sqrt(2 * np.pi) * np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    parts = means, np.linalg.inv(roots) / np.sqrt(2), log_peaks
    return Gaussians(*(np.ascontiguousarray(part, np.float32) for part in parts))


@kernel
def scratch(rows: int) -> np.ndarray:
    """Return (rows, WIDTH) zeros that start on a cache line, since a vector across two lines costs double."""
    raw = np.zeros(rows * WIDTH + 16, np.float32)
    skip = -np.int64(raw.ctypes.data) % 64 // 4
    return raw[skip : skip + rows * WIDTH].reshape(rows, WIDTH)


@inner_kernel
def add(partial: np.ndarray, row: Any, x: Lanes) -> None:
    store(partial, row, load(partial, row) + x)


@inner_kernel
def drain(partial: np.ndarray, sums: np.ndarray) -> None:
    """Add each row's lanes to its float64 sum, and clear the row."""
    for row in range(len(partial)):
        sums[row] += total(load(partial, row))
        store(partial, row, spread(0))


@inner_kernel
def log_density(features: np.ndarray, gaussians: Gaussians, j: int, at: int) -> Lanes:
    """Return ln N(x) of component j (eq. 1). If the mixture has no Gaussians, feature plane j holds that value."""
    means, whitening = gaussians.means, gaussians.whitening
    if means.shape[1] == 0:
        return load(features, (j, at))
    first = load(features, (0, at)) - means[j, 0]
    white = whitening[j, 0, 0] * first
    density = gaussians.log_peaks[j] - white * white
    for f in range(1, len(features)):
        white = whitening[j, f, 0] * first
        for g in range(1, f + 1):
            white += whitening[j, f, g] * (load(features, (g, at)) - means[j, g])
        density -= white * white
    return density


@inner_kernel
def posterior(
    sites: Sites, gaussians: Gaussians, local: np.ndarray, weights: np.ndarray, at: int, z: np.ndarray
) -> tuple[Lanes, Lanes, Lanes]:
    """Write the numerators of eq. 9 to `z`. Return the factor that turns them into ⟨z⟩, 1/y, and the log-likelihood.

    The denominator sums over πₗωₗ. Eq. 9 prints ωⱼ there, with which ⟨z⟩ would not sum to 1. y = Σⱼ ωⱼπⱼ is the point
    at which eq. 10 takes the tangent of −ln y.
    """
    y, top, evidence = spread(TINY), spread(LOWEST), spread(TINY)
    for j in range(len(weights)):
        pi, density = load(local, (j, at)), log_density(sites.features, gaussians, j, at)
        store(z, j, density)
        # A class that π rules out must not set the scale, or all the others could underflow.
        top = if_above(pi, 0, maximum(top, density), top)
        y += weights[j] * pi
    for j in range(len(weights)):
        joint = weights[j] * load(local, (j, at)) * exp(load(z, j) - top)
        store(z, j, joint)
        evidence += joint
    inverse_y, inside = minimum(1 / y, 1e15), load(sites.inside, at)
    return pin(sites.pins, at, z, inside / evidence), inverse_y, inside * (log(evidence * inverse_y) + top)


@inner_kernel
def pin(pins: np.ndarray, at: int, z: np.ndarray, factor: Lanes) -> Lanes:
    """Give each pinned site wholly to its class, and return the factor that now normalises `z`."""
    pinned = load(pins, at)
    if any_above(pinned, 0):
        for j in range(len(z)):
            miss = pinned - (j + 1)
            store(z, j, if_above(pinned, 0, if_above(miss * miss, 0, 0, 1), load(z, j)))
    return if_above(pinned, 0, 1, factor)


@inner_kernel
def n_moments(n_features: int) -> int:
    return (n_features + 1) * (n_features + 2) // 2


@inner_kernel
def add_moments(features: np.ndarray, means: np.ndarray, j: int, at: int, share: Lanes, partial: np.ndarray) -> None:
    """Add the lower triangle of ⟨z⟩ v vᵀ, with v = (1, x − μ), to class j's rows. The updates of μ and Λ need it."""
    row = j * n_moments(means.shape[1])
    add(partial, row, share)
    if means.shape[1] == 0:
        return
    first = load(features, (0, at)) - means[j, 0]
    add(partial, row + 1, share * first)
    add(partial, row + 2, share * first * first)
    row += 3
    for f in range(1, len(features)):
        weighted = share * (load(features, (f, at)) - means[j, f])
        add(partial, row, weighted)
        for g in range(f + 1):
            add(partial, row + 1 + g, weighted * (load(features, (g, at)) - means[j, g]))
        row += f + 2


@inner_kernel
def move_local(pulls: np.ndarray, targets: np.ndarray, z: np.ndarray, inside: Lanes, at: int, out: np.ndarray) -> None:
    """Solve eq. 12 for π, project the roots onto the simplex, and write them to `out`.

    `pulls` holds −a and `targets` holds b. `z` holds ⟨z⟩ = 2c, and is overwritten.
    """
    excess, lowest = spread(-1), spread(-LOWEST)
    for j in range(len(z)):
        prefetch(out, (j, at + AHEAD))
        root = _positive_root(load(pulls, j), load(targets, j), load(z, j))
        store(z, j, root)
        excess, lowest = excess + root, minimum(lowest, root)
    _project(z, excess / len(z), lowest, inside, at, out)


@inner_kernel
def _positive_root(a: Lanes, b: Lanes, share: Lanes) -> Lanes:
    """Return the positive root of −aπ² + bπ + ⟨z⟩/2 (eq. 12), by whichever formula avoids cancellation."""
    root = sqrt(b * b + (a + a) * share)
    return if_above(b, 0, b + root, share) / if_above(b, 0, a + a, maximum(root - b, TINY))


@inner_kernel
def _project(rows: np.ndarray, cut: Lanes, lowest: Lanes, inside: Lanes, at: int, out: np.ndarray) -> None:
    """Project onto the simplex, as the paper does after eq. 12, by Michelot's algorithm.

    The projection subtracts one `cut` from all values and clips them at 0. The cut is raised until the rest sum to 1.
    """
    for _ in range(len(rows)):
        if not any_above(inside * cut, lowest):
            break
        excess, count, lowest = spread(-1), spread(0), spread(-LOWEST)
        for j in range(len(rows)):
            value = load(rows, j)
            excess += if_above(value, cut, value, 0)
            count += if_above(value, cut, 1, 0)
            lowest = minimum(lowest, if_above(value, cut, value, -LOWEST))
        cut = excess / maximum(count, 1)
    for j in range(len(rows)):
        value = inside * (load(rows, j) - cut)
        store(out, (j, at), if_above(value, _SMALLEST_WEIGHT, value, 0))
