"""The refinement that adds classes too small for the criterion to notice, or for the sample to hold.

They are looked for in the overview, among the pixels that their class explains badly. A cluster of these counts as a
class only if a gap parts it from every other class. The bright tail of a common class has no such gap. If the overview
is too coarse to show a small class, the search is repeated at full resolution, around the pixels that are least like
any class.

N is the number of points, and F that of features.
"""

import math
from dataclasses import replace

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
from napari_mmseg.methods.default.close_ups import close_ups
from napari_mmseg.methods.default.count import Solution
from napari_mmseg.methods.default.rims import cohesion, rim_classes
from napari_mmseg.methods.descent import classes_in_words
from napari_mmseg.methods.fitting import Fit
from napari_mmseg.methods.residual import residual_planes
from napari_mmseg.methods.steps import UNCHANGED
from napari_mmseg.mm.mean_field import MeanField

_FAR = 4.0  # standard deviations beyond a class's usual residual, at which a pixel is an outlier
_LEAST_SHARE = 3e-4  # of the pixels, that a class's outliers must make up
_ENOUGH_PIXELS = 256  # of the whole image, however small a share they are
_LEAST_SITES = 12  # of the overview
_GAP = 4.0  # the least distance between two means, over the sum of their standard deviations
_LEAST_COHESION = 0.3  # which hot pixels lack
_PROPOSALS, _TILES = 3, 24
_BLUR_STEPS, _POINTS = 3, 8192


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
    mixture = _with_clusters(fit.mixture, overview.image, step, planes, outliers, least, solution)
    # The overview suffices if a class of `enough` pixels would have the least number of sites in it.
    if enough >= _LEAST_SITES * math.prod(part.step for part in overview.lattice):
        return mixture

    image = close_ups(specimen, planes, mixture.means, features.neighbour_distance)
    planes = features.project(image, threads)
    # These tiles were chosen for their outliers, so the fit's sample says what a usual residual is.
    outliers = _find_outliers(planes, fit.planes, mixture, solution)
    return _with_clusters(mixture, image, 1, planes, outliers, enough, solution)


def _with_clusters(
    mixture: Mixture, image: Image, step: int, planes: Planes, outliers: np.ndarray, least: float, solution: Solution
) -> Mixture:
    """Cluster the outliers, and add a component for each cluster that stands apart and has the `least` size.

    `planes` has the features of `image`, which holds every `step`-th pixel.
    """
    fit = solution.fit
    if len(outliers) < least:
        return mixture

    points = np.ascontiguousarray(planes.values[:, outliers].T, float)
    centres = bisecting_kmeans(points[:: len(points) // _POINTS + 1], _PROPOSALS)
    clusters = nearest(points, centres)
    common = _denoised_points(fit.planes, solution.level.labels)
    farthest_first = np.argsort([-np.square(mixture.means - centre).sum(axis=1).min() for centre in centres])
    for cluster in farthest_first:
        members = outliers[clusters == cluster]
        if len(members) * _PROPOSALS < least or len(mixture) - len(fit.mixture) == solution.room:
            continue
        around = _planes_around(np.array(planes.grid.unravel(members)), image, step, fit)
        candidate = _if_apart(mixture.with_component(centres[cluster]), around, common, solution)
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


def _if_apart(candidate: Mixture, planes: Planes, common: np.ndarray, solution: Solution) -> Mixture | None:
    """Centre the last component on the sites that it wins, and return the mixture if that component is a class."""
    fit, grid, smoothing = solution.fit, planes.grid, solution.smoothing
    for _ in range(2):
        labels = MeanField(planes, smoothing).start(candidate).settle().labels()
        members = labels == len(candidate)
        if cohesion(grid, members) < _LEAST_COHESION:
            return None
        candidate = replace(candidate, means=np.vstack([candidate.means[:-1], planes.values[:, members].mean(axis=1)]))

    means, own = candidate.means, _spread(_denoised_points(planes, members), fit.floor)
    classes = nearest(common, means)
    for j, difference in enumerate(means[-1] - means[:-1]):
        other = _spread(common[classes == j], fit.floor) if np.count_nonzero(classes == j) > len(difference) else own
        axis = np.linalg.solve(own + other, difference)  # Fisher's discriminant
        if axis @ difference <= _GAP * (np.sqrt(axis @ own @ axis) + np.sqrt(axis @ other @ axis)):
            return None
    blurred = diffuse(grid, planes.values, smoothing.blur_steps)
    return None if rim_classes(planes, blurred, labels, means)[-1] else candidate


def _denoised_points(planes: Planes, labels: np.ndarray) -> np.ndarray:
    """Return the (N, F) features of some labelled sites, after a blur that stays within each class."""
    blurred = diffuse(planes.grid.within(labels), planes.values, _BLUR_STEPS)
    return np.ascontiguousarray(blurred[:, planes.grid.subsample(labels, _POINTS)].T, np.float64)


def _spread(points: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Return the covariance of denoised points. The blur has shrunk the floor too."""
    return np.cov(points, rowvar=False, bias=True) + floor / 16
