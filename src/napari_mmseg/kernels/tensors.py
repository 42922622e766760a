"""Measures of a symmetric 2 × 2 or 3 × 3 matrix at each pixel, each in one pass over memory."""

import math
from typing import Any

import numpy as np

from napari_mmseg.kernels.compiled import inner_kernel, kernel

# A tensor is the float32 entries of the upper triangle, row by row: three in 2-D, and six in 3-D.
Tensor = list[np.ndarray]

# The highest root of 4c³ − 3c = r is cos(⅔ arccos t), where t = √((1 + r)/2). Unlike arccos, it is smooth in t from 0
# to 1, so this polynomial gives it to the precision of a float32.
_FITTED_ROOT = np.polynomial.Chebyshev.interpolate(lambda t: np.cos(2 / 3 * np.arccos(t)), 8, (0, 1))
_ROOT_COEFFICIENTS = tuple(_FITTED_ROOT.convert(kind=np.polynomial.Polynomial).coef[::-1].astype(np.float32))
Scalar = Any  # a float32 inside a kernel
_HALF, _THIRD, _TWO = np.float32(1 / 2), np.float32(1 / 3), np.float32(2)


def eigenvalues(tensor: Tensor) -> list[np.ndarray]:
    """Return the eigenvalues from the highest to the lowest. They overwrite the tensor's first entries."""
    (_eigenvalues_2d if len(tensor) == 3 else _eigenvalues_3d)(*_flat(tensor))
    return tensor[: 2 if len(tensor) == 3 else 3]


def anisotropy(tensor: Tensor) -> np.ndarray:
    """Return the standard deviation of the eigenvalues over their mean. It overwrites the tensor's first entry."""
    (_anisotropy_2d if len(tensor) == 3 else _anisotropy_3d)(*_flat(tensor))
    return tensor[0]


def _flat(tensor: Tensor) -> list[np.ndarray]:
    assert all(entry.flags.c_contiguous for entry in tensor)
    return [entry.reshape(-1) for entry in tensor]


@inner_kernel
def _moments_2d(xx: Scalar, xy: Scalar, yy: Scalar) -> tuple[Scalar, Scalar]:
    """Return the mean and the standard deviation of the eigenvalues, which follow directly from the entries."""
    half_gap = (xx - yy) * _HALF
    return (xx + yy) * _HALF, math.sqrt(half_gap * half_gap + xy * xy)


@inner_kernel
def _moments_3d(xx: Scalar, xy: Scalar, xz: Scalar, yy: Scalar, yz: Scalar, zz: Scalar) -> tuple[Scalar, Scalar]:
    mean = (xx + yy + zz) * _THIRD
    a, d, f = xx - mean, yy - mean, zz - mean
    return mean, math.sqrt((a * a + d * d + f * f + _TWO * (xy * xy + xz * xz + yz * yz)) * _THIRD)


@inner_kernel
def _highest_root(r: Scalar) -> Scalar:
    t, root = math.sqrt(max(_HALF + _HALF * r, np.float32(0))), np.float32(0)
    for coefficient in _ROOT_COEFFICIENTS:
        root = root * t + coefficient
    return root


@kernel
def _eigenvalues_2d(xx: np.ndarray, xy: np.ndarray, yy: np.ndarray) -> None:
    for n in range(len(xx)):
        mean, deviation = _moments_2d(xx[n], xy[n], yy[n])
        xx[n], xy[n] = mean + deviation, mean - deviation


@kernel
def _eigenvalues_3d(
    xx: np.ndarray, xy: np.ndarray, xz: np.ndarray, yy: np.ndarray, yz: np.ndarray, zz: np.ndarray
) -> None:
    """Solve the characteristic cubic by the trigonometric method, on the matrix with its mean and scale removed."""
    for n in range(len(xx)):
        mean, deviation = _moments_3d(xx[n], xy[n], xz[n], yy[n], yz[n], zz[n])
        radius = deviation * np.float32(2**0.5)
        scale = np.float32(1) / (radius + np.float32(1e-20))
        a, d, f = (xx[n] - mean) * scale, (yy[n] - mean) * scale, (zz[n] - mean) * scale
        b, c, e = xy[n] * scale, xz[n] * scale, yz[n] * scale
        determinant = a * (d * f - e * e) - b * (b * f - c * e) + c * (b * e - c * d)
        r = min(max(np.float32(4) * determinant, np.float32(-1)), np.float32(1))
        highest, lowest = radius * _highest_root(r), -radius * _highest_root(-r)
        xx[n], xy[n], xz[n] = mean + highest, mean - (highest + lowest), mean + lowest


@kernel
def _anisotropy_2d(xx: np.ndarray, xy: np.ndarray, yy: np.ndarray) -> None:
    for n in range(len(xx)):
        mean, deviation = _moments_2d(xx[n], xy[n], yy[n])
        xx[n] = deviation / (mean + np.float32(1e-9))


@kernel
def _anisotropy_3d(
    xx: np.ndarray, xy: np.ndarray, xz: np.ndarray, yy: np.ndarray, yz: np.ndarray, zz: np.ndarray
) -> None:
    for n in range(len(xx)):
        mean, deviation = _moments_3d(xx[n], xy[n], xz[n], yy[n], yz[n], zz[n])
        xx[n] = deviation / (mean + np.float32(1e-9))
