"""Classes too small for the criterion to notice, or for the sample to hold.

They are looked for in the whole image, among the pixels that their class explains badly. One counts if a gap parts it
from every other class, which the bright tail of a class does not pass.
"""

from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from napari_mmseg.core.image import Raster
from napari_mmseg.core.kmeans import kmeans, nearest
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Planes
from napari_mmseg.core.sites.sample import sample_around
from napari_mmseg.core.state import Progress
from napari_mmseg.corrections.artefacts import find_padding
from napari_mmseg.methods.default.outliers import BLUR_STEPS, Outliers, find_outliers
from napari_mmseg.methods.descent import Level
from napari_mmseg.methods.fitting import Fit
from napari_mmseg.methods.rims import cohesion, rim_classes
from napari_mmseg.mm.mean_field import MeanField

_LEAST_SHARE = 3e-4  # of the image; the outliers that stand for a class of 0.1% lack its rim
_LEAST_SITES = (12, 256)  # between which that share is kept
_PROPOSALS, _POINTS, _TILES, _SWEEPS = 3, 8192, 24, 6
_GAP = 4.0  # between two means, over the sum of their standard deviations
_LEAST_COHESION = 0.3  # which hot pixels lack


def rare_classes(
    raster: Raster, fill: np.ndarray | None, fit: Fit, level: Level, smoothing: Smoothing
) -> Generator[Progress, None, Iterator[tuple[np.ndarray, float]]]:
    """The (F,) mean and the share of the image of each, the farthest first. `fill` is the value of the padding."""
    outliers = yield from find_outliers(raster, fill, fit, level, smoothing)
    return _tested(raster, fill, fit, level, smoothing, outliers)


def _tested(
    raster: Raster, fill: np.ndarray | None, fit: Fit, level: Level, smoothing: Smoothing, outliers: Outliers
) -> Iterator[tuple[np.ndarray, float]]:
    features, mixture, threads = fit.labeller.features, level.mixture, fit.settings.threads
    site = features.neighbour_distance ** len(raster.spatial_axes)
    least = np.clip(_LEAST_SHARE * outliers.n_pixels, *np.multiply(_LEAST_SITES, site))
    if outliers.stand_for.sum() < least:
        return
    known, points = _smoothed(fit.planes, level.labels), outliers.points
    centres = kmeans(points, _PROPOSALS, np.random.default_rng(0))
    clusters = nearest(points, centres)
    for cluster in np.argsort([-np.square(mixture.means - centre).sum(axis=1).min() for centre in centres]):
        if outliers.stand_for[clusters == cluster].sum() * _PROPOSALS < least:
            continue
        sample = sample_around(
            raster, outliers.pixels[:, clusters == cluster], features.neighbour_distance, _TILES, threads
        )
        sample = sample if fill is None else sample.without(find_padding(sample.image, fill))
        planes = features.project(sample.image, threads, is_thinned=True)
        trial = mixture.with_component(centres[cluster], float(mixture.weights.mean()))
        if not planes.grid.n_edges.any() or (found := _try(planes, trial, known, smoothing, fit.floor)) is None:
            continue
        mixture = found
        n_pixels = outliers.stand_for[nearest(points, mixture.means) == len(mixture) - 1].sum()
        if n_pixels >= least:
            yield mixture.means[-1], n_pixels / outliers.n_pixels


def _try(planes: Planes, trial: Mixture, known: np.ndarray, smoothing: Smoothing, floor: np.ndarray) -> Mixture | None:
    """The mixture, if its last component stands apart from the `known` points once its mean is fitted."""
    grid, field = planes.grid, MeanField(planes, smoothing).start(trial)
    for _ in range(_SWEEPS):
        moments, means = field.gather()[0], field.mixture.means.copy()
        means[-1] += moments.first[-1] / max(moments.counts[-1], 1e-9)
        field.mixture = replace(trial, means=means)
    labels = field.labels()
    members = labels == len(trial)
    if cohesion(grid, members) < _LEAST_COHESION:
        return None
    spread = _spread(_smoothed(planes, members), floor)
    homes = nearest(known, means)
    for j, way in enumerate(means[-1] - means[:-1]):
        other = _spread(known[homes == j], floor) if np.count_nonzero(homes == j) > len(way) else spread
        normal = np.linalg.solve(spread + other, way)
        gap = normal @ way / max(np.sqrt(normal @ spread @ normal) + np.sqrt(normal @ other @ normal), 1e-30)
        if gap < _GAP:
            return None
    is_rim = rim_classes(planes, diffuse(grid, planes.values, smoothing.blur_steps), labels, means)[-1]
    return None if is_rim else field.mixture


def _smoothed(planes: Planes, labels: np.ndarray) -> np.ndarray:
    """(N, F) of some labelled sites, once a blur within each class has taken away most of the noise."""
    blurred = diffuse(planes.grid.within(labels), planes.values, BLUR_STEPS)
    return np.ascontiguousarray(blurred[:, planes.grid.subsample(labels, _POINTS)].T, np.float64)


def _spread(points: np.ndarray, floor: np.ndarray) -> np.ndarray:
    return np.cov(points, rowvar=False, bias=True) + floor / 16
