"""An image that is read a region at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from napari_mmseg.image import Image, Layout, check_layout
from napari_mmseg.scale.limits import check_size, memory_limit
from napari_mmseg.scale.regions import Region, cover, grown

_BLOCK_BYTES = 2**25
_MIN_BLOCKS = 16  # so that a modest image still keeps several workers busy


@dataclass(frozen=True, eq=False)
class Source:
    """`data` and `mask` are anything with a shape that can be sliced: NumPy, dask, Zarr, HDF5."""

    data: Any
    layout: Layout
    mask: Any = None

    def __post_init__(self) -> None:
        if self.mask is None:
            return
        shape, time = self.shape, self.layout.time_axis
        allowed = [shape] if time is None else [shape, shape[:time] + shape[time + 1 :]]
        if tuple(self.mask.shape) not in allowed:
            raise ValueError(f"The mask has shape {self.mask.shape}, but the image without its channels has {shape}.")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.data.dtype)

    @property
    def spatial_axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.shape) if size > 1 and axis != self.layout.time_axis]

    @property
    def block_bytes(self) -> int:
        return min(_BLOCK_BYTES, memory_limit() // 32)

    def read(self, region: Region) -> Image:
        """Unlike a whole image, a region may have no pixel inside."""
        channel, time = self.layout.channel_axis, self.layout.time_axis
        if channel is None:
            values = _load(self.data, region)[None]
        else:
            values = np.moveaxis(_load(self.data, (*region[:channel], slice(None), *region[channel:])), channel, 0)
        inside = np.ones(values.shape[1:], bool)
        if np.ma.isMaskedArray(values):
            inside &= ~np.ma.getmaskarray(values).any(axis=0)
        channels = np.asarray(values)
        if channels.dtype.kind == "f":
            inside &= np.isfinite(channels).all(axis=0)
        if self.mask is not None:
            if time is not None and len(self.mask.shape) < len(region):
                given = np.expand_dims(_load(self.mask, region[:time] + region[time + 1 :]), time)
            else:
                given = _load(self.mask, region)
            inside &= (given != 0) & (given == given)
        return Image(channels, inside, self.layout.spacing, time)

    def blocks(self, unit: Sequence[int]) -> list[Region]:
        """Regions of whole units, to be read once each. They stretch along the chunks that the data is stored in."""
        pixel_bytes = self.layout.n_channels * self.dtype.itemsize
        most = min(self.block_bytes / pixel_bytes, math.prod(self.shape) / _MIN_BLOCKS)
        return cover(self.shape, grown(unit, self.shape, most, like=self._chunk_shape()))

    def _chunk_shape(self) -> list[int] | None:
        chunks = getattr(self.data, "chunksize", None) or getattr(self.data, "chunks", None)
        if not isinstance(chunks, tuple):
            return None
        return [int(np.max(side)) for axis, side in enumerate(chunks) if axis != self.layout.channel_axis]


def open_source(
    image: Any, channel_axis: int | None, time_axis: int | None, mask: Any, spacing: Sequence[float] | None
) -> Source:
    """Check all that can be checked without reading a pixel."""
    if isinstance(image, str | PathLike):
        raise ValueError("The image must be an array. Read a file with napari_mmseg.files.read.read_image.")
    data = _sliceable(image)
    layout = check_layout(tuple(map(int, data.shape)), np.dtype(data.dtype), channel_axis, time_axis, spacing)
    check_size(tuple(map(int, data.shape)), layout.channel_axis)
    return Source(data, layout, None if mask is None else _sliceable(mask))


def part_of(image: Image, region: Region) -> Image:
    return Image(image.channels[:, *region], np.ascontiguousarray(image.inside[region]), image.spacing, image.time_axis)


def _sliceable(array: Any) -> Any:
    if isinstance(array, Sequence) and hasattr(array, "shapes"):
        return array[0]  # the data of a multiscale layer
    is_array = hasattr(array, "shape") and isinstance(getattr(array, "dtype", None), np.dtype)
    return array if is_array else np.asarray(array)


def _load(array: Any, region: Region) -> np.ndarray:
    part = array[region]
    # This runs inside a task already, so it must not hand work back to the scheduler.
    return np.asanyarray(part.compute(scheduler="synchronous") if hasattr(part, "compute") else part)
