"""The equations of the MM mixture in plain NumPy and float64, on a small problem with explicit lists of edges."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special, stats

from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.mm.paper_grid import GridField
from napari_mmseg.mm.statistics import Parameters, Prior
from napari_mmseg.mm.steps import sites_of


@dataclass(frozen=True)
class Problem:
    inside: np.ndarray
    couplings: tuple
    x: np.ndarray  # (N, F)
    pi: np.ndarray  # (N, K)
    parameters: Parameters
    prior: Prior

    @classmethod
    def random(cls, seed, shape, n_classes, n_features, concentration=1.0):
        rng = np.random.default_rng(seed)
        inside = rng.random(shape) < 0.85
        n, per_edge = np.count_nonzero(inside), (n_classes, len(shape))
        roots = rng.normal(size=(n_classes, n_features, n_features)) / 2
        parameters = Parameters(
            rng.normal(size=(n_classes, n_features)),
            roots @ roots.mT + np.eye(n_features) / 2,
            rng.dirichlet(np.full(n_classes, 4.0)),
            np.arange(n_classes),
            scales=rng.uniform(0.01, 0.8, per_edge),
            freedoms=rng.uniform(0.3, 5, per_edge),
        )
        x, pi = rng.normal(size=(n, n_features)), rng.dirichlet(np.ones(n_classes), n)
        x, pi = (values.astype(np.float32).astype(float) for values in (x, pi))
        prior = Prior(np.eye(n_features) / 10, n_features, concentration)
        return cls(inside, (*rng.uniform(0.3, 1, len(shape) - 1), 1.0), x, pi, parameters, prior)

    def field(self):
        """The same problem, for the kernels."""
        grid = Grid(self.inside, self.couplings)
        features, local = grid.planes(self.x.shape[1]), grid.planes(self.pi.shape[1])
        grid.shaped(features)[:, self.inside], grid.shaped(local)[:, self.inside] = self.x.T, self.pi.T
        return GridField(grid, sites_of(grid, features), local)

    def with_parameters(self, **values):
        return replace(self, parameters=replace(self.parameters, **values))

    def edges(self):
        """Per direction: the two ends of each edge, and Δ."""
        numbers = np.where(self.inside, np.cumsum(self.inside).reshape(self.inside.shape) - 1, -1)
        for d in range(numbers.ndim):
            n, k = np.delete(numbers, -1, d).ravel(), np.delete(numbers, 0, d).ravel()
            n, k = n[(n >= 0) & (k >= 0)], k[(n >= 0) & (k >= 0)]
            yield d, n, k, self.pi[n] - self.pi[k]

    @property
    def y(self):
        return self.pi @ self.parameters.weights

    def densities(self):
        pairs = zip(self.parameters.means, self.parameters.covariances, strict=True)
        return np.column_stack([stats.multivariate_normal(*pair).pdf(self.x) for pair in pairs])

    def posterior(self):
        joint = self.pi * self.parameters.weights * self.densities()
        return joint / joint.sum(axis=1, keepdims=True)

    def line_process(self, d, delta):
        """⟨u⟩ and ⟨ln u⟩."""
        nu, scale = self.parameters.freedoms[:, d], self.parameters.scales[:, d]
        return (nu + 1) / (nu + delta**2 / scale), special.digamma((nu + 1) / 2) - np.log((nu + delta**2 / scale) / 2)

    def bound(self):
        now, prior = self.parameters, self.prior
        total = np.log((self.pi * now.weights * self.densities()).sum(axis=1) / self.y).sum()
        for d, _, _, delta in self.edges():
            student = stats.t.logpdf(delta, now.freedoms[:, d], scale=np.sqrt(now.scales[:, d]))
            total += 2 * self.couplings[d] * student.sum()
        for precision in np.linalg.inv(now.covariances):
            total += (prior.freedom * np.log(np.linalg.det(precision)) - np.trace(prior.scatter @ precision)) / 2
        return total + (prior.concentration - 1) * np.log(now.weights).sum()

    def next_classes(self):
        z = self.posterior()
        means = z.T @ self.x / z.sum(axis=0)[:, None]
        centred = self.x[:, None] - means
        scatter = self.prior.scatter + np.einsum("nk,nkf,nkg->kfg", z, centred, centred)
        return means, scatter / (self.prior.freedom + z.sum(axis=0))[:, None, None]

    def next_line_process(self):
        scales, freedoms = np.zeros((2, *self.parameters.scales.shape))
        for d, _, _, delta in self.edges():
            u, log_u = self.line_process(d, delta)
            scales[:, d] = (u * delta**2).mean(axis=0)
            for j, c in enumerate((log_u - u).mean(axis=0)):
                freedoms[j, d] = optimize.brentq(
                    lambda v, c=c: np.log(v / 2) - special.digamma(v / 2) + c + 1, 1e-3, 1e4
                )
        return scales, freedoms

    def next_weights(self):
        numerators = self.posterior().sum(axis=0) + self.prior.concentration - 1
        weight_denominators = (self.pi / self.y[:, None]).sum(axis=0)
        multiplier = optimize.brentq(
            lambda m: (numerators / (m + weight_denominators)).sum() - 1, 1e-9 - weight_denominators.min(), 1e9
        )
        return numerators / (multiplier + weight_denominators)

    def roots(self):
        """π before its projection."""
        a, b = np.zeros_like(self.pi), -self.parameters.weights / (2 * self.y[:, None])
        for d, n, k, delta in self.edges():
            pull = self.couplings[d] * self.line_process(d, delta)[0] / self.parameters.scales[:, d]
            for here, there in (n, k), (k, n):
                np.add.at(a, here, -pull)
                np.add.at(b, here, pull * self.pi[there])
        c = self.posterior() / 2
        root = np.sqrt(b * b - 4 * a * c)
        return np.where(b > 0, b + root, 2 * c) / np.where(b > 0, -2 * a, root - b)  # a is 0 without neighbours


def onto_simplex(rows):
    falling = -np.sort(-rows, axis=1)
    cuts = (np.cumsum(falling, axis=1) - 1) / np.arange(1, rows.shape[1] + 1)
    return np.maximum(rows - cuts.max(axis=1, keepdims=True), 0)
