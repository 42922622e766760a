"""How much of each cell of a coarse grid a class or an object fills. A mesh is a level surface of that."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_mmseg.core.limits import memory_limit
from napari_mmseg.core.regions import Region, cover, grown, shape_of
from napari_mmseg.core.state import Steps
from napari_mmseg.scale.scratch import scratch_array
from napari_mmseg.volumes.blocks import Blocks

Select = Callable[[Region], np.ndarray]  # returns which voxels of a 3-D region are to be enclosed

_FULL = 255
_TRIANGLES_PER_FACE = 2
_MOST_TRIANGLES_PER_CELL = 3  # about what marching cubes makes of pure noise
_SCRATCH_CHUNK = (64, 64, 64)


@dataclass(frozen=True, eq=False)
class Extent:
    """Where the selected voxels lie, and how large their surface is."""

    box: Region
    voxels: int
    faces: np.ndarray  # (3,) about how many of their faces across each axis are exposed

    def triangles(self, steps: tuple[int, ...]) -> float:
        """Estimate the triangles of a mesh on cells of this many voxels along each axis."""
        cells = math.prod(math.ceil(size / step) + 1 for size, step in zip(shape_of(self.box), steps, strict=True))
        faces = float(self.faces @ steps) / math.prod(steps)
        return min(_TRIANGLES_PER_FACE * faces, _MOST_TRIANGLES_PER_CELL * cells)


def extent_steps(blocks: Blocks, select: Select, shape: tuple[int, ...]) -> Steps[Extent | None]:
    """Return the extent of the selected voxels in a volume, or None if there are none."""
    parts: list[Extent | None] = []

    def measure(region: Region) -> Extent | None:
        chosen = select(region)
        if not (voxels := np.count_nonzero(chosen)):
            return None
        box, faces = [], []
        for axis, part in enumerate(region):
            planes = np.moveaxis(chosen, axis, 0)
            held = part.start + np.flatnonzero(planes.any(axis=(1, 2)))
            box.append(slice(int(held[0]), int(held[-1]) + 1))
            ends = [planes[0]] * (part.start == 0) + [planes[-1]] * (part.stop == shape[axis])
            faces.append(sum(map(np.count_nonzero, [planes[1:] != planes[:-1], *ends])))
        return Extent(tuple(box), int(voxels), np.array(faces))

    regions = cover(shape, grown((1, 1, 1), shape, blocks.block_pixels))
    yield from blocks.run("measuring the surface", measure, regions, lambda _, each: parts.append(each))
    if not (found := [each for each in parts if each is not None]):
        return None
    spans = zip(*(each.box for each in found), strict=True)
    box = tuple(slice(min(part.start for part in along), max(part.stop for part in along)) for along in spans)
    return Extent(box, sum(each.voxels for each in found), np.sum([each.faces for each in found], axis=0))


@dataclass(frozen=True, eq=False)
class Occupancy:
    cells: Any  # uint8, with a layer of empty cells all round, which closes the surface at the edge of the image
    edges: list[np.ndarray]  # along each axis, the first voxel of each cell, and then the end of the last
    level: float  # the cells above this hold as many voxels as were selected

    def to_voxels(self, points: np.ndarray) -> np.ndarray:
        """Turn (N, 3) indices into `cells` into indices of voxels. No point lands beyond the selected voxels' box."""
        columns = []
        for along, edges in zip(points.T, self.edges, strict=True):
            indices = [0.5, *range(1, len(edges)), len(edges) - 0.5]
            positions = np.array([edges[0], *(edges[1:] + edges[:-1]) / 2, edges[-1]]) - 0.5
            columns.append(np.interp(along, indices, positions))
        return np.column_stack(columns)


def occupancy_steps(blocks: Blocks, select: Select, extent: Extent, steps: tuple[int, ...]) -> Steps[Occupancy]:
    """Average the selected voxels over cells of `steps` voxels. The last cell along an axis may be shorter."""
    edges = [np.r_[part.start : part.stop : step, part.stop] for part, step in zip(extent.box, steps, strict=True)]
    shape = tuple(len(along) - 1 for along in edges)
    padded = tuple(size + 2 for size in shape)
    is_small = math.prod(padded) <= memory_limit() / 16
    cells = np.zeros(padded, np.uint8) if is_small else scratch_array(padded, _SCRATCH_CHUNK, np.uint8)
    voxels_by_value = np.zeros(_FULL + 1)

    def average(region: Region) -> tuple[np.ndarray, np.ndarray]:
        own = [along[part.start : part.stop + 1] for along, part in zip(edges, region, strict=True)]
        chosen = select(tuple(slice(int(along[0]), int(along[-1])) for along in own))
        if math.prod(steps) == 1:
            filled = np.count_nonzero(chosen)
            return chosen * np.uint8(_FULL), np.bincount([0, _FULL], [chosen.size - filled, filled])
        sizes = math.prod(np.ix_(*map(np.diff, own)))
        values = np.rint(_FULL / sizes * _cell_sums(chosen, steps)).astype(np.uint8)
        return values, np.bincount(values.ravel(), np.ravel(sizes), _FULL + 1)

    def store(region: Region, averaged: tuple[np.ndarray, np.ndarray]) -> None:
        if averaged[0].any():
            cells[tuple(slice(part.start + 1, part.stop + 1) for part in region)] = averaged[0]
        voxels_by_value[:] += averaged[1]

    regions = cover(shape, grown((1, 1, 1), shape, blocks.block_pixels / math.prod(steps)))
    yield from blocks.run("coarsening", average, regions, store)
    return Occupancy(cells, edges, _level(voxels_by_value, extent.voxels))


def _cell_sums(chosen: np.ndarray, steps: tuple[int, ...]) -> np.ndarray:
    sums = np.pad(chosen, [(0, -size % step) for size, step in zip(chosen.shape, steps, strict=True)])
    for axis, step in enumerate(steps):
        sums = sums.reshape(*sums.shape[:axis], -1, step, *sums.shape[axis + 1 :]).sum(axis + 1, np.uint32)
    return sums


def _level(voxels_by_value: np.ndarray, voxels: int) -> float:
    """Return the level that keeps the volume. At one half, all that is thinner than half a cell would vanish."""
    above = np.cumsum(voxels_by_value[::-1])[::-1][1:]  # the voxels in the cells above 0, 1, …, 254
    error = np.where(above > 0, np.abs(above - voxels), np.inf)
    best = np.flatnonzero(error == error.min())
    # Exactly between two values, a face with two full and two empty corners would be a tie for marching cubes, and
    # its two cells could then leave a hole between them.
    return best[np.abs(best - _FULL // 2).argmin()] + 0.501
