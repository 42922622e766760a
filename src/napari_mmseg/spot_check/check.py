"""The spot check of one result."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from napari_mmseg.core.state import State, Steps
from napari_mmseg.methods.base import outcome
from napari_mmseg.spot_check.drawing import check_count, drawn, strata_in, stratum_sizes
from napari_mmseg.spot_check.estimation import Estimate, PointSample
from napari_mmseg.volumes.blocks import Blocks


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
        self._names, self._sample = result.model.names, outcome(sample_steps(result, n_points, seed))
        self.points = self._sample.points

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
            Every row also has the result's "accuracy", "accuracy low" and "accuracy high".

        Raises
        ------
        ValueError
            If the answers are not labels, outnumber the points, or are all 0.
        """
        return self._sample.table(answers, self._names)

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
        return self._sample.accuracy(answers)


def sample_steps(state: State, n_points: int, seed: int) -> Steps[PointSample]:
    """Yield the progress, and return a sample whose points are indices into the result's labels."""
    check_count(n_points)
    blocks = Blocks(state)
    yield from blocks.prepare()
    strata = partial(strata_in, read=blocks.labels, shape=state.image.shape, couplings=state.image.couplings)
    regions, per_block = blocks.regions(), list[np.ndarray]()
    yield from blocks.run(
        "finding the borders",
        lambda region: stratum_sizes(strata(region), state.n_classes),
        regions,
        lambda _, sizes: per_block.append(sizes),
    )
    return (yield from drawn(per_block, regions, lambda number: strata(regions[number]), n_points, seed))
