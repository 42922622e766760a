"""Planes reduced to features: centred, scaled and in float32, so that units and offset do not matter."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import DTypeLike

from napari_mmseg.core.moments import deviations
from napari_mmseg.core.sites.grid import Grid

_SHOWN_AXES = 3
_PIECE = 1 << 16  # values converted at a time, so that the copies stay in the cache
_FAR = 1e6  # features are clipped here, so that their squares stay far from float32's limit
_NULL = 1e-8  # a direction with less than this share of the largest variance is rounding error


@dataclass(frozen=True, eq=False)
class Projection:
    """features = matrix @ (planes − offset), the P planes being the channels or what a feature set makes of them."""

    offset: Annotated[np.ndarray, "P"]
    matrix: Annotated[np.ndarray, "F P"]

    def leading(self, count: int) -> "Projection":
        """Return the projection on the first `count` features."""
        return Projection(self.offset, self.matrix[:count])

    def inverse(self) -> np.ndarray:
        """Return the (P, F) matrix that turns a change of the features into the least change of the planes."""
        # Dividing out each plane's unit first keeps planes of very different sizes from spoiling the inverse.
        units = np.abs(self.matrix).max(axis=0)
        units[units == 0] = 1
        return np.linalg.pinv(self.matrix / units) / units[:, None]


def standardising(values: np.ndarray) -> Projection:
    """Return the principal axes of the standardised (P, N) values, without those along which nothing varies."""
    values = values.astype(np.float64)
    offset = values[:, 0] + (values - values[:, :1]).mean(axis=1)
    centred = values - offset[:, None]
    spread = deviations(centred, axis=1)
    if not spread.any():
        return Projection(offset, np.full((1, len(values)), 1 / len(values)))
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    centred *= scale[:, None]
    variances, axes = np.linalg.eigh(centred @ centred.T)
    return Projection(offset, oriented(axes[:, variances > _NULL * variances[-1]].T[::-1]) * scale)


def oriented(axes: np.ndarray) -> np.ndarray:
    """Sign each row so that it rises with the overall brightness, since an eigenvector's sign is arbitrary."""
    return axes * np.where(axes.sum(axis=1) < 0, -1, 1)[:, None]


def leading_maps(name: str, features: np.ndarray) -> dict[str, np.ndarray]:
    """Name the first few of (F, ...) features, with numbers from 1."""
    return {f"{name} {number}": plane for number, plane in enumerate(features[:_SHOWN_AXES], 1)}


def project_points(values: np.ndarray, projection: Projection, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Turn (P, N) values into (F, N) features."""
    centred, matrix = np.subtract(values, projection.offset[:, None], dtype=dtype), projection.matrix.astype(dtype)
    features = matrix * centred if len(values) == 1 else matrix @ centred
    return np.clip(features, -_FAR, _FAR, out=features)


def project(planes: np.ndarray, projection: Projection, grid: Grid) -> np.ndarray:
    """Turn (P, *shape) planes into the grid's flat features, which are 0 outside the mask."""
    if len(planes) != len(projection.offset):
        raise ValueError("The model is damaged: its features do not match its channels.")
    features = grid.planes(len(projection.matrix))
    shaped, inside = grid.shaped(features), grid.shaped(grid.inside).view(bool)
    axis = int(np.argmax(np.array(grid.shape) > 1))
    step = max(1, _PIECE * grid.shape[axis] // planes.size)
    is_whole, dtype = grid.n_sites == inside.size, np.promote_types(planes.dtype, np.float32)
    for start in range(0, grid.shape[axis], step):
        piece: tuple[Any, ...] = (..., slice(start, start + step), *[slice(None)] * (len(grid.shape) - axis - 1))
        with np.errstate(invalid="ignore", over="ignore"):  # Pixels outside the mask may be NaN or infinite.
            values = project_points(planes[piece].reshape(len(planes), -1), projection, dtype)
        np.copyto(shaped[piece], values.reshape(shaped[piece].shape), "same_kind", is_whole or inside[piece])
    return features
