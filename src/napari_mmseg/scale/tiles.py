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
from napari_mmseg.scale.light import evened, with_shading
from napari_mmseg.scale.limits import bytes_per_pixel, format_size, memory_limit
from napari_mmseg.scale.regions import Region, grown, relative, shape_of, subdivide
from napari_mmseg.scale.source import Source, part_of
from napari_mmseg.settings import Settings
from napari_mmseg.state import Maps

_NEIGHBOURLY = 6  # pixels; the pull of neighbours has died away at this distance
_VARIANCE_PER_STEP = 0.4  # of the blur
_TILE_PIXELS = 2**21
_MIN_SIDE = 16

MapReader = Callable[[Maps], np.ndarray | None]


@dataclass(frozen=True, eq=False)
class Tiler:
    source: Source
    model: Model  # its shading is that of this source
    tile: tuple[int, ...]
    halo: tuple[int, ...]

    @classmethod
    def of(cls, source: Source, model: Model) -> "Tiler":
        """With the largest tile that fits in the memory, up to a size that keeps the halo's cost small."""
        smallest = [_MIN_SIDE if axis in source.spatial_axes else 1 for axis in range(len(source.shape))]
        pixels, halo = _TILE_PIXELS, _halo(source, model)
        while True:
            tile = grown(smallest, source.shape, pixels, source.spatial_axes)
            if all(tile[axis] == source.shape[axis] for axis in source.spatial_axes):
                tile = grown(tile, source.shape, pixels)  # small frames go several to a tile
            tiler = cls(source, model, tile, halo)
            if tiler.tile_bytes <= 2 / 3 * _spare_memory(source):
                return tiler
            if pixels < _MIN_SIDE:
                raise ValueError(
                    f"Even the smallest tile needs {format_size(tiler.tile_bytes)}, too much for the memory limit of "
                    f"{format_size(memory_limit())}. Raise --memory, or use fewer channels or classes."
                )
            pixels //= 2

    @property
    def tile_bytes(self) -> int:
        source, settings = self.source, self.model.settings.changed(n_classes=len(self.model.owners))
        padded = np.minimum(source.shape, np.add(self.tile, 2 * np.array(self.halo)))
        return math.prod(padded.tolist()) * bytes_per_pixel(source.layout.n_channels, source.dtype, settings)

    @property
    def threads(self) -> int:
        return thread_count(self.source, self.model.settings, self.tile_bytes)

    def read(self, region: Region) -> tuple[Image, Region]:
        """The region with its halo, and the place of that in the image."""
        wide = self._widened(region)
        return self.source.read(wide), wide

    def fill(self, out: np.ndarray, region: Region, image: Image, wide: Region, take: MapReader) -> None:
        """Write a map of `region` to the last axes of `out`, from what `read` gave. Empty tiles are left alone."""
        # Tiles run side by side, each on one thread.
        model = replace(with_shading(self.model, None), settings=self.model.settings.changed(threads=1))
        for core in subdivide(region, self.tile):
            if not image.inside[relative(core, wide)].any():
                continue
            padded = self._widened(core)
            even = evened(part_of(image, relative(padded, wide)), self.model.gaussians().shading, self.source, padded)
            values = take(deque(fitter_for(model.settings.preset).apply(even, model), maxlen=1)[0].maps)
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
            slice(max(0, part.start - margin), min(size, part.stop + margin))
            for part, size, margin in zip(region, self.source.shape, self.halo, strict=True)
        )


def thread_count(source: Source, settings: Settings, tile_bytes: int = 0) -> int:
    """As many as the memory allows. A thread holds a tile, and a block that has a halo and is copied as it is read."""
    per_thread = tile_bytes + 6 * source.block_bytes
    return max(1, min(settings.threads or available_cores(), int(_spare_memory(source) / per_thread)))


def _spare_memory(source: Source) -> float:
    """The rest is for the program itself, and for an image that is in memory."""
    held = source.data.nbytes if isinstance(source.data, np.ndarray) else 0
    return max(0.75 * memory_limit() - held, memory_limit() / 4)


def _halo(source: Source, model: Model) -> tuple[int, ...]:
    """How far a pixel's label is swayed along each axis: by the first blur, and then by its neighbours' neighbours."""
    measured, spacing = model.mixture.measured if model.mixture else {}, source.layout.spacing
    blur = math.sqrt(_VARIANCE_PER_STEP * measured.get("blur_steps", 0)) * model.settings.smoothness
    finest = min((spacing[axis] for axis in source.spatial_axes), default=1)
    return tuple(
        math.ceil(measured.get("reach", 1) * (3 * blur * finest / step + _NEIGHBOURLY)) * (axis in source.spatial_axes)
        for axis, step in enumerate(spacing)
    )
