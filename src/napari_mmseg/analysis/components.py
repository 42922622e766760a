"""Connected components and sums over labels, in a frame of any size. Pixels are connected by their sides."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from napari_mmseg.core.regions import shape_of
from napari_mmseg.core.state import Steps
from napari_mmseg.kernels.compiled import exact_kernel
from napari_mmseg.scale.fields import Field, Halo, Renumbered, block_numbers
from napari_mmseg.scale.passes import Block, Columns, Made, Pass, Workspace

_PIXEL_BYTES = 40
_NO_PIXEL = np.iinfo(np.int64).max


class Totals(NamedTuple):
    """Each array is indexed by the label. Its first entry, for the label 0, means nothing."""

    sizes: np.ndarray
    firsts: np.ndarray  # the flat index of the first pixel
    sums: Columns
    maxima: Columns


class Components(NamedTuple):
    numbers: Renumbered  # from 1, in no particular order
    totals: Totals
    is_open: np.ndarray  # for each number, whether it reaches the edge of the frame


def components(
    space: Workspace,
    step: str,
    mask: Field,
    sums: Mapping[str, Field] = {},
    maxima: Mapping[str, Field] = {},
) -> Steps[Components]:
    """Number the components of a mask, with the sums and the maxima of some other fields over each."""
    inputs: list[tuple[Field, Halo]] = [(each, 0) for each in (mask, *sums.values(), *maxima.values())]
    done = yield from space.run(step, partial(_label, len(sums)), inputs, space.piece(mask.shape, 0, _PIXEL_BYTES))
    counts = done.column("count")
    table, is_open = _linked(done, counts)
    numbers = Renumbered(done.maps[0], done.piece, counts, table)
    return Components(numbers, _merged(done, table[1:], len(is_open), list(sums), list(maxima)), is_open)


def totals(
    space: Workspace, step: str, numbers: Field, count: int, sums: Mapping[str, Field], halo: Halo = 0
) -> Steps[Totals]:
    """Add up fields over the labels from 1 to `count`. `halo` is the widest that those fields read."""
    inputs: list[tuple[Field, Halo]] = [(each, 0) for each in (numbers, *sums.values())]
    done = yield from space.run(step, partial(_total, count), inputs, space.piece(numbers.shape, halo, _PIXEL_BYTES))
    return _merged(done, done.column("labels"), count + 1, list(sums), [])


def joined_sets(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the sets that links between the nodes from 0 to `count` − 1 form, in the order of their lowest nodes."""
    graph = scipy.sparse.coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]


def _label(n_sums: int, block: Block, mask: np.ndarray, *fields: np.ndarray) -> Made:
    numbers, count = scipy.ndimage.label(mask)
    notes = {name: column[1:] for name, column in _block_totals(block, numbers, count, fields, n_sums).items()}
    for axis in range(mask.ndim):
        notes |= {f"face {axis} low": numbers.take(0, axis), f"face {axis} high": numbers.take(-1, axis)}
    return Made([numbers], notes | {"count": np.array([count])})


def _total(count: int, block: Block, numbers: np.ndarray, *fields: np.ndarray) -> Made:
    columns = _block_totals(block, numbers, count, fields, len(fields))
    labels = 1 + np.flatnonzero(columns["sizes"][1:])
    return Made(notes={name: column[labels] for name, column in columns.items()} | {"labels": labels})


def _block_totals(
    block: Block, numbers: np.ndarray, count: int, fields: tuple[np.ndarray, ...], n_sums: int
) -> Columns:
    flat, values = numbers.ravel().view(np.int32), np.zeros((count + 1, len(fields)))
    sizes, firsts = _sizes_and_firsts(flat, count)
    for place, field in enumerate(fields):
        if place < n_sums:
            values[:, place] = _sums(flat, field.astype(np.float32, copy=False).ravel(), count)
        else:
            values[:, place] = _maxima(flat, field.astype(np.float64).ravel(), count)
    points = np.array(np.unravel_index(firsts, shape_of(block.core))) + block.corner()[:, None]
    return {"sizes": sizes, "firsts": np.ravel_multi_index(tuple(points), block.frame_shape), "values": values}


def _merged(done: Pass, labels: np.ndarray, length: int, sums: list[str], maxima: list[str]) -> Totals:
    """Combine the rows of all the blocks, which belong to these labels."""

    def combined(operation: np.ufunc, column: np.ndarray, start: float) -> np.ndarray:
        result = np.full(length, start, column.dtype)
        operation.at(result, labels, column)
        return result

    values = done.column("values").T
    return Totals(
        combined(np.add, done.column("sizes"), 0),
        combined(np.minimum, done.column("firsts"), _NO_PIXEL),
        {name: combined(np.add, values[place], 0) for place, name in enumerate(sums)},
        {name: combined(np.maximum, values[place], -np.inf) for place, name in enumerate(maxima, len(sums))},
    )


def _linked(done: Pass, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join the components that meet at the faces of blocks. Return the table for `Renumbered`, and which are open."""
    offsets, links, at_edge = np.cumsum(counts) - counts, [np.zeros((2, 0), np.int64)], []
    for block, faces in zip(done.blocks, done.notes("face "), strict=True):
        for axis, (part, size) in enumerate(zip(block.core, block.frame_shape, strict=True)):
            low, high = faces[f"{axis} low"], faces[f"{axis} high"]
            ends = [face for face, is_edge in ((low, part.start == 0), (high, part.stop == size)) if is_edge]
            at_edge += [offsets[block.number] + np.unique(face[face > 0]) for face in ends]
            if part.stop < size:
                corner = block.corner()
                corner[axis] = part.stop
                (other,) = block_numbers(corner[:, None], block.frame_shape, done.piece)
                facing = done.read(other, f"face {axis} low")[""]
                keys = np.unique((high.astype(np.int64) << 32 | facing)[(high > 0) & (facing > 0)])
                links.append(np.array(np.divmod(keys, 1 << 32)) + offsets[[block.number, other], None])
    table = joined_sets(counts.sum() + 1, *np.concatenate(links, axis=1))
    return table, np.bincount(table[np.concatenate(at_edge)], minlength=table.max() + 1) > 0


@exact_kernel
def _sizes_and_firsts(numbers: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    sizes, firsts, start = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.int64), 0
    for stop in range(1, len(numbers) + 1):
        if stop == len(numbers) or numbers[stop] != numbers[start]:
            if sizes[numbers[start]] == 0:
                firsts[numbers[start]] = start
            sizes[numbers[start]] += stop - start
            start = stop
    return sizes, firsts


@exact_kernel
def _sums(numbers: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    sums, total = np.zeros(count + 1), 0.0
    for n in range(len(numbers)):
        total += values[n]
        if n + 1 == len(numbers) or numbers[n + 1] != numbers[n]:
            sums[numbers[n]] += total
            total = 0.0
    return sums


@exact_kernel
def _maxima(numbers: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    maxima = np.full(count + 1, -np.inf)
    for n in range(len(numbers)):
        maxima[numbers[n]] = max(maxima[numbers[n]], values[n])
    return maxima
