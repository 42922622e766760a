"""The channels themselves as features, under even light."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from napari_mmseg.core.image import Image
from napari_mmseg.core.model import Model
from napari_mmseg.core.sites.grid import Planes
from napari_mmseg.core.sites.noise import LONGEST_REACH
from napari_mmseg.corrections.artefacts import find_padding
from napari_mmseg.corrections.flicker import Flicker
from napari_mmseg.corrections.local_means import HALO, LocalMeans
from napari_mmseg.corrections.shading import Shading
from napari_mmseg.corrections.soft_edges import SoftEdges
from napari_mmseg.features.grid_features import GridFeatures


@dataclass(frozen=True, eq=False)
class Values(GridFeatures):
    name = "values"

    reach: Annotated[int, Field(ge=1, le=LONGEST_REACH)] = 1  # how many pixels apart the noise is independent
    shading: Shading | None = None
    fill: Annotated[np.ndarray, "C"] | None = None  # the value of the padding, on which no light falls
    flicker: Flicker | None = None
    soft_edges: SoftEdges | None = None
    local_means: LocalMeans | None = None

    @property
    def neighbour_distance(self) -> int:
        return self.reach

    def project(self, measured: Image, threads: int | None, is_thinned: bool = False) -> Planes:
        planes = super().project(self.steadied(measured), threads, is_thinned)
        if self.shading is not None:
            field = self.shading.field(measured.positions) * self._lit(measured)
            self.shading.remove_from_features(planes.grid.shaped(planes.values), field, self.projection.matrix)
        if self.soft_edges is not None:
            planes = self.soft_edges.sharpened(planes)
        if self.local_means is not None:
            planes = self.local_means.removed(planes, measured, 1 if is_thinned else self.reach)
        return planes

    def steadied(self, image: Image) -> Image:
        """With every frame under the light of the first."""
        if self.flicker is None:
            return image
        steady = self.flicker.removed(image.channels, image.frames)
        return replace(image, channels=np.where(self._lit(image), steady, image.channels))

    def evenly_lit(self, image: Image) -> Image:
        """Without the flicker and the shading."""
        image = self.steadied(image)
        if self.shading is None:
            return image
        channels = image.channels.astype(np.promote_types(image.channels.dtype, np.float32))
        with np.errstate(invalid="ignore", over="ignore"):  # of the values that are left out
            self.shading.remove(channels, self.shading.field(image.positions) * self._lit(image))
        return replace(image, channels=channels)

    def halo(self, couplings: tuple[float, ...], n_sites: np.ndarray) -> np.ndarray:
        span = (self.soft_edges.span if self.soft_edges else 0) + HALO * np.array(couplings) * bool(self.local_means)
        return (n_sites + (n_sites > 0) * np.ceil(span).astype(int)) * self.reach

    def _lit(self, image: Image) -> np.ndarray:
        return image.inside if self.fill is None else image.inside & ~find_padding(image, self.fill)


def evens_frames(model: Model) -> bool:
    """Whether the frames of a time-lapse are brought under one light before the model labels them."""
    return isinstance(model.features, Values) and model.settings.correct_shading and model.appearance is not None
