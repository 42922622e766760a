"""What was done in the window, in the form that a batch repeats."""

import numpy as np

from napari_mmseg.gui.geometry import full_data
from napari_mmseg.gui.source import Source


def drawn_mask(source: Source) -> np.ndarray | None:
    """That of the mask layer, without the image's own transparency, which each file of a batch has for itself."""
    has_alpha = source.layer.rgb and full_data(source.layer).shape[-1] == 4
    if len(source.masks) == has_alpha:
        return None
    if source.is_part:
        raise ValueError("This is a masked preview. Run on the whole image first, so that its mask is whole.")
    return np.broadcast_to(np.asarray(source.on_labels(source.masks[0]())) != 0, source.shape)
