"""Many features per pixel, one byte each, for strokes to learn from. C channels, A colour axes, B features."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from napari_mmseg.core.feature_set import FeatureSet
from napari_mmseg.core.image import Image, at, sample_sites
from napari_mmseg.core.limits import format_size, memory_limit
from napari_mmseg.core.moments import deviations
from napari_mmseg.core.projection import Projection, oriented, project_points
from napari_mmseg.core.settings import Settings
from napari_mmseg.kernels.separable import TRUNCATE, gaussian

SCALES = (0.7, 1.5, 3.0, 6.0, 12.0)  # σ in pixels of the finest axis
MAIN_AXES = 3  # the further colour axes are seen at the two finest scales
_MOST_AXES = 24
_NULL = 1e-8  # a direction with less than this variance, in standardised channels, is rounding error
_FAR = 1e4  # standard deviations at which a channel is clipped
_FILL = 2.0  # σ of the blur that carries values across the border of the mask
_SITES = 1 << 14
_CODES_PER_UNIT = 36  # so a byte spans ±17 standard deviations, in steps that grow from 1/36 of one
_WORKING_BYTES = 72  # per pixel of a picture, while the features are computed; a volume needs twice as many
_PIECE = 1 << 18


class Feature(NamedTuple):
    name: str
    values: np.ndarray  # image-shaped float32
    scale: float  # σ of its widest blur, in pixels
    emphasis: float  # how readily a linear model should lean on it
    is_level: bool = False  # a colour axis itself, blurred


class Codes(NamedTuple):
    values: np.ndarray  # (B, *shape) uint8
    scales: np.ndarray  # (B,) like the rest, as in `Feature`
    emphases: np.ndarray
    is_level: np.ndarray

    @property
    def levels(self) -> np.ndarray:
        """The indices of the colour axes under the two lightest blurs."""
        return np.flatnonzero(self.is_level & np.isin(self.scales, SCALES[:2]))


@dataclass(frozen=True, eq=False)
class Bank(FeatureSet):
    """A feature's code is 128 + 36 arsinh((value − centre)/spread), so a model keeps its intensity scale."""

    colours: Annotated[np.ndarray, "A C"]  # brightness, then the principal axes of what that leaves
    offset: Annotated[np.ndarray, "C"]
    n_axes: Annotated[int, Field(ge=2, le=3)]  # a bank of 2 takes a volume slice by slice
    centres: Annotated[np.ndarray, "B"]
    spreads: Annotated[np.ndarray, "B"]

    def __post_init__(self) -> None:
        if not len(self.colours) or (self.spreads <= 0).any():
            raise ValueError("its features are not valid")

    @classmethod
    def fit(cls, image: Image, settings: Settings) -> tuple[Self, Codes]:
        """The bank, and its features of this image."""
        sites = sample_sites(image.inside, settings.seed, _SITES)
        colours, offset = _colour_axes(at(image.channels, sites).astype(np.float64))
        n_axes, statistics = max(len(image.spatial_axes), 2), []
        bank = cls(colours, offset, n_axes, np.zeros(0), np.zeros(0))

        def scaled(features: Iterator[Feature]) -> Iterator[tuple[Feature, float, float]]:
            for feature in features:
                statistics.append((float(np.median(sample := feature.values[sites])), _spread(sample)))
                yield feature, *statistics[-1]

        needed, limit = image.inside.size * bank.pixel_bytes, memory_limit()
        if needed > limit:
            raise ValueError(
                f"Strokes on this image need about {format_size(needed)} of memory, and the limit is "
                f"{format_size(limit)}. Paint on a crop, and apply its model."
            )
        bank, features = bank.fitted_features(image, settings)
        codes = _encoded(scaled(features), bank.n_features, image.shape)
        centres, spreads = np.transpose(statistics)
        return replace(bank, centres=centres, spreads=spreads), codes

    def transform(self, image: Image, settings: Settings) -> Codes:
        scaled = zip(self.features(image, settings), self.centres.tolist(), self.spreads.tolist(), strict=True)
        return _encoded(scaled, self.n_features, image.shape)

    @property
    @abstractmethod
    def n_features(self) -> int: ...

    @property
    def pixel_bytes(self) -> int:
        return self.n_features + _WORKING_BYTES * (self.n_axes - 1)

    @property
    @abstractmethod
    def widest(self) -> float:
        """σ of the widest blur, or one with the same reach."""

    @abstractmethod
    def features(self, image: Image, settings: Settings) -> Iterator[Feature]:
        """One at a time, so that only their codes are all in memory."""

    def fitted_features(self, image: Image, settings: Settings) -> tuple[Self, Iterator[Feature]]:
        """For a bank that has more to measure on its first image."""
        return self, self.features(image, settings)

    def halo(self, couplings: tuple[float, ...], n_sites: np.ndarray) -> np.ndarray:
        widths = self.widths(couplings)
        return n_sites + np.ceil(TRUNCATE * (self.widest + _FILL) * widths).astype(int) + 2 * (widths > 0)

    def widths(self, couplings: tuple[float, ...]) -> np.ndarray:
        """Per axis, the pixels that span one of the finest axis; 0 along the axes that the filters do not cross."""
        widths = np.array(couplings)
        widths[np.argsort(widths, kind="stable")[: -self.n_axes]] = 0
        return widths

    def colour_planes(self, image: Image, count: int = _MOST_AXES) -> Iterator[np.ndarray]:
        """Image-shaped float32, for the first `count` colour axes. What lies outside the mask has no effect."""
        sigmas = _FILL * self.widths(image.couplings)
        support = None if image.inside.all() else gaussian(image.inside.astype(np.float32), sigmas) + np.float32(1e-4)
        channels = image.channels.reshape(image.n_channels, -1)
        for axis in self.colours[:count]:
            plane, step = np.empty(image.inside.size, np.float32), max(_PIECE // image.n_channels, 1)
            for start in range(0, len(plane), step):
                with np.errstate(invalid="ignore", over="ignore"):  # of the values that are left out
                    values = project_points(channels[:, start : start + step], Projection(self.offset, axis[None]))
                plane[start : start + step] = np.clip(values[0], -_FAR, _FAR)
            plane = np.where(image.inside, plane.reshape(image.shape), np.float32(0))
            yield plane if support is None else np.where(image.inside, plane, gaussian(plane, sigmas) / support)


@dataclass(frozen=True, eq=False)
class Intensities(Bank):
    """The channels alone, under blurs that only take out noise."""

    name = "intensities"

    @property
    def n_features(self) -> int:
        return 3 * len(self.colours)

    @property
    def widest(self) -> float:
        return SCALES[1]

    def features(self, image: Image, settings: Settings) -> Iterator[Feature]:
        widths = self.widths(image.couplings)
        for number, plane in enumerate(self.colour_planes(image)):
            for sigma in 0, *SCALES[:2]:
                yield Feature(f"{axis_name(number)} {sigma:g}", gaussian(plane, sigma * widths), sigma, 4.0, True)


def axis_name(number: int) -> str:
    return f"colour {number}" if number else "brightness"


def decoded(codes: np.ndarray) -> np.ndarray:
    """The features, in standard deviations from their centres."""
    return np.sinh((codes - 128.0) / _CODES_PER_UNIT)


def _encoded(scaled: Iterator[tuple[Feature, float, float]], count: int, shape: tuple[int, ...]) -> Codes:
    codes, notes = np.empty((count, *shape), np.uint8), list[Any]()
    for plane, (feature, centre, spread) in zip(codes, scaled, strict=True):
        values = feature.values - np.float32(centre)
        values /= np.float32(spread)
        np.arcsinh(values, out=values)
        values *= _CODES_PER_UNIT
        values += 128.5
        np.copyto(plane, np.clip(values, 0, 255, out=values), casting="unsafe")
        notes.append((feature.scale, feature.emphasis, feature.is_level))
    return Codes(codes, *map(np.array, zip(*notes, strict=True)))


def _spread(sample: np.ndarray) -> float:
    """A standard deviation that a few wild values do not sway."""
    return max(float(_tamed(sample).std()), 1e-5)


def _tamed(values: np.ndarray) -> np.ndarray:
    """With each row clipped to its middle 99.8%, unless nothing would be left of it."""
    low, high = np.quantile(values, [0.001, 0.999], axis=-1, keepdims=True)
    return np.where(high > low, np.clip(values, low, high), values)


def _colour_axes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(A, C) axes of unit variance for (C, N) values, and their (C,) origin."""
    values = _tamed(values)
    offset = values[:, 0] + (values - values[:, :1]).mean(axis=1)
    centred = values - offset[:, None]
    spreads = deviations(centred, axis=1)
    if not spreads.any():
        return np.full((1, len(values)), 1 / len(values)), offset
    scale = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 0)
    # Where the channels cancel out, as shares of a whole do, the one that varies most stands for the brightness.
    is_lit = centred.sum(axis=0).std() > 0.1 * spreads.max()
    brightness = 1.0 * ((spreads > 0) if is_lit else np.arange(len(values)) == spreads.argmax())
    brightness /= (brightness @ centred).std()
    slopes = centred @ (brightness @ centred) / centred.shape[1]
    rest = scale[:, None] * (np.eye(len(values)) - np.outer(slopes, brightness))
    residuals = rest @ centred
    variances, axes = np.linalg.eigh(residuals @ residuals.T / centred.shape[1])
    kept = np.flatnonzero(variances > _NULL)[::-1][: _MOST_AXES - 1]
    return np.vstack([brightness, oriented(axes.T[kept]) @ rest / np.sqrt(variances[kept, None])]), offset
