"""Filters that work along one axis at a time, on float32 arrays that are mirrored at their borders.

They agree with `scipy.ndimage`, and are many times faster. Given a region `within`, a filter returns only that region,
and computes no more than it needs for it.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from napari_mmseg.kernels.compiled import inner_kernel, kernel, map_on_threads
from napari_mmseg.kernels.fast_math import maximum
from napari_mmseg.kernels.lanes import WIDTH, Lanes, load, spread, store

TRUNCATE = 3  # a Gaussian's radius, in σ
_STRIP = 192  # A filter across rows takes about this many columns at a time, which keeps its taps in the cache.
_GROUP = 4 * WIDTH  # This many sums are kept in registers, so that no addition has to wait for the one before.
_LINE = 16  # This many values fill a cache line.
_TASK = 1 << 18  # A thread takes about this many values at a time.
_SUM, _MAXIMUM, _MINIMUM = range(3)

Sizes = Sequence[float] | np.ndarray
Within = tuple[slice, ...] | None


def gaussian_radii(sigmas: Sizes) -> np.ndarray:
    """Return how many pixels a Gaussian reaches along each axis."""
    return (TRUNCATE * np.asarray(sigmas) + 0.5).astype(int)


def gaussian(values: np.ndarray, sigmas: Sizes, within: Within = None, threads: int | None = 1) -> np.ndarray:
    """Blur with a Gaussian whose σ is given in pixels for each axis."""
    pairs = zip(gaussian_radii(sigmas), sigmas, strict=True)
    bells = [np.exp(-0.5 * (np.arange(-radius, radius + 1) / (sigma or 1)) ** 2) for radius, sigma in pairs]
    return _filtered(values, [bell / bell.sum() for bell in bells], _SUM, within, threads)


def derivative(values: np.ndarray, axis: int, step: float, threads: int | None = 1) -> np.ndarray:
    """Return the central differences along an axis whose pixels are `step` apart."""
    return _along(values, axis, np.array([-0.5, 0, 0.5]) / step, _SUM, slice(0, values.shape[axis]), threads)


def dilation(values: np.ndarray, radii: Sizes, within: Within = None, threads: int | None = 1) -> np.ndarray:
    """Return the maximum over a box around each pixel."""
    return _filtered(values, [np.ones(2 * int(radius) + 1) for radius in radii], _MAXIMUM, within, threads)


def erosion(values: np.ndarray, radii: Sizes, within: Within = None, threads: int | None = 1) -> np.ndarray:
    """Return the minimum over a box around each pixel."""
    return _filtered(values, [np.ones(2 * int(radius) + 1) for radius in radii], _MINIMUM, within, threads)


def _filtered(
    values: np.ndarray, weights: list[np.ndarray], operation: int, within: Within, threads: int | None
) -> np.ndarray:
    """Filter along each axis in turn. Each pass drops the margin that only it needed."""
    wanted = within or tuple(slice(0, size) for size in values.shape[: len(weights)])
    needed = [
        slice(max(part.start - len(taps) // 2, 0), part.stop + len(taps) // 2)
        for part, taps in zip(wanted, weights, strict=True)
    ]
    values = values[tuple(needed)]
    for axis, (part, read, taps) in enumerate(zip(wanted, needed, weights, strict=True)):
        if len(taps) > 1:
            kept = slice(part.start - read.start, part.stop - read.start)
            values = _along(values, axis, taps, operation, kept, threads)
    return values


def _along(
    values: np.ndarray, axis: int, weights: np.ndarray, operation: int, part: slice, threads: int | None
) -> np.ndarray:
    before, length, after = values.shape[:axis], values.shape[axis], values.shape[axis + 1 :]
    lines = np.ascontiguousarray(values, np.float32).reshape(math.prod(before), length, math.prod(after))
    unfolded = np.arange(part.start - len(weights) // 2, part.stop + len(weights) // 2) % (2 * length)
    sources = np.minimum(unfolded, 2 * length - 1 - unfolded)
    out = np.empty((len(lines), part.stop - part.start, lines.shape[2]), np.float32)
    n_columns = lines.shape[2]
    per_line = -(-n_columns // _STRIP)
    pitch = n_columns if n_columns < _LINE else -(-n_columns // (_LINE * per_line)) * _LINE
    n_strips, per_task = len(lines) * -(-n_columns // pitch), max(_TASK // (len(sources) * pitch), 1)
    slide = partial(_slide, lines, sources, weights.astype(np.float32), operation, pitch, out)
    map_on_threads(lambda first: slide(first, min(first + per_task, n_strips)), range(0, n_strips, per_task), threads)
    return out.reshape(*before, out.shape[1], *after)


@kernel
def _slide(
    lines: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    operation: int,
    pitch: int,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Filter the strips start to stop along the middle axis. `sources` has the index of each place on a mirrored line.

    A strip of `pitch` columns is first copied to one run of memory, where a tap is a fixed step whatever the axis.
    """
    _, n_places, n_columns = out.shape
    strip = np.zeros(len(sources) * pitch + _GROUP + _LINE, np.float32)
    strip = strip[-np.int64(strip.ctypes.data) % 64 // 4 :]
    results = np.empty(n_places * pitch + _GROUP, np.float32)
    flat_lines, flat_out, radius = lines.ravel(), out.ravel(), len(weights) // 2
    for number in range(start, stop):
        outer, within_line = divmod(number, -(-n_columns // pitch))
        column = within_line * pitch
        width = min(pitch, n_columns - column)
        read_at, write_at = outer * lines.shape[1] * n_columns + column, outer * n_places * n_columns + column
        if n_columns == 1:  # Between the mirrored ends, the sources are then one run.
            for place in range(radius):
                strip[place] = flat_lines[read_at + sources[place]]
                strip[radius + n_places + place] = flat_lines[read_at + sources[radius + n_places + place]]
            _copy(flat_lines, read_at + sources[radius], strip, radius, n_places)
        else:
            for place in range(len(sources)):
                _copy(flat_lines, read_at + sources[place] * n_columns, strip, place * pitch, width)
        _correlate(strip, pitch, weights, operation, results, n_places * pitch)
        if pitch == n_columns:
            _copy(results, 0, flat_out, write_at, n_places * pitch)
        else:
            for place in range(n_places):
                _copy(results, place * pitch, flat_out, write_at + place * n_columns, width)


@inner_kernel
def _copy(source: np.ndarray, start: int, target: np.ndarray, target_start: int, count: int) -> None:
    if count < WIDTH:
        for n in range(count):
            target[target_start + n] = source[start + n]
        return
    for n in range(0, count, WIDTH):
        at = min(n, count - WIDTH)  # The last vector overlaps the one before, so that it stays within the arrays.
        store(target, target_start + at, load(source, start + at))


@inner_kernel
def _correlate(strip: np.ndarray, step: int, weights: np.ndarray, operation: int, out: np.ndarray, count: int) -> None:
    # A minimum is minus the maximum of the negated values.
    sign = np.float32(-1 if operation == _MINIMUM else 1)
    for start in range(0, count, _GROUP):
        a = b = c = d = spread(0 if operation == _SUM else -3e38)
        for tap in range(len(weights)):
            at, weight = start + tap * step, sign * weights[tap]
            a = _tap(a, load(strip, at), weight, operation)
            b = _tap(b, load(strip, at + WIDTH), weight, operation)
            c = _tap(c, load(strip, at + 2 * WIDTH), weight, operation)
            d = _tap(d, load(strip, at + 3 * WIDTH), weight, operation)
        store(out, start, sign * a)
        store(out, start + WIDTH, sign * b)
        store(out, start + 2 * WIDTH, sign * c)
        store(out, start + 3 * WIDTH, sign * d)


@inner_kernel
def _tap(total: Lanes, values: Lanes, weight: float, operation: int) -> Lanes:
    return total + weight * values if operation == _SUM else maximum(total, weight * values)
