"""The paper's iteration, on any kind of site."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from napari_mmseg.mm import updates
from napari_mmseg.mm.parameters import Parameters, Prior, Totals
from napari_mmseg.selection.kmeans import kmeans
from napari_mmseg.settings import Settings

_START_SCALE, _START_FREEDOM = 0.8, 1.0
_BOUND_TOLERANCE = 1e-3  # per site
_SIZE_TOLERANCE = 1e-3  # of a class's own size
_CALM_ITERATIONS = 3


class Field(Protocol):
    """The local weights π over some sites."""

    n_sites: int

    def sweep(self, parameters: Parameters) -> Totals:
        """Gather the sums at the present π, then move π one step."""

    def keep(self, classes: np.ndarray) -> None:
        """Drop all but these classes, and renormalise π."""


@dataclass(frozen=True, eq=False)
class Iteration:
    parameters: Parameters
    bound: float  # per site, on entering the iteration
    stop_reason: str | None


def starting_parameters(
    means: np.ndarray, covariances: np.ndarray, n_directions: int, weights: np.ndarray | None = None
) -> Parameters:
    n_classes = len(means)
    return Parameters(
        tracks=np.arange(n_classes),
        means=means,
        covariances=covariances,
        weights=np.full(n_classes, 1 / n_classes) if weights is None else weights,
        scales=np.full((n_classes, n_directions), _START_SCALE),
        freedoms=np.full((n_classes, n_directions), _START_FREEDOM),
    )


def paper_start(points: np.ndarray, n_directions: int, settings: Settings) -> Parameters:
    """k-means centres of (N, F) sample points, each with the data's covariance over K²."""
    means = kmeans(points, settings.n_classes or settings.max_classes, np.random.default_rng(settings.seed))
    return starting_parameters(means, np.tile(_class_covariance(points, len(means)), (len(means), 1, 1)), n_directions)


def paper_prior(points: np.ndarray, n_sites: int, n_classes: int, settings: Settings) -> Prior:
    """The weakest proper Wishart about the starting covariance, and α₀ = −N/(εK) unless nothing may be pruned."""
    n_features = points.shape[1]
    prunes = settings.use_global_weights and settings.n_classes is None
    concentration = -n_sites / (settings.epsilon * n_classes) if prunes else 1.0
    return Prior(n_features * _class_covariance(points, n_classes), n_features, concentration)


def ascend(
    field: Field, parameters: Parameters, prior: Prior, settings: Settings, frozen: bool = False
) -> Iterator[Iteration]:
    """Iterate until the bound settles and no class is still fading. With `frozen`, the classes and ω stay as they are.

    The bound is judged without its Dirichlet term, which rises without limit as ω shrinks and π makes up for it.
    """
    last_fit, last_sizes, calm = -np.inf, np.zeros(0), 0
    for count in range(1, settings.max_iterations + 1):
        totals = field.sweep(parameters)
        bound = updates.lower_bound(parameters, totals, prior) / field.n_sites
        fit = bound - updates.dirichlet_term(parameters, prior) / field.n_sites
        sizes = totals.moments.counts
        parameters = updates.update_line_process(parameters, totals)
        if not frozen:
            parameters = updates.update_classes(parameters, totals.moments, prior)
        if not frozen and settings.use_global_weights:
            parameters = _reweigh(field, parameters, totals, prior)
        steady = len(parameters) == len(last_sizes) and np.allclose(sizes, last_sizes, _SIZE_TOLERANCE, 1e-3)
        calm = calm + 1 if steady and fit - last_fit < _BOUND_TOLERANCE else 0
        last_fit, last_sizes = fit, sizes
        step = Iteration(parameters, bound, None)
        if calm == _CALM_ITERATIONS:
            yield replace(step, stop_reason="converged")
            return
        yield replace(step, stop_reason="reached the iteration limit") if count == settings.max_iterations else step


def _reweigh(field: Field, parameters: Parameters, totals: Totals, prior: Prior) -> Parameters:
    kept = updates.surviving_classes(totals.moments.counts, prior)
    if len(kept) < len(parameters):
        field.keep(kept)
    return updates.update_global_weights(
        parameters.subset(kept), totals.moments.counts[kept], totals.exposures[kept], prior
    )


def _class_covariance(points: np.ndarray, n_classes: int) -> np.ndarray:
    covariance = np.atleast_2d(np.cov(points, rowvar=False, bias=True))
    ridge = 1e-6 * np.trace(covariance) / len(covariance) or 1.0
    return (covariance + ridge * np.eye(len(covariance))) / n_classes**2
