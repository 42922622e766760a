"""A cue as a feature set."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from napari_mmseg.core.colour import Exposure
from napari_mmseg.core.image import Image
from napari_mmseg.core.projection import leading_maps
from napari_mmseg.core.settings import Settings
from napari_mmseg.features.cues import CUES, Neighbourhoods
from napari_mmseg.features.grid_features import GridFeatures


@dataclass(frozen=True, eq=False)
class Cued(GridFeatures):
    name = "cue"

    cue: Literal[*CUES]  # type: ignore[valid-type]
    exposure: Exposure

    def measure(self, image: Image, settings: Settings) -> Image:
        return measure_cue(image, self.cue, self.exposure)

    def maps(self, image: Image, settings: Settings) -> dict[str, np.ndarray]:
        planes = self.transform(image, settings)
        return leading_maps(self.cue, planes.grid.shaped(planes.values))

    def halo(self, couplings: tuple[float, ...], n_sites: np.ndarray) -> np.ndarray:
        return n_sites + CUES[self.cue].halo(couplings)


def measure_cue(image: Image, cue: str, exposure: Exposure) -> Image:
    """An image whose channels are the cue's planes."""
    return replace(
        image, channels=np.array(CUES[cue].planes(exposure.levels(image), Neighbourhoods(image)), np.float32)
    )
