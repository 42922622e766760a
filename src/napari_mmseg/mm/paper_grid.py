"""The paper's local weights on a grid of pixels or voxels, and the maps that follow from them."""

from dataclasses import dataclass, replace

import numpy as np

from napari_mmseg.core.maps import Maps
from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.mm import paper_kernels as kernels
from napari_mmseg.mm.statistics import Moments, Parameters, Totals
from napari_mmseg.mm.steps import Sites, gaussians_of


class GridField:
    """A sweep reads one copy of π and writes the other, so bands can run in any order."""

    def __init__(self, grid: Grid, sites: Sites, local: np.ndarray, moves: bool = True) -> None:
        self.grid, self.sites, self.local, self.moves = grid, sites, local, moves
        self.n_sites = grid.n_sites
        self._spare = grid.planes(len(local)) if moves else local

    def sweep(self, parameters: Parameters) -> Totals:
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
            log_likelihood,
            Moments.of_packed(moments, len(self.sites.features)),
            weight_denominators,
            shares.reshape(nu.shape),
            logs.reshape(nu.shape),
            n_edges,
            self.grid.couplings,
        )

    def keep(self, classes: np.ndarray) -> None:
        for row, kept in enumerate(classes):
            self.local[row] = self.local[kept]
        self.local, self._spare = self.local[: len(classes)], self._spare[: len(classes)]
        # A site that had only pruned classes gets equal weights.
        self.local += np.float32(1e-8) * self.grid.inside
        self.local /= np.maximum(self.local.sum(axis=0), np.float32(1e-30))

    def maps(self, parameters: Parameters) -> "GridMaps":
        return GridMaps(self.grid, self.sites, self.local, parameters)


@dataclass(eq=False)
class GridMaps(Maps):
    grid: Grid
    sites: Sites
    local: np.ndarray
    parameters: Parameters

    def compute_components(self) -> np.ndarray:
        return self._classify(self.grid.planes(0))

    def posterior(self) -> np.ndarray:
        planes = self.grid.planes(len(self.parameters))
        self._classify(planes)
        return self.grid.shaped(planes)

    def local_weights(self) -> np.ndarray:
        return self.grid.shaped(self.local)

    def edge_strength(self) -> np.ndarray:
        strength, sharpness = self.grid.planes(1)[0], _sharpness(self.parameters)
        self.grid.over_bands(
            lambda start, stop: kernels.mark_edges(self.sites, sharpness, self.local, strength, start, stop)
        )
        return self.grid.shaped(strength)

    def copy(self) -> "GridMaps":
        return replace(self, local=self.local.copy())

    @property
    def nbytes(self) -> int:
        return self.local.nbytes

    def _classify(self, posterior: np.ndarray) -> np.ndarray:
        labels = self.grid.planes(1, np.uint8)[0]
        gaussians = gaussians_of(self.parameters.means, self.parameters.covariances)
        arguments = self.sites, gaussians, self.parameters.weights.astype(np.float32), self.local, labels, posterior
        self.grid.over_bands(lambda start, stop: kernels.classify(*arguments, start, stop))
        return self.grid.shaped(labels)


def _sharpness(parameters: Parameters) -> np.ndarray:
    return (1 / (parameters.freedoms * parameters.scales)).astype(np.float32)
