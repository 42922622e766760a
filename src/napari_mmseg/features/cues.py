"""One cue to the classes at a time, such as lines or roughness. Each is a few planes made from an image's levels."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.kernels.separable import TRUNCATE, derivative, dilation, erosion, gaussian

# Lengths are in pixels of the finest axis.
_GRAIN, _FINE, _COARSE, _PATCH, _SURROUNDINGS = 1.0, 1.5, 3.0, 8.0, 16.0  # each a σ
_LINE_SCALES = (2.0, 4.0)  # σ
_WIDEST_LINE = 12  # half of its width
_FLANK = 3  # of a line
_DIMMEST = 0.02  # of white; hues are unsure below this
_FLATTEST = 1e-5  # a squared slope, about that of 8-bit rounding
_DEEP = -2.0  # below any level


class Neighbourhoods:
    """Filters that respect an image's spacing, frames and mask."""

    def __init__(self, image: Image) -> None:
        self._couplings, self._axes = np.array(image.couplings), image.spatial_axes
        self._inside = None if image.inside.all() else image.inside.astype(np.float32)

    def blur(self, plane: np.ndarray, sigma: float) -> np.ndarray:
        """A Gaussian mean over the pixels inside."""
        sigmas = sigma * self._couplings
        if self._inside is None:
            return gaussian(plane, sigmas)
        return gaussian(plane * self._inside, sigmas) / np.maximum(gaussian(self._inside, sigmas), np.float32(1e-20))

    def slopes(self, plane: np.ndarray, margin: int = 1) -> list[np.ndarray]:
        """Along each spatial axis; 0 within `margin` pixels of the border of the mask."""
        slopes = [derivative(plane, axis, 1 / self._couplings[axis]) for axis in self._axes]
        for slope, axis in zip(slopes, self._axes, strict=True):
            if self._inside is not None:
                slope *= erosion(self._inside, margin * np.eye(plane.ndim, dtype=int)[axis])
        return slopes or [np.zeros_like(plane)]

    def maximum(self, plane: np.ndarray, radius: int) -> np.ndarray:
        """Over the pixels inside a box."""
        return dilation(self._known(plane), (radius * self._couplings).astype(int))

    def closing(self, plane: np.ndarray, radius: int) -> np.ndarray:
        """With every valley filled that is narrower than a box. Nothing outside counts as a valley's side."""
        radii = (radius * self._couplings).astype(int)
        padded = np.pad(self._known(plane), np.transpose([radii, radii]), constant_values=_DEEP)
        closed = erosion(dilation(padded, radii), radii)
        return closed[*(slice(margin, margin + size) for margin, size in zip(radii, plane.shape, strict=True))]

    def _known(self, plane: np.ndarray) -> np.ndarray:
        return plane if self._inside is None else np.where(self._inside, plane, np.float32(_DEEP))


@dataclass(frozen=True)
class Cue:
    planes: Callable[[np.ndarray, Neighbourhoods], list[np.ndarray]]  # of (bands, *shape) levels from 0 to 1
    reach: float  # how far away a pixel can sway them, but for rounding and derivatives

    def halo(self, couplings: tuple[float, ...]) -> np.ndarray:
        """Per axis, in pixels."""
        return np.ceil(self.reach * np.array(couplings) + 3).astype(int) * (np.array(couplings) > 0)


def _shades(levels: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    return [near.blur(levels.mean(axis=0), _FINE)]


def _root(levels: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    """The root evens out the noise of counted light, and spreads the dark shades."""
    return [np.sqrt(near.blur(levels.mean(axis=0), _FINE))]


def _contrast(levels: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    brightness = levels.mean(axis=0)
    return [near.blur(brightness, _FINE) - near.blur(brightness, _SURROUNDINGS)]


def _hues(levels: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    """Each band's share of the light."""
    bands = np.array([near.blur(level, _FINE) for level in levels]) + np.float32(_DIMMEST)
    return list(bands / bands.sum(axis=0))


def _roughness(levels: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    """The mean log slope, which a few strong edges do not sway."""
    return [near.blur(np.log(_energy(near.slopes(near.blur(levels.mean(axis=0), _GRAIN)))), _SURROUNDINGS)]


def _patterns(levels: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    """How strong the fine and the coarse detail are, and which way the fine runs in the last two axes."""
    brightness = levels.mean(axis=0)
    fine, coarse = (near.slopes(near.blur(brightness, sigma)) for sigma in (_GRAIN, _COARSE))
    energies = [_energy(fine), _energy(coarse)]
    planes = [np.log(energy) / 2 for energy in energies]
    if len(fine) > 1:
        down, across = fine[-2:]
        planes += [2 * (down * down - across * across) / energies[0], 4 * down * across / energies[0]]
    return [near.blur(plane, _PATCH) for plane in planes]


def _energy(slopes: list[np.ndarray]) -> np.ndarray:
    return sum((slope * slope for slope in slopes[1:]), slopes[0] * slopes[0] + np.float32(_FLATTEST))


def _valleys(brightness: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    """The root of the sharpest upward bend, at the scale where that is most.

    It is measured on the black top-hat, since a mere step, such as the rim of a field of view, bends upward too.
    """
    brightness = near.blur(brightness, _GRAIN)
    dips, strongest = brightness - near.closing(brightness, _WIDEST_LINE), np.zeros_like(brightness)
    for sigma in _LINE_SCALES:
        hessian = [near.slopes(slope, margin=2) for slope in near.slopes(near.blur(dips, sigma))]
        # σ² makes lines of every width alike, and σ³ would make the noise alike. This lies between.
        np.maximum(strongest, largest_eigenvalue(hessian) * np.float32(sigma**2.5), out=strongest)
    # The blur widens a line. Its true border is where the dip has about half of the depth that it has nearby.
    shares = -dips / np.maximum(near.maximum(-dips, _FLANK), np.float32(1e-6))
    return [np.sqrt(strongest) * np.clip(4 * shares - np.float32(1.2), 0, 1)]


def largest_eigenvalue(matrix: list[list[np.ndarray]]) -> np.ndarray:
    """Of a symmetric matrix per pixel, up to 3 × 3, in closed form."""
    size = len(matrix)
    mean = sum(matrix[axis][axis] for axis in range(size)) / np.float32(size)
    if size < 3:
        return mean + np.sqrt(np.square(matrix[0][0] - mean) + np.square(matrix[0][-1]) * (size - 1))
    a, d, e, b, f, c = (matrix[i][j] - mean * (i == j) for i, j in combinations_with_replacement(range(3), 2))
    radius = np.sqrt((a * a + b * b + c * c + 2 * (d * d + e * e + f * f)) / 6)
    determinant = a * (b * c - f * f) - d * (d * c - e * f) + e * (d * f - b * e)
    cosine = np.clip(determinant / np.maximum(2 * radius * radius * radius, np.float32(1e-36)), -1, 1)
    return mean + 2 * radius * np.cos(np.arccos(cosine) / 3)


_LINE_REACH = TRUNCATE * (_GRAIN + _LINE_SCALES[-1]) + 2 * _WIDEST_LINE
CUES = {
    "shades": Cue(_shades, TRUNCATE * _FINE),
    "root of brightness": Cue(_root, TRUNCATE * _FINE),
    "local contrast": Cue(_contrast, TRUNCATE * _SURROUNDINGS),
    "hues": Cue(_hues, TRUNCATE * _FINE),
    "roughness": Cue(_roughness, TRUNCATE * (_GRAIN + _SURROUNDINGS)),
    "patterns": Cue(_patterns, TRUNCATE * (_COARSE + _PATCH)),
    "dark lines": Cue(lambda levels, near: _valleys(levels.mean(axis=0), near), _LINE_REACH),
    "bright lines": Cue(lambda levels, near: _valleys(-levels.mean(axis=0), near), _LINE_REACH),
}
