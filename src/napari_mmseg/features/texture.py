"""Texture as features: a few combinations of a filter bank, per cell."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from napari_mmseg.core.colour import Exposure
from napari_mmseg.core.image import Image
from napari_mmseg.core.pixel_size import require_same_size
from napari_mmseg.core.projection import leading_maps, project_points
from napari_mmseg.core.settings import MAX_TEXTURE_SCALE, Settings
from napari_mmseg.core.sites.cells import Cells
from napari_mmseg.features.grid_features import GridFeatures
from napari_mmseg.features.texture_axes import WINDOW, WINDOW_STEPS
from napari_mmseg.features.texture_bank import texture_features


@dataclass(frozen=True, eq=False)
class Texture(GridFeatures):
    name = "texture"

    exposure: Exposure
    pitch: Annotated[int, Field(ge=1, le=MAX_TEXTURE_SCALE // WINDOW)]  # the side of a cell, in pixels

    def zoomed(self, factor: float) -> Self:
        require_same_size(factor, "the preset texture")
        return self

    def cells(self, image: Image) -> Cells:
        return Cells(image, self.pitch)

    def measure(self, image: Image, settings: Settings) -> Image:
        bank = bank_of(self.cells(image), self.exposure, settings.threads)
        if bank.n_channels != len(self.projection.offset):
            raise ValueError(
                "A texture model fits either pictures or volumes, and this one was fitted on the other kind."
            )
        return bank

    def maps(self, image: Image, settings: Settings) -> dict[str, np.ndarray]:
        """Contrast and anisotropy are means over the bank's scales and bands, in which stronger ones count more."""
        cells = self.cells(image)
        bank = texture_features(cells, self.exposure, settings.threads, WINDOW_STEPS)
        kinds = {kind: [plane for name, plane in bank.items() if kind in name] for kind in ("contrast", "anisotropy")}
        weights = np.exp(2 * np.array(kinds["contrast"]))
        maps = {f"texture {kind}": np.average(planes, 0, weights) for kind, planes in kinds.items() if planes}
        axes = project_points(np.reshape(list(bank.values()), (len(bank), -1)), self.projection)
        maps |= leading_maps("texture axis", axes.reshape(-1, *cells.shape))
        return {name: cells.lifted(plane) for name, plane in maps.items()}


def bank_of(cells: Cells, exposure: Exposure, threads: int | None) -> Image:
    """The filter bank as an image with a pixel per cell."""
    return cells.holding(np.array(list(texture_features(cells, exposure, threads).values())))
