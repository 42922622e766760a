"""A small picture of a result."""

import numpy as np

from napari_mmseg.core.regions import Region
from napari_mmseg.core.state import State
from napari_mmseg.files.tiff_write import rgb_of
from napari_mmseg.sites.sample import block_sums

_OPACITY = 0.6
_SHOWN_QUANTILES = (0.005, 0.995)


def thumbnail(state: State, region: Region, side: int) -> np.ndarray:
    """(height, width, 3) uint8, at most `side` along each: the classes' colours over a region of the image in grey.

    Of a region with more than two axes, it shows the middle plane across the two longest. Small pixels are averaged,
    so that thin lines stay in sight.
    """
    lengths = [part.stop - part.start for part in region]
    shown = np.argsort(lengths, kind="stable")[-2:]
    plane = tuple(part if axis in shown else (part.start + part.stop) // 2 for axis, part in enumerate(region))
    labels, values = state.labels[plane], state.image.intensity[plane].astype(np.float64)
    inside = labels > 0
    low, high = np.quantile(values[inside], _SHOWN_QUANTILES) if inside.any() else (0, 1)
    grey = np.clip((np.where(inside, values, low) - low) / (high - low or 1), 0, 1)
    colours = rgb_of(["#000000", *state.model.colours]).T.astype(np.float32)
    block = (-(-max(labels.shape) // side),) * 2
    sums = _OPACITY * block_sums(colours[:, labels], block) + (1 - _OPACITY) * 255 * block_sums(grey, block)
    return np.moveaxis(sums / block_sums(np.ones(labels.shape, bool), block), 0, -1).round().astype(np.uint8)
