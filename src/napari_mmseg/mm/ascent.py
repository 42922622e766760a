"""The paper's iteration, on any kind of site."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from napari_mmseg.core.kmeans import kmeans
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.settings import Settings
from napari_mmseg.mm import updates
from napari_mmseg.mm.statistics import Parameters, Prior, Totals

_START_SCALE, _START_FREEDOM = 0.8, 1.0
_BOUND_TOLERANCE = 1e-3  # per site
_SIZE_TOLERANCE = 1e-3  # of a class's own size
_CALM_ITERATIONS = 3
_HORIZON = 100  # iterations within which a shrinking class must be due for pruning, to count as fading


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


def starting_parameters(mixture: Mixture, n_directions: int) -> Parameters:
    scales, freedoms = (np.full((len(mixture), n_directions), value) for value in (_START_SCALE, _START_FREEDOM))
    return Parameters(
        mixture.means, mixture.covariances, mixture.weights, mixture.owners, 0.0, scales=scales, freedoms=freedoms
    )


def paper_start(points: np.ndarray, settings: Settings) -> Mixture:
    """k-means centres of (N, F) sample points, each with the data's covariance over K²."""
    means = kmeans(points, settings.n_classes or settings.max_classes, np.random.default_rng(settings.seed))
    return Mixture.tied(means, _class_covariance(points, len(means)))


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

    The Dirichlet term rises without limit as ω shrinks and π makes up for it. So the bound is judged without it, and
    the prior is lifted once it has no more classes to prune.
    """
    last_fit, last_sizes, calm, safe = -np.inf, np.zeros(0), 0, 0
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
        safe = 0 if len(parameters) != len(last_sizes) or _is_fading(sizes, last_sizes, prior) else safe + 1
        if safe == _CALM_ITERATIONS and prior.concentration < 1:
            prior, calm = replace(prior, concentration=1.0), 0
        last_fit, last_sizes = fit, sizes
        step = Iteration(parameters, bound, None)
        if calm == _CALM_ITERATIONS:
            yield replace(step, stop_reason="converged")
            return
        yield replace(step, stop_reason="reached the iteration limit") if count == settings.max_iterations else step


def _is_fading(sizes: np.ndarray, last_sizes: np.ndarray, prior: Prior) -> bool:
    """Whether some class, at the rate that it is shrinking, will fall under the prior's negative count."""
    return bool((sizes - _HORIZON * np.maximum(last_sizes - sizes, 0) < 1 - prior.concentration).any())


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
