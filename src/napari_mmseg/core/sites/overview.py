"""An overview holds evenly spaced pixels of an image, or all of a small one. Block means would mix the classes."""

import math
from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.regions import Region
from napari_mmseg.core.state import Progress

MAX_PIXELS, _MAX_VALUES = 2**21, 2**26
_FRAMES_PER_PIXEL = 64  # Frames are skipped only once there are this many for each pixel along a side.


@dataclass(frozen=True, eq=False)
class Overview:
    image: Image
    lattice: Region  # its pixels in the whole, as slices with steps


def overview_of(raster: Raster, threads: int | None) -> Generator[Progress, None, Overview]:
    """Return the overview of the box around the mask. It is the same whether or not the image is in memory."""
    if isinstance(raster, Image):
        seen, corners = None, _corners(raster.inside)
    else:
        whole = np.array([[0] * len(raster.shape), np.subtract(raster.shape, 1)])
        seen, corners = yield from _read(raster, _lattice(raster, whole, whole[0]), threads)
    if corners is None:
        raise ValueError("The image has no usable pixel: every one is NaN, infinite or masked.")
    # A lattice through the origin can be read before the box is known, but it may miss a thin mask.
    for anchor in 0 * corners[2], corners[2]:
        lattice = _lattice(raster, corners, anchor)
        if isinstance(raster, Image):
            image = raster.read(lattice)
        elif seen is not None and (part := _within(lattice, seen.lattice)):
            image = seen.image.read(part)
        else:
            image = (yield from _read(raster, lattice, threads))[0].image
        if image.inside.any():
            break
    spacing = tuple(size * part.step for size, part in zip(raster.spacing, lattice, strict=True))
    return Overview(replace(image, spacing=spacing), lattice)


def bounding_box(inside: np.ndarray) -> np.ndarray:
    """Return the (2, axes) first and last index of a mask that is not empty."""
    axes = set(range(inside.ndim))
    return np.transpose([np.flatnonzero(inside.any(axis=tuple(axes - {axis})))[[0, -1]] for axis in sorted(axes)])


def _corners(inside: np.ndarray) -> np.ndarray | None:
    """Return three rows of indices: the two corners of the bounding box, and the first pixel inside the mask."""
    return np.vstack([bounding_box(inside), np.unravel_index(inside.argmax(), inside.shape)]) if inside.any() else None


def _lattice(raster: Raster, corners: np.ndarray, anchor: np.ndarray) -> Region:
    """Return slices that stay within the box and pass through the anchor. Their steps are powers of two."""
    sizes, steps = corners[1] - corners[0] + 1, np.ones(len(anchor), int)
    while math.prod((-(-sizes // steps)).tolist()) > min(MAX_PIXELS, _MAX_VALUES // raster.n_channels):
        # Frames are thinned last, since the light of each may differ.
        lengths = sizes / steps / np.where(np.arange(len(sizes)) == raster.time_axis, _FRAMES_PER_PIXEL, 1)
        steps[np.argmax(lengths)] *= 2
    starts = corners[0] + (anchor - corners[0]) % steps
    return tuple(map(slice, starts.tolist(), (corners[1] + 1).tolist(), steps.tolist()))


def _within(lattice: Region, outer: Region) -> Region | None:
    """Return the place of a lattice among the pixels of another, or None unless it is a box of those."""
    pairs = list(zip(lattice, outer, strict=True))
    if any(part.step != whole.step or (part.start - whole.start) % part.step for part, whole in pairs):
        return None
    return tuple(
        slice((part.start - whole.start) // part.step, -((whole.start - part.stop) // part.step))
        for part, whole in pairs
    )


def _read(
    raster: Raster, lattice: Region, threads: int | None
) -> Generator[Progress, None, tuple[Overview, np.ndarray | None]]:
    """Read the lattice in one pass over its box, and find the corners of the mask on the way."""
    shape = tuple(len(range(part.start, part.stop, part.step)) for part in lattice)
    blocks = [
        block
        for block in raster.blocks((1,) * len(shape))
        if all(a.start < b.stop and b.start < a.stop for a, b in zip(block, lattice, strict=True))
    ]
    pieces, found = [], []
    for done, (place, values, used, corners) in enumerate(
        raster.each(partial(_pick, raster, lattice), blocks, threads), 1
    ):
        pieces.append((place, values, used))
        found += [] if corners is None else [corners]
        yield Progress("reading the image", done / len(blocks))
    channels = np.zeros((raster.n_channels, *shape), np.result_type(*{values.dtype for _, values, _ in pieces}))
    inside = np.zeros(shape, bool)
    for place, values, used in pieces:
        channels[:, *place], inside[place] = values, used
    overview = Overview(Image(channels, inside, raster.spacing, raster.time_axis, raster.place_of(lattice)), lattice)
    if not found:
        return overview, None
    firsts, lasts, anchors = np.swapaxes(found, 0, 1)
    return overview, np.array([firsts.min(axis=0), lasts.max(axis=0), min(anchors.tolist())])


def _pick(raster: Raster, lattice: Region, block: Region) -> tuple[Region, np.ndarray, np.ndarray, np.ndarray | None]:
    """Return a block's place in the overview, its channels and mask there, and the corners of its mask."""
    image, place, index = raster.read(block), [], []
    for part, span in zip(lattice, block, strict=True):
        line = np.arange(part.start, part.stop, part.step)
        place.append(slice(*np.searchsorted(line, (span.start, span.stop))))
        index.append(line[place[-1]] - span.start)
    picked, corners = np.ix_(*index), _corners(image.inside)
    corners = None if corners is None else corners + np.array([span.start for span in block])
    return tuple(place), image.channels[:, *picked], image.inside[picked], corners
