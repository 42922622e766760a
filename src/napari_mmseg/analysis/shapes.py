"""The length or area of boundaries, and the thickness of classes."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from napari_mmseg.analysis.classes import measured_axes, with_unit
from napari_mmseg.core.image import Image
from napari_mmseg.core.state import State

_STEP = 2 ** (1 / 3)  # between the thicknesses that are told apart


def planes_of(image: Image, *arrays: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Views of image-shaped arrays, a frame at a time, with only the axes that are measured."""
    axes = measured_axes(image)
    moved = [np.moveaxis(array, axes, range(-len(axes), 0)) for array in arrays]
    for index in np.ndindex(moved[0].shape[: -len(axes)]):
        yield tuple(array[index] for array in moved)


def steps_of(image: Image) -> np.ndarray:
    """The pixel size along the axes that are measured."""
    return np.array([image.spacing[axis] for axis in measured_axes(image)])


def boundary_sizes(objects: np.ndarray, count: int, image: Image) -> np.ndarray:
    """(count,) perimeters or surfaces, by Crofton's formula over the 4 or 13 directions to a pixel's neighbours."""
    steps = steps_of(image)
    ways = np.array([way for way in itertools.product((-1, 0, 1), repeat=len(steps)) if way > (0,) * len(steps)])
    lengths = np.linalg.norm(ways * steps, axis=1)
    # Each direction stands for those that are nearest to it.
    around = np.random.default_rng(0).normal(size=(1 << 15, len(steps)))
    shares = np.bincount(np.abs(around @ (ways * steps).T / lengths).argmax(axis=1), minlength=len(ways)) / len(around)
    weights = (np.pi / 2 if len(steps) == 2 else 2) * shares * steps.prod() / lengths
    sizes = np.zeros(count + 1)
    for (plane,) in planes_of(image, objects):
        padded = np.pad(plane, 1)
        for way, weight in zip(ways, weights, strict=True):
            moved = padded[tuple(slice(1 + by, 1 + by + size) for by, size in zip(way, plane.shape, strict=True))]
            np.add.at(sizes, plane[plane != moved], 2 * weight)  # a line leaves an object as often as it enters
    return sizes[1:]


def local_thickness(region: np.ndarray, steps: Sequence[float] | np.ndarray) -> np.ndarray:
    """The diameter of the largest disc or ball that lies in the region and covers each pixel; 0 outside.

    A pixel takes the depth of the nearest centre among the deepest that reach it. The image's edge is no wall.
    """
    thickness, pixel = np.zeros(region.shape, np.float32), float(np.min(steps))
    if region.all():
        return thickness + np.nan
    depth = ndimage.distance_transform_edt(region, steps)
    radius = float(depth.max())
    while radius >= pixel and (left := region & (thickness == 0)).any():
        radius /= _STEP
        distances, nearest = ndimage.distance_transform_edt(depth <= radius, steps, return_indices=True)
        reach = depth[tuple(nearest[:, left])]
        # Depth runs to the centre of the first pixel outside: half a pixel too far, or none for an even width.
        thickness[left] = np.where(distances[left] < reach, 2 * reach - pixel / 2, 0)
    return thickness


def thickness_table(state: State, unit: str | None = None) -> dict[str, list]:
    """Per frame and class, the share of its pixels in each range of local thickness. For pores, that is their size.

    The ranges are the same for all images of one pixel size.
    """
    image, steps = state.image, steps_of(state.image)
    rows = []
    for frame, (labels,) in enumerate(planes_of(image, state.labels)):
        for label, name in enumerate(state.model.names, 1):
            values = local_thickness(labels == label, steps)[labels == label]
            values = values[np.isfinite(values)]
            counts = np.bincount((2 * np.log2(values / steps.min())).astype(int))
            for index in np.flatnonzero(counts).tolist():
                low, pixels = float(steps.min() * 2 ** (index / 2)), int(counts[index])
                rows.append((frame, label, name, low, low * math.sqrt(2), pixels, pixels / len(values)))
    bounds = with_unit("thickness from", unit), with_unit("thickness to", unit)
    headings = ("frame", "label", "name", *bounds, "pixels", "share of class")
    table = {heading: [row[column] for row in rows] for column, heading in enumerate(headings)}
    return {heading: column for heading, column in table.items() if heading != "frame" or image.time_axis is not None}
