"""The paper's updates that need only the sums of a sweep. The update of π is in the sweep itself."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy

from napari_mmseg.mm.statistics import Moments, Parameters, Prior, Totals

# Without a floor β² falls towards 0 in flat regions, the bound diverges and π stops moving.
MIN_SCALE = 1e-3
FREEDOM_RANGE = (0.05, 200.0)
MIN_WEIGHT = 1e-9  # keeps a class that may not be pruned within float32's range
_NEGLIGIBLE = 1e-9
_PARTS = 16


def centred_scatter(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each mean moves, (K, F), and the scatter about the moved mean, (K, F, F)."""
    shifts = moments.first / np.maximum(moments.counts, _NEGLIGIBLE)[:, None]
    return shifts, moments.second - moments.first[:, :, None] * shifts[:, None, :]


def update_classes(parameters: Parameters, moments: Moments, prior: Prior) -> Parameters:
    """Update μ (below eq. 11) and ⟨Λ⟩⁻¹ = W⁻¹/η (end of section 3.1)."""
    shifts, scatter = centred_scatter(moments)
    covariances = (prior.scatter + scatter) / (prior.freedom + moments.counts)[:, None, None]
    return replace(parameters, means=parameters.means + shifts, covariances=covariances)


def update_line_process(parameters: Parameters, totals: Totals) -> Parameters:
    """Update β² and ν for each class and direction, by the two equations between eqs. 11 and 12.

    Unlike the paper, this keeps β² above MIN_SCALE and ν within FREEDOM_RANGE.
    """
    digamma = scipy.special.digamma
    nu, linked = parameters.freedoms, totals.n_edges > 0
    mean_share, mean_log = (sums / np.maximum(totals.n_edges, 1) for sums in (totals.edge_shares, totals.edge_logs))
    scales = np.maximum((nu + 1) * parameters.scales * mean_share, MIN_SCALE)
    mean_u = (nu + 1) / nu * (1 - mean_share)
    mean_log_u = digamma((nu + 1) / 2) - np.log(nu / 2) - mean_log
    constants = (mean_log_u - mean_u + 1)[..., None]
    freedoms = _falling_root(lambda v: np.log(v / 2) - digamma(v / 2) + constants, *FREEDOM_RANGE, rounds=6)
    return replace(
        parameters, scales=np.where(linked, scales, parameters.scales), freedoms=np.where(linked, freedoms, nu)
    )


def surviving_classes(counts: np.ndarray, prior: Prior) -> np.ndarray:
    """Return the indices of the classes whose ω stays positive in eq. 13.

    The largest class always survives. The paper does not say so, but at ε ≤ 1 every numerator can be negative.
    """
    stays = (counts + prior.concentration - 1 > 0) | (prior.concentration >= 1)
    return np.flatnonzero(stays | (np.arange(len(counts)) == counts.argmax()))


def update_global_weights(
    parameters: Parameters, counts: np.ndarray, weight_denominators: np.ndarray, prior: Prior
) -> Parameters:
    """Update the surviving classes' ω = (N + α₀ − 1)/(λ + Σπ/y) by eq. 14, with the λ that solves eq. 15."""
    numerators = np.maximum(counts + prior.concentration - 1, _NEGLIGIBLE)
    excess = weight_denominators - weight_denominators.min()
    # λ + min Σπ/y lies between the numerator of the class with that minimum and the sum of all numerators.
    shift = _falling_root(
        lambda s: (numerators / (s[:, None] + excess)).sum(axis=1) - 1,
        numerators[excess.argmin()],
        numerators.sum(),
        rounds=9,
    )
    weights = np.maximum(numerators / (shift + excess), MIN_WEIGHT)
    return replace(parameters, weights=weights / weights.sum())


def dirichlet_term(parameters: Parameters, prior: Prior) -> float:
    """Return the logarithm of eq. 5, without its constant."""
    return float(((prior.concentration - 1) * np.log(parameters.weights)).sum())


def lower_bound(parameters: Parameters, totals: Totals, prior: Prior) -> float:
    """Return the bound of eq. 7, up to a constant, at the parameters and local weights that the sweep read.

    z and u are at their optimum, so they sum out into the log-likelihood and the Student-t density of eq. 4. Λ is taken
    at its mean.
    """
    nu, gammaln = parameters.freedoms, scipy.special.gammaln
    log_peak = gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(np.pi * nu * parameters.scales) / 2
    student = totals.n_edges * log_peak - (nu + 1) / 2 * totals.edge_logs
    precisions = np.linalg.inv(parameters.covariances)
    wishart = prior.freedom * np.linalg.slogdet(precisions)[1].sum() - (prior.scatter * precisions).sum()
    dirichlet = dirichlet_term(parameters, prior)
    # Each edge counts from both of its ends, as in eq. 4. Only then does eq. 12 maximise the bound.
    return float(totals.log_likelihood + 2 * (student * totals.couplings).sum() + dirichlet + wishart / 2)


def _falling_root(function: Callable[[np.ndarray], np.ndarray], low: float, high: float, rounds: int) -> np.ndarray:
    """Find the root of a decreasing function, for each element of an array.

    The paper bisects. This cuts the range into _PARTS on a log scale in each round, which takes fewer NumPy calls.
    `function` takes the guesses along a last axis. A root outside the range gives the nearer limit.
    """
    start, width = np.array([np.log(low)]), np.log(high / low)
    for _ in range(rounds):
        width /= _PARTS
        below = function(np.exp(start + width * np.arange(1, _PARTS))) > 0
        start = start + width * below.sum(axis=-1, keepdims=True)
    return np.exp(start[..., 0] + width / 2)
