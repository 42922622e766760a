"""The tests that a candidate for a rare class must pass. The candidate is the last component of a mixture.

A gap must part it from every other class. The bright tail of a common class has no such gap. The candidate must also
not win the tails or the edges of other classes elsewhere in the image, or its size would be far too large.

N is the number of points, and F that of features.
"""

import math
from dataclasses import replace

import numpy as np

from napari_mmseg.core.kmeans import nearest
from napari_mmseg.core.mahalanobis import whitening_of
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Planes
from napari_mmseg.methods.default.count import Solution
from napari_mmseg.methods.default.rims import cohesion, rim_classes
from napari_mmseg.methods.fitting import prior_counts_for
from napari_mmseg.mm.mean_field import MeanField

_GAP = 4.0  # the least distance between two means, over the sum of their standard deviations
_LEAST_COHESION = 0.3  # which hot pixels lack
_MOST_PULL = 0.1  # how far the sites that a component wins may pull its mean, as a share of the way to another mean
_BLUR_STEPS, _POINTS = 3, 8192


def accepted(
    candidate: Mixture, around: Planes, overview: Planes, common: np.ndarray, solution: Solution
) -> Mixture | None:
    """Return the mixture if its last component is a class, and otherwise None.

    In the returned mixture, that component is centred on the sites that it wins, and ω follows the overview's counts.
    `around` has the tiles around the candidate's cluster, and `common` has denoised points of the other classes.
    """
    for _ in range(2):
        labels = _labels(candidate, around, solution)
        members = labels == len(candidate)
        if cohesion(around.grid, members) < _LEAST_COHESION:
            return None
        centre = np.median(around.values[:, members], axis=1)  # A mean would follow any tail that the component wins.
        candidate = replace(candidate, means=np.vstack([candidate.means[:-1], centre]))
    if not _has_gap(candidate.means, denoised_points(around, members), common, solution.fit.floor):
        return None
    if _is_rim(candidate, around, labels, solution):
        return None

    candidate = _reweighted(candidate, overview, solution)
    labels = _labels(candidate, overview, solution)
    won = overview.values[:, labels == len(candidate)]
    if won.size and _is_pulled(candidate, won):
        return None
    # The rim test on the tiles speaks for the whole class only if they hold most of it.
    is_mostly_elsewhere = won.shape[1] > 2 * np.count_nonzero(members)
    return None if is_mostly_elsewhere and _is_rim(candidate, overview, labels, solution) else candidate


def _labels(candidate: Mixture, planes: Planes, solution: Solution) -> np.ndarray:
    return MeanField(planes, solution.smoothing).start(candidate).settle().labels()


def _reweighted(candidate: Mixture, overview: Planes, solution: Solution) -> Mixture:
    """Return the mixture with the ω that its counts in the overview call for. A low ω keeps noise out of a class."""
    counts = np.bincount(_labels(candidate, overview, solution), minlength=len(candidate) + 1)[1:]
    weights = prior_counts_for(counts)
    return replace(candidate, weights=weights / weights.sum())


def _has_gap(means: np.ndarray, points: np.ndarray, common: np.ndarray, floor: np.ndarray) -> bool:
    """Tell whether a gap parts the denoised (N, F) points of the last mean from the `common` ones of every other."""
    own, classes = _spread(points, floor), nearest(common, means)
    for j, difference in enumerate(means[-1] - means[:-1]):
        other = _spread(common[classes == j], floor) if np.count_nonzero(classes == j) > len(difference) else own
        axis = np.linalg.solve(own + other, difference)  # Fisher's discriminant
        if axis @ difference <= _GAP * (np.sqrt(axis @ own @ axis) + np.sqrt(axis @ other @ axis)):
            return False
    return True


def _is_rim(candidate: Mixture, planes: Planes, labels: np.ndarray, solution: Solution) -> bool:
    blurred = diffuse(planes.grid, planes.values, solution.smoothing.blur_steps)
    return bool(rim_classes(planes, blurred, labels, candidate.means)[-1])


def _is_pulled(candidate: Mixture, won: np.ndarray) -> bool:
    """Tell whether the (F, N) features that the last component wins pull its mean towards another class.

    The gap test takes the classes to be Gaussian. A class with a long tail can pass it, and still reach beyond the
    border, which lies halfway between the means.
    """
    whitening, mean = whitening_of(candidate.covariances[-1]), candidate.means[-1]
    shift = whitening @ (won.mean(axis=1, dtype=float) - mean)
    others = (candidate.means[:-1] - mean) @ whitening.T
    distances = np.linalg.norm(others, axis=1)
    by_chance = 2 / math.sqrt(won.shape[1])  # two standard errors
    return bool((others @ shift / distances > _MOST_PULL * distances + by_chance).any())


def denoised_points(planes: Planes, labels: np.ndarray) -> np.ndarray:
    """Return the (N, F) features of some labelled sites, after a blur that stays within each class."""
    blurred = diffuse(planes.grid.within(labels), planes.values, _BLUR_STEPS)
    return np.ascontiguousarray(blurred[:, planes.grid.subsample(labels, _POINTS)].T, np.float64)


def _spread(points: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Return the covariance of denoised points. The blur has shrunk the floor too."""
    return np.cov(points, rowvar=False, bias=True) + floor / 16
