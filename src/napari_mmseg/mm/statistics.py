"""The parameters that an iteration reads, and the sums that it gathers. K classes, F features, D directions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from napari_mmseg.core.mixture import Mixture


@dataclass(frozen=True, eq=False, kw_only=True)
class Parameters(Mixture):
    """A mixture (eq. 1) with the parameters of the Student-t prior on π (eq. 4). Its covariances are ⟨Λ⟩⁻¹."""

    scales: np.ndarray  # (K, D) β²
    freedoms: np.ndarray  # (K, D) ν

    def subset(self, kept: np.ndarray) -> Self:
        return replace(super().subset(kept), scales=self.scales[kept], freedoms=self.freedoms[kept])

    @property
    def mixture(self) -> Mixture:
        return Mixture(self.means, self.covariances, self.weights, self.component_class, self.shrinkage)


@dataclass(frozen=True, eq=False)
class Prior:
    """The priors Λ ~ Wishart(W₀, η₀) of eq. 6 and ω ~ Dirichlet(α₀) of eq. 5."""

    scatter: np.ndarray  # (F, F) W₀⁻¹
    freedom: float  # η₀
    concentration: float | np.ndarray = 1.0  # α₀, for all or per class; 1 prunes nothing


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums over sites, weighted by ⟨z⟩ and centred on the means that gave ⟨z⟩."""

    counts: np.ndarray  # (K,) Σ⟨z⟩
    first: np.ndarray  # (K, F) Σ⟨z⟩(x − μ)
    second: np.ndarray  # (K, F, F) Σ⟨z⟩(x − μ)(x − μ)ᵀ

    @classmethod
    def of_packed(cls, sums: np.ndarray, n_features: int) -> "Moments":
        """Unpack the lower triangles that `steps.add_moments` gathers."""
        rows, columns = np.tril_indices(n_features + 1)
        full = np.empty((len(sums) // len(rows), n_features + 1, n_features + 1))
        full[:, rows, columns] = full[:, columns, rows] = sums.reshape(len(full), -1)
        return cls(full[:, 0, 0], full[:, 1:, 0], full[:, 1:, 1:])


@dataclass(frozen=True, eq=False)
class Totals:
    """The sums of one sweep. An edge counts once, and t = Δ²/(νβ²), so that ⟨u⟩ = (ν + 1)/(ν(1 + t))."""

    log_likelihood: float  # Σₙ ln Σⱼ (πω/y) N(x)
    moments: Moments
    weight_denominators: np.ndarray  # (K,) Σₙ π/y, the denominator of eq. 13
    edge_shares: np.ndarray  # (K, D) Σ t/(1 + t)
    edge_logs: np.ndarray  # (K, D) Σ ln(1 + t)
    n_edges: np.ndarray  # (D,) 0 when the local weights are off
    couplings: np.ndarray  # (D,) the power on each direction's Student-t terms
