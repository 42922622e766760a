"""The MM mixture's local weights on a graph of superpixels, which has one direction."""

from dataclasses import replace

import numpy as np

from napari_mmseg.core.maps import Maps
from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.core.sites.superpixels import Superpixels
from napari_mmseg.kernels.compiled import kernel
from napari_mmseg.kernels.lanes import WIDTH, load, store
from napari_mmseg.mm import steps
from napari_mmseg.mm.paper_grid import GridField
from napari_mmseg.mm.statistics import Parameters, Totals
from napari_mmseg.mm.steps import sites_of


class GraphField:
    """The local weights π of every superpixel.

    The superpixels are laid out as a row of unlinked pixels, so that `GridField` can compute all that needs no
    neighbours. This class adds the terms of the graph's edges.
    """

    def __init__(self, features: np.ndarray, pairs: np.ndarray, local: np.ndarray, moves: bool) -> None:
        """Take (F, sites) features, the (edges, 2) pairs of neighbours, and the (K, sites) starting π."""
        self.features, self.pairs, self.moves, self.n_sites = features, pairs, moves, features.shape[1]
        self._grid = grid = Grid(np.ones(self.n_sites, bool), (0.0,), threads=1)
        self._row = GridField(grid, sites_of(grid, grid.flat(features)), grid.flat(local), moves=False)

    @property
    def local(self) -> np.ndarray:
        """π as (K, sites). The next sweep overwrites it."""
        return self._grid.shaped(self._row.local)

    def sweep(self, parameters: Parameters) -> Totals:
        totals = self._row.sweep(_without_directions(parameters))
        t = squared_steps(self.local, self.pairs, parameters)
        if self.moves:
            self._move(parameters, (parameters.freedoms + 1) / (parameters.freedoms * parameters.scales * (1 + t)))
        shares, logs = (terms.sum(axis=1, keepdims=True) * self.moves for terms in (t / (1 + t), np.log1p(t)))
        n_edges = np.array([len(self.pairs) * self.moves], float)
        return replace(totals, edge_shares=shares, edge_logs=logs, n_edges=n_edges, couplings=np.ones(1))

    def keep(self, classes: np.ndarray) -> None:
        self._row.keep(classes)

    def posterior(self, parameters: Parameters) -> np.ndarray:
        """Return ⟨z⟩ of eq. 9 as (K, sites)."""
        return self._row.posterior(parameters)

    def neighbour_sums(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return (K, sites) sums over each site's edges of the edge's weight times the value at its other end."""
        here, there = self.pairs.T.ravel(), self.pairs.T[::-1].ravel()
        terms = np.tile(weights, 2) * values[:, there]
        return np.array([np.bincount(here, row, self.n_sites) for row in terms])

    def _move(self, parameters: Parameters, stiffness: np.ndarray) -> None:
        """Move π by eq. 12. `stiffness` is ⟨u⟩/β² per class and edge."""
        weights = parameters.weights[:, None]
        a = self.neighbour_sums(np.ones_like(self.local), stiffness)
        b = self.neighbour_sums(self.local, stiffness) - weights / (2 * (weights * self.local).sum(axis=0))
        a, b, shares = (self._grid.flat(rows) for rows in (a, b, self.posterior(parameters)))
        self._grid.over_bands(lambda start, stop: _solve(a, b, shares, self._grid.inside, self._row.local, start, stop))


def graph_maps(superpixels: Superpixels, field: GraphField, parameters: Parameters) -> Maps:
    """Return the field's present maps, painted on the pixels of its superpixels."""
    local, shares = field.local.copy(), field.posterior(parameters)

    def edge_strength() -> np.ndarray:
        t = squared_steps(local, superpixels.pairs, parameters).max(axis=0)
        return superpixels.painted_edges(t / (1 + t))

    return Maps(
        lambda: superpixels.painted(shares.argmax(axis=0) + 1, np.uint8),
        posterior=lambda: superpixels.painted(shares),
        local_weights=lambda: superpixels.painted(local),
        edge_strength=edge_strength,
        log_likelihoods=lambda pixel: parameters.log_densities(field.features[:, superpixels.index[pixel] - 1]),
        nbytes=local.nbytes + shares.nbytes,
    )


def squared_steps(local: np.ndarray, pairs: np.ndarray, parameters: Parameters) -> np.ndarray:
    """Return t = Δ²/(νβ²) as (K, edges). Below eq. 9, ⟨u⟩ = ζ/θ = (ν + 1)/(ν(1 + t))."""
    return (local[:, pairs[:, 0]] - local[:, pairs[:, 1]]) ** 2 / (parameters.freedoms * parameters.scales)


def _without_directions(parameters: Parameters) -> Parameters:
    return replace(parameters, scales=parameters.scales[:, :0], freedoms=parameters.freedoms[:, :0])


@kernel
def _solve(
    a: np.ndarray, b: np.ndarray, shares: np.ndarray, inside: np.ndarray, local: np.ndarray, start: int, stop: int
) -> None:
    pulls, targets, z = steps.scratch(len(local)), steps.scratch(len(local)), steps.scratch(len(local))
    for at in range(start, stop, WIDTH):
        for j in range(len(local)):
            store(pulls, j, load(a, (j, at)))
            store(targets, j, load(b, (j, at)))
            store(z, j, load(shares, (j, at)))
        steps.move_local(pulls, targets, z, load(inside, at), at, local)
