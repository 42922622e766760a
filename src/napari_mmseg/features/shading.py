"""Uneven light, as one smooth field over the image."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

GAIN_RANGE = (0.25, 4.0)


@dataclass(frozen=True, eq=False)
class Shading:
    """seen = even + field × (direction + gain × (even − pivot)), which covers added glow and uneven exposure alike.

    The field is a polynomial in coordinates that run from −1 to 1 along each spatial axis, so it fits any size.
    """

    coefficients: np.ndarray  # Legendre, one array axis per spatial axis
    direction: np.ndarray  # (C,)
    gain: float
    pivot: np.ndarray  # (C,) the offset of the features

    def field(self, positions: list[np.ndarray | None]) -> np.ndarray:
        """On the lattice of these coordinates, one array per image axis; None for an axis that is not spatial."""
        field = self.coefficients
        for along in positions:
            if along is not None:
                field = np.tensordot(field, legendre.legvander(along, len(field) - 1), (0, 1)).astype(np.float32)
        return field.reshape([1 if along is None else len(along) for along in positions])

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


def positions_of(
    shape: tuple[int, ...], axes: tuple[int, ...], region: tuple[slice, ...] | None = None
) -> list[np.ndarray | None]:
    """The coordinates of the pixels in a region of an image whose spatial axes are `axes`."""
    region = region or (slice(None),) * len(shape)
    return [
        ((np.arange(size) + 0.5) * 2 / size - 1)[part] if axis in axes else None
        for axis, (size, part) in enumerate(zip(shape, region, strict=True))
    ]


def powers(n_axes: int, degree: int) -> np.ndarray:
    """(terms, n_axes) for all terms up to a total degree, the constant aside."""
    return np.array([term for term in itertools.product(range(degree + 1), repeat=n_axes) if 0 < sum(term) <= degree])


def basis(points: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """(N, terms) at (n_axes, N) points."""
    tables = legendre.legvander(points, terms.max())
    return np.prod([table[:, orders] for table, orders in zip(tables, terms.T, strict=True)], axis=0)
