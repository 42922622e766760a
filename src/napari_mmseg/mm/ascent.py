"""The paper's iteration, on any kind of site."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from napari_mmseg.core.kmeans import kmeans
from napari_mmseg.core.mahalanobis import squared_lengths
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.settings import Settings
from napari_mmseg.mm import updates
from napari_mmseg.mm.statistics import Parameters, Prior, Totals

_START_SCALE, _START_FREEDOM = 0.8, 1.0
_BOUND_TOLERANCE = 1e-3  # per site
_SIZE_TOLERANCE = 1e-3  # of a class's own size
_CALM_ITERATIONS = 3
_PATIENCE = 40  # iterations, for one of two classes that are alike to begin to fade
_ALIKE = 3.5  # standard deviations; the halves of one Gaussian are 2.7 apart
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
        mixture.means,
        mixture.covariances,
        mixture.weights,
        mixture.component_class,
        0.0,
        scales=scales,
        freedoms=freedoms,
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

    The Dirichlet term rises without limit as ω shrinks and π makes up for it. So the bound is judged without it. Once
    no class is fading, the prior bears only on the smaller of two that are alike, and after a while on none.
    """
    last_fit, last_sizes, calm, safe, full, is_eased = -np.inf, np.zeros(0), 0, 0, prior, False
    for count in range(1, settings.max_iterations + 1):
        totals = field.sweep(parameters)
        sizes = totals.moments.counts
        if is_eased:
            is_pressed = _lesser_twins(parameters, sizes) & (safe < _PATIENCE)
            prior = replace(full, concentration=np.where(is_pressed, full.concentration, 1.0))
        bound = updates.lower_bound(parameters, totals, prior) / field.n_sites
        fit = bound - updates.dirichlet_term(parameters, prior) / field.n_sites
        parameters = updates.update_line_process(parameters, totals)
        if not frozen:
            parameters = updates.update_classes(parameters, totals.moments, prior)
        if not frozen and settings.use_global_weights:
            parameters = _reweigh(field, parameters, totals, prior)
        is_same = len(parameters) == len(sizes) == len(last_sizes)
        steady = is_same and np.allclose(sizes, last_sizes, _SIZE_TOLERANCE, 1e-3)
        calm = calm + 1 if steady and fit - last_fit < _BOUND_TOLERANCE and np.all(prior.concentration >= 1) else 0
        safe = safe + 1 if is_same and not _is_fading(sizes, last_sizes, prior) else 0
        is_eased |= safe == _CALM_ITERATIONS
        last_fit, last_sizes = fit, sizes
        step = Iteration(parameters, bound, None)
        if calm == _CALM_ITERATIONS:
            yield replace(step, stop_reason="converged")
            return
        yield replace(step, stop_reason="reached the iteration limit") if count == settings.max_iterations else step


def _is_fading(sizes: np.ndarray, last_sizes: np.ndarray, prior: Prior) -> bool:
    """Whether some class, at the rate that it is shrinking, will fall under the prior's negative count."""
    return bool(
        (sizes - _HORIZON * np.maximum(last_sizes - sizes, 0) < 1 - prior.concentration).any(
            where=prior.concentration < 1
        )
    )


def _lesser_twins(mixture: Mixture, sizes: np.ndarray) -> np.ndarray:
    """(K,) true for a class that is like a larger one."""
    gaps = mixture.means[:, None] - mixture.means
    spreads = (mixture.covariances[:, None] + mixture.covariances) / 2
    are_alike = squared_lengths(gaps, spreads) < _ALIKE**2
    return np.asarray((are_alike & (sizes[:, None] < sizes)).any(axis=1))


def _reweigh(field: Field, parameters: Parameters, totals: Totals, prior: Prior) -> Parameters:
    kept = updates.surviving_classes(totals.moments.counts, prior)
    if len(kept) < len(parameters):
        field.keep(kept)
    prior = replace(prior, concentration=np.broadcast_to(prior.concentration, len(parameters))[kept])
    return updates.update_global_weights(
        parameters.subset(kept), totals.moments.counts[kept], totals.weight_denominators[kept], prior
    )


def _class_covariance(points: np.ndarray, n_classes: int) -> np.ndarray:
    covariance = np.atleast_2d(np.cov(points, rowvar=False, bias=True))
    ridge = 1e-6 * np.trace(covariance) / len(covariance) or 1.0
    return (covariance + ridge * np.eye(len(covariance))) / n_classes**2
