"""The refinement that adds classes too small for the criterion to notice, or for the sample to hold.

They are looked for in the overview, among the pixels that their class explains badly. Each cluster of these is a
candidate. If the overview is too coarse to show a small class, the search is repeated at full resolution, around the
pixels that are least like any class.

N is the number of points.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.kmeans import bisecting_kmeans, nearest
from napari_mmseg.core.mahalanobis import whitening_of
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Planes
from napari_mmseg.core.sites.noise import covariance
from napari_mmseg.core.sites.sample import sample_around
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.default.candidates import accepted, denoised_points
from napari_mmseg.methods.default.close_ups import close_ups
from napari_mmseg.methods.default.count import Solution
from napari_mmseg.methods.descent import classes_in_words
from napari_mmseg.methods.fitting import Fit
from napari_mmseg.methods.residual import residual_planes
from napari_mmseg.methods.steps import UNCHANGED
from napari_mmseg.mm.mean_field import MeanField

_FAR = 4.0  # standard deviations beyond a class's usual residual, at which a pixel is an outlier
_LEAST_SHARE = 3e-4  # of the pixels, that a class's outliers must make up
_ENOUGH_PIXELS = 256  # of the whole image, however small a share they are
_LEAST_SITES = 12  # of the overview
_PROPOSALS, _TILES = 3, 24
_BLUR_STEPS, _POINTS = 3, 8192


class _Searched(NamedTuple):
    """An image in which rare classes are looked for."""

    image: Image
    step: int  # The image holds every `step`-th pixel.
    planes: Planes  # its features
    outliers: np.ndarray  # flat indices of sites
    least: float  # the number of sites that a class needs


def add_rare_classes(solution: Solution) -> Stage[tuple[Solution, str]]:
    fit = solution.fit
    n_common = len(fit.mixture)
    mixture = _with_rare_classes(solution) if solution.room > 0 else fit.mixture
    if len(mixture) == n_common:
        return solution, UNCHANGED
    outcome = f"{classes_in_words(len(mixture) - n_common)} added"
    fit.start(mixture, fit.field.smoothing)
    fit.log.jump(f"rare: {outcome}")
    yield from fit.settle(most_sweeps=1)
    return solution, outcome


def _with_rare_classes(solution: Solution) -> Mixture:
    """Return the mixture with a component for each rare class."""
    fit, specimen = solution.fit, solution.descent.prepared.specimen
    overview, features, threads = specimen.overview, fit.labeller.features, fit.settings.threads
    step = min(overview.lattice[axis].step for axis in overview.image.spatial_axes or (0,))
    planes = features.project(overview.image, threads, step)
    n_axes = len(planes.grid.axes)
    # A class needs its share or enough pixels, whichever is less. `enough` counts pixels of the image, and
    # `least` counts those of the overview.
    enough = _ENOUGH_PIXELS * features.neighbour_distance**n_axes
    least = min(_LEAST_SHARE * planes.grid.n_sites, enough / step**n_axes)
    least = max(least, _LEAST_SITES * features.site_distance(step) ** n_axes)
    outliers = _find_outliers(planes, planes, fit.mixture, solution)
    mixture = _with_clusters(fit.mixture, _Searched(overview.image, step, planes, outliers, least), planes, solution)
    # The overview suffices if a class of `enough` pixels would have the least number of sites in it.
    if enough >= _LEAST_SITES * math.prod(part.step for part in overview.lattice):
        return mixture

    image = close_ups(specimen, planes, mixture.means, features.neighbour_distance)
    close = features.project(image, threads)
    # These tiles were chosen for their outliers, so the fit's sample says what a usual residual is.
    outliers = _find_outliers(close, fit.planes, mixture, solution)
    return _with_clusters(mixture, _Searched(image, 1, close, outliers, enough), planes, solution)


def _with_clusters(mixture: Mixture, searched: _Searched, overview: Planes, solution: Solution) -> Mixture:
    """Cluster the outliers, and add a component for each cluster that stands apart and is large enough."""
    fit = solution.fit
    image, step, planes, outliers, least = searched
    if len(outliers) < least:
        return mixture

    points = np.ascontiguousarray(planes.values[:, outliers].T, float)
    centres = bisecting_kmeans(points[:: len(points) // _POINTS + 1], _PROPOSALS)
    clusters = nearest(points, centres)
    common = denoised_points(fit.planes, solution.level.labels)
    farthest_first = np.argsort([-np.square(mixture.means - centre).sum(axis=1).min() for centre in centres])
    for cluster in farthest_first:
        members = outliers[clusters == cluster]
        if len(members) * _PROPOSALS < least or len(mixture) - len(fit.mixture) == solution.room:
            continue
        around = _planes_around(np.array(planes.grid.unravel(members)), image, step, fit)
        candidate = accepted(mixture.with_component(centres[cluster]), around, overview, common, solution)
        if candidate is not None and np.count_nonzero(nearest(points, candidate.means) == len(mixture)) >= least:
            mixture = candidate
    return mixture


def _find_outliers(planes: Planes, usual: Planes, mixture: Mixture, solution: Solution) -> np.ndarray:
    """Return the sites of `planes` whose blurred residual is far beyond what their class has in the `usual` planes."""
    labels, residuals = _blurred_residuals(usual, mixture, solution)
    whitening = whitening_of(covariance(residuals, usual.grid.n_sites) + solution.fit.floor).astype(np.float32)
    distances = _squared_distances(residuals, whitening)

    # A class's usual distance is its median, which a rare class that is hidden in it does not raise. Dividing by the
    # median of a χ² distribution turns it into a variance, of which a quarter of the pooled one is the least.
    sites, n_features = usual.grid.subsample(usual.grid.inside, _POINTS), len(whitening)
    limits = np.full(len(mixture) + 1, np.inf, np.float32)
    for label in np.unique(labels[sites]):
        variance = max(np.median(distances[sites[labels[sites] == label]]) / (n_features - 0.55), 0.25)
        limits[label] = (np.sqrt(n_features) + _FAR) ** 2 * variance
    if planes is not usual:
        labels, residuals = _blurred_residuals(planes, mixture, solution)
        distances = _squared_distances(residuals, whitening)
    far = np.flatnonzero(distances > limits.min())
    return far[distances[far] > limits[labels[far]]]


def _blurred_residuals(planes: Planes, mixture: Mixture, solution: Solution) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat labels, and the blurred differences between the features and the means of those labels."""
    labels = MeanField(planes, replace(solution.smoothing, edge_scale=0, line_scale=0)).seed(mixture)
    return labels, diffuse(planes.grid, residual_planes(planes.values, labels, mixture.means), _BLUR_STEPS)


def _squared_distances(residuals: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    return np.square(np.einsum("fg,gn->fn", whitening, residuals)).sum(axis=0)


def _planes_around(pixels: np.ndarray, image: Image, step: int, fit: Fit) -> Planes:
    """Return the features of the tiles that hold most of these (axes, N) pixels."""
    features = fit.labeller.features
    tiles = sample_around(image, pixels, _TILES, features.site_distance(step))
    return features.project(tiles.image, fit.settings.threads, step)
