"""Colour as features: the Lab medoid of each superpixel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_mmseg.core.colour import Exposure, lab, lab_names
from napari_mmseg.core.feature_set import FeatureSet
from napari_mmseg.core.image import Image
from napari_mmseg.core.projection import Projection, project_points
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sites.canvas import assembled, canvases, resampled
from napari_mmseg.core.sites.superpixels import Superpixels


@dataclass(frozen=True, eq=False)
class Medoids:
    superpixels: Superpixels
    values: np.ndarray  # (F, sites)


@dataclass(frozen=True, eq=False)
class Colour(FeatureSet):
    name = "colour"

    projection: Projection
    exposure: Exposure

    @classmethod
    def fit(cls, image: Image, settings: Settings) -> tuple["Colour", Medoids]:
        """The feature set, and its features of this image. Lab's axes share one unit, so they are only centred."""
        exposure = Exposure.of_image(image)
        superpixels = Superpixels(image, exposure, settings)
        medoids = superpixels.medoids()
        projection = Projection(medoids.mean(axis=1), np.eye(len(medoids)))
        return cls(projection, exposure), Medoids(superpixels, project_points(medoids, projection))

    def transform(self, image: Image, settings: Settings) -> Medoids:
        superpixels = Superpixels(image, self.exposure, settings)
        return Medoids(superpixels, project_points(superpixels.medoids(), self.projection))

    def maps(self, image: Image, settings: Settings) -> dict[str, np.ndarray]:
        return colour_maps(image, self.exposure, lambda colours: {})


def colour_maps(
    image: Image, exposure: Exposure, measure: Callable[[np.ndarray], dict[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """Image-shaped maps of Lab, and of what `measure` makes of the (planes, Z, Y, X) colours of each canvas."""
    drawn, frames = canvases(exposure.levels(image), image), []
    for canvas in drawn:
        colours = lab(canvas.levels)
        maps = dict(zip(lab_names(len(colours)), colours, strict=True)) | measure(colours)
        shape = canvas.source.shape[1:]
        frames.append({name: resampled(plane.astype(np.float32), shape) for name, plane in maps.items()})
    return {name: assembled(drawn, [maps[name] for maps in frames], image) for name in frames[0]}
