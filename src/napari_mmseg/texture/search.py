"""From many classes of cells down to one: join the two that are least like separate textures, refit, and so on."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import fcluster, ward

from napari_mmseg.mm.grid_field import sites_of
from napari_mmseg.mm.mean_field import Components, MeanField, Smoothing
from napari_mmseg.sites.diffusion import diffuse
from napari_mmseg.sites.grid import Grid
from napari_mmseg.texture.axes import WINDOW_STEPS
from napari_mmseg.texture.separation import Verdict, judge

SMOOTHING = Smoothing(WINDOW_STEPS, 20.0)
_SOLID = 0.7  # in a plane, that of a disc whose radius is 2.5 times the window's σ
_CLEAR, _USUAL_EPSILON = 5.5, 5.0  # the separation that two textures need, at that ε
_FLOOR = 1.0  # on a cell's variance. It keeps a very regular texture from losing its rim to its neighbours.
_SWEEPS = 3
_SEEDS = 2000
_ALIKE = 0.1  # a distance between seeds that is rounding error


@dataclass(frozen=True, eq=False)
class Level:
    components: Components
    tracks: np.ndarray
    verdict: Verdict
    is_solid: bool  # every class is wider than the window

    def __len__(self) -> int:
        return len(self.tracks)

    @property
    def separation(self) -> float:
        """Of the two closest classes; NaN for one class."""
        return float(self.verdict.separations.min()) if len(self) > 1 else np.nan

    def margin(self, epsilon: float) -> float:
        """By what share the closest classes are further apart than two textures need to be."""
        return self.separation / (_CLEAR * (_USUAL_EPSILON / epsilon) ** 0.25) - 1

    def is_convincing(self, epsilon: float) -> bool:
        return len(self) == 1 or (self.is_solid and self.margin(epsilon) > 0)

    def next_pair(self) -> tuple[int, int]:
        """The class that stays and the class that joins it. One that is too thin joins the one around it."""
        verdict = self.verdict
        if self.is_solid:
            pair = np.unravel_index(verdict.separations.argmin(), verdict.separations.shape)
            gone, kept = sorted(map(int, pair), key=lambda j: verdict.sizes[j])
            return kept, gone
        gone = int(verdict.solidities.argmin())
        return int(np.where(np.arange(len(self)) == gone, -1, verdict.contacts[gone]).argmax()), gone


def descend(grid: Grid, features: np.ndarray, count: int) -> list[Level]:
    """A level per count, from `count`, or as many as there are different windows, down to 1."""
    components = _start(grid, features, count)
    sites, tracks, levels = sites_of(grid, features), np.arange(len(components)), []
    while True:
        field = MeanField(grid, sites, components, SMOOTHING)
        components = field.refit(_SWEEPS, _FLOOR * np.eye(len(features)), weighs=False)
        verdict = judge(grid, features, field.labels(), len(components))
        # The paper's update would give nearly all of ω to a class with a few cells, since its π is so small.
        components = replace(components, weights=(verdict.sizes + 1) / (verdict.sizes + 1).sum())
        levels.append(Level(components, tracks, verdict, verdict.solidities.min() > _SOLID ** (len(grid.axes) / 2)))
        if len(components) == 1:
            return _survivors_first(levels)
        kept, gone = levels[-1].next_pair()
        components, tracks = _joined(components, kept, gone, verdict.sizes), np.delete(tracks, gone)


def _survivors_first(levels: list[Level]) -> list[Level]:
    """The longest-lived classes get the first tracks, whose colours differ most."""
    lifetimes = np.bincount(np.concatenate([level.tracks for level in levels]))
    return [replace(level, tracks=len(levels) - lifetimes[level.tracks]) for level in levels]


def _start(grid: Grid, features: np.ndarray, count: int) -> Components:
    """Ward's clusters of the windows where the texture changes least, which are never on a border."""
    windows = diffuse(grid, features, WINDOW_STEPS)
    relief = np.where(grid.shaped(grid.inside), 0.0, np.inf)
    for axis in grid.axes:
        relief += np.square(np.gradient(grid.shaped(windows), axis=axis + 1)).sum(axis=0)
    is_calm = relief == ndimage.minimum_filter(relief, 3, axes=grid.axes)
    seeds = grid.some(grid.flat(is_calm[None], np.uint8)[0], _SEEDS)
    if len(seeds) < count:
        seeds = grid.some(grid.inside, _SEEDS)
    points, groups = windows[:, seeds].T.astype(float), np.zeros(1, int)
    if len(seeds) > 1:
        tree = ward(points)
        groups = fcluster(tree, max(tree[-count, 2] if count < len(seeds) else 0, _ALIKE), "distance") - 1
    means = np.array([points[groups == group].mean(axis=0) for group in range(groups.max() + 1)])
    residuals = features[:, seeds].T - means[groups]
    pooled = residuals.T @ residuals / len(seeds) + _FLOOR * np.eye(len(features))
    start = Components.sharing(means, pooled)
    # Textures differ greatly in how even they are, and a refit keeps covariances that are exactly equal shared.
    return replace(start, covariances=start.covariances * (1 + 1e-6 * np.arange(len(means)))[:, None, None])


def _joined(components: Components, kept: int, gone: int, sizes: np.ndarray) -> Components:
    """With one Gaussian that has the mean and covariance of the two."""
    means, covariances = components.means.copy(), components.covariances.copy()
    share, gap = sizes[gone] / max(sizes[kept] + sizes[gone], 1), means[gone] - means[kept]
    means[kept] += share * gap
    covariances[kept] += share * (covariances[gone] - covariances[kept] + (1 - share) * np.outer(gap, gap))
    count = len(means) - 1
    return Components(
        np.delete(means, gone, 0), np.delete(covariances, gone, 0), np.full(count, 1 / count), np.arange(count)
    )
