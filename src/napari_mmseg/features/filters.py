"""A multi-scale filter bank for 2-D and 3-D images.

Every σ is in pixels of the finest axis. `axis_factors` converts it for the other axes, so that a blur has the same
physical width along all of them. The order of the features is part of a saved model, and must not change.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.settings import Settings
from napari_mmseg.features.bank import SCALES, Bank, Feature, axis_name
from napari_mmseg.kernels.separable import derivative, dilation, erosion, gaussian

# This many colour axes, counting the brightness, are blurred at every scale. The rest get only the two finest.
_MAIN_AXES = 3
# Texture is averaged over windows of these sizes, as multiples of the σ of its derivatives.
_WINDOWS = (2, 5)
# This is added to a local contrast before dividing by it, so that the noise of a flat region is not amplified.
_CONTRAST_FLOOR = 0.02
# Features that measure brightness or colour have this emphasis, while those that measure shape have 1.
_INTENSITY_EMPHASIS = 2.0

# A symmetric matrix per pixel is held as the entries of its upper triangle, keyed by row and column.
Tensor = dict[tuple[int, int], np.ndarray]


class Filters(Bank):
    """The brightness with its edges, ridges, blobs and texture, and the other colour axes with their roughness."""

    name = "filters"
    description = "adds edges, shapes and texture"

    @property
    def scales(self) -> tuple[float, ...]:
        """The σ of the blurs. A volume lacks the coarsest, whose margin would take up most of a tile."""
        return SCALES if self.n_axes == 2 else SCALES[:-1]

    @property
    def reach(self) -> float:
        return 2 * self.scales[-1] + 1

    @property
    def n_features(self) -> int:
        n_scales, n_main = len(self.scales), min(len(self.colours), _MAIN_AXES)
        blurs_and_contrasts = 2 * (n_scales + 1) + 2 * (n_scales - 1)
        edges_and_curvatures = (1 + self.n_axes) * n_scales
        textures = (len(_WINDOWS) + 2) * (n_scales - 2)
        morphology = 5 * (n_scales - 1)
        colours = (n_main - 1) * (n_scales + 1) + 2 * (len(self.colours) - n_main)
        return blurs_and_contrasts + edges_and_curvatures + textures + morphology + colours

    def features(self, image: Image, settings: Settings) -> Iterator[Feature]:
        axis_factors, planes = self.axis_factors(image.couplings), self.colour_planes(image)
        brightness = next(planes)
        yield from _gaussian_features(brightness, axis_factors, self.scales, self.n_axes)
        yield from _morphological_features(gaussian(brightness, axis_factors), axis_factors, self.scales[1:])
        for number, plane in enumerate(planes, 1):
            is_main = number < _MAIN_AXES
            for sigma in self.scales if is_main else SCALES[:2]:
                yield _intensity(number, sigma, gaussian(plane, sigma * axis_factors))
            if is_main:
                detail = np.abs(gaussian(plane, SCALES[0] * axis_factors) - gaussian(plane, SCALES[2] * axis_factors))
                yield _feature(f"{axis_name(number)} roughness", SCALES[3], gaussian(detail, SCALES[3] * axis_factors))

    def maps(self, image: Image, settings: Settings) -> dict[str, np.ndarray]:
        shown = "edges 1.5", "curvature 1 1.5", "local contrast 1.5", "coherence 3"
        features = Filters.features(self, image, settings)  # A subclass's slower features are not needed here.
        return {feature.name: feature.values * image.inside for feature in features if feature.name in shown}


def _feature(name: str, sigma: float, values: np.ndarray, emphasis: float = 1.0) -> Feature:
    """Make a feature whose emphasis falls with its σ, since a stroke holds few independent values of a coarse one."""
    discount = min((SCALES[1] / sigma) ** 0.25, 1)
    return Feature(f"{name} {sigma:g}", values, sigma, emphasis * discount)


def _intensity(axis_number: int, sigma: float, blurred: np.ndarray) -> Feature:
    return _feature(axis_name(axis_number), sigma, blurred, _INTENSITY_EMPHASIS)._replace(is_intensity=True)


def _gaussian_features(
    plane: np.ndarray, axis_factors: np.ndarray, scales: tuple[float, ...], n_axes: int
) -> Iterator[Feature]:
    """Yield, for each scale, the blur, the difference of Gaussians, the contrast and the derivative features.

    The contrast is measured against the surroundings, which are the plane blurred at twice the coarsest scale.
    """
    wide = 2 * scales[-1]
    surroundings = gaussian(plane, wide * axis_factors)
    variance = gaussian(np.square(gaussian(plane, axis_factors)), wide * axis_factors) - np.square(surroundings)
    deviation = np.sqrt(np.maximum(variance, 0)) + np.float32(_CONTRAST_FLOOR)
    finer = plane
    for sigma in scales:
        blurred = gaussian(plane, sigma * axis_factors)
        yield _intensity(0, sigma, blurred)
        yield _feature("band", sigma, finer - blurred)
        if sigma < scales[-1]:
            yield _feature("contrast", sigma, blurred - surroundings)._replace(scale=wide)
            yield _feature("local contrast", sigma, (blurred - surroundings) / deviation)._replace(scale=wide)
        finer = blurred
        gradient = _derivatives(blurred, axis_factors, n_axes)
        yield _feature("edges", sigma, np.sqrt(np.sum(np.square(gradient), axis=0)))
        curvatures = eigenvalues(_hessian(gradient, axis_factors))
        for number, curvature in enumerate(curvatures, 1):
            yield _feature(f"curvature {number}", sigma, curvature)
        if sigma < scales[-2]:
            yield from _texture_features(gradient, curvatures, sigma, axis_factors)
    yield _feature("brightness", wide, surroundings)
    yield _feature("band", wide, finer - surroundings)


def _texture_features(
    gradient: list[np.ndarray], curvatures: list[np.ndarray], sigma: float, axis_factors: np.ndarray
) -> Iterator[Feature]:
    """Yield how aligned the gradients are around each pixel, and how strong the valleys and the ridges are there."""
    for window in _WINDOWS:
        yield _feature("coherence", window * sigma, _coherence(gradient, window * sigma * axis_factors))
    width = _WINDOWS[-1] * sigma
    for name, curvature in ("valleys", curvatures[0]), ("ridges", -curvatures[-1]):
        yield _feature(name, width, gaussian(np.maximum(curvature, 0), width * axis_factors))


def _morphological_features(
    plane: np.ndarray, axis_factors: np.ndarray, scales: tuple[float, ...]
) -> Iterator[Feature]:
    """Yield features of grey-level morphology, which tell objects apart by their width and keep outlines sharp."""
    for sigma in scales:
        radii = np.round(int(sigma) * axis_factors).astype(int)
        low, high = erosion(plane, radii), dilation(plane, radii)
        for name, flattened in ("opening", dilation(low, radii)), ("closing", erosion(high, radii)):
            yield _feature(name, sigma, flattened, _INTENSITY_EMPHASIS)
            yield _feature(f"top hat of the {name}", sigma, np.abs(plane - flattened))
        low, high = gaussian(low, sigma / 2 * axis_factors), gaussian(high, sigma / 2 * axis_factors)
        yield _feature("place in the local range", sigma, (plane - low) / (high - low + np.float32(_CONTRAST_FLOOR)))


def _derivatives(values: np.ndarray, axis_factors: np.ndarray, count: int) -> list[np.ndarray]:
    """Return the derivatives along the last `count` filtered axes.

    A 3-D bank treats a 2-D image as a volume that is constant along its first axis, so that derivative is 0.
    """
    axes = np.flatnonzero(axis_factors)[-count:]
    derivatives = [derivative(values, axis, 1 / axis_factors[axis]) for axis in axes]
    n_missing = count - len(derivatives)
    return [np.zeros_like(values)] * n_missing + derivatives


def _hessian(gradient: list[np.ndarray], axis_factors: np.ndarray) -> Tensor:
    hessian = {}
    for i, first in enumerate(gradient):
        for j, second in enumerate(_derivatives(first, axis_factors, len(gradient) - i), i):
            hessian[i, j] = second
    return hessian


def _coherence(gradient: list[np.ndarray], sigmas: np.ndarray) -> np.ndarray:
    """Return the anisotropy of the structure tensor, which is high where the gradients share one direction."""
    pairs = combinations_with_replacement(range(len(gradient)), 2)
    mean, deviation = _eigenvalue_moments({(i, j): gaussian(gradient[i] * gradient[j], sigmas) for i, j in pairs})
    return deviation / (mean + np.float32(1e-9))


def _eigenvalue_moments(tensor: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the standard deviation of the eigenvalues, which follow directly from the entries."""
    size = max(tensor)[0] + 1
    mean = np.sum([tensor[i, i] for i in range(size)], axis=0) / size
    squares = np.zeros_like(mean)
    for (i, j), entry in tensor.items():
        squares += np.square(entry - mean) if i == j else 2 * np.square(entry)
    return mean, np.sqrt(squares / size)


def eigenvalues(tensor: Tensor) -> list[np.ndarray]:
    """Return the eigenvalues of symmetric 2 × 2 or 3 × 3 matrices in closed form, from the highest to the lowest."""
    mean, deviation = _eigenvalue_moments(tensor)
    if (2, 2) not in tensor:
        return [mean + deviation, mean - deviation]
    # The characteristic cubic is solved by the trigonometric method, on the matrix with its mean and scale removed.
    radius = deviation * np.float32(2**0.5)
    traceless = (tensor[i, j] - mean if i == j else tensor[i, j] for i, j in sorted(tensor))
    a, b, c, d, e, f = (entry / (radius + np.float32(1e-20)) for entry in traceless)
    determinant = a * (d * f - e * e) - b * (b * f - c * e) + c * (b * e - c * d)
    angle = np.arccos(np.clip(4 * determinant, -1, 1)) / 3
    return [mean + radius * np.cos(angle - np.float32(2 * np.pi / 3 * turn)) for turn in range(3)]
