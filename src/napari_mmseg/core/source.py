"""An image that is read a region at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, Self, TypeVar

import numpy as np

from napari_mmseg.core.appearance import Reading
from napari_mmseg.core.exclusion import Exclusion
from napari_mmseg.core.image import (
    Image,
    Layout,
    Raster,
    check_image,
    check_layout,
    clear_non_finite,
    mask_axes,
    unrepeated,
    with_all_axes,
)
from napari_mmseg.core.limits import check_size, memory_limit
from napari_mmseg.core.regions import Region, cover, grown
from napari_mmseg.core.workers import run_all
from napari_mmseg.kernels.compiled import available_cores

R = TypeVar("R")

_BLOCK_BYTES = 2**25
_SCAN_BYTES = 2**27  # the working memory of a thread that scans a block
_MIN_BLOCKS = 16  # so that a modest image still keeps several workers busy


@dataclass(frozen=True, eq=False)
class Source(Raster):
    """A user's array and mask, which are read only when a region is asked for.

    Both can be anything that has a shape and can be sliced, such as a NumPy, dask, Zarr or HDF5 array.
    """

    data: Any
    layout: Layout
    mask: Any = None
    reading: Reading = field(default_factory=Reading)
    exclusion: Exclusion | None = None
    axis_names: tuple[str, ...] = ()  # see `Image.axis_names`

    def __post_init__(self) -> None:
        if self.mask is not None:
            mask_axes(tuple(self.mask.shape), self.layout)

    def __getstate__(self) -> dict[str, Any]:
        """Pickling, as for a cluster, would otherwise write out a mask once for each slice that it serves."""
        has_all_axes = self.mask is not None and len(self.mask.shape) == len(self.shape)
        return self.__dict__ | ({"mask": unrepeated(self.mask)} if has_all_axes else {})

    @classmethod
    def of(cls, raster: Raster) -> "Source":
        """Return a source itself, or the one that a whole image was read from."""
        source = raster.source if isinstance(raster, Image) else raster
        assert isinstance(source, Source)
        return source if source is raster else source.excluding(raster.exclusion).with_spacing(raster.spacing)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def dtype(self) -> np.dtype:
        return self.reading.dtype(np.dtype(self.data.dtype))

    @property
    def n_channels(self) -> int:
        return self.layout.n_channels if self.reading.channels is None else len(self.reading.channels)

    @property
    def spacing(self) -> tuple[float, ...]:  # type: ignore[override]
        return self.layout.spacing

    @property
    def time_axis(self) -> int | None:  # type: ignore[override]
        return self.layout.time_axis

    @property
    def spare_memory(self) -> float:
        """The bytes left for working on tiles, after a share for the program and for the array if it is in memory."""
        held = self.data.nbytes if isinstance(self.data, np.ndarray) else 0
        return max(0.75 * memory_limit() - held, memory_limit() / 4)

    def thread_count(self, threads: int | None, work_bytes: int) -> int:
        """Return how many threads fit in memory, if each holds `work_bytes` and the copies made in reading a block."""
        return max(1, min(threads or available_cores(), int(self.spare_memory / (work_bytes + 6 * self.block_bytes))))

    def each(self, work: Callable[[Region], R], regions: Sequence[Region], threads: int | None) -> Iterator[R]:
        return run_all(work, regions, self.thread_count(threads, _SCAN_BYTES))

    @property
    def block_bytes(self) -> int:
        return min(_BLOCK_BYTES, memory_limit() // 32)

    def read(self, region: Region) -> Image:
        channel, time = self.layout.channel_axis, self.layout.time_axis
        if channel is None:
            values = load_region(self.data, region)[None]
        else:
            values = np.moveaxis(
                load_region(self.data, (*region[:channel], slice(None), *region[channel:])), channel, 0
            )
        inside = np.ones(values.shape[1:], bool)
        if np.ma.isMaskedArray(values):
            inside &= ~np.ma.getmaskarray(values).any(axis=0)
        channels = np.asarray(values)
        clear_non_finite(inside, channels, self.reading.channels)
        if self.mask is not None:
            given = self._read_mask(region)
            inside &= (given != 0) & (given == given)
        return self._as_fitted(Image(channels, inside, self.spacing, time, self.place_of(region)))

    def whole(self) -> Image:
        """Read the whole image into memory, and check it."""
        channel, time = self.layout.channel_axis, self.layout.time_axis
        spacing = [step for axis, step in enumerate(self.spacing) if axis != time]
        time = time if time is None or channel is None else time + (channel <= time)
        image = check_image(loaded(self.data), channel, time, self.mask, spacing, self.reading.channels)
        return replace(self._as_fitted(image), source=self)

    def with_spacing(self, spacing: tuple[float, ...]) -> Self:
        return replace(self, layout=replace(self.layout, spacing=spacing))

    def excluding(self, exclusion: Exclusion | None) -> Self:
        return replace(self, exclusion=exclusion)

    def blocks(self, unit: Sequence[int], most_pixels: float = math.inf) -> list[Region]:
        """Cover the image with blocks that follow the chunks in which it is stored, so that few are read twice."""
        pixel_bytes = self.layout.n_channels * self.dtype.itemsize
        most = min(self.block_bytes / pixel_bytes, math.prod(self.shape) / _MIN_BLOCKS, most_pixels)
        return cover(self.shape, grown(unit, self.shape, most, like=self._chunk_shape()))

    def _read_mask(self, region: Region) -> np.ndarray:
        """Return the mask's values in a shape that broadcasts to the region's."""
        mask, axes = unrepeated(self.mask), mask_axes(tuple(self.mask.shape), self.layout)
        part = tuple(region[axis] if size > 1 else slice(None) for axis, size in zip(axes, mask.shape, strict=True))
        return with_all_axes(load_region(mask, part), self.layout, axes)

    def _as_fitted(self, image: Image) -> Image:
        """Select the channels, mask out the artefacts, and rescale. Artefacts are found before the scale is known."""
        image = replace(image, axis_names=self.axis_names)
        selected = Reading(self.reading.channels).of(image).excluding(self.exclusion)
        return replace(self.reading, channels=None).of(selected)

    def _chunk_shape(self) -> list[int] | None:
        chunks = getattr(self.data, "chunksize", None) or getattr(self.data, "chunks", None)
        if not isinstance(chunks, tuple):
            return None
        return [int(np.max(side)) for axis, side in enumerate(chunks) if axis != self.layout.channel_axis]


def open_source(
    image: Any, channel_axis: int | None, time_axis: int | None, mask: Any, spacing: Sequence[float] | None
) -> Source:
    """Wrap an array as a `Source`, and check all that needs no pixel to be read. A `Source` is returned as it is."""
    if isinstance(image, Source):
        return image
    if isinstance(image, str | PathLike):
        raise ValueError("The image must be an array. Read a file with napari_mmseg.files.read.read_image.")
    data = _sliceable(image)
    layout = check_layout(tuple(map(int, data.shape)), np.dtype(data.dtype), channel_axis, time_axis, spacing)
    check_size(tuple(map(int, data.shape)), layout.channel_axis)
    return Source(data, layout, None if mask is None else _sliceable(mask))


def loaded(array: Any) -> np.ndarray:
    """Return the array in memory. A dask array of masked arrays keeps its mask, which `np.asarray` would drop."""
    return np.asanyarray(array.compute() if hasattr(array, "compute") else array)


def _sliceable(array: Any) -> Any:
    if isinstance(array, Sequence) and hasattr(array, "shapes"):
        return array[0]  # the data of a multiscale layer
    is_array = hasattr(array, "shape") and isinstance(getattr(array, "dtype", None), np.dtype)
    return array if is_array else np.asarray(array)


def load_region(array: Any, region: Region) -> np.ndarray:
    """Return a region of any array that can be sliced."""
    part = array[region]
    # This runs inside a task already, so it must not hand work back to the scheduler. Without `callbacks`, dask takes
    # its global ones, and puts them back at the end. A read on a worker thread could thus switch napari's cache on for
    # good, which would then keep every tile, up to a quarter of the machine's memory.
    return np.asanyarray(part.compute(scheduler="synchronous", callbacks=()) if hasattr(part, "compute") else part)
