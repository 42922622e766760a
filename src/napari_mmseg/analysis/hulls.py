"""The convex hulls of objects, which give their solidity and Feret diameters.

As in scikit-image, a hull goes through the middles of the pixels' sides (their faces in 3-D). Points are (z, y, x) in
half pixels, so that they are whole numbers, and z is 0 in 2-D. The pixel size enters only when a length is taken.
"""

import math
from typing import NamedTuple

import numpy as np

from napari_mmseg.kernels.compiled import exact_kernel, inner_kernel
from napari_mmseg.kernels.polyhedra import convex_hull

_EMPTY = 1 << 40  # beyond any coordinate
_TOLERANCE = 1e-7


class Hulls(NamedTuple):
    """Each array has one value per object."""

    pixels: np.ndarray  # how many pixels have their centre in the hull
    max_feret: np.ndarray
    min_feret: np.ndarray


def measure_hulls(starts: np.ndarray, lengths: np.ndarray, bounds: np.ndarray, steps: np.ndarray) -> Hulls:
    """Measure objects that are given as runs of pixels along the last axis.

    `starts` is (axes, runs). Object k has the runs from `bounds[k]` up to `bounds[k + 1]`.
    """
    runs = np.zeros((len(lengths), 4), np.int64)  # z, y, the first x and the last x
    runs[:, 3 - len(steps) : 3] = 2 * starts.T
    runs[:, 3] = runs[:, 2] + 2 * (lengths - 1)
    # The runs of an object that crosses blocks come block by block.
    owners = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    runs = runs[np.argsort(owners << 32 | runs[:, 0], kind="stable")]
    half_steps = np.array([1.0, *steps])[-3:] / 2
    measure = _measure_polygons if len(steps) == 2 else _measure_polyhedra
    return Hulls(*measure(runs, bounds, half_steps).T)


def hull_runs(runs: np.ndarray) -> np.ndarray:
    """Return a few runs that have the same hull as those of one object. A run is its first pixel and its length."""
    points = np.pad(runs[:, :-1], ((0, 0), (4 - runs.shape[1], 0))).astype(np.int64)
    order = np.lexsort((points[:, 1], points[:, 0]))
    lines = np.flatnonzero(np.diff(points[order, :2], axis=0, prepend=-1).any(axis=1))
    firsts, stops = points[order, 2], (points[:, 2] + runs[:, -1])[order]
    # Each line of pixels gets a single run, from its first pixel to its last.
    spans = np.c_[points[order[lines], :2], np.minimum.reduceat(firsts, lines), np.maximum.reduceat(stops, lines)]
    spans = spans[_is_at_corner(spans)]
    spans[:, 3] -= spans[:, 2]
    return spans[:, -runs.shape[1] :].astype(runs.dtype)


@exact_kernel
def _is_at_corner(spans: np.ndarray) -> np.ndarray:
    """Tell which lines, given in order as z, y and both ends, have a corner of the 2-D hull in their plane."""
    is_corner, first = np.zeros(len(spans), np.bool_), 0
    for stop in range(1, len(spans) + 1):
        if stop < len(spans) and spans[stop, 0] == spans[first, 0]:
            continue
        rows = spans[first:stop, 1] - spans[first, 1]
        heights, chain = np.empty(rows[-1] + 1, np.int64), np.empty(rows[-1] + 1, np.int64)
        for side in range(2):
            heights[:] = _EMPTY
            for n in range(len(rows)):
                heights[rows[n]] = -spans[first + n, 3] if side else spans[first + n, 2]
            for row in chain[: _lower_envelope(heights, chain)]:
                is_corner[first + np.searchsorted(rows, row)] = True
        first = stop
    return is_corner


@exact_kernel
def _measure_polyhedra(runs: np.ndarray, bounds: np.ndarray, half_steps: np.ndarray) -> np.ndarray:
    rows = np.empty((len(bounds) - 1, 3))
    for k in range(len(rows)):
        points = _outlines(runs[bounds[k] : bounds[k + 1]], np.int64(1))
        triangles, neighbours, normals = convex_hull(points.astype(np.int64))
        is_corner = np.zeros(len(points), np.bool_)
        for point in triangles.ravel():
            is_corner[point] = True
        corners = points[is_corner]
        pixels, longest, shortest = _measure(corners, normals, half_steps)
        # A polyhedron may also be narrowest between two of its edges, as a tetrahedron is.
        between_edges = _least_width_between_edges(points, corners, triangles, neighbours, normals, half_steps)
        rows[k, 0], rows[k, 1], rows[k, 2] = pixels, longest, min(shortest, between_edges)
    return rows


@exact_kernel
def _measure_polygons(runs: np.ndarray, bounds: np.ndarray, half_steps: np.ndarray) -> np.ndarray:
    rows = np.empty((len(bounds) - 1, 3))
    for k in range(len(rows)):
        corners = _outlines(runs[bounds[k] : bounds[k + 1]], np.int64(0))
        normals = np.zeros(corners.shape)  # Each points out of the edge that ends at its corner.
        for n in range(len(corners)):
            normals[n, 1] = corners[n, 2] - corners[n - 1, 2]
            normals[n, 2] = corners[n - 1, 1] - corners[n, 1]
        rows[k, 0], rows[k, 1], rows[k, 2] = _measure(corners, normals, half_steps)
    return rows


@exact_kernel
def _outlines(runs: np.ndarray, depth: int) -> np.ndarray:
    """Return the corners of one object's 2-D hull in each plane, in order. `depth` is 1 in 3-D, and 0 in 2-D.

    The runs come in the order of their planes.
    """
    y0, y1 = _EMPTY, -_EMPTY
    for n in range(len(runs)):
        y0, y1 = min(y0, runs[n, 1] - 1), max(y1, runs[n, 1] + 1)
    # These are the least x and the least -x of each line, so that both sides are lower envelopes.
    ends = np.empty((2, y1 + 1 - y0), np.int64)
    points, chain, count, first = np.empty((10 * len(runs), 3)), np.empty(ends.shape[1], np.int64), 0, 0
    for z in range(runs[0, 0] - depth, runs[-1, 0] + depth + 1):
        ends[:] = _EMPTY
        while runs[first, 0] < z - 1:
            first += 1
        for n in range(first, len(runs)):
            if runs[n, 0] > z + 1:
                break
            # A pixel has the middles of four sides in its own plane, and that of one face in the planes beside it.
            reach = int(runs[n, 0] == z)
            for dy in range(-reach, reach + 1):
                y, dx = runs[n, 1] + dy - y0, reach - abs(dy)
                ends[0, y], ends[1, y] = min(ends[0, y], runs[n, 2] - dx), min(ends[1, y], -runs[n, 3] - dx)
        for side in range(2):
            length = _lower_envelope(ends[side], chain)
            for n in range(length):
                y = chain[length - 1 - n] if side else chain[n]
                points[count, 0], points[count, 1] = z, y + y0
                points[count, 2] = -ends[side, y] if side else ends[side, y]
                count += 1
    return points[:count]


@exact_kernel
def _lower_envelope(heights: np.ndarray, chain: np.ndarray) -> int:
    """Fill `chain` with the indices of the envelope's corners, by Andrew's monotone chain, and return their number."""
    length = 0
    for new in range(len(heights)):
        if heights[new] == _EMPTY:
            continue
        while length >= 2:
            first, middle = chain[length - 2], chain[length - 1]
            if (heights[middle] - heights[first]) * (new - first) < (heights[new] - heights[first]) * (middle - first):
                break
            length -= 1
        chain[length] = new
        length += 1
    return length


@exact_kernel
def _measure(corners: np.ndarray, normals: np.ndarray, half_steps: np.ndarray) -> tuple[float, float, float]:
    """Return a hull's number of pixels, its greatest diameter, and its least width across one of its faces."""
    longest, shortest, limits = 0.0, np.inf, np.empty(len(normals))
    for n in range(len(corners)):
        for m in range(n):
            square = 0.0
            for axis in range(3):
                square += ((corners[n, axis] - corners[m, axis]) * half_steps[axis]) ** 2
            longest = max(longest, square)
    for n in range(len(normals)):
        limits[n], width = _span(corners, normals[n, 0], normals[n, 1], normals[n, 2], half_steps)
        shortest = min(shortest, width)
    return float(_pixels_within(corners, normals, limits)), math.sqrt(longest), shortest


@exact_kernel
def _span(corners: np.ndarray, z: float, y: float, x: float, half_steps: np.ndarray) -> tuple[float, float]:
    """Return the greatest product of a corner with the normal (z, y, x), and the hull's physical width across it."""
    low, high = np.inf, -np.inf
    for n in range(len(corners)):
        product = corners[n, 0] * z + corners[n, 1] * y + corners[n, 2] * x
        low, high = min(low, product), max(high, product)
    norm = math.sqrt((z / half_steps[0]) ** 2 + (y / half_steps[1]) ** 2 + (x / half_steps[2]) ** 2)
    return high, (high - low) / norm if norm > 0 else np.inf


@exact_kernel
def _pixels_within(corners: np.ndarray, normals: np.ndarray, limits: np.ndarray) -> int:
    """Count the pixel centres whose product with each normal is within its limit, a line at a time."""
    count = 0
    for z in range(math.ceil(corners[:, 0].min() / 2), math.floor(corners[:, 0].max() / 2) + 1):
        for y in range(math.ceil(corners[:, 1].min() / 2), math.floor(corners[:, 1].max() / 2) + 1):
            low, high = -float(_EMPTY), float(_EMPTY)
            for n in range(len(normals)):
                room = limits[n] / 2 - normals[n, 0] * z - normals[n, 1] * y + _TOLERANCE
                if normals[n, 2] > _TOLERANCE:
                    high = min(high, room / normals[n, 2])
                elif normals[n, 2] < -_TOLERANCE:
                    low = max(low, room / normals[n, 2])
                elif room < 0:
                    high = -float(_EMPTY) - 1
            count += max(math.floor(high) - math.ceil(low) + 1, 0)
    return count


@exact_kernel
def _least_width_between_edges(
    points: np.ndarray,
    corners: np.ndarray,
    triangles: np.ndarray,
    neighbours: np.ndarray,
    normals: np.ndarray,
    half_steps: np.ndarray,
) -> float:
    """Try each pair of edges on which two parallel planes can rest (Houle and Toussaint, 1988)."""
    edges, count = np.empty((3 * len(triangles), 3, 3)), 0  # an edge's direction, and the normals of its two faces
    for face in range(len(triangles)):
        for n in range(3):
            other, bend = neighbours[face, n], 0.0
            for axis in range(3):
                edges[count, 0, axis] = points[triangles[face, n - 1], axis] - points[triangles[face, n - 2], axis]
                edges[count, 1, axis], edges[count, 2, axis] = normals[face, axis], normals[other, axis]
                bend += abs(normals[face, axis] - normals[other, axis])
            if face < other and bend > _TOLERANCE:
                count += 1
    least = np.inf
    for n in range(count):
        for m in range(n):
            if _separates(edges, n, m) and _separates(edges, m, n):
                z = edges[n, 0, 1] * edges[m, 0, 2] - edges[n, 0, 2] * edges[m, 0, 1]
                y = edges[n, 0, 2] * edges[m, 0, 0] - edges[n, 0, 0] * edges[m, 0, 2]
                x = edges[n, 0, 0] * edges[m, 0, 1] - edges[n, 0, 1] * edges[m, 0, 0]
                least = min(least, _span(corners, z, y, x, half_steps)[1])
    return least


@inner_kernel
def _separates(edges: np.ndarray, n: int, m: int) -> bool:
    """Tell whether a plane that rolls over edge m, from one of its faces to the other, becomes parallel to edge n."""
    first, second = 0.0, 0.0
    for axis in range(3):
        first += edges[n, 0, axis] * edges[m, 1, axis]
        second += edges[n, 0, axis] * edges[m, 2, axis]
    return first * second < -(_TOLERANCE**2)
