"""Uneven light, as one smooth field over the image."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.polynomial import legendre

GAIN_RANGE = (0.25, 4.0)


@dataclass(frozen=True, eq=False)
class Shading:
    """seen = even + field × (direction + gain × (even − pivot)), which covers added glow and uneven exposure alike.

    The field is a polynomial in coordinates that run from −1 to 1 along each spatial axis, so it fits any size.
    """

    coefficients: Annotated[np.ndarray, "D..."]  # Legendre, one array axis per spatial axis
    direction: Annotated[np.ndarray, "C"]
    gain: float
    pivot: Annotated[np.ndarray, "C"]  # the offset of the features

    def field(self, positions: Sequence[np.ndarray]) -> np.ndarray:
        """float32, at an image's `positions`, to whose shape it broadcasts."""
        field = self.coefficients.astype(np.float32)
        field = field.reshape(*field.shape, *[1] * positions[0].ndim)
        for along in positions:
            table = np.moveaxis(legendre.legvander(along, len(field) - 1), -1, 0)
            field = np.einsum("k...,k...->...", field, np.ascontiguousarray(table, np.float32))
        return field

    def brightness(self, positions: Sequence[np.ndarray]) -> np.ndarray:
        """What it adds to the mean of the channels, at the pivot."""
        return self.field(positions) * np.float32(self.direction.mean())

    def remove(self, channels: np.ndarray, field: np.ndarray) -> None:
        """In place, on floats."""
        pivot = self.pivot.reshape(-1, *[1] * field.ndim)
        channels -= pivot
        self._remove(channels, field, self.direction)
        channels += pivot

    def remove_from_features(self, features: np.ndarray, field: np.ndarray, projection: np.ndarray) -> None:
        self._remove(features, field, projection @ self.direction)

    def _remove(self, planes: np.ndarray, field: np.ndarray, direction: np.ndarray) -> None:
        exposure = np.clip(1 + np.float32(self.gain) * field, *GAIN_RANGE) if self.gain else None
        for plane, amount in zip(planes, direction, strict=True):
            plane -= plane.dtype.type(amount) * field
            if exposure is not None:
                plane /= exposure


def powers(n_axes: int, degree: int) -> np.ndarray:
    """(terms, n_axes) for all terms up to a total degree, the constant aside."""
    return np.array([term for term in itertools.product(range(degree + 1), repeat=n_axes) if 0 < sum(term) <= degree])


def basis(points: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """(N, terms) at (n_axes, N) points."""
    tables = legendre.legvander(points, terms.max())
    return np.prod([table[:, orders] for table, orders in zip(tables, terms.T, strict=True)], axis=0)
