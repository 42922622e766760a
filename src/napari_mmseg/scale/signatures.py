"""Sort the spots of an image, 4 pixels on a side, into kinds by their brightness, colour and roughness."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_mmseg.image import Image

SPOT_SIDE = 4
NO_KIND = -1

_DIRECTIONS = 3
_LEVELS = 2**12  # of one measure; there are five in a kind


@dataclass(frozen=True, eq=False)
class Spots:
    means: np.ndarray  # (C, *grid)
    variances: np.ndarray  # (C, *grid)
    whole: np.ndarray  # grid; true where every pixel is inside


def spot_shape(shape: Sequence[int], time_axis: int | None) -> tuple[int, ...]:
    return tuple(1 if axis == time_axis or size < SPOT_SIDE else SPOT_SIDE for axis, size in enumerate(shape))


def spots_of(image: Image, spot: Sequence[int]) -> Spots:
    """Pixels past the last whole spot are left out."""
    size = np.prod(spot)
    # Less one of its own values, an image with a large offset keeps its digits in float32.
    first: Any = np.unravel_index(image.inside.argmax(), image.shape)
    offset = image.channels[:, *first]
    offset = np.nan_to_num(offset.astype(np.float64), posinf=0, neginf=0).reshape(-1, *(1 for _ in spot))
    exact = np.promote_types(image.channels.dtype, np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        values = np.subtract(image.channels, offset.astype(exact), dtype=exact)
        means = sum_boxes(values, spot).astype(np.float64) / size
        variances = np.maximum(sum_boxes(np.square(values, out=values), spot) / size - means**2, 0)
    whole = (sum_boxes(image.inside.view(np.uint8), spot) == size) & np.isfinite(variances).all(axis=0)
    return Spots(means + offset, variances, whole)


def sum_boxes(values: np.ndarray, box: Sequence[int]) -> np.ndarray:
    """Over the last axes. Strided additions are several times faster than a sum over short axes."""
    for axis, side in enumerate(box, values.ndim - len(box)):
        before, stop = (slice(None),) * axis, values.shape[axis] // side * side
        total = values[*before, 0:stop:side].copy()
        for start in range(1, side):
            total += values[*before, start:stop:side]
        values = total
    return values


@dataclass(frozen=True, eq=False)
class Sorter:
    """Steps are about as wide as the noise near the usual values, and wider far from them."""

    centre: np.ndarray  # (C,)
    noise: np.ndarray  # (C,)
    directions: np.ndarray  # (D, C) orthonormal
    steps: np.ndarray  # (D,) in units of the noise

    @classmethod
    def suited_to(cls, samples: Sequence[Spots], n_channels: int) -> "Sorter":
        means = variances = np.zeros((n_channels, 1))
        if any(spots.whole.any() for spots in samples):
            means = np.concatenate([spots.means[:, spots.whole] for spots in samples], axis=1)
            variances = np.concatenate([spots.variances[:, spots.whole] for spots in samples], axis=1)
        centre = np.median(means, axis=1)
        noise = np.maximum(np.sqrt(np.median(variances, axis=1)), means.std(axis=1) / 32)
        noise[noise == 0] = 1e-3 * max(np.abs(centre).max(), 1e-3)
        scaled = (means - centre[:, None]) / noise[:, None]
        spreads, directions = np.linalg.eigh(scaled @ scaled.T / scaled.shape[1])
        steps = np.sqrt(np.maximum(spreads[-_DIRECTIONS:] / 16, 1))
        return cls(centre, noise, directions.T[-_DIRECTIONS:], steps)

    def scaled(self, spots: Spots) -> np.ndarray:
        """(C, whole spots) their means, in units of the noise."""
        return (spots.means[:, spots.whole] - self.centre[:, None]) / self.noise[:, None]

    def kinds(self, spots: Spots) -> np.ndarray:
        """A number per spot, or NO_KIND where it is not whole."""
        scaled = self.scaled(spots)
        along = self.directions @ scaled
        measures = list(4 * np.arcsinh(along / (4 * self.steps[:, None])))
        roughness = (spots.variances[:, spots.whole] / self.noise[:, None] ** 2).mean(axis=0)
        measures.append(np.log2(np.maximum(roughness, 1 / 16)) / 2)
        if len(scaled) > _DIRECTIONS:
            elsewhere = np.square(scaled - self.directions.T @ along).mean(axis=0)
            measures.append(np.log2(np.maximum(elsewhere, 1 / 16)) / 2)
        numbers = np.zeros(scaled.shape[1], np.int64)
        for measure in measures:
            numbers = numbers * _LEVELS + np.clip(np.rint(measure) + _LEVELS // 2, 0, _LEVELS - 1).astype(np.int64)
        kinds = np.full(spots.whole.shape, NO_KIND)
        kinds[spots.whole] = numbers
        return kinds
