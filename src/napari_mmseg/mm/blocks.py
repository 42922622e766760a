"""The steps of a sweep, each on one block of sites that stays in the processor's cache.

Every inner loop runs from 0 over plain slices, without branches, so that it vectorises. `at` is the block's first
site and `size` its length. Arrays named `z` or `rows` are scratch, one row per class.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from napari_mmseg.compiled import kernel
from napari_mmseg.mm.fast_math import exp_below_zero, log_positive

BLOCK = 512
ZERO, HALF, ONE = float32(0), float32(0.5), float32(1)
LOWEST = float32(-1e30)
_TINY = float32(1e-30)
_SMALLEST_WEIGHT = float32(1e-9)


class Gaussians(NamedTuple):
    """ln N(x) = log_peaks − |whitening (x − means)|², in float32."""

    means: np.ndarray  # (K, F)
    whitening: np.ndarray  # (K, F, F), lower triangular
    log_peaks: np.ndarray  # (K,)


def gaussians_of(means: np.ndarray, covariances: np.ndarray) -> Gaussians:
    roots = np.linalg.cholesky(covariances)
    log_peaks = -np.log(np.sqrt(2 * np.pi) * np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    parts = means, np.linalg.inv(roots) / np.sqrt(2), log_peaks
    return Gaussians(*(np.ascontiguousarray(part, float32) for part in parts))


@kernel
def fill(row: np.ndarray, size: int, value: float32) -> None:
    for i in range(size):
        row[i] = value


@kernel
def any_set(flags: np.ndarray, at: int, size: int) -> bool:
    block, seen = flags[at:], np.uint8(0)
    for i in range(size):
        seen = np.uint8(seen | block[i])
    return bool(seen)


@kernel
def log_density(
    features: np.ndarray, gaussians: Gaussians, j: int, at: int, size: int, out: np.ndarray, spare: np.ndarray
) -> None:
    means, whitening, peak = gaussians.means, gaussians.whitening, gaussians.log_peaks[j]
    first, first_mean, factor = features[0, at:], means[j, 0], whitening[j, 0, 0]
    for i in range(size):
        white = factor * (first[i] - first_mean)
        out[i] = peak - white * white
    for f in range(1, len(features)):
        factor = whitening[j, f, 0]
        for i in range(size):
            spare[i] = factor * (first[i] - first_mean)
        for g in range(1, f):
            x, mean, factor = features[g, at:], means[j, g], whitening[j, f, g]
            for i in range(size):
                spare[i] += factor * (x[i] - mean)
        x, mean, factor = features[f, at:], means[j, f], whitening[j, f, f]
        for i in range(size):
            white = spare[i] + factor * (x[i] - mean)
            out[i] -= white * white


@kernel
def posterior(
    features: np.ndarray,
    gaussians: Gaussians,
    local: np.ndarray,
    weights: np.ndarray,
    inside: np.ndarray,
    at: int,
    size: int,
    z: np.ndarray,
    work: np.ndarray,
) -> float:
    """Step 1. Leaves 1/y in work[0] and returns the log-likelihood."""
    y, top, total = work[0], work[1], work[2]
    fill(y, size, _TINY)
    fill(top, size, LOWEST)
    for j in range(len(weights)):
        row, pi, omega = z[j], local[j, at:], weights[j]
        log_density(features, gaussians, j, at, size, row, total)
        for i in range(size):
            # A class that π rules out must not set the scale, or all the others could underflow.
            density = row[i]
            top[i] = max(top[i], density if pi[i] > ZERO else LOWEST)
            y[i] += omega * pi[i]
    fill(total, size, _TINY)
    for j in range(len(weights)):
        row, pi, omega = z[j], local[j, at:], weights[j]
        for i in range(size):
            row[i] = omega * pi[i] * exp_below_zero(row[i] - top[i])
            total[i] += row[i]
    log_likelihood, used = 0.0, inside[at:]
    for i in range(size):
        y[i] = ONE / y[i]
        log_likelihood += float32(used[i]) * (log_positive(total[i] * y[i]) + top[i])
        total[i] = ONE / total[i]
    for j in range(len(weights)):
        row = z[j]
        for i in range(size):
            row[i] *= total[i]
    return log_likelihood


@kernel
def pin(pins: np.ndarray, at: int, size: int, z: np.ndarray) -> None:
    """A site with pin p > 0 belongs to class p − 1."""
    if any_set(pins, at, size):
        for i in range(size):
            if pins[at + i]:
                for j in range(len(z)):
                    z[j, i] = ONE if j + 1 == pins[at + i] else ZERO


@kernel
def add_moments(features: np.ndarray, means: np.ndarray, at: int, size: int, z: np.ndarray, sums: np.ndarray) -> None:
    """Adds Σ z v vᵀ, with v = (1, x − μ), to the lower triangles of `sums`, (K, F + 1, F + 1)."""
    for j in range(len(means)):
        row = z[j]
        for f in range(len(features)):
            x, mean = features[f, at:], means[j, f]
            count = first = second = 0.0
            for i in range(size):
                share, offset = np.float64(row[i]), np.float64(x[i] - mean)
                count += share
                first += share * offset
                second += share * offset * offset
            if f == 0:
                sums[j, 0, 0] += count
            sums[j, f + 1, 0] += first
            sums[j, f + 1, f + 1] += second
            for g in range(f):
                other, other_mean = features[g, at:], means[j, g]
                second = 0.0
                for i in range(size):
                    second += row[i] * (x[i] - mean) * (other[i] - other_mean)
                sums[j, f + 1, g + 1] += second


@kernel
def add_neighbours(
    pi: np.ndarray,
    links: np.ndarray,
    stride: int,
    sharpness: float32,
    stiffness: float32,
    at: int,
    size: int,
    work: np.ndarray,
) -> tuple[float32, float32]:
    """Step 2 along one direction, with t = sharpness Δ².

    Adds Σ⟨u⟩/β² to work[1] and Σ⟨u⟩πᵏ/β² to work[2]. Returns Σ t/(1 + t) and Σ ln(1 + t) over the forward edges.
    """
    here, ahead, behind = pi[at:], pi[at + stride :], pi[at - stride :]
    link_ahead, link_behind = links[at:], links[at - stride :]
    pull, target = work[1], work[2]
    shares = logs = ZERO
    for i in range(size):
        on_ahead, on_behind = float32(link_ahead[i]), float32(link_behind[i])
        step_ahead, step_behind = here[i] - ahead[i], here[i] - behind[i]
        t = on_ahead * sharpness * step_ahead * step_ahead
        u_ahead = on_ahead / (ONE + t)
        u_behind = on_behind / (ONE + sharpness * step_behind * step_behind)
        pull[i] += stiffness * (u_ahead + u_behind)
        target[i] += stiffness * (u_ahead * ahead[i] + u_behind * behind[i])
        shares += t * u_ahead
        logs += log_positive(ONE + t)
    return shares, logs


@kernel
def solve_local_weight(row: np.ndarray, omega: float32, size: int, work: np.ndarray) -> None:
    """Step 6: replaces ⟨z⟩ in `row` with the positive root, in whichever form does not cancel."""
    inverse_y, pull, target = work[0], work[1], work[2]
    for i in range(size):
        a, b, z = pull[i], target[i] - HALF * omega * min(inverse_y[i], float32(1e15)), row[i]
        root = np.sqrt(b * b + float32(2) * a * z)
        row[i] = (b + root if b > ZERO else z) / (a + a if b > ZERO else root - b)


@kernel
def project(rows: np.ndarray, inside: np.ndarray, at: int, size: int, out: np.ndarray, work: np.ndarray) -> None:
    """Michelot's Euclidean projection onto the simplex: raise a common cut until the classes above it settle."""
    cut, total, count = work[0], work[1], work[2]
    fill(cut, size, LOWEST)
    above = float32(-1)
    for _ in range(len(rows)):
        fill(total, size, -ONE)
        fill(count, size, ZERO)
        for j in range(len(rows)):
            row = rows[j]
            for i in range(size):
                kept = ONE if row[i] > cut[i] else ZERO
                total[i] += kept * row[i]
                count[i] += kept
        before, above = above, ZERO
        for i in range(size):
            cut[i] = max(cut[i], total[i] / max(count[i], ONE))
            above += count[i]
        if above == before:
            break
    used = inside[at:]
    for j in range(len(rows)):
        row, pi = rows[j], out[j, at:]
        for i in range(size):
            value = (row[i] - cut[i]) * float32(used[i])
            pi[i] = value if value > _SMALLEST_WEIGHT else ZERO
