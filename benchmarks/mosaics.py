"""Mosaics of textures with curved borders. Every texture has the same mean and contrast, so only pattern tells."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import ndimage
from skimage import data

Rng = np.random.Generator
Texture = Callable[[Rng, int], np.ndarray]


def photographed(name: str) -> Texture:
    load = cache(getattr(data, name))

    def crop(rng: Rng, size: int) -> np.ndarray:
        top, left = rng.integers(0, 513 - size, 2)
        return load()[top : top + size, left : left + size].astype(float)

    return crop


def along(size: int, degrees: float) -> np.ndarray:
    y, x = np.indices((size, size))
    return x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))


def noise(rng: Rng, size: int, sigma: float) -> np.ndarray:
    return standardised(ndimage.gaussian_filter(rng.normal(size=(size, size)), sigma))


def standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


def stripes(period: float, degrees: float) -> Texture:
    return lambda rng, size: np.sin(2 * np.pi * along(size, degrees) / period + noise(rng, size, 12))


def checks(period: float, degrees: float) -> Texture:
    return lambda rng, size: np.sign(stripes(period, degrees)(rng, size) * stripes(period, degrees + 90)(rng, size))


def grain(sigma: float) -> Texture:
    return lambda rng, size: noise(rng, size, sigma)


def patches(sigma: float) -> Texture:
    return lambda rng, size: np.sign(noise(rng, size, sigma))


def veins(sigma: float) -> Texture:
    return lambda rng, size: np.exp(-8 * noise(rng, size, sigma) ** 2)


def spots(sigma: float, density: float, sign: int) -> Texture:
    return lambda rng, size: sign * ndimage.gaussian_filter(1.0 * (rng.random((size, size)) < density), sigma)


def filtered(gain: Callable[[np.ndarray, np.ndarray], np.ndarray], degrees: float = 0) -> Texture:
    def draw(rng: Rng, size: int) -> np.ndarray:
        frequency = np.fft.fftfreq(size)
        turned = (frequency + 1j * frequency[:, None]) * np.exp(1j * np.radians(degrees))
        return np.fft.ifft2(np.fft.fft2(rng.normal(size=(size, size))) * gain(turned.real, turned.imag)).real

    return draw


def fibres(length: float, width: float, degrees: float) -> Texture:
    return filtered(lambda u, v: np.exp(-2 * np.pi**2 * ((length * u) ** 2 + (width * v) ** 2)), degrees)


def maze(period: float) -> Texture:
    return filtered(lambda u, v: np.exp(-(((np.hypot(u, v) * period - 1) / 0.25) ** 2)))


PHOTOGRAPHED = [photographed(name) for name in ("brick", "grass", "gravel")]
# The preset's constants were chosen on the first set alone.
SETS: dict[str, list[Texture]] = {
    "tuning": [
        *PHOTOGRAPHED,
        *(stripes(6, 30), stripes(11, 110), checks(12, 0), grain(0.5), grain(2.5), fibres(5, 0.8, 0)),
        *(fibres(4, 1, 55), spots(1.2, 0.02, 1), spots(1.5, 0.015, -1), maze(7), patches(1.8)),
    ],
    "held-out": [
        *PHOTOGRAPHED,
        *(stripes(8, 0), stripes(8, 45), stripes(15, 75), checks(9, 20), checks(20, 45), grain(0.8), veins(3)),
        *(fibres(6, 1.5, 125), fibres(3, 0.6, 90), spots(2, 0.008, 1), spots(0.9, 0.03, -1), maze(4.5), maze(12)),
    ],
}


def layout(rng: Rng, size: int, count: int) -> np.ndarray:
    """Warped Voronoi cells, from 0. With few textures, each has several cells."""
    n_cells = count * (1 + int(rng.integers(2)) * (count <= 5))
    centres = rng.uniform(0, size, (1, 2))
    while len(centres) < n_cells:
        candidates = rng.uniform(0, size, (8, 2))
        gaps = np.linalg.norm(candidates[:, None] - centres, axis=-1).min(axis=1)
        centres = np.vstack([centres, candidates[gaps.argmax()]])
    y, x = (axis + size / 25 * noise(rng, size, size / 12) for axis in np.indices((size, size)))
    return np.argmin([np.hypot(y - row, x - column) for row, column in centres], axis=0) % count


def mosaic(rng: Rng, size: int, count: int, textures: list[Texture]) -> tuple[np.ndarray, np.ndarray]:
    """The image and its classes from 1. At least one texture is photographed, and all three from six textures up."""
    real = rng.permutation(3)[: 3 if count >= 6 else rng.integers(1, min(count, 3) + 1)]
    chosen = [*real, *(3 + rng.permutation(len(textures) - 3))][:count]
    truth, image = layout(rng, size, count), np.empty((size, size))
    for label, index in enumerate(rng.permutation(chosen)):
        pattern = standardised(textures[index](rng, size)) + 0.15 * rng.normal(size=image.shape) * (index >= 3)
        image[truth == label] = standardised(pattern[truth == label])
    return (128 + 30 * image).astype(np.float32), truth + 1
