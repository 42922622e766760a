"""The objects of a result in tiles: a label image on disk, with what limits need to know of each object."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from napari_mmseg.analysis.classes import measured_axes
from napari_mmseg.analysis.components import totals
from napari_mmseg.analysis.frames_in_blocks import Frame
from napari_mmseg.analysis.regions import rim_of
from napari_mmseg.core.image import Image
from napari_mmseg.core.regions import Region, grown, shape_of
from napari_mmseg.core.state import Steps
from napari_mmseg.scale.fields import Derived, Field
from napari_mmseg.scale.lazy import lazy_map
from napari_mmseg.scale.passes import Columns, Workspace

_CHUNK_PIXELS = 2**21


class StoredFrame(NamedTuple):
    """The objects of one frame, numbered from 1. The arrays have a value for each."""

    numbers: Field | None  # None if there is no object
    pixels: np.ndarray
    on_border: np.ndarray
    on_sides: np.ndarray  # As `on_border`, but the first and last slice of a volume are no border.


def stored_frame(space: Workspace, frame: Frame, numbers: Field | None, count: int) -> Steps[StoredFrame]:
    if numbers is None:
        return StoredFrame(None, np.zeros(0, np.int64), np.zeros(0, bool), np.zeros(0, bool))
    rims = {name: Derived(rim_of(frame.image, name == "sides"), frame.inside, halo=1) for name in ("all", "sides")}
    found = yield from totals(space, "looking at the border", numbers, count, rims, halo=1)
    return StoredFrame(numbers, found.sizes[1:], found.sums["all"][1:] > 0, found.sums["sides"][1:] > 0)


@dataclass(frozen=True, eq=False)
class StoredObjects:
    """It is read by regions, as an array is. Renumbering it reads nothing."""

    shape: tuple[int, ...]
    axes: list[int]  # those that a frame spans
    frames: Sequence[StoredFrame]
    lookup: np.ndarray  # the number that is shown for 0, and then for the objects of one frame after another
    # All renumberings of the same objects share the last table that was measured, and the `lookup` that it had.
    _measured: dict[str, Any] = field(default_factory=dict)

    dtype = np.dtype(np.uint32)

    @classmethod
    def of(cls, image: Image, frames: Sequence[StoredFrame]) -> Self:
        count = sum(len(frame.pixels) for frame in frames)
        return cls(image.shape, measured_axes(image), frames, np.arange(count + 1, dtype=cls.dtype))

    def column(self, name: str) -> np.ndarray:
        """Return one of the arrays of `StoredFrame` for the objects of all frames, as they were first numbered."""
        return np.concatenate([getattr(frame, name) for frame in self.frames])

    def through(self, lookup: np.ndarray) -> Self:
        """Return the objects with `lookup[n]` for each number n."""
        return replace(self, lookup=lookup[self.lookup].astype(self.dtype))

    def remember_table(self, terms: object, table: Columns) -> None:
        self._measured.update(terms=terms, table=table, lookup=self.lookup)

    def recalled_table(self, terms: object) -> Columns | None:
        """Return the table, if the last one with these terms has all these objects. A filter then reads no pixel."""
        if self._measured.get("terms") != terms or not (before := self._measured["lookup"][self.lookup > 0]).all():
            return None
        rows = np.searchsorted(self._measured["table"]["object"], before)
        table = {heading: column[rows] for heading, column in self._measured["table"].items()}
        return table | {"object": self.lookup[self.lookup > 0]}

    def max(self) -> int:
        return int(self.lookup.max())

    def lazy(self) -> Any:
        """Return the objects as a dask array, which keeps their files for as long as it lives."""
        chunks = grown([1] * len(self.shape), self.shape, _CHUNK_PIXELS, self.axes)
        return lazy_map(self.__getitem__, self.shape, chunks, self.dtype, None)

    def __getitem__(self, region: Region) -> np.ndarray:
        others = [axis for axis in range(len(self.shape)) if axis not in self.axes]
        objects, offsets = np.zeros(shape_of(region), self.dtype), np.cumsum([0, *(len(f.pixels) for f in self.frames)])
        planes = np.moveaxis(objects, others, range(len(others)))
        for place in np.ndindex(planes.shape[: len(others)]):
            # Of the other axes, only that of time can be longer than 1.
            number = sum(region[axis].start + at for axis, at in zip(others, place, strict=True))
            if (numbers := self.frames[number].numbers) is not None:
                lookup = np.append(self.lookup[:1], self.lookup[1 + offsets[number] : 1 + offsets[number + 1]])
                planes[place] = lookup[numbers[tuple(region[axis] for axis in self.axes)]]
        return objects
