"""Walk a NumPy or dask array in the order that a file stores it, with little of it in memory at a time."""

import math
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import numpy as np

from napari_mmseg.core.heap import release_free_memory
from napari_mmseg.core.limits import memory_limit
from napari_mmseg.core.regions import Region, cover

Report = Callable[[float], None]  # A writer calls it with the fraction that it has done.
Fractions = Generator[float, None, None]

_SLAB_BYTES = 2**27


def unreported(fraction: float) -> None:
    """Stand in for a `Report` that nobody listens to."""


def slab_bytes() -> int:
    """Return how much of an array is read at a time. With the chunks that it is cut from, it takes four times that."""
    return min(_SLAB_BYTES, memory_limit() // 32)


def planes(array: Any, report: Report, ndim: int = 2) -> Iterator[np.ndarray]:
    """Yield the parts that span the last `ndim` axes, in order."""
    outer, inner = array.shape[: array.ndim - ndim], array.shape[array.ndim - ndim :]
    done, most = 0, slab_bytes() // (math.prod(inner) * array.dtype.itemsize)
    for region in _slabs(outer, most):
        for plane in np.asarray(array[region]).reshape(-1, *inner):
            report(done / math.prod(outer))
            done += 1
            yield plane


def squares(array: Any, side: int, report: Report, ndim: int = 2) -> Iterator[np.ndarray]:
    """Yield the tiles of each plane, row by row. With an `ndim` of 3, a plane has colours as its last axis."""
    height, width = array.shape[array.ndim - ndim :][:2]
    pixel_bytes = array.dtype.itemsize * (array.shape[-1] if ndim == 3 else 1)
    length = side * max(slab_bytes() // (side * side * pixel_bytes), 1)
    bands = [
        (index, band) for index in np.ndindex(array.shape[:-ndim]) for band in cover((height, width), (side, length))
    ]
    for done, (index, band) in enumerate(bands):
        report(done / len(bands))
        values = np.asarray(array[(*index, *band)])
        yield from (values[:, left : left + side] for left in range(0, values.shape[1], side))


def reported(write: Callable[[Report], object]) -> Fractions:
    """Run a writer, and yield the fractions that it reports. Closing this ends the writer at its next report.

    The writer runs on a thread of its own, since a library that pulls planes from an iterator cannot yield.
    """
    fractions: SimpleQueue[float | None] = SimpleQueue()
    closed, last = threading.Event(), -1.0

    def report(fraction: float) -> None:
        nonlocal last
        if closed.is_set():
            raise CancelledError
        if fraction - last >= 0.001:
            fractions.put(last := fraction)

    release_free_memory()
    with ThreadPoolExecutor(1, "mmseg writer") as pool:
        writing = pool.submit(write, report)
        writing.add_done_callback(lambda _: fractions.put(None))
        try:
            yield from iter(fractions.get, None)
        finally:
            closed.set()
    writing.result()


def _slabs(shape: Sequence[int], most: int) -> list[Region]:
    """Cover an array, in the order of its storage, with regions of at most `most` elements, or else of one."""
    piece = []
    for size in reversed(shape):
        piece.append(min(max(most, 1), size))
        most //= size
    return cover(shape, piece[::-1])
