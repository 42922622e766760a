"""Finer classes within those of a result. Its borders stay where they are."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_mmseg.compiled import kernel
from napari_mmseg.model import Model
from napari_mmseg.selection.kmeans import kmeans, nearest
from napari_mmseg.selection.scene import Scene
from napari_mmseg.sites.diffusion import diffuse
from napari_mmseg.sites.grid import Grid
from napari_mmseg.state import Maps

POINTS = 8192


@dataclass(frozen=True, eq=False)
class Leaves:
    """Leaf j is component j, or what is left of it, while there are components; later leaves are new."""

    parents: np.ndarray  # (L,) the component that each lies in
    centres: np.ndarray  # (L, F)
    shares: np.ndarray  # (L,) of the parent
    blur_steps: int

    def blurred(self, grid: Grid, features: np.ndarray, components: np.ndarray) -> np.ndarray:
        """Within each component, so that no leaf is the mere rim of another component."""
        return diffuse(grid.within(components), features, self.blur_steps)

    def assign(self, grid: Grid, features: np.ndarray, components: np.ndarray) -> np.ndarray:
        """Each site's leaf, from 1, given its flat component."""
        leaves, blurred = components.copy(), self.blurred(grid, features, components)
        order = np.argsort(self.parents, kind="stable")
        firsts = np.searchsorted(self.parents[order], np.arange(self.parents.max() + 2))
        centres = self.centres.astype(np.float32)
        grid.over_bands(lambda start, stop: _assign(blurred, centres, order, firsts, leaves, start, stop))
        return leaves

    def model(self, coarse: Model) -> Model:
        """With a class of its own for each new leaf."""
        mixture, n_new = coarse.gaussians(), len(self.parents) - len(coarse.owners)
        is_whole = np.bincount(self.parents)[self.parents] == 1
        means = np.where(is_whole[:, None], mixture.means[self.parents], self.centres)
        return replace(
            coarse,
            classes=coarse.classes + coarse.spare_tags(n_new),
            owners=np.append(coarse.owners, len(coarse.classes) + np.arange(n_new)),
            weights=coarse.weights[self.parents] * self.shares,
            mixture=replace(mixture, means=means, covariances=mixture.covariances[self.parents]),
        )


def grow_leaves(
    points: np.ndarray, components: np.ndarray, means: np.ndarray, n_new: int, blur_steps: int
) -> tuple[Leaves, list[int]]:
    """Halve, up to `n_new` times, the leaf that gains most by it. Also returns the leaf that each new one came from.

    `points` is (N, F), blurred within the components, and `components` gives each point's, from 0.
    """
    parents, centres, shares = list(range(len(means))), list(means), [1.0] * len(means)
    origins: list[int] = []
    halvings = [_halve(points[components == j]) for j in parents]
    while len(origins) < n_new:
        j = max(range(len(halvings)), key=lambda j: halvings[j][0])
        gain, larger, smaller = halvings[j]
        if gain == 0:
            break
        origins.append(j)
        parents.append(parents[j])
        shares.append(shares[j] * len(smaller) / (len(larger) + len(smaller)))
        centres.append(smaller.mean(axis=0))
        halvings.append(_halve(smaller))
        shares[j], centres[j], halvings[j] = shares[j] - shares[-1], larger.mean(axis=0), _halve(larger)
    return Leaves(np.array(parents), np.array(centres), np.array(shares), blur_steps), origins


def _halve(points: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The variance that 2-means removes, and its larger and smaller part."""
    if len(points) < 2 or np.ptp(points, axis=0).max() < 1e-5:
        return 0.0, points, points
    centres = kmeans(points, 2, np.random.default_rng(0))
    side = nearest(points, centres) == 0
    smaller, larger = sorted((points[side], points[~side]), key=len)
    return float(np.square(centres[0] - centres[1]).sum() * len(smaller) * len(larger) / len(points)), larger, smaller


@dataclass(eq=False)
class LeafMaps(Maps):
    coarse: Maps
    scene: Scene
    leaves: Leaves

    @cached_property
    def _flat_components(self) -> np.ndarray:
        return self.scene.grid.flat(self.coarse.components[None], np.uint8)[0]

    def compute_components(self) -> np.ndarray:
        grid = self.scene.grid
        return grid.shaped(self.leaves.assign(grid, self.scene.features, self._flat_components))

    def posterior(self) -> np.ndarray | None:
        return self._handed_down(self.coarse.posterior())

    def local_weights(self) -> np.ndarray | None:
        return self._handed_down(self.coarse.local_weights())

    def edge_strength(self) -> np.ndarray | None:
        return self.coarse.edge_strength()

    def shading(self) -> np.ndarray | None:
        return self.coarse.shading()

    def _handed_down(self, planes: np.ndarray | None) -> np.ndarray | None:
        """A component's value goes to the pixel's own leaf, or where it has none there, to all its leaves by size."""
        if planes is None:
            return None
        handed = planes[self.leaves.parents]
        for j, (parent, share) in enumerate(zip(self.leaves.parents, self.leaves.shares, strict=True)):
            handed[j] *= np.where(self.coarse.components == parent + 1, self.components == j + 1, np.float32(share))
        return handed


@kernel
def _assign(
    points: np.ndarray,
    centres: np.ndarray,
    order: np.ndarray,
    firsts: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Replaces each component in `out` by its nearest leaf. Component j has order[firsts[j]:firsts[j + 1]]."""
    for n in range(start, stop):
        if out[n]:
            best = np.float32(1e38)
            for place in range(firsts[out[n] - 1], firsts[out[n]]):
                distance = np.float32(0)
                for f in range(len(points)):
                    distance += (points[f, n] - centres[order[place], f]) ** 2
                if distance < best:
                    best, out[n] = distance, order[place] + 1
