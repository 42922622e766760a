"""A watershed that gives the same basins in one piece and in blocks.

Each pixel climbs to its highest neighbour until it reaches a summit. A path that leaves a block's halo is taken up by
the block in which it goes on. The summits and the saddles between them then form a small graph for the whole frame,
on which the summits that hardly rise above a saddle give up their basins.
"""

from typing import NamedTuple

import numpy as np

from napari_mmseg.analysis.components import joined_sets
from napari_mmseg.core.state import Steps
from napari_mmseg.kernels.compiled import exact_kernel, inner_kernel
from napari_mmseg.scale.fields import Field, Renumbered, values_at
from napari_mmseg.scale.passes import Block, Made, Workspace

_HALO = 12  # Any halo from 2 up gives the same basins. Within a wider one, more paths meet before they leave it.
_PIXEL_BYTES = 28
_EXITS_AT_ONCE = 2**16
_SLOTS = 2**16


class Basins(NamedTuple):
    numbers: Renumbered  # from 1, in the order of their highest summits' pixels
    peaks: np.ndarray  # for each number, the greatest value that a second field has in the basin
    homes: np.ndarray  # for each number, the flat index of its highest summit


def basins(space: Workspace, height: Field, rise: float, other: Field) -> Steps[Basins]:
    """Return the basin around each summit that is more than `rise` times as high as its saddles to higher ones.

    The float32 height is positive, and 0 where there is to be no basin.
    """
    piece = space.piece(height.shape, _HALO, _PIXEL_BYTES)
    done = yield from space.run("the watershed", _climb, [(height, _HALO), (other, 0)], piece)
    counts, ends = done.column("count"), np.append(-1, done.column("ends"))
    # Blocks share the ends of their paths, so each distinct end is one node of the graph. Node 0 is the outside.
    places, first_rows, table = np.unique(ends, return_index=True, return_inverse=True)
    nodes = Renumbered(done.maps[0], piece, counts, table.astype(np.int32))
    heights = np.append(np.float32(0), done.column("heights"))[first_rows]
    exits = np.flatnonzero(np.bincount(table[1:], done.column("is_exit")))
    onwards = np.zeros(len(exits), np.int32)
    for start in range(0, len(exits), _EXITS_AT_ONCE):
        batch = slice(start, start + _EXITS_AT_ONCE)
        onwards[batch] = values_at(nodes, places[exits[batch]], piece)
        yield space.progress()
    sets = joined_sets(len(places), exits, onwards)
    offsets = np.cumsum(counts) - counts
    pairs = [sets[table[offset + notes[""]]] for offset, notes in zip(offsets, done.notes("pairs"), strict=True)]
    # The summit of a set is its highest node, and the first of several that are equally high.
    order = np.lexsort((-heights, sets))
    summits = order[np.flatnonzero(np.diff(sets[order], prepend=-1))]
    saddles = done.column("saddles")
    highest_first = np.argsort(saddles, kind="stable")[::-1]
    lower = (saddles[highest_first] >> 32).astype(np.int32).view(np.float32)
    owners = _flooded(np.concatenate(pairs)[highest_first], lower, heights[summits], summits, rise)
    homes, numbers = np.unique(places[summits[owners]], return_inverse=True)
    numbers = numbers[sets].astype(np.int32)
    peaks = np.zeros(len(homes), np.float32)
    np.maximum.at(peaks, numbers[table[1:]], done.column("peaks"))
    return Basins(nodes.through(numbers), peaks, homes.clip(0))


def _climb(block: Block, height: np.ndarray, other: np.ndarray) -> Made:
    """Number the block's pixels by where their paths end, and note the saddles between those numbers."""
    inner, shape = block.inner(_HALO), np.array(height.shape)
    # A rim of zeros spares the kernels every check of bounds, and a rim of exits ends the paths that leave the halo.
    padded, is_exit = np.pad(height, 1), np.zeros(shape + 2, bool)
    for axis, (part, size) in enumerate(zip(block.around(_HALO), block.frame_shape, strict=True)):
        is_exit.swapaxes(0, axis)[1] |= part.start > 0
        is_exit.swapaxes(0, axis)[-2] |= part.stop < size
    core = tuple(slice(part.start + 1, part.stop + 1) for part in inner)
    strides, numbers = np.array(padded.strides) // padded.itemsize, np.zeros(padded.shape, np.int32)
    rows = _row_starts(core, padded.shape)
    # The pixels just beyond the block are needed for the saddles on its far faces.
    beyond = _row_starts(tuple(slice(part.start, part.stop + 1) for part in core), padded.shape)
    length, flat = other.shape[-1], (padded.ravel(), numbers.ravel())
    ends = _follow_paths(*flat, is_exit.ravel(), strides, beyond, length + 1)
    pairs, saddles = _saddles(*flat, strides, rows, length)
    order = np.argsort(saddles, kind="stable")[::-1]
    order = order[_spanning_forest(pairs[order], len(ends) + 1)]
    numbers, peaks = numbers[core].copy(), np.zeros(len(ends) + 1, np.float32)
    np.maximum.at(peaks, numbers.ravel(), other.astype(np.float32).ravel())
    points = np.array(np.unravel_index(ends, padded.shape)) + block.corner(_HALO)[:, None] - 1
    notes = {
        "count": np.array([len(ends)]),
        "ends": np.ravel_multi_index(tuple(points), block.frame_shape),
        "is_exit": is_exit.flat[ends],
        "heights": padded.flat[ends],
        "peaks": peaks[1:],
        "pairs": pairs[order],
        "saddles": saddles[order],
    }
    return Made([numbers], notes)


def _row_starts(region: tuple[slice, ...], shape: tuple[int, ...]) -> np.ndarray:
    lines = [np.arange(part.start, part.stop) for part in region[:-1]]
    return np.ravel_multi_index(np.ix_(*lines, [region[-1].start]), shape).ravel()


@exact_kernel
def _follow_paths(
    height: np.ndarray, numbers: np.ndarray, is_exit: np.ndarray, strides: np.ndarray, rows: np.ndarray, length: int
) -> np.ndarray:
    """Give the pixels of these rows the numbers of their paths' ends, from 1, and return the ends' flat indices.

    Of equally high pixels the earlier counts as higher, so that a plateau drains the same way in every block.
    """
    ends, path, count = np.empty(len(height), np.int64), np.empty(len(height), np.int64), 0
    for row in rows:
        for start in range(row, row + length):
            if height[start] == 0 or numbers[start]:
                continue
            at, taken = start, 0
            while numbers[at] == 0:
                path[taken], taken = at, taken + 1
                best, top = at, height[at]
                for stride in strides[::-1]:
                    if height[at + stride] > top:
                        best, top = at + stride, height[at + stride]
                for stride in strides[::-1]:
                    if height[at - stride] >= top:
                        best, top = at - stride, height[at - stride]
                if best == at or is_exit[at]:
                    ends[count], count = at, count + 1
                    numbers[at] = count
                else:
                    at = best
            for step in range(taken):
                numbers[path[step]] = numbers[at]
    return ends[:count].copy()


@exact_kernel
def _saddles(
    height: np.ndarray, numbers: np.ndarray, strides: np.ndarray, rows: np.ndarray, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of numbers that meet, and the highest face between each pair.

    A face's height is that of its lower pixel, and that of its higher pixel decides ties. Positive floats are ordered
    as their bits are, so both go into one integer. A pair is listed again, which does no harm, if another has taken its
    slot in a small hash table meanwhile.
    """
    bits, latest, count = height.view(np.int32), np.zeros(_SLOTS, np.int64), 1
    # Memory is taken only for the rows that get used. Row 0 matches no pair.
    capacity = len(rows) * length * len(strides) + 1
    pairs, saddles = np.empty((capacity, 2), np.int32), np.empty(capacity, np.int64)
    pairs[0, 0] = pairs[0, 1] = 0
    for row in rows:
        for here in range(row, row + length):
            for stride in strides:
                if numbers[here] == numbers[here + stride] or numbers[here] == 0 or numbers[here + stride] == 0:
                    continue
                first, second = min(numbers[here], numbers[here + stride]), max(numbers[here], numbers[here + stride])
                face = np.int64(min(bits[here], bits[here + stride])) << 32 | max(bits[here], bits[here + stride])
                slot = (np.int64(first) * 40503 + second) & (_SLOTS - 1)
                if pairs[latest[slot], 0] != first or pairs[latest[slot], 1] != second:
                    pairs[count, 0], pairs[count, 1], saddles[count] = first, second, face
                    latest[slot], count = count, count + 1
                saddles[latest[slot]] = max(saddles[latest[slot]], face)
    return pairs[1:count], saddles[1:count]


@inner_kernel
def _root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@exact_kernel
def _spanning_forest(pairs: np.ndarray, count: int) -> np.ndarray:
    """Tell which saddles, given highest first, join what no higher ones have joined. The others never matter."""
    parents, is_needed = np.arange(count), np.zeros(len(pairs), np.bool_)
    for n in range(len(pairs)):
        first, second = _root(parents, np.int64(pairs[n, 0])), _root(parents, np.int64(pairs[n, 1]))
        is_needed[n], parents[first] = first != second, second
    return is_needed


@exact_kernel
def _flooded(
    pairs: np.ndarray, saddles: np.ndarray, heights: np.ndarray, places: np.ndarray, rise: float
) -> np.ndarray:
    """Return for each summit the one that gets its basin. The saddles come highest first."""
    parents = np.arange(len(heights))
    for n in range(len(pairs)):
        low, high = _root(parents, np.int64(pairs[n, 0])), _root(parents, np.int64(pairs[n, 1]))
        if (heights[low], places[high]) > (heights[high], places[low]):
            low, high = high, low
        if heights[low] <= rise * saddles[n]:
            parents[low] = high
    for node in range(len(parents)):
        parents[node] = _root(parents, node)
    return parents
