"""Tell the interior of a class from its border zone, where a pixel's value is a blend of two classes."""

import numpy as np

from napari_mmseg.kernels.separable import dilation, erosion

# The border zone extends this many pixels from another class, measured along the finest axis.
BORDER_WIDTH = 3


def interior_mask(labels: np.ndarray, couplings: tuple[float, ...]) -> np.ndarray:
    """Return True at the pixels that have no other label within `BORDER_WIDTH`."""
    values = labels.astype(np.float32)
    radii = np.round(BORDER_WIDTH * np.array(couplings)).astype(int)
    return dilation(values, radii) == erosion(values, radii)
