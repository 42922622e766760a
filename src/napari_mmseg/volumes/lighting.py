"""The image under even light, which is how the classes were found."""

from typing import Any

import numpy as np

from napari_mmseg.analysis.painting import unpainted
from napari_mmseg.core.image import Image
from napari_mmseg.core.regions import Region
from napari_mmseg.core.state import State
from napari_mmseg.corrections.base import Correction, corrected
from napari_mmseg.features.values import Values
from napari_mmseg.learning.pixel_classifier import PixelClassifier
from napari_mmseg.volumes.blocks import Blocks


def remove_shading(state: State) -> Any:
    """Return the image without the uneven light that the fit found, such as the cupping of a CT scan.

    The frames of a time-lapse are also brought under one light, if the fit did that. If it found the light even, the
    values are those of the image. Pixels outside the mask keep their values.

    Parameters
    ----------
    state : State
        The result, in memory or in tiles.

    Returns
    -------
    array of float32
        The channels that were segmented, in the image's own units. If there are several, they are the first axis. It
        is a dask array for a result in tiles.

    Examples
    --------
    >>> even = remove_shading(segment(image))
    """
    even = EvenLight(state)
    maps = even.blocks.maps(even.read, state.image.n_channels)
    return maps[0] if len(maps) == 1 else maps


def lighting_of(state: State) -> tuple[Correction, ...]:
    """Return the corrections of shading and flicker that a result was made with. A taught model has its base's."""
    features = unpainted(state).fitted.features
    while isinstance(features, PixelClassifier):
        features = features.base_model.features
    return tuple(each for each in features.corrections if each.is_lighting) if isinstance(features, Values) else ()


class EvenLight:
    """Reads regions of a result's image with its lighting corrected."""

    def __init__(self, state: State) -> None:
        self.blocks = Blocks(state, 12 + 16 * state.image.n_channels)
        self._lighting = lighting_of(state)

    def read(self, region: Region) -> np.ndarray:
        """Return (channels, *shape) float32 values in the units of the file."""
        return self.values(region).astype(np.float32, copy=False)

    def values(self, region: Region) -> np.ndarray:
        """As `read`, but values that need no correction keep their type."""
        image: Image = self.blocks.image(region)
        values = corrected(image, self._lighting).channels
        if self._lighting:
            # The field is a polynomial that was fitted inside the mask, and means nothing beyond it.
            np.copyto(values, image.channels, where=~image.inside)
        return values if (image.gain, image.offset) == (1, 0) else values * image.gain + image.offset
