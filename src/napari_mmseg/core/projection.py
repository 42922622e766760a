"""Planes reduced to features: centred, scaled and in float32, so that units and offset do not matter."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import DTypeLike

from napari_mmseg.core.limits import MAX_FEATURES
from napari_mmseg.core.mahalanobis import whitening_of
from napari_mmseg.core.moments import deviations
from napari_mmseg.core.sites.grid import Grid

_SHOWN_AXES = 3
_PIECE = 1 << 16  # values converted at a time, so that the copies stay in the cache
_FAR = 1e6  # features are clipped here, so that their squares stay far from float32's limit
_NULL = 1e-8  # a direction with less than this share of the largest variance is rounding error
_FEW_FEATURES = 4
_MINOR = 0.01  # beyond the first few, axes with less than this share of the variance that is not noise are dropped
_CLEANEST = 0.01  # no axis counts as having less noise than this share of its variance


@dataclass(frozen=True, eq=False)
class Projection:
    """features = matrix @ (planes − offset), the P planes being the channels or what a feature set makes of them."""

    offset: Annotated[np.ndarray, "P"]
    matrix: Annotated[np.ndarray, "F P"]


def standardising(values: np.ndarray) -> Projection:
    """Principal axes of the standardised (P, N) values, without those along which nothing varies."""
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


def balancing(values: np.ndarray, differences: np.ndarray, errors: np.ndarray) -> Projection:
    """The main axes of (P, N) values, scaled by how much neighbours differ along them, to a total variance of 1.

    So a channel counts by the structure that it shows, whatever its units, and a noisy one counts little. A minor
    axis is dropped if no value strays along it by more than the (P,) `errors`.
    """
    standard = standardising(values)
    matrix, points = standard.matrix, project_points(values, standard)
    variances = points.var(axis=1)
    if not variances.any():
        return standard
    steps = matrix @ differences
    structure = np.maximum(variances - np.square(steps).sum(axis=1) / max(2 * steps.shape[1], 1), 0)[:MAX_FEATURES]
    kept = (structure > _MINOR * structure.sum()) | (np.arange(len(structure)) < _FEW_FEATURES)
    kept[1:] &= (np.abs(points).max(axis=1) > np.linalg.norm(matrix * errors, axis=1))[1:MAX_FEATURES]
    matrix, points, steps = (rows[:MAX_FEATURES][kept] for rows in (matrix, points, steps))
    covariance = points @ points.T / points.shape[1]
    noise = steps @ steps.T / max(2 * steps.shape[1], 1) + _CLEANEST * covariance
    whitening = whitening_of(noise)
    variances, axes = np.linalg.eigh(whitening @ covariance @ whitening.T)
    return Projection(standard.offset, oriented(axes.T[::-1] @ whitening @ matrix) / np.sqrt(variances.sum()))


def oriented(axes: np.ndarray) -> np.ndarray:
    """Rows signed to rise with overall brightness, since an eigenvector's sign is arbitrary."""
    return axes * np.where(axes.sum(axis=1) < 0, -1, 1)[:, None]


def leading_maps(name: str, features: np.ndarray) -> dict[str, np.ndarray]:
    """The first few of (F, ...) features, numbered from 1."""
    return {f"{name} {number}": plane for number, plane in enumerate(features[:_SHOWN_AXES], 1)}


def project_points(values: np.ndarray, projection: Projection, dtype: DTypeLike = np.float64) -> np.ndarray:
    """(P, N) values to (F, N) features."""
    centred, matrix = np.subtract(values, projection.offset[:, None], dtype=dtype), projection.matrix.astype(dtype)
    features = matrix * centred if len(values) == 1 else matrix @ centred
    return np.clip(features, -_FAR, _FAR, out=features)


def project(planes: np.ndarray, projection: Projection, grid: Grid) -> np.ndarray:
    """(P, *shape) planes to the grid's flat features, 0 outside."""
    if len(planes) != len(projection.offset):
        raise ValueError("The model is damaged: its features do not match its channels.")
    features = grid.planes(len(projection.matrix))
    shaped, inside = grid.shaped(features), grid.shaped(grid.inside).view(bool)
    axis = int(np.argmax(np.array(grid.shape) > 1))
    step = max(1, _PIECE * grid.shape[axis] // planes.size)
    is_whole, dtype = grid.n_sites == inside.size, np.promote_types(planes.dtype, np.float32)
    for start in range(0, grid.shape[axis], step):
        piece: tuple[Any, ...] = (..., slice(start, start + step), *[slice(None)] * (len(grid.shape) - axis - 1))
        with np.errstate(invalid="ignore", over="ignore"):  # of the values that are left out
            values = project_points(planes[piece].reshape(len(planes), -1), projection, dtype)
        np.copyto(shaped[piece], values.reshape(shaped[piece].shape), "same_kind", is_whole or inside[piece])
    return features
