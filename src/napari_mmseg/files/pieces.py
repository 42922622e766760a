"""Walk a NumPy or dask array in the order that a file stores it, with little of it in memory at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

_SLAB_BYTES = 2**28


def planes(array: Any) -> Iterator[np.ndarray]:
    """The planes of the last two axes, in order."""
    if array.ndim == 2:
        array = array[None]
    depth = max(1, _SLAB_BYTES // (array.shape[-2] * array.shape[-1] * array.dtype.itemsize))
    for index in np.ndindex(array.shape[:-3]):
        for start in range(0, array.shape[-3], depth):
            yield from np.asarray(array[(*index, slice(start, start + depth))])


def squares(array: Any, side: int) -> Iterator[np.ndarray]:
    """The tiles of each plane, row by row."""
    for index in np.ndindex(array.shape[:-2]):
        for top in range(0, array.shape[-2], side):
            band = np.asarray(array[(*index, slice(top, top + side))])
            yield from (band[:, left : left + side] for left in range(0, band.shape[1], side))
