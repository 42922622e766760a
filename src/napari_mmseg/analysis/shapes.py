"""The length or area of boundaries, and the thickness of classes."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from napari_mmseg.analysis.classes import measured_axes
from napari_mmseg.analysis.units import heading_of
from napari_mmseg.core.image import Image
from napari_mmseg.core.state import State
from napari_mmseg.kernels.compiled import exact_kernel
from napari_mmseg.kernels.distances import depth_in

_DIRECTIONS = 1 << 15
_ROUNDING = 1e-4  # keeps a thickness of exactly 2 or 4 pixels out of the range below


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
    around = np.random.default_rng(0).normal(size=(_DIRECTIONS, len(steps)))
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

    The image's edge is no wall.
    """
    if region.all():
        return np.full(region.shape, np.nan, np.float32)
    depth = depth_in(region, steps)
    # Depth runs to the centre of the first pixel outside, which in the middle of an odd number of slices is half a
    # slice too far. No ball is wider than the region along an axis through its centre.
    for axis, step in enumerate(steps):
        _limit_to_half_chords(np.moveaxis(np.atleast_3d(depth), axis, -1), float(step))
    volume, pixel = depth.reshape(-1, *depth.shape[-2:]), float(np.min(steps))
    centres, sides = np.flatnonzero(region), np.array([pixel, *steps], float)[-3:]
    centres = centres[np.argsort(-depth.flat[centres], kind="stable")]
    balls = _outermost_balls(volume, centres, sides, pixel / 2)
    return 2 * _covering_radii(volume, balls, sides, pixel / 2).reshape(region.shape)


def thickness_table(state: State, unit: str | None = None) -> dict[str, list]:
    """Per frame and class, the share of its pixels in each range of local thickness. For pores, that is their size.

    The ranges are the same for all images of one pixel size.
    """
    image, steps = state.image, steps_of(state.image)
    if not isinstance(image.inside, np.ndarray):
        raise ValueError("Thickness needs an image that fits in memory. Work on a crop, or allow more memory.")
    rows = []
    for frame, (labels,) in enumerate(planes_of(image, state.labels)):
        for label, name in enumerate(state.model.names, 1):
            values = local_thickness(labels == label, steps)[labels == label]
            values = values[np.isfinite(values)]
            bins = (2 * np.log2(values / steps.min()) + _ROUNDING).astype(int)
            counts, sums = np.bincount(bins), np.bincount(bins, values)
            for index in np.flatnonzero(counts).tolist():
                low, pixels = float(steps.min() * 2 ** (index / 2)), int(counts[index])
                mean = float(sums[index] / pixels)
                rows.append((frame, label, name, low, low * math.sqrt(2), mean, pixels, pixels / len(values)))
    lengths = (heading_of(heading, unit) for heading in ("thickness from", "thickness to", "mean thickness"))
    headings = ("frame", "label", "name", *lengths, "pixels", "share of class")
    table = {heading: [row[column] for row in rows] for column, heading in enumerate(headings)}
    return {heading: column for heading, column in table.items() if heading != "frame" or image.time_axis is not None}


def with_mean_thickness(table: dict[str, list], thickness: dict[str, list]) -> dict[str, list]:
    """A table of classes or frames, with the mean over each row's pixels as a further column."""
    heading = next(name for name in thickness if name.startswith("mean thickness"))
    keys = [name for name in ("frame", "label") if name in table]
    sums: dict[tuple, np.ndarray] = {}
    for mean, pixels, *key in zip(*(thickness[name] for name in (heading, "pixels", *keys)), strict=True):
        sums[tuple(key)] = sums.get(tuple(key), 0) + np.array([mean * pixels, pixels])
    rows = zip(*(table[name] for name in keys), strict=True)
    return table | {heading: [float(np.divide(*sums[key])) if key in sums else None for key in rows]}


@exact_kernel
def _limit_to_half_chords(depth: np.ndarray, step: float) -> None:
    """Lower each run of non-zero depths along the last axis to half its length, unless it reaches the image's edge."""
    for k in range(depth.shape[0]):
        for j in range(depth.shape[1]):
            wall = -1
            for i in range(depth.shape[2]):
                if depth[k, j, i] > 0:
                    continue
                if wall >= 0:
                    for within in range(wall + 1, i):
                        depth[k, j, within] = min(depth[k, j, within], (i - wall - 1) * step / 2)
                wall = i


@exact_kernel
def _outermost_balls(depth: np.ndarray, centres: np.ndarray, steps: np.ndarray, slack: float) -> np.ndarray:
    """Return the z, y and x of those of the flat `centres`, deepest first, whose ball does not lie in another.

    A ball is compared with the balls that hold its neighbours' balls. `slack` is how far it may be off the grid.
    """
    planes, rows, columns = depth.shape
    hosts = np.full(depth.shape, -1, np.int32)
    # Memory is taken only for the rows of these arrays that get used.
    balls, radii, count = np.empty((len(centres), 3), np.int32), np.empty(len(centres), np.float32), 0
    for centre in centres:
        z, y, x = centre // (rows * columns), centre // columns % rows, centre % columns
        radius, found, tried = depth[z, y, x], -1, -1
        for k in range(max(z - 1, 0), min(z + 2, planes)):
            for j in range(max(y - 1, 0), min(y + 2, rows) if found < 0 else 0):
                for i in range(max(x - 1, 0), min(x + 2, columns) if found < 0 else 0):
                    host = hosts[k, j, i]
                    if host >= 0 and host != tried and found < 0:
                        tried, room = host, np.float64(radii[host]) + slack - radius
                        dz, dy, dx = balls[host, 0] - z, balls[host, 1] - y, balls[host, 2] - x
                        if (dz * steps[0]) ** 2 + (dy * steps[1]) ** 2 + (dx * steps[2]) ** 2 <= room**2:
                            found = host
        if found < 0:
            balls[count, 0], balls[count, 1], balls[count, 2], radii[count] = z, y, x, radius
            found, count = count, count + 1
        hosts[z, y, x] = found
    return balls[:count].copy()


@exact_kernel
def _covering_radii(depth: np.ndarray, balls: np.ndarray, steps: np.ndarray, slack: float) -> np.ndarray:
    """Give each pixel with a depth the radius of the first of the balls that covers it."""
    planes, rows, columns = depth.shape
    radii = np.zeros(depth.shape, np.float32)
    # Following these links along a row leads to its next pixel that still needs a radius.
    links = np.empty((planes, rows, columns + 1), np.int32)
    for k, j, i in np.ndindex(links.shape):
        links[k, j, i] = i if i == columns or depth[k, j, i] > 0 else i + 1
    for z, y, x in balls:
        radius = depth[z, y, x]
        reach = radius + slack
        for k in range(max(z - int(reach / steps[0]), 0), min(z + int(reach / steps[0]) + 1, planes)):
            for j in range(max(y - int(reach / steps[1]), 0), min(y + int(reach / steps[1]) + 1, rows)):
                left = reach**2 - ((k - z) * steps[0]) ** 2 - ((j - y) * steps[1]) ** 2
                if left >= 0:
                    half = int(math.sqrt(left) / steps[2])
                    first, stop = max(x - half, 0), min(x + half + 1, columns)
                    i = first
                    while i < stop:
                        following = links[k, j, i]
                        if following == i:
                            radii[k, j, i] = radius
                        links[k, j, i] = max(following, stop)
                        i = max(following, i + 1)
                    links[k, j, first] = i
    return radii
