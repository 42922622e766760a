"""CIELAB colour, and its nearest equivalent for images that do not have three channels."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import scipy
import skimage

from napari_mmseg.core.image import Image, sample_sites

_MAX_BANDS = 8
_CLIPPED = 0.001  # of the pixels at each end, so that a hot pixel does not darken the rest
_STEPS = 4095
# No 8-bit value lies this far from a step, so the rounding error of a float copy cannot change its level.
_ROUND_UP = 0.501
_GREYS = np.linspace(0, 1, 256)


@dataclass(frozen=True, eq=False)
class Exposure:
    """The values that count as black and white, per band. They come from the pixels, never from the dtype."""

    black: Annotated[np.ndarray, "B"]
    white: Annotated[np.ndarray, "B"]

    @classmethod
    def of_image(cls, image: Image, keeps_hues: bool = True) -> "Exposure":
        """Take black and white from the image's extreme quantiles. With `keeps_hues`, three bands share one range."""
        sample = np.moveaxis(image.channels, 0, -1)[sample_sites(image.inside, seed=0)].T
        values = np.array([_band(run) for run in _runs(sample)])
        rows = values.reshape(1, -1) if len(values) == 3 and keeps_hues else values
        black, white = np.quantile(rows, [_CLIPPED, 1 - _CLIPPED], axis=1, method="nearest")
        flat = black == white
        black, white = np.where(flat, rows.min(axis=1), black), np.where(flat, rows.max(axis=1), white)
        return cls(np.resize(black, len(values)), np.resize(white, len(values)))

    def levels(self, image: Image) -> np.ndarray:
        """Return the image as (bands, *shape) float32 from 0 for black to 1 for white, and 0 outside the mask."""
        levels = np.zeros((len(self.black), *image.shape), np.float32)
        for level, run, black, white in zip(levels, _runs(image.channels), self.black, self.white, strict=True):
            with np.errstate(invalid="ignore", over="ignore"):  # of the values that are left out or clipped
                values = (_band(run) - black) / ((white - black) or 1)
            steps = np.floor(np.clip(values, 0, 1, out=values) * _STEPS + _ROUND_UP)
            np.divide(steps, _STEPS, out=level, where=image.inside, casting="same_kind")
        return levels


def lab(levels: np.ndarray) -> np.ndarray:
    """Convert (bands, ...) levels to as many planes: the lightness from 0 to 100, then the contrasts between bands.

    Three bands are taken as sRGB, and give L*, a* and b*.
    """
    if len(levels) == 3:
        return np.ascontiguousarray(skimage.color.rgb2lab(levels, channel_axis=0))
    lightness = np.interp(levels, _GREYS, skimage.color.rgb2lab(np.tile(_GREYS, (3, 1)), channel_axis=0)[0])
    contrasts = scipy.linalg.helmert(len(levels), full=True) / np.sqrt(len(levels))
    return np.tensordot(contrasts, lightness, 1).astype(np.float32)


def lab_names(n_planes: int) -> list[str]:
    if n_planes == 3:
        return ["L* lightness", "a* green to red", "b* blue to yellow"]
    return ["L* lightness", *(f"band contrast {number}" for number in range(1, n_planes))]


def _runs(channels: np.ndarray) -> list[np.ndarray]:
    """Group the channels into bands. A band is one channel, or several neighbouring ones in a spectral image."""
    return np.array_split(channels, min(len(channels), _MAX_BANDS))


def _band(run: np.ndarray) -> np.ndarray:
    return run[0].astype(np.float64) if len(run) == 1 else run.mean(axis=0, dtype=np.float64)
