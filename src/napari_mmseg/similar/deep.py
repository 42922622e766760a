"""Outline objects again with SAM."""

import numpy as np

from napari_mmseg.core.image import Image


def outlined_again(image: Image, probability: np.ndarray, objects: np.ndarray, size: float) -> np.ndarray:
    """Return better objects, as a label image whose numbers may have gaps.

    `probability` is that of the objects' class, and `objects` were found in that class without SAM. They include small
    pieces, which the caller drops afterwards. `size` is the median count of pixels of the examples.
    """
    raise NotImplementedError
