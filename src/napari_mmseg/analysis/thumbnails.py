"""A small picture of a result."""

import numpy as np

from napari_mmseg.core.regions import Region
from napari_mmseg.core.sites.sample import block_sums
from napari_mmseg.core.state import State
from napari_mmseg.files.tiff_write import rgb_of

_OPACITY = 0.6
_SHOWN_QUANTILES = (0.005, 0.995)


def thumbnail(state: State, region: Region, side: int) -> np.ndarray:
    """(height, width, 3) uint8, at most `side` along each: the classes' colours over a region of the image in grey.

    Of a region with more than two axes, it shows the middle plane across the two longest. Where classes share a
    pixel, each counts by the root of its share, so that thin lines stay in sight.
    """
    lengths = [part.stop - part.start for part in region]
    shown = np.argsort(lengths, kind="stable")[-2:]
    plane = tuple(part if axis in shown else (part.start + part.stop) // 2 for axis, part in enumerate(region))
    labels, values = state.labels[plane], state.image.intensity[plane].astype(np.float64)
    inside = labels > 0
    low, high = np.quantile(values[inside], _SHOWN_QUANTILES) if inside.any() else (0, 1)
    grey = np.clip((np.where(inside, values, low) - low) / (high - low or 1), 0, 1)
    block = (-(-max(labels.shape) // side),) * 2
    counts = np.stack([block_sums(labels == label, block) for label in range(state.n_classes + 1)], axis=-1)
    weights = np.sqrt(counts) / np.sqrt(counts).sum(axis=-1, keepdims=True)
    colours, shades = weights @ rgb_of(["#000000", *state.model.colours]), block_sums(grey, block) / counts.sum(axis=-1)
    return (_OPACITY * colours + (1 - _OPACITY) * 255 * shades[..., None]).round().astype(np.uint8)
