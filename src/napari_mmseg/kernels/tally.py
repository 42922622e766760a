"""Passes over a byte label image that NumPy would first widen to eight bytes a pixel."""

import numpy as np

from napari_mmseg.kernels.compiled import exact_kernel

_PIECE = 1 << 16
_WAYS = 4  # sums per label, so that a run of one label does not wait on a single sum


def relabel(labels: np.ndarray, lookup: np.ndarray) -> np.ndarray:
    """Return `lookup[labels]` as uint8."""
    relabelled = np.empty(labels.shape, np.uint8)
    _look_up(labels.ravel(), lookup.astype(np.uint8), relabelled.ravel())
    return relabelled


def tally(labels: np.ndarray, values: np.ndarray, n_labels: int) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each label from 0, its number of pixels and the sum of their values."""
    pixels, sums = np.zeros((2, _WAYS, n_labels))
    labels, values = labels.ravel(), values.ravel()
    for start in range(0, labels.size, _PIECE):
        piece = slice(start, start + _PIECE)
        _add_up(labels[piece], values[piece].astype(np.float64), pixels, sums)
    return pixels.sum(axis=0), sums.sum(axis=0)


@exact_kernel
def _look_up(labels: np.ndarray, lookup: np.ndarray, out: np.ndarray) -> None:
    for n in range(labels.size):
        out[n] = lookup[labels[n]]


@exact_kernel
def _add_up(labels: np.ndarray, values: np.ndarray, pixels: np.ndarray, sums: np.ndarray) -> None:
    for n in range(labels.size):
        pixels[n % _WAYS, labels[n]] += 1
        sums[n % _WAYS, labels[n]] += values[n]
