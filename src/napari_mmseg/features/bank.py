"""The base class of the feature banks that strokes learn from. A bank gives many features per pixel, one byte each.

In shapes, C counts the channels, A the colour axes and B the features. The colour axes are the brightness, and then the
principal components of what the brightness leaves unexplained.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from napari_mmseg.core.feature_set import FeatureSet
from napari_mmseg.core.image import Image, at, check_image, sample_sites
from napari_mmseg.core.limits import NeedsTiles, format_size, memory_limit
from napari_mmseg.core.moments import deviations
from napari_mmseg.core.pixel_size import Zoom, checked_zoom
from napari_mmseg.core.projection import Projection, oriented, project_points
from napari_mmseg.core.regions import PaddedSize, Region, shape_of, whole_of
from napari_mmseg.core.settings import Settings
from napari_mmseg.features.quantisation import quantise
from napari_mmseg.kernels.separable import TRUNCATE, gaussian

# The banks blur by these σ, in pixels of the finest axis.
SCALES = (0.7, 1.5, 3.0, 6.0, 12.0)
# An image with more channels than this is reduced to this many colour axes, to bound the number of features.
_MAX_COLOUR_AXES = 24
# A direction with less than this variance, in standardised channels, is rounding error and gives no colour axis.
_MIN_VARIANCE = 1e-8
# A colour axis is clipped at this many standard deviations, so that a wild value cannot overflow the filters.
_CLIP_DEVIATIONS = 1e4
# Pixels outside the mask are filled from those inside by a blur of this σ, so that the mask's border is not an edge.
_FILL_SIGMA = 2.0
# The colour axes and the quantisation are fitted on this many pixels.
_FITTED_PIXELS = 1 << 14
# Unless a bank says otherwise, computing its features takes this many bytes per pixel in 2-D, and twice that in 3-D.
_WORKING_BYTES = 72
# The result that is being corrected, the new one and its maps take about this many bytes per pixel.
_RESULT_BYTES = 96
# The channels are projected this many values at a time, so that no floating-point copy of them all is needed.
_CHUNK_VALUES = 1 << 18


class Feature(NamedTuple):
    """One feature of every pixel, before it is quantised."""

    name: str
    values: np.ndarray  # The array is float32, and has the image's shape.
    scale: float  # This is the σ, in pixels, of the widest blur that went into the feature.
    emphasis: float = 1.0  # Logistic regression leans more readily on a feature of higher emphasis.
    # True marks a colour axis that is only blurred. Threshold splits and the check for accidental paint use these. A
    # bank that has any must have one for every colour axis at each of the first two `SCALES`.
    is_intensity: bool = False


class QuantisedFeatures(NamedTuple):
    """All B features of an image as bytes, with the `scale`, `emphasis` and `is_intensity` of each `Feature`."""

    values: np.ndarray  # The array is uint8, and has the shape (B, *image shape).
    scales: np.ndarray
    emphases: np.ndarray
    is_intensity: np.ndarray

    @property
    def flattened(self) -> np.ndarray:
        """The values in the shape (B, pixels)."""
        return self.values.reshape(len(self.values), -1)

    @property
    def intensity_indices(self) -> np.ndarray:
        """The indices of the features that are colour axes under one of the two lightest blurs."""
        return np.flatnonzero(self.is_intensity & np.isin(self.scales, SCALES[:2]))


@dataclass(frozen=True, eq=False)
class Bank(FeatureSet):
    """A set of features for strokes to learn from.

    A subclass gives `name`, `description`, `reach` and `features`, and is registered in `features/registry.py`.

    A feature is quantised to 128 + 36 arsinh((value − centre)/spread). The centres and spreads are measured on the
    first image and saved with the model, so that one value gives one byte in every image.
    """

    # The help of the setting `features` shows this text after the bank's name, as in "filters adds edges".
    description: ClassVar[str]
    # A bank that describes texture has its probabilities pooled over its reach, and its models accept images whose
    # intensities are unlike those of the first.
    describes_texture: ClassVar[bool] = True

    colours: Annotated[np.ndarray, "A C"]  # Each row projects the channels on one colour axis.
    offset: Annotated[np.ndarray, "C"]  # This is subtracted from the channels before they are projected.
    n_axes: Annotated[int, Field(ge=2, le=3)]  # A bank that was fitted in 2-D filters a volume slice by slice.
    centres: Annotated[np.ndarray, "B"]
    spreads: Annotated[np.ndarray, "B"]
    zoom: Zoom = field(default=1.0, kw_only=True, metadata={"optional": True})

    def __post_init__(self) -> None:
        if not len(self.colours) or (self.spreads <= 0).any():
            raise ValueError("its features are not valid")

    @property
    @abstractmethod
    def reach(self) -> float:
        """How far the features look, as the σ in pixels of a Gaussian blur that looks as far. Tiles overlap by it."""

    @abstractmethod
    def features(self, image: Image, settings: Settings) -> Iterator[Feature]:
        """Yield the features one at a time, so that only their quantised values are all in memory at once."""

    def features_within(
        self, image: Image, settings: Settings, core: Region, slack: np.ndarray | int = 0
    ) -> Iterator[Feature]:
        """Yield the features of one region. A bank can override this to save the work on the halo around it.

        The outer `slack` pixels of the region only feed a smoothing of the rest, so their features need not be exact.
        """
        return (feature._replace(values=feature.values[core]) for feature in self.features(image, settings))

    @classmethod
    def setting_name(cls) -> str:
        """Return the value of the setting `features` that selects this bank. Saved models use `name`."""
        return cls.name

    @classmethod
    def check_available(cls) -> None:
        """Raise a `ValueError` if the bank needs something that is not installed."""

    def zoomed(self, factor: float) -> Self:
        return replace(self, zoom=checked_zoom(self.zoom * factor))

    def require_memory(self, image: Image) -> None:
        """Raise `NeedsTiles` unless the features of a whole image fit in memory. A sample is always small enough."""
        needed, limit = image.inside.size * (self.pixel_bytes + _RESULT_BYTES), memory_limit()
        if needed > limit and image.source is not None:
            raise NeedsTiles(
                f"Strokes on this image need about {format_size(needed)} of memory, and the limit is "
                f"{format_size(limit)}."
            )

    @classmethod
    def fit(cls, image: Image, settings: Settings) -> tuple[Self, QuantisedFeatures]:
        """Fit the colour axes and the quantisation to an image, and return the bank with that image's features."""
        sites = sample_sites(image.inside, settings.seed, _FITTED_PIXELS)
        colours, offset = _colour_axes(at(image.channels, sites).astype(np.float64))
        bank = cls(colours, offset, max(len(image.spatial_axes), 2), centres=np.zeros(0), spreads=np.zeros(0))
        bank.require_memory(image)
        bank, features = bank.fit_features(image, settings)
        flat_sites, centres, spreads = np.ravel_multi_index(sites, image.shape), [], []

        def measured() -> Iterator[tuple[Feature, float, float]]:
            for feature in features:
                sample = np.sort(feature.values.reshape(-1)[flat_sites])
                centres.append(float(sample[len(sample) // 2]))
                spreads.append(_robust_deviation(sample))
                yield feature, centres[-1], spreads[-1]

        quantised = _quantise(measured(), bank.n_features, image.shape, settings.threads)
        return replace(bank, centres=np.array(centres), spreads=np.array(spreads)), quantised

    def fit_features(self, image: Image, settings: Settings) -> tuple[Self, Iterator[Feature]]:
        """Return the bank and the features of its first image. A bank with parameters of its own fits them here."""
        return self, self.features(image, settings)

    def transform(
        self, image: Image, settings: Settings, core: Region | None = None, slack: np.ndarray | int = 0
    ) -> QuantisedFeatures:
        """Return the features of an image, or those of its region `core`."""
        core = core or whole_of(image.shape)
        features = self.features_within(image, settings, core, slack)
        with_scales = zip(features, self.centres.tolist(), self.spreads.tolist(), strict=True)
        return _quantise(with_scales, self.n_features, shape_of(core), settings.threads)

    @property
    def n_features(self) -> int:
        """The number of features, counted on a tiny blank image. A bank that is slow to run states it instead."""
        blank = np.zeros((len(self.offset), *(8,) * self.n_axes), np.float32)
        return sum(1 for _ in self.features(check_image(blank, channel_axis=0), Settings()))

    @property
    def pixel_bytes(self) -> int:
        return self.n_features + _WORKING_BYTES * (self.n_axes - 1)

    def working_bytes(self, couplings: tuple[float, ...], padded_size: PaddedSize, slack: np.ndarray | int = 0) -> int:
        """Return the memory that `transform` needs for a tile with a margin of `slack`, including the result."""
        return padded_size(self.halo(couplings, np.zeros(len(couplings), int) + slack)) * self.pixel_bytes

    def halo(self, couplings: tuple[float, ...], n_sites: np.ndarray) -> np.ndarray:
        factors = self.axis_factors(couplings)
        for_blurs = np.ceil(TRUNCATE * (self.reach + _FILL_SIGMA) * factors).astype(int)
        for_derivatives = np.where(factors > 0, 2, 0)
        return n_sites + for_blurs + for_derivatives

    def axis_factors(self, couplings: tuple[float, ...]) -> np.ndarray:
        """Return, per axis, the factor that converts a length in the first image's finest pixels to this image's.

        The factor is 0 along the axes that the filters must not cross: time, and a volume's slices for a 2-D bank.
        """
        factors = self.zoom * np.array(couplings)
        coarsest_first = np.argsort(factors, kind="stable")
        factors[coarsest_first[: -self.n_axes]] = 0
        return factors

    def colour_planes(self, image: Image, count: int = _MAX_COLOUR_AXES) -> Iterator[np.ndarray]:
        """Yield the image on each of the first `count` colour axes, as float32, beginning with the brightness.

        Pixels outside the mask are filled from those inside, so that their own values have no effect.
        """
        sigmas = _FILL_SIGMA * self.axis_factors(image.couplings)
        coverage = None
        if not image.inside.all():
            coverage = gaussian(image.inside.astype(np.float32), sigmas) + np.float32(1e-4)
        channels = image.channels.reshape(image.n_channels, -1)
        for axis in self.colours[:count]:
            plane = _project(channels, Projection(self.offset, axis[None])).reshape(image.shape)
            if coverage is not None:
                plane[~image.inside] = 0
                np.divide(gaussian(plane, sigmas), coverage, out=plane, where=~image.inside)
            yield plane


def axis_name(number: int) -> str:
    """Return the name of a colour axis, for the names of its features."""
    return f"colour {number}" if number else "brightness"


def _quantise(
    features: Iterator[tuple[Feature, float, float]], count: int, shape: tuple[int, ...], threads: int | None
) -> QuantisedFeatures:
    """Quantise `count` features, each of which comes with its centre and its spread."""
    planes = np.empty((count, *shape), np.uint8)
    scales, emphases, is_intensity = np.empty(count), np.empty(count), np.empty(count, bool)
    for index, (feature, centre, spread) in zip(range(count), features, strict=True):
        quantise(feature.values, centre, spread, planes[index], threads)
        scales[index], emphases[index], is_intensity[index] = feature.scale, feature.emphasis, feature.is_intensity
    return QuantisedFeatures(planes, scales, emphases, is_intensity)


def _project(channels: np.ndarray, projection: Projection) -> np.ndarray:
    """Project (C, pixels) channels on one colour axis, and return the clipped float32 values."""
    plane = np.empty(channels.shape[1], np.float32)
    step = max(_CHUNK_VALUES // len(channels), 1)
    for start in range(0, len(plane), step):
        with np.errstate(invalid="ignore", over="ignore"):  # Pixels outside the mask may hold any value.
            values = project_points(channels[:, start : start + step], projection)
        plane[start : start + step] = np.clip(values[0], -_CLIP_DEVIATIONS, _CLIP_DEVIATIONS)
    return plane


def _robust_deviation(ordered: np.ndarray) -> float:
    """Return a standard deviation of sorted values that is above 0, and that a few outliers cannot inflate."""
    low, high = ordered[len(ordered) // 1000], ordered[-1 - len(ordered) // 1000]
    return max(float((ordered.clip(low, high) if high > low else ordered).std()), 1e-5)


def _clip_outliers(values: np.ndarray) -> np.ndarray:
    """Clip each row to its middle 99.8%, unless that would make the row constant."""
    low, high = np.quantile(values, [0.001, 0.999], axis=-1, keepdims=True)
    return np.where(high > low, np.clip(values, low, high), values)


def _colour_axes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (A, C) colour axes along which the (C, N) values have unit variance, and the (C,) mean of the values."""
    values = _clip_outliers(values)
    # The mean is taken relative to the first pixel, so that a constant channel is centred on exactly 0.
    offset = values[:, 0] + (values - values[:, :1]).mean(axis=1)
    centred = values - offset[:, None]
    spreads = deviations(centred, axis=1)
    if not spreads.any():
        return np.full((1, len(values)), 1 / len(values)), offset
    brightness = _brightness_axis(centred, spreads)
    return np.vstack([brightness, _residual_axes(centred, spreads, brightness)]), offset


def _brightness_axis(centred: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Return the axis that sums the channels, scaled to unit variance.

    If that sum hardly varies, as when the channels are shares of a whole, the channel that varies most is used alone.
    """
    sum_varies = centred.sum(axis=0).std() > 0.1 * spreads.max()
    is_summed = spreads > 0 if sum_varies else np.arange(len(centred)) == spreads.argmax()
    axis = is_summed.astype(float)
    return axis / (axis @ centred).std()


def _residual_axes(centred: np.ndarray, spreads: np.ndarray, brightness: np.ndarray) -> np.ndarray:
    """Return the whitened principal axes of the standardised channels, once the brightness is regressed out of them."""
    n_channels, n_pixels = centred.shape
    standardise = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 0)
    slopes = centred @ (brightness @ centred) / n_pixels
    to_residuals = standardise[:, None] * (np.eye(n_channels) - np.outer(slopes, brightness))
    residuals = to_residuals @ centred
    variances, axes = np.linalg.eigh(residuals @ residuals.T / n_pixels)
    kept = np.flatnonzero(variances > _MIN_VARIANCE)[::-1][: _MAX_COLOUR_AXES - 1]
    return oriented(axes.T[kept]) @ to_residuals / np.sqrt(variances[kept, None])
