"""The Euclidean distance transform, after Felzenszwalb and Huttenlocher (2012), of all the labels of an image at once.

SciPy's takes several times the time and memory, since it finds the coordinates of each nearest pixel first.
"""

import math
from collections.abc import Sequence

import numpy as np

from napari_mmseg.kernels.compiled import exact_kernel, inner_kernel

_LINES = 16  # These many neighbouring lines are copied together, since they share their lines of the cache.


def depth_in(labels: np.ndarray, steps: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return each pixel's float32 distance from the nearest one with another label. The label 0 has the depth 0.

    `labels` is bool or uint8, and `steps` is the pixel size per axis. The edge of the array is no other label, so an
    array of one label has an infinite depth.
    """
    finest = float(np.min(steps))  # In this unit, the squares are whole numbers if the pixels are square.
    squares = first_squares(labels)
    for axis in reversed(range(labels.ndim)):
        add_axis(squares, labels, axis, steps[axis] / finest)
    np.sqrt(squares, out=squares)
    squares *= finest
    return squares


def first_squares(labels: np.ndarray) -> np.ndarray:
    """Return the squared depths before any axis has been looked along."""
    squares = np.zeros(labels.shape, np.float32)
    np.copyto(squares, np.inf, where=labels.astype(bool, copy=False))
    return squares


def add_axis(squares: np.ndarray, labels: np.ndarray, axis: int, step: float) -> None:
    """Lower the squared depths, in place, to what they are if the nearest other label may lie along one more axis."""
    lines = (math.prod(labels.shape[:axis]), labels.shape[axis], -1)
    _add_axis(squares.reshape(lines), np.ascontiguousarray(labels).view(np.uint8).reshape(lines), float(step) ** 2)


@exact_kernel
def _add_axis(squares: np.ndarray, labels: np.ndarray, weight: float) -> None:
    length = squares.shape[1]
    values, own = np.empty((_LINES, length), np.float32), np.empty((_LINES, length), np.uint8)
    parabolas = np.empty((3, length + 3))
    for outer in range(squares.shape[0]):
        for first in range(0, squares.shape[2], _LINES):
            count = min(_LINES, squares.shape[2] - first)
            for i in range(length):
                for line in range(count):
                    values[line, i], own[line, i] = squares[outer, i, first + line], labels[outer, i, first + line]
            for line in range(count):
                start = 0
                for stop in range(1, length + 1):
                    if stop == length or own[line, stop] != own[line, start]:
                        if own[line, start]:
                            _lower_run(values, line, start, stop, weight, parabolas)
                        start = stop
            for i in range(length):
                for line in range(count):
                    squares[outer, i, first + line] = values[line, i]


@inner_kernel
def _lower_run(values: np.ndarray, line: int, start: int, stop: int, weight: float, parabolas: np.ndarray) -> None:
    """Replace a run of one label with the lower envelope of the parabolas on its values, and on 0 beyond its ends.

    The rows of `parabolas` hold the place and height of each parabola in the envelope, and from where it is lowest.
    """
    count, begins = 0, 0.0
    for i in range(max(start - 1, 0), min(stop + 1, values.shape[1])):
        value = values[line, i] if start <= i < stop else 0.0
        if value > 1e37:
            continue
        height = value + weight * i * i
        while count > 0:
            begins = (height - parabolas[1, count - 1]) / (2 * weight * (i - parabolas[0, count - 1]))
            if begins > parabolas[2, count - 1]:
                break
            count -= 1
        parabolas[0, count], parabolas[1, count], parabolas[2, count] = i, height, begins if count > 0 else -1.0
        count += 1
    parabolas[2, count], lowest = stop, 0
    for i in range(start, stop if count > 0 else start):
        while parabolas[2, lowest + 1] < i:
            lowest += 1
        values[line, i] = parabolas[1, lowest] + weight * i * (i - 2 * parabolas[0, lowest])
