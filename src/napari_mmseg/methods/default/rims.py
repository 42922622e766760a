"""Rims: classes that are only the blurred edge between two other classes. K is the number of classes."""

from itertools import combinations

import numpy as np

from napari_mmseg.core.sites.grid import Grid, Planes

_STEEPER = 2.5  # how many times steeper a rim is than the classes on its two sides
_OFF_THE_LINE = 0.25  # how far a rim's mean may lie from the line between those classes, in lengths of that line
_CONTACT = 0.2  # the least share of its border that a rim has on each of its two sides
_THIN = 1.2  # sites across
_PEAKED = 0.5  # A class has a peak if more than this share of its values lie in the middle third of its range.
_POINTS = 1 << 15


def rim_classes(planes: Planes, blurred: np.ndarray, labels: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Tell for each class whether it is a rim.

    A rim lies between two much flatter classes, both in value and in space, and has no peak in the histogram. A real
    shell, such as a membrane, does have one.
    """
    grid, is_rim = planes.grid, np.zeros(len(means), bool)
    if len(means) < 3 or not len(grid.axes):
        return is_rim
    slopes, contacts = _median_slopes(grid, blurred, labels, len(means)), _contacts(grid, labels, len(means))
    for j in range(len(means)):
        flatter = np.flatnonzero(_STEEPER * slopes < slopes[j]).tolist()
        is_rim[j] = any(_is_edge_of(pair, j, planes, labels, means, contacts[j]) for pair in combinations(flatter, 2))
    return is_rim


def cohesion(grid: Grid, members: np.ndarray) -> float:
    """Return the share of a class's links that stay within it: 0 for dots, ½ for lines in 2-D, nearly 1 for regions."""
    return int(grid.within(members).links[:, members].sum()) / max(int(grid.links[:, members].sum()), 1)


def _is_edge_of(
    pair: tuple[int, int], j: int, planes: Planes, labels: np.ndarray, means: np.ndarray, contacts: np.ndarray
) -> bool:
    """Tell whether class j is the edge between a pair of classes. `contacts` counts its links to each class."""
    origin, line = means[pair[0]], means[pair[1]] - means[pair[0]]
    to_place = line / max(line @ line, 1e-30)
    places = (means - origin) @ to_place  # of all the means along the line, on which the pair are at 0 and 1
    place = places[j]
    if not 0 < place < 1 or np.linalg.norm(means[j] - origin - place * line) >= _OFF_THE_LINE * np.linalg.norm(line):
        return False
    below, above = contacts[places < place].sum(), contacts[places > place].sum()
    if min(below, above) <= _CONTACT * (below + above):
        return False
    # The pixels along a sharp edge take only a few values, so a peak proves nothing in a class that is one pixel thin.
    if contacts.sum() < _THIN * len(planes.grid.axes) * (below + above):
        return True
    values = (planes.values[:, planes.grid.subsample(labels == j + 1, _POINTS)].T - origin) @ to_place
    own_range = (places[places > place].min() - places[places < place].max()) / 2
    return bool(np.mean(np.abs(values - place) < own_range / 6) <= _PEAKED)


def _contacts(grid: Grid, labels: np.ndarray, n_classes: int) -> np.ndarray:
    """Return a (K, K) table of how many links join each two classes, in a sample of the links."""
    sites, counts = grid.subsample(grid.inside, _POINTS), np.zeros((n_classes + 1) ** 2)
    for linked, stride in zip(grid.links, grid.strides, strict=True):
        pairs = labels[sites].astype(int) * (n_classes + 1) + labels[sites + stride * linked[sites]]
        counts += np.bincount(pairs, minlength=len(counts))
    table = counts.reshape(n_classes + 1, -1)[1:, 1:]
    return table + table.T


def _median_slopes(grid: Grid, blurred: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
    sites = grid.subsample(grid.inside, _POINTS)
    slopes = grid.slopes(blurred, sites)
    by_class = (slopes[labels[sites] == label] for label in range(1, n_classes + 1))
    return np.array([np.median(own) if len(own) else np.nan for own in by_class])
