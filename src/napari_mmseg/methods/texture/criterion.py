"""The criterion of the preset texture: whether a set of classes are distinct textures, and which to prune next.

A window is the neighbourhood of cells over which a texture is judged. A class is solid if its regions are wider than
that.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Planes
from napari_mmseg.features.texture_axes import WINDOW_STEPS
from napari_mmseg.methods.descent import by_lifetime
from napari_mmseg.methods.texture.separation import Contrasts, contrasts_of

_SOLID = 0.7  # the least solidity in 2-D, which is that of a disc with a radius of 2.5 times the window's σ
_CLEAR, _USUAL_EPSILON = 5.5, 5.0  # the separation that two textures need, at that ε
_SEEDS = 2000
_ALIKE = 0.1  # a distance between seeds that is rounding error


@dataclass(frozen=True, eq=False)
class Separation:
    """The criterion's assessment of one set of classes."""

    contrasts: Contrasts
    is_solid: bool  # every class is wider than the window
    needed: float  # the separation of two textures
    temperature: float = 1.0

    @property
    def score(self) -> float:
        """The separation of the two closest classes, or NaN if there is one class."""
        return float(self.contrasts.separations.min()) if len(self.contrasts.sizes) > 1 else np.nan

    @property
    def margin(self) -> float:
        """The fraction by which the separation of the closest classes exceeds what two textures need."""
        return self.score / self.needed - 1

    @property
    def is_convincing(self) -> bool:
        return len(self.contrasts.sizes) == 1 or (self.is_solid and self.margin > 0)

    @property
    def redundant(self) -> int:
        return self.next_pair[1]

    @property
    def next_pair(self) -> tuple[int, int]:
        """The class to keep and the class to merge into it.

        If some class is not solid, the thinnest merges into the class that surrounds it most. Otherwise the smaller of
        the two closest classes merges into the larger.
        """
        contrasts = self.contrasts
        if self.is_solid:
            pair = np.unravel_index(contrasts.separations.argmin(), contrasts.separations.shape)
            gone, kept = sorted(map(int, pair), key=lambda j: contrasts.sizes[j])
            return kept, gone
        gone = int(contrasts.solidities.argmin())
        return int(np.where(np.arange(len(contrasts.sizes)) == gone, -1, contrasts.contacts[gone]).argmax()), gone


@dataclass(frozen=True, eq=False)
class SeparationCriterion:
    planes: Planes
    epsilon: float

    def assess(self, labels: np.ndarray, mixture: Mixture) -> Separation:
        grid = self.planes.grid
        contrasts = contrasts_of(grid, self.planes.values, labels, len(mixture))
        is_solid = bool(contrasts.solidities.min() > _SOLID ** (len(grid.axes) / 2))
        return Separation(contrasts, is_solid, _CLEAR * (_USUAL_EPSILON / self.epsilon) ** 0.25)


def drop_component(mixture: Mixture, separation: Separation) -> Mixture:
    """Remove the pruned class. The class that takes its cells gets the mean and covariance of both together."""
    (kept, gone), sizes = separation.next_pair, separation.contrasts.sizes
    means, covariances = mixture.means.copy(), mixture.covariances.copy()
    share, gap = sizes[gone] / max(sizes[kept] + sizes[gone], 1), means[gone] - means[kept]
    means[kept] += share * gap
    covariances[kept] += share * (1 - share) * np.outer(gap, gap)
    return replace(mixture, means=means, covariances=covariances).subset(np.flatnonzero(mixture.weights))


def calm_start(planes: Planes, count: int, floor: np.ndarray) -> Mixture:
    """Start from Ward's clusters of the windows where the texture changes least, which straddle no border."""
    grid, features = planes.grid, planes.values
    windows = diffuse(grid, features, WINDOW_STEPS)
    relief = np.where(grid.shaped(grid.inside), 0.0, np.inf)
    for axis in grid.axes:
        relief += np.square(np.gradient(grid.shaped(windows), axis=axis + 1)).sum(axis=0)
    is_calm = relief == scipy.ndimage.minimum_filter(relief, 3, axes=grid.axes)
    seeds = grid.subsample(grid.flat(is_calm[None], np.uint8)[0], _SEEDS)
    if len(seeds) < count:
        seeds = grid.subsample(grid.inside, _SEEDS)
    points, groups = windows[:, seeds].T.astype(float), np.zeros(1, int)
    if len(seeds) > 1:
        tree = scipy.cluster.hierarchy.ward(points)
        groups = (
            scipy.cluster.hierarchy.fcluster(
                tree, max(tree[-count, 2] if count < len(seeds) else 0, _ALIKE), "distance"
            )
            - 1
        )
    means = np.array([points[groups == group].mean(axis=0) for group in range(groups.max() + 1)])
    residuals = features[:, seeds].T - means[groups]
    mixture = Mixture.tied(means, residuals.T @ residuals / len(seeds) + floor)
    return by_lifetime(mixture, np.bincount(groups))
