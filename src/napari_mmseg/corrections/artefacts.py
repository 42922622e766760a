"""Pixels that say nothing about the classes: padding and hot pixels."""

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.sites.grid import Grid

_BORDER_SHARE = 0.1  # of the image's border, that a fill value must cover
_FLAT_RADIUS = 2
_GAPS = 0.1  # of the padding or of the rest, whichever is less
_EXTREME_SHARE = 0.05  # no more of the pixels than this can be hot
_LONE_SHARE = 0.1  # of the runs of one value


def find_fill(image: Image) -> np.ndarray | None:
    """(C,) the value of flat areas that fill the border, in an image that is otherwise not flat."""
    planes, inside, axes = image.channels, image.inside, image.spatial_axes
    if not axes:
        return None
    faces = [(..., end, *[slice(None)] * (inside.ndim - 1 - axis)) for axis in axes for end in (0, -1)]
    border = np.concatenate([planes[face][:, inside[face]] for face in faces], axis=1)
    values, counts = np.unique(border[0], return_counts=True)
    if not counts.size or counts.max() < _BORDER_SHARE * counts.sum():
        return None
    fill = np.sort(border[:, border[0] == values[counts.argmax()]], axis=1)[:, counts.max() // 2]
    padding = find_padding(image, fill)
    rest = inside & ~padding
    if not padding.any() or not rest.any() or not _is_noisy(planes, rest, axes[-1]):
        return None
    return fill.astype(np.float64) if _is_convex(rest | ~inside, axes) else None


def find_padding(image: Image, fill: np.ndarray) -> np.ndarray:
    """Image-shaped: the pixels in a run of the (C,) fill value along some axis."""
    filled = image.inside.copy()
    for plane, value in zip(image.channels, fill, strict=True):
        filled &= plane == value
    padding = np.zeros_like(filled)
    for axis in image.spatial_axes:
        padding |= grown(~grown(~filled, (axis,)), (axis,))
    return padding


def find_hot_pixels(grid: Grid, values: np.ndarray) -> np.ndarray:
    """Flat: sites far beyond the range of (P, sites) values, with at most one neighbour that is beyond it too."""
    inside = grid.inside.view(bool)
    some = values[:, np.flatnonzero(inside)[:: 1 + grid.n_sites // 8192]]
    low, high = np.quantile(some, [_EXTREME_SHARE, 1 - _EXTREME_SHARE], axis=1, keepdims=True)
    margin = (high - low) / 2
    beyond = ((values < low - margin) | (values > high + margin)).any(axis=0) & inside
    if not beyond.any():
        return beyond
    outer = ((values < low - margin / 2) | (values > high + margin / 2)).any(axis=0) & inside
    crowd = grid.shaped(outer).astype(np.uint8)
    for axis in grid.axes:
        along = np.moveaxis(crowd, axis, 0)
        before = along.copy()
        along[1:] += before[:-1]
        along[:-1] += before[1:]
    grid.shaped(beyond)[crowd > 2] = False
    return beyond


def is_drawing(grid: Grid, values: np.ndarray) -> bool:
    """Whether (P, sites) values are in flat areas. Noise that was rounded to a few levels leaves many lone sites."""
    n_runs = n_lone = 0
    for linked, stride in zip(grid.links, grid.strides, strict=True):
        sites = grid.subsample(linked[stride:] & linked[:-stride], 1 << 14)
        before, here, after = (values[:, sites + step * stride] for step in range(3))
        starts, ends = (before != here).any(axis=0), (here != after).any(axis=0)
        n_runs, n_lone = n_runs + int(starts.sum()), n_lone + int((starts & ends).sum())
    return n_lone < _LONE_SHARE * n_runs


def grown(mask: np.ndarray, axes: tuple[int, ...], radius: int = _FLAT_RADIUS) -> np.ndarray:
    wider = mask.copy()
    for axis in axes:
        along = np.moveaxis(wider, axis, 0)
        for _ in range(radius):
            along[1:] |= along[:-1]
            along[:-1] |= along[1:]
    return wider


def _is_convex(region: np.ndarray, axes: tuple[int, ...]) -> bool:
    """Nearly, however ragged its shore. Padding lies around a field of view, and a black ground between the objects."""
    spans = (region.shape[axis] - region.argmax(axis) - np.flip(region, axis).argmax(axis) for axis in axes)
    spanned = np.mean([span.sum(where=region.any(axis)) for span, axis in zip(spans, axes, strict=True)])
    size = np.count_nonzero(region)
    return bool(spanned - size <= _GAPS * min(size, region.size - size))


def _is_noisy(planes: np.ndarray, where: np.ndarray, axis: int) -> bool:
    """In a drawing or a mask most neighbours are equal, and a flat background is a class like any other."""
    along, where = np.moveaxis(planes, axis + 1, -1), np.moveaxis(where, axis, -1)
    pairs = where[..., 1:] & where[..., :-1]
    differ = (along[..., 1:] != along[..., :-1]).any(axis=0)
    return bool(2 * np.count_nonzero(differ & pairs) > np.count_nonzero(pairs))
