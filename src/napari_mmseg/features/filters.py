"""A multi-scale filter bank for 2-D and 3-D images.

Every σ is in pixels of the finest axis. `axis_factors` converts it for the other axes, so that a blur has the same
physical width along all of them. The order of the features is part of a saved model, and must not change.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.regions import PaddedSize, Region, whole_of
from napari_mmseg.core.settings import Settings
from napari_mmseg.features.bank import SCALES, Bank, Feature, axis_name
from napari_mmseg.features.planes import PaddedPlane, beyond_slack
from napari_mmseg.kernels.separable import derivative, dilation, erosion, gaussian, gaussian_radii
from napari_mmseg.kernels.tensors import Tensor, anisotropy, eigenvalues

# This many colour axes, counting the brightness, are blurred at every scale. The rest get only the two finest.
_MAIN_AXES = 3
# Texture is averaged over windows of these sizes, as multiples of the σ of its derivatives.
_WINDOWS = (2, 5)
# This is added to a local contrast before dividing by it, so that the noise of a flat region is not amplified.
_CONTRAST_FLOOR = 0.02
# Features that measure brightness or colour have this emphasis, while those that measure shape have 1.
_INTENSITY_EMPHASIS = 2.0
# The working memory in bytes for each pixel of a tile, of its margins for texture, and of its whole halo.
_CORE_BYTES, _TEXTURE_BYTES_PER_AXIS, _HALO_BYTES = 32, 12, 4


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
        return self.features_within(image, settings, whole_of(image.shape))

    def features_within(
        self, image: Image, settings: Settings, core: Region, slack: np.ndarray | int = 0
    ) -> Iterator[Feature]:
        axis_factors = self.axis_factors(image.couplings)
        planes = (PaddedPlane(values, core, settings.threads, slack) for values in self.colour_planes(image))
        brightness = next(planes)
        yield from _gaussian_features(brightness, axis_factors, self.scales, self.n_axes)
        yield from _morphological_features(brightness, axis_factors, self.scales[1:])
        for number, plane in enumerate(planes, 1):
            is_main = number < _MAIN_AXES
            for sigma in self.scales if is_main else SCALES[:2]:
                yield _intensity(number, sigma, plane.blurred(sigma * axis_factors))
            if is_main:
                yield _feature(f"{axis_name(number)} roughness", SCALES[3], _roughness(plane, axis_factors))

    @property
    def pixel_bytes(self) -> int:
        return self.working_bytes((1.0,) * self.n_axes, lambda _: 1)

    def working_bytes(self, couplings: tuple[float, ...], padded_size: PaddedSize, slack: np.ndarray | int = 0) -> int:
        margins = np.zeros(len(couplings), int) + slack
        for_texture = beyond_slack(
            _texture_margins(_WINDOWS[-1] * self.scales[-3], self.axis_factors(couplings)), slack
        )
        in_core = padded_size(margins) * (self.n_features + _CORE_BYTES)
        in_halo = padded_size(beyond_slack(self.halo(couplings, 0 * margins), slack) + margins) * _HALO_BYTES
        return in_core + in_halo + padded_size(margins + for_texture) * _TEXTURE_BYTES_PER_AXIS * self.n_axes

    def maps(self, image: Image, settings: Settings) -> dict[str, np.ndarray]:
        shown = "edges 1.5", "curvature 1 1.5", "local contrast 1.5", "coherence 3"
        # A subclass's slower features are not needed here.
        features = Filters.features_within(self, image, settings, whole_of(image.shape))
        return {feature.name: feature.values * image.inside for feature in features if feature.name in shown}


def _feature(name: str, sigma: float, values: np.ndarray, emphasis: float = 1.0) -> Feature:
    """Make a feature whose emphasis falls with its σ, since a stroke holds few independent values of a coarse one."""
    discount = min((SCALES[1] / sigma) ** 0.25, 1)
    return Feature(f"{name} {sigma:g}", values, sigma, emphasis * discount)


def _intensity(axis_number: int, sigma: float, blurred: np.ndarray) -> Feature:
    return _feature(axis_name(axis_number), sigma, blurred, _INTENSITY_EMPHASIS)._replace(is_intensity=True)


def _gaussian_features(
    plane: PaddedPlane, axis_factors: np.ndarray, scales: tuple[float, ...], n_axes: int
) -> Iterator[Feature]:
    """Yield, for each scale, the blur, the difference of Gaussians, the contrast and the derivative features.

    The contrast is measured against the surroundings, which are the plane blurred at twice the coarsest scale.
    """
    wide = 2 * scales[-1]
    surroundings = plane.blurred(wide * axis_factors)
    variance = _mean_square(plane, wide, axis_factors) - np.square(surroundings)
    deviation = np.sqrt(np.maximum(variance, 0, out=variance), out=variance)
    deviation += np.float32(_CONTRAST_FLOOR)
    finer = plane.cropped
    for sigma in scales:
        windows = [window * sigma for window in _WINDOWS] if sigma < scales[-2] else []
        margins = _texture_margins(max(windows, default=0), axis_factors)
        blurred = plane.filtered(gaussian, sigma * axis_factors, margins)
        gradient = _derivatives(blurred, axis_factors, n_axes)
        blurred_core = np.ascontiguousarray(blurred.cropped)
        del blurred
        yield _intensity(0, sigma, blurred_core)
        yield _feature("band", sigma, finer - blurred_core)
        finer = blurred_core
        if sigma < scales[-1]:
            yield _feature("contrast", sigma, blurred_core - surroundings)._replace(scale=wide)
            yield _feature("local contrast", sigma, (blurred_core - surroundings) / deviation)._replace(scale=wide)
        yield from _derivative_features(gradient, sigma, windows, axis_factors)
        del gradient
    yield _feature("brightness", wide, surroundings)
    yield _feature("band", wide, finer - surroundings)


def _texture_margins(window: float, axis_factors: np.ndarray) -> np.ndarray:
    """Return the margins for second derivatives that are then averaged over a window of this σ."""
    return gaussian_radii(window * axis_factors) + np.where(axis_factors > 0, 2, 0)


def _mean_square(plane: PaddedPlane, sigma: float, axis_factors: np.ndarray) -> np.ndarray:
    denoised = plane.filtered(gaussian, axis_factors, gaussian_radii(sigma * axis_factors))
    return denoised.with_values(np.square(denoised.values)).blurred(sigma * axis_factors)


def _derivative_features(
    gradient: list[PaddedPlane], sigma: float, windows: list[float], axis_factors: np.ndarray
) -> Iterator[Feature]:
    """Yield the edges and the curvatures and, if there are `windows`, the texture.

    The texture is how aligned the gradients are around each pixel, and how strong the valleys and the ridges are there.
    """
    squares = np.square(gradient[0].cropped)
    for slopes in gradient[1:]:
        squares += np.square(slopes.cropped)
    yield _feature("edges", sigma, np.sqrt(squares, out=squares))
    curvatures = [gradient[0].with_values(each) for each in eigenvalues(_hessian(gradient, axis_factors))]
    for number, curvature in enumerate(curvatures, 1):
        yield _feature(f"curvature {number}", sigma, curvature.cropped)
    if not windows:
        return
    width = windows[-1]
    valleys = curvatures[0].with_values(np.maximum(curvatures[0].values, 0)).blurred(width * axis_factors)
    ridges = -curvatures[-1].with_values(np.minimum(curvatures[-1].values, 0)).blurred(width * axis_factors)
    del curvatures, curvature
    for window in windows:
        yield _feature("coherence", window, _coherence(gradient, window * axis_factors))
    yield _feature("valleys", width, valleys)
    yield _feature("ridges", width, ridges)


def _morphological_features(
    brightness: PaddedPlane, axis_factors: np.ndarray, scales: tuple[float, ...]
) -> Iterator[Feature]:
    """Yield features of grey-level morphology, which tell objects apart by their width and keep outlines sharp."""

    def radii_of(sigma: float) -> np.ndarray:
        return np.round(int(sigma) * axis_factors).astype(int)

    def margins_of(sigma: float) -> np.ndarray:
        return np.maximum(radii_of(sigma), gaussian_radii(sigma / 2 * axis_factors))

    plane = brightness.filtered(gaussian, axis_factors, radii_of(scales[-1]) + margins_of(scales[-1]))
    for sigma in scales:
        radii = radii_of(sigma)
        lows, highs = (plane.filtered(extreme, radii, margins_of(sigma)) for extreme in (erosion, dilation))
        for name, extremes, inverse in ("opening", lows, dilation), ("closing", highs, erosion):
            flattened = inverse(extremes.values, radii, extremes.core, extremes.threads)
            yield _feature(name, sigma, flattened, _INTENSITY_EMPHASIS)
            yield _feature(f"top hat of the {name}", sigma, np.abs(plane.cropped - flattened))
        low, high = lows.blurred(sigma / 2 * axis_factors), highs.blurred(sigma / 2 * axis_factors)
        place = (plane.cropped - low) / (high - low + np.float32(_CONTRAST_FLOOR))
        yield _feature("place in the local range", sigma, place)


def _roughness(plane: PaddedPlane, axis_factors: np.ndarray) -> np.ndarray:
    margins = gaussian_radii(SCALES[3] * axis_factors)
    fine, coarse = (plane.filtered(gaussian, sigma * axis_factors, margins) for sigma in (SCALES[0], SCALES[2]))
    return fine.with_values(np.abs(fine.values - coarse.values)).blurred(SCALES[3] * axis_factors)


def _derivatives(plane: PaddedPlane, axis_factors: np.ndarray, count: int) -> list[PaddedPlane]:
    """Return the derivatives along the last `count` filtered axes.

    A 3-D bank treats a 2-D image as a volume that is constant along its first axis, so that derivative is 0.
    """
    axes = np.flatnonzero(axis_factors)[-count:]
    derivatives = [np.zeros(plane.values.shape, np.float32) for _ in range(count - len(axes))]
    derivatives += [derivative(plane.values, axis, 1 / axis_factors[axis], plane.threads) for axis in axes]
    return [plane.with_values(values) for values in derivatives]


def _hessian(gradient: list[PaddedPlane], axis_factors: np.ndarray) -> Tensor:
    rows = (_derivatives(first, axis_factors, len(gradient) - i) for i, first in enumerate(gradient))
    return [entry.values for row in rows for entry in row]


def _coherence(gradient: list[PaddedPlane], sigmas: np.ndarray) -> np.ndarray:
    """Return the anisotropy of the structure tensor, which is high where the gradients share one direction."""
    pairs = combinations_with_replacement([each.trimmed(gaussian_radii(sigmas)) for each in gradient], 2)
    return anisotropy([first.with_values(first.values * second.values).blurred(sigmas) for first, second in pairs])
