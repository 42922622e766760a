"""The updates of μ, Λ and ω between mean-field sweeps. J components, F features."""

from dataclasses import replace

import numpy as np

from napari_mmseg.core.mixture import Mixture
from napari_mmseg.mm.statistics import Moments
from napari_mmseg.mm.updates import centred_scatter

MIN_WEIGHT = 1e-4  # of a component that is not pruned
_PRIOR_SITES = 50.0  # η₀
_FEW_SITES = 10.0


def update_gaussians(mixture: Mixture, moments: Moments, floor: np.ndarray) -> Mixture:
    """μ and ⟨Λ⟩⁻¹, under a Wishart prior about the pooled covariance. The (F, F) `floor` is added to each.

    A component that these sites hardly hold stays as it is.
    """
    shifts, scatter = centred_scatter(moments)
    counts = moments.counts[:, None, None]
    pooled = scatter.sum(axis=0) / counts.sum()
    own = (scatter + _PRIOR_SITES * pooled) / (counts + _PRIOR_SITES)
    covariances = own + mixture.shrinkage * (pooled - own) + floor
    is_seen = _is_seen(moments.counts)
    covariances = np.where(is_seen[:, None, None], covariances, mixture.covariances)
    return replace(mixture, means=mixture.means + shifts * is_seen[:, None], covariances=covariances)


def update_weights(counts: np.ndarray, weight_denominators: np.ndarray, prior_counts: np.ndarray) -> np.ndarray:
    """ω ∝ max(N + α₀ − 1, 0) / Σπ/y, from (J,) N, Σπ/y and α₀ − 1. Only a negative α₀ − 1 takes it to 0."""
    weights = np.maximum(counts + prior_counts, 0) / np.maximum(weight_denominators, 1e-9)
    weights = np.maximum(weights / weights.sum(), MIN_WEIGHT * ((weights > 0) | (prior_counts >= 0)))
    return weights / weights.sum()


def holding_counts(mixture: Mixture, counts: np.ndarray, weight_denominators: np.ndarray) -> np.ndarray:
    """(J,) the positive α₀ − 1 that keeps the ω of a component which these sites hardly hold, such as a rare one."""
    return np.where(_is_seen(counts), 0, np.maximum(mixture.weights * weight_denominators - counts, 0))


def _is_seen(counts: np.ndarray) -> np.ndarray:
    return counts > min(_FEW_SITES, counts.sum() / (10 * len(counts)))
