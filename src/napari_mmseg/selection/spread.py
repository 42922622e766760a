"""Classes that share a mean, and differ only in how much they vary."""

from dataclasses import replace

import numpy as np

from napari_mmseg.mm.mean_field import Components, MeanField, Smoothing
from napari_mmseg.selection.criterion import BLUR_STEPS, class_means, residual_planes
from napari_mmseg.selection.kmeans import kmeans
from napari_mmseg.selection.rims import cohesion, rim_classes
from napari_mmseg.selection.search import Level, Search
from napari_mmseg.sites.diffusion import diffuse

_UNEVEN = 3.0  # how many times more the local noise level must vary than it would by chance
_LEAST_RATIO = 2.0  # of the two variances
_LEAST_COHESION = 0.8
_SWEEPS = 15


def split_by_spread(search: Search, level: Level, smoothing: Smoothing) -> Components | None:
    """The components with one more, if some class has regions of weak and of strong noise."""
    grid, components, labels = search.grid, level.components, level.labels
    whitening = np.linalg.inv(np.linalg.cholesky(components.covariances[0])).astype(np.float32)
    sizes = np.linalg.norm(whitening @ residual_planes(search.features, labels, components.means), axis=0)[None]
    centres = class_means(sizes, labels, len(components))
    deviations = residual_planes(sizes, labels, centres)
    local = diffuse(grid, deviations, BLUR_STEPS)
    seen, by_chance = (class_means(np.square(x), labels, len(components))[:, 0] for x in (local, deviations))
    unevenness = seen / np.maximum(by_chance * search.judge.noise_gain, 1e-12)
    j = int(unevenness.argmax())
    if unevenness[j] < _UNEVEN:
        return None
    levels = centres[j] + kmeans(local[0, grid.some(labels == j + 1, 4096), None], 2, np.random.default_rng(0))[:, 0]
    weak, strong = np.maximum(levels[[0, -1]] ** 2 / len(whitening), 1e-3)
    trial = components.with_class(components.means[j], float(components.weights[j]))
    covariances = trial.covariances.copy()
    covariances[j] *= weak
    covariances[-1] *= strong
    field = MeanField(grid, search.sites, replace(trial, covariances=covariances, individuality=1.0), smoothing)
    fitted = field.refit(_SWEEPS, search.floor, search.settings.use_global_weights)
    ratios = np.linalg.eigvals(np.linalg.solve(fitted.covariances[j], fitted.covariances[-1])).real
    # The soft edges of a class vary more than its inside, but they are thin.
    labels = field.labels()
    are_thick = all(cohesion(grid, labels == label) > _LEAST_COHESION for label in (j + 1, len(fitted)))
    is_rim = rim_classes(grid, search.blurred, labels, fitted.means)[-1]
    return fitted if are_thick and not is_rim and ratios.max() > _LEAST_RATIO else None
