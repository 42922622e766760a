"""Nested classes around a result: halves of its classes above its count, and unions of them below."""

from dataclasses import dataclass, replace

import numpy as np

from napari_mmseg.model import Model
from napari_mmseg.selection.criterion import class_means
from napari_mmseg.selection.kmeans import cheapest_merge
from napari_mmseg.selection.leaves import POINTS, LeafMaps, Leaves, grow_leaves
from napari_mmseg.selection.sample import Sample
from napari_mmseg.selection.scene import Scene
from napari_mmseg.selection.search import Search
from napari_mmseg.settings import MAX_CLASSES
from napari_mmseg.sites.diffusion import diffuse
from napari_mmseg.state import Hierarchy, Maps
from napari_mmseg.tally import relabel

_LEAST_BLUR_STEPS = 3  # leaves are closer than the classes that the blur was chosen for


@dataclass(frozen=True, eq=False)
class ClassTree(Hierarchy):
    """Up to the result's count, a level is made of the result's own components, and so applies exactly."""

    trunk: Model  # the result's, with the first classes of `model`

    def level(self, n_classes: int) -> tuple[Maps, Model]:
        assert isinstance(self.maps, LeafMaps)
        maps, model = (
            (self.maps.coarse, self.trunk) if n_classes <= len(self.trunk.classes) else (self.maps, self.model)
        )
        roots, groups = np.unique(self.groups(n_classes), return_inverse=True)
        return maps, replace(
            model, classes=tuple(self.model.classes[root] for root in roots), owners=groups[model.owners]
        )


def leaves_of(
    search: Search, components: np.ndarray, means: np.ndarray, n_new: int, only: int | None = None
) -> tuple[Leaves, list[int]]:
    """Of the flat components on the search's grid, or of `only` one of them."""
    steps = round(max(search.blur_steps, _LEAST_BLUR_STEPS) * search.settings.smoothness**2)
    sites = search.grid.some(components if only is None else components == only + 1, POINTS)
    points = diffuse(search.grid.within(components), search.features, steps)[:, sites].T
    return grow_leaves(np.ascontiguousarray(points, float), components[sites].astype(int) - 1, means, n_new, steps)


def grow_tree(
    scene: Scene, sample: Sample, search: Search, maps: Maps, model: Model, most: int, found: int | None
) -> ClassTree:
    grid, n_classes, means = search.grid, len(model.classes), model.gaussians().means
    components = grid.flat(sample.take(maps.components)[None], np.uint8)[0]
    n_new = min(most - n_classes, MAX_CLASSES - len(means))
    leaves, origins = leaves_of(search, components, means, n_new)
    finest = leaves.model(model)
    merges = [(finest.owners[origin], n_classes + new) for new, origin in enumerate(origins)][::-1]
    labels = relabel(components, np.append(0, model.owners + 1))
    sizes = np.bincount(labels, minlength=n_classes + 1)[1:].astype(float)
    centres = class_means(search.features, labels, n_classes)
    # A rare class or the padding may be missing from the sample.
    centres[sizes == 0] = means[np.unique(model.owners, return_index=True)[1]][sizes == 0]
    merges += _unions(centres, np.maximum(sizes, 1e-3 * sizes.sum()))
    tree = ClassTree(
        LeafMaps(maps, scene, leaves),
        finest,
        np.array(merges, int).reshape(-1, 2),
        np.zeros(0),
        found or n_classes,
        model,
    )
    fine = leaves.assign(grid, search.features, components)
    scores = []
    for count in range(1, tree.max_classes + 1):
        groups = np.unique(tree.groups(count), return_inverse=True)[1]
        scores.append(search.judge.criterion(relabel(fine, np.append(0, groups[finest.owners] + 1)), count))
    return replace(tree, criterion=np.array(scores))


def _unions(means: np.ndarray, sizes: np.ndarray) -> list[tuple[int, int]]:
    alive, merges = np.ones(len(means), bool), []
    for _ in range(len(means) - 1):
        kept, gone = cheapest_merge(means, sizes, np.outer(alive, alive))
        means[kept] = np.average(means[[kept, gone]], axis=0, weights=sizes[[kept, gone]])
        sizes[kept] += sizes[gone]
        alive[gone] = False
        merges.append((kept, gone))
    return merges
