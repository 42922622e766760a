"""Label any region of an image with a fixed model, in tiles that overlap enough to leave no seam."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from napari_mmseg.compiled import available_cores
from napari_mmseg.fitters import fitter_for
from napari_mmseg.image import Image
from napari_mmseg.model import Model
from napari_mmseg.scale.limits import bytes_per_pixel, format_size, memory_limit
from napari_mmseg.scale.regions import Region, grown, relative, shape_of, subdivide
from napari_mmseg.scale.source import BLOCK_BYTES, Source, part_of
from napari_mmseg.settings import Settings
from napari_mmseg.state import Maps

HALO = 16
_ALIGNMENT = 8  # a tile starts at a multiple of this, so that a sweep visits its pixels in the whole image's order
_TILE_PIXELS = 2**21
_MIN_SIDE = 16

MapReader = Callable[[Maps], np.ndarray | None]


@dataclass(frozen=True, eq=False)
class Tiler:
    source: Source
    model: Model
    tile: tuple[int, ...]

    def read(self, region: Region) -> tuple[Image, Region]:
        """The region with its halo, and the place of that in the image."""
        wide = self._widened(region)
        return self.source.read(wide), wide

    def fill(self, out: np.ndarray, region: Region, image: Image, wide: Region, take: MapReader) -> None:
        """Write a map of `region` to the last axes of `out`, from what `read` gave. Empty tiles are left alone."""
        # Tiles run side by side, each on one thread.
        model = replace(self.model, settings=self.model.settings.changed(threads=1))
        for core in subdivide(region, self.tile):
            if not image.inside[relative(core, wide)].any():
                continue
            padded = self._widened(core)
            states = fitter_for(model.settings.preset).apply(part_of(image, relative(padded, wide)), model)
            values = take(deque(states, maxlen=1)[0].maps)
            if values is not None:
                planes = (slice(None),) * (out.ndim - len(region))
                out[planes + relative(core, region)] = values[planes + relative(core, padded)]

    def components(self, region: Region) -> tuple[np.ndarray, Image]:
        """Each pixel's component, and the pixels themselves."""
        image, wide = self.read(region)
        components = np.zeros(shape_of(region), np.uint8)
        self.fill(components, region, image, wide, lambda maps: maps.components)
        return components, part_of(image, relative(region, wide))

    def _widened(self, region: Region) -> Region:
        return tuple(
            slice(max(0, (part.start - HALO) // _ALIGNMENT * _ALIGNMENT), min(size, part.stop + HALO))
            if axis in self.source.spatial_axes
            else part
            for axis, (part, size) in enumerate(zip(region, self.source.shape, strict=True))
        )


def tile_shape(source: Source, settings: Settings) -> tuple[int, ...]:
    """The largest tile, up to a size that keeps the halo's cost small, that takes half of the memory at most."""
    smallest = [_MIN_SIDE if axis in source.spatial_axes else 1 for axis in range(len(source.shape))]
    pixels = _TILE_PIXELS
    while True:
        tile = grown(smallest, source.shape, pixels, source.spatial_axes)
        if all(tile[axis] == source.shape[axis] for axis in source.spatial_axes):
            tile = grown(tile, source.shape, pixels)  # small frames go several to a tile
        if (needed := _tile_bytes(source, settings, tile)) <= memory_limit() / 2:
            return tile
        if pixels < _MIN_SIDE:
            raise ValueError(
                f"Even the smallest tile needs a memory limit of {format_size(2 * needed)}, and the limit is "
                f"{format_size(memory_limit())}. Raise --memory, or use fewer channels or classes."
            )
        pixels //= 2


def thread_count(source: Source, settings: Settings) -> int:
    """As many as the memory allows. A thread holds a tile, and a block that has a halo and is copied as it is read."""
    per_thread = _tile_bytes(source, settings, tile_shape(source, settings)) + 4 * BLOCK_BYTES
    return max(1, min(settings.threads or available_cores(), int(0.8 * memory_limit() / per_thread)))


def _tile_bytes(source: Source, settings: Settings, tile: tuple[int, ...]) -> int:
    padded = (
        min(size, side + 2 * HALO) if axis in source.spatial_axes else side
        for axis, (side, size) in enumerate(zip(tile, source.shape, strict=True))
    )
    return math.prod(padded) * bytes_per_pixel(source.layout.n_channels, source.dtype, settings)
