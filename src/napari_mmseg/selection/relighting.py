"""The light of an image that a model with a shading is applied to."""

import numpy as np

from napari_mmseg.features.shading import Shading
from napari_mmseg.mm.grid_field import sites_of
from napari_mmseg.mm.mean_field import Components, MeanField, Smoothing
from napari_mmseg.selection.criterion import Judge, Residual
from napari_mmseg.selection.lighting import Lighting
from napari_mmseg.selection.scene import Scene
from napari_mmseg.selection.survey import survey
from napari_mmseg.settings import Settings


def shading_for(
    scene: Scene, stored: Shading, components: Components, smoothing: Smoothing, settings: Settings
) -> Shading | None:
    """The stored shading, unless none or a fresh one explains this image clearly better with the same classes."""
    image = scene.image
    if not Lighting.is_possible(image.shape, image.spatial_axes):
        return None
    seen = survey(image, scene.projection, scene.reach)
    grid = seen.sample.grid()

    def trial(shading: Shading | None) -> tuple[np.ndarray, Residual, Judge]:
        features = scene.at(seen.sample, grid, shading)
        field = MeanField(grid, sites_of(grid, features), components, smoothing).settle()
        labels, judge = field.labels(), Judge(grid, features, seen.floor, settings.epsilon)
        return labels, judge.residual(labels, components.means), judge

    lighting = Lighting(scene, seen.content, seen.sample, grid)
    candidates: list[Shading | None] = [stored, None] if stored.coefficients.ndim == len(image.spatial_axes) else [None]
    if (estimate := lighting.from_gradients()) is not None:
        candidates.append(lighting.shading(lighting.from_labels(trial(lighting.shading(estimate))[0], estimate)))
    best, lowest = None, np.inf
    for shading in candidates:
        _, residual, judge = trial(shading)
        if residual.misfit < lowest - judge.margin:
            best, lowest = shading, residual.misfit
    return best
