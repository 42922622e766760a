"""Boxes in an array, as a slice per axis."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np

Region = tuple[slice, ...]
PaddedSize = Callable[[Iterable[int]], int]  # gives the number of pixels in a tile with these margins


def cover(shape: Sequence[int], piece: Sequence[int]) -> list[Region]:
    """Cover an array with regions of the shape `piece`, which are cut short at its far edges."""
    return subdivide(whole_of(shape), piece)


def subdivide(region: Region, piece: Sequence[int]) -> list[Region]:
    parts = (
        [slice(start, min(start + side, part.stop)) for start in range(part.start, part.stop, side)]
        for part, side in zip(region, piece, strict=True)
    )
    return list(product(*parts))


def shape_of(region: Region) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in region)


def whole_of(shape: Sequence[int]) -> Region:
    return tuple(slice(0, size) for size in shape)


def widened(region: Region, margins: Iterable[int], shape: Sequence[int]) -> Region:
    """Return the region with a margin along each axis, as far as an array of this shape reaches."""
    return tuple(
        slice(max(part.start - int(margin), 0), min(part.stop + int(margin), size))
        for part, margin, size in zip(region, margins, shape, strict=True)
    )


def covers(outer: Region, region: Region) -> bool:
    return all(a.start <= b.start and b.stop <= a.stop for a, b in zip(outer, region, strict=True))


def shrunk(region: Region, most: float) -> Region:
    """Return the region or, if it has more than `most` pixels, the largest part around its centre that has not."""
    sides = np.array(shape_of(region))
    while math.prod(sides.tolist()) > most:
        sides = np.minimum(sides, int(0.95 * sides.max()))
    starts = [(part.start + part.stop - side) // 2 for part, side in zip(region, sides.tolist(), strict=True)]
    return tuple(slice(start, start + side) for start, side in zip(starts, sides.tolist(), strict=True))


def fitting_piece(shape: Sequence[int], most: int, fits: Callable[[tuple[int, ...]], bool]) -> tuple[int, ...]:
    """Return the largest piece of up to `most` pixels that `fits`, or else one of a thousandth as many."""
    pieces = [grown([1] * len(shape), shape, most >> halvings) for halvings in range(11)]
    return next(filter(fits, pieces), pieces[-1])


def largest_padded_size(shape: Sequence[int], piece: Sequence[int], margins: Iterable[int]) -> int:
    """Return the number of pixels in the largest region of `cover(shape, piece)`, once it has been widened."""
    total = 1
    for size, side, margin in zip(shape, piece, map(int, margins), strict=True):
        starts = np.arange(0, min(size, margin + side + 1), side)
        total *= int((np.minimum(starts + side + margin, size) - np.maximum(starts - margin, 0)).max())
    return total


def relative(region: Region, outer: Region) -> Region:
    """Return the region as an index into an array that holds only `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(region, outer, strict=True))


def grown(
    piece: Sequence[int],
    shape: Sequence[int],
    most: float,
    axes: Iterable[int] | None = None,
    like: Sequence[int] | None = None,
    margins: Sequence[int] | None = None,
) -> tuple[int, ...]:
    """Double the shortest of `axes` while the piece stays within `most` pixels and within `shape`.

    Axes along which the piece is shorter than `like` go first. With `margins`, each side is measured in its own margin,
    which keeps the share of the margins in a widened piece lowest.
    """
    sides = [min(side, size) for side, size in zip(piece, shape, strict=True)]
    units = [1] * len(shape) if margins is None else [max(margin, 1) for margin in margins]
    free = list(range(len(shape)) if axes is None else axes)[::-1]
    while free := [axis for axis in free if sides[axis] < shape[axis]]:
        axis = min(free, key=lambda a: (like is None or sides[a] >= like[a], sides[a] / units[a]))
        side = min(2 * sides[axis], shape[axis])
        if math.prod(sides) // sides[axis] * side > most:
            break
        sides[axis] = side
    return tuple(sides)


def overlap(first: Region, second: Region) -> Region:
    """Return what two regions that meet have in common."""
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))


def cells_in(region: Region, shape: Sequence[int], piece: Sequence[int]) -> list[tuple[int, Region]]:
    """Return those regions of `cover(shape, piece)` that meet a region, each with its place in that list."""
    cells: list[tuple[int, Region]] = [(0, ())]
    for part, size, side in zip(region, shape, piece, strict=True):
        count, places = -(-size // side), range(part.start // side, -(-part.stop // side))
        cells = [
            (number * count + place, (*cell, slice(place * side, min(place * side + side, size))))
            for number, cell in cells
            for place in places
        ]
    return cells
