"""Why a pixel got its class: the terms of eq. 9, by which the posterior is proportional to likelihood × π × ω."""

from dataclasses import dataclass

import numpy as np

from napari_mmseg.analysis.soft_maps import SoftMaps
from napari_mmseg.core.maps import Pixel
from napari_mmseg.core.model import Model


@dataclass(frozen=True)
class Candidate:
    """One component of the mixture at a pixel. A merged class has several. None is a term that the preset lacks."""

    label: int
    likelihood: float | None  # as a share of the sum over all components
    local_weight: float | None
    global_weight: float
    posterior: float


def candidates_at(maps: SoftMaps, model: Model, pixel: Pixel) -> list[Candidate]:
    """Return the candidates from the most probable down, or none if the pixel has no label or no posterior."""
    site = maps.site_of(pixel)
    if maps.posterior is None or maps.at(pixel).label == 0:
        return []
    likelihoods = maps.log_likelihoods(site)
    if likelihoods is not None:
        likelihoods = np.exp(likelihoods - likelihoods.max())
        likelihoods /= likelihoods.sum()
    posterior = maps.posterior[:, *site]
    return [
        Candidate(
            int(maps.component_class[j]) + 1,
            None if likelihoods is None else float(likelihoods[j]),
            None if maps.local_weights is None else float(maps.local_weights[j, *site]),
            float(model.mixture.weights[j]),
            float(posterior[j]),
        )
        for j in np.argsort(-posterior, kind="stable")
    ]


def reason(candidates: list[Candidate], names: tuple[str, ...]) -> str:
    """Return a sentence on which of the terms decided for the first candidate."""
    winner, name = candidates[0], names[candidates[0].label - 1]
    if winner.likelihood is None or winner.local_weight is None:
        return f"{name} is the most probable. This result has no separate likelihood and π."
    likelihoods, local, weights = np.array([(c.likelihood, c.local_weight, c.global_weight) for c in candidates]).T
    by_value, by_product = (candidates[terms.argmax()].label for terms in (likelihoods, likelihoods * local * weights))
    if by_product != winner.label:
        return f"The terms favour {names[by_product - 1]}, but a stroke or the blur between cells gives {name}."
    if by_value == winner.label:
        rival = candidates[local.argmax()]
        if rival.label != winner.label and local.max() > local[0]:
            return f"Its value fits {name} best, which outweighs neighbours that favour {names[rival.label - 1]}."
        return f"Its value fits {name} best, and no class has a higher π here."
    if candidates[(likelihoods * local).argmax()].label == winner.label:
        return f"Its value fits {names[by_value - 1]} best, but its neighbours (π) tip it to {name}."
    return f"Its value fits {names[by_value - 1]} best, but the global weights (ω) tip it to {name}."
