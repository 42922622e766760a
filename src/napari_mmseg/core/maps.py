"""The image-shaped maps of a fit. J components."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.kernels.tally import tally


class Maps(ABC):
    """They are per component, in the method's own order. None is a map that the method's model lacks."""

    intensities: np.ndarray | None = None  # (J,) each component's mean, where it is known without the labels

    @abstractmethod
    def compute_components(self) -> np.ndarray:
        """uint8: each pixel's component, from 1; 0 outside."""

    @cached_property
    def components(self) -> np.ndarray:
        return self.compute_components()

    def posterior(self) -> np.ndarray | None:
        """⟨z⟩ as (J, *shape) float32, 0 outside."""
        return None

    def local_weights(self) -> np.ndarray | None:
        """π as (J, *shape) float32, 0 outside."""
        return None

    def edge_strength(self) -> np.ndarray | None:
        """float32 from 0 to 1."""
        return None

    def totals(self, image: Image, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The size and the summed intensity of each of `count` components, which order the classes."""
        if self.intensities is not None:
            return np.ones(count), self.intensities
        if "_totals" not in vars(self):
            self._totals = tally(self.components, image.intensity, count + 1)
        return self._totals[0][1:], self._totals[1][1:]

    def sketch(self) -> tuple["Maps", tuple[int, ...] | int]:
        """Maps that are quick to draw, and how many pixels each of their sites spans per axis."""
        return self, 1

    def copy(self) -> "Maps":
        """Maps that outlive the iteration. A method that reuses its buffers overrides this."""
        return self

    @property
    def nbytes(self) -> int:
        """The memory that a copy holds, beside what all states of the run share."""
        return self.components.nbytes if "components" in vars(self) else 0


@dataclass(eq=False)
class LabelMaps(Maps):
    """Labels with no model of how sure they are."""

    labels: np.ndarray  # uint8, from 1; 0 outside

    def compute_components(self) -> np.ndarray:
        return self.labels
