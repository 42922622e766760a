"""A bounded part of an image on which to choose its classes: all of a small one, and tiles of a large one."""

from dataclasses import dataclass, replace

import numpy as np

from napari_mmseg.image import at
from napari_mmseg.sites.grid import Grid, reaches

SAMPLE_SITES = 1 << 17
_TILE_EDGE = {1: 1024, 2: 32, 3: 12}
_MOST_TILE_SITES = 4 * SAMPLE_SITES  # where a thin mask leaves most of every tile empty


@dataclass(frozen=True, eq=False)
class Sample:
    index: tuple[np.ndarray, ...]  # into the image; they broadcast to (tiles, *tile shape)
    inside: np.ndarray
    couplings: tuple[float, ...]  # 0 for the axis of tiles, then the image's

    def take(self, array: np.ndarray) -> np.ndarray:
        """From an array whose last axes are the image's."""
        return at(array, self.index)

    def without(self, unwanted: np.ndarray) -> "Sample":
        return replace(self, inside=self.inside & ~unwanted)

    def grid(self) -> Grid:
        return Grid(self.inside, self.couplings, threads=1)


def draw_sample(key: np.ndarray, inside: np.ndarray, couplings: tuple[float, ...], reach: int = 1) -> Sample:
    """Every `reach`-th pixel of tiles that span the range of `key` evenly."""
    box = _lattice(inside, couplings, reach)
    usable = inside[box]
    if usable.size <= SAMPLE_SITES:
        return _tiles(inside, couplings, box, usable.shape, np.zeros(1, int))
    edges = _tile_shape(usable.shape, couplings)
    counts = block_sums(usable, edges).ravel()
    occupied = np.flatnonzero(counts)
    with np.errstate(invalid="ignore", over="ignore"):
        sums = block_sums(key[box] if counts.sum() == usable.size else np.where(usable, key[box], 0), edges).ravel()
    n_tiles = min(SAMPLE_SITES * len(occupied) // counts.sum(), _MOST_TILE_SITES // np.prod(edges), len(occupied))
    ranks = ((np.arange(int(n_tiles)) + 0.5) * len(occupied) / n_tiles).astype(int)
    by_brightness = occupied[np.argsort(sums[occupied] / counts[occupied], kind="stable")]
    return _tiles(inside, couplings, box, edges, by_brightness[ranks])


def sample_around(
    wanted: tuple[np.ndarray, ...], inside: np.ndarray, couplings: tuple[float, ...], reach: int, n_tiles: int
) -> Sample:
    """The tiles that hold most of the wanted pixels, which are given by their indices."""
    box = tuple(slice(0, size, step) for size, step in zip(inside.shape, reaches(reach, couplings), strict=True))
    shape = inside[box].shape
    edges = _tile_shape(shape, couplings)
    corners = [index // (part.step * edge) for index, part, edge in zip(wanted, box, edges, strict=True)]
    tiles, counts = np.unique(np.ravel_multi_index(corners, _tile_counts(shape, edges)), return_counts=True)
    return _tiles(inside, couplings, box, edges, tiles[np.argsort(-counts, kind="stable")[:n_tiles]])


def block_sums(array: np.ndarray, edges: tuple[int, ...]) -> np.ndarray:
    """Over blocks of this shape, which may be cut short at the far ends."""
    for axis, edge in enumerate(edges):
        along = np.moveaxis(array, axis, 0)
        whole = len(along) // edge * edge
        parts = [along[:whole].reshape(-1, edge, *along.shape[1:]).sum(axis=1, dtype=np.float64)]
        if whole < len(along):
            parts.append(along[whole:].sum(axis=0, dtype=np.float64, keepdims=True))
        array = np.moveaxis(np.concatenate(parts), 0, axis)
    return array


def _lattice(inside: np.ndarray, couplings: tuple[float, ...], reach: int) -> tuple[slice, ...]:
    """Every `reach`-th pixel of the mask's bounding box, or every pixel if that would miss the mask."""
    axes = range(inside.ndim)
    spans = [np.flatnonzero(inside.any(axis=tuple(other for other in axes if other != axis))) for axis in axes]
    steps = reaches(reach, couplings)
    box = tuple(slice(span[0], span[-1] + 1, step) for span, step in zip(spans, steps, strict=True))
    return box if reach == 1 or inside[box].any() else _lattice(inside, couplings, 1)


def _tiles(
    inside: np.ndarray, couplings: tuple[float, ...], box: tuple[slice, ...], edges: tuple[int, ...], chosen: np.ndarray
) -> Sample:
    index, in_range = [], np.ones((len(chosen), *edges), bool)
    for axis, corner in enumerate(np.unravel_index(chosen, _tile_counts(inside[box].shape, edges))):
        line = np.arange(inside.shape[axis])[box[axis]]
        along = corner[:, None] * edges[axis] + np.arange(edges[axis])
        along = along.reshape(len(chosen), *np.where(np.arange(len(edges)) == axis, edges, 1))
        in_range &= along < len(line)
        index.append(line[np.minimum(along, len(line) - 1)])
    return Sample(tuple(index), in_range & inside[*index], (0.0, *couplings))


def _tile_shape(shape: tuple[int, ...], couplings: tuple[float, ...]) -> tuple[int, ...]:
    edge = _TILE_EDGE[max(int(np.count_nonzero(couplings)), 1)]
    return tuple(min(edge, size) if coupling else 1 for size, coupling in zip(shape, couplings, strict=True))


def _tile_counts(shape: tuple[int, ...], edges: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(-(-size // edge) for size, edge in zip(shape, edges, strict=True))
