"""The objects of a label image, in the form in which all of them are measured at once."""

from functools import cached_property

import numpy as np

from napari_mmseg.analysis.classes import measured_axes, named_axes
from napari_mmseg.analysis.hulls import Hulls, measure_hulls
from napari_mmseg.analysis.shapes import boundary_sizes, steps_of
from napari_mmseg.core.image import Image


class Regions:
    """One region for each id in a label image, or in a time-lapse for each id and frame, in the order of the ids.

    The regions are held as runs of pixels along the last measured axis. There are far fewer runs than pixels, so ids
    of any size are quick to sort. What several measurements share is computed once, when it is first read.
    """

    def __init__(self, image: Image, objects: np.ndarray) -> None:
        self.image, self.steps = image, steps_of(image)
        self.ndim = len(self.steps)
        self.axis_names = named_axes(image)
        axes = measured_axes(image)
        self._order = [axis for axis in range(objects.ndim) if axis not in axes] + axes
        arranged = objects.transpose(self._order)
        firsts, lengths, ids = _runs(arranged)
        frames = firsts // np.prod(arranged.shape[-self.ndim :])
        order = np.argsort(ids, kind="stable")
        self._firsts, self._lengths, ids, frames = firsts[order], lengths[order], ids[order], frames[order]
        self._starts = np.array(np.unravel_index(self._firsts, arranged.shape)[-self.ndim :])

        is_first = np.ones(len(ids), bool)
        is_first[1:] = (ids[1:] != ids[:-1]) | (frames[1:] != frames[:-1])
        self._bounds = np.append(np.flatnonzero(is_first), len(ids))
        self._region_of_run = np.cumsum(is_first) - 1
        self.ids, self.frames = ids[is_first], frames[is_first]
        self.pixels = np.add.reduceat(self._lengths, self._bounds[:-1])

    def values(self, array: np.ndarray) -> np.ndarray:
        """Return the regions' pixels of an image-shaped array, one region after another."""
        return array.transpose(self._order).ravel()[self._indices]

    @cached_property
    def numbered(self) -> np.ndarray:
        """A label image in which the regions are numbered from 1, without gaps."""
        arranged = np.zeros([self.image.shape[axis] for axis in self._order], np.uint32)
        arranged.ravel()[self._indices] = np.repeat(np.arange(1, len(self.ids) + 1, dtype=np.uint32), self.pixels)
        return arranged.transpose(np.argsort(self._order))

    @cached_property
    def centres(self) -> np.ndarray:
        """(measured axes, regions) centroids."""
        return np.array([self._mean(positions) for positions in self._middles])

    @cached_property
    def principal_diameters(self) -> np.ndarray:
        """(regions, measured axes) diameters of the ellipses or ellipsoids with the same moments, in rising order."""
        offsets = self._middles - self.centres[:, self._region_of_run]
        covariances = np.array([[self._mean(first * second) for first in offsets] for second in offsets]).T
        # Each run is a box, which has a spread of its own.
        for axis, side in enumerate([*self.steps[:-1], self._lengths * self.steps[-1]]):
            covariances[:, axis, axis] += self._mean(side**2 / 12)
        return 2 * np.sqrt((self.ndim + 2) * np.linalg.eigvalsh(covariances))

    @cached_property
    def boundaries(self) -> np.ndarray:
        """Perimeters or surfaces."""
        return boundary_sizes(self.numbered, len(self.ids), self.image)

    @cached_property
    def hulls(self) -> Hulls:
        return measure_hulls(self._starts, self._lengths, self._bounds, self.steps)

    @cached_property
    def _indices(self) -> np.ndarray:
        before = np.cumsum(self._lengths) - self._lengths
        return np.repeat(self._firsts - before, self._lengths) + np.arange(self._lengths.sum())

    @cached_property
    def _middles(self) -> np.ndarray:
        middles = self._starts.astype(float)
        middles[-1] += (self._lengths - 1) / 2
        return middles * self.steps[:, None]

    def _mean(self, per_run: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_run * self._lengths, self._bounds[:-1]) / self.pixels


class Intensities:
    """The finite values of one channel in those regions that have any, one region after another."""

    def __init__(self, regions: Regions, channel: np.ndarray) -> None:
        values, counts = regions.values(channel).astype(np.float64), regions.pixels
        is_finite = np.isfinite(values)
        if not is_finite.all():
            counts = np.add.reduceat(is_finite, np.cumsum(counts) - counts, dtype=np.int64)
            values = values[is_finite]
        self._has_values = counts > 0
        self.values, self.counts = values, counts[self._has_values]
        self.starts = np.cumsum(self.counts) - self.counts

    def reduce(self, operation: np.ufunc) -> np.ndarray:
        """Combine each region's values with an operation such as `np.add`."""
        return operation.reduceat(self.values, self.starts)

    def for_all_regions(self, statistic: np.ndarray) -> np.ndarray:
        """Return a statistic of these values, with NaN for the regions that have none."""
        column = np.full(len(self._has_values), np.nan)
        column[self._has_values] = statistic
        return column


def _runs(objects: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the first flat index, the length and the id of each run of one non-zero id along the last axis."""
    flat = objects.ravel()
    is_first = np.empty(flat.size, bool)
    np.not_equal(flat[1:], flat[:-1], out=is_first[1:])
    is_first[:: objects.shape[-1]] = True
    firsts = np.flatnonzero(is_first)
    lengths, ids = np.diff(firsts, append=flat.size), flat[firsts]
    is_object = ids != 0
    return firsts[is_object], lengths[is_object], ids[is_object]
