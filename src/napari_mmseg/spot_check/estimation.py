"""A stratified sample of points, and the intervals that follow from the true classes at those points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_mmseg.core.settings import MAX_CLASSES

# Each stratum's prior weighs as much as this many answers, shared equally among the classes.
PRIOR_COUNT = 0.5
_N_DRAWS, _TAILS = 4000, (0.025, 0.975)


class Estimate(NamedTuple):
    """A fraction, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class PointSample:
    """The class with label k has the strata 2k − 2, away from its borders, and 2k − 1, near them."""

    points: np.ndarray  # (points, axes), in random order
    strata: np.ndarray  # the stratum of each point
    weights: np.ndarray  # each stratum's share of the labelled pixels
    seed: int

    @property
    def n_classes(self) -> int:
        return len(self.weights) // 2

    def table(self, answers: ArrayLike, names: Sequence[str]) -> dict[str, list]:
        """Return the columns that `SpotCheck.table` describes."""
        counts = self._counts(answers)
        n_rows = counts.shape[1]
        estimates = [self._estimate(counts, np.full(len(counts), index)) for index in range(n_rows)]
        shares, lows, highs = map(list, zip(*estimates, strict=True))
        accuracy = self.accuracy(answers)
        return {
            "label": list(range(1, n_rows + 1)),
            "name": [*names, *(f"Missed class {label + 1}" for label in range(len(names), n_rows))],
            "share": shares,
            "low": lows,
            "high": highs,
            "labelled share": np.bincount(self._class_of_strata, self.weights, n_rows).tolist(),
            "answers": counts.sum(axis=0).tolist(),
            "accuracy": [accuracy.value] * n_rows,
            "accuracy low": [accuracy.low] * n_rows,
            "accuracy high": [accuracy.high] * n_rows,
        }

    def accuracy(self, answers: ArrayLike) -> Estimate:
        return self._estimate(self._counts(answers), self._class_of_strata)

    def checked(self, answers: ArrayLike) -> list[int]:
        """Return the answers as a list, if they are labels and there is a point for each."""
        given = np.asarray(answers)
        is_whole = given.ndim == 1 and (given.dtype.kind in "iu" or not given.size)
        if not is_whole or len(given) > len(self.points) or ((given < 0) | (given > MAX_CLASSES)).any():
            raise ValueError(f"The answers must be up to {len(self.points)} labels, each from 0 to {MAX_CLASSES}.")
        return given.tolist()

    def to_plain(self) -> dict[str, Any]:
        arrays = {"points": self.points, "strata": self.strata, "weights": self.weights}
        return {name: array.tolist() for name, array in arrays.items()} | {"seed": int(self.seed)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        points, strata = np.array(plain["points"], np.int64), np.array(plain["strata"], np.int64)
        weights = np.array(plain["weights"], float)
        is_valid = points.ndim == 2 and strata.shape == points.shape[:1] and weights.ndim == 1
        is_valid = is_valid and points.min() >= 0 and strata.min() >= 0 and strata.max() < len(weights)
        if not (is_valid and weights.min() >= 0 and np.isclose(weights.sum(), 1)):
            raise ValueError("its spot check is not a sample of points")
        return cls(points, strata, weights, int(plain["seed"]))

    @property
    def _class_of_strata(self) -> np.ndarray:
        return np.arange(len(self.weights)) // 2

    def _counts(self, answers: ArrayLike) -> np.ndarray:
        """Return how often each class was named in each stratum."""
        given = self.checked(answers)
        if not any(given):
            raise ValueError("No point has an answer yet.")
        counts = np.zeros((len(self.weights), max(self.n_classes, *given) + 1), int)
        np.add.at(counts, (self.strata[: len(given)], np.array(given)), 1)
        return counts[:, 1:]

    def _estimate(self, counts: np.ndarray, counted_class: np.ndarray) -> Estimate:
        """Estimate the fraction of the pixels whose true class is their stratum's entry of `counted_class`."""
        totals, hits = counts.sum(axis=1), counts[np.arange(len(counts)), counted_class]
        # A result with one class can be wrong too, so the prior allows for at least two.
        prior = PRIOR_COUNT / max(counts.shape[1], 2)
        # One class's part of a Dirichlet distribution is a beta distribution.
        draws = np.random.default_rng(self.seed).beta(
            hits + prior, totals - hits + PRIOR_COUNT - prior, (_N_DRAWS, len(counts))
        )
        low, high = np.quantile(draws @ self.weights, _TAILS).tolist()
        # A stratum without answers counts as it is labelled, while its draws leave every class possible.
        fractions = np.where(totals > 0, hits / np.maximum(totals, 1), counted_class == self._class_of_strata)
        value = min(float(fractions @ self.weights), 1.0)
        return Estimate(value, min(low, value), max(high, value))


def with_checked_shares(classes: dict[str, list], table: dict[str, list]) -> dict[str, list]:
    """Return a class table with each class's estimate from a spot check's table in three more columns."""
    headings = {"checked share": "share", "checked low": "low", "checked high": "high"}
    return classes | {new: [table[old][label - 1] for label in classes["label"]] for new, old in headings.items()}


def in_words(table: dict[str, list]) -> str:
    """Return a sentence on the accuracy in a spot check's table."""
    value, low, high = (table[heading][0] for heading in ("accuracy", "accuracy low", "accuracy high"))
    count = sum(table["answers"])
    return (
        f"By {count} answer{'s' * (count != 1)}, {value:.1%} of the pixels have the right label, "
        f"with a 95% interval from {low:.1%} to {high:.1%}."
    )
