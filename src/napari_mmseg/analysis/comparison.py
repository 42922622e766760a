"""Labels against those of another run, or against a reference."""

from dataclasses import dataclass

import numpy as np

from napari_mmseg import scores

_ENOUGH_PIXELS = 100_000


@dataclass(frozen=True, eq=False)
class Comparison:
    rand_index: float
    adjusted_rand_index: float
    variation_of_information: float  # in bits
    matches: list[scores.Match]  # one per class of the reference, with its Dice
    difference: np.ndarray  # true where a pixel's two classes are not a matched pair
    share_different: float  # of the pixels that were compared
    zero_is_class: bool


def successors(before: np.ndarray, after: np.ndarray) -> dict[int, int]:
    """For each label that has one: the later label that covers mostly the same pixels."""
    picked = np.random.default_rng(0).integers(before.size, size=_ENOUGH_PIXELS)
    matches = scores.matched_dice(after.ravel()[picked], before.ravel()[picked])
    return {match.truth: match.found for match in matches if match.truth and match.found and match.dice > 0.5}


def compare(labels: np.ndarray, reference: np.ndarray, zero_is_class: bool | None = None) -> Comparison:
    """Classes are matched by their overlap, so their numbers need not agree.

    0 in the reference is a class, or else unlabelled and left out. By default it is a class only in a binary reference.
    """
    if labels.shape != reference.shape:
        raise ValueError(f"The labels have shape {labels.shape}, but the reference has {reference.shape}.")
    compared = labels != 0
    marked = reference[compared & (reference != 0)]
    if marked.size == 0:
        raise ValueError("The reference is empty wherever the result has labels.")
    if zero_is_class is None:
        zero_is_class = bool(marked.min() == marked.max())
    if not zero_is_class:
        compared &= reference != 0
    found, truth = labels[compared], reference[compared].astype(np.int64)
    table, matches = scores.overlap(found, truth), scores.matched_dice(found, truth)
    partners = np.array([match.found or 0 for match in matches])
    difference = np.zeros(labels.shape, bool)
    difference[compared] = found != partners[np.searchsorted([match.truth for match in matches], truth)]
    return Comparison(
        scores.rand_index(table),
        scores.adjusted_rand_index(table),
        scores.variation_of_information(table),
        matches,
        difference,
        np.count_nonzero(difference) / len(found),
        zero_is_class,
    )
