"""The image as the engine sees it, and the checks of a user's array, axes, mask and spacing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from napari_mmseg.core.exclusion import Exclusion
from napari_mmseg.core.regions import Region, cover

R = TypeVar("R")


class Raster(ABC):
    """Pixels that are read a region at a time, whether or not they are in memory."""

    spacing: tuple[float, ...]  # one per axis of shape; 1 along time
    time_axis: int | None  # an axis of shape, along which pixels are not neighbours
    exclusion: Exclusion | None = None  # the artefacts that have been masked out, if any

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The user's axes, in order, less the channels. Every map of a result has this shape."""

    @property
    @abstractmethod
    def n_channels(self) -> int: ...

    @abstractmethod
    def read(self, region: Region) -> "Image":
        """Return the pixels of a region. Unlike a whole image, a region may lie wholly outside the mask."""

    def excluding(self, exclusion: Exclusion | None) -> Self:
        """Return the same pixels with these artefacts masked out."""
        raise NotImplementedError

    def blocks(self, unit: Sequence[int]) -> list[Region]:
        """Cover the image with regions that are quick to read, and whose sides are multiples of `unit`."""
        return cover(self.shape, unit)

    def each(self, work: Callable[[Region], R], regions: Sequence[Region], threads: int | None) -> Iterator[R]:
        """Yield `work(region)` for each region, in order. A raster beyond memory does the work in parallel."""
        return map(work, regions)

    @property
    def spatial_axes(self) -> tuple[int, ...]:
        """The axes along which pixels have neighbours."""
        return tuple(axis for axis, size in enumerate(self.shape) if size > 1 and axis != self.time_axis)

    @property
    def couplings(self) -> tuple[float, ...]:
        """How strongly neighbours are linked along each axis: the finest spacing divided by that axis's own.

        It is 0 along time, and along an axis of length 1.
        """
        axes = self.spatial_axes
        finest = min((self.spacing[axis] for axis in axes), default=1.0)
        return tuple(finest / step if axis in axes else 0.0 for axis, step in enumerate(self.spacing))

    @cached_property
    def positions(self) -> tuple[np.ndarray, ...]:
        """Each pixel's coordinate in the whole image, from −1 to 1, per spatial axis. They broadcast to `shape`."""
        lines = np.ix_(*((np.arange(size) + 0.5) * 2 / size - 1 for size in self.shape))
        return tuple(lines[axis] for axis in self.spatial_axes)

    @cached_property
    def frames(self) -> np.ndarray | None:
        """Each pixel's frame number in the whole time-lapse, as an array that broadcasts to `shape`, or None."""
        return None if self.time_axis is None else np.ix_(*map(np.arange, self.shape))[self.time_axis]

    @property
    def corner(self) -> tuple[int, ...]:
        """The index of this raster's first pixel in the whole image."""
        return (0,) * len(self.shape)

    def place_of(self, region: Region) -> "Place":
        def part(lines: np.ndarray) -> np.ndarray:
            return lines[*(span if size > 1 else slice(None) for span, size in zip(region, lines.shape, strict=True))]

        corner = tuple(at + (span.start or 0) for at, span in zip(self.corner, region, strict=True))
        return Place(corner, tuple(map(part, self.positions)), None if self.frames is None else part(self.frames))


class Place(NamedTuple):
    """Where a part of an image lies in the whole."""

    corner: tuple[int, ...]
    positions: tuple[np.ndarray, ...]
    frames: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Image(Raster):
    """An image in memory, or a part of one."""

    channels: np.ndarray  # (C, *shape), in the user's dtype
    inside: np.ndarray  # shape; false outside the mask and where one of `channels` is NaN or infinite
    spacing: tuple[float, ...]
    time_axis: int | None = None
    place: Place | None = None  # where this image lies in a larger one, if it is a part
    original: np.ndarray | None = None  # the recorded channels, if `channels` are a selection or were rescaled
    gain: float = 1.0  # what `channels` were divided by, to match a model's exposure
    exclusion: Exclusion | None = None
    excluded: np.ndarray | None = None  # shape; true where `exclusion` has taken a pixel out of `inside`
    axis_names: tuple[str, ...] = ()  # one per axis of shape, such as "x", if they are known
    offset: float = 0.0  # what was taken from `channels` before they were divided by `gain`
    source: Raster | None = None  # what a whole image was read from, for work that later turns out to need tiles

    @property
    def recorded(self) -> np.ndarray:
        """The channels as the file recorded them, which are those that tables measure."""
        return self.channels if self.original is None else self.original

    @property
    def shape(self) -> tuple[int, ...]:
        return self.inside.shape

    @property
    def n_channels(self) -> int:
        return len(self.channels)

    @cached_property
    def positions(self) -> tuple[np.ndarray, ...]:
        return super().positions if self.place is None else self.place.positions

    @cached_property
    def frames(self) -> np.ndarray | None:
        return super().frames if self.place is None else self.place.frames

    @property
    def corner(self) -> tuple[int, ...]:
        return super().corner if self.place is None else self.place.corner

    @cached_property
    def intensity(self) -> np.ndarray:
        """The mean over channels, which orders the classes."""
        if len(self.channels) == 1:
            return self.channels[0]
        with np.errstate(invalid="ignore", over="ignore"):
            return self.channels.mean(axis=0, dtype=np.float64)

    def excluding(self, exclusion: Exclusion | None) -> Self:
        if exclusion is None:
            return self
        excluded = exclusion.mask(self.channels, self.corner) & self.inside
        return replace(self, inside=self.inside & ~excluded, exclusion=exclusion, excluded=excluded)

    @property
    def excluded_share(self) -> float:
        """The share of the masked image that is excluded."""
        n_excluded = 0 if self.excluded is None else int(np.count_nonzero(self.excluded))
        return n_excluded / max(n_excluded + int(np.count_nonzero(self.inside)), 1)

    def with_artefacts(self) -> Self:
        """Return the image with its excluded pixels inside the mask again."""
        if self.excluded is None:
            return self
        return replace(self, inside=self.inside | self.excluded, exclusion=None, excluded=None)

    def first_frame(self) -> "Image":
        """Mask out every frame but the first that has a pixel inside the mask."""
        if self.frames is None:
            return self
        first = np.broadcast_to(self.frames, self.shape).min(where=self.inside, initial=self.frames.max())
        return replace(self, inside=self.inside & (self.frames == first))

    def read(self, region: Region) -> "Image":
        """Return the pixels of a region. Its slices may have steps, which leave `spacing` as it is."""
        inside = np.ascontiguousarray(self.inside[region])
        return replace(
            self,
            channels=self.channels[:, *region],
            inside=inside,
            place=self.place_of(region),
            source=None,
            original=None if self.original is None else self.original[:, *region],
            excluded=None if self.excluded is None else self.excluded[region],
        )


@dataclass(frozen=True)
class Layout:
    """What an array's axes mean, worked out from its shape alone."""

    channel_axis: int | None  # an axis of the array
    n_channels: int
    shape: tuple[int, ...]
    time_axis: int | None  # an axis of shape
    spacing: tuple[float, ...]


def check_layout(
    shape: tuple[int, ...],
    dtype: np.dtype,
    channel_axis: int | None = None,
    time_axis: int | None = None,
    spacing: Sequence[float] | None = None,
) -> Layout:
    """Refuse an array that cannot be segmented, without reading it."""
    if dtype.kind == "c":
        raise ValueError("The image is complex. Segment its magnitude, phase or real part.")
    if dtype.kind not in "biuf":
        raise ValueError(f"The image must hold numbers, not {dtype}.")
    if 0 in shape:
        raise ValueError(f"The image is empty: its shape is {shape}.")
    channel = _checked_axis("channel_axis", channel_axis, len(shape))
    time = _checked_axis("time_axis", time_axis, len(shape))
    if channel is not None and channel == time:
        raise ValueError("channel_axis and time_axis name the same axis.")
    kept = [axis for axis in range(len(shape)) if axis != channel]
    spatial = [shape[axis] for axis in kept if axis != time]
    if len(spatial) < 2:
        raise ValueError(f"The image needs 2 or 3 spatial axes, but shape {shape} has {len(spatial)}.")
    if sum(size > 1 for size in spatial) > 3:
        raise ValueError(f"Shape {shape} has more than 3 spatial axes. Name the others: channel_axis, time_axis.")
    time = None if time is None else kept.index(time)
    return Layout(
        channel_axis=channel,
        n_channels=1 if channel is None else shape[channel],
        shape=tuple(shape[axis] for axis in kept),
        time_axis=time,
        spacing=_checked_spacing(spacing, len(spatial), time),
    )


def check_image(
    image: Any,
    channel_axis: int | None = None,
    time_axis: int | None = None,
    mask: Any = None,
    spacing: Sequence[float] | None = None,
    fitted: Sequence[int] | None = None,
) -> Image:
    """Return an array as an `Image`. If only the `fitted` channels are segmented, the others may hold NaN."""
    array = np.asarray(image)
    layout = check_layout(array.shape, array.dtype, channel_axis, time_axis, spacing)
    channels = _channels_first(array, layout)
    inside = np.ones(layout.shape, bool) if mask is None else _checked_mask(mask, layout)
    if np.ma.isMaskedArray(image):
        inside &= ~_channels_first(np.ma.getmaskarray(image), layout).any(axis=0)
    clear_non_finite(inside, channels, fitted)
    if not inside.any():
        where = "" if mask is None else " inside the mask"
        raise ValueError(f"The image has no usable pixel{where}: every one is NaN, infinite or masked.")
    return Image(channels, inside, layout.spacing, layout.time_axis)


def clear_non_finite(inside: np.ndarray, channels: np.ndarray, fitted: Sequence[int] | None) -> None:
    """Take out of `inside` the pixels that are NaN or infinite in a fitted channel. None stands for all channels."""
    if channels.dtype.kind == "f":
        for index in range(len(channels)) if fitted is None else fitted:
            inside &= np.isfinite(channels[index])


def mask_axes(shape: tuple[int, ...], layout: Layout) -> tuple[int, ...]:
    """Return the axis of the image that each axis of a mask stands for.

    The mask repeats along the axes that it lacks, and along those where its length is 1. It may lack the time axis,
    and a 2-D mask serves every slice of a volume.
    """
    every = tuple(range(len(layout.shape)))
    spatial = tuple(axis for axis in every if axis != layout.time_axis)
    for axes in (every, spatial):
        if len(axes) == len(shape) and all(shape[n] in (1, layout.shape[axis]) for n, axis in enumerate(axes)):
            return axes
    planes = [pair for pair in combinations(spatial, 2) if shape == tuple(layout.shape[axis] for axis in pair)]
    if not planes:
        raise ValueError(f"The mask has shape {shape}, but the image without its channels has {layout.shape}.")
    if len(planes) > 1:
        ways = (", ".join(":" if axis in pair else "None" for axis in every) for pair in reversed(planes))
        raise ValueError(
            f"A mask of shape {shape} fits the slices of the image {layout.shape} along more than one axis. Give it a "
            f"length of 1 along the axis that it runs through, as {' or '.join(f'mask[{way}]' for way in ways)} does."
        )
    return planes[0]


def with_all_axes(mask: np.ndarray, layout: Layout, axes: Sequence[int]) -> np.ndarray:
    """Return a mask, or a part of it, so that it broadcasts to the image. `axes` are from `mask_axes`."""
    return np.expand_dims(mask, tuple(axis for axis in range(len(layout.shape)) if axis not in axes))


def unrepeated(mask: Any) -> Any:
    """Undo `np.broadcast_to`, so that a copy of the mask is small. Any other array is returned as it is."""
    if not isinstance(mask, np.ndarray):
        return mask
    return mask[tuple(slice(None) if stride else slice(1) for stride in mask.strides)]


def sample_sites(inside: np.ndarray, seed: int, count: int = 1 << 15) -> tuple[np.ndarray, ...]:
    """Return the indices of at most `count` random pixels inside the mask."""
    flat = np.flatnonzero(inside)
    if len(flat) > count:
        flat = flat[np.sort(np.random.default_rng(seed).choice(len(flat), count, replace=False))]
    return np.unravel_index(flat, inside.shape)


def at(planes: np.ndarray, pixels: Sequence[np.ndarray | slice]) -> np.ndarray:
    """Index the last axes, which are the image's."""
    index: tuple[Any, ...] = (..., *pixels)
    return planes[index]


def _channels_first(array: np.ndarray, layout: Layout) -> np.ndarray:
    return array[None] if layout.channel_axis is None else np.moveaxis(array, layout.channel_axis, 0)


def _checked_axis(name: str, axis: int | None, ndim: int) -> int | None:
    if axis is None:
        return None
    if not isinstance(axis, int | np.integer) or not -ndim <= axis < ndim:
        raise ValueError(f"{name}={axis!r} is not an axis of an image with {ndim} axes.")
    return int(axis) % ndim


def _checked_spacing(spacing: Sequence[float] | None, n_spatial: int, time_axis: int | None) -> tuple[float, ...]:
    steps = np.ones(n_spatial) if spacing is None else np.asarray(spacing, float)
    if steps.shape != (n_spatial,) or not (np.isfinite(steps) & (steps > 0)).all():
        raise ValueError(f"spacing must be {n_spatial} positive numbers, one per spatial axis, not {spacing}.")
    return tuple((steps if time_axis is None else np.insert(steps, time_axis, 1.0)).tolist())


def _checked_mask(mask: Any, layout: Layout) -> np.ndarray:
    """Return the mask as booleans in the image's shape."""
    given = np.asarray(mask)
    given = with_all_axes(given, layout, mask_axes(given.shape, layout))
    if given.dtype.kind not in "biuf":
        raise ValueError(f"The mask must hold booleans or numbers, not {given.dtype}.")
    inside = np.broadcast_to((given != 0) & (given == given), layout.shape).copy()
    if not inside.any():
        raise ValueError("The mask is empty: it selects no pixel.")
    return inside
