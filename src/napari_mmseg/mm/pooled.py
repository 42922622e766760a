"""The updates of μ, Λ and ω between mean-field sweeps. J is the number of components, and F that of features."""

from dataclasses import replace

import numpy as np

from napari_mmseg.core.mixture import Mixture
from napari_mmseg.mm.statistics import Moments
from napari_mmseg.mm.updates import centred_scatter

_PRIOR_SITES = 50.0  # η₀ of eq. 6
RARE_SHARE = 0.003  # of the sites


def update_gaussians(mixture: Mixture, moments: Moments, floor: np.ndarray) -> Mixture:
    """Update μ as after eq. 11, and ⟨Λ⟩⁻¹ as after eq. 9.

    There are three departures from the paper. The Wishart prior of eq. 6 is centred on the pooled covariance, and the
    mixture's `shrinkage` draws each covariance further towards that. The (F, F) `floor` is added, so that a class of
    equal values keeps a width. A rare component stays as it is.
    """
    shifts, scatter = centred_scatter(moments)
    counts = moments.counts[:, None, None]
    pooled = scatter.sum(axis=0) / counts.sum()
    own = (scatter + _PRIOR_SITES * pooled) / (counts + _PRIOR_SITES)
    covariances = own + mixture.shrinkage * (pooled - own) + floor
    is_common = ~is_rare(moments.counts)
    covariances = np.where(is_common[:, None, None], covariances, mixture.covariances)
    return replace(mixture, means=mixture.means + shifts * is_common[:, None], covariances=covariances)


def is_rare(counts: np.ndarray) -> np.ndarray:
    """Tell for each component whether it has too few of a sample's sites to be measured there.

    The sample may hold none of a rare class, and then the sites that its component wins are the tail of a common class.
    A mean that moved towards them would win more of that tail with every sweep.
    """
    return counts <= min(RARE_SHARE * counts.sum(), counts.mean() / 10)


def update_weights(counts: np.ndarray, prior_counts: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """Return ω by eq. 14, from the (J,) counts Σ⟨z⟩, prior counts α₀ − 1 and denominators λ + Σπ/y.

    The paper solves eq. 15 for λ. Here the caller gives the sum of the prior counts, which is close to the solution,
    and the weights are then normalised. As after eq. 13, a negative numerator gives a weight of 0.
    """
    weights = np.maximum(counts + prior_counts, 0) / denominators
    return weights / weights.sum()
