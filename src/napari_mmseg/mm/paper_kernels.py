"""The paper's passes over one band of a grid's sites. Throughout, t = Δ²/(νβ²), so that ⟨u⟩ = (ν + 1)/(ν(1 + t))."""

import numpy as np

from napari_mmseg.kernels.compiled import inner_kernel, kernel
from napari_mmseg.kernels.fast_math import log, maximum
from napari_mmseg.kernels.lanes import WIDTH, any_above, if_above, load, prefetch, spread, store, total
from napari_mmseg.mm import steps
from napari_mmseg.mm.steps import AHEAD, RUN, Gaussians, Sites, add, drain, scratch

# ln(1 + t) is taken of a product of this many terms. The floors on β² and ν keep it in range.
_FACTORS = 8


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
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Compute ⟨z⟩ and ⟨u⟩ (eq. 9), write the next π (eq. 12), and return the sums that `Totals` describes.

    `sharpness` is 1/(νβ²), and `stiffness` is ⟨u⟩/β² where Δ = 0. All sites move at once from the old π, so that an
    iteration is one pass over memory and its result does not depend on the number of threads.
    """
    n_classes, n_features = gaussians.means.shape
    n_moments, n_edges = n_classes * steps.n_moments(n_features), sharpness.size
    z, pulls, targets, products = scratch(n_classes), scratch(n_classes), scratch(n_classes), scratch(n_edges)
    products[:] = 1
    run_moments, run_denominators = scratch(n_moments), scratch(n_classes)
    run_shares, run_logs = scratch(n_edges), scratch(n_edges)
    moments, weight_denominators, shares, logs = (
        np.zeros(n_moments),
        np.zeros(n_classes),
        np.zeros(n_edges),
        np.zeros(n_edges),
    )
    log_likelihood = 0.0
    for run in range(start, stop, RUN):
        run_likelihood, factors = spread(0), 0
        for at in range(run, min(run + RUN, stop), WIDTH):
            inside = load(sites.inside, at)
            if not any_above(inside, 0):
                continue
            normaliser, inverse_y, likelihood = steps.posterior(sites, gaussians, local, weights, at, z)
            run_likelihood += likelihood
            for j in range(n_classes):
                store(z, j, load(z, j) * normaliser)
                steps.add_moments(sites.features, gaussians.means, j, at, load(z, j), run_moments)
                add(run_denominators, j, load(local, (j, at)) * inverse_y)
                store(pulls, j, spread(0))
                store(targets, j, inverse_y * (weights[j] * np.float32(-0.5)))
            if moves_local:
                for d in range(len(sites.strides)):
                    _add_neighbours(sites, sharpness, stiffness, local, d, at, pulls, targets, run_shares, products)
                steps.move_local(pulls, targets, z, inside, at, next_local)
                factors += 1
                if factors % _FACTORS == 0:
                    _take_logs(products, run_logs)
        _take_logs(products, run_logs)
        log_likelihood += total(run_likelihood)
        drain(run_moments, moments)
        drain(run_denominators, weight_denominators)
        drain(run_shares, shares)
        drain(run_logs, logs)
    return log_likelihood, moments, weight_denominators, shares, logs


@inner_kernel
def _add_neighbours(
    sites: Sites,
    sharpness: np.ndarray,
    stiffness: np.ndarray,
    local: np.ndarray,
    d: int,
    at: int,
    pulls: np.ndarray,
    targets: np.ndarray,
    shares: np.ndarray,
    products: np.ndarray,
) -> None:
    """Add one direction's terms to the coefficients of eq. 12: ⟨u⟩/β² to `pulls` and ⟨u⟩πᵏ/β² to `targets`.

    For the updates of β² and ν, it also sums t/(1 + t) and multiplies 1 + t over the forward edges.
    """
    stride = sites.strides[d]
    on_ahead, on_behind = load(sites.links, (d, at)), load(sites.links, (d, at - stride))
    for j in range(len(local)):
        edge = j * len(sites.strides) + d
        prefetch(local, (j, at + stride + AHEAD))
        pi, ahead = load(local, (j, at)), load(local, (j, at + stride))
        gap = on_ahead * (pi - ahead)
        one_plus_t = 1 + sharpness[j, d] * gap * gap
        u_ahead = on_ahead / one_plus_t
        add(shares, edge, on_ahead - u_ahead)
        store(products, edge, load(products, edge) * one_plus_t)
        behind = load(local, (j, at - stride))
        u_behind = on_behind / (1 + sharpness[j, d] * ((pi - behind) * (pi - behind)))
        add(pulls, j, stiffness[j, d] * (u_ahead + u_behind))
        add(targets, j, stiffness[j, d] * (u_ahead * ahead + u_behind * behind))


@inner_kernel
def _take_logs(products: np.ndarray, logs: np.ndarray) -> None:
    for edge in range(len(products)):
        add(logs, edge, log(load(products, edge)))
        store(products, edge, spread(1))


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
    """Write each site's likeliest class under eq. 9, from 1, and write ⟨z⟩ too if `posterior` has any planes."""
    z = scratch(len(weights))
    for at in range(start, stop, WIDTH):
        if any_above(load(sites.inside, at), 0):
            normaliser = steps.posterior(sites, gaussians, local, weights, at, z)[0]
            top, best = spread(0), spread(0)
            for j in range(len(weights)):
                share = load(z, j) * normaliser
                top, best = maximum(top, share), if_above(share, top, j + 1, best)
                if len(posterior):
                    store(posterior, (j, at), share)
            store(labels, at, best)


@kernel
def mark_edges(
    sites: Sites, sharpness: np.ndarray, local: np.ndarray, strength: np.ndarray, start: int, stop: int
) -> None:
    """Write 1 − ⟨u⟩/max ⟨u⟩ = t/(1 + t) for the sharpest of each site's edges."""
    for at in range(start, stop, WIDTH):
        t = spread(0)
        for d, stride in enumerate(sites.strides):
            on_ahead, on_behind = load(sites.links, (d, at)), load(sites.links, (d, at - stride))
            for j in range(len(local)):
                pi = load(local, (j, at))
                ahead = on_ahead * (pi - load(local, (j, at + stride)))
                behind = on_behind * (pi - load(local, (j, at - stride)))
                t = maximum(t, sharpness[j, d] * maximum(ahead * ahead, behind * behind))
        store(strength, at, t / (1 + t))
