"""The descent on one cue, which goes back to a count that is set beforehand. These fits are the suggestions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from napari_mmseg.core.colour import Exposure
from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.kmeans import kmeans, lloyd, nearest
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.model import Model
from napari_mmseg.core.presets import PRESETS
from napari_mmseg.core.projection import Projection, oriented
from napari_mmseg.core.regions import Region, relative
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sites.overview import overview_of
from napari_mmseg.core.sites.sample import Sample, draw_sample
from napari_mmseg.core.state import Hierarchy
from napari_mmseg.corrections.artefacts import find_fill, find_padding
from napari_mmseg.features.cued import Cued, measure_cue
from napari_mmseg.features.cues import CUES
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.descent import by_lifetime, descend, go_back
from napari_mmseg.methods.fitting import Fit, Log
from napari_mmseg.methods.hierarchy import hierarchy_of
from napari_mmseg.methods.labelling import Labeller
from napari_mmseg.methods.mixture import MixtureMethod
from napari_mmseg.methods.residual import Residual, ResidualCriterion

R = TypeVar("R")

_POINTS = 8192
_BLUR_STEPS, _STRENGTH = 0, 3.0  # a cue is smooth already
_SETTLING_SWEEPS = 1
_FLOOR = 1e-4  # on a variance; the features have a total variance of 1
_MINOR = 1e-3  # an axis with less than this share of the variance is dropped
_MOST_AXES = 3
_OUTSTANDING = 1.6


@dataclass(frozen=True)
class OnCue(MixtureMethod):
    """`count` components divide the cue. Those that `apart` marks are one class, and all the rest are another."""

    cue: str
    count: int
    apart: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None  # takes the (J,) means and (N,) values

    objective_name = "score"

    def search(self, raster: Raster, settings: Settings, log: Log) -> Stage[tuple[Fit, Hierarchy]]:
        if raster.n_channels < PRESETS[settings.preset].least_channels:
            raise ValueError(f"The preset {settings.preset} needs an image with several channels. Use default.")
        fit = yield from _prepared(raster, self.cue, settings, log)
        is_grouped = self.apart is not None and settings.n_classes in (None, 2)
        count = self.count if is_grouped else settings.n_classes or self.count
        points = np.ascontiguousarray(fit.planes.values[:, fit.grid.subsample(fit.grid.inside, _POINTS)].T, float)
        start = _start(points, max(count, settings.max_classes), fit.floor, settings.seed)
        fit.start(start, fit.smoothing(_BLUR_STEPS, _STRENGTH))
        criterion = ResidualCriterion(fit.planes, fit.floor, settings.epsilon)
        levels = yield from descend(fit, criterion, partial(_drop_component, points), _SETTLING_SWEEPS)
        level = next(level for level in levels if len(level) <= count)
        go_back(fit, level, level.smoothing)
        if self.apart is not None and is_grouped and len(level) > 2:
            is_apart = self.apart(level.mixture.means[:, 0], points[:, 0])
            fit.field.mixture = replace(level.mixture, component_class=is_apart.astype(int))
            log.event += ", joined into 2"
        return fit, hierarchy_of(fit, levels, fit.mixture.n_classes)

    def floor(self, of_rounding: np.ndarray) -> np.ndarray:
        return _FLOOR * np.eye(len(of_rounding))


def lowest(means: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.arange(len(means)) == means.argmin()


def highest(means: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.arange(len(means)) == means.argmax()


def farthest(means: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The end with the longer tail."""
    return highest(np.abs(means - values.mean()), values)


def outstanding(means: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The highest, and those that begin well above the background: the lower three quarters of the values."""
    least, usual = np.quantile(values, [0, 0.75])
    below = np.where(means[:, None] > means, means, -np.inf).max(axis=1)
    return highest(means, values) | ((means + below) / 2 - least > _OUTSTANDING * (usual - least))


class _CueFit(Fit):
    """Its sample holds the cue's planes, so the image's own values there come beside it."""

    plain: Image

    @property
    def is_of_sample(self) -> bool:
        return self.labeller.image is self.plain

    def intensities(self, mixture: Mixture) -> np.ndarray:
        return mixture.means @ self._slopes

    @cached_property
    def _slopes(self) -> np.ndarray:
        sites = self.grid.subsample(self.grid.inside, _POINTS)
        features, values = self.planes.values[:, sites].T, self.plain.intensity[self.grid.unravel(sites)].astype(float)
        return np.linalg.lstsq((features - features.mean(axis=0)).astype(float), values - values[0])[0]


class _Measured(Raster):
    """A cue's planes of an image beyond memory, computed for each region that is read."""

    def __init__(self, raster: Raster, cue: str, exposure: Exposure) -> None:
        self._raster, self._cue, self._exposure = raster, cue, exposure
        self.spacing, self.time_axis = raster.spacing, raster.time_axis

    @property
    def shape(self) -> tuple[int, ...]:
        return self._raster.shape

    @cached_property
    def n_channels(self) -> int:
        return self.read((slice(0, 1),) * len(self.shape)).n_channels

    def each(self, work: Callable[[Region], R], regions: Sequence[Region], threads: int | None) -> Iterator[R]:
        return self._raster.each(work, regions, threads)

    def read(self, region: Region) -> Image:
        margins = zip(region, CUES[self._cue].halo(self.couplings).tolist(), self.shape, strict=True)
        wide = tuple(slice(max(part.start - halo, 0), min(part.stop + halo, size)) for part, halo, size in margins)
        return measure_cue(self._raster.read(wide), self._cue, self._exposure).read(relative(region, wide))


def _prepared(raster: Raster, cue: str, settings: Settings, log: Log) -> Stage[Fit]:
    """On the same tiles of the image, whether or not it is in memory."""
    overview = yield from overview_of(raster, settings.threads)
    fill, content = find_fill(overview.image), overview.image.inside
    if fill is not None:
        content = content & ~find_padding(overview.image, fill)
    exposure = Exposure.of_image(replace(overview.image, inside=content))
    measured = measure_cue(raster, cue, exposure) if isinstance(raster, Image) else _Measured(raster, cue, exposure)
    plain, sample = (draw_sample(each, overview, content, 1, settings.threads) for each in (raster, measured))
    if fill is not None and (plain.image.inside & ~(padding := find_padding(plain.image, fill))).any():
        plain, sample = plain.without(padding), sample.without(padding)
    features = Cued(_principal_axes(sample), cue, exposure)
    if isinstance(raster, Image) and isinstance(measured, Image):
        labeller = Labeller(raster, features, settings, measured)
    else:
        labeller = Labeller(plain.image, features, settings, sample.image, is_thinned=True)
    floor = _FLOOR * np.eye(len(features.projection.matrix))
    fit = _CueFit(log, labeller, sample, floor, Model.blank(settings, raster.n_channels))
    fit.plain = plain.image
    return fit


def _principal_axes(sample: Sample) -> Projection:
    """With a total variance of 1."""
    values = sample.image.channels[:, sample.image.inside].astype(float)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(values, bias=True)))
    kept = np.flatnonzero(variances >= min(_MINOR * variances.sum(), variances[-1]))[::-1][:_MOST_AXES]
    return Projection(values.mean(axis=1), oriented(axes.T[kept]) / np.sqrt(max(variances.sum(), 1e-8)))


def _start(points: np.ndarray, count: int, floor: np.ndarray, seed: int) -> Mixture:
    """k-means on (N, F) points. Differences that the floor hides, such as rounding errors, make no class."""
    centres = kmeans(np.round(points / np.sqrt(_FLOOR)) * np.sqrt(_FLOOR), count, np.random.default_rng(seed))
    clusters = nearest(points, centres)
    spread = points - centres[clusters]
    mixture = Mixture.tied(centres, spread.T @ spread / len(spread) + floor)
    return by_lifetime(mixture, np.bincount(clusters, minlength=len(centres)))


def _drop_component(points: np.ndarray, mixture: Mixture, residual: Residual) -> Mixture:
    """Without the pruned class, and with the means moved by Lloyd's iteration to share out the points."""
    left = mixture.subset(np.flatnonzero(mixture.weights))
    return replace(left, means=lloyd(points, left.means))
