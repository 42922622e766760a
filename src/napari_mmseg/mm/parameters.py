"""What an iteration reads and what it gathers. K classes, F features, D directions."""

from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True, eq=False)
class Parameters:
    tracks: np.ndarray  # (K,) each class's number at the start
    means: np.ndarray  # (K, F) μ
    covariances: np.ndarray  # (K, F, F) ⟨Λ⟩⁻¹
    weights: np.ndarray  # (K,) ω
    scales: np.ndarray  # (K, D) β²
    freedoms: np.ndarray  # (K, D) ν

    def __len__(self) -> int:
        return len(self.tracks)

    def subset(self, kept: np.ndarray) -> "Parameters":
        return Parameters(*(getattr(self, field.name)[kept] for field in fields(self)))


@dataclass(frozen=True, eq=False)
class Prior:
    """Λ ~ Wishart(W₀, η₀) and ω ~ Dirichlet(α₀)."""

    scatter: np.ndarray  # (F, F) W₀⁻¹
    freedom: float  # η₀
    concentration: float = 1.0  # α₀; 1 prunes nothing


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums over sites, weighted by ⟨z⟩ and centred on the means that gave ⟨z⟩."""

    counts: np.ndarray  # (K,) Σ⟨z⟩
    first: np.ndarray  # (K, F) Σ⟨z⟩(x − μ)
    second: np.ndarray  # (K, F, F) Σ⟨z⟩(x − μ)(x − μ)ᵀ


@dataclass(frozen=True, eq=False)
class Totals:
    """The sums of one sweep. An edge counts once, and t = Δ²/(νβ²), so that ⟨u⟩ = (ν + 1)/(ν(1 + t))."""

    log_likelihood: float  # Σₙ ln Σⱼ (πω/y) N(x)
    moments: Moments
    exposures: np.ndarray  # (K,) Σₙ π/y
    edge_shares: np.ndarray  # (K, D) Σ t/(1 + t)
    edge_logs: np.ndarray  # (K, D) Σ ln(1 + t)
    n_edges: np.ndarray  # (D,) 0 when the local weights are off
    couplings: np.ndarray  # (D,) the power on each direction's Student-t terms
