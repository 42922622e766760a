"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006) on quantised features."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from napari_mmseg.kernels.compiled import exact_kernel, kernel, map_on_threads
from napari_mmseg.kernels.lanes import RUN, WIDTH, choose_bytes
from napari_mmseg.mm.steps import scratch

# The votes are counted in one byte, so a forest must have fewer than 256 trees.
N_TREES = 48
# A tree has at most this many splits, which bounds the time of prediction.
_MAX_SPLITS = 255
# Each node tries this many random splits, and keeps the best.
_CANDIDATES = 5
# A split must leave at least this many samples on each side.
_MIN_LEAF_SIZE = 3
# A node is not split further once one class has this fraction of its weight.
_PURE_FRACTION = 0.98
# These are the columns of `Forest.splits`. The table of `_allocate_rows` has one more, `_RESULT`.
_FEATURE, _THRESHOLD, _BELOW, _ABOVE, _RESULT = range(5)


@dataclass(frozen=True, eq=False)
class Forest:
    """The splits of all trees in one table, tree after tree, each beginning with its root.

    A row has a feature, a threshold, the child for values up to the threshold, and the child for values above it. A
    child c < K is a leaf of class c. The child K + n is split n of the same tree, which always follows its parent.
    """

    splits: Annotated[np.ndarray, "splits 4", int]
    sizes: Annotated[np.ndarray, "trees", int]  # Each tree has this many splits.

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        classes: np.ndarray,
        weights: np.ndarray,
        n_classes: int,
        seed: int,
        threads: int | None,
    ) -> "Forest":
        """Train on (B, N) uint8 features. Each sample has a class, counted from 0, and a weight."""
        # All random numbers are drawn first, so that the trees do not depend on the number of threads.
        draws = np.random.default_rng(seed).random((N_TREES, 2 * _MAX_SPLITS + 1, _CANDIDATES, 2), np.float32)
        grow = partial(_grow, np.ascontiguousarray(features), classes.astype(np.int64), weights, n_classes)
        trees = map_on_threads(grow, list(draws), threads)
        return cls(np.vstack(trees), np.array([len(tree) for tree in trees]))

    def is_valid(self, n_classes: int, n_features: int) -> bool:
        """Return whether every index in the table is in range, which the prediction kernel does not check."""
        sizes, splits = self.sizes, self.splits
        if not 0 < len(sizes) < 256 or sizes.min() < 1 or sizes.max() > _MAX_SPLITS or sizes.sum() != len(splits):
            return False
        if splits.min() < 0 or splits[:, _FEATURE].max() >= n_features or splits[:, _THRESHOLD].max() > 255:
            return False
        child_splits = splits[:, [_BELOW, _ABOVE]].T - n_classes
        index_in_tree = np.concatenate([np.arange(size) for size in sizes])
        is_leaf = child_splits < 0
        is_later_split = (child_splits > index_in_tree) & (child_splits < np.repeat(sizes, sizes))
        return bool((is_leaf | is_later_split).all())

    def add_votes(self, features: np.ndarray, weight: float, out: np.ndarray, start: int, stop: int) -> None:
        """Add `weight` times each class's fraction of the trees' votes to `out`, for the pixels start to stop.

        `features` has the shape (B, pixels), and `out` has the shape (K, pixels).
        """
        _vote(features, self.splits, self.sizes, np.float32(weight / len(self.sizes)), out, start, stop)


@exact_kernel
def _grow(
    features: np.ndarray, classes: np.ndarray, weights: np.ndarray, n_classes: int, draws: np.ndarray
) -> np.ndarray:
    """Return the splits of one tree. The leaf with the most misclassified weight is always split next.

    `draws` has two uniform random numbers for each candidate split of each node.
    """
    samples = np.arange(len(classes))
    splits = np.zeros((_MAX_SPLITS, 4), np.int64)
    # A node has the start and the stop of its range in `samples`, and the row and column of its parent's link to it.
    nodes = np.zeros((len(draws), 4), np.int64)
    errors = np.zeros(len(draws))  # A node whose error is 0 is never split.
    nodes[0, 1], errors[0] = len(samples), 1
    n_nodes, n_splits = 1, 0
    # If the root cannot be split, both of its children are the heaviest class.
    splits[0, _BELOW:] = _class_weights(samples, classes, weights, n_classes).argmax()
    for _ in range(len(draws)):
        node = errors[:n_nodes].argmax()
        if n_splits == _MAX_SPLITS or errors[node] == 0:
            break
        errors[node] = 0
        start, stop, parent, parent_side = nodes[node]
        feature, threshold = _best_split(features, samples[start:stop], classes, weights, n_classes, draws[node])
        if feature < 0:
            continue
        middle = start + _partition(samples[start:stop], features[feature], threshold)
        if node > 0:
            splits[parent, parent_side] = n_classes + n_splits
        splits[n_splits, _FEATURE], splits[n_splits, _THRESHOLD] = feature, threshold
        for side, first, last in (_BELOW, start, middle), (_ABOVE, middle, stop):
            totals = _class_weights(samples[first:last], classes, weights, n_classes)
            splits[n_splits, side] = totals.argmax()
            nodes[n_nodes, 0], nodes[n_nodes, 1] = first, last
            nodes[n_nodes, 2], nodes[n_nodes, 3] = n_splits, side
            if totals.max() < _PURE_FRACTION * totals.sum():
                errors[n_nodes] = totals.sum() - totals.max()
            n_nodes += 1
        n_splits += 1
    return splits[: max(n_splits, 1)]


@exact_kernel
def _partition(samples: np.ndarray, values: np.ndarray, threshold: int) -> int:
    """Move the samples whose values are at most the threshold to the front, and return how many they are."""
    n_below = 0
    for n in range(len(samples)):
        if values[samples[n]] <= threshold:
            samples[n], samples[n_below] = samples[n_below], samples[n]
            n_below += 1
    return n_below


@exact_kernel
def _class_weights(samples: np.ndarray, classes: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    totals = np.zeros(n_classes)
    for sample in samples:
        totals[classes[sample]] += weights[sample]
    return totals


@exact_kernel
def _best_split(
    features: np.ndarray,
    samples: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    draws: np.ndarray,
) -> tuple[int, int]:
    """Return the feature and threshold of the candidate with the least Gini impurity. The feature is −1 if all fail."""
    sides = np.zeros((2, n_classes))  # Each class has this weight below the threshold, and above it.
    best_purity, best = 0.0, (-1, 0)
    for n in range(len(draws)):
        feature = int(np.float64(draws[n, 0]) * len(features))
        values = features[feature]
        low, high = 255, 0
        for sample in samples:
            low, high = min(low, values[sample]), max(high, values[sample])
        threshold = low + int(draws[n, 1] * (high - low))

        sides[:] = 0
        n_above = 0
        for sample in samples:
            is_above = int(values[sample] > threshold)
            sides[is_above, classes[sample]] += weights[sample]
            n_above += is_above
        if min(n_above, len(samples) - n_above) < _MIN_LEAF_SIZE:
            continue

        purity = 0.0  # The weighted Gini impurity is the node's total weight minus this.
        for side in sides:
            squares = 0.0
            for weight in side:
                squares += weight * weight
            purity += squares / side.sum()
        if purity > best_purity:
            best_purity, best = purity, (feature, threshold)
    return best


@exact_kernel
def _allocate_rows(splits: np.ndarray, sizes: np.ndarray, n_classes: int) -> np.ndarray:
    """Give each split a row of `_vote`'s table for its result, as a compiler allocates registers.

    Return the splits with that row in the column `_RESULT`, and with each child replaced by the child's row. A row is
    reused once its parent has read it, which keeps the table small enough for the cache.
    """
    steps = np.zeros((len(splits), _RESULT + 1), np.int64)
    steps[:, :_RESULT] = splits
    root = 0
    for size in sizes:
        is_taken = np.zeros(size + 1, np.bool_)
        for split in range(root + size - 1, root - 1, -1):
            free = is_taken.argmin()
            is_taken[free] = True
            steps[split, _RESULT] = n_classes + free
            for side in _BELOW, _ABOVE:
                if splits[split, side] >= n_classes:
                    child = root + splits[split, side] - n_classes
                    steps[split, side] = steps[child, _RESULT]
                    is_taken[steps[child, _RESULT] - n_classes] = False
        root += size
    return steps


@kernel
def _vote(
    features: np.ndarray, splits: np.ndarray, sizes: np.ndarray, weight: float, out: np.ndarray, start: int, stop: int
) -> None:
    """Add `weight` to `out` for each tree's vote, at the pixels start to stop.

    Walking each pixel down a tree would branch unpredictably. Instead, every split is evaluated for a whole run of
    pixels with vector instructions, from the leaves up. A split selects, per pixel, the class that one of its two
    children has selected, so the root ends up with the tree's answer.
    """
    n_classes = len(out)
    steps = _allocate_rows(splits, sizes, n_classes)
    # The table has one byte per pixel of a run. Its rows are the K constant leaves, the results of the splits, and
    # copies of the features, whose own planes lie too far apart for the cache.
    first_feature_row = steps[:, _BELOW:].max() + 1
    table = scratch((first_feature_row + len(features)) * RUN // (4 * WIDTH)).view(np.uint8).reshape(-1, RUN)
    for k in range(n_classes):
        table[k] = k
    votes = np.empty((n_classes, RUN), np.uint8)
    for run in range(start, stop, RUN):
        length = min(RUN, stop - run)
        for f in range(len(features)):
            source, copy = features[f, run : run + length], table[first_feature_row + f]
            for n in range(length):
                copy[n] = source[n]
        votes[:] = 0
        root = 0
        for size in sizes:
            for split in range(root + size - 1, root - 1, -1):
                feature_row, threshold = first_feature_row + steps[split, _FEATURE], steps[split, _THRESHOLD]
                above, below = steps[split, _ABOVE], steps[split, _BELOW]
                choose_bytes(table, steps[split, _RESULT], feature_row, threshold, above, below)
            answer_row = np.uint64(steps[root, _RESULT])
            root += size
            for k in range(n_classes):
                for at in range(np.uint64(RUN)):
                    votes[k, at] += np.uint8(table[answer_row, at] == np.uint8(k))
        for k in range(n_classes):
            counts, target = votes[k], out[k, run : run + length]
            for n in range(length):
                target[n] += weight * np.float32(counts[n])
