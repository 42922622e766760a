"""Turn any image's channels into the red, green and blue that SAM was trained on."""

import numpy as np

from napari_mmseg.core.image import at, sample_sites
from napari_mmseg.core.projection import oriented

# This share of the values is clipped at each end, so that a few hot pixels do not darken the picture.
_CLIPPED = 0.001


def as_picture(channels: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return (C, Y, X) channels as a (3, Y, X) picture between 0 and 1, with the median where `usable` is false."""
    sample = at(channels, sample_sites(usable, seed=0)).astype(np.float64)
    planes = np.where(usable, channels, np.median(sample, axis=1)[:, None, None])
    if len(planes) > 3:
        axes = oriented(np.linalg.eigh(np.cov(sample, bias=True))[1].T[::-1][:3])
        planes, sample = np.tensordot(axes, planes, 1), axes @ sample
    # Red, green and blue share one range, which keeps their hues.
    axis = None if len(channels) == 3 else 1
    black, white = np.quantile(sample, [_CLIPPED, 1 - _CLIPPED], axis=axis).reshape(2, -1, 1, 1)
    # On a flat background, objects that are rarer than the clipped share are all that there is to see.
    least, greatest = (extreme(planes, axis=axis and (1, 2), keepdims=True) for extreme in (np.min, np.max))
    black, white = np.where(white > black, (black, white), (least, greatest))
    picture = np.clip((planes - black) / np.where(white > black, white - black, 1), 0, 1).astype(np.float32)
    return picture[np.arange(3) % len(picture)]
