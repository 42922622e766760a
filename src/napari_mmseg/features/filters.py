"""A multi-scale filter bank in 2-D and 3-D. Its blurs have one physical width along all axes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.settings import Settings
from napari_mmseg.features.bank import MAIN_AXES, SCALES, Bank, Feature, axis_name
from napari_mmseg.kernels.separable import derivative, dilation, erosion, gaussian

_WINDOWS = (2, 5)  # over which texture is gathered, in σ of its derivatives
_FAINT = 0.02  # a contrast, in standard deviations of the brightness, that is not stretched further
_LEVEL = 2.0  # the emphasis on a level of brightness or colour, over that on a shape

# The upper triangle of a symmetric matrix per pixel, by row and column.
Tensor = dict[tuple[int, int], np.ndarray]


@dataclass(frozen=True, eq=False)
class Filters(Bank):
    """Levels, edges, ridges, blobs and texture of the brightness, and levels and roughness of the other colour axes."""

    name = "filters"

    @property
    def scales(self) -> tuple[float, ...]:
        """Volumes lack the coarsest, whose halo would be most of a tile."""
        return SCALES if self.n_axes == 2 else SCALES[:-1]

    @property
    def widest(self) -> float:
        return 2 * self.scales[-1] + 1

    @property
    def n_features(self) -> int:
        count, n_main = len(self.scales), min(len(self.colours), MAIN_AXES)
        of_brightness = 2 + (3 + self.n_axes) * count + 4 * (count - 2) + (5 + 2) * (count - 1)
        return of_brightness + (n_main - 1) * (count + 1) + 2 * (len(self.colours) - n_main)

    def features(self, image: Image, settings: Settings) -> Iterator[Feature]:
        widths, planes = self.widths(image.couplings), self.colour_planes(image)
        brightness = next(planes)
        yield from _shapes(brightness, widths, self.scales, self.n_axes)
        yield from _extremes(gaussian(brightness, widths), widths, self.scales[1:])
        for number, plane in enumerate(planes, 1):
            for sigma in self.scales if number < MAIN_AXES else SCALES[:2]:
                yield _level(number, sigma, gaussian(plane, sigma * widths))
            if number < MAIN_AXES:
                detail = np.abs(gaussian(plane, SCALES[0] * widths) - gaussian(plane, SCALES[2] * widths))
                yield _feature(f"{axis_name(number)} roughness", SCALES[3], gaussian(detail, SCALES[3] * widths))

    def maps(self, image: Image, settings: Settings) -> dict[str, np.ndarray]:
        shown = "edges 1.5", "curvature 1 1.5", "local contrast 1.5", "coherence 3"
        features = Filters.features(self, image, settings)
        return {feature.name: feature.values * image.inside for feature in features if feature.name in shown}


def _feature(name: str, sigma: float, values: np.ndarray, emphasis: float = 1.0) -> Feature:
    """A stroke holds few independent samples of a coarse feature, so that has less emphasis."""
    return Feature(f"{name} {sigma:g}", values, sigma, emphasis * min((SCALES[1] / sigma) ** 0.25, 1))


def _level(number: int, sigma: float, values: np.ndarray) -> Feature:
    return _feature(axis_name(number), sigma, values, _LEVEL)._replace(is_level=True)


def _shapes(plane: np.ndarray, widths: np.ndarray, scales: tuple[float, ...], n_axes: int) -> Iterator[Feature]:
    """From Gaussian derivatives, and from the contrast to the surroundings at twice the coarsest scale."""
    wide, axes = 2 * scales[-1], np.flatnonzero(widths)
    surroundings = gaussian(plane, wide * widths)
    variance = gaussian(np.square(gaussian(plane, widths)), wide * widths) - np.square(surroundings)
    deviation, finer = np.sqrt(np.maximum(variance, 0)) + np.float32(_FAINT), plane

    def slopes(values: np.ndarray, count: int) -> list[np.ndarray]:
        """Along the last `count` axes. A picture is a volume in which nothing changes along the first."""
        along = [derivative(values, axis, 1 / widths[axis]) for axis in axes[-count:]]
        return [np.zeros_like(values)] * (count - len(along)) + along

    for sigma in scales:
        blurred = gaussian(plane, sigma * widths)
        yield _level(0, sigma, blurred)
        yield _feature("band", sigma, finer - blurred)
        if sigma < scales[-1]:
            yield _feature("contrast", sigma, blurred - surroundings)._replace(scale=wide)
            yield _feature("local contrast", sigma, (blurred - surroundings) / deviation)._replace(scale=wide)
        gradient, finer = slopes(blurred, n_axes), blurred
        yield _feature("edges", sigma, np.sqrt(np.sum(np.square(gradient), axis=0)))
        curvatures = eigenvalues(
            {(i, j): second for i in range(n_axes) for j, second in enumerate(slopes(gradient[i], n_axes - i), i)}
        )
        for number, curvature in enumerate(curvatures, 1):
            yield _feature(f"curvature {number}", sigma, curvature)
        if sigma < scales[-2]:
            for window in _WINDOWS:
                yield _feature("coherence", window * sigma, _coherence(gradient, window * sigma * widths))
            for name, curvature in ("valleys", curvatures[0]), ("ridges", -curvatures[-1]):
                width = _WINDOWS[-1] * sigma
                yield _feature(name, width, gaussian(np.maximum(curvature, 0), width * widths))
    yield _feature("brightness", wide, surroundings)
    yield _feature("band", wide, finer - surroundings)


def _extremes(plane: np.ndarray, widths: np.ndarray, scales: tuple[float, ...]) -> Iterator[Feature]:
    """From grey-level morphology, which tells objects by their width and keeps their outlines sharp."""
    for sigma in scales:
        radii = np.round(int(sigma) * widths).astype(int)
        low, high = erosion(plane, radii), dilation(plane, radii)
        for name, flattened in ("opening", dilation(low, radii)), ("closing", erosion(high, radii)):
            yield _feature(name, sigma, flattened, _LEVEL)
            yield _feature(f"top hat of the {name}", sigma, np.abs(plane - flattened))
        low, high = gaussian(low, sigma / 2 * widths), gaussian(high, sigma / 2 * widths)
        yield _feature("place in the local range", sigma, (plane - low) / (high - low + np.float32(_FAINT)))


def _coherence(gradient: list[np.ndarray], sigmas: np.ndarray) -> np.ndarray:
    """How much the gradients in a window share one direction: the anisotropy of the structure tensor."""
    pairs = combinations_with_replacement(range(len(gradient)), 2)
    mean, deviation = _invariants({(i, j): gaussian(gradient[i] * gradient[j], sigmas) for i, j in pairs})
    return deviation / (mean + np.float32(1e-9))


def _invariants(tensor: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of the eigenvalues."""
    size = max(tensor)[0] + 1
    mean = np.sum([tensor[i, i] for i in range(size)], axis=0) / size
    squares = np.zeros_like(mean)
    for (i, j), part in tensor.items():
        squares += np.square(part - mean) if i == j else 2 * np.square(part)
    return mean, np.sqrt(squares / size)


def eigenvalues(tensor: Tensor) -> list[np.ndarray]:
    """Of 2 × 2 or 3 × 3 matrices, from the highest, in closed form."""
    mean, deviation = _invariants(tensor)
    if (2, 2) not in tensor:
        return [mean + deviation, mean - deviation]
    radius = deviation * np.float32(2**0.5)
    a, b, c, d, e, f = ((tensor[i, j] - mean * (i == j)) / (radius + np.float32(1e-20)) for i, j in sorted(tensor))
    angle = np.arccos(np.clip(4 * (a * (d * f - e * e) - b * (b * f - c * e) + c * (b * e - c * d)), -1, 1)) / 3
    return [mean + radius * np.cos(angle - np.float32(2 * np.pi / 3 * turn)) for turn in range(3)]
