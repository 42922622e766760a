"""The features of an image that is too large to have them all in memory. They are computed where they are needed."""

import math
import threading
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.limits import memory_limit
from napari_mmseg.core.model import Model
from napari_mmseg.core.regions import (
    Region,
    covers,
    fitting_piece,
    largest_padded_size,
    relative,
    shape_of,
    subdivide,
    widened,
)
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.state import Progress
from napari_mmseg.features.bank import Bank
from napari_mmseg.learning.borders import BORDER_WIDTH
from napari_mmseg.learning.feature_cache import FeatureCache, base_labels_within
from napari_mmseg.learning.training_pixels import PixelSamples
from napari_mmseg.methods.base import Method

# Features are computed for at most this many pixels at a time, so that progress shows and Stop is quick.
_BLOCK_PIXELS = 1 << 18
# A remainder of up to this fraction of a block is shared out among the other blocks.
_OVERSIZE = 0.15
# Computing one block may take this share of the memory limit, and so may the regions that are cached.
_MEMORY_SHARE = 0.25
# The pixels that are read ahead may take this share.
_READ_SHARE = 0.125


@dataclass(eq=False)
class _CachedRegion:
    """A region that is only partly done stays cached too, so that a stroke in the meantime wastes no work."""

    region: Region
    blocks: list[Region]
    features: FeatureCache | None = None
    n_blocks_done: int = 0


class _RowReader:
    """Reads ahead along the last axis, since neighbouring blocks share most of the file's chunks with their halos."""

    def __init__(self, raster: Raster, bounds: Region) -> None:
        self._raster, self._bounds = raster, bounds
        self._row: tuple[Region, Image] | None = None
        self._pixel_bytes = 4 * raster.n_channels + 1  # This is a guess until something has been read.

    def read(self, region: Region) -> Image:
        if self._row is None or not covers(self._row[0], region):
            self._row, last = None, region[-1]
            length = int(_READ_SHARE * memory_limit() / self._pixel_bytes / math.prod(shape_of(region)[:-1]))
            row = (*region[:-1], slice(last.start, max(last.stop, min(last.start + length, self._bounds[-1].stop))))
            self._row = row, (image := self._raster.read(row))
            self._pixel_bytes = image.recorded.nbytes // image.inside.size + 1
        return self._row[1].read(relative(region, self._row[0]))


class LazyFeatures:
    """Remembers the features of the painted pixels, and those of the regions that were last looked at."""

    def __init__(
        self, raster: Raster, base_method: Method, base_model: Model, bank: Bank, edge_scale: float, settings: Settings
    ) -> None:
        """`base_model` must have been adapted to the raster."""
        self.raster, self.base_model, self.bank = raster, base_model, bank
        self._base_method, self._edge_scale, self._settings = base_method, edge_scale, settings
        self._base_halo = np.array(base_method.halo(raster, base_model))
        self._halo = np.maximum(bank.halo(raster.couplings, 0 * self._base_halo), self._base_halo)
        self._pixels, self._samples = np.zeros(0, np.int64), PixelSamples.none(bank.n_features)
        self._regions: list[_CachedRegion] = []  # The last is the one that was used last.
        self._lock = threading.Lock()  # The window trains on one thread, and draws on another.

    def prepare(self, pixels: np.ndarray) -> Iterator[Progress]:
        """Compute the features at these flat indices, in small boxes around those that are new."""
        shape = self.raster.shape
        points = np.array(np.unravel_index(np.setdiff1d(pixels, self._pixels), shape))
        block = np.array(self._block_shape(shape))
        cells, cell_of_point = np.unique(points // block[:, None], axis=1, return_inverse=True)
        border = np.round(BORDER_WIDTH * np.array(self.raster.couplings))
        for cell in range(cells.shape[1]):
            yield Progress("computing features under the strokes", cell / cells.shape[1])
            own = points[:, cell_of_point == cell]
            box = widened(tuple(map(slice, own.min(axis=1).tolist(), (own.max(axis=1) + 1).tolist())), border, shape)
            corner = np.array([part.start for part in box])
            local = np.ravel_multi_index(tuple(own - corner[:, None]), shape_of(box))
            samples = self._compute(box, self._base_halo, self.raster.read).samples_at(local)
            self._remember(np.ravel_multi_index(tuple(own), shape), samples)

    def samples_at(self, pixels: np.ndarray) -> PixelSamples:
        """Return the features of pixels that have been prepared."""
        with self._lock:
            return self._samples.taken(np.searchsorted(self._pixels, pixels))

    def of_region(self, region: Region) -> Generator[Progress, None, FeatureCache]:
        """Return the features of a region, from the cache or else computed block by block.

        In a volume, the base labels get only half their halo. That changes few of them, and saves most of their cost.
        """
        cached = self._cached(region)
        base_halo = -(-self._base_halo // 2) if len(self.raster.spatial_axes) == 3 else self._base_halo
        blocks, reader = cached.blocks, _RowReader(self.raster, widened(cached.region, self._halo, self.raster.shape))
        for number in range(cached.n_blocks_done, len(blocks)):
            yield Progress("computing features", number / len(blocks))
            # Each block reaches one pixel into the next, so that it has the links between the two.
            pairs = zip(blocks[number], cached.region, strict=True)
            block = tuple(slice(part.start, min(part.stop + 1, outer.stop)) for part, outer in pairs)
            part = self._compute(block, base_halo, reader.read)
            cached.features = cached.features or part.blank(self.raster.read(cached.region), self.raster.couplings)
            cached.features.paste(part, relative(block, cached.region))
            cached.n_blocks_done = number + 1
        assert cached.features is not None
        return cached.features if cached.region == region else cached.features.crop(relative(region, cached.region))

    def _compute(self, region: Region, base_halo: np.ndarray, read: Callable[[Region], Image]) -> FeatureCache:
        wide = widened(region, self._halo, self.raster.shape)
        image, core = read(wide), relative(region, wide)
        base_labels = base_labels_within(image, core, base_halo, self._base_method, self.base_model, self._settings)
        return FeatureCache.compute(image, base_labels, self.bank, self._edge_scale, self._settings, core)

    def _block_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        def fits(block: tuple[int, ...]) -> bool:
            padded_size = partial(largest_padded_size, self.raster.shape, block)
            return self.bank.working_bytes(self.raster.couplings, padded_size) <= _MEMORY_SHARE * memory_limit()

        one_frame = [1 if axis == self.raster.time_axis else size for axis, size in enumerate(shape)]
        return fitting_piece(one_frame, _BLOCK_PIXELS, fits)

    def _remember(self, pixels: np.ndarray, samples: PixelSamples) -> None:
        with self._lock:
            self._pixels, order = np.unique(np.append(self._pixels, pixels), return_index=True)
            self._samples = self._samples.joined(samples).taken(order)

    def _cached(self, region: Region) -> _CachedRegion:
        """Return the entry that covers a region. A new one takes the place of those that were used longest ago."""
        most_pixels = _MEMORY_SHARE * memory_limit() / self.bank.n_features
        with self._lock:
            if hits := [cached for cached in self._regions if covers(cached.region, region)]:
                self._regions.remove(hits[-1])
                self._regions.append(hits[-1])
            else:
                # Blocks of one size leave no sliver at the far side, whose halo would cost as much as a block's.
                sides = np.array(shape_of(region))
                counts = np.ceil(sides / self._block_shape(shape_of(region)) - _OVERSIZE).clip(1)
                self._regions.append(
                    _CachedRegion(region, subdivide(region, np.ceil(sides / counts).astype(int).tolist()))
                )
            while len(self._regions) > 1 and sum(math.prod(shape_of(c.region)) for c in self._regions) > most_pixels:
                del self._regions[0]
            return self._regions[-1]
