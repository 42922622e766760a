"""Colour deconvolution of brightfield images, after Ruifrok and Johnston (2001)."""

from typing import Literal

import numpy as np
import skimage
from numpy.typing import ArrayLike

Stains = Literal["H&E", "H-DAB"]

STAIN_NAMES: dict[Stains, tuple[str, str]] = {"H&E": ("haematoxylin", "eosin"), "H-DAB": ("haematoxylin", "DAB")}
_ROWS = {"haematoxylin": 0, "eosin": 1, "DAB": 2}  # of scikit-image's matrix of stain colours
_DARKEST = 1 / 255  # of white. It keeps the density of a black pixel finite.


def separate_stains(image: ArrayLike, stains: Stains, channel_axis: int = -1) -> np.ndarray:
    """Return the optical density of each of two stains, from their standard colours.

    Parameters
    ----------
    image : array_like
        A brightfield image in red, green and blue. White is 255 for 8 bits. For other types it is the first of 1, 255,
        4095, 16383 and 65535 that suits the values.
    stains : "H&E" or "H-DAB"
        Haematoxylin with eosin, or haematoxylin with DAB.
    channel_axis : int
        The axis of the colours.

    Returns
    -------
    numpy.ndarray
        A float32 array in which that axis holds haematoxylin and then the other stain. Noise and colours that are
        unlike both stains can make a density negative.

    Raises
    ------
    ValueError
        If the image does not have three channels, or the stains are unknown.

    Examples
    --------
    >>> dab = separate_stains(rgb, "H-DAB")[..., 1]
    """
    colours = np.moveaxis(np.asarray(image), channel_axis, 0)
    if stains not in STAIN_NAMES:
        raise ValueError(f"The stains must be {' or '.join(STAIN_NAMES)}, not {stains}.")
    if len(colours) != 3:
        raise ValueError(f"Stains are separated in red, green and blue, not in {len(colours)} channels.")
    vectors = skimage.color.rgb_from_hed[[_ROWS[name] for name in STAIN_NAMES[stains]]]
    unmixing = np.linalg.pinv(vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).T.astype(np.float32)
    densities = -np.log10(np.maximum(colours.astype(np.float32) / _white_of(colours), _DARKEST))
    return np.moveaxis(np.einsum("sc,c...->s...", unmixing, densities), 0, channel_axis)


def _white_of(colours: np.ndarray) -> float:
    if colours.dtype == np.uint8:
        return 255
    brightest = float(colours.max(initial=0, where=np.isfinite(colours)))
    # Resampling can overshoot white a little, which must not change the scale.
    slack = 1.5 if colours.dtype.kind == "f" else 1
    return next((white for white in (1, 255, 4095, 16383) if brightest <= slack * white), 65535)
