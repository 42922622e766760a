"""A suggestion that divides an image by hue."""

import numpy as np

from napari_mmseg.features.cues import FINE, Cue, Neighbourhoods
from napari_mmseg.kernels.separable import TRUNCATE
from napari_mmseg.methods.cues import FilterMethod, suggestion

_DIMMEST = 0.02  # of white. It is added to every band, since the hue of a darker pixel is mostly noise.


def _hues(levels: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    """Return each band's share of the light."""
    bands = np.array([near.blur(level, FINE) for level in levels]) + np.float32(_DIMMEST)
    return list(bands / bands.sum(axis=0))


COLOUR = suggestion(
    name="colour",
    description="Two hues, whatever their brightness.",
    method=FilterMethod(Cue("hues", _hues, reach=TRUNCATE * FINE), count=2),
    rank=4,
    least_channels=2,
)
