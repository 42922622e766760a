"""A class drawn again object by object, each at its own edge over its own background.

A class has one border for the whole image, which makes bright objects too large and dim ones too small.
Arrays are one frame. `steps` is the pixel size per axis, in units of the finest.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_mmseg.kernels.distances import depth_in

_CLEAR = 10  # the ratio of contrast to noise to which the image is blurred
_BLURS = (0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 5.6)
_DIMMEST = 0.25  # of the class's typical contrast
_EDGE_WIDTHS = 2  # An edge is placed by the brightness within this many widths of it, and not by a neighbour's.
_SURE = 6  # standard deviations of the background
_STRAY_LIGHT = 0.05  # of the background, which keeps the optical density of black finite
# A blurred object is steepest a little inside its outline, since it is also thickest in the middle.
_EDGE = 0.9
_WIDEST_GAUSSIAN = 6  # pixels. Beyond this standard deviation, three box filters are quicker.


@dataclass(frozen=True, eq=False)
class Outlines:
    region: np.ndarray
    contrast: np.ndarray  # over the background, which is 0; the class's typical pixel is 1
    radius: float  # of a typical object, in pixels
    is_class: np.ndarray  # the class, with the brighter cores that it encloses


def as_labelled(region: np.ndarray, channels: np.ndarray, inside: np.ndarray, steps: np.ndarray) -> Outlines:
    """The class as it is. Where it hardly differs in brightness, its grain is not taken for contrast."""
    radius, contrast, around = _radius(region, steps), np.ones(region.shape, np.float32), inside & ~region
    if around.any():
        signal = _signal(channels, inside, region, around)
        grain = (signal - blurred_within(signal, region, max(1, radius / 5) / steps))[region].var()
        contrast += (signal - 1) / max(1, 9 * grain)
    return Outlines(region, contrast, radius, region)


def redrawn(labels: np.ndarray, label: int, channels: np.ndarray, steps: np.ndarray) -> Outlines | None:
    """None if brightness or colour does not set the class apart from the commonest other one."""
    inside, is_class, counts = labels > 0, labels == label, np.bincount(labels.ravel())
    counts[[0, label]] = 0
    if not counts.any():
        return None
    is_background = labels == counts.argmax()
    signal = _signal(channels, inside, is_class, is_background)
    levels = {other: np.median(signal[labels == other]) for other in np.flatnonzero(counts)}
    minor = [other for other, level in levels.items() if level > 1 and counts[other] < is_class.sum() / 2]
    for other in minor:
        is_class = is_class | enclosed(labels == other, labels == label)
    # Any class between this and the background is a thing of its own.
    usable = is_class | np.isin(labels, [other for other, level in levels.items() if level < _DIMMEST])
    clarity, blur, smooth = _denoised(signal * usable, is_class, is_background, steps)
    if clarity < _CLEAR / 3:
        return None
    density = blurred(is_class.astype(np.float32), blur / steps)  # a noisy class is full of holes
    radius = _radius(density > np.median(density[is_class]) / 2, steps)
    contrast = smooth - _background(smooth, is_class, usable, radius, steps)
    if (typical := np.median(contrast[is_class])) <= 0:
        return None
    contrast /= typical
    slopes = np.sum([np.square(np.gradient(contrast, step, axis=axis)) for axis, step in enumerate(steps)], axis=0)
    steepness = np.sqrt(
        np.median(slopes[is_class & ~ndimage.binary_erosion(is_class)])
    )  # It is 1 over an edge's width.
    reach = min(radius, _EDGE_WIDTHS / max(steepness, 1e-6))
    body = blurred(contrast, reach / 4 / steps)
    least = min(max(_DIMMEST, _SURE * spread(body[is_background])), 1)
    peak = ndimage.uniform_filter(ndimage.maximum_filter(body, _odd(1.6 * reach / steps)), _odd(reach / steps))
    height = contrast / np.maximum(peak, 1.3 * least)
    on_slope = usable & (peak > 1.3 * least) & (np.abs(height - 0.5) < 0.35)
    weights = slopes[on_slope] / np.square(peak[on_slope])
    edge = _EDGE * np.average(height[on_slope], weights=weights) if weights.any() else 0.5
    region = _without_pits(height > edge, contrast, is_class, radius**labels.ndim / steps.prod()) & usable
    if region[is_class].mean() < 0.5:
        return None
    return Outlines(region, contrast, radius, is_class)


def blurred(values: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Return a Gaussian blur. A wide one is made of three box filters, whose cost does not grow with their width."""
    for axis, sigma in enumerate(sigmas):
        if sigma <= _WIDEST_GAUSSIAN:
            values = ndimage.gaussian_filter1d(values, sigma, axis)
            continue
        variance = sigma**2
        for n_left in (3, 2, 1):
            width = 2 * round((np.sqrt(12 * variance / n_left + 1) - 1) / 2) + 1
            values, variance = ndimage.uniform_filter1d(values, width, axis), variance - (width**2 - 1) / 12
    return values


def blurred_within(values: np.ndarray, region: np.ndarray, blur: np.ndarray) -> np.ndarray:
    weights = blurred(region.astype(np.float32), blur)
    return blurred(values * region, blur) / np.maximum(weights, 1e-6)


def _signal(channels: np.ndarray, inside: np.ndarray, region: np.ndarray, around: np.ndarray) -> np.ndarray:
    """The channels along the line from the background, at 0, to the class, at 1.

    What is darker than its background absorbs light, and is taken as optical density.
    """
    high, low = (np.median(channels[:, where], axis=1).astype(np.float64) for where in (region, around))
    absorbs = high.sum() < low.sum() and low.min() > 0 and channels[:, inside].min() >= 0
    stray = _STRAY_LIGHT * low.mean()

    def scaled(values: np.ndarray) -> np.ndarray:
        return np.log(values + stray) if absorbs else values

    way, signal = scaled(high) - scaled(low), np.zeros(region.shape, np.float32)
    for plane, zero, weight in zip(channels, scaled(low), way / (way @ way or 1), strict=True):
        signal[inside] += weight * (scaled(plane[inside]) - zero)
    return signal


def enclosed(pieces: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Those of the pieces that border mostly on the region."""
    if not pieces.any():
        return pieces
    numbers, count = ndimage.label(pieces)
    near = ndimage.maximum_filter(numbers, 3)[~pieces]
    return pieces & (np.bincount(near, np.where(region[~pieces], 1, -1), count + 1) > 0)[numbers]


def _denoised(
    signal: np.ndarray, region: np.ndarray, around: np.ndarray, steps: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """The ratio of contrast to noise, the blur's width and the result: the first that is clear, or the best."""
    best = -np.inf, 0.0, signal
    for blur in _BLURS:
        smooth = blurred(signal, blur / steps)
        noise = 1.5 * spread((smooth - blurred(smooth, 2 * blur / steps))[around])
        clarity = float(np.median(smooth[region]) - np.median(smooth[around])) / max(noise, 1e-6)
        best = max(best, (clarity, blur, smooth), key=lambda tried: tried[0])
        if clarity > _CLEAR:
            break
    return best


def _radius(region: np.ndarray, steps: np.ndarray) -> float:
    """Of the largest ball in the piece that holds the median pixel. Pinholes are ignored."""
    holes, _ = ndimage.label(~region)
    solid = region | (np.bincount(holes.ravel()) <= 5**region.ndim)[holes]
    if solid.all() or not region.any():
        return 1.0
    pieces, count = ndimage.label(solid)
    deepest = np.zeros(count + 1)
    np.maximum.at(deepest, pieces[solid], depth_in(solid, steps)[solid])
    return float(np.median(deepest[pieces[solid]]))


def _background(
    smooth: np.ndarray, region: np.ndarray, usable: np.ndarray, radius: float, steps: np.ndarray
) -> np.ndarray:
    """An opening three objects wide. Within a wider clump, it is no higher than the usual background."""
    size, around = _odd(6 * radius / steps), usable & ~region
    clear = usable & ~ndimage.maximum_filter(region, _odd(radius / steps))
    level = ndimage.uniform_filter(ndimage.grey_opening(blurred(smooth, radius / 3 / steps), size), size // 2 | 1)
    level += np.median((smooth - level)[clear if clear.any() else around])
    is_crowded = ndimage.uniform_filter(clear.astype(np.float32), size) < 0.2
    return np.where(is_crowded, np.minimum(level, np.median(smooth[around])), level)


def _without_pits(region: np.ndarray, contrast: np.ndarray, is_class: np.ndarray, most: float) -> np.ndarray:
    """Fill the holes that are dim parts of an object. The gap between three objects falls to the background, and stays.

    A hole with `most` pixels or more must also lie in the class, as the dim ring around a bright core does.
    """
    holes = ndimage.label(~region)[0]
    sizes = np.bincount(holes.ravel())
    is_dim = np.bincount(holes.ravel(), contrast.ravel()) > 0.15 * sizes
    is_part = (sizes < most) | (np.bincount(holes.ravel(), is_class.ravel()) > 0.9 * sizes)
    return region | ((sizes <= 3**region.ndim) | (is_dim & is_part))[holes]


def spread(values: np.ndarray) -> float:
    """A standard deviation that outliers do not raise."""
    return 1.48 * float(np.median(np.abs(values - np.median(values))))


def _odd(sizes: np.ndarray) -> np.ndarray:
    return sizes.astype(int) | 1
