"""The kernels of a mean-field sweep, which updates ⟨z⟩ and π.

⟨z⟩ follows eq. 9 of the paper. π departs from eq. 12, which moves it by only a little in each iteration. Here
π ∝ exp(strength × the neighbours' mean ⟨z⟩), so whole regions can change class in a few sweeps. In that mean, each
neighbour counts by the ⟨u⟩ of its link. The exponent is called a class's support.

`shares` holds ⟨z⟩ as (J, sites) bytes, for J components. `pulls` has the strength per neighbour in each direction.
"""

import numpy as np

from napari_mmseg.kernels.compiled import inner_kernel, kernel
from napari_mmseg.kernels.fast_math import exp, maximum, minimum
from napari_mmseg.kernels.lanes import WIDTH, Lanes, any_above, if_above, load, spread, store, truncate
from napari_mmseg.mm import steps
from napari_mmseg.mm.steps import LOWEST, RUN, TINY, Gaussians, Sites, add, drain, scratch

# No pixel, however far out, has more say than this many nats in the starting class of its neighbours.
_MOST_EVIDENCE = 12.0
_ROUNDING = 0.499  # just under a half, so that a fading share reaches 0
WHOLE = 255  # ⟨z⟩, π and ⟨u⟩ are stored as bytes, in which this is 1


@inner_kernel
def _gather_support(
    sites: Sites, pulls: np.ndarray, component_class: np.ndarray, shares: np.ndarray, at: int, support: np.ndarray
) -> None:
    """Write the support of each class. A neighbour's shares in all the components of a class count for that class."""
    for j in range(len(shares)):
        store(support, j, spread(0))
    linked, weighted = spread(0), spread(TINY)
    for d in range(len(sites.strides)):
        ahead, behind = load(sites.links, (d, at)), load(sites.links, (d, at - sites.strides[d]))
        linked += pulls[d] * (minimum(ahead, 1) + minimum(behind, 1))
        weighted += pulls[d] * (ahead + behind)
    scale = linked / (WHOLE * weighted)
    for d in range(len(sites.strides)):
        stride, pull = sites.strides[d], scale * pulls[d]
        ahead, behind = pull * load(sites.links, (d, at)), pull * load(sites.links, (d, at - stride))
        for j in range(len(shares)):
            add(
                support,
                component_class[j],
                ahead * load(shares, (j, at + stride)) + behind * load(shares, (j, at - stride)),
            )


@inner_kernel
def _posterior(
    sites: Sites,
    gaussians: Gaussians,
    weights: np.ndarray,
    component_class: np.ndarray,
    supports: np.ndarray,
    at: int,
    z: np.ndarray,
) -> Lanes:
    """Write the numerator of eq. 9, ω π N(x), up to a factor. Return the factor that turns it into ⟨z⟩."""
    top, evidence = spread(LOWEST), spread(TINY)
    for j in range(len(weights)):
        score = load(supports, component_class[j]) + steps.log_density(sites.features, gaussians, j, at)
        store(z, j, score)
        top = maximum(top, score)
    for j in range(len(weights)):
        joint = weights[j] * exp(load(z, j) - top)
        store(z, j, joint)
        evidence += joint
    return steps.pin(sites.pins, at, z, load(sites.inside, at) / evidence)


@inner_kernel
def has_moved_nearby(moved: np.ndarray, vector: int, strides: np.ndarray) -> bool:
    """Tell whether the last sweep changed this vector of sites, or one that holds a neighbour of theirs."""
    has_moved = moved[vector]
    for d in range(len(strides)):
        near, far = strides[d] // WIDTH, (strides[d] + WIDTH - 1) // WIDTH
        has_moved |= moved[vector - far] | moved[vector - near] | moved[vector + near] | moved[vector + far]
    return has_moved


@kernel
def weigh_evidence(sites: Sites, gaussians: Gaussians, evidence: np.ndarray, start: int, stop: int) -> None:
    """Write how far each component's log density falls short of the best."""
    for at in range(start, stop, WIDTH):
        top = spread(LOWEST)
        for j in range(len(evidence)):
            density = steps.log_density(sites.features, gaussians, j, at)
            store(evidence, (j, at), density)
            top = maximum(top, density)
        for j in range(len(evidence)):
            store(evidence, (j, at), maximum(load(evidence, (j, at)) - top, -_MOST_EVIDENCE))


@kernel
def highest(sites: Sites, planes: np.ndarray, labels: np.ndarray, start: int, stop: int) -> None:
    """Write the number of each site's highest plane to `labels`, counted from 1."""
    for at in range(start, stop, WIDTH):
        top, best = spread(LOWEST), spread(0)
        for j in range(len(planes)):
            value = load(planes, (j, at))
            top, best = maximum(top, value), if_above(value, top, j + 1, best)
        best = if_above(load(sites.pins, at), 0, load(sites.pins, at), best) * load(sites.inside, at)
        store(labels, at, best)


@kernel
def assign(labels: np.ndarray, shares: np.ndarray, start: int, stop: int) -> None:
    """Give each site wholly to the component of its label."""
    for j in range(len(shares)):
        for at in range(start, stop, WIDTH):
            miss = load(labels, at) - (j + 1)
            store(shares, (j, at), if_above(miss * miss, 0, 0, WHOLE))


@kernel
def relax(
    sites: Sites,
    gaussians: Gaussians,
    weights: np.ndarray,
    pulls: np.ndarray,
    component_class: np.ndarray,
    shares: np.ndarray,
    next_shares: np.ndarray,
    local: np.ndarray,
    moved: np.ndarray,
    next_moved: np.ndarray,
    gathers: bool,
    start: int,
    stop: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Write to `next_shares` the point halfway from `shares` to the new posterior. A whole step would oscillate.

    π is written to `local` as bytes, if that has any planes. If the sweep `gathers`, it returns the sums of the moments
    and Σπ/y of eq. 13. `moved` tells for each vector of sites, counted from 1, whether the last sweep changed it. Where
    nothing nearby changed, this sweep cannot change anything either, so it skips the vector.
    """
    n_classes, n_features = gaussians.means.shape
    n_moments = n_classes * steps.n_moments(n_features)
    z, pi, run_moments, run_denominators = (
        scratch(n_classes),
        scratch(n_classes),
        scratch(n_moments),
        scratch(n_classes),
    )
    moments, weight_denominators = np.zeros(n_moments), np.zeros(n_classes)
    supports, full_support = scratch(n_classes), 2 * pulls.sum()
    for run in range(start, stop, RUN):
        for at in range(run, min(run + RUN, stop), WIDTH):
            inside, vector = load(sites.inside, at), at // WIDTH + 1
            next_moved[vector] = False
            if not (any_above(inside, 0) and has_moved_nearby(moved, vector, sites.strides)):
                continue
            _gather_support(sites, pulls, component_class, shares, at, supports)
            normaliser, y = _posterior(sites, gaussians, weights, component_class, supports, at, z), spread(TINY)
            change = spread(0)
            for j in range(n_classes):
                before = load(shares, (j, at))
                after = truncate(0.5 * (WHOLE * normaliser * load(z, j) + before) + _ROUNDING)
                store(next_shares, (j, at), after)
                change += (after - before) * (after - before)
            summed = spread(TINY)
            for j in range(n_classes if gathers else len(local)):
                store(pi, j, exp(load(supports, component_class[j]) - full_support))
                y += weights[j] * load(pi, j)
                summed += load(pi, j)
            to_byte = WHOLE * inside / summed
            for j in range(len(local)):
                before, after = load(local, (j, at)), truncate(load(pi, j) * to_byte + _ROUNDING)
                store(local, (j, at), after)
                change += (after - before) * (after - before)
            next_moved[vector] = any_above(change, 0)
            if not gathers:
                continue
            inverse_y = inside / y
            for j in range(n_classes):
                steps.add_moments(sites.features, gaussians.means, j, at, load(z, j) * normaliser, run_moments)
                add(run_denominators, j, load(pi, j) * inverse_y)
        drain(run_moments, moments)
        drain(run_denominators, weight_denominators)
    return moments, weight_denominators


@kernel
def likeliest(
    sites: Sites,
    gaussians: Gaussians,
    weights: np.ndarray,
    pulls: np.ndarray,
    component_class: np.ndarray,
    shares: np.ndarray,
    labels: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write the component that has the highest posterior, counted from 1."""
    supports, priors = scratch(len(shares)), np.log(np.maximum(weights, np.float32(TINY)))
    for at in range(start, stop, WIDTH):
        if not any_above(load(sites.inside, at), 0):
            continue
        _gather_support(sites, pulls, component_class, shares, at, supports)
        top, best = spread(LOWEST), spread(1)
        for j in range(len(shares)):
            score = load(supports, component_class[j]) + steps.log_density(sites.features, gaussians, j, at) + priors[j]
            top, best = maximum(top, score), if_above(score, top, j + 1, best)
        store(labels, at, if_above(load(sites.pins, at), 0, load(sites.pins, at), best) * load(sites.inside, at))


@kernel
def read_out(
    sites: Sites,
    gaussians: Gaussians,
    weights: np.ndarray,
    pulls: np.ndarray,
    component_class: np.ndarray,
    shares: np.ndarray,
    posterior: np.ndarray,
    local: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write the posterior and π as floats. An output with no planes is skipped."""
    z, supports, full_support = scratch(len(shares)), scratch(len(shares)), 2 * pulls.sum()
    for at in range(start, stop, WIDTH):
        if not any_above(load(sites.inside, at), 0):
            continue
        _gather_support(sites, pulls, component_class, shares, at, supports)
        normaliser = _posterior(sites, gaussians, weights, component_class, supports, at, z)
        for j in range(len(posterior)):
            store(posterior, (j, at), load(z, j) * normaliser)
        summed = spread(TINY)
        for j in range(len(local)):
            store(z, j, exp(load(supports, component_class[j]) - full_support))
            summed += load(z, j)
        for j in range(len(local)):
            store(local, (j, at), load(z, j) * load(sites.inside, at) / summed)
