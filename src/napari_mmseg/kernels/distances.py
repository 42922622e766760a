"""The Euclidean distance transform, after Felzenszwalb and Huttenlocher (2012).

SciPy's takes several times the time and memory, since it finds the coordinates of each nearest pixel first.
"""

from collections.abc import Sequence

import numpy as np

from napari_mmseg.kernels.compiled import exact_kernel


def depth_in(region: np.ndarray, steps: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return each pixel's float32 distance from the nearest one outside a 2-D or 3-D region.

    `steps` is the pixel size per axis. The edge of the array is not outside, so a full region has an infinite depth.
    """
    finest = float(np.min(steps))  # In this unit, the squares are whole numbers if the pixels are square.
    squares = np.where(region, np.float32(np.inf), np.float32(0)).copy(order="C")
    for axis, step in enumerate(steps):
        length, n_after = squares.shape[axis], int(np.prod(squares.shape[axis + 1 :]))
        _add_axis(squares.reshape(-1, length, n_after), (float(step) / finest) ** 2)
    np.sqrt(squares, out=squares)
    squares *= finest
    return squares


@exact_kernel
def _add_axis(squares: np.ndarray, weight: float) -> None:
    """Replace each line along the middle axis with the lower envelope of the parabolas that stand on its values."""
    length = squares.shape[1]
    places, heights, starts = np.empty(length), np.empty(length), np.empty(length + 1)
    for outer in range(squares.shape[0]):
        for inner in range(squares.shape[2]):
            line, count, start = squares[outer, :, inner], 0, -np.inf
            for i in range(length):
                # Within a run of zeros, only the two ends can be nearest to anything else.
                is_buried = 0 < i < length - 1 and line[i - 1] == 0 and line[i] == 0 and line[i + 1] == 0
                if line[i] == np.inf or is_buried:
                    continue
                height = line[i] + weight * i * i
                while count > 0:
                    start = (height - heights[count - 1]) / (2 * weight * (i - places[count - 1]))
                    if start > starts[count - 1]:
                        break
                    count -= 1
                places[count], heights[count], starts[count] = i, height, start if count > 0 else -np.inf
                count += 1
            starts[count], lowest = np.inf, 0
            for i in range(length if count > 0 else 0):
                while starts[lowest + 1] < i:
                    lowest += 1
                if line[i] > 0:
                    line[i] = heights[lowest] + weight * i * (i - 2 * places[lowest])
