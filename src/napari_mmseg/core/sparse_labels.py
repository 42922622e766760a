"""A label image of any size that stores only its painted pixels, and the check of a user's strokes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.regions import Region, cover, grown, shape_of
from napari_mmseg.core.settings import MAX_CLASSES

_SCANNED_PIXELS, _PROBED_SIDE = 1 << 24, 64


class SparseLabels:
    """Strokes on an image of any size. Assign to it and read from it as with a NumPy array, by integers and slices.

    Parameters
    ----------
    shape : sequence of int
        The shape of the image without its channel axis.
    pixels : array_like of int, optional
        The flat indices of the pixels that are painted at the start, each of them once.
    values : array_like of int, optional
        The value of each of those pixels, from 0 (unpainted) to 255.

    Examples
    --------
    >>> strokes = SparseLabels((4000, 4000, 4000))
    >>> strokes[1200, 40:43, 100:160] = 2
    """

    dtype = np.dtype(np.uint8)

    def __init__(self, shape: Sequence[int], pixels: ArrayLike = (), values: ArrayLike = ()) -> None:
        self.shape = tuple(map(int, shape))
        self._store(np.asarray(pixels, np.int64), _checked(values))
        if (np.diff(self.pixels, prepend=-1, append=math.prod(self.shape)) < 1).any():
            raise ValueError(f"The pixels must be different flat indices into the shape {self.shape}.")

    @classmethod
    def of(cls, labels: Any) -> "SparseLabels":
        """Return the painted pixels of any label image, which is read a block at a time."""
        if isinstance(labels, SparseLabels):
            return cls(labels.shape, labels.pixels, labels.values)
        labels = labels if hasattr(labels, "shape") else np.asarray(labels)
        pixels, values = [np.zeros(0, np.int64)], [np.zeros(0, np.uint8)]
        for block in cover(labels.shape, grown([1] * len(labels.shape), labels.shape, _SCANNED_PIXELS)):
            part = _checked(labels[block])
            painted = np.flatnonzero(part)
            pixels.append(_to_whole(painted, block, labels.shape))
            values.append(part.flat[painted])
        return cls(labels.shape, np.concatenate(pixels), np.concatenate(values))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def coordinates(self) -> tuple[np.ndarray, ...]:
        """The painted pixels' indices along each axis."""
        return np.unravel_index(self.pixels, self.shape)

    def at(self, pixels: np.ndarray) -> np.ndarray:
        """Return the values at these flat indices."""
        places = np.searchsorted(self.pixels, pixels)
        return np.append(self.values, np.uint8(0))[places] * (np.append(self.pixels, -1)[places] == pixels)

    def with_values(self, values: np.ndarray) -> "SparseLabels":
        """Return a copy in which the painted pixels have other values. Those that get 0 are no longer painted."""
        return SparseLabels(self.shape, self.pixels, values)

    def __getitem__(self, index: Any) -> np.ndarray:
        region, kept_axes = self._region_of(index)
        is_within, local = self._within(region)
        labels = np.zeros(shape_of(region), np.uint8)
        labels[local] = self.values[is_within]
        return labels[kept_axes]

    def __setitem__(self, index: Any, values: ArrayLike) -> None:
        region, kept_axes = self._region_of(index)
        is_kept = ~self._within(region)[0]
        if np.ndim(values) == 0 and not _checked(values):  # Erasing needs no array, however large the region is.
            self._store(self.pixels[is_kept], self.values[is_kept])
            return
        labels = np.zeros(shape_of(region), np.uint8)
        labels[kept_axes] = _checked(values)
        painted = np.flatnonzero(labels)
        pixels = np.append(self.pixels[is_kept], _to_whole(painted, region, self.shape))
        self._store(pixels, np.append(self.values[is_kept], labels.flat[painted]))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        labels = np.zeros(math.prod(self.shape), dtype or np.uint8)
        labels[self.pixels] = self.values
        return labels.reshape(self.shape)

    def _store(self, pixels: np.ndarray, values: np.ndarray) -> None:
        order = np.argsort(pixels, kind="stable")
        order = order[values[order] > 0]
        self.pixels, self.values = pixels[order], values[order]

    def _within(self, region: Region) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """Return which painted pixels lie in a region, and the indices into it of those that do."""
        local = np.array([along - part.start for along, part in zip(self.coordinates, region, strict=True)])
        is_within = np.asarray(((local >= 0) & (local < np.array(shape_of(region))[:, None])).all(axis=0))
        return is_within, tuple(local[:, is_within])

    def _region_of(self, index: Any) -> tuple[Region, tuple[Any, ...]]:
        """Return the box that an index selects, and the index that then drops the axes which it gave as integers."""
        parts = index if isinstance(index, tuple) else (index,)
        is_basic = all(isinstance(part, int | np.integer) or getattr(part, "step", 0) in (None, 1) for part in parts)
        if len(parts) > self.ndim or not is_basic:
            raise IndexError(f"Index strokes with up to {self.ndim} integers or slices without a step.")
        parts += (slice(None),) * (self.ndim - len(parts))
        picks = [range(size)[part] for part, size in zip(parts, self.shape, strict=True)]
        spans = [pick if isinstance(pick, range) else range(pick, pick + 1) for pick in picks]
        region = tuple(slice(span.start, span.start + len(span)) for span in spans)
        return region, tuple(slice(None) if isinstance(pick, range) else 0 for pick in picks)


def check_strokes(strokes: Any, raster: Raster, n_classes: int = 0) -> SparseLabels | None:
    """Return the strokes inside the mask, or None if there are none.

    A large image is not read under every stroke. Only a value above `n_classes` is dropped here, if it lies wholly
    outside the mask and so cannot start a class. Training drops the rest.
    """
    if strokes is None:
        return None
    if tuple(np.shape(strokes)) != raster.shape:
        raise ValueError(f"The strokes have shape {np.shape(strokes)}, but the image's labels have {raster.shape}.")
    painted = SparseLabels.of(strokes)
    if isinstance(raster, Image):
        painted = painted.with_values(painted.values * raster.inside[painted.coordinates])
    else:
        new_values = np.unique(painted.values[painted.values > n_classes])
        outside = [value for value in new_values if not _any_inside(raster, painted.pixels[painted.values == value])]
        painted = painted.with_values(np.where(np.isin(painted.values, outside), 0, painted.values))
    return painted if len(painted.pixels) else None


def _any_inside(raster: Raster, pixels: np.ndarray) -> bool:
    """Tell whether any of these flat indices lies inside the mask. They are read a small box at a time."""
    points = np.array(np.unravel_index(pixels, raster.shape))
    boxes = np.unique(points // _PROBED_SIDE, axis=1, return_inverse=True)[1]
    for box in range(boxes.max() + 1):
        own = points[:, boxes == box]
        corner = own.min(axis=1)
        inside = raster.read(tuple(map(slice, corner.tolist(), (own.max(axis=1) + 1).tolist()))).inside
        if inside[tuple(own - corner[:, None])].any():
            return True
    return False


def _checked(values: Any) -> np.ndarray:
    array = np.asarray(values)
    if array.size and (array.dtype.kind not in "biu" or array.min() < 0 or array.max() > MAX_CLASSES):
        raise ValueError(f"The strokes must be whole numbers from 0 (unpainted) to {MAX_CLASSES}.")
    return array.astype(np.uint8, copy=False)


def _to_whole(pixels: np.ndarray, region: Region, shape: Sequence[int]) -> np.ndarray:
    """Turn flat indices into a region into flat indices into the whole array."""
    local = np.unravel_index(pixels, shape_of(region))
    return np.ravel_multi_index(tuple(along + part.start for along, part in zip(local, region, strict=True)), shape)
