"""The tools for writing a cue: a filter that brings out one property of an image, such as lines or roughness.

The cues themselves are in `methods/suggestions`, beside the presets that use them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.presets import PRESETS
from napari_mmseg.kernels.separable import derivative, dilation, erosion, gaussian

# The σ of blurs that several cues use. Like all lengths in a cue, they are in pixels of the finest axis.
GRAIN = 1.0  # removes pixel noise before a derivative
FINE = 1.5  # smooths values and keeps small objects
SURROUNDINGS = 16.0  # gives the local background
_DEEP = -2.0  # below any level or its negative, so that a pixel outside the mask never wins a maximum


class Neighbourhoods:
    """Filters for cues to use. They respect the image's spacing and mask, and never mix frames."""

    def __init__(self, image: Image, zoom: float = 1.0) -> None:
        self._couplings, self._axes = zoom * np.array(image.couplings), image.spatial_axes
        self._inside = None if image.inside.all() else image.inside.astype(np.float32)

    def blur(self, plane: np.ndarray, sigma: float) -> np.ndarray:
        """Return the Gaussian-weighted mean of the pixels that are inside the mask."""
        sigmas = sigma * self._couplings
        if self._inside is None:
            return gaussian(plane, sigmas)
        return gaussian(plane * self._inside, sigmas) / np.maximum(gaussian(self._inside, sigmas), np.float32(1e-20))

    def slopes(self, plane: np.ndarray, margin: int = 1) -> list[np.ndarray]:
        """Return the derivative along each spatial axis, set to 0 within `margin` pixels of the mask's border."""
        slopes = [derivative(plane, axis, 1 / self._couplings[axis]) for axis in self._axes]
        for slope, axis in zip(slopes, self._axes, strict=True):
            if self._inside is not None:
                slope *= erosion(self._inside, margin * np.eye(plane.ndim, dtype=int)[axis])
        return slopes or [np.zeros_like(plane)]

    def maximum(self, plane: np.ndarray, radius: int) -> np.ndarray:
        """Return the maximum over a box, among the pixels that are inside the mask."""
        return dilation(self._known(plane), (radius * self._couplings).astype(int))

    def closing(self, plane: np.ndarray, radius: int) -> np.ndarray:
        """Fill every valley that is narrower than a box. Pixels outside the mask do not bound a valley."""
        radii = (radius * self._couplings).astype(int)
        padded = np.pad(self._known(plane), np.transpose([radii, radii]), constant_values=_DEEP)
        closed = erosion(dilation(padded, radii), radii)
        return closed[*(slice(margin, margin + size) for margin, size in zip(radii, plane.shape, strict=True))]

    def _known(self, plane: np.ndarray) -> np.ndarray:
        return plane if self._inside is None else np.where(self._inside, plane, np.float32(_DEEP))


@dataclass(frozen=True)
class Cue:
    """A filter that turns an image into a few planes, on which a suggestion is fitted."""

    name: str  # saved models store it, so it must be unique and must never change
    # It takes the image as (bands, *shape) float32 from 0 to 1, and returns image-shaped planes.
    planes: Callable[[np.ndarray, Neighbourhoods], list[np.ndarray]]
    reach: float  # the distance in pixels from which one pixel can change the planes at another

    def halo(self, couplings: tuple[float, ...], zoom: float = 1.0) -> np.ndarray:
        """Return the overlap that tiles need along each axis. Three spare pixels cover derivatives and rounding."""
        return np.ceil(self.reach * zoom * np.array(couplings) + 3).astype(int) * (np.array(couplings) > 0)


@dataclass(frozen=True)
class UsesCue:
    """The base of a method that is fitted on a cue, through which `cue_named` finds the cue in the presets."""

    cue: Cue


def cue_named(name: str) -> Cue:
    """Return the cue that a saved model names."""
    for preset in PRESETS.values():
        if isinstance(preset.method, UsesCue) and preset.method.cue.name == name:
            return preset.method.cue
    raise ValueError(f"No preset has a cue named {name}.")


def largest_eigenvalue(matrix: list[list[np.ndarray]]) -> np.ndarray:
    """Return the largest eigenvalue of a symmetric matrix of planes, up to 3 × 3, in closed form."""
    size = len(matrix)
    mean = sum(matrix[axis][axis] for axis in range(size)) / np.float32(size)
    if size < 3:
        return mean + np.sqrt(np.square(matrix[0][0] - mean) + np.square(matrix[0][-1]) * (size - 1))
    a, d, e, b, f, c = (matrix[i][j] - mean * (i == j) for i, j in combinations_with_replacement(range(3), 2))
    radius = np.sqrt((a * a + b * b + c * c + 2 * (d * d + e * e + f * f)) / 6)
    determinant = a * (b * c - f * f) - d * (d * c - e * f) + e * (d * f - b * e)
    cosine = np.clip(determinant / np.maximum(2 * radius * radius * radius, np.float32(1e-36)), -1, 1)
    return mean + 2 * radius * np.cos(np.arccos(cosine) / 3)
