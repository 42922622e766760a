"""Cut-off windows: the colours around a pixel, reduced by PCA."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_mmseg.features.intensity import oriented
from napari_mmseg.model import Projection

_DIMENSIONS = 8
_NULL = 1e-8  # a direction with less than this share of the largest variance is rounding error
_PIECE = 1 << 13  # windows copied at a time


class Windows:
    """5 × 5 pixels of a picture or 3 × 3 × 3 voxels of a volume, mirrored at the border."""

    def __init__(self, colours: np.ndarray, is_volume: bool) -> None:
        """`colours` is (planes, Z, Y, X)."""
        size = (3, 3, 3) if is_volume else (1, 5, 5)
        padded = np.pad(np.moveaxis(colours, 0, -1), [(side // 2,) for side in (*size, 1)], mode="symmetric")
        self._shape = colours.shape[1:]
        self._view = sliding_window_view(np.ascontiguousarray(padded), (*size, len(colours)))[:, :, :, 0]

    def at(self, pixels: np.ndarray) -> np.ndarray:
        """(pixels, values) at flat indices."""
        return self._view[np.unravel_index(pixels, self._shape)].reshape(len(pixels), self._view[0, 0, 0].size)

    def projected(self, pixels: np.ndarray, projection: Projection) -> np.ndarray:
        """(F, pixels) at flat indices."""
        if len(projection.offset) != self._view[0, 0, 0].size:
            raise ValueError("A byy model fits either pictures or volumes, and this one was fitted on the other kind.")
        offset, matrix = projection.offset.astype(np.float32), projection.matrix.astype(np.float32)
        pieces = (pixels[start : start + _PIECE] for start in range(0, len(pixels), _PIECE))
        return np.hstack([matrix @ (self.at(piece) - offset).T for piece in pieces])


def principal_axes(windows: np.ndarray) -> Projection:
    """The leading directions of (N, P) sample windows. They are not whitened, so they keep the unit of ΔE."""
    offset = windows.mean(axis=0, dtype=np.float64)
    centred = windows - offset
    variances, axes = np.linalg.eigh(centred.T @ centred)
    count = np.clip(np.count_nonzero(variances > _NULL * variances[-1]), 1, _DIMENSIONS)
    return Projection(offset, oriented(axes.T[::-1][:count]))
