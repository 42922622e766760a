"""The paper's iteration (section 3) and its stopping rule, on pixels or superpixels alike."""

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
_PATIENCE = 40  # iterations that the smaller of two similar classes is given to begin fading
_ALIKE = 3.5  # standard deviations within which two classes are similar; the halves of one Gaussian are 2.7 apart
_HORIZON = 100  # iterations within which a shrinking class must be due for pruning, to count as fading


class LocalWeightField(Protocol):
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
    """Add the starting β² and ν to a mixture. The paper gives no starting values."""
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
    """Start from the k-means centres of (N, F) points, each with the data's covariance divided by K².

    The paper gives no starting point.
    """
    means = kmeans(points, settings.n_classes or settings.max_classes, np.random.default_rng(settings.seed))
    return Mixture.tied(means, _class_covariance(points, len(means)))


def paper_prior(points: np.ndarray, n_sites: int, n_classes: int, settings: Settings) -> Prior:
    """Return the priors of eqs. 5 and 6.

    α₀ = −N/(εK) as in section 4, or 1 if no class may be pruned. The paper leaves the Wishart prior open. This is a
    weak one about the starting covariance, so that the image's units do not matter.
    """
    n_features = points.shape[1]
    prunes = settings.use_global_weights and settings.n_classes is None
    concentration = -n_sites / (settings.epsilon * n_classes) if prunes else 1.0
    return Prior(n_features * _class_covariance(points, n_classes), n_features, concentration)


def ascend(
    field: LocalWeightField, parameters: Parameters, prior: Prior, settings: Settings, frozen: bool = False
) -> Iterator[Iteration]:
    """Iterate until the bound settles and no class is still fading. With `frozen`, μ, Λ and ω stay as they are.

    The paper stops when the bound converges, but its Dirichlet term (eq. 5) rises without limit as an ω shrinks and π
    makes up for it. So this departs from the paper in two ways:

    - Convergence is judged on the bound without that term, and on the sizes of the classes.
    - Once no class is on its way to being pruned, α₀ becomes 1. Only the smaller of two similar classes keeps its
      negative α₀, for _PATIENCE iterations. Otherwise the prior would go on shrinking the classes that stay.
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
    """Tell whether some class, at the rate that it is shrinking, will soon make the numerator of eq. 13 negative."""
    return bool(
        (sizes - _HORIZON * np.maximum(last_sizes - sizes, 0) < 1 - prior.concentration).any(
            where=prior.concentration < 1
        )
    )


def _lesser_twins(mixture: Mixture, sizes: np.ndarray) -> np.ndarray:
    """Return (K,) booleans that mark each class whose Gaussian is close to that of a larger class."""
    gaps = mixture.means[:, None] - mixture.means
    spreads = (mixture.covariances[:, None] + mixture.covariances) / 2
    are_alike = squared_lengths(gaps, spreads) < _ALIKE**2
    return np.asarray((are_alike & (sizes[:, None] < sizes)).any(axis=1))


def _reweigh(field: LocalWeightField, parameters: Parameters, totals: Totals, prior: Prior) -> Parameters:
    """Prune the classes for which eq. 13 is negative, and update the others' ω by eq. 14."""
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
