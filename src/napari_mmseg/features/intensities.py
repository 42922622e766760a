"""The simplest feature bank: the colour axes, as they are and under two blurs that only remove noise."""

from collections.abc import Iterator
from typing import Self

from napari_mmseg.core.image import Image
from napari_mmseg.core.settings import Settings
from napari_mmseg.features.bank import SCALES, Bank, Feature, axis_name
from napari_mmseg.kernels.separable import gaussian

_SIGMAS = (0, *SCALES[:2])
# The bank has few features, so each has a high emphasis to keep the regression's penalty from flattening it.
_EMPHASIS = 4.0
# A plane, the weights that fill its mask and the passes of a blur take this many bytes per pixel.
_WORKING_BYTES = 24


class Intensities(Bank):
    """The brightness and the other colour axes, without any feature of shape or texture."""

    name = "intensities"
    description = "is brightness and colour"
    reach = _SIGMAS[-1]
    describes_texture = False

    @classmethod
    def setting_name(cls) -> str:
        """Return the name that users choose. In a saved model, "values" already names another feature set."""
        return "values"

    @property
    def n_features(self) -> int:
        return len(_SIGMAS) * len(self.colours)

    @property
    def pixel_bytes(self) -> int:
        return self.n_features + _WORKING_BYTES

    def zoomed(self, factor: float) -> Self:
        """Keep the blurs as they are, since they only remove the noise of single pixels."""
        return self

    def features(self, image: Image, settings: Settings) -> Iterator[Feature]:
        axis_factors = self.axis_factors(image.couplings)
        for number, plane in enumerate(self.colour_planes(image)):
            for sigma in _SIGMAS:
                blurred = gaussian(plane, sigma * axis_factors)
                yield Feature(f"{axis_name(number)} {sigma:g}", blurred, sigma, _EMPHASIS, is_intensity=True)
