"""Error bars for the classes' shares, from a person's answers at a stratified sample of points.

Each class has two strata: its pixels near a border, where most mistakes are, and the rest. The true classes within a
stratum get a Dirichlet posterior, and the strata are added up by their known sizes. Neither step takes the labels to be
right. Wrong labels only make the strata less pure, and so the intervals wider.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from napari_mmseg.core.regions import Region, relative, shape_of, widened
from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.core.state import State, Steps
from napari_mmseg.kernels.separable import dilation, erosion
from napari_mmseg.methods.base import outcome
from napari_mmseg.volumes.blocks import Blocks

# A pixel is near a border if another class lies within this many pixels of the finest axis.
_BORDER_WIDTH = 2
# A border stratum gets this many times the points that its size alone would give it, as its answers vary more.
_BORDER_EFFORT = 2.0
# Each stratum's prior weighs as much as this many answers, shared equally among the classes.
_PRIOR_COUNT = 0.5
_N_DRAWS, _TAILS = 4000, (0.025, 0.975)


class Estimate(NamedTuple):
    """A fraction, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


class SpotCheck:
    """Random points at which a person names the true class, and the error bars that follow from the answers.

    Parameters
    ----------
    result : State
        The result to check. A result in tiles has all its tiles labelled first.
    n_points : int
        How many points to draw. An image with fewer labelled pixels gives them all.
    seed : int
        The seed that decides the points.

    Attributes
    ----------
    points : numpy.ndarray
        The (points, axes) indices into the labels, in random order.

    Raises
    ------
    ValueError
        If `n_points` is not a whole number from 1 up, or no pixel is labelled.

    Examples
    --------
    >>> check = SpotCheck(result, 100)
    >>> table = check.table([truth[tuple(point)] for point in check.points])
    """

    def __init__(self, result: State, n_points: int = 100, seed: int = 0) -> None:
        if not isinstance(n_points, int | np.integer) or n_points < 1:
            raise ValueError(f"n_points must be a whole number from 1 up, not {n_points!r}.")
        self._names, self._seed = result.model.names, seed
        self.points, self._strata, self._weights = outcome(_drawn(Blocks(result), n_points, seed))

    def table(self, answers: ArrayLike) -> dict[str, list]:
        """Estimate each class's true share of the labelled pixels.

        Parameters
        ----------
        answers : array_like of int
            The true label at each of `points`. A label above `n_classes` is a class that the result missed. Give 0
            where you cannot tell, and give fewer answers than points if you stopped early.

        Returns
        -------
        dict of str to list
            Columns with one row per class: label, name, the estimated share, the ends "low" and "high" of its 95%
            interval, the "labelled share" that the result itself has, and the number of "answers" that name the class.

        Raises
        ------
        ValueError
            If the answers are not labels, outnumber the points, or are all 0.
        """
        counts = self._counts(answers)
        n_classes = counts.shape[1]
        estimates = [self._estimate(counts, np.full(len(counts), index)) for index in range(n_classes)]
        shares, lows, highs = map(list, zip(*estimates, strict=True))
        labelled = np.bincount(self._class_of_strata, self._weights, n_classes)
        return {
            "label": list(range(1, n_classes + 1)),
            "name": [*self._names, *(f"Missed class {label + 1}" for label in range(len(self._names), n_classes))],
            "share": shares,
            "low": lows,
            "high": highs,
            "labelled share": labelled.tolist(),
            "answers": counts.sum(axis=0).tolist(),
        }

    def accuracy(self, answers: ArrayLike) -> Estimate:
        """Estimate the fraction of the labelled pixels whose label is right.

        Parameters
        ----------
        answers : array_like of int
            As for `table`.

        Returns
        -------
        Estimate
            The `value`, and the ends `low` and `high` of its 95% interval.
        """
        return self._estimate(self._counts(answers), self._class_of_strata)

    @property
    def _class_of_strata(self) -> np.ndarray:
        return np.arange(len(self._weights)) // 2

    def _counts(self, answers: ArrayLike) -> np.ndarray:
        """Return how often each class was named in each stratum."""
        given = np.asarray(answers)
        is_whole = given.ndim == 1 and given.dtype.kind in "iu"
        if (
            not is_whole
            or len(given) > len(self.points)
            or not 0 <= given.min(initial=0) <= given.max(initial=0) <= MAX_CLASSES
        ):
            raise ValueError(f"The answers must be up to {len(self.points)} labels, each from 0 to {MAX_CLASSES}.")
        if not given.any():
            raise ValueError("No point has an answer yet.")
        counts = np.zeros((len(self._weights), max(len(self._names), int(given.max())) + 1), int)
        np.add.at(counts, (self._strata[: len(given)], given), 1)
        return counts[:, 1:]

    def _estimate(self, counts: np.ndarray, counted_class: np.ndarray) -> Estimate:
        """Estimate the fraction of the pixels whose true class is their stratum's entry of `counted_class`."""
        totals, hits = counts.sum(axis=1), counts[np.arange(len(counts)), counted_class]
        # A result with one class can be wrong too, so the prior allows for at least two.
        prior = _PRIOR_COUNT / max(counts.shape[1], 2)
        # One class's part of a Dirichlet distribution is a beta distribution.
        draws = np.random.default_rng(self._seed).beta(
            hits + prior, totals - hits + _PRIOR_COUNT - prior, (_N_DRAWS, len(counts))
        )
        low, high = np.quantile(draws @ self._weights, _TAILS).tolist()
        # A stratum without answers counts as it is labelled, while its draws leave every class possible.
        fractions = np.where(totals > 0, hits / np.maximum(totals, 1), counted_class == self._class_of_strata)
        value = min(float(fractions @ self._weights), 1.0)
        return Estimate(value, min(low, value), max(high, value))


def _drawn(blocks: Blocks, n_points: int, seed: int) -> Steps[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return the points, the stratum of each, and each stratum's share of the labelled pixels."""
    yield from blocks.prepare()
    n_strata, regions, rng = 2 * blocks.state.n_classes, blocks.regions(), np.random.default_rng(seed)
    per_block: list[np.ndarray] = []

    def count(region: Region) -> np.ndarray:
        return np.bincount(_strata_in(blocks, region).ravel(), minlength=n_strata + 2)[2:]

    yield from blocks.run("finding the borders", count, regions, lambda _, counts: per_block.append(counts))
    ends = np.cumsum(per_block, axis=0)
    sizes = ends[-1]
    if not sizes.any():
        raise ValueError("The result has no labelled pixel to check.")

    # Each point is drawn as a rank within its stratum, and is then looked up in the block that holds that rank.
    strata = rng.permutation(np.repeat(np.arange(n_strata), _allocated(sizes, n_points)))
    ranks = np.zeros(len(strata), np.int64)
    for stratum in np.unique(strata):
        ranks[strata == stratum] = rng.choice(sizes[stratum], np.count_nonzero(strata == stratum), replace=False)
    block_of_point = (ends[:, strata] <= ranks).sum(axis=0)
    ranks -= (ends - per_block)[block_of_point, strata]
    points = np.zeros((len(strata), len(regions[0])), np.int64)
    for number in np.unique(block_of_point):
        own, region = np.flatnonzero(block_of_point == number), regions[number]
        in_block = _strata_in(blocks, region)
        members = {stratum: np.flatnonzero(in_block == stratum + 2) for stratum in np.unique(strata[own])}
        local = np.unravel_index([members[strata[point]][ranks[point]] for point in own], shape_of(region))
        points[own] = np.transpose(local) + [part.start for part in region]
    return points, strata, sizes / sizes.sum()


def _strata_in(blocks: Blocks, region: Region) -> np.ndarray:
    """Return twice each pixel's label, plus 1 near a border. Unlabelled pixels thus get 0 or 1."""
    image = blocks.state.image
    radii = np.round(_BORDER_WIDTH * np.array(image.couplings)).astype(int)
    wide = widened(region, radii, image.shape)
    labels, core = blocks.labels(wide), relative(region, wide)
    return 2 * labels[core].astype(np.int16) + (dilation(labels, radii, core) != erosion(labels, radii, core))


def _allocated(sizes: np.ndarray, n_points: int) -> np.ndarray:
    """Share out the points one by one, each to the stratum where it lowers the variance of a share most."""
    spreads, counts = sizes * np.resize([1, _BORDER_EFFORT], len(sizes)), np.zeros(len(sizes), int)
    for _ in range(min(n_points, sizes.sum())):
        gains = np.square(spreads) / ((counts + _PRIOR_COUNT) * (counts + 1 + _PRIOR_COUNT))
        counts[np.where(counts < sizes, gains, -1).argmax()] += 1
    return counts
