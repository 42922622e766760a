"""The light of an image that a model with a shading is applied to."""

import numpy as np

from napari_mmseg.features.shading import Shading
from napari_mmseg.mm.grid_field import sites_of
from napari_mmseg.mm.mean_field import Components, MeanField, Smoothing
from napari_mmseg.selection.criterion import Judge
from napari_mmseg.selection.lighting import estimate_shading
from napari_mmseg.selection.scene import Scene
from napari_mmseg.selection.search import Search
from napari_mmseg.selection.survey import Survey
from napari_mmseg.settings import Settings


def shading_for(
    scene: Scene, seen: Survey, stored: Shading, components: Components, smoothing: Smoothing, settings: Settings
) -> Shading | None:
    """The stored shading, unless none or a fresh one explains this image clearly better with the same classes."""
    grid = seen.sample.grid()
    search = Search(grid, scene.at(seen.sample, grid), seen.floor, settings)

    def misfit(shading: Shading | None) -> float:
        features = scene.at(seen.sample, grid, shading)
        labels = MeanField(grid, sites_of(grid, features), components, smoothing).settle().labels()
        return Judge(grid, features, seen.floor, settings.epsilon).residual(labels, components.means).misfit

    fits = stored.coefficients.ndim == len(scene.image.spatial_axes)
    best, lowest = None, np.inf
    for shading in [stored] * fits + [None, estimate_shading(scene, seen.content, seen.sample, search)]:
        if (found := misfit(shading)) < lowest - search.judge.margin:
            best, lowest = shading, found
    return best
