"""Maps that are read a region at a time, and that are worked out from other maps only when they are read.

A field gives the same values in a region whichever larger region it is read with. Work that is written in terms of
fields therefore does not depend on how the image is divided into blocks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from napari_mmseg.core.regions import Region, cells_in, overlap, relative, shape_of, whole_of, widened

Halo = int | np.ndarray  # in pixels, for all axes or for each


class Field(Protocol):
    """A NumPy array is a field too. What is read must not be written to."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, region: Region, /) -> Any: ...


def whole(field: Field) -> np.ndarray:
    return field[whole_of(field.shape)]


def with_halo(region: Region, halo: Halo, shape: Sequence[int]) -> Region:
    return widened(region, np.broadcast_to(halo, len(shape)), shape)


class Derived:
    """A function of the same region of other fields. `halo` is how many pixels away the function looks."""

    def __init__(self, function: Callable[..., np.ndarray], *fields: Field, halo: Halo = 0) -> None:
        self.function, self.fields, self.halo, self.shape = function, fields, halo, fields[0].shape

    def __getitem__(self, region: Region) -> np.ndarray:
        wide = with_halo(region, self.halo, self.shape)
        return self.function(*(field[wide] for field in self.fields))[relative(region, wide)]


@dataclass(frozen=True, eq=False)
class Enlarged:
    """A coarse field, interpolated linearly. Each of its pixels stands for a cell with the sides `factors`."""

    coarse: Field
    factors: tuple[int, ...]
    shape: tuple[int, ...]

    def __getitem__(self, region: Region) -> np.ndarray:
        places = [
            np.clip((np.arange(part.start, part.stop) + 0.5) / factor - 0.5, 0, size - 1)
            for part, factor, size in zip(region, self.factors, self.coarse.shape, strict=True)
        ]
        values = self.coarse[tuple(slice(int(line[0]), int(np.ceil(line[-1])) + 1) for line in places)]
        for axis in np.flatnonzero(np.greater(self.factors, 1))[::-1]:
            below = places[axis].astype(int)
            shares = (places[axis] - below).astype(np.float32).reshape(-1, *[1] * (len(region) - 1 - axis))
            low, values = (values.take(below - below[0] + step, axis, mode="clip") for step in (0, 1))
            values -= low
            values *= shares
            values += low
        return values


@dataclass(frozen=True, eq=False)
class Renumbered:
    """A label image that each block has numbered by itself from 1, read through one table for all blocks."""

    local: Field
    piece: tuple[int, ...]  # the shape of the blocks
    counts: np.ndarray  # of each block's numbers
    table: np.ndarray  # the value of the number 0, and then those of the numbers of one block after another

    @property
    def shape(self) -> tuple[int, ...]:
        return self.local.shape

    def through(self, lookup: np.ndarray) -> Self:
        """Return the field that has `lookup[n]` wherever this one has n."""
        return replace(self, table=lookup[self.table])

    def __getitem__(self, region: Region) -> np.ndarray:
        local, values = self.local[region], np.empty(shape_of(region), self.table.dtype)
        for number, block in cells_in(region, self.shape, self.piece):
            first, part = 1 + self.counts[:number].sum(), relative(overlap(block, region), region)
            values[part] = np.append(self.table[:1], self.table[first : first + self.counts[number]])[local[part]]
        return values


@dataclass(frozen=True, eq=False)
class _Excerpt:
    values: Any
    shape: tuple[int, ...]

    def __getitem__(self, region: Region) -> Any:
        return self.values.copy()  # What comes over a network may be read-only, which kernels are not compiled for.


def portable(field: Field, region: Region) -> Field:
    """Return a field that gives just this region and needs no file, so that it can be sent to another machine."""
    if not isinstance(field, Derived):
        return _Excerpt(field[region], field.shape)
    wide = with_halo(region, field.halo, field.shape)
    return Derived(field.function, *(portable(each, wide) for each in field.fields), halo=field.halo)


def values_at(field: Field, places: np.ndarray, piece: Sequence[int]) -> np.ndarray:
    """Return a field's values at some flat indices, and read at most one block of the shape `piece` at a time."""
    points = np.array(np.unravel_index(places, field.shape))
    blocks = block_numbers(points, field.shape, piece)
    order, values = np.argsort(blocks), []
    for group in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1):
        low, high = points[:, group].min(axis=1), points[:, group].max(axis=1)
        values.append(field[tuple(map(slice, low.tolist(), (high + 1).tolist()))][*(points[:, group] - low[:, None])])
    return np.concatenate(values)[np.argsort(order)]


def block_numbers(points: np.ndarray, shape: Sequence[int], piece: Sequence[int]) -> np.ndarray:
    """Return for (axes, points) coordinates the places in `cover(shape, piece)` of the blocks that hold them."""
    return np.ravel_multi_index(tuple(points // np.array(piece)[:, None]), -(-np.array(shape) // piece))
