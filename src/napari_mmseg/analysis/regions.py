"""The objects of one frame, in the form in which all of them are measured at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np

from napari_mmseg.analysis.classes import named_axes
from napari_mmseg.analysis.hulls import Hulls, measure_hulls
from napari_mmseg.analysis.parts import Parts, Ragged
from napari_mmseg.core.image import Image

DropBorder = bool | Literal["sides"]


@dataclass(frozen=True, eq=False)
class Regions:
    """One region for each id, in the order of the ids. In blocks, these are only some of a frame's objects.

    What several measurements share is computed once, when it is first read.
    """

    parts: Parts  # with one part for each id
    steps: np.ndarray  # the pixel size along the axes that are measured
    axis_names: list[str]  # of those axes
    frame: int | None  # None unless the image is a time-lapse

    @property
    def ndim(self) -> int:
        return len(self.steps)

    @property
    def ids(self) -> np.ndarray:
        return self.parts.ids

    @cached_property
    def pixels(self) -> np.ndarray:
        return self.parts.sums["pixels"]

    @property
    def boundaries(self) -> np.ndarray:
        """Perimeters or surfaces."""
        return self.parts.sums["boundary"]

    @property
    def on_border(self) -> np.ndarray:
        """Whether each touches the edge of the image or of its mask."""
        return self.parts.sums["rim"] > 0

    @cached_property
    def centres(self) -> np.ndarray:
        """(measured axes, regions) centroids."""
        return self.parts.sums["positions"].T / self.pixels * self.steps[:, None]

    @cached_property
    def principal_diameters(self) -> np.ndarray:
        """(regions, measured axes) diameters of the ellipses or ellipsoids with the same moments, in rising order."""
        means = self.parts.sums["positions"] / self.pixels[:, None]
        covariances = self.parts.sums["products"] / self.pixels[:, None, None] - means[:, None] * means[..., None]
        covariances += np.eye(self.ndim) / 12  # Each pixel is a box, which has a spread of its own.
        return 2 * np.sqrt((self.ndim + 2) * np.linalg.eigvalsh(covariances * np.outer(self.steps, self.steps)))

    @cached_property
    def hulls(self) -> Hulls:
        runs, counts = self.parts.runs
        return measure_hulls(runs[:, :-1].T, runs[:, -1], np.append(0, np.cumsum(counts)), self.steps)

    def intensities(self, channel: int) -> "Intensities":
        return Intensities(self.parts.channels[channel])


class Intensities:
    """The finite values of one channel in those regions that have any, one region after another.

    Large objects that cross blocks come as histograms instead. Their values are then in rising order, and have
    `weights`, which say how many pixels each stands for.
    """

    def __init__(self, channel: Ragged) -> None:
        rows, lengths = channel
        self.values = rows.astype(np.float64) if rows.ndim == 1 else rows[:, 0]
        self.weights = None if rows.ndim == 1 else rows[:, 1]
        self._has_values = lengths > 0
        self.lengths = lengths[self._has_values]
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.counts = self.lengths if self.weights is None else np.add.reduceat(self.weights, self.starts)  # of pixels

    def reduce(self, operation: np.ufunc) -> np.ndarray:
        """Combine each region's values with an operation that their weights do not matter to, such as `np.maximum`."""
        return operation.reduceat(self.values, self.starts)

    def sum(self, terms: np.ndarray) -> np.ndarray:
        """Add up one term for each value over each region's pixels."""
        return np.add.reduceat(terms if self.weights is None else terms * self.weights, self.starts)

    def for_all_regions(self, statistic: np.ndarray) -> np.ndarray:
        """Return a statistic of these values, with NaN for the regions that have none."""
        column = np.full(len(self._has_values), np.nan)
        column[self._has_values] = statistic
        return column


def rim_of(image: Image, sides_only: bool = False) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function that finds, from a frame's mask, the pixels at the edge of the image or of that mask.

    With `sides_only`, the first and last slice of a volume are no edge.
    """
    names = named_axes(image)
    return partial(_rim, [not (sides_only and len(names) == 3 and name == "z") for name in names])


def _rim(has_edges: list[bool], inside: np.ndarray) -> np.ndarray:
    outside = ~inside
    rim = outside.copy()
    for axis, has_edge in enumerate(has_edges):
        own_rim, own_outside = np.moveaxis(rim, axis, 0), np.moveaxis(outside, axis, 0)
        own_rim[1:] |= own_outside[:-1]
        own_rim[:-1] |= own_outside[1:]
        own_rim[[0, -1]] |= has_edge
    return rim
