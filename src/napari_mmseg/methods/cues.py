"""The method behind the suggestions: filter the image with one cue, and divide the result into a fixed count of
classes.

J is the number of components, N that of sample points, and F that of features.
"""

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
from napari_mmseg.core.presets import DESCENT_SETTINGS, PRESETS, Preset
from napari_mmseg.core.projection import Projection, oriented
from napari_mmseg.core.regions import Region, relative
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sites.overview import overview_of
from napari_mmseg.core.sites.sample import Sample, draw_sample
from napari_mmseg.core.state import Hierarchy
from napari_mmseg.corrections.exclusion import without_artefacts
from napari_mmseg.corrections.survey import Survey
from napari_mmseg.features.cued import Cued, measure_cue
from napari_mmseg.features.cues import Cue, UsesCue
from napari_mmseg.features.grid_features import GridFeatures
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.descent import by_lifetime, descend, go_back
from napari_mmseg.methods.fitting import Fit
from napari_mmseg.methods.hierarchy import hierarchy_of
from napari_mmseg.methods.labelling import Labeller
from napari_mmseg.methods.log import Log
from napari_mmseg.methods.mixture import MixtureMethod
from napari_mmseg.methods.residual import Residual, ResidualCriterion

R = TypeVar("R")

_POINTS = 8192
_BLUR_STEPS, _STRENGTH = 0, 3.0  # no blur of the evidence is needed, since a cue is smooth already
_SETTLING_SWEEPS = 1
_FLOOR = 1e-4  # the least variance of a component; the features have a total variance of 1
_MINOR = 1e-3  # an axis with less than this share of the variance is dropped
_MOST_AXES = 3
_OUTSTANDING = 1.6  # how high an outstanding component begins, as a multiple of the background's range


@dataclass(frozen=True)
class FilterMethod(UsesCue, MixtureMethod):
    """Fit `count` Gaussian components to the planes of `cue`.

    The fit starts from more components, prunes them one at a time as `default` does, and returns to the level that has
    `count`. The other levels serve the count slider.

    Without `foreground`, each component is a class. With it, there are two classes. The function is given the (J,)
    means and the (N,) sampled values of the first feature, and returns True for the components of one class.
    """

    count: int
    foreground: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    objective_name = "score"

    def search(self, raster: Raster, settings: Settings, log: Log) -> Stage[tuple[Fit, Hierarchy]]:
        if raster.n_channels < PRESETS[settings.preset].least_channels:
            raise ValueError(f"The preset {settings.preset} needs an image with several channels. Use default.")
        fit = yield from _prepared(raster, self.cue, settings, log)
        is_grouped = self.foreground is not None and settings.n_classes in (None, 2)
        count = self.count if is_grouped else settings.n_classes or self.count
        points = np.ascontiguousarray(fit.planes.values[:, fit.grid.subsample(fit.grid.inside, _POINTS)].T, float)
        start = _start(points, max(count, settings.max_classes), fit.floor, settings.seed)
        fit.start(start, fit.smoothing(_BLUR_STEPS, _STRENGTH))
        criterion = ResidualCriterion(fit.planes, fit.floor, settings.epsilon)
        levels = yield from descend(fit, criterion, partial(_drop_component, points), _SETTLING_SWEEPS)
        level = next(level for level in levels if len(level) <= count)
        go_back(fit, level, level.smoothing)
        if self.foreground is not None and is_grouped and len(level) > 2:
            is_foreground = self.foreground(level.mixture.means[:, 0], points[:, 0])
            fit.field.mixture = replace(level.mixture, component_class=is_foreground.astype(int))
            log.jump("joined into 2")
        return fit, hierarchy_of(fit, levels, fit.mixture.n_classes)

    def floor(self, survey: Survey, features: GridFeatures) -> np.ndarray:
        return _floor(features)


def suggestion(
    name: str, description: str, method: FilterMethod, rank: float, pixel_bytes: int = 32, least_channels: int = 1
) -> Preset:
    """Return the record of a preset that `suggest` tries.

    `suggest` goes by rising `rank`, and stops after nine different results. `pixel_bytes` is the memory that computing
    the cue needs per pixel.
    """
    # The method's count is fixed, so the settings that decide a count have no effect.
    settings = [setting for setting in DESCENT_SETTINGS if setting not in ("epsilon", "use_global_weights")]
    return Preset(
        name,
        title=name.replace("-", " ").capitalize(),
        group="For one kind of feature",
        description=description,
        method=method,
        settings=(*settings, "seed", "exclude_artefacts"),
        memory=(pixel_bytes, 8),
        defaults={"max_classes": 6},
        works_in_tiles=True,
        least_channels=least_channels,
        suggestion_rank=rank,
    )


def lowest(means: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Choose the component with the lowest mean as the foreground."""
    return np.arange(len(means)) == means.argmin()


def highest(means: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Choose the component with the highest mean as the foreground."""
    return np.arange(len(means)) == means.argmax()


def farthest(means: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Choose the component whose mean is farthest from the mean of all values, on either side."""
    return highest(np.abs(means - values.mean()), values)


def outstanding(means: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Choose the highest component, and every other that begins well above the background.

    The background is the lower three quarters of the values. A component begins halfway from the one below it.
    """
    least, usual = np.quantile(values, [0, 0.75])
    below = np.where(means[:, None] > means, means, -np.inf).max(axis=1)
    return highest(means, values) | ((means + below) / 2 - least > _OUTSTANDING * (usual - least))


class _CueRaster(Raster):
    """A cue's planes of an image beyond memory, computed for each region as it is read."""

    def __init__(self, raster: Raster, cue: Cue, exposure: Exposure) -> None:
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
        margins = zip(region, self._cue.halo(self.couplings).tolist(), self.shape, strict=True)
        wide = tuple(slice(max(part.start - halo, 0), min(part.stop + halo, size)) for part, halo, size in margins)
        return measure_cue(self._raster.read(wide), self._cue, self._exposure).read(relative(region, wide))


def _prepared(raster: Raster, cue: Cue, settings: Settings, log: Log) -> Stage[Fit]:
    """Measure the cue and set up a fit on a sample of it. The sample is the same in memory and in tiles."""
    overview = yield from overview_of(raster, settings.threads)
    raster, overview = without_artefacts(raster, overview, settings)
    exposure = Exposure.of_image(overview.image)
    measured = measure_cue(raster, cue, exposure) if isinstance(raster, Image) else _CueRaster(raster, cue, exposure)
    plain, sample = (draw_sample(each, overview, settings.threads) for each in (raster, measured))
    features = Cued(_principal_axes(sample), cue.name, exposure)
    if isinstance(raster, Image) and isinstance(measured, Image):
        labeller = Labeller(raster, features, settings, measured)
    else:
        labeller = Labeller(plain.image, features, settings, sample.image)
    return Fit(log, labeller, sample, _floor(features), Model.blank(settings, raster.n_channels), plain.image)


def _floor(features: GridFeatures) -> np.ndarray:
    return _FLOOR * np.eye(len(features.projection.matrix))


def _principal_axes(sample: Sample) -> Projection:
    """Return the projection on the sample's leading principal axes, scaled to a total variance of 1."""
    values = sample.image.channels[:, sample.image.inside].astype(float)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(values, bias=True)))
    kept = np.flatnonzero(variances >= min(_MINOR * variances.sum(), variances[-1]))[::-1][:_MOST_AXES]
    return Projection(values.mean(axis=1), oriented(axes.T[kept]) / np.sqrt(max(variances.sum(), 1e-8)))


def _start(points: np.ndarray, count: int, floor: np.ndarray, seed: int) -> Mixture:
    """Return a starting mixture from k-means on (N, F) points.

    The points are first rounded to the least standard deviation, so that floating-point errors make no cluster.
    """
    centres = kmeans(np.round(points / np.sqrt(_FLOOR)) * np.sqrt(_FLOOR), count, np.random.default_rng(seed))
    clusters = nearest(points, centres)
    spread = points - centres[clusters]
    mixture = Mixture.tied(centres, spread.T @ spread / len(spread) + floor)
    return by_lifetime(mixture, np.bincount(clusters, minlength=len(centres)))


def _drop_component(points: np.ndarray, mixture: Mixture, residual: Residual) -> Mixture:
    """Remove the pruned component, and let Lloyd's iteration share its points among the others."""
    left = mixture.subset(np.flatnonzero(mixture.weights))
    return replace(left, means=lloyd(points, left.means))
