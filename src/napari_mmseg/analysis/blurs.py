"""The blurs that outlines and cuts are made with. They work on the last axes, so also on a stack of windows."""

import numpy as np

from napari_mmseg.kernels.boxes import box_mean
from napari_mmseg.kernels.separable import TRUNCATE, gaussian

_WIDEST_GAUSSIAN = 6  # pixels. Beyond this standard deviation, three box filters are quicker.
# No filter at full resolution looks further than this many pixels, by the number of axes, so that halos stay thin.
FURTHEST = {2: 384, 3: 32}


def blurred(values: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Return a float32 Gaussian blur. A wide one is made of three box filters, whose cost does not grow with it."""
    is_wide = sigmas > _WIDEST_GAUSSIAN
    values = gaussian(values.astype(np.float32, copy=False), np.pad(sigmas * ~is_wide, (values.ndim - len(sigmas), 0)))
    for radii in _box_radii(sigmas * is_wide):
        values = box_mean(values, radii)
    return values


def blurred_within(values: np.ndarray, region: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    means = blurred(values * region, sigmas)
    means /= np.maximum(blurred(region, sigmas), 1e-6)
    return means


def reach_of(sigmas: np.ndarray) -> np.ndarray:
    """Return how many pixels away a blur looks along each axis."""
    return np.where(sigmas > _WIDEST_GAUSSIAN, sum(_box_radii(sigmas)), (TRUNCATE * sigmas + 0.5).astype(int))


def limited(sigma: float, steps: np.ndarray) -> np.ndarray:
    """Return a blur's width in the pixels of each axis, narrowed if it would look further than `FURTHEST`."""
    return min(sigma, FURTHEST[len(steps)] / TRUNCATE) / steps


def spread(values: np.ndarray) -> float:
    """Return a standard deviation that outliers do not raise."""
    return 1.48 * float(np.median(np.abs(values - np.median(values))))


def _box_radii(sigmas: np.ndarray) -> list[np.ndarray]:
    variances, boxes = sigmas**2, []
    for n_left in (3, 2, 1):
        boxes.append(np.rint((np.sqrt(12 * variances.clip(0) / n_left + 1) - 1) / 2).astype(int))
        variances = variances - boxes[-1] * (boxes[-1] + 1) / 3
    return boxes
