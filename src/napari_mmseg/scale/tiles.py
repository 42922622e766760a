"""Label any region of an image with a fixed model, in tiles that overlap enough to leave no seam."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_mmseg.core.image import Image, at
from napari_mmseg.core.limits import format_size, memory_limit
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.model import Model
from napari_mmseg.core.regions import Region, grown, largest_padded_size, relative, shape_of, subdivide, widened
from napari_mmseg.core.source import Source
from napari_mmseg.core.sparse_labels import SparseLabels
from napari_mmseg.kernels.compiled import available_cores
from napari_mmseg.learning.method import method_of

_TILE_PIXELS = 2**21
_HALOS = 5  # a tile may exceed _TILE_PIXELS in order to be this many halos wide
_MIN_SIDE = 16
_BLOCK_WORK = 2**30  # the working memory of all the tiles of a block together, which stands in for their time

MapReader = Callable[[Maps], np.ndarray | None]


@dataclass(frozen=True, eq=False)
class Tiler:
    source: Source
    model: Model  # adapted to this source
    tile: tuple[int, ...]
    halo: tuple[int, ...]
    strokes: SparseLabels | None = None  # the painted pixels, with the components from 1 that they must take

    @classmethod
    def of(cls, source: Source, model: Model) -> "Tiler":
        """Choose the tile size: large enough to make the halo's cost small, and halved until a tile fits in memory."""
        smallest = [_MIN_SIDE if axis in source.spatial_axes else 1 for axis in range(len(source.shape))]
        halo = method_of(model).halo(source, model)
        pixels = max(_TILE_PIXELS, math.prod(max(_HALOS * margin, 1) for margin in halo))
        while True:
            tile = grown(smallest, source.shape, pixels, source.spatial_axes, margins=halo)
            if all(tile[axis] == source.shape[axis] for axis in source.spatial_axes):
                tile = grown(tile, source.shape, pixels)  # small frames go several to a tile
            tiler = cls(source, model, tile, halo)
            if tiler.tile_bytes <= 2 / 3 * source.spare_memory:
                return tiler
            if pixels < _MIN_SIDE:
                raise ValueError(
                    f"Even the smallest tile needs {format_size(tiler.tile_bytes)}, too much for the memory limit of "
                    f"{format_size(memory_limit())}. Raise --memory, or use fewer channels or classes."
                )
            pixels //= 2

    @property
    def tile_bytes(self) -> int:
        return self.bytes_for(self.tile)

    def bytes_for(self, tile: tuple[int, ...]) -> int:
        """Return the memory that labelling a tile of this shape needs."""
        source, padded_size = self.source, partial(largest_padded_size, self.source.shape, tile)
        pixels_and_mask = padded_size(self.halo) * (source.layout.n_channels * source.dtype.itemsize + 1)
        return pixels_and_mask + method_of(self.model).working_bytes(source, self.model, padded_size)

    @property
    def blocks(self) -> list[Region]:
        """Groups of tiles that are read together. A model that takes much work per tile gets fewer in each."""
        return self.source.blocks(self.tile, math.prod(self.tile) * _BLOCK_WORK / self.tile_bytes)

    @property
    def threads(self) -> int:
        return self.source.thread_count(self.model.settings.threads, self.tile_bytes)

    def read(self, region: Region) -> tuple[Image, Region]:
        """Read the region with its halo, and return those pixels and the wider region that they cover."""
        wide = self._widened(region)
        return self.source.read(wide), wide

    def fill(self, out: np.ndarray, region: Region, image: Image, wide: Region, take: MapReader) -> None:
        """Label `region` tile by tile, and write the map that `take` selects to the last axes of `out`.

        `image` and `wide` are what `read` returned. Tiles that lie wholly outside the mask are skipped.
        """
        for core in subdivide(region, self.tile):
            maps = self.label(core, image, wide)
            if maps is not None and (values := take(maps)) is not None:
                at(out, relative(core, region))[...] = values
            maps = values = None  # These would otherwise hold their memory while the next tile is labelled.

    def label(self, core: Region, image: Image, wide: Region) -> Maps | None:
        """Return the maps of one tile, or None if it lies wholly outside the mask."""
        if not image.inside[relative(core, wide)].any():
            return None
        # Tiles run side by side. They get more than one thread each only if memory leaves cores idle.
        threads = (self.model.settings.threads or available_cores()) // self.threads
        model, padded = replace(self.model, settings=self.model.settings.changed(threads=threads)), self._widened(core)
        strokes = None if self.strokes is None else self.strokes[padded]
        return method_of(model).label_region(image.read(relative(padded, wide)), model, relative(core, padded), strokes)

    def components(self, region: Region) -> tuple[np.ndarray, Image]:
        """Return the component of each pixel in the region, and the pixels themselves."""
        image, wide = self.read(region)
        components = np.zeros(shape_of(region), np.uint8)
        self.fill(components, region, image, wide, lambda maps: maps.components)
        return components, image.read(relative(region, wide))

    def _widened(self, region: Region) -> Region:
        return widened(region, self.halo, self.source.shape)
