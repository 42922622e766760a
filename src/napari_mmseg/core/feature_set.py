"""What every feature set offers. The sets themselves are in `features`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.settings import Settings


class ShadingField(Protocol):
    """Uneven lighting across an image. `corrections.shading` implements it."""

    def brightness(self, positions: Sequence[np.ndarray]) -> np.ndarray:
        """Return the strength of the light at the pixels with these `Raster.positions`."""


class FrameExposures(Protocol):
    """Changes of lighting between the frames of a time-lapse. `corrections.flicker` implements it."""

    def removed(self, channels: np.ndarray, frames: np.ndarray | None) -> np.ndarray:
        """Return the channels as they would be under the light of the first frame."""


@dataclass(frozen=True, eq=False)
class FeatureSet(ABC):
    """Turns an image into features on sites. A class method `fit` makes one from a sample.

    A saved model holds its name and its fields, and is checked against their annotations when it is loaded.
    """

    name: ClassVar[str]

    @property
    def shading(self) -> ShadingField | None:
        """The uneven lighting that these features remove, if any."""
        return None

    @property
    def flicker(self) -> FrameExposures | None:
        """The changes of lighting between frames that these features remove, if any."""
        return None

    @property
    def pixel_bytes(self) -> int:
        """The memory that it needs per pixel, beyond what its preset allows for."""
        return 0

    @abstractmethod
    def transform(self, image: Image, settings: Settings) -> Any:
        """The sites of an image, or of a region of one, with their features."""

    def maps(self, image: Image, settings: Settings) -> dict[str, np.ndarray]:
        """Image-shaped float32 maps to look at, by name; 0 outside. Channels that are fitted as they are have none."""
        return {}

    def halo(self, couplings: tuple[float, ...], n_sites: np.ndarray) -> np.ndarray:
        """Per axis, the pixels around a region that decide the features of it and of `n_sites` sites beyond it."""
        raise ValueError(f"The features {self.name} cannot be computed in tiles.")
