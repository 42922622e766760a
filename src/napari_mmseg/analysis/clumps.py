"""Touching objects cut apart, and the user's own cuts and joins."""

import numpy as np
import skimage
from scipy import ndimage

from napari_mmseg.analysis.cuts import Terrain, merged_lobes
from napari_mmseg.analysis.outlines import Outlines, blurred, blurred_within, spread
from napari_mmseg.analysis.shapes import planes_of, steps_of
from napari_mmseg.core.image import Image
from napari_mmseg.kernels.distances import depth_in

_DIP = 0.02  # at a readiness of one half, how far the height must dip between two summits
_SEAM = 3  # standard deviations of the grain
_FAINTEST = 0.2  # of the typical contrast; below it, differences count for little
_DEPTH_BLUR = 0.7  # pixels. It evens out the steps of the grid, and leaves a neck.


def split_clumps(outlines: Outlines, steps: np.ndarray, readiness: float) -> np.ndarray:
    """Return one frame's objects, from 1. A watershed proposes cuts, and those that follow a neck or a seam are kept.

    The watershed's height is on a log scale, so one rule serves any size and brightness.
    """
    region, radius = outlines.region, outlines.radius
    if region.all() or not region.any():
        return region.astype(np.int32)
    # A speck of a hole would otherwise raise a ring of summits around it.
    holes, _ = ndimage.label(~region)
    solid = region | (np.bincount(holes.ravel()) <= 3**region.ndim)[holes]
    if solid.all():  # Without an outline, there is no depth to cut by.
        return ndimage.label(region)[0]
    depth = depth_in(solid, steps)
    body = blurred_within(outlines.contrast, region, max(1, 0.28 * radius) / steps)
    # That blur hides the grain of an object, and a thin seam with it. What lies far below the grain is kept.
    fine = blurred_within(outlines.contrast, region, 1 / steps)
    grain = spread((fine - body)[region])
    contrast = np.maximum(np.minimum(body, fine + _SEAM * grain), 0)
    # The added pixel keeps the roughness of an outline from counting as necks in thin objects.
    height = np.log(blurred(depth, max(1, radius / 10) / steps) + 1) + np.log(contrast + _FAINTEST)
    lobes, count = _lobes(region, height, _DIP * 600 ** (0.5 - readiness))
    is_outside = np.isin(holes, _on_faces(holes)) & ~solid
    terrain = Terrain(solid, ~is_outside, blurred(depth, _DEPTH_BLUR / steps), fine, grain, steps)
    return in_reading_order(merged_lobes(lobes, terrain, strictness=30 ** (0.5 - readiness)), count)


def filled(objects: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    """Give each object the pixels of `is_free` that it encloses alone. A gap amid several objects stays empty."""
    holes, count = ndimage.label(objects == 0)
    faces, lowest = (
        ndimage.generate_binary_structure(objects.ndim, 1),
        np.where(objects > 0, objects, objects.max() + 1),
    )
    highest_around, lowest_around = np.zeros(count + 1, objects.dtype), np.full(count + 1, lowest.max())
    np.maximum.at(highest_around, holes.ravel(), ndimage.maximum_filter(objects, footprint=faces).ravel())
    np.minimum.at(lowest_around, holes.ravel(), ndimage.minimum_filter(lowest, footprint=faces).ravel())
    owners = np.where(highest_around == lowest_around, highest_around, 0)
    owners[_on_faces(holes)] = 0
    return np.where((objects == 0) & is_free, owners[holes], objects)


def _on_faces(numbers: np.ndarray) -> np.ndarray:
    """Return the numbers that reach the edge of the array."""
    return np.unique(np.concatenate([numbers.take([0, -1], axis).ravel() for axis in range(numbers.ndim)]))


def _lobes(region: np.ndarray, height: np.ndarray, dip: float) -> tuple[np.ndarray, int]:
    """Return the watershed's basins, numbered from 1, and their count."""
    height = np.where(region, height - height[region].min() + 1 + dip, 0)
    faces = ndimage.generate_binary_structure(region.ndim, 1)
    pieces, count = ndimage.label(region)
    tops = np.bincount(pieces[height == ndimage.maximum_filter(height, footprint=faces)], minlength=count + 1)
    # Piece by piece, since both steps sort their pixels, and most pieces have only one top.
    for number, box in enumerate(ndimage.find_objects(pieces), 1):
        if tops[number] > 1:
            own = pieces[box] == number
            parts = _basins(np.pad(height[box] * own, 1), dip, faces)[(slice(1, -1),) * region.ndim]
            pieces[box][parts > 1] = parts[parts > 1] + count - 1
            count += int(parts.max()) - 1
    return pieces, count


def _basins(height: np.ndarray, dip: float, faces: np.ndarray) -> np.ndarray:
    """From 1, about each summit that rises by more than `dip` over its saddles. The height is 0 outside."""
    levelled = skimage.morphology.reconstruction(height - dip, height, footprint=faces)
    summits, _ = ndimage.label(skimage.morphology.local_maxima(levelled, faces) & (height > 0))
    return skimage.segmentation.watershed(-height, summits, mask=height > 0)


def in_reading_order(pieces: np.ndarray, count: int) -> np.ndarray:
    """Number the pieces, of which there are at most `count`, from 1 by their first pixels."""
    firsts, where = np.full(count + 1, pieces.size), np.flatnonzero(pieces)
    np.minimum.at(firsts, pieces.flat[where], where)
    firsts[0] = -1
    return firsts.argsort().argsort().astype(np.int32)[pieces]


def deleted(objects: np.ndarray, pixel: tuple[int, ...]) -> np.ndarray:
    """Without the object at this pixel. The others keep their numbers."""
    return np.where(objects == _number_at(objects, pixel), 0, objects)


def joined(objects: np.ndarray, first: tuple[int, ...], second: tuple[int, ...]) -> np.ndarray:
    """The object at the second pixel takes the number of that at the first."""
    return np.where(objects == _number_at(objects, second), _number_at(objects, first), objects)


def divided(objects: np.ndarray, pixel: tuple[int, ...], image: Image) -> np.ndarray:
    """The object at this pixel in two, between the centres of its halves and along its neck if it has one."""
    result, steps = objects.astype(np.uint32), steps_of(image)
    for own, plane in planes_of(image, objects == _number_at(objects, pixel), result):
        if own.sum() < 2:
            continue
        (box,) = ndimage.find_objects(own.view(np.uint8))
        own = np.pad(own[box], 1)
        points = np.argwhere(own)
        offsets = (points - points.mean(axis=0)) * steps
        along = offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, -1]
        seeds = np.zeros(own.shape, np.int32)
        for number, half in enumerate((along < 0, along >= 0), 1):
            nearest = np.square(offsets[half] - offsets[half].mean(axis=0)).sum(axis=1).argmin()
            seeds[tuple(points[half][nearest])] = number
        halves = skimage.segmentation.watershed(-ndimage.distance_transform_edt(own, steps), seeds, mask=own)
        plane[box][halves[(slice(1, -1),) * own.ndim] == 2] = int(objects.max()) + 1
    return result


def _number_at(objects: np.ndarray, pixel: tuple[int, ...]) -> int:
    if not objects[pixel]:
        raise ValueError("There is no object there.")
    return int(objects[pixel])
