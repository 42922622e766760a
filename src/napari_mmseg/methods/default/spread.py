"""Classes that share a mean, and differ only in how much they vary."""

from dataclasses import replace

import numpy as np

from napari_mmseg.core.kmeans import kmeans
from napari_mmseg.core.mahalanobis import whitening_of
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.methods.descent import Level
from napari_mmseg.methods.fitting import Fit
from napari_mmseg.methods.residual import BLUR_STEPS, ResidualCriterion, class_means, residual_planes
from napari_mmseg.methods.rims import cohesion, rim_classes

_UNEVEN = 3.0  # how many times more the local noise level must vary than it would by chance
_LEAST_RATIO = 2.0  # of the two variances
_LEAST_COHESION = 0.8
_SWEEPS = 15


def split_by_spread(
    fit: Fit, blurred: np.ndarray, criterion: ResidualCriterion, level: Level, smoothing: Smoothing
) -> Mixture | None:
    """The mixture with one more class, if some class has regions of weak and of strong noise."""
    grid, mixture, labels = fit.grid, level.mixture, level.labels
    whitening = whitening_of(mixture.covariances[0]).astype(np.float32)
    sizes = np.linalg.norm(whitening @ residual_planes(fit.planes.values, labels, mixture.means), axis=0)[None]
    centres = class_means(sizes, labels, len(mixture))
    deviations = residual_planes(sizes, labels, centres)
    local = diffuse(grid, deviations, BLUR_STEPS)
    seen, by_chance = (class_means(np.square(x), labels, len(mixture))[:, 0] for x in (local, deviations))
    unevenness = seen / np.maximum(by_chance * criterion.noise_gain, 1e-12)
    j = int(unevenness.argmax())
    if unevenness[j] < _UNEVEN:
        return None
    levels = (
        centres[j] + kmeans(local[0, grid.subsample(labels == j + 1, 4096), None], 2, np.random.default_rng(0))[:, 0]
    )
    weak, strong = np.maximum(levels[[0, -1]] ** 2 / len(whitening), 1e-3)
    trial = mixture.with_component(mixture.means[j], float(mixture.weights[j]))
    covariances = trial.covariances.copy()
    covariances[j] *= weak
    covariances[-1] *= strong
    field = fit.trial(replace(trial, covariances=covariances, shrinkage=0.0), smoothing, _SWEEPS)
    fitted = field.mixture
    ratios = np.linalg.eigvals(np.linalg.solve(fitted.covariances[j], fitted.covariances[-1])).real
    # The soft edges of a class vary more than its inside, but they are thin.
    labels = field.labels()
    are_thick = all(cohesion(grid, labels == label) > _LEAST_COHESION for label in (j + 1, len(fitted)))
    is_rim = rim_classes(fit.planes, blurred, labels, fitted.means)[-1]
    return fitted if are_thick and not is_rim and ratios.max() > _LEAST_RATIO else None
