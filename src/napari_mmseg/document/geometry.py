"""Where a layer's pixels lie in the world, and how to put other arrays on top of them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from napari_mmseg.files.calibration import conversion, unit_symbol

Vector = tuple[float, ...]
Matrix = tuple[Vector, ...]


@dataclass(frozen=True)
class Transform:
    """The fields have the names and meanings of a napari layer's arguments."""

    scale: Vector
    translate: Vector
    rotate: Matrix
    shear: Matrix
    affine: Matrix
    units: tuple[str, ...]
    axis_labels: tuple[str, ...]

    @classmethod
    def of(cls, ndim: int, **given: Any) -> Self:
        """Make a transform from arrays or lists. The fields that are not given leave the pixels where they are."""
        plain: dict[str, Any] = {
            "scale": np.ones(ndim),
            "translate": np.zeros(ndim),
            "rotate": np.eye(ndim),
            "shear": np.eye(ndim),
            "affine": np.eye(ndim + 1),
            "units": ["pixel"] * ndim,
            "axis_labels": [str(axis) for axis in range(-ndim, 0)],
        }
        chosen = plain | given
        if any(np.shape(chosen[name]) != np.shape(plain[name]) for name in plain):
            raise ValueError(f"a transform does not have {ndim} axes")
        return cls(**{name: _as_tuples(np.asarray(value).tolist()) for name, value in chosen.items()})

    @property
    def ndim(self) -> int:
        return len(self.scale)

    def keywords(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to_world(self, ndim: int | None = None) -> np.ndarray:
        """Return the whole transform as a homogeneous matrix, with unit axes in front up to `ndim`."""
        own = np.eye(self.ndim + 1)
        own[:-1, :-1], own[:-1, -1] = self._linear(), self.translate
        return _with_size(np.array(self.affine) @ own, (ndim or self.ndim) + 1)

    def to_pixel(self, world: Sequence[float]) -> np.ndarray:
        """Return the index of the pixel nearest to a point, whose last coordinates are this layer's."""
        return np.rint(np.linalg.solve(self.to_world(), [*world[-self.ndim :], 1])[:-1]).astype(int)

    def pixel_size(self, axes: Sequence[int]) -> tuple[Vector, str | None]:
        """Return the step along each of these axes, and the one unit that they are given in."""
        steps = np.linalg.norm(self.to_world()[:-1, :-1], axis=0)[list(axes)]
        unit = unit_symbol(self.units[axes[-1]])
        factors = [conversion(unit_symbol(self.units[axis]), unit) for axis in axes]
        if None not in factors:
            steps = steps * np.array(factors)
        # Rounding drops the error of a rotation.
        return tuple(float(f"{step:.9g}") for step in steps), unit

    def starting_at(self, corner: Sequence[int]) -> Self:
        """Return the transform of a crop whose first pixel is `corner`."""
        return replace(self, translate=tuple((self.translate + self._linear() @ corner).tolist()))

    def with_ndim(self, ndim: int) -> "Transform":
        """Return the transform without its first axis, with an axis of classes in front, or as it is."""
        fillers = {"scale": 1.0, "translate": 0.0, "units": "pixel", "axis_labels": "class"}
        change = ndim - self.ndim
        resized = {
            name: (fillers[name], *value)[-ndim:] if name in fillers else _with_size(value, len(value) + change)
            for name, value in self.keywords().items()
        }
        return Transform.of(ndim, **resized)

    def _linear(self) -> np.ndarray:
        return np.array(self.rotate) @ np.array(self.shear) @ np.diag(self.scale)


@dataclass(frozen=True)
class Placement:
    """Puts arrays without a channel axis over a region of a layer."""

    transform: Transform  # of the region, with the layer's channel axis
    channel_axis: int | None
    n_channels: int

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

    def spread_transform(self, per_class: bool = False) -> Transform:
        """Return the transform of an array that `spread` returned."""
        return self.transform.with_ndim(self.transform.ndim + per_class - self._drops_first(per_class))

    def _drops_first(self, per_class: bool) -> bool:
        return self.channel_axis == 0 and not per_class


def _as_tuples(values: Any) -> Any:
    return tuple(map(_as_tuples, values)) if isinstance(values, list) else values


def _with_size(matrix: Any, size: int) -> np.ndarray:
    """The last rows and columns, with more of the identity in front if need be."""
    resized, kept = np.eye(size), min(size, len(matrix))
    resized[-kept:, -kept:] = np.asarray(matrix)[-kept:, -kept:]
    return resized
