"""The paper's local weights on a grid of pixels or voxels, and the maps that follow from them."""

import numpy as np

from napari_mmseg.core.maps import Maps
from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.mm import paper_kernels as kernels
from napari_mmseg.mm.statistics import Moments, Parameters, Totals
from napari_mmseg.mm.steps import Sites, gaussians_of


class GridField:
    """The local weights π of every pixel. A sweep reads one copy and writes another, so bands can run in any order."""

    def __init__(self, grid: Grid, sites: Sites, local: np.ndarray, moves: bool = True) -> None:
        self.grid, self.sites, self.local, self.moves = grid, sites, local, moves
        self.n_sites = grid.n_sites
        self._spare = grid.planes(len(local)) if moves else local

    def sweep(self, parameters: Parameters) -> Totals:
        """Gather the sums at the present π, then move π by eq. 12.

        The paper has square pixels only. Along a coarser axis, the Student-t terms of eq. 4 are raised to the power of
        that axis's coupling, which weakens the smoothing there.
        """
        nu = parameters.freedoms
        arguments = (
            self.sites,
            gaussians_of(parameters.means, parameters.covariances),
            parameters.weights.astype(np.float32),
            _sharpness(parameters),
            (self.grid.couplings * (nu + 1) / (nu * parameters.scales)).astype(np.float32),
            self.local,
            self._spare,
            self.moves,
        )
        bands = self.grid.over_bands(lambda start, stop: kernels.sweep(*arguments, start, stop))
        log_likelihood, moments, weight_denominators, shares, logs = (
            np.sum(part, axis=0) for part in zip(*bands, strict=True)
        )
        if self.moves:
            self.local, self._spare = self._spare, self.local
        n_edges = self.grid.n_edges * self.moves
        return Totals(
            float(log_likelihood),
            Moments.of_packed(moments, len(self.sites.features)),
            weight_denominators,
            shares.reshape(nu.shape),
            logs.reshape(nu.shape),
            n_edges,
            self.grid.couplings,
        )

    def keep(self, classes: np.ndarray) -> None:
        """Drop all but these classes. π is then normalised again, which the paper leaves open."""
        for row, kept in enumerate(classes):
            self.local[row] = self.local[kept]
        self.local, self._spare = self.local[: len(classes)], self._spare[: len(classes)]
        # A site that had only pruned classes gets equal weights.
        self.local += np.float32(1e-8) * self.grid.inside
        self.local /= np.maximum(self.local.sum(axis=0), np.float32(1e-30))

    def posterior(self, parameters: Parameters) -> np.ndarray:
        """Return ⟨z⟩ of eq. 9 as (K, *shape)."""
        return _posterior(self.grid, self.sites, self.local, parameters)

    def maps(self, parameters: Parameters) -> Maps:
        """Return maps that read the present π. They are valid until the next sweep, unless they are copied."""
        return _maps(self.grid, self.sites, self.local, parameters)


def _maps(grid: Grid, sites: Sites, local: np.ndarray, parameters: Parameters) -> Maps:
    def edge_strength() -> np.ndarray:
        strength, sharpness = grid.planes(1)[0], _sharpness(parameters)
        grid.over_bands(lambda start, stop: kernels.mark_edges(sites, sharpness, local, strength, start, stop))
        return grid.shaped(strength)

    return Maps(
        lambda: _classify(grid, sites, local, parameters, grid.planes(0)),
        posterior=lambda: _posterior(grid, sites, local, parameters),
        local_weights=lambda: grid.shaped(local),
        edge_strength=edge_strength,
        log_likelihoods=lambda pixel: parameters.log_densities(grid.shaped(sites.features)[:, *pixel]),
        copy=lambda: _maps(grid, sites, local.copy(), parameters),
        nbytes=local.nbytes,
    )


def _posterior(grid: Grid, sites: Sites, local: np.ndarray, parameters: Parameters) -> np.ndarray:
    planes = grid.planes(len(parameters))
    _classify(grid, sites, local, parameters, planes)
    return grid.shaped(planes)


def _classify(grid: Grid, sites: Sites, local: np.ndarray, parameters: Parameters, posterior: np.ndarray) -> np.ndarray:
    """Return each site's likeliest class, from 1, and write ⟨z⟩ to `posterior` if that has any planes."""
    labels = grid.planes(1, np.uint8)[0]
    gaussians = gaussians_of(parameters.means, parameters.covariances)
    arguments = sites, gaussians, parameters.weights.astype(np.float32), local, labels, posterior
    grid.over_bands(lambda start, stop: kernels.classify(*arguments, start, stop))
    return grid.shaped(labels)


def _sharpness(parameters: Parameters) -> np.ndarray:
    return (1 / (parameters.freedoms * parameters.scales)).astype(np.float32)
