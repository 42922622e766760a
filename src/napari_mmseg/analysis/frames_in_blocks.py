"""A result as frames of fields, whether it is in memory or in tiles, and the choice between one piece and blocks."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from napari_mmseg.analysis.classes import measured_axes
from napari_mmseg.core.image import Image
from napari_mmseg.core.limits import memory_limit
from napari_mmseg.core.regions import Region
from napari_mmseg.core.source import load_region
from napari_mmseg.core.state import State
from napari_mmseg.kernels.compiled import available_cores
from napari_mmseg.scale.checkpoint import Checkpoint
from napari_mmseg.scale.fields import Derived, Field
from napari_mmseg.scale.passes import Workspace
from napari_mmseg.scale.state import TiledState

_PROGRAM_BYTES = 3 * 2**27  # what the program itself needs
_LEAST_BLOCK_BYTES, _MOST_BLOCK_BYTES = 2**22, 2**28
_BLOCKS_SHARE = 0.6  # of the spare memory. The rest is for results that wait their turn, and for the lists of objects.


def planes_of(image: Image, *arrays: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield views of image-shaped arrays, a frame at a time, with only the axes that are measured."""
    for index in frame_indices(image):
        yield tuple(array[index] for array in arrays)


def frame_indices(image: Image) -> list[tuple[int | slice, ...]]:
    """Return for each frame the index that picks it from an image-shaped array."""
    axes = measured_axes(image)
    counts = [1 if axis in axes else size for axis, size in enumerate(image.shape)]
    return [
        tuple(slice(None) if axis in axes else at for axis, at in enumerate(place)) for place in np.ndindex(*counts)
    ]


def steps_of(image: Image) -> np.ndarray:
    """Return the pixel size along the axes that are measured."""
    return np.array([image.spacing[axis] for axis in measured_axes(image)])


@dataclass(frozen=True, eq=False)
class _Plane:
    """One frame of something that reads regions of the whole image. What it reads may have channels in front."""

    read: Callable[[Region], np.ndarray]
    index: tuple[int | slice, ...]
    shape: tuple[int, ...]

    def __getitem__(self, region: Region) -> np.ndarray:
        parts = iter(region)
        values = self.read(tuple(next(parts) if isinstance(at, slice) else slice(at, at + 1) for at in self.index))
        return values[..., *(at if isinstance(at, slice) else 0 for at in self.index)]


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame of a result, with only the axes that are measured. Without a `state` it has no labels."""

    image: Image
    state: State | None
    number: int
    index: tuple[int | slice, ...]

    def part_of(self, space: Workspace, n_passes: int, first: float = 0, last: float = 1) -> Workspace:
        """Return the workspace for this frame's share of the progress from `first` to `last`."""
        count = 1 if self.image.time_axis is None else self.image.shape[self.image.time_axis]
        share = (last - first) / count
        return space.for_part(first + self.number * share, first + (self.number + 1) * share, n_passes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.image.shape[axis] for axis in measured_axes(self.image))

    @property
    def labels(self) -> Field:
        assert self.state is not None
        return self._plane(self.state.read_labels) if isinstance(self.state, TiledState) else self.of(self.state.labels)

    @property
    def is_painted(self) -> Field | None:
        """Where the labels were changed by hand, if they were."""
        if self.state is None or self.state.before_painting is None:
            return None
        return Derived(np.not_equal, self.of(self.state.maps.components), self.of(self.state.before_painting.labels))

    @property
    def channels(self) -> Field:
        return self._plane(lambda region: self._pixels(region).channels)

    @property
    def recorded(self) -> Field:
        """The channels that tables measure."""
        if (original := self.image.original) is not None:
            return self._plane(lambda region: load_region(original, (slice(None), *region)))
        return self._plane(lambda region: self._pixels(region).recorded)

    @property
    def inside(self) -> Field:
        if isinstance(self.state, TiledState) and self.state.maps.kept is not None:
            return Derived(partial(np.less, 0), self.labels)  # This is quicker than reading the image.
        return self._plane(lambda region: self._pixels(region).inside)

    def of(self, array: Any) -> Field:
        """Return this frame of an image-shaped array, which may be lazy."""
        return array[self.index] if isinstance(array, np.ndarray) else self._plane(partial(load_region, array))

    def _plane(self, read: Callable[[Region], np.ndarray]) -> Field:
        return _Plane(read, self.index, self.shape)

    def _pixels(self, region: Region) -> Image:
        return (self.state.source if isinstance(self.state, TiledState) else self.image).read(region)


def frames_of(image: Image, state: State | None) -> list[Frame]:
    return [Frame(image, state, number, index) for number, index in enumerate(frame_indices(image))]


def recorded_count(image: Image, state: State | None) -> int:
    """Return the number of channels that tables measure."""
    is_from_source = isinstance(state, TiledState) and image.original is None
    return state.source.layout.n_channels if is_from_source else len(image.recorded)  # type: ignore[union-attr]


def workspace_for(
    image: Image, state: State | None, activity: str, pixel_bytes: float, checkpoint: Checkpoint | None, *terms: object
) -> Workspace:
    """Work on each frame in one piece if the result is in memory and `pixel_bytes` more fit, and else in blocks.

    A result in tiles resumes from the checkpoint, unless its model, the size of its blocks or the `terms` have changed.
    """
    if isinstance(state, TiledState):
        held = state.source.data.nbytes if isinstance(state.source.data, np.ndarray) else 0
    else:
        held = image.channels.nbytes + 6 * image.inside.size + (state.nbytes if state else 0)
    spare = max(memory_limit() - _PROGRAM_BYTES - held, memory_limit() / 4)
    frame_pixels = math.prod(image.shape[axis] for axis in measured_axes(image))
    if not isinstance(state, TiledState) and frame_pixels * pixel_bytes <= spare:
        return Workspace(activity)
    # Blocks keep their size whatever the number of threads, and change it only in steps, so that a run can resume.
    spare *= _BLOCKS_SHARE
    halvings = math.ceil(2 * math.log2(_MOST_BLOCK_BYTES / min(max(spare / 2, _LEAST_BLOCK_BYTES), _MOST_BLOCK_BYTES)))
    block_bytes = int(_MOST_BLOCK_BYTES / 2 ** (halvings / 2))
    threads = max(1, min((state and state.settings.threads) or available_cores(), int(spare / block_bytes)))
    if checkpoint is None or not isinstance(state, TiledState):
        return Workspace(activity, block_bytes, threads)
    return Workspace(activity, block_bytes, threads, checkpoint.folder_for(activity, state.model, block_bytes, *terms))
