"""Classes too small for the criterion to notice, or for the sample to hold.

They are looked for in the whole image, among the pixels that their class explains badly. One counts if a gap parts it
from every other class, which the bright tail of a class does not pass.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from napari_mmseg.image import at
from napari_mmseg.mm.grid_field import sites_of
from napari_mmseg.mm.mean_field import Components, MeanField, Smoothing
from napari_mmseg.selection.criterion import covariance, residual_planes
from napari_mmseg.selection.kmeans import kmeans, nearest
from napari_mmseg.selection.rims import cohesion, rim_classes
from napari_mmseg.selection.sample import sample_around
from napari_mmseg.selection.scene import Scene
from napari_mmseg.selection.search import Level, Search
from napari_mmseg.sites.diffusion import diffuse
from napari_mmseg.sites.grid import Grid

_LEAST_SHARE = 3e-4  # of the image; the outliers that stand for a class of 0.1% lack its rim
_LEAST_PIXELS = 12
_BLUR_STEPS = 3
_PROPOSALS, _POINTS, _TILES, _SWEEPS = 3, 2048, 24, 6
_FAR = 4.0  # standard deviations beyond the usual residual
_LEAST_SCALE = 0.25  # of the pooled variance
_GAP = 4.0  # between two means, over the sum of their standard deviations
_LEAST_COHESION = 0.3  # which hot pixels lack


def rare_classes(
    scene: Scene, content: np.ndarray, search: Search, level: Level, smoothing: Smoothing
) -> Iterator[tuple[np.ndarray, float]]:
    """The mean and the share of the image of each, the farthest first."""
    components = level.components
    outliers = _outliers(scene, content, search, level, smoothing)
    least = max(_LEAST_PIXELS * scene.reach ** len(scene.grid.axes), _LEAST_SHARE * scene.grid.n_sites)
    if len(outliers[0]) < least:
        return
    known = _smoothed(search.grid, search.features, level.labels)
    stride = len(outliers[0]) // _POINTS + 1
    outliers = tuple(index[::stride] for index in outliers)
    points = np.ascontiguousarray(at(scene.grid.shaped(scene.features), outliers).T, np.float64)
    centres = kmeans(points, _PROPOSALS, np.random.default_rng(0))
    clusters = nearest(points, centres)
    for cluster in np.argsort([-np.square(components.means - centre).sum(axis=1).min() for centre in centres]):
        wanted = tuple(index[clusters == cluster] for index in outliers)
        if len(wanted[0]) * stride * _PROPOSALS < least:
            continue
        sample = sample_around(wanted, content, scene.image.couplings, scene.reach, _TILES)
        grid = sample.grid()
        trial = components.with_class(centres[cluster], float(components.weights.mean()))
        if (
            not grid.n_edges.any()
            or (found := _try(grid, scene.at(sample, grid), trial, known, smoothing, search.floor)) is None
        ):
            continue
        components = found
        n_pixels = stride * np.count_nonzero(nearest(points, components.means) == len(components) - 1)
        if n_pixels >= least:
            yield components.means[-1], n_pixels / scene.grid.n_sites


def _outliers(
    scene: Scene, content: np.ndarray, search: Search, level: Level, smoothing: Smoothing
) -> tuple[np.ndarray, ...]:
    """Indices of the pixels whose blurred residual is far beyond what is usual in their class."""
    grid, components = scene.grid, level.components
    usual = diffuse(search.grid, residual_planes(search.features, level.labels, components.means), _BLUR_STEPS)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance(usual, search.grid.n_sites) + search.floor))
    n_features = len(whitening)
    sites = search.grid.some(level.labels, 4 * _POINTS)
    seen, own = _distances(usual[:, sites], whitening), level.labels[sites]
    # By the median, which a class that is hidden in another does not raise.
    medians = [np.median(seen[own == label]) if label in own else 0 for label in range(1, len(components) + 1)]
    scales = np.maximum(np.array(medians) / (n_features - 0.55), _LEAST_SCALE)
    limits = (np.sqrt(n_features) + _FAR) ** 2 * np.append(np.inf, scales)
    labels = MeanField(grid, sites_of(grid, scene.features), components, smoothing).labels()
    residual = residual_planes(scene.features, labels, components.means)
    distances = _distances(diffuse(grid, residual, _BLUR_STEPS, grid.planes(n_features)), whitening)
    far = np.flatnonzero(grid.shaped(distances) > np.float32(limits.min()))
    far = far[grid.shaped(distances).ravel()[far] > limits[grid.shaped(labels).ravel()[far]]]
    indices = np.unravel_index(far, grid.shape)
    return tuple(index[content[indices]] for index in indices)


def _distances(planes: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """Squared."""
    whitening = whitening.astype(np.float32)
    white = whitening * planes if len(planes) == 1 else whitening @ planes
    return np.einsum("fn,fn->n", white, white)


def _try(
    grid: Grid, features: np.ndarray, trial: Components, known: np.ndarray, smoothing: Smoothing, floor: np.ndarray
) -> Components | None:
    """The components, if the last one stands apart from the `known` points once its mean is fitted."""
    field = MeanField(grid, sites_of(grid, features), trial, smoothing)
    for _ in range(_SWEEPS):
        moments, means = field.gather()[0], field.components.means.copy()
        means[-1] += moments.first[-1] / max(moments.counts[-1], 1e-9)
        field.components = replace(trial, means=means)
    labels = field.labels()
    members = labels == len(trial)
    if cohesion(grid, members) < _LEAST_COHESION:
        return None
    spread = _spread(_smoothed(grid, features, members), floor)
    homes = nearest(known, means)
    for j, way in enumerate(means[-1] - means[:-1]):
        other = _spread(known[homes == j], floor) if np.count_nonzero(homes == j) > len(way) else spread
        normal = np.linalg.solve(spread + other, way)
        gap = normal @ way / max(np.sqrt(normal @ spread @ normal) + np.sqrt(normal @ other @ normal), 1e-30)
        if gap < _GAP:
            return None
    is_rim = rim_classes(grid, diffuse(grid, features, smoothing.blur_steps), labels, means)[-1]
    return None if is_rim else field.components


def _smoothed(grid: Grid, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(N, F) of some labelled sites, once a blur within each class has taken away most of the noise."""
    blurred = diffuse(grid.within(labels), features, _BLUR_STEPS)
    return np.ascontiguousarray(blurred[:, grid.some(labels, 4 * _POINTS)].T, np.float64)


def _spread(points: np.ndarray, floor: np.ndarray) -> np.ndarray:
    return np.cov(points, rowvar=False, bias=True) + floor / 16
