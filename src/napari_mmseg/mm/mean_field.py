"""Rounds of the mean-field move on a grid, with the classes held or refitted."""

from dataclasses import dataclass, replace

import numpy as np

from napari_mmseg.mm import relaxation
from napari_mmseg.mm.grid_field import moments_of
from napari_mmseg.mm.parameters import Moments
from napari_mmseg.mm.steps import Sites, gaussians_of
from napari_mmseg.mm.updates import centred_scatter
from napari_mmseg.settings import Settings
from napari_mmseg.sites.diffusion import diffuse
from napari_mmseg.sites.grid import Grid

_SETTLING_SWEEPS = 4
_FEW_SITES = 10.0
_MOST_STRENGTH = 30.0  # e to the minus this is still a normal float32 after a product with ω
_MIN_WEIGHT = 1e-4
_PRIOR_SITES = 50.0  # η₀ for classes that keep their own covariance


@dataclass(frozen=True, eq=False)
class Components:
    """J Gaussians in F features. Components with one owner are one class, and support each other as neighbours."""

    means: np.ndarray  # (J, F)
    covariances: np.ndarray  # (J, F, F)
    weights: np.ndarray  # (J,) ω
    owners: np.ndarray  # (J,) numbered from 0 without gaps
    individuality: float = 0.0  # how much of a covariance is the component's own; the rest is pooled

    @classmethod
    def sharing(cls, means: np.ndarray, covariance: np.ndarray) -> "Components":
        count = len(means)
        return cls(means, np.tile(covariance, (count, 1, 1)), np.full(count, 1 / count), np.arange(count))

    def __len__(self) -> int:
        return len(self.means)

    @property
    def n_classes(self) -> int:
        return int(self.owners.max()) + 1

    def with_class(self, mean: np.ndarray, weight: float, owner: int | None = None) -> "Components":
        """One more component: of a new class, unless an `owner` is given."""
        return Components(
            np.vstack([self.means, mean]),
            np.concatenate([self.covariances, self.covariances[[np.square(self.means - mean).sum(axis=1).argmin()]]]),
            np.append(self.weights, weight) / (1 + weight),
            np.append(self.owners, self.n_classes if owner is None else owner),
            self.individuality,
        )

    def collapsed(self) -> "Components":
        """One component per class, unless some component would then be nearer to another class."""
        members = np.eye(self.n_classes)[self.owners].T * self.weights
        weights = members.sum(axis=1)
        means = members @ self.means / weights[:, None]
        homes = np.square(self.means[:, None] - means).sum(axis=2).argmin(axis=1)
        if len(self) == self.n_classes or (homes != self.owners).any():
            return self
        covariances = self.covariances[members.argmax(axis=1)]
        return Components(means, covariances, weights, np.arange(len(means)), self.individuality)


@dataclass(frozen=True)
class Smoothing:
    blur_steps: int  # of the evidence, for the first ⟨z⟩
    strength: float  # the log-odds that unanimous neighbours give their class

    def under(self, settings: Settings) -> "Smoothing":
        smoothness = settings.smoothness * settings.use_local_weights
        return Smoothing(round(self.blur_steps * smoothness**2), min(self.strength * smoothness, _MOST_STRENGTH))


class MeanField:
    """⟨z⟩ over a grid, started from blurred evidence."""

    def __init__(self, grid: Grid, sites: Sites, components: Components, smoothing: Smoothing) -> None:
        self.grid, self.sites, self.components, self.strength = grid, sites, components, smoothing.strength
        evidence, spare = grid.planes(len(components)), grid.planes(len(components))
        gaussians = gaussians_of(components.means, components.covariances)
        grid.over_bands(lambda start, stop: relaxation.weigh_evidence(sites, gaussians, evidence, start, stop))
        self.shares = diffuse(grid, evidence, smoothing.blur_steps, spare)
        self.spare = spare if self.shares is evidence else evidence
        self.labels(harden=True)

    def labels(self, harden: bool = False) -> np.ndarray:
        """Flat, from 1."""
        labels = self.grid.planes(1, np.uint8)[0]
        self.grid.over_bands(
            lambda start, stop: relaxation.harden(self.sites, self.shares, labels, harden, start, stop)
        )
        return labels

    def sweep(self) -> None:
        self._relax(gathers=False)

    def gather(self) -> tuple[Moments, np.ndarray]:
        """A sweep that returns the moments and Σπ/y."""
        moments, exposures = (np.sum(part, axis=0) for part in zip(*self._relax(gathers=True), strict=True))
        return moments_of(moments, len(self.sites.features)), exposures

    def settle(self) -> "MeanField":
        """A few sweeps with the components held: enough to judge them by."""
        for _ in range(_SETTLING_SWEEPS):
            self.sweep()
        return self

    def refit(self, sweeps: int, floor: np.ndarray, weighs: bool = True) -> Components:
        """Alternate sweeps with the paper's updates of μ, Λ and, if it `weighs`, ω. `floor` is added to covariances.

        The Wishart prior is centred on the pooled covariance, and is infinitely strong at an individuality of 0.
        """
        for _ in range(sweeps):
            now, (moments, exposures) = self.components, self.gather()
            shifts, scatter = centred_scatter(moments)
            counts = moments.counts[:, None, None]
            pooled = scatter.sum(axis=0) / counts.sum()
            own = (scatter + _PRIOR_SITES * pooled) / (counts + _PRIOR_SITES)
            covariances = pooled + now.individuality * (own - pooled) + floor
            # A class that these sites hardly hold, such as a rare one, stays as it is.
            seen = moments.counts > min(_FEW_SITES, moments.counts.sum() / (10 * len(now)))
            weights = np.where(seen & weighs, moments.counts / np.maximum(exposures, 1e-9), now.weights)
            weights = np.maximum(weights / weights.sum(), _MIN_WEIGHT)
            means = now.means + shifts * seen[:, None]
            self.components = replace(now, means=means, covariances=covariances, weights=weights / weights.sum())
        return self.components

    def local_weights(self) -> np.ndarray:
        """π from the neighbours. It is written over the spare planes, and so lasts until the next sweep."""
        arguments = self.sites, self._pulls(), self.components.owners, self.shares, self.spare
        self.grid.over_bands(lambda start, stop: relaxation.reseed(*arguments, start, stop))
        return self.spare

    def _relax(self, gathers: bool) -> list[tuple[np.ndarray, np.ndarray]]:
        now = self.components
        gaussians, weights = gaussians_of(now.means, now.covariances), now.weights.astype(np.float32)
        arguments = self.sites, gaussians, weights, self._pulls(), now.owners, self.shares, self.spare, gathers
        self.shares, self.spare = self.spare, self.shares
        return self.grid.over_bands(lambda start, stop: relaxation.relax(*arguments, start, stop))

    def _pulls(self) -> np.ndarray:
        couplings = self.grid.couplings
        return (self.strength * couplings / (2 * couplings.sum())).astype(np.float32)
