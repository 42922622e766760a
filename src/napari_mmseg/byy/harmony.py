"""Batch harmony learning with a Dirichlet-Normal-Wishart prior. N points, F features, K components.

For a Gaussian mixture with weights α, the harmony of eq. 4 is H = Σₙ Σⱼ p h + ln prior. Here h = ln α + ln N(x), and p
is the posterior, the softmax of h. H is the log-likelihood less the entropy of p, so it penalises components that
overlap. docs/photographs.md derives the update rules.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from napari_mmseg.core.kmeans import kmeans, nearest
from napari_mmseg.core.mixture import Mixture

_CLUSTER_FREEDOM = 20.0  # the most ν for points that really are Gaussian clusters
_MEAN_PRIOR = 0.01  # β
_LEAST_SHARE = 0.005
_FAR = 3.0  # times the radius that holds all but the least share of the points
_TOLERANCE = 1e-5  # of the harmony per point
_CALM_ROUNDS = 5
_START_POINTS = 2000

_upper_triangle = cache(np.triu_indices)


@dataclass(frozen=True, eq=False)
class NormalWishart:
    """The prior of eqs. 7 to 9. It gives each component ν imaginary points that are spread like the whole data.

    The Dirichlet prior of eq. 6 is taken to be flat, so it adds no term.
    """

    mean: np.ndarray  # m
    covariance: np.ndarray  # C
    freedom: float  # ν

    @classmethod
    def of_points(cls, points: np.ndarray, freedom: float) -> "NormalWishart":
        covariance = np.atleast_2d(np.cov(points, rowvar=False, bias=True))
        ridge = 1e-6 * np.trace(covariance) / len(covariance) or 1.0
        return cls(points.mean(axis=0), covariance + ridge * np.eye(len(covariance)), freedom)

    def log_density(self, components: Mixture) -> float:
        """Return the logarithm of eq. 9, summed over the components and without its constant."""
        precisions, offsets = np.linalg.inv(components.covariances), components.means - self.mean
        widths = np.linalg.slogdet(components.covariances)[1].sum() + (precisions * self.covariance).sum()
        return -(self.freedom * widths + _MEAN_PRIOR * np.einsum("kf,kfg,kg->", offsets, precisions, offsets)) / 2


@dataclass(frozen=True, eq=False)
class Round:
    components: Mixture
    harmony: float  # per point
    stop_reason: str | None


def cluster(points: np.ndarray, max_count: int = 20, seed: int = 0) -> Mixture:
    """Find the Gaussian clusters of (N, F) points, however many there are up to `max_count`."""
    points = without_outliers(np.asarray(points, np.float64))
    # ν must stay small beside a cluster, or neighbours merge, yet make up for the unknowns of a covariance.
    size = points.shape[1]
    freedom = min(_CLUSTER_FREEDOM, max(_LEAST_SHARE * len(points), size * (size + 1) / 2))
    *_, last = learn(points, starting_shares(points, max_count, np.random.default_rng(seed)), freedom)
    return last.components


def without_outliers(points: np.ndarray) -> np.ndarray:
    """Drop distant points that are too few to form a component. They would widen the prior, and so every component."""
    distances = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    radius = np.quantile(distances, 1 - _LEAST_SHARE, method="lower")
    return points[distances <= _FAR * radius] if radius else points


def starting_shares(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return (K, N) shares that give each point wholly to the nearest of at most `count` k-means centres."""
    points = np.ascontiguousarray(points, np.float64)
    component_class = nearest(points, kmeans(points[rng.permutation(len(points))[:_START_POINTS]], count, rng))
    return (np.unique(component_class)[:, None] == component_class).astype(float)


def learn(
    points: np.ndarray, shares: np.ndarray, freedom: float, max_rounds: int = 500, drops: bool = True
) -> Iterator[Round]:
    """Yield each round of learning from (N, F) points and their (K, N) starting shares.

    With `drops`, a component is removed once its total share is too small. `freedom` is the prior's ν.
    """
    prior, terms, class_ids = (
        NormalWishart.of_points(points, freedom),
        quadratic_terms(points.T),
        np.arange(len(shares)),
    )
    least = max(points.shape[1] + 1, _LEAST_SHARE * len(points))
    last_fit, calm = -np.inf, 0
    for count in range(1, max_rounds + 1):
        sums = shares @ terms.T
        kept = (sums[:, 0] >= min(least, sums[:, 0].max())) | (not drops)
        class_ids = class_ids[kept]
        components = update(sums[kept], prior, class_ids)
        fits, shares = compete(log_joint(components, terms))
        fit = fits.mean()
        calm = calm + 1 if abs(fit - last_fit) < _TOLERANCE and kept.all() else 0
        last_fit = fit
        reason = "converged" if calm == _CALM_ROUNDS else "reached the iteration limit" if count == max_rounds else None
        yield Round(components, fit + prior.log_density(components) / len(points), reason)
        if reason:
            return


def quadratic_terms(features: np.ndarray) -> np.ndarray:
    """Expand (F, N) features to rows of 1, x and the upper triangle of xxᵀ, so that each step is one matrix product."""
    size, features = len(features), features.astype(np.float64, order="C")
    return np.vstack([np.ones(features.shape[1]), features, *(features[f] * features[f:] for f in range(size))])


def log_joint(mixture: Mixture, terms: np.ndarray) -> np.ndarray:
    """Return h = ln α + ln N(x) as (K, N), the logarithm in eq. 4, from the `quadratic_terms` of the points."""
    precisions = np.linalg.inv(mixture.covariances)
    pulls = np.einsum("kfg,kg->kf", precisions, mixture.means)
    spread = np.linalg.slogdet(2 * np.pi * mixture.covariances)[1] + (pulls * mixture.means).sum(axis=1)
    rows, columns = _upper_triangle(mixture.means.shape[1])
    squares = precisions[:, rows, columns] * np.where(rows == columns, -0.5, -1)
    return np.column_stack([np.log(mixture.weights) - spread / 2, pulls, squares]) @ terms


def update(sums: np.ndarray, prior: NormalWishart, class_ids: np.ndarray) -> Mixture:
    """Return the α, μ and Σ that are most probable under the prior of eq. 9, given the shares.

    `sums` are the quadratic terms, summed with each component's shares as weights. `class_ids` are the components'
    numbers at the start, and become their classes.
    """
    size = len(prior.mean)
    counts, first = np.maximum(sums[:, 0], 1e-9), sums[:, 1 : size + 1]
    second, (rows, columns) = np.empty((len(sums), size, size)), _upper_triangle(size)
    second[:, rows, columns] = second[:, columns, rows] = sums[:, size + 1 :]
    # The prior on the mean acts as β more points at m.
    pooled = counts + _MEAN_PRIOR
    means = (first + _MEAN_PRIOR * prior.mean) / pooled[:, None]
    second += _MEAN_PRIOR * np.outer(prior.mean, prior.mean)
    scatter = second - pooled[:, None, None] * means[:, :, None] * means[:, None, :]
    covariances = (scatter + prior.freedom * prior.covariance) / (counts + prior.freedom)[:, None, None]
    return Mixture(means, covariances, counts / counts.sum(), class_ids, 0.0)


def compete(joint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's harmony Σⱼ p h (eq. 4), and the shares for the next round.

    The shares are the gradient ∂H/∂h = p (1 + h − Σ p h). It is negative for a weak rival, which can make a covariance
    indefinite. So it is clipped at 0 and normalised, and H may then fall slightly in a round.
    """
    best, shortfalls = _below_best(joint)
    p = _normalised(np.exp(shortfalls))
    fits = np.einsum("kn,kn->n", p, shortfalls)
    shortfalls += 1 - fits
    p *= np.maximum(shortfalls, 0, out=shortfalls)
    return best + fits, _normalised(p).astype(np.float64)


def posterior(joint: np.ndarray) -> np.ndarray:
    return _normalised(np.exp(_below_best(joint)[1]))


def _below_best(joint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's largest h, and the differences from it. For those, float32 is enough and much faster."""
    best = joint.max(axis=0)
    shortfalls = np.subtract(joint, best, out=np.empty(joint.shape, np.float32))
    return best, np.maximum(shortfalls, -60, out=shortfalls)  # smaller powers are slow, and count for nothing


def _normalised(weights: np.ndarray) -> np.ndarray:
    weights /= weights.sum(axis=0)
    return weights
