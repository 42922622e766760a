"""Agreement between two label images.

Every value is a label here, 0 too. To leave out unlabelled pixels, pass `found[truth > 0], truth[truth > 0]`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_LARGEST_TABLE = 100_000_000


@dataclass(frozen=True)
class Match:
    """A reference class and the found class that it is paired with."""

    truth: int
    found: int | None  # None where no found class is left for it
    dice: float


def overlap(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Pixel counts: a row per found label and a column per true label, both in rising order."""
    _check_same_shape(found, truth)
    if found.size == 0:
        raise ValueError("There is no labelled pixel to compare.")
    (rows, height), (columns, width) = _ranks(found), _ranks(truth)
    if height * width > _LARGEST_TABLE:
        raise ValueError(f"{height} labels against {width} are too many to compare. Are both of them label images?")
    return np.bincount(rows * width + columns, minlength=height * width).reshape(height, width).astype(float)


def rand_index(table: np.ndarray) -> float:
    """The share of pixel pairs on which the two agree, as together or as apart."""
    both, found, true, pairs = _pair_counts(table)
    return 1 - (found + true - 2 * both) / pairs if pairs else 1.0


def adjusted_rand_index(table: np.ndarray) -> float:
    """1 for the same partition, about 0 for an unrelated one."""
    both, found, true, pairs = _pair_counts(table)
    if both == found == true:
        return 1.0
    chance = found * true / pairs
    return (both - chance) / ((found + true) / 2 - chance)


def variation_of_information(table: np.ndarray) -> float:
    """In bits; 0 for the same partition."""
    return max(0.0, 2 * _entropy(table) - _entropy(table.sum(0)) - _entropy(table.sum(1)))


def global_consistency_error(table: np.ndarray) -> float:
    """0 where either partition refines the other."""
    kept = max(np.sum(table**2 / table.sum(axis, keepdims=True)) for axis in (0, 1))
    return float(1 - kept / table.sum())


def covering(table: np.ndarray) -> float:
    """Each true region's best intersection over union, weighted by its area."""
    union = table.sum(1, keepdims=True) + table.sum(0) - table
    return float((table / union).max(0) @ table.sum(0) / table.sum())


def boundary_displacement_error(found: np.ndarray, truth: np.ndarray, inside: np.ndarray | None = None) -> float:
    """The mean distance in pixels from each boundary to the other; NaN where one has none.

    With `inside`, only the boundaries between its pixels count.
    """
    from scipy.ndimage import distance_transform_edt

    _check_same_shape(found, truth)
    first, second = _boundary(found, inside), _boundary(truth, inside)
    if not (first.any() and second.any()):
        return float("nan")
    return float(distance_transform_edt(~first)[second].mean() + distance_transform_edt(~second)[first].mean()) / 2


def matched_dice(found: np.ndarray, truth: np.ndarray) -> list[Match]:
    """A match per true label, in rising order. Classes are paired one to one, for the largest sum of Dice."""
    from scipy.optimize import linear_sum_assignment

    table = overlap(found, truth)
    dice = 2 * table / (table.sum(1, keepdims=True) + table.sum(0))
    found_labels = np.unique(found)
    matches = [Match(int(label), None, 0.0) for label in np.unique(truth)]
    for row, column in zip(*linear_sum_assignment(dice, maximize=True), strict=True):
        if dice[row, column] > 0:
            matches[column] = Match(matches[column].truth, int(found_labels[row]), float(dice[row, column]))
    return matches


def region_scores(found: np.ndarray, references: Sequence[np.ndarray]) -> dict[str, float]:
    """The five usual scores, each a mean over the references. Pixels that a reference leaves at 0 are not scored."""
    tables, displacements = [], []
    for truth in references:
        _check_same_shape(found, truth)
        labelled = truth != 0
        tables.append(overlap(found[labelled], truth[labelled]))
        displacements.append(boundary_displacement_error(found, truth, labelled))
    return {
        "PRI": mean_of_known([rand_index(table) for table in tables]),
        "VI": mean_of_known([variation_of_information(table) for table in tables]),
        "GCE": mean_of_known([global_consistency_error(table) for table in tables]),
        "BDE": mean_of_known(displacements),
        "covering": mean_of_known([covering(table) for table in tables]),
    }


def mean_of_known(values: Sequence[float]) -> float:
    """The mean of those that are not NaN, or NaN if none is left."""
    known = [value for value in values if not np.isnan(value)]
    return float(np.mean(known)) if known else float("nan")


def _check_same_shape(found: np.ndarray, truth: np.ndarray) -> None:
    if found.shape != truth.shape:
        raise ValueError(f"The labels have shape {found.shape}, but the reference has {truth.shape}.")


def _ranks(labels: np.ndarray) -> tuple[np.ndarray, int]:
    """Each pixel's place among the distinct labels, and how many there are."""
    flat = labels.ravel()
    if flat.dtype.kind in "iu" and flat.min() >= 0 and flat.max() < 2**16:  # counting is quicker than sorting
        present = np.bincount(flat.astype(np.intp)) > 0
        return (np.cumsum(present) - 1)[flat], int(present.sum())
    distinct, ranks = np.unique(flat, return_inverse=True)
    return ranks, len(distinct)


def _pair_counts(table: np.ndarray) -> tuple[float, ...]:
    """Pixel pairs that share a label in both, in the found, in the true, and all pairs."""
    return tuple(float(np.sum(n * (n - 1) / 2)) for n in (table, table.sum(1), table.sum(0), table.sum()))


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-np.sum(shares * np.log2(shares)))


def _boundary(labels: np.ndarray, inside: np.ndarray | None) -> np.ndarray:
    """The pixels on both sides of every change of label."""
    boundary = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        along, marks = np.moveaxis(labels, axis, 0), np.moveaxis(boundary, axis, 0)
        changes = along[1:] != along[:-1]
        if inside is not None:
            counted = np.moveaxis(inside, axis, 0)
            changes &= counted[1:] & counted[:-1]
        marks[1:] |= changes
        marks[:-1] |= changes
    return boundary
