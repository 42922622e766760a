"""Touching objects cut apart, and the user's own cuts and joins."""

from functools import partial

import numpy as np
import skimage
from scipy import ndimage

from napari_mmseg.analysis.basins import basins
from napari_mmseg.analysis.blurs import blurred, blurred_within, limited, reach_of, spread
from napari_mmseg.analysis.components import components
from napari_mmseg.analysis.cuts import Ground, Terrain, merged_lobes
from napari_mmseg.analysis.depths import depths
from napari_mmseg.analysis.frames_in_blocks import planes_of, steps_of
from napari_mmseg.analysis.outlines import Outlines, Scene
from napari_mmseg.core.image import Image
from napari_mmseg.core.state import Steps
from napari_mmseg.scale.fields import Derived, Field, Renumbered
from napari_mmseg.scale.passes import Block, Made, Workspace

_DIP = 0.02  # at a readiness of one half, how far the logarithm of the height must dip between two summits
_SEAM = 3  # standard deviations of the grain
_FAINTEST = 0.2  # of the typical contrast; below it, differences count for little
_DEPTH_BLUR = 0.7  # pixels. It evens out the steps of the grid, and leaves a neck.
_PIXEL_BYTES = 36


def split_clumps(space: Workspace, outlines: Outlines, scene: Scene, readiness: float) -> Steps[Renumbered]:
    """Return one frame's objects, with gaps in their numbers.

    A watershed proposes cuts, and those that follow a neck or a seam are kept. The watershed compares heights by their
    ratio, so one rule serves any size and brightness.
    """
    steps, radius = scene.steps, outlines.radius
    holes = yield from components(space, "finding holes", Derived(np.logical_not, outlines.region))
    kinds = np.where(holes.is_open, Ground.OUTSIDE, Ground.HOLE).astype(np.uint8)
    # A speck of a hole would otherwise raise a ring of summits around it.
    kinds[holes.totals.sizes <= 3 ** len(steps)] = Ground.PINHOLE
    kinds[0] = Ground.OBJECT
    if kinds.min() >= Ground.PINHOLE:  # Without an outline, there is no depth to cut by.
        return (yield from components(space, "numbering", outlines.region)).numbers
    ground = yield from space.stored("sorting holes", holes.numbers.through(kinds), _PIXEL_BYTES)
    del holes
    depth = yield from depths(space, Derived(lambda kinds: kinds >= Ground.PINHOLE, ground), steps)
    body_blur, depth_blur = limited(max(1, 0.28 * radius), steps), limited(max(1, radius / 10), steps)
    grain = _grain(scene.sample.of(ground), scene.sample.of(outlines.contrast), body_blur, steps)
    halo = reach_of(body_blur)
    inputs = [(ground, halo), (outlines.contrast, halo), (depth, reach_of(depth_blur))]
    work = partial(_relief, body_blur, depth_blur, grain, steps)
    done = yield from space.run("the relief", work, inputs, space.piece(ground.shape, halo, _PIXEL_BYTES))
    height, even_depth, fine = done.maps
    del done, inputs, depth
    lobes = yield from basins(space, height, np.exp(_DIP * 600 ** (0.5 - readiness)), even_depth)
    del height
    terrain = Terrain(ground, even_depth, fine, grain, steps)
    return (yield from merged_lobes(space, lobes, terrain, strictness=30 ** (0.5 - readiness)))


def _grain(ground: np.ndarray, contrast: np.ndarray, body_blur: np.ndarray, steps: np.ndarray) -> float:
    """Return the standard deviation of the contrast within an object, from the arrays of the sample."""
    region, contrast = ground == Ground.OBJECT, contrast.astype(np.float32)
    detail = blurred_within(contrast, region, 1 / steps) - blurred_within(contrast, region, body_blur)
    return spread(detail[region]) if region.any() else 0.0


def _relief(
    body_blur: np.ndarray,
    depth_blur: np.ndarray,
    grain: float,
    steps: np.ndarray,
    block: Block,
    ground: np.ndarray,
    contrast: np.ndarray,
    depth: np.ndarray,
) -> Made:
    """Return the maps of the watershed's height, and of the depth and the contrast that cuts are judged by."""
    region, contrast, halo = ground == Ground.OBJECT, contrast.astype(np.float32), reach_of(body_blur)
    inner, near = block.inner(halo), reach_of(1 / steps)
    height = blurred_within(contrast, region, body_blur)[inner].copy()
    # That blur hides the grain of an object, and a thin seam with it. What lies far below the grain is kept.
    part = block.inner(halo, near)
    fine = blurred_within(contrast[part], region[part], 1 / steps)[block.inner(near)]
    height = np.maximum(np.minimum(height, fine + _SEAM * grain), 0) + _FAINTEST
    # The added pixel keeps the roughness of an outline from counting as necks in thin objects.
    height *= blurred(depth, depth_blur)[block.inner(reach_of(depth_blur))] + 1
    even_depth = blurred(depth[block.inner(reach_of(depth_blur), near)], _DEPTH_BLUR / steps)[block.inner(near)]
    region = region[inner]
    return Made([height * region, (even_depth * region).astype(np.float16), (fine * region).astype(np.float16)])


def filled(space: Workspace, objects: Field, is_free: Field) -> Steps[Field]:
    """Give each object the pixels of `is_free` that it encloses alone. A gap amid several objects stays empty."""
    sides = ndimage.generate_binary_structure(len(objects.shape), 1)

    def greatest_around(sign: int, objects: np.ndarray) -> np.ndarray:
        return ndimage.maximum_filter(np.where(objects > 0, sign * objects.astype(float), -np.inf), footprint=sides)

    around = {name: Derived(partial(greatest_around, sign), objects, halo=1) for name, sign in (("+", 1), ("-", -1))}
    holes = yield from components(space, "filling holes", Derived(np.logical_not, objects), maxima=around)
    highest, lowest = holes.totals.maxima["+"], -holes.totals.maxima["-"]
    owners = holes.numbers.through(np.where((highest == lowest) & ~holes.is_open, highest, 0).astype(np.uint32))
    return Derived(lambda objects, owners, is_free: objects + owners * is_free, objects, owners, is_free)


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
