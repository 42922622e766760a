"""Filters over a box, whose cost hardly grows with its size. They work on the last axes of an array."""

import math
from collections.abc import Sequence

import numpy as np

from napari_mmseg.kernels.compiled import exact_kernel

Radii = int | Sequence[int] | np.ndarray  # A box has a side of 2 × radius + 1.


def box_maximum(values: np.ndarray, radii: Radii) -> np.ndarray:
    """Return the greatest value in the box around each pixel, for an array of any type."""
    return _extreme(values, radii, np.maximum)


def box_minimum(values: np.ndarray, radii: Radii) -> np.ndarray:
    return _extreme(values, radii, np.minimum)


def box_mean(values: np.ndarray, radii: Radii) -> np.ndarray:
    """Return the float32 mean in the box around each pixel. The array is mirrored at its borders."""
    values = np.ascontiguousarray(values, np.float32)
    for axis, radius in _per_axis(values, radii):
        length, means = values.shape[axis], np.empty_like(values)
        sources = np.pad(np.arange(length), (radius + 1, radius), mode="symmetric")
        lines = values.reshape(math.prod(values.shape[:axis]), length, -1)
        slide = _slide_across_rows if lines.shape[2] > 1 else _slide_in_rows
        slide(lines, sources, means.reshape(lines.shape))
        values = means
    return values


def cell_means(values: np.ndarray, sides: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return the float32 mean of each cell of a grid. The cells at the far borders may be cut short."""
    for axis, side in enumerate(sides):
        lines = np.moveaxis(values, axis, 0)
        sums = lines[::side].astype(np.float32)
        for offset in range(1, min(side, len(lines))):
            sums[: len(lines[offset::side])] += lines[offset::side]
        sums[:-1] /= side
        sums[-1] /= len(lines) - side * (len(sums) - 1)
        values = np.moveaxis(sums, 0, axis)
    return values


def _per_axis(values: np.ndarray, radii: Radii) -> list[tuple[int, int]]:
    each = np.broadcast_to(radii, values.ndim if np.ndim(radii) == 0 else np.shape(radii)).tolist()
    return [(axis, radius) for axis, radius in enumerate(each, values.ndim - len(each)) if radius]


def _extreme(values: np.ndarray, radii: Radii, pick: np.ufunc) -> np.ndarray:
    """Each round joins the boxes on both sides of a pixel to its own, so the box grows by a factor."""
    for axis, radius in _per_axis(values, radii):
        reached, radius = 0, min(radius, values.shape[axis] - 1)
        while reached < radius:
            shift = min(reached + 1, radius - reached)
            before, values = np.moveaxis(values, axis, 0), values.copy()
            after = np.moveaxis(values, axis, 0)
            pick(after[shift:], before[:-shift], out=after[shift:])
            pick(after[:-shift], before[shift:], out=after[:-shift])
            reached += shift
    return values


@exact_kernel
def _slide_across_rows(lines: np.ndarray, sources: np.ndarray, means: np.ndarray) -> None:
    width, sums = len(sources) - lines.shape[1], np.empty(lines.shape[2])
    for outer in range(lines.shape[0]):
        sums[:] = 0
        for source in sources[:width]:
            for n in range(len(sums)):
                sums[n] += lines[outer, source, n]
        for at in range(lines.shape[1]):
            entering, leaving, row = lines[outer, sources[at + width]], lines[outer, sources[at]], means[outer, at]
            for n in range(len(sums)):
                sums[n] += np.float64(entering[n]) - leaving[n]
                row[n] = sums[n] * (1 / width)


@exact_kernel
def _slide_in_rows(lines: np.ndarray, sources: np.ndarray, means: np.ndarray) -> None:
    width = len(sources) - lines.shape[1]
    for outer in range(lines.shape[0]):
        total = 0.0
        for source in sources[:width]:
            total += lines[outer, source, 0]
        for at in range(lines.shape[1]):
            total += np.float64(lines[outer, sources[at + width], 0]) - lines[outer, sources[at], 0]
            means[outer, at, 0] = total * (1 / width)
