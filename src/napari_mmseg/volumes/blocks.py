"""Passes over a result, block by block, whether it is in memory or in tiles."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from napari_mmseg.analysis.classes import measured_axes
from napari_mmseg.core.heap import release_free_memory
from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.limits import memory_limit
from napari_mmseg.core.regions import Region, cover, grown, shape_of
from napari_mmseg.core.source import load_region
from napari_mmseg.core.state import Progress, State, Steps
from napari_mmseg.core.workers import run_locally
from napari_mmseg.kernels.compiled import available_cores
from napari_mmseg.scale.lazy import lazy_map
from napari_mmseg.scale.state import TiledState

R = TypeVar("R")

BLOCK_PIXELS = 2**22
_LABEL_BYTES = 24  # the working memory per pixel of a pass that reads only labels
_MEMORY_SHARE = 1 / 8  # of the limit, for the blocks that are in flight


@dataclass(frozen=True, eq=False)
class Blocks:
    """Reads any region of a result's labels or pixels, and runs work on regions."""

    state: State
    pixel_bytes: int = _LABEL_BYTES  # the working memory that the work needs per pixel

    @property
    def is_tiled(self) -> bool:
        return isinstance(self.state, TiledState)

    @property
    def piece(self) -> tuple[int, ...]:
        """The shape of a block, which lies within one frame."""
        image = self.state.image
        return grown((1,) * len(image.shape), image.shape, self.block_pixels, measured_axes(image))

    @property
    def block_pixels(self) -> int:
        """Two blocks fit in memory at once. The size ignores the number of cores, so that results do too."""
        return max(min(BLOCK_PIXELS, int(_MEMORY_SHARE * memory_limit() / 2 / self.pixel_bytes)), 1)

    @property
    def threads(self) -> int:
        fitting = int(_MEMORY_SHARE * memory_limit() / (self.block_pixels * self.pixel_bytes))
        return max(min(self.state.settings.threads or available_cores(), fitting), 1)

    def regions(self) -> list[Region]:
        return cover(self.state.image.shape, self.piece)

    def prepare(self) -> Iterator[Progress]:
        """Label the tiles, if there are any that have yet to be labelled, so that `labels` is quick."""
        if isinstance(self.state, TiledState):
            yield from self.state.keep_labels()

    def labels(self, region: Region) -> np.ndarray:
        return self.state.read_labels(region) if isinstance(self.state, TiledState) else self.state.labels[region]

    def image(self, region: Region) -> Image:
        raster: Raster = self.state.source if isinstance(self.state, TiledState) else self.state.image
        return raster.read(region)

    def run(
        self, activity: str, work: Callable[[Region], R], regions: Sequence[Region], take: Callable[[Region, R], object]
    ) -> Iterator[Progress]:
        """Do the work on threads, and give each region and its result to `take`, in order and on this thread."""
        release_free_memory()
        yield Progress(activity, 0)
        for done, result in enumerate(run_locally(work, regions, self.threads), 1):
            take(regions[done - 1], result)
            yield Progress(activity, done / len(regions))

    def maps(self, compute: Callable[[Region], np.ndarray], count: int, dtype: Any = np.float32) -> Any:
        """Return `count` maps, stacked, of which `compute` gives any region. In tiles they are a dask array."""
        maps = lazy_map(compute, self.state.image.shape, self.piece, dtype, count)
        return maps if self.is_tiled else maps.compute(scheduler="threads", num_workers=self.threads)

    def frames(self, labels: Any = None) -> list["Frame"]:
        """Return each frame of the result's labels, or of another label image of their shape."""
        image = self.state.image
        read = self.labels if labels is None else lambda region: load_region(labels, region)
        count = 1 if image.time_axis is None else image.shape[image.time_axis]
        return [Frame(image, number, read) for number in range(count)]


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame of a label image, with exactly three axes. A 2-D image has a first axis of length 1."""

    image: Image  # which gives the axes
    number: int
    read_region: Callable[[Region], np.ndarray]  # reads a region that has all the image's axes

    @property
    def shape(self) -> tuple[int, ...]:
        return (1, *(self.image.shape[axis] for axis in measured_axes(self.image)))[-3:]

    def regions(self, pixels: int) -> list[Region]:
        return cover(self.shape, grown((1, 1, 1), self.shape, pixels))

    def read(self, region: Region) -> np.ndarray:
        axes = measured_axes(self.image)
        parts = dict(zip(axes, region[-len(axes) :], strict=True))
        if self.image.time_axis is not None:
            parts[self.image.time_axis] = slice(self.number, self.number + 1)
        whole = tuple(parts.get(axis, slice(0, 1)) for axis in range(len(self.image.shape)))
        return np.ascontiguousarray(self.read_region(whole)).reshape(shape_of(region))


def over_frames(steps: Steps[R], frame: int, n_frames: int) -> Steps[R]:
    """Report the work on one frame as its part of the work on all of them."""
    while True:
        try:
            progress = next(steps)
        except StopIteration as stop:
            return stop.value
        yield Progress(progress.activity, (frame + progress.fraction) / n_frames)


def checked_labels(state: State, label: int | Sequence[int]) -> list[int]:
    """Return one label or several as a list, if the result has those classes."""
    labels = np.atleast_1d(label)
    if labels.dtype.kind not in "iu" or labels.ndim != 1 or not ((labels >= 1) & (labels <= state.n_classes)).all():
        raise ValueError(f"The result has the labels 1 to {state.n_classes}, not {label!r}.")
    return sorted(set(labels.tolist()))


def class_rows(state: State, per_frame: Sequence[dict[str, Any]]) -> dict[str, list]:
    """Join each frame's columns, which have a row per class, into one table. Only a time-lapse numbers its frames."""
    table: dict[str, list] = {}
    for frame, columns in enumerate(per_frame):
        first: dict[str, Any] = {} if state.image.time_axis is None else {"frame": [frame] * state.n_classes}
        first |= {"label": range(1, state.n_classes + 1), "name": state.model.names}
        for heading, column in (first | columns).items():
            table.setdefault(heading, []).extend(column.tolist() if isinstance(column, np.ndarray) else column)
    return table


def shares(parts: np.ndarray, wholes: Any) -> np.ndarray:
    """Divide, with NaN where the whole is empty."""
    return parts / np.where(wholes > 0, wholes, np.nan)
