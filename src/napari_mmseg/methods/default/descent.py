"""The descent of `default`: where it starts, and how the means move when a class is pruned.

N is the number of sample points, and F that of features.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.kmeans import bisecting_kmeans, halves, lloyd, nearest
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import MAX_CLASSES, Settings
from napari_mmseg.core.sites.noise import best_blur
from napari_mmseg.features.values import Values
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.default.channels import weigh_channels
from napari_mmseg.methods.default.preparation import Prepared
from napari_mmseg.methods.descent import Level, by_lifetime, classes_in_words, descend
from napari_mmseg.methods.fitting import Fit
from napari_mmseg.methods.labelling import Labeller
from napari_mmseg.methods.residual import Residual, ResidualCriterion

_STRENGTH = 7.0  # of π during the descent: the log-odds that unanimous neighbours give a class
_LINE_SCALE = 5.0  # νβ² of the line process: the squared step in π at which ⟨u⟩ is a half
_SETTLING_SWEEPS = 3
_EXTRA_CLASSES = 4  # The descent is surer to find a given count of classes if it starts this far above it.
_POINTS = 8192
_SMEARED = 5.0  # A blur smears an edge where it moves a pixel this many times as far as it moves the median pixel.
_FEW_CLASSES = 3
_HALVING_ROUNDS = 10
_CLEARLY_BETTER = 0.9  # a ratio of squared errors
_SEPARATE = 2.5  # the distance between two means, over the sum of their standard deviations


@dataclass(frozen=True, eq=False)
class Descent:
    """A finished descent."""

    prepared: Prepared
    fit: Fit
    criterion: ResidualCriterion
    levels: list[Level[Residual]]  # by falling count
    blurred: np.ndarray  # the sample's flat features, with most of the noise blurred away


def run_descent(prepared: Prepared) -> Stage[tuple[Descent, str]]:
    """Start from k-means on the blurred features, and prune one class after another."""
    fit = _new_fit(prepared)
    blur_steps, blurred = best_blur(fit.grid, fit.planes.values)
    sites = fit.grid.ranked(blurred[0], _POINTS)
    raw = np.ascontiguousarray(fit.planes.values[:, sites].T, float)
    points = _without_smearing(raw, blurred[:, sites].T.astype(float))

    start = _starting_mixture(raw, points, _starting_count(fit.settings), fit.floor)
    fit.start(start, fit.smoothing(blur_steps, _STRENGTH, _LINE_SCALE))
    criterion = ResidualCriterion(fit.planes, fit.floor, fit.settings.epsilon)
    levels = yield from descend(fit, criterion, partial(_drop_component, points), _SETTLING_SWEEPS)
    outcome = f"from {classes_in_words(len(levels[0]))} to {len(levels[-1])}"
    return Descent(prepared, fit, criterion, levels, blurred), outcome


def _new_fit(prepared: Prepared) -> Fit:
    raster, settings, sample = prepared.specimen.raster, prepared.specimen.settings, prepared.sample
    projection, floor = weigh_channels(prepared.survey)
    features = Values(projection, prepared.survey.reach, prepared.corrections)
    if isinstance(raster, Image):
        labeller = Labeller(raster, features, settings)
    else:
        labeller = Labeller(sample.image, features, settings, step=sample.step)
    return Fit(prepared.specimen.log, labeller, sample, floor, Model.blank(settings, raster.n_channels))


def _starting_count(settings: Settings) -> int:
    if settings.n_classes is None:
        return settings.max_classes
    if not settings.use_global_weights:
        return settings.n_classes
    return min(max(settings.max_classes, settings.n_classes + _EXTRA_CLASSES), MAX_CLASSES)


def _without_smearing(raw: np.ndarray, blurred: np.ndarray) -> np.ndarray:
    """Return the blurred (N, F) points, but the raw ones on edges and thin lines, where the blur invents values."""
    moves = np.abs(blurred - raw)
    is_smeared = (moves > _SMEARED * np.median(moves, axis=0)).any(axis=1, keepdims=True)
    return np.ascontiguousarray(np.where(is_smeared, raw, blurred))


def _starting_mixture(raw: np.ndarray, points: np.ndarray, count: int, floor: np.ndarray) -> Mixture:
    """Return `count` classes that share one covariance, or as many classes as the image has different values."""
    if len(np.unique(raw[:, 0])) <= count:
        points = raw
    centres = bisecting_kmeans(points, count)
    clusters = nearest(points, centres)
    scatter = raw - centres[clusters]
    mixture = Mixture.tied(centres, scatter.T @ scatter / len(scatter) + floor)
    return by_lifetime(mixture, np.bincount(clusters, minlength=len(centres)))


def _drop_component(points: np.ndarray, mixture: Mixture, residual: Residual) -> Mixture:
    """Remove the pruned class, give its nearest neighbour the mean of the two, and let k-means move all the means."""
    pair, means = [residual.nearest, residual.redundant], mixture.means.copy()
    means[residual.nearest] = np.average(means[pair], axis=0, weights=residual.sizes[pair])
    left = replace(mixture, means=means).subset(np.flatnonzero(mixture.weights))
    # If the pair were two halves of one class, the other means are right as they are. And on a single feature with many
    # means, k-means would only space them evenly, and draw the means of small classes into the large ones.
    is_crowded = means.shape[1] == 1 and len(left) > _FEW_CLASSES
    means = left.means if residual.are_mixed or is_crowded else lloyd(points, left.means)
    return replace(left, means=_last_two_means(points, means) if len(left) == 2 else means)


def _last_two_means(points: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return the two means, or steadier ones if the points do not fall into two clusters.

    A single heap of points can be cut about equally well in many places, so the cut would depend on the order of the
    earlier prunings. A cut that starts at the heap's mean and moves for only a few rounds depends on the heap alone.
    """
    sides, along = nearest(points, means), points @ (means[1] - means[0])
    first, second = along[sides == 0], along[sides == 1]
    if not len(first) or not len(second) or second.mean() - first.mean() > _SEPARATE * (first.std() + second.std()):
        return means
    steady = lloyd(points, np.array([half.mean(axis=0) for half in halves(points)]), _HALVING_ROUNDS)
    if _squared_error(points, means) < _CLEARLY_BETTER * _squared_error(points, steady):
        return means
    is_reversed = (steady[1] - steady[0]) @ (means[1] - means[0]) < 0
    return steady[::-1] if is_reversed else steady


def _squared_error(points: np.ndarray, centres: np.ndarray) -> float:
    return float(np.square(points - centres[nearest(points, centres)]).sum())
