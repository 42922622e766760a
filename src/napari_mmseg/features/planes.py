"""A plane of values with a margin around the region whose features are wanted.

Each filter is given only the margin that the filters after it need. A tile's wide halo then costs little, because just
the few widest filters ever see it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_mmseg.core.regions import Region, relative, widened
from napari_mmseg.kernels.separable import gaussian

Filter = Callable[[np.ndarray, np.ndarray, Region, int | None], np.ndarray]  # one of `kernels.separable`


class PaddedPlane(NamedTuple):
    values: np.ndarray
    core: Region  # the wanted part of `values`
    threads: int | None

    @property
    def cropped(self) -> np.ndarray:
        return self.values[self.core]

    def blurred(self, sigmas: np.ndarray) -> np.ndarray:
        """Return a Gaussian blur of the core."""
        return gaussian(self.values, sigmas, self.core, self.threads)

    def filtered(self, function: Filter, sizes: np.ndarray, margins: np.ndarray) -> "PaddedPlane":
        """Filter the core and these margins around it, as far as the plane has them."""
        wide = widened(self.core, margins, self.values.shape)
        return PaddedPlane(function(self.values, sizes, wide, self.threads), relative(self.core, wide), self.threads)

    def trimmed(self, margins: np.ndarray) -> "PaddedPlane":
        wide = widened(self.core, margins, self.values.shape)
        return PaddedPlane(self.values[wide], relative(self.core, wide), self.threads)

    def with_values(self, values: np.ndarray) -> "PaddedPlane":
        return self._replace(values=values)
