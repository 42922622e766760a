"""The feature set of a suggestion: the principal components of a cue's planes."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from napari_mmseg.core.colour import Exposure
from napari_mmseg.core.image import Image
from napari_mmseg.core.projection import leading_maps
from napari_mmseg.core.settings import Settings
from napari_mmseg.features.cues import Cue, Neighbourhoods, cue_named
from napari_mmseg.features.grid_features import GridFeatures


@dataclass(frozen=True, eq=False)
class Cued(GridFeatures):
    name = "cue"

    cue: Annotated[str, AfterValidator(lambda name: cue_named(name).name)]  # loading refuses an unknown name
    exposure: Exposure

    def measure(self, image: Image, settings: Settings) -> Image:
        return measure_cue(image, cue_named(self.cue), self.exposure)

    def maps(self, image: Image, settings: Settings) -> dict[str, np.ndarray]:
        planes = self.transform(image, settings)
        return leading_maps(self.cue, planes.grid.shaped(planes.values))

    def halo(self, couplings: tuple[float, ...], n_sites: np.ndarray) -> np.ndarray:
        return n_sites + cue_named(self.cue).halo(couplings)


def measure_cue(image: Image, cue: Cue, exposure: Exposure) -> Image:
    """Return an image whose channels are the cue's planes."""
    return replace(image, channels=np.array(cue.planes(exposure.levels(image), Neighbourhoods(image)), np.float32))
