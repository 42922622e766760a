"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006) on byte features. K classes, N rows, B features."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from napari_mmseg.kernels.compiled import exact_kernel, kernel, map_on_threads
from napari_mmseg.kernels.lanes import RUN, WIDTH, choose_bytes
from napari_mmseg.mm.steps import scratch

N_TREES = 48
_MOST_SPLITS = 255  # per tree
_TRIES = 5  # random splits per node, of which the best is kept
_LEAF = 3  # rows at least
_PURE = 0.98


@dataclass(frozen=True, eq=False)
class Forest:
    """A split is a feature, a threshold, and where the codes up to it and above it go.

    A place below K is that class. Place K + n is split n of the same tree, which comes after the one that leads to it.
    """

    splits: Annotated[np.ndarray, "splits 4", int]
    sizes: Annotated[np.ndarray, "trees", int]  # how many splits each tree has

    @classmethod
    def fit(
        cls, codes: np.ndarray, classes: np.ndarray, weights: np.ndarray, n_classes: int, seed: int, threads: int | None
    ) -> "Forest":
        """From (B, N) uint8 codes, with a class from 0 and a weight per row."""
        rng, codes = np.random.default_rng(seed), np.ascontiguousarray(codes)
        draws = rng.random((N_TREES, 2 * _MOST_SPLITS + 1, _TRIES, 2), np.float32)
        trees = map_on_threads(
            partial(_grow, codes, classes.astype(np.int64), weights, n_classes), list(draws), threads
        )
        return cls(np.vstack(trees), np.array([len(tree) for tree in trees]))

    def is_valid(self, n_classes: int, n_features: int) -> bool:
        """The kernel checks no bounds."""
        sizes, (features, thresholds), places = self.sizes, self.splits.T[:2], self.splits.T[2:]
        if not 0 < len(sizes) < 256 or sizes.min() < 1 or sizes.max() > _MOST_SPLITS or sizes.sum() != len(features):
            return False
        own = np.concatenate([np.arange(size) for size in sizes])
        leads_on = (places > n_classes + own) & (places < n_classes + np.repeat(sizes, sizes))
        is_within = self.splits.min() >= 0 and features.max() < n_features and thresholds.max() < 256
        return bool(is_within and ((places < n_classes) | leads_on).all())

    def add_votes(self, codes: np.ndarray, weight: float, out: np.ndarray, start: int, stop: int) -> None:
        """Add `weight` times each class's share of the votes to (K, pixels) `out`, for some of (B, pixels) codes."""
        _vote(codes, self.splits, self.sizes, np.float32(weight / len(self.sizes)), out, start, stop)


@exact_kernel
def _grow(codes: np.ndarray, classes: np.ndarray, weights: np.ndarray, n_classes: int, draws: np.ndarray) -> np.ndarray:
    """One tree, from uniform (nodes, tries, 2) draws. The node that gets most wrong is split first."""
    rows, splits = np.arange(len(classes)), np.zeros((_MOST_SPLITS, 4), np.int64)
    nodes = np.zeros((len(draws), 3), np.int64)  # the range in `rows`, and the place in `splits` that leads here
    errors, n_nodes, n_splits = np.zeros(len(draws)), 1, 0
    nodes[0, 1], errors[0] = len(rows), 1
    totals = _totals(rows, classes, weights, n_classes)
    splits[0, 2:] = totals.argmax()  # for a root that cannot be split
    for _ in range(len(draws)):
        node = errors[:n_nodes].argmax()
        if n_splits == _MOST_SPLITS or errors[node] == 0:
            break
        (start, stop, link), errors[node] = nodes[node], 0
        feature, threshold = _best_split(codes, rows[start:stop], classes, weights, n_classes, draws[node])
        if feature < 0:
            continue
        middle = start
        for n in range(start, stop):
            if codes[feature, rows[n]] <= threshold:
                rows[n], rows[middle] = rows[middle], rows[n]
                middle += 1
        splits[link // 4, link % 4] = n_classes + n_splits
        splits[n_splits, 0], splits[n_splits, 1] = feature, threshold
        for side, first, last in (2, start, middle), (3, middle, stop):
            totals = _totals(rows[first:last], classes, weights, n_classes)
            splits[n_splits, side] = totals.argmax()
            nodes[n_nodes, 0], nodes[n_nodes, 1], nodes[n_nodes, 2] = first, last, 4 * n_splits + side
            if totals.max() < _PURE * totals.sum():
                errors[n_nodes] = totals.sum() - totals.max()
            n_nodes += 1
        n_splits += 1
    return splits[: max(n_splits, 1)]


@exact_kernel
def _totals(rows: np.ndarray, classes: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    totals = np.zeros(n_classes)
    for row in rows:
        totals[classes[row]] += weights[row]
    return totals


@exact_kernel
def _best_split(
    codes: np.ndarray, rows: np.ndarray, classes: np.ndarray, weights: np.ndarray, n_classes: int, draws: np.ndarray
) -> tuple[int, int]:
    """The feature and threshold with the least Gini impurity, or a feature of −1."""
    sides, best, chosen = np.zeros((2, n_classes)), 0.0, (-1, 0)
    for n in range(len(draws)):
        feature, low, high, n_above = int(np.float64(draws[n, 0]) * len(codes)), 255, 0, 0
        values = codes[feature]
        for row in rows:
            low, high = min(low, values[row]), max(high, values[row])
        threshold, sides[:] = low + int(draws[n, 1] * (high - low)), 0
        for row in rows:
            is_above = int(values[row] > threshold)
            sides[is_above, classes[row]] += weights[row]
            n_above += is_above
        if min(n_above, len(rows) - n_above) < _LEAF:
            continue
        purity = 0.0
        for side in sides:
            squares = 0.0
            for weight in side:
                squares += weight * weight
            purity += squares / side.sum()
        if purity > best:
            best, chosen = purity, (feature, threshold)
    return chosen


@exact_kernel
def _steps(splits: np.ndarray, sizes: np.ndarray, n_classes: int) -> np.ndarray:
    """(splits, 5): the feature, the threshold, and the rows for below, above and the choice. Rows are used again."""
    steps, first = np.zeros((len(splits), 5), np.int64), 0
    steps[:, :4] = splits
    for size in sizes:
        is_taken = np.zeros(size + 1, np.bool_)
        for row in range(first + size - 1, first - 1, -1):
            free = is_taken.argmin()
            steps[row, 4], is_taken[free] = n_classes + free, True
            for side in 2, 3:
                if splits[row, side] >= n_classes:
                    steps[row, side] = steps[first + splits[row, side] - n_classes, 4]
                    is_taken[steps[row, side] - n_classes] = False
        first += size
    return steps


@kernel
def _vote(
    codes: np.ndarray, splits: np.ndarray, sizes: np.ndarray, weight: float, out: np.ndarray, start: int, stop: int
) -> None:
    """No pixel walks down a tree. From the leaves up, every split selects for a whole run of pixels, as vectors."""
    n_classes, steps = len(out), _steps(splits, sizes, len(out))
    # The places, and then copies of the codes: their planes lie too far apart for the cache.
    n_places, votes = steps[:, 2:].max() + 1, np.empty((n_classes, RUN), np.uint8)
    table = scratch((n_places + len(codes)) * RUN // (4 * WIDTH)).view(np.uint8).reshape(-1, RUN)
    for k in range(n_classes):
        table[k] = k
    for run in range(start, stop, RUN):
        length, first, votes[:] = min(RUN, stop - run), 0, 0
        for f in range(len(codes)):
            source, copy = codes[f, run : run + length], table[n_places + f]
            for n in range(length):
                copy[n] = source[n]
        for size in sizes:
            for row in range(first + size - 1, first - 1, -1):
                feature, threshold = n_places + steps[row, 0], steps[row, 1]
                choose_bytes(table, steps[row, 4], feature, threshold, steps[row, 3], steps[row, 2])
            first, root = first + size, np.uint64(steps[first, 4])
            for k in range(n_classes):
                for at in range(np.uint64(RUN)):
                    votes[k, at] += np.uint8(table[root, at] == np.uint8(k))
        for k in range(n_classes):
            own, shares = votes[k], out[k, run : run + length]
            for n in range(length):
                shares[n] += weight * np.float32(own[n])
