"""Where a layer's pixels lie in the viewer, and how to put other arrays on top of them."""

from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer


def full_data(layer: Layer) -> Any:
    """The finest level, still lazy if it was."""
    data = layer.data[0] if layer.multiscale else layer.data
    if isinstance(data, np.ndarray):
        return data
    # Indexing Zarr or HDF5 would read it.
    return (
        data if isinstance(data, da.Array) else da.from_array(data, getattr(data, "chunks", None) or "auto", name=False)
    )


def grid_shape(layer: Layer) -> tuple[int, ...]:
    """Without the colour axis of an RGB layer."""
    return tuple(int(size) for size in layer.level_shapes[0])


def to_world(layer: Layer, ndim: int | None = None) -> np.ndarray:
    """The whole transform as a homogeneous matrix, with unit axes in front up to `ndim`."""
    origin = np.array(layer.data_to_world(np.zeros(layer.ndim)))
    matrix = np.eye(layer.ndim + 1)
    matrix[:-1, :-1] = np.array([layer.data_to_world(step) - origin for step in np.eye(layer.ndim)]).T
    matrix[:-1, -1] = origin
    return _with_size(matrix, (ndim or layer.ndim) + 1)


def pixel_size(layer: Layer, axes: list[int]) -> tuple[tuple[float, ...], str | None]:
    """The step along each of these axes, and the one unit that they are given in."""
    steps = np.linalg.norm(to_world(layer)[:-1, :-1], axis=0)
    unit = layer.units[axes[-1]]
    if unit.dimensionless or any(layer.units[axis].dimensionality != unit.dimensionality for axis in axes):
        factors = [1.0] * len(axes)
    else:
        factors = [(1 * layer.units[axis]).to(unit).magnitude for axis in axes]
    # Rounding drops the error of the subtraction in `to_world`.
    spacing = tuple(float(f"{steps[axis] * factor:.9g}") for axis, factor in zip(axes, factors, strict=True))
    return spacing, None if str(unit) in ("pixel", "dimensionless") else f"{unit:~}".replace("μ", "µ")


def visible_region(layer: Layer, viewer: ViewerModel) -> tuple[slice, ...]:
    """What is on screen: a range along the displayed axes, and the current slice along the others."""
    shape, skipped = grid_shape(layer), viewer.dims.ndim - layer.ndim
    corners = np.array(layer.corner_pixels) + np.array([[0], [1]])
    corners = np.ceil(corners * layer.downsample_factors[layer.data_level]).astype(int)
    here = np.rint(layer.world_to_data(viewer.dims.point)).astype(int)
    region = []
    for axis, size in enumerate(shape):
        if axis + skipped not in viewer.dims.displayed:
            start, stop = here[axis], here[axis] + 1
        else:
            start, stop = corners[:, axis] if viewer.dims.ndisplay == 2 else (0, size)
        start = min(max(int(start), 0), size - 1)
        region.append(slice(start, min(max(int(stop), start + 1), size)))
    return tuple(region)


@dataclass(frozen=True, eq=False)
class Placement:
    """Puts arrays without a channel axis over a region of a layer."""

    transform: dict[str, Any]  # a layer's keyword arguments
    channel_axis: int | None
    n_channels: int

    @classmethod
    def over(cls, layer: Layer, start: list[int], channel_axis: int | None) -> "Placement":
        shear = np.array(layer.shear)
        if shear.ndim == 1:
            shear = np.eye(layer.ndim)
            shear[np.triu_indices(layer.ndim, 1)] = layer.shear
        transform = {
            "scale": np.array(layer.scale),
            "translate": layer.affine.inverse(layer.data_to_world(start)) if any(start) else np.array(layer.translate),
            "rotate": np.array(layer.rotate),
            "shear": shear,
            "affine": np.array(layer.affine.affine_matrix),
            "units": tuple(layer.units),
            "axis_labels": tuple(layer.axis_labels),
        }
        return cls(transform, channel_axis, 1 if channel_axis is None else grid_shape(layer)[channel_axis])

    def spread(self, array: Any, per_class: bool = False) -> Any:
        """napari aligns axes from the last, so an inner channel axis is put back, as a view that repeats the array."""
        if self.channel_axis is None or self._drops_first(per_class):
            return array
        axis = self.channel_axis + per_class
        shape = (*array.shape[:axis], self.n_channels, *array.shape[axis:])
        if not isinstance(array, np.ndarray):
            return np.broadcast_to(np.expand_dims(array, axis), shape)
        # Unlike a broadcast, this can be painted on.
        return np.lib.stride_tricks.as_strided(array, shape, (*array.strides[:axis], 0, *array.strides[axis:]))

    def gathered(self, spread: np.ndarray) -> np.ndarray:
        """The inverse of `spread`."""
        return np.moveaxis(spread, self.channel_axis, 0)[0] if self.channel_axis else spread

    def keywords(self, per_class: bool = False) -> dict[str, Any]:
        change = 1 if per_class else -self._drops_first(per_class)
        fillers = {"scale": 1.0, "translate": 0.0, "units": "pixel", "axis_labels": "class"}
        return {
            name: _with_size(value, len(value) + change)
            if name not in fillers
            else (fillers[name], *value)[1 - change :]
            for name, value in self.transform.items()
        }

    def matches(self, other: "Placement", but: str = "") -> bool:
        same = all(
            name == but or np.array_equal(value, other.transform[name]) for name, value in self.transform.items()
        )
        return same and (self.channel_axis, self.n_channels) == (other.channel_axis, other.n_channels)

    def _drops_first(self, per_class: bool) -> bool:
        return self.channel_axis == 0 and not per_class


def _with_size(matrix: np.ndarray, size: int) -> np.ndarray:
    """The last rows and columns, with more of the identity in front if need be."""
    resized, kept = np.eye(size), min(size, len(matrix))
    resized[-kept:, -kept:] = matrix[-kept:, -kept:]
    return resized
