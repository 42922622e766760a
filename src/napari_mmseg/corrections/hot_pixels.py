"""Hot and dead pixels. They are dropped from the sample so that no class forms around them, but they are labelled."""

import numpy as np

from napari_mmseg.core.sites.grid import Grid

_TAIL = 0.05  # the share of the pixels at each end that does not count towards the usual range


def find_hot_pixels(grid: Grid, values: np.ndarray) -> np.ndarray:
    """Return a flat mask of the sites whose (C, sites) values are far outside the usual range, and stand alone.

    A site is far outside if it is half the range beyond it. It stands alone if at most one pixel that touches it is
    even a quarter beyond.
    """
    inside = grid.inside.view(bool)
    some = values[:, grid.subsample(inside, (1 << 18) // len(values))]
    low, high = np.quantile(some, [_TAIL, 1 - _TAIL], axis=1, keepdims=True)

    def beyond(margin: np.ndarray) -> np.ndarray:
        return ((values < low - margin) | (values > high + margin)).any(axis=0) & inside

    hot = beyond((high - low) / 2)
    if not hot.any():
        return hot
    # A sum over three pixels along each axis in turn counts the pixel itself and all that touch it.
    counts = grid.shaped(beyond((high - low) / 4)).astype(np.uint8)
    for axis in grid.axes:
        along = np.moveaxis(counts, axis, 0)
        before = along.copy()
        along[1:] += before[:-1]
        along[:-1] += before[1:]
    grid.shaped(hot)[counts > 2] = False
    return hot
