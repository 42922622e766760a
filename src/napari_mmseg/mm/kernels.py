"""Whole passes over a band of a grid's sites, put together from the block steps."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from napari_mmseg.compiled import kernel
from napari_mmseg.mm import blocks
from napari_mmseg.mm.blocks import BLOCK, ONE, ZERO, Gaussians


class Sites(NamedTuple):
    """A grid and what is observed on it."""

    features: np.ndarray  # (F, sites)
    inside: np.ndarray  # (sites,)
    pins: np.ndarray  # (sites,) 0, or 1 + the class that a site must take
    links: np.ndarray  # (D, sites)
    strides: np.ndarray  # (D,)


@kernel
def sweep(
    sites: Sites,
    gaussians: Gaussians,
    weights: np.ndarray,
    sharpness: np.ndarray,
    stiffness: np.ndarray,
    local: np.ndarray,
    next_local: np.ndarray,
    moves_local: bool,
    start: int,
    stop: int,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Steps 1, 2, 5 and 6, and the sums for the others. `sharpness` is 1/(νβ²) and `stiffness` the top ⟨u⟩/β²."""
    n_classes, n_features = gaussians.means.shape
    z, work = np.empty((n_classes, BLOCK), float32), np.empty((3, BLOCK), float32)
    log_likelihood = 0.0
    moments = np.zeros((n_classes, n_features + 1, n_features + 1))
    exposures = np.zeros(n_classes)
    edges = np.zeros((2, n_classes, len(sites.strides)))
    for at in range(start, stop, BLOCK):
        size = min(BLOCK, stop - at)
        if not blocks.any_set(sites.inside, at, size):
            continue
        log_likelihood += blocks.posterior(sites.features, gaussians, local, weights, sites.inside, at, size, z, work)
        blocks.pin(sites.pins, at, size, z)
        blocks.add_moments(sites.features, gaussians.means, at, size, z, moments)
        for j in range(n_classes):
            pi, inverse_y, exposure = local[j, at:], work[0], ZERO
            for i in range(size):
                exposure += pi[i] * inverse_y[i]
            exposures[j] += exposure
            if moves_local:
                blocks.fill(work[1], size, ZERO)
                blocks.fill(work[2], size, ZERO)
                for d, stride in enumerate(sites.strides):
                    shares, logs = blocks.add_neighbours(
                        local[j], sites.links[d], stride, sharpness[j, d], stiffness[j, d], at, size, work
                    )
                    edges[0, j, d] += shares
                    edges[1, j, d] += logs
                blocks.solve_local_weight(z[j], weights[j], size, work)
        if moves_local:
            blocks.project(z, sites.inside, at, size, next_local, work)
    return log_likelihood, moments, exposures, edges


@kernel
def classify(
    sites: Sites,
    gaussians: Gaussians,
    weights: np.ndarray,
    local: np.ndarray,
    labels: np.ndarray,
    posterior: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Writes each site's likeliest class, from 1, and ⟨z⟩ if `posterior` has any planes."""
    z, work = np.empty((len(weights), BLOCK), float32), np.empty((3, BLOCK), float32)
    for at in range(start, stop, BLOCK):
        size = min(BLOCK, stop - at)
        if not blocks.any_set(sites.inside, at, size):
            continue
        blocks.posterior(sites.features, gaussians, local, weights, sites.inside, at, size, z, work)
        blocks.pin(sites.pins, at, size, z)
        top, best, block = work[0], work[1], labels[at:]
        blocks.fill(top, size, ZERO)
        blocks.fill(best, size, ZERO)
        for j in range(len(weights)):
            row, label = z[j], float32(j + 1)
            for i in range(size):
                best[i] = label if row[i] > top[i] else best[i]
                top[i] = max(top[i], row[i])
        for i in range(size):
            block[i] = np.uint8(best[i])
        for j in range(len(posterior)):
            row, out = z[j], posterior[j, at:]
            for i in range(size):
                out[i] = row[i]


@kernel
def mark_edges(
    sites: Sites, sharpness: np.ndarray, local: np.ndarray, strength: np.ndarray, start: int, stop: int
) -> None:
    """Writes 1 − ⟨u⟩/(the top of ⟨u⟩) = t/(1 + t) at each site's sharpest edge, into zeros."""
    for at in range(start, stop, BLOCK):
        size, top = min(BLOCK, stop - at), strength[at:]
        for j in range(len(local)):
            for d, stride in enumerate(sites.strides):
                here, ahead, behind = local[j, at:], local[j, at + stride :], local[j, at - stride :]
                link_ahead, link_behind, factor = sites.links[d, at:], sites.links[d, at - stride :], sharpness[j, d]
                for i in range(size):
                    step = max(
                        float32(link_ahead[i]) * abs(here[i] - ahead[i]),
                        float32(link_behind[i]) * abs(here[i] - behind[i]),
                    )
                    top[i] = max(top[i], factor * step * step)
        for i in range(size):
            top[i] = top[i] / (ONE + top[i])
