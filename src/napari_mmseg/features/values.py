"""The channels themselves as features, under even light."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from napari_mmseg.core.image import Image
from napari_mmseg.features.noise import LONGEST_REACH
from napari_mmseg.features.planes import GridFeatures, Planes
from napari_mmseg.features.shading import Shading
from napari_mmseg.sites.artefacts import find_padding


@dataclass(frozen=True, eq=False)
class Values(GridFeatures):
    name = "values"

    reach: Annotated[int, Field(ge=1, le=LONGEST_REACH)] = 1  # how many pixels apart the noise is independent
    shading: Shading | None = None
    fill: Annotated[np.ndarray, "C"] | None = None  # the value of the padding, on which no light falls

    @property
    def neighbour_distance(self) -> int:
        return self.reach

    def project(self, measured: Image, threads: int | None, is_thinned: bool = False) -> Planes:
        planes = super().project(measured, threads, is_thinned)
        if self.shading is not None:
            lit = measured.inside if self.fill is None else measured.inside & ~find_padding(measured, self.fill)
            field = self.shading.field(measured.positions) * lit
            self.shading.remove_from_features(planes.grid.shaped(planes.values), field, self.projection.matrix)
        return planes

    def halo(self, couplings: tuple[float, ...], n_sites: np.ndarray) -> np.ndarray:
        return n_sites * self.reach
