"""The interface of a feature set. The sets themselves are in the package `features`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.settings import Settings


class ShadingField(Protocol):
    """Uneven lighting across an image. `corrections.shading` implements it."""

    def brightness(self, positions: Sequence[np.ndarray]) -> np.ndarray:
        """Return the strength of the light at the pixels with these `Raster.positions`."""


@dataclass(frozen=True, eq=False)
class FeatureSet(ABC):
    """Turns an image into features on sites, which are its pixels, cells or superpixels.

    A saved model holds the set's name and its dataclass fields, which are checked against their annotations on loading.
    """

    name: ClassVar[str]

    @property
    def shading(self) -> ShadingField | None:
        """The uneven lighting that these features remove, if any."""
        return None

    @property
    def flicker(self) -> object | None:
        """The changes of lighting between frames that these features remove, if any."""
        return None

    @property
    def pixel_bytes(self) -> int:
        """The memory that these features need per pixel, beyond what their preset allows for."""
        return 0

    def zoomed(self, factor: float) -> Self:
        """Return the features for pixels that are finer by this factor, or raise a `ValueError` with the reason.

        Features of the pixels' own values are the same at any size.
        """
        return self

    @abstractmethod
    def transform(self, image: Image, settings: Settings) -> Any:
        """Return the sites of an image, or of a region of one, with their features."""

    def maps(self, image: Image, settings: Settings) -> dict[str, np.ndarray]:
        """Return image-shaped float32 maps of the features for users to look at, by name. Plain channels have none."""
        return {}

    def halo(self, couplings: tuple[float, ...], n_sites: np.ndarray) -> np.ndarray:
        """Return the overlap in pixels that tiles need per axis, to have true features `n_sites` beyond a tile."""
        raise ValueError(f"The features {self.name} cannot be computed in tiles.")
