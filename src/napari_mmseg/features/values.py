"""The features of `default`: the corrected channels, projected on a few axes. C is the number of channels."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from napari_mmseg.core.image import Image
from napari_mmseg.core.model import Model
from napari_mmseg.core.projection import project
from napari_mmseg.core.sites.grid import Planes, reaches
from napari_mmseg.core.sites.noise import LONGEST_REACH
from napari_mmseg.corrections.base import Correction, corrected
from napari_mmseg.corrections.flicker import Flicker
from napari_mmseg.corrections.local_means import HALO, LocalMeans
from napari_mmseg.corrections.shading import Shading
from napari_mmseg.corrections.soft_edges import SoftEdges
from napari_mmseg.features.grid_features import GridFeatures


@dataclass(frozen=True, eq=False)
class Values(GridFeatures):
    name = "values"

    reach: Annotated[int, Field(ge=1, le=LONGEST_REACH)] = 1  # how many pixels apart the noise is independent
    corrections: tuple[Correction, ...] = ()  # of the channels, in order
    soft_edges: SoftEdges | None = None
    local_means: LocalMeans | None = None
    # A model of format version 2 may have a class for padding of this value, which its corrections must not change.
    fill: Annotated[np.ndarray, "C"] | None = None

    @property
    def neighbour_distance(self) -> int:
        return self.reach

    @property
    def shading(self) -> Shading | None:
        return next((each for each in self.corrections if isinstance(each, Shading)), None)

    @property
    def flicker(self) -> Flicker | None:
        return next((each for each in self.corrections if isinstance(each, Flicker)), None)

    def with_lighting(self, flicker: Flicker | None, shading: Shading | None) -> "Values":
        """Return these features with another flicker and shading, which come before the other corrections."""
        others = [each for each in self.corrections if not isinstance(each, Flicker | Shading)]
        return replace(self, corrections=tuple(each for each in (flicker, shading, *others) if each is not None))

    def project(self, measured: Image, threads: int | None, step: int = 1) -> Planes:
        image = self._corrected(measured)
        planes = super().project(image, threads, step)
        if self.soft_edges is not None:
            planes = self.soft_edges.sharpened(planes)
        if self.local_means is None:
            return planes
        first_values = planes.values
        if self.local_means.first_scale is not None:
            scaled = corrected(image, [self.local_means.first_scale])
            first_values = project(scaled.channels, self.projection, planes.grid)
        return self.local_means.removed(planes, first_values, measured, self.site_distance(step))

    def halo(self, couplings: tuple[float, ...], n_sites: np.ndarray) -> np.ndarray:
        span = 0 if self.soft_edges is None else self.soft_edges.span
        halo = (n_sites + span) * reaches(self.reach, couplings)
        if self.local_means is not None:
            halo = halo + np.ceil(HALO * self.reach * np.array(couplings)).astype(int)
        return np.where(n_sites > 0, halo, 0)

    def _corrected(self, image: Image) -> Image:
        result = corrected(image, self.corrections)
        if self.fill is not None and result is not image:
            is_padding = (np.moveaxis(image.channels, 0, -1) == self.fill).all(axis=-1)
            np.copyto(result.channels, image.channels, where=is_padding)
        return result


def evens_frames(model: Model) -> bool:
    """Tell whether the frames of a time-lapse are brought under one light before the model labels them."""
    return isinstance(model.features, Values) and model.settings.correct_shading and model.appearance is not None
