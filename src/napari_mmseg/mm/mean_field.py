"""The posterior ⟨z⟩ over a grid, moved by mean-field sweeps. J components."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_mmseg.core.maps import Maps
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Grid, Planes
from napari_mmseg.kernels.lanes import WIDTH
from napari_mmseg.mm import relaxation
from napari_mmseg.mm.line_process import edge_strength, weighted_grid
from napari_mmseg.mm.statistics import Moments
from napari_mmseg.mm.steps import Sites, gaussians_of, sites_of

_SETTLING_SWEEPS = 4


class MeanField:
    """Under a mixture without Gaussians, the planes are taken for each component's log density."""

    def __init__(
        self, planes: Planes, smoothing: Smoothing, pins: np.ndarray | None = None, grid: Grid | None = None
    ) -> None:
        """`pins` has the grid's shape: 0, or 1 + the component that a site must take. `grid` has ⟨u⟩ ready."""
        self.smoothing, self.grid = smoothing, grid or weighted_grid(planes, smoothing.edge_scale)
        self.sites = sites_of(self.grid, planes.values, pins)

    def start(self, mixture: Mixture, labels: np.ndarray | None = None) -> "MeanField":
        """From flat labels, or else from the component that the blurred evidence favours."""
        self.mixture = mixture
        self.shares, self._spare = (self.grid.planes(len(mixture), np.uint8) for _ in range(2))
        self._assign(self.seed(mixture) if labels is None else labels)
        return self

    def seed(self, mixture: Mixture) -> np.ndarray:
        """Flat uint8: the component that the blurred evidence favours, from 1."""
        labels, gaussians = self.grid.planes(1, np.uint8)[0], gaussians_of(mixture.means, mixture.covariances)
        for part, wide, core, (evidence, spare) in self.grid.stretches(self.smoothing.blur_steps, len(mixture)):
            features, pins = (np.ascontiguousarray(flat[..., wide]) for flat in (self.sites.features, self.sites.pins))
            sites = Sites(features, part.inside, pins, part.links, part.strides)
            part.over_bands(partial(relaxation.weigh_evidence, sites, gaussians, evidence))
            evidence = diffuse(part, evidence, self.smoothing.blur_steps, spare)
            labels[wide][core] = _highest(part, sites, evidence)[core]
        return labels

    def labels(self, harden: bool = False) -> np.ndarray:
        """Flat uint8: the component with the largest share, from 1. With `harden`, it gets all of ⟨z⟩."""
        labels = _highest(self.grid, self.sites, self.shares)
        if harden:
            self._assign(labels)
        return labels

    def sweep(self) -> None:
        self._relax(gathers=False)

    def gather(self) -> tuple[Moments, np.ndarray]:
        """A sweep that returns the moments under the posterior, and the (J,) exposures Σπ/y."""
        moments, weight_denominators = (np.sum(part, axis=0) for part in zip(*self._relax(gathers=True), strict=True))
        return Moments.of_packed(moments, self.mixture.means.shape[1]), weight_denominators

    def settle(self) -> "MeanField":
        """A few sweeps with the mixture held: enough to judge it by."""
        for _ in range(_SETTLING_SWEEPS):
            self.sweep()
        return self

    def maps(self) -> "FieldMaps":
        """They last until the next sweep."""
        return FieldMaps(self.grid, self.sites, self.mixture, self.smoothing.strength, self.shares)

    def _assign(self, labels: np.ndarray) -> None:
        self.grid.over_bands(partial(relaxation.assign, labels, self.shares))
        self._held: Mixture | None = None  # the mixture of the last sweep

    def _relax(self, gathers: bool) -> list[tuple[np.ndarray, np.ndarray]]:
        moved = np.zeros(len(self.grid.inside) // WIDTH + 3, bool)
        if gathers or self._held is not self.mixture:
            self._moved = ~moved
        arguments = *self.maps().arguments(), self._spare, self._moved, moved, gathers
        self.shares, self._spare, self._moved, self._held = self._spare, self.shares, moved, self.mixture
        return self.grid.over_bands(lambda start, stop: relaxation.relax(*arguments, start, stop))


def _highest(grid: Grid, sites: Sites, planes: np.ndarray) -> np.ndarray:
    labels = grid.planes(1, np.uint8)[0]
    grid.over_bands(partial(relaxation.highest, sites, planes, labels))
    return labels


@dataclass(eq=False)
class FieldMaps(Maps):
    """The π that the neighbours' shares imply, and the posterior under it: what the next sweep would use."""

    grid: Grid
    sites: Sites
    mixture: Mixture
    strength: float
    shares: np.ndarray  # (J, sites) bytes

    def arguments(self) -> tuple:
        """The first ones of the kernels."""
        mixture, couplings = self.mixture, self.grid.couplings
        pulls = (self.strength * couplings / (2 * couplings.sum())).astype(np.float32)
        gaussians, weights = gaussians_of(mixture.means, mixture.covariances), mixture.weights.astype(np.float32)
        return (
            self.sites,
            gaussians,
            weights,
            pulls,
            np.unique(mixture.component_class, return_inverse=True)[1],
            self.shares,
        )

    def compute_components(self) -> np.ndarray:
        labels = self.grid.planes(1, np.uint8)[0]
        arguments = *self.arguments(), labels
        self.grid.over_bands(lambda start, stop: relaxation.likeliest(*arguments, start, stop))
        return self.grid.shaped(labels)

    def posterior(self) -> np.ndarray:
        return self._read_out(len(self.mixture), 0)[0]

    def local_weights(self) -> np.ndarray:
        return self._read_out(0, len(self.mixture))[1]

    def edge_strength(self) -> np.ndarray:
        return self.grid.shaped(edge_strength(self.grid))

    def copy(self) -> "FieldMaps":
        return replace(self, shares=self.shares.copy())

    @property
    def nbytes(self) -> int:
        return self.shares.nbytes

    def _read_out(self, n_posteriors: int, n_local: int) -> list[np.ndarray]:
        outputs = self.grid.planes(n_posteriors), self.grid.planes(n_local)
        arguments = *self.arguments(), *outputs
        self.grid.over_bands(lambda start, stop: relaxation.read_out(*arguments, start, stop))
        return [self.grid.shaped(output) for output in outputs]
