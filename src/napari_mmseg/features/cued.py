"""The feature set of a suggestion: the principal components of a cue's planes."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator

from napari_mmseg.core.colour import Exposure
from napari_mmseg.core.image import Image
from napari_mmseg.core.pixel_size import Zoom, checked_zoom
from napari_mmseg.core.projection import leading_maps
from napari_mmseg.core.settings import Settings
from napari_mmseg.features.cues import FINE, Cue, Neighbourhoods, cue_named
from napari_mmseg.features.grid_features import GridFeatures
from napari_mmseg.kernels.separable import TRUNCATE


@dataclass(frozen=True, eq=False)
class Cued(GridFeatures):
    name = "cue"

    cue: Annotated[str, AfterValidator(lambda name: cue_named(name).name)]  # loading refuses an unknown name
    exposure: Exposure
    zoom: Zoom = field(default=1.0, metadata={"optional": True})

    def zoomed(self, factor: float) -> Self:
        # A cue that only blurs the noise away describes the pixels' own values.
        if cue_named(self.cue).reach <= TRUNCATE * FINE:
            return self
        return replace(self, zoom=checked_zoom(self.zoom * factor))

    def measure(self, image: Image, settings: Settings) -> Image:
        return measure_cue(image, cue_named(self.cue), self.exposure, self.zoom)

    def maps(self, image: Image, settings: Settings) -> dict[str, np.ndarray]:
        planes = self.transform(image, settings)
        return leading_maps(self.cue, planes.grid.shaped(planes.values))

    def halo(self, couplings: tuple[float, ...], n_sites: np.ndarray) -> np.ndarray:
        return n_sites + cue_named(self.cue).halo(couplings, self.zoom)


def measure_cue(image: Image, cue: Cue, exposure: Exposure, zoom: float = 1.0) -> Image:
    """Return an image whose channels are the cue's planes."""
    planes = cue.planes(exposure.levels(image), Neighbourhoods(image, zoom))
    return replace(image, channels=np.array(planes, np.float32))
