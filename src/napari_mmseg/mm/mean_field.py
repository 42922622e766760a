"""The posterior ⟨z⟩ over a grid, moved by mean-field sweeps. J components."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_mmseg.core.maps import Maps, Pixel
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Grid, Planes
from napari_mmseg.kernels.lanes import WIDTH
from napari_mmseg.mm import relaxation
from napari_mmseg.mm.line_process import FULL_LINK, edge_strength, update_links, weighted_grid
from napari_mmseg.mm.statistics import Moments
from napari_mmseg.mm.steps import Sites, gaussians_of, sites_of

_SETTLING_SWEEPS = 4


class MeanField:
    """Holds ⟨z⟩, π and ⟨u⟩ on a grid, and updates them sweep by sweep under a mixture.

    If the mixture has no Gaussians, the planes are taken as each component's log density.
    """

    def __init__(
        self, planes: Planes, smoothing: Smoothing, pins: np.ndarray | None = None, grid: Grid | None = None
    ) -> None:
        """`pins` has the grid's shape, and is 0 or the component from 1 that a site must take.

        `grid` is the planes' grid with the image weights on its links, if those have been computed already.
        """
        self.smoothing, self._line_scale = smoothing, smoothing.line_scale
        self._weighted = self.grid = grid or weighted_grid(planes, smoothing.edge_scale)
        if self._line_scale:
            self.grid = self.grid.with_links(self.grid.planes(len(self.grid.axes), np.uint8), FULL_LINK)
        self.sites = sites_of(self.grid, planes.values, pins)

    def start(self, mixture: Mixture, labels: np.ndarray | None = None) -> "MeanField":
        """Give each site wholly to the component of its flat label, or else to the one that `seed` picks."""
        self.mixture = mixture
        labels = self.seed(mixture) if labels is None else labels
        self.shares, self._spare = (self.grid.planes(len(mixture), np.uint8) for _ in range(2))
        self._local = self.grid.planes(len(mixture) if self._line_scale else 0, np.uint8)
        self._assign(labels)
        return self

    def seed(self, mixture: Mixture) -> np.ndarray:
        """Return flat uint8 labels from 1, of the component that the blurred evidence favours."""
        labels, gaussians = self.grid.planes(1, np.uint8)[0], gaussians_of(mixture.means, mixture.covariances)
        for part, wide, core, (evidence, spare) in self._weighted.stretches(self.smoothing.blur_steps, len(mixture)):
            features, pins = (np.ascontiguousarray(flat[..., wide]) for flat in (self.sites.features, self.sites.pins))
            sites = Sites(features, part.inside, pins, part.links, part.strides)
            part.over_bands(partial(relaxation.weigh_evidence, sites, gaussians, evidence))
            evidence = diffuse(part, evidence, self.smoothing.blur_steps, spare)
            labels[wide][core] = _highest(part, sites, evidence)[core]
        return labels

    def labels(self, harden: bool = False) -> np.ndarray:
        """Return flat uint8 labels from 1, of the component with the largest share. `harden` gives it all of ⟨z⟩."""
        labels = _highest(self.grid, self.sites, self.shares)
        if harden:
            self._assign(labels)
        return labels

    def sweep(self) -> None:
        self._relax(gathers=False)

    def gather(self) -> tuple[Moments, np.ndarray]:
        """Sweep, and return the moments under the posterior, and Σπ/y of eq. 13 for each component."""
        moments, denominators = (np.sum(part, axis=0) for part in zip(*self._relax(gathers=True), strict=True))
        return Moments.of_packed(moments, self.mixture.means.shape[1]), denominators

    def settle(self) -> "MeanField":
        """Sweep a few times with the mixture held fixed, which is enough to judge it by."""
        for _ in range(_SETTLING_SWEEPS):
            self.sweep()
        return self

    def maps(self) -> "FieldMaps":
        """Return the present maps, which are valid until the next sweep."""
        return FieldMaps(self.grid, self.sites, self.mixture, self.smoothing, self.shares)

    def _assign(self, labels: np.ndarray) -> None:
        self.grid.over_bands(partial(relaxation.assign, labels, self.shares))
        self._swept_mixture: Mixture | None = None
        # Until the first sweep gives π, it is taken to equal ⟨z⟩.
        self._update_links(self.shares, self._flags(True))

    def _relax(self, gathers: bool) -> list[tuple[np.ndarray, np.ndarray]]:
        # Sites at rest can be skipped only if the mixture is unchanged, and no sums over all sites are needed.
        is_fresh = gathers or self._swept_mixture is not self.mixture
        if is_fresh:
            self._moved = self._flags(True)
        moved = self._flags(False)
        arguments = *self.maps().arguments(), self._spare, self._local, self._moved, moved, gathers
        sums = self.grid.over_bands(lambda start, stop: relaxation.relax(*arguments, start, stop))
        self._update_links(self._local, self._moved if is_fresh else moved)
        self.shares, self._spare = self._spare, self.shares
        self._moved, self._swept_mixture = moved, self.mixture
        return sums

    def _update_links(self, local: np.ndarray, moved: np.ndarray) -> None:
        if self._line_scale:
            update_links(self._weighted, local, self._line_scale, moved, self.grid.links)

    def _flags(self, value: bool) -> np.ndarray:
        """Return a flag for each vector of sites, counted from 1, with spare ones at both ends."""
        return np.full(len(self.grid.inside) // WIDTH + 3, value)


def _highest(grid: Grid, sites: Sites, planes: np.ndarray) -> np.ndarray:
    labels = grid.planes(1, np.uint8)[0]
    grid.over_bands(partial(relaxation.highest, sites, planes, labels))
    return labels


@dataclass(eq=False)
class FieldMaps(Maps):
    """The maps of a mean field. Its π and posterior are those that the next sweep will use."""

    grid: Grid
    sites: Sites
    mixture: Mixture
    smoothing: Smoothing
    shares: np.ndarray  # (J, sites) bytes

    def arguments(self) -> tuple:
        """Return the first arguments of the kernels in `relaxation`."""
        mixture, couplings = self.mixture, self.grid.couplings
        pulls = (self.smoothing.strength * couplings / (2 * couplings.sum())).astype(np.float32)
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

    def log_likelihoods(self, pixel: Pixel) -> np.ndarray:
        return self.mixture.log_densities(self.grid.shaped(self.sites.features)[:, *pixel])

    def copy(self) -> "FieldMaps":
        copied = replace(self, shares=self.shares.copy())
        if self.smoothing.line_scale:  # The links then change with each sweep too.
            copied.grid = self.grid.with_links(self.grid.links.copy(), self.grid.full_link)
            copied.sites = self.sites._replace(links=copied.grid.links)
        return copied

    @property
    def nbytes(self) -> int:
        return self.shares.nbytes + (self.grid.links.nbytes if self.smoothing.line_scale else 0)

    def _read_out(self, n_posteriors: int, n_local: int) -> list[np.ndarray]:
        outputs = self.grid.planes(n_posteriors), self.grid.planes(n_local)
        arguments = *self.arguments(), *outputs
        self.grid.over_bands(lambda start, stop: relaxation.read_out(*arguments, start, stop))
        return [self.grid.shaped(output) for output in outputs]
