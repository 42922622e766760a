"""The refinement that finds two classes with one mean, which differ only in how much they vary.

The criterion looks at blurred residuals, so it cannot see such classes.
"""

from dataclasses import replace

import numpy as np

from napari_mmseg.core.kmeans import bisecting_kmeans
from napari_mmseg.core.mahalanobis import whitening_of
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.default.count import Solution
from napari_mmseg.methods.default.rims import cohesion, rim_classes
from napari_mmseg.methods.residual import BLUR_STEPS, class_means, residual_planes
from napari_mmseg.methods.steps import UNCHANGED

_UNEVEN = 3.0  # how many times more the local noise level must vary than it would by chance
_LEAST_RATIO = 2.0  # of the two variances
_LEAST_COHESION = 0.8
_POINTS = 4096


def split_by_spread(solution: Solution) -> Stage[tuple[Solution, str]]:
    """Split a class that has regions of weak and of strong noise. If the split does not hold up, go back."""
    fit = solution.fit
    # Correcting uneven light makes the noise uneven too.
    if solution.room < 1 or not solution.level.assessment.is_white or fit.template.feature_set().shading is not None:
        return solution, UNCHANGED
    mixture, smoothing, labels = fit.mixture, fit.field.smoothing, fit.field.labels()
    proposal = _propose_split(solution, solution.level.labels)
    if proposal is None:
        return solution, UNCHANGED
    parent, split = proposal
    fit.start(split, smoothing)
    fit.log.jump("a class split by its spread")
    yield from fit.settle()
    if _holds_up(solution, parent):
        return solution, "1 class added"
    fit.start(mixture, smoothing, labels)
    fit.log.jump("back to before the split")
    yield from fit.settle(most_sweeps=1)
    return solution, "tried and undone"


def _propose_split(solution: Solution, labels: np.ndarray) -> tuple[int, Mixture] | None:
    """Return the class whose noise is most uneven, and a mixture in which it has a noisier twin as the last class."""
    grid, mixture = solution.fit.grid, solution.fit.mixture
    whitening = whitening_of(mixture.covariances[0]).astype(np.float32)
    residuals = residual_planes(solution.fit.planes.values, labels, mixture.means)
    sizes = np.linalg.norm(whitening @ residuals, axis=0)[None]
    mean_sizes = class_means(sizes, labels, len(mixture))
    deviations = residual_planes(sizes, labels, mean_sizes)
    local = diffuse(grid, deviations, BLUR_STEPS)
    seen = class_means(np.square(local), labels, len(mixture))[:, 0]
    by_chance = class_means(np.square(deviations), labels, len(mixture))[:, 0] * solution.descent.criterion.noise_gain
    unevenness = seen / np.maximum(by_chance, 1e-12)
    parent = int(unevenness.argmax())
    if unevenness[parent] < _UNEVEN:
        return None

    points = local[0, grid.subsample(labels == parent + 1, _POINTS), None]
    noise_levels = mean_sizes[parent] + bisecting_kmeans(points, 2)[[0, -1], 0]
    weak, strong = np.maximum(noise_levels**2 / len(whitening), 1e-3)
    split = mixture.with_component(mixture.means[parent])
    covariances = split.covariances.copy()
    covariances[parent] *= weak
    covariances[-1] *= strong
    return parent, replace(split, covariances=covariances, shrinkage=0.0)


def _holds_up(solution: Solution, parent: int) -> bool:
    """Tell whether both halves are thick regions with clearly different variances. A soft edge varies, but is thin."""
    fit = solution.fit
    covariances, labels = fit.mixture.covariances, fit.field.labels()
    if np.linalg.eigvals(np.linalg.solve(covariances[parent], covariances[-1])).real.max() < _LEAST_RATIO:
        return False
    if any(cohesion(fit.grid, labels == label) < _LEAST_COHESION for label in (parent + 1, len(covariances))):
        return False
    return not rim_classes(fit.planes, solution.descent.blurred, labels, fit.mixture.means)[-1]
