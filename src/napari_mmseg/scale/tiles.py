"""Label any region of an image with a fixed model, in tiles that overlap enough to leave no seam."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.limits import bytes_per_pixel, format_size, memory_limit
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.model import Model
from napari_mmseg.core.regions import Region, grown, relative, shape_of, subdivide
from napari_mmseg.core.source import Source
from napari_mmseg.learning.method import method_of
from napari_mmseg.methods.base import finish

_TILE_PIXELS = 2**21
_HALOS = 5  # a tile may exceed _TILE_PIXELS in order to be this many halos wide
_MIN_SIDE = 16

MapReader = Callable[[Maps], np.ndarray | None]


@dataclass(frozen=True, eq=False)
class Tiler:
    source: Source
    model: Model  # adapted to this source
    tile: tuple[int, ...]
    halo: tuple[int, ...]

    @classmethod
    def of(cls, source: Source, model: Model) -> "Tiler":
        """Choose the tile size: large enough to make the halo's cost small, and halved until a tile fits in memory."""
        smallest = [_MIN_SIDE if axis in source.spatial_axes else 1 for axis in range(len(source.shape))]
        halo = method_of(model).halo(source, model)
        pixels = max(_TILE_PIXELS, math.prod(max(_HALOS * margin, 1) for margin in halo))
        while True:
            tile = grown(smallest, source.shape, pixels, source.spatial_axes)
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
        source, settings = self.source, self.model.settings.changed(n_classes=len(self.model.component_class))
        padded = np.minimum(source.shape, np.add(self.tile, 2 * np.array(self.halo)))
        per_pixel = bytes_per_pixel(source.layout.n_channels, source.dtype, settings)
        return math.prod(padded.tolist()) * (per_pixel + self.model.feature_set().pixel_bytes)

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
        # Tiles run side by side, each on one thread.
        model = replace(self.model, settings=self.model.settings.changed(threads=1))
        for core in subdivide(region, self.tile):
            if not image.inside[relative(core, wide)].any():
                continue
            padded = self._widened(core)
            values = take(finish(method_of(model).apply(image.read(relative(padded, wide)), model)).maps)
            if values is not None:
                planes = (slice(None),) * (out.ndim - len(region))
                out[planes + relative(core, region)] = values[planes + relative(core, padded)]

    def components(self, region: Region) -> tuple[np.ndarray, Image]:
        """Return the component of each pixel in the region, and the pixels themselves."""
        image, wide = self.read(region)
        components = np.zeros(shape_of(region), np.uint8)
        self.fill(components, region, image, wide, lambda maps: maps.components)
        return components, image.read(relative(region, wide))

    def _widened(self, region: Region) -> Region:
        return tuple(
            slice(max(0, part.start - margin), min(size, part.stop + margin))
            for part, size, margin in zip(region, self.source.shape, self.halo, strict=True)
        )
