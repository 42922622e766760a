"""Rings and cells around the objects of one frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
import skimage

from napari_mmseg.analysis.blurs import blurred_within
from napari_mmseg.cells.background import fit_background
from napari_mmseg.cells.steps import Cells, Ring
from napari_mmseg.kernels.boxes import box_maximum, box_minimum

_RIVAL = np.iinfo(np.int32).max
_BRIDGED = 2  # pixels. A gap of twice this, such as the dim rim of a nucleus, does not stop a cell.
_STAIN_BLUR = 1  # pixels
_STAIN_NOISES = 4  # A stain lies at least this many standard deviations above the background.
_SAMPLE = 2**16
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Seeds:
    """The objects, with their rivals: those that were dropped, whose surroundings must not go to a neighbour."""

    numbers: np.ndarray
    inside: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, objects: np.ndarray, unfiltered: np.ndarray | None, inside: np.ndarray, steps: np.ndarray) -> "Seeds":
        """The rivals are those of the `unfiltered` objects that no object overlaps."""
        numbers = objects.astype(np.int32)
        if unfiltered is not None:
            is_rival = np.bincount(unfiltered[objects > 0], minlength=int(unfiltered.max()) + 1) == 0
            is_rival[0] = False
            numbers[is_rival[unfiltered]] = _RIVAL
        return cls(numbers, inside, steps)

    @cached_property
    def is_clear(self) -> np.ndarray:
        return self.inside & (self.numbers == 0)

    @cached_property
    def nearest(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's distance from the nearest seed, and that seed's number."""
        # SciPy's own distances take several float64 copies of the frame.
        pixels = scipy.ndimage.distance_transform_edt(self.numbers == 0, self.steps, False, return_indices=True)
        owners, squares = self.numbers[*pixels], np.zeros(self.numbers.shape, np.float32)
        places: tuple[np.ndarray, ...] = np.ix_(*map(np.arange, squares.shape))
        for offsets, own, step in zip(pixels, places, self.steps, strict=True):
            offsets -= own
            lengths = np.multiply(offsets, step, dtype=np.float32)
            squares += np.square(lengths, out=lengths)
        return np.sqrt(squares, out=squares), owners

    def within(self, length: float | None) -> np.ndarray:
        """A pixel at exactly this distance from a seed is within it, however the arithmetic has rounded."""
        return self.nearest[0] <= (np.inf if length is None else length * (1 + _ROUNDING))

    def ring(self, step: Ring, allowed: np.ndarray | None) -> np.ndarray:
        owners = self.nearest[1]
        is_ring = self.within(step.gap + step.width) & ~self.within(step.gap)
        is_ring &= self.inside & (owners != _RIVAL)
        return owners * (is_ring if allowed is None else is_ring & allowed)

    def cells(self, step: Cells, allowed: np.ndarray | None) -> np.ndarray:
        distances, owners = self.nearest
        is_seed = self.numbers > 0
        is_open = self.inside & self.within(step.reach)
        if allowed is not None:
            radii = (_BRIDGED * self.steps.min() / self.steps).astype(int)
            is_open &= box_minimum(box_maximum(allowed | is_seed, radii), radii)
        # Most pixels are connected with their nearest seed. Only the others need the watershed, which is slow.
        parts = skimage.measure.label(owners * (is_open | is_seed), connectivity=1)
        has_seed = np.bincount(parts[is_seed], minlength=parts.max() + 1) > 0
        cells = owners * has_seed[parts]
        if (is_left := is_open & (cells == 0)).any():
            near = box_maximum(is_left, [1] * is_left.ndim) & (is_open | is_seed)
            cells[is_left] = skimage.segmentation.watershed(distances, cells * near, mask=near)[is_left]
        if allowed is not None:
            cells = _with_holes_filled(cells) * self.inside
        cells[cells == _RIVAL] = 0
        return cells * ~is_seed if step.cytoplasm_only else cells

    def in_classes(self, labels: np.ndarray, classes: tuple[int, ...], with_own: bool) -> np.ndarray:
        """The seeds' own classes reach a little beyond their outlines, and would wall a cell in."""
        sizes = np.bincount(labels.ravel(), minlength=max(classes) + 1)
        is_chosen = with_own & (np.bincount(labels[self.numbers > 0], minlength=len(sizes)) > sizes / 2)
        is_chosen[list(classes)] = True
        return is_chosen[labels]

    def stained(self, channel: np.ndarray) -> np.ndarray:
        """Return where a channel, less its background, is above Li's threshold and above the noise."""
        is_usable = self.inside & np.isfinite(channel)
        net = blurred_within(np.where(is_usable, channel, 0), is_usable, _STAIN_BLUR * self.steps.min() / self.steps)
        fit_background(channel, self.is_clear).subtract_from(net)
        sample = net[self.is_clear & is_usable]
        if not len(sample):
            return np.zeros(channel.shape, bool)
        sample = sample[:: len(sample) // _SAMPLE + 1].astype(float)
        noise = -1.48 * np.median(sample[sample < 0]) if (sample < 0).any() else 0
        # Li's iteration ends within this tolerance. Its default is far too fine for a blurred image.
        threshold = skimage.filters.threshold_li(sample.clip(0), tolerance=np.ptp(sample) / 1e4)
        return is_usable & (net > max(threshold, _STAIN_NOISES * noise))


def _with_holes_filled(cells: np.ndarray) -> np.ndarray:
    """Give each cell the unstained parts that it alone encloses."""
    gaps, count = scipy.ndimage.label(cells == 0)
    lowest, highest = np.full(count + 1, _RIVAL, np.int32), np.zeros(count + 1, np.int32)
    for axis in range(cells.ndim):
        own_gaps, own_cells = np.moveaxis(gaps, axis, 0), np.moveaxis(cells, axis, 0)
        lowest[own_gaps[[0, -1]]] = -1  # A gap at the edge of the image is open.
        for gap, cell in ((own_gaps[1:], own_cells[:-1]), (own_gaps[:-1], own_cells[1:])):
            touches = (gap > 0) & (cell > 0)
            np.minimum.at(lowest, gap[touches], cell[touches])
            np.maximum.at(highest, gap[touches], cell[touches])
    return cells + (highest * (lowest == highest))[gaps]
