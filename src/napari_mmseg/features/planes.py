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
    slack: np.ndarray | int = 0  # as for `Bank.features_within`

    @property
    def cropped(self) -> np.ndarray:
        return self.values[self.core]

    def blurred(self, sigmas: np.ndarray) -> np.ndarray:
        """Return a Gaussian blur of the core."""
        return gaussian(self.values, sigmas, self.core, self.threads)

    def filtered(self, function: Filter, sizes: np.ndarray, margins: np.ndarray) -> "PaddedPlane":
        """Filter the core and these margins around it, as far as the plane has them."""
        wide = widened(self.core, beyond_slack(margins, self.slack), self.values.shape)
        return self._replace(values=function(self.values, sizes, wide, self.threads), core=relative(self.core, wide))

    def trimmed(self, margins: np.ndarray) -> "PaddedPlane":
        wide = widened(self.core, margins, self.values.shape)
        return self._replace(values=self.values[wide], core=relative(self.core, wide))

    def with_values(self, values: np.ndarray) -> "PaddedPlane":
        return self._replace(values=values)


def beyond_slack(margins: np.ndarray, slack: np.ndarray | int) -> np.ndarray:
    """Return what a blur's margins add to those of the smoothing that follows it. Successive blurs add variances."""
    return np.ceil(np.hypot(margins, slack)).astype(int) - slack
