"""Filters that work along one axis at a time, on float32 arrays that are mirrored at their borders.

They agree with `scipy.ndimage`, and are several times faster, since their inner loops run along the last axis.
"""

import math
from collections.abc import Sequence

import numpy as np

from napari_mmseg.kernels.compiled import kernel

TRUNCATE = 3  # a Gaussian's radius, in σ
_RUN = 2048  # values that stay in the cache while every tap is added


def gaussian(values: np.ndarray, sigmas: Sequence[float] | np.ndarray) -> np.ndarray:
    """Blur with a Gaussian whose σ is given in pixels for each axis."""
    for axis, sigma in enumerate(sigmas):
        if radius := int(TRUNCATE * sigma + 0.5):
            weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
            values = _along(values, axis, weights / weights.sum())
    return values


def derivative(values: np.ndarray, axis: int, step: float) -> np.ndarray:
    """Return the central differences along an axis whose pixels are `step` apart."""
    return _along(values, axis, np.array([-0.5, 0, 0.5]) / step)


def dilation(values: np.ndarray, radii: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return the maximum over a box around each pixel."""
    for axis, radius in enumerate(radii):
        if radius:
            values = _along(values, axis, np.ones(2 * radius + 1), takes_maximum=True)
    return values


def erosion(values: np.ndarray, radii: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return the minimum over a box around each pixel."""
    return -dilation(-values, radii)


def _along(values: np.ndarray, axis: int, weights: np.ndarray, takes_maximum: bool = False) -> np.ndarray:
    length = values.shape[axis]
    lines = np.ascontiguousarray(values, np.float32).reshape(math.prod(values.shape[:axis]), length, -1)
    sources, out = np.pad(np.arange(length), len(weights) // 2, mode="symmetric"), np.empty_like(lines)
    slide = _slide_across_rows if lines.shape[2] > 1 else _slide_in_rows
    slide(lines, sources, weights.astype(np.float32), takes_maximum, out)
    return out.reshape(values.shape)


@kernel
def _tap(out: np.ndarray, source: np.ndarray, weight: float, takes_maximum: bool) -> None:
    if takes_maximum:
        for n in range(len(out)):
            out[n] = max(out[n], source[n])
    else:
        for n in range(len(out)):
            out[n] += weight * source[n]


@kernel
def _slide_across_rows(
    lines: np.ndarray, sources: np.ndarray, weights: np.ndarray, takes_maximum: bool, out: np.ndarray
) -> None:
    for outer in range(lines.shape[0]):
        for start in range(0, lines.shape[2], _RUN):
            for at in range(lines.shape[1]):
                run = out[outer, at, start : start + _RUN]
                run[:] = -3e38 if takes_maximum else 0
                for tap, weight in enumerate(weights):
                    _tap(run, lines[outer, sources[at + tap], start : start + _RUN], weight, takes_maximum)


@kernel
def _slide_in_rows(
    lines: np.ndarray, sources: np.ndarray, weights: np.ndarray, takes_maximum: bool, out: np.ndarray
) -> None:
    rows, padded = out.reshape(lines.shape[:2]), np.empty(len(sources), np.float32)
    for outer in range(len(rows)):
        for at, source in enumerate(sources):
            padded[at] = lines[outer, source, 0]
        row = rows[outer]
        row[:] = -3e38 if takes_maximum else 0
        for tap, weight in enumerate(weights):
            _tap(row, padded[tap:], weight, takes_maximum)
