"""One pass over an image, which notes where it has pixels, how bright, and where each kind of spot is densest."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_mmseg.image import Image
from napari_mmseg.scale.light import Lattice, Overview, Picked, pick
from napari_mmseg.scale.regions import Region, grown, relative, subdivide
from napari_mmseg.scale.signatures import NO_KIND, Sorter, spot_shape, spots_of
from napari_mmseg.scale.source import Source, part_of
from napari_mmseg.scale.workers import run_all

_PIECE_VALUES = 2**20  # sorted at a time


@dataclass(frozen=True, eq=False)
class Census:
    """A row per kind of spot, in rising order of kind. A cell is one of the patches that the image divides into."""

    kinds: np.ndarray
    totals: np.ndarray  # its spots in the whole image
    most: np.ndarray  # its spots in the cell that has the most
    cells: np.ndarray  # that cell's flat index

    @classmethod
    def merged(cls, parts: Sequence["Census"]) -> "Census":
        """Ties go to the first cell, so that the way that the image was divided does not matter."""
        kinds, totals, most, cells = (
            np.concatenate([np.zeros(0, np.int64), *(getattr(part, name) for part in parts)])
            for name in ("kinds", "totals", "most", "cells")
        )
        order = np.lexsort((cells, -most, kinds))
        _, first, rows = np.unique(kinds[order], return_index=True, return_inverse=True)
        best = order[first]
        return cls(kinds[best], np.bincount(rows, totals[order]).astype(np.int64), most[best], cells[best])


class Survey:
    def __init__(self, shape: tuple[int, ...], patch: tuple[int, ...]) -> None:
        self.shape, self.patch = shape, patch
        self.grid = tuple(-(-size // side) for size, side in zip(shape, patch, strict=True))
        self.pixels = np.zeros(math.prod(self.grid), np.int32)  # inside, per cell
        self.brightness = np.zeros(len(self.pixels), np.float32)  # their mean, in units of the noise
        self.census = Census.merged([])

    def run(self, source: Source, sorter: Sorter, overview: Overview, threads: int) -> Iterator[float]:
        """Fills the overview on its way. Yields the fraction done."""
        blocks = source.blocks(self.patch)
        work = partial(_survey_block, source, self.patch, self.grid, sorter, overview.lattice)
        for done, (cells, pixels, brightness, census, picked) in enumerate(run_all(work, blocks, threads), 1):
            self.pixels[cells], self.brightness[cells] = pixels, brightness
            overview.put(picked)
            self.census = Census.merged([self.census, census])
            yield done / len(blocks)

    def region(self, cell: int) -> Region:
        corner = np.multiply(np.unravel_index(cell, self.grid), self.patch).tolist()
        ends = np.minimum(np.add(corner, self.patch), self.shape).tolist()
        return tuple(map(slice, corner, ends))


def _survey_block(
    source: Source, patch: tuple[int, ...], grid: tuple[int, ...], sorter: Sorter, lattice: Lattice, block: Region
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Census, Picked]:
    image = source.read(block)
    piece_shape = grown(patch, source.shape, _PIECE_VALUES / len(image.channels))
    spot = spot_shape(source.shape, source.layout.time_axis)
    cells, pixels, brightness, censuses = [], [], [], []
    for piece in subdivide(block, piece_shape):
        part = part_of(image, relative(piece, block))
        cells.append(_cells_under(piece, patch, patch, grid, partly=True).ravel())
        pixels.append(_count_inside(part, patch).ravel())
        brightness.append(np.zeros(len(cells[-1])))
        if pixels[-1].any():
            spots, owners = spots_of(part, spot), _cells_under(piece, spot, patch, grid)
            censuses.append(_count_kinds(sorter.kinds(spots), owners))
            rows, count = np.searchsorted(cells[-1], owners[spots.whole]), len(cells[-1])
            sums = np.bincount(rows, sorter.scaled(spots).mean(axis=0), count)
            brightness[-1] = sums / np.maximum(np.bincount(rows, minlength=count), 1)
    picked = pick(lattice, image, block)
    return np.concatenate(cells), np.concatenate(pixels), np.concatenate(brightness), Census.merged(censuses), picked


def _cells_under(
    piece: Region, box: Sequence[int], patch: Sequence[int], grid: Sequence[int], partly: bool = False
) -> np.ndarray:
    """The cell of each box in the piece. `partly` includes the boxes that its far edges cut off."""
    along = [
        np.arange(part.start, part.stop if partly else part.stop - side + 1, side) // cell_side
        for part, side, cell_side in zip(piece, box, patch, strict=True)
    ]
    return np.asarray(np.ravel_multi_index(np.ix_(*along), tuple(grid)))


def _count_inside(image: Image, patch: Sequence[int]) -> np.ndarray:
    counts = image.inside
    for axis, side in reversed(list(enumerate(patch))):
        counts = np.add.reduceat(counts, np.arange(0, counts.shape[axis], side), axis, np.int32)
    return counts


def _count_kinds(kinds: np.ndarray, cells: np.ndarray) -> Census:
    sorted_spots = kinds != NO_KIND
    names, rows = np.unique(kinds[sorted_spots], return_inverse=True)
    n_cells = int(cells.max(initial=0)) + 1
    pairs, counts = np.unique(rows * n_cells + cells[sorted_spots], return_counts=True)
    return Census.merged([Census(names[pairs // n_cells], counts, counts, pairs % n_cells)])
