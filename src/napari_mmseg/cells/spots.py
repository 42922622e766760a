"""Bright spots in one frame.

A spot is a peak of the blurred image that rises above a circle around it. A difference of Gaussians would also
respond along the edge of every bright nucleus, where there is no peak.
"""

import math

import numpy as np
import scipy

from napari_mmseg.analysis.blurs import blurred_within
from napari_mmseg.cells.steps import Spots
from napari_mmseg.kernels.boxes import box_maximum
from napari_mmseg.kernels.separable import gaussian

_BLUR = 0.25  # the standard deviation of the blur, in diameters
_NOISES = 6  # Without a given contrast, a spot rises by this many standard deviations of the blurred noise,
_OF_DIFFUSE = 0.15  # and by this share of the stain around it, which is never perfectly even.
_MOST_AROUND = 48  # the pixels that stand for the surroundings of a peak
_WIDEST = {2: 100, 3: 24}  # pixels, by the number of axes


def find_spots(
    channel: np.ndarray, parents: np.ndarray, inside: np.ndarray, steps: np.ndarray, step: Spots
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the spots as a label image, numbered from 1, and the parent and the contrast of each."""
    widths = step.diameter / steps
    if not 0.999 <= widths.max() <= _WIDEST[len(steps)]:
        raise ValueError(
            f"The diameter of “{step.name}” is {widths.max():.3g} pixels here, and must be from 1 to "
            f"{_WIDEST[len(steps)]} pixels."
        )
    is_usable = inside & np.isfinite(channel)
    values, parents = np.where(is_usable, channel, 0).astype(np.float32), parents * is_usable
    smooth = np.where(is_usable, blurred_within(values, is_usable, _BLUR * widths), -np.inf)
    peaks = _peaks(smooth, parents, np.maximum(widths / 2, 1).astype(int))
    owners, ball = parents[*peaks], _ball(np.maximum(widths, 2 * widths / widths.max()))
    around = _level_around(smooth, parents, peaks, ball)
    contrasts = smooth[*peaks] - around
    least: float | np.ndarray | None = step.min_contrast
    if least is None:
        diffuse = around - np.quantile(smooth[is_usable][::7], 0.01) if len(owners) else 0
        least = np.maximum(_NOISES * _blurred_noise(values, parents, owners, _BLUR * widths), _OF_DIFFUSE * diffuse)
        # A single count in a dark image is no spot, and neither is the rounding error of a flat one.
        least = np.maximum(least, 1 if channel.dtype.kind in "iu" else 1e-5 * np.abs(around))
    is_spot = (contrasts >= least) & (contrasts > 0)
    peaks, contrasts = peaks[:, is_spot], contrasts[is_spot]
    return _drawn(smooth, parents, peaks, contrasts, ball), owners[is_spot], contrasts.astype(float)


def _peaks(smooth: np.ndarray, parents: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return the (axes, peaks) pixels within the parents that are the highest nearby. A flat top counts once."""
    is_peak = (smooth == box_maximum(smooth, radii)) & (parents > 0)
    tops = scipy.ndimage.label(is_peak, np.ones((3,) * smooth.ndim))[0][is_peak]
    return np.array(np.nonzero(is_peak))[:, np.unique(tops, return_index=True)[1]]


def _ball(radii: np.ndarray) -> np.ndarray:
    """Return the (offsets, axes) pixels of an ellipse or ellipsoid, from its centre outwards."""
    reach = (radii + 1e-6).astype(int)
    offsets = np.indices(2 * reach + 1).reshape(len(radii), -1).T - reach
    distances = np.linalg.norm(offsets / radii, axis=1).round(6)
    order = np.argsort(distances, kind="stable")
    return offsets[order[distances[order] <= 1]]


def _shifted(peaks: np.ndarray, offset: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    return tuple((at + by).clip(0, size - 1) for at, by, size in zip(peaks, offset, shape, strict=True))


def _level_around(smooth: np.ndarray, parents: np.ndarray, peaks: np.ndarray, ball: np.ndarray) -> np.ndarray:
    """Return the median on the rim of a ball around each peak, from the pixels of its parent if any lie there."""
    rim = ball[-max(len(ball) // 4, 8) :]
    rim = rim[np.random.default_rng(0).permutation(len(rim))[:_MOST_AROUND]]
    pixels = [_shifted(peaks, offset, smooth.shape) for offset in rim]
    levels = np.array([smooth[each] for each in pixels])
    is_own = np.array([parents[each] for each in pixels]) == parents[*peaks]
    is_used = np.where(is_own.any(axis=0), is_own, np.isfinite(levels))
    ordered = np.sort(np.where(is_used, levels, np.inf), axis=0)
    return ordered[is_used.sum(axis=0) // 2, np.arange(peaks.shape[1])]


def _blurred_noise(values: np.ndarray, parents: np.ndarray, owners: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Return the noise that the blur leaves in each of these parents. Bright parents have more shot noise."""
    if not len(owners):
        return np.zeros(0)
    fine, is_parent = 0.7 * sigmas / sigmas.max(), parents > 0
    detail = np.abs(values - gaussian(values, fine))[is_parent]
    numbers = parents[is_parent].astype(np.intp)
    counts = np.bincount(numbers).clip(1)
    means = np.bincount(numbers, detail) / counts
    means = np.bincount(numbers, np.minimum(detail, 4 * means[numbers])) / counts  # Bright spots count for little.
    impulse = np.pad(np.ones((1,) * values.ndim, np.float32), [(math.ceil(4 * sigma) + 3,) * 2 for sigma in sigmas])
    gain = np.linalg.norm(gaussian(impulse, sigmas)) / np.linalg.norm(impulse - gaussian(impulse, fine))
    return math.sqrt(math.pi / 2) * gain * means[owners]


def _drawn(
    smooth: np.ndarray, parents: np.ndarray, peaks: np.ndarray, contrasts: np.ndarray, ball: np.ndarray
) -> np.ndarray:
    """Grow each spot downhill from its peak, within its parent, until it has lost half of its contrast."""
    spots, numbers = np.zeros(smooth.shape, np.uint32), np.arange(1, len(contrasts) + 1)
    spots[*peaks] = numbers
    owners, lowest = parents[*peaks], smooth[*peaks] - contrasts / 2
    for offset in ball[1:]:
        inward = np.rint(offset * (1 - 1 / np.abs(offset).max())).astype(int)
        here, before = _shifted(peaks, offset, smooth.shape), _shifted(peaks, inward, smooth.shape)
        levels = smooth[here]
        joins = (spots[before] == numbers) & (spots[here] == 0) & (parents[here] == owners)
        joins &= (lowest <= levels) & (levels <= smooth[before])
        spots[tuple(at[joins] for at in here)] = numbers[joins]
    return spots
