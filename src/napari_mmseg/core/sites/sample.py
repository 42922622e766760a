"""A bounded part of an image on which to fit its classes: all of a small one, and tiles of a large one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from napari_mmseg.core.image import Image, Place, Raster
from napari_mmseg.core.regions import Region
from napari_mmseg.core.sites.grid import reaches
from napari_mmseg.core.sites.overview import Overview, bounding_box

SAMPLE_SITES = 1 << 18
_MOST_VALUES = 1 << 24  # An image with hundreds of channels gets fewer sites.
_TILE_EDGE = {1: 1024, 2: 32, 3: 12}  # in neighbour distances, by the number of spatial axes
_MOST_TILES = 4  # A mask may leave most of each tile empty, and then up to this many times more tiles are taken.


@dataclass(frozen=True, eq=False)
class Sample:
    image: Image  # Several tiles are stacked as frames, so that no tile is another's neighbour.
    tiles: list[Region]  # their places in the whole image, as slices with steps
    step: int = 1  # The sample holds every `step`-th pixel along the finest axes.

    def without(self, unwanted: np.ndarray) -> "Sample":
        return replace(self, image=replace(self.image, inside=self.image.inside & ~unwanted))

    def covers(self, image: Image) -> bool:
        """Tell whether the sample is this whole image, pixel for pixel."""
        return len(self.tiles) == 1 and np.array_equal(self.image.inside, image.inside)

    def take(self, array: np.ndarray) -> np.ndarray:
        """Return the sample's pixels of an image-shaped array."""
        return _stacked([array[tile] for tile in self.tiles], self.image.shape, self.image.time_axis)


def draw_sample(
    raster: Raster, overview: Overview, threads: int | None, step: int = 1, reach: int = 1, zoom: int = 1
) -> Sample:
    """Return every `step`-th pixel of the masked part of an image or, if those are too many, of some tiles of it.

    The tiles span the range of brightness evenly. They are wider if neighbours will be `reach` sites apart. `zoom`
    widens both the tiles and the whole sample.
    """
    steps, content = reaches(step, raster.couplings), overview.image.inside
    origin = np.array([part.start for part in overview.lattice])
    strides = np.array([part.step for part in overview.lattice])
    first, last = bounding_box(content)
    start, stop = origin + first * strides, np.minimum(origin + (last + 1) * strides, raster.shape)
    n_sites = min(SAMPLE_SITES, _MOST_VALUES // min(raster.n_channels, 256)) * zoom**2
    if step == 1 and math.prod(raster.shape) <= n_sites:
        start, stop = np.zeros_like(start), np.array(raster.shape)
    shape = -((start - stop) // steps)
    if math.prod(shape.tolist()) <= n_sites:
        corners, edges = start[None], shape
    else:
        edges = tile_shape(shape, raster.couplings, reach, zoom)
        block, box = np.maximum(edges * steps // strides, 1), tuple(map(slice, first, last + 1))
        chosen = _spread_blocks(overview.image.intensity[box], content[box], block, n_sites / edges.prod())
        corners = start + chosen * block * strides
    sample = replace(_read(raster, corners, edges * steps, stop, steps, threads), step=step)
    # Skipping pixels may miss all of a thin mask.
    return sample if step == 1 or sample.image.inside.any() else draw_sample(raster, overview, threads)


def sample_around(image: Raster, pixels: np.ndarray, n_tiles: int, reach: int, threads: int | None = 1) -> Sample:
    """Return the tiles of an image that hold most of these pixels, which are given as (axes, N) indices."""
    shape = np.array(image.shape)
    extent = tile_shape(shape, image.couplings, reach)
    tiles, counts = np.unique(pixels.T // extent, axis=0, return_counts=True)
    chosen = np.sort(np.argsort(-counts, kind="stable")[:n_tiles])
    return _read(image, tiles[chosen] * extent, extent, shape, np.ones_like(shape), threads)


def scattered_sample(raster: Raster, points: np.ndarray, seed: int, threads: int | None) -> Sample:
    """Return tiles from random places within the mask, which takes no pass over the image however large it is.

    If the mask is so thin that too few are found, tiles at the (axes, N) `points` make up the number.
    """
    shape = np.array(raster.shape)
    extent = tile_shape(shape, raster.couplings, reach=2, zoom=2)
    n_tiles = max(min(4 * SAMPLE_SITES, _MOST_VALUES // min(raster.n_channels, 256)) // int(extent.prod()), 1)
    counts, rng = -(-shape // extent), np.random.default_rng(seed)
    drawn = rng.choice(counts.prod(), min(counts.prod(), _MOST_TILES * n_tiles), replace=False)
    candidates = np.append(drawn, np.setdiff1d(np.ravel_multi_index(tuple(points // extent[:, None]), counts), drawn))
    corners = np.minimum(np.transpose(np.unravel_index(candidates, counts)) * extent, shape - extent)
    usable = (at for at in corners if raster.read(tuple(map(slice, at.tolist(), (at + extent).tolist()))).inside.any())
    chosen = list(islice(usable, n_tiles))
    if not chosen:
        raise ValueError("The strokes lie outside the mask.")
    return _read(raster, np.array(chosen), extent, shape, np.ones_like(shape), threads)


def block_sums(array: np.ndarray, edges: Sequence[int] | np.ndarray) -> np.ndarray:
    """Sum the last axes over blocks of this shape. The blocks at the far ends may be cut short."""
    for axis, edge in enumerate(edges, array.ndim - len(edges)):
        along = np.moveaxis(array, axis, 0)
        whole = len(along) // edge * edge
        parts = [along[:whole].reshape(-1, edge, *along.shape[1:]).sum(axis=1, dtype=np.float64)]
        if whole < len(along):
            parts.append(along[whole:].sum(axis=0, dtype=np.float64, keepdims=True))
        array = np.moveaxis(np.concatenate(parts), 0, axis)
    return array


def _spread_blocks(brightness: np.ndarray, usable: np.ndarray, block: np.ndarray, n_full: float) -> np.ndarray:
    """Return the (blocks, axes) indices of blocks at even steps from the darkest to the brightest.

    Together they hold about as many usable pixels as `n_full` whole blocks.
    """
    counts = block_sums(usable, block)
    occupied, total = np.flatnonzero(counts), counts.sum()
    with np.errstate(invalid="ignore", over="ignore"):
        sums = block_sums(brightness if total == usable.size else np.where(usable, brightness, 0), block)
    count = int(min(n_full * block.prod() * len(occupied) / total, _MOST_TILES * n_full, len(occupied)))
    ranks = ((np.arange(count) + 0.5) * len(occupied) / count).astype(int)
    rising = occupied[np.argsort(sums.flat[occupied] / counts.flat[occupied], kind="stable")]
    return np.transpose(np.unravel_index(np.sort(rising[ranks]), counts.shape))


def _read(
    raster: Raster, corners: np.ndarray, extent: np.ndarray, stop: np.ndarray, steps: np.ndarray, threads: int | None
) -> Sample:
    """Read the tiles at these corners, and stack them as the frames of one image that remembers their positions."""
    ends = np.minimum(corners + extent, stop)
    tiles = [tuple(map(slice, *span, steps.tolist())) for span in zip(corners.tolist(), ends.tolist(), strict=True)]
    parts = list(raster.each(partial(_read_tile, raster), tiles, threads))
    if len(parts) == 1:
        return Sample(parts[0], tiles)
    shape, time, spacing = np.max([part.shape for part in parts], axis=0).tolist(), raster.time_axis, raster.spacing
    if time is None:
        shape, time, spacing = [1, *shape], 0, (1.0, *spacing)
    shape[time] = len(parts)
    channels = _stacked([part.channels for part in parts], (raster.n_channels, *shape), time + 1)
    place = []
    for axis, lines in zip(raster.spatial_axes, zip(*(part.positions for part in parts), strict=True), strict=True):
        own = axis + len(shape) - len(raster.shape)
        place.append(_stacked(lines, [size if a in (time, own) else 1 for a, size in enumerate(shape)], time))
    inside = _stacked([part.inside for part in parts], shape, time)
    frames = None if raster.frames is None else np.concatenate([np.asarray(part.frames) for part in parts], time)
    where = Place((0,) * len(shape), tuple(place), frames)
    return Sample(Image(channels, inside, spacing, time, where, exclusion=raster.exclusion), tiles)


def _read_tile(raster: Raster, tile: Region) -> Image:
    part = raster.read(tuple(slice(span.start, span.stop) for span in tile))
    part = part.read(tuple(slice(None, None, span.step) for span in tile))
    return replace(part, channels=part.channels.copy())  # A view would keep all that was read in memory.


def _stacked(parts: Sequence[np.ndarray], shape: Sequence[int], axis: int | None) -> np.ndarray:
    """Stack the parts along an axis that they lack or have with length 1. Short parts are padded with 0."""
    if len(parts) == 1 or axis is None:
        return parts[0]
    stack = np.zeros(shape, np.result_type(*{part.dtype for part in parts}))
    for frame, part in zip(np.moveaxis(stack, axis, 0), parts, strict=True):
        part = part.squeeze(axis) if part.ndim == stack.ndim else part
        frame[*map(slice, part.shape)] = part
    return stack


def tile_shape(shape: np.ndarray, couplings: tuple[float, ...], reach: int, zoom: int = 1) -> np.ndarray:
    n_axes = max(int(np.count_nonzero(couplings)), 1)
    edges = round(_TILE_EDGE[n_axes] * zoom ** (2 / n_axes)) * reaches(reach, couplings)
    return np.where(couplings, np.minimum(shape, edges), 1)
