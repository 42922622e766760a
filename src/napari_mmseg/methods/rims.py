"""A blurred edge is not a class."""

import numpy as np

from napari_mmseg.core.sites.grid import Grid, Planes

_POINTS = 1 << 15
_STEEPER = 2.5
_ON_THE_WAY = 0.25  # how far from the line between two classes a rim's mean may lie, in lengths of that line
_PEAKED = 0.5  # of a class's values, in the middle third of its range
_THIN = 1.2  # sites across
_CONTACT = 0.2  # the least share of its border that a rim has on each of its two sides


def rim_classes(planes: Planes, blurred: np.ndarray, labels: np.ndarray, means: np.ndarray) -> np.ndarray:
    """(K,) true for a class between two others, in value and in space, on a far steeper slope, and with no peak."""
    grid = planes.grid
    rims = np.zeros(len(means), bool)
    if len(means) < 3 or not len(grid.axes):
        return rims
    slopes, touches = _slopes(grid, blurred, labels, len(means)), contacts(grid, labels, len(means))
    for j, mean in enumerate(means):
        flat = np.flatnonzero(slopes * _STEEPER < slopes[j])
        for a, b in ((a, b) for a in flat for b in flat if a < b):
            way = means[b] - means[a]
            places = (means - means[a]) @ way / max(way @ way, 1e-30)
            aside = np.linalg.norm(mean - means[a] - places[j] * way)
            sides = touches[j, places < places[j]].sum(), touches[j, places > places[j]].sum()
            between = 0 < places[j] < 1 and aside < _ON_THE_WAY * np.linalg.norm(way)
            if between and min(sides) > _CONTACT * sum(sides) and not rims[j]:
                values = (planes.values[:, grid.subsample(labels == j + 1, _POINTS)].T - means[a]) @ way / (way @ way)
                # The pixels along a sharp edge take only a few values, so a peak says nothing of so thin a class.
                is_thin = touches[j].sum() < _THIN * len(grid.axes) * sum(sides)
                rims[j] = is_thin or not _has_peak(values, places, places[j])
    return rims


def _has_peak(values: np.ndarray, places: np.ndarray, own: float) -> bool:
    """Whether a class's values crowd about its own place. Those of a slope fill the way to the next classes evenly."""
    width = (
        places.min(where=places > own, initial=places.max()) - places.max(where=places < own, initial=places.min())
    ) / 2
    return bool(np.mean(np.abs(values - own) < width / 6) > _PEAKED)


def cohesion(grid: Grid, members: np.ndarray) -> float:
    """The share of a class's links that stay within it: 0 for specks, ½ for lines in 2-D, near 1 for regions."""
    return int(grid.within(members).links[:, members].sum()) / max(int(grid.links[:, members].sum()), 1)


def contacts(grid: Grid, labels: np.ndarray, n_classes: int) -> np.ndarray:
    """(K, K): how many of a sample of links join each two classes."""
    sites, counts = grid.subsample(grid.inside, _POINTS), np.zeros((n_classes + 1) ** 2)
    for linked, stride in zip(grid.links, grid.strides, strict=True):
        pairs = labels[sites].astype(int) * (n_classes + 1) + labels[sites + stride * linked[sites]]
        counts += np.bincount(pairs, minlength=len(counts))
    table = counts.reshape(n_classes + 1, -1)[1:, 1:]
    return table + table.T


def _slopes(grid: Grid, blurred: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
    """Each class's median gradient."""
    sites = grid.subsample(grid.inside, _POINTS)
    squares = np.zeros(len(sites))
    for linked, stride, coupling in zip(grid.links, grid.strides, grid.couplings, strict=True):
        ahead, behind = sites + stride * linked[sites], sites - stride * linked[sites - stride]
        squares += coupling**2 * np.square(blurred[:, ahead] - blurred[:, behind]).sum(axis=0)
    members = (squares[labels[sites] == label] for label in range(1, n_classes + 1))
    return np.sqrt([np.median(values) if len(values) else np.nan for values in members])
