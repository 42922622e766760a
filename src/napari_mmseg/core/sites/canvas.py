"""A frame redrawn at a standard size, so that a length in pixels means the same share of every picture."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from napari_mmseg.core.image import Image
from napari_mmseg.kernels.compiled import exact_kernel

PICTURE_PIXELS = 481 * 321  # the size at which the papers state their windows and areas
_VOLUME_VOXELS = 128**3
_SAME_COLOUR = 1e-3  # a squared difference of levels that is noise


def as_frames(array: np.ndarray, image: Image) -> np.ndarray:
    """Reshape (..., *shape) to (..., T, Z, Y, X), with length 1 along the axes that the image lacks."""
    lead = array.ndim - len(image.shape)
    if image.time_axis is not None:
        array = np.moveaxis(array, lead + image.time_axis, lead)
    sizes = [image.shape[axis] for axis in image.spatial_axes]
    return array.reshape(*array.shape[:lead], -1, *[1] * (3 - len(sizes)), *sizes)


def from_frames(frames: np.ndarray, image: Image) -> np.ndarray:
    """Reshape (T, Z, Y, X) to the image's shape."""
    if image.time_axis is None:
        return frames.reshape(image.shape)
    stacked = frames.reshape(len(frames), *np.delete(image.shape, image.time_axis))
    return np.ascontiguousarray(np.moveaxis(stacked, 0, image.time_axis))


@dataclass(frozen=True, eq=False)
class Canvas:
    """The bounding box of the mask in one frame, resampled to the standard size. Its arrays are (Z, Y, X)."""

    levels: np.ndarray  # (bands, Z, Y, X); outside the mask, those of the nearest pixel inside
    inside: np.ndarray
    spacing: tuple[float, ...]  # relative to the finest axis
    frame: int
    box: tuple[slice, ...]  # where it lies in the frame
    source: np.ndarray  # the levels in the box, at the image's own size
    nearest_inside: np.ndarray | None  # flat indices; None where all is inside

    @property
    def is_resampled(self) -> bool:
        return self.source.shape != self.levels.shape

    @property
    def zoom(self) -> float:
        """How many canvas pixels span one pixel of the image."""
        return max(np.divide(self.levels.shape, self.source.shape))

    def filled(self, values: np.ndarray) -> np.ndarray:
        """Give each pixel outside the mask the value of the nearest one inside."""
        return values if self.nearest_inside is None else values.ravel()[self.nearest_inside]

    def lifted(self, labels: np.ndarray) -> np.ndarray:
        """Resample `filled` labels to the image's own size, and move their borders onto its finer edges."""
        if not self.is_resampled:
            return labels
        lifted = np.empty(self.source.shape[1:], labels.dtype)
        z, y, x = (_centres(size, drawn) for size, drawn in zip(lifted.shape, labels.shape, strict=True))
        _vote(labels, self.levels, np.ascontiguousarray(self.source), z, y, x, lifted)
        return lifted


def canvases(levels: np.ndarray, image: Image, enlarge: bool = False) -> list[Canvas]:
    """Return a canvas for each frame that has a pixel inside the mask. Without `enlarge`, no axis gains pixels."""
    spacing = np.array([1.0] * 3 + [image.spacing[axis] for axis in image.spatial_axes])[-3:]
    frames = as_frames(levels, image)
    return [
        _draw(frames[:, frame], inside, spacing, frame, enlarge)
        for frame, inside in enumerate(as_frames(image.inside, image))
        if inside.any()
    ]


def assembled(drawn: list[Canvas], lifted: list[np.ndarray], image: Image) -> np.ndarray:
    """Join one lifted map per canvas into an image-shaped map, with 0 outside the mask."""
    frames = np.zeros(as_frames(image.inside, image).shape, lifted[0].dtype)
    for canvas, values in zip(drawn, lifted, strict=True):
        frames[canvas.frame][canvas.box] = values
    return from_frames(frames, image) * image.inside


def resampled(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize a plane by linear interpolation, which widens to an average along an axis that shrinks."""
    for axis, (size, wanted) in enumerate(zip(plane.shape, shape, strict=True)):
        if size != wanted:
            along = np.moveaxis(plane, axis, 0)
            rows = _tents(size, wanted) @ along.reshape(size, -1)
            plane = np.moveaxis(rows.reshape(wanted, *along.shape[1:]), 0, axis)
    return plane


def _draw(levels: np.ndarray, inside: np.ndarray, spacing: np.ndarray, frame: int, enlarge: bool) -> Canvas:
    box = scipy.ndimage.find_objects(inside.view(np.uint8))[0]
    source, inside = levels[:, *box], inside[box]
    shape = _standard_shape(np.array(inside.shape), spacing, enlarge)
    steps = spacing * inside.shape / shape
    drawn = np.ascontiguousarray(source)
    if shape != inside.shape:
        drawn = np.array([resampled(plane, shape) for plane in source])
        cover = resampled(inside.astype(np.float32), shape)
        inside = np.ascontiguousarray(cover > 0)
        np.divide(drawn, cover, out=drawn, where=inside)
    nearest = None
    if not inside.all():
        indices = scipy.ndimage.distance_transform_edt(~inside, steps, return_distances=False, return_indices=True)
        nearest = np.ravel_multi_index(indices, shape)
        drawn = drawn.reshape(len(drawn), -1).take(nearest, axis=1)
    long = np.array(shape) > 1
    relative = np.where(long, steps / steps.min(where=long, initial=steps.max()), 1)
    return Canvas(drawn, inside, tuple(relative.tolist()), frame, box, source, nearest)


def _standard_shape(sizes: np.ndarray, spacing: np.ndarray, enlarge: bool) -> tuple[int, ...]:
    """Return the largest shape within the standard size whose pixels are as nearly square as possible."""
    budget = _VOLUME_VOXELS if (sizes > 1).all() else PICTURE_PIXELS
    extents = sizes * spacing / (sizes * spacing).max()
    most = np.where(sizes > 1, np.inf, 1) if enlarge else sizes
    low, high = 1.0, float(budget)  # pixels along the longest extent
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if np.clip(extents * middle, 1, most).prod() <= budget else (low, middle)
    return tuple(np.clip(np.rint(extents * low), 1, most).astype(int).tolist())


def _centres(count: int, size: int) -> np.ndarray:
    """Return where the centres of `count` pixels fall on an axis of the same length that has `size` pixels."""
    return np.clip((np.arange(count) + 0.5) * size / count - 0.5, 0, size - 1)


def _tents(size: int, wanted: int) -> scipy.sparse.csr_array:
    reach, centres = max(1.0, size / wanted), _centres(wanted, size)[:, None]
    columns = centres.astype(int) + np.arange(-math.ceil(reach), math.ceil(reach) + 1)
    weights = np.maximum(1 - np.abs(columns - centres) / reach, 0) * ((columns >= 0) & (columns < size))
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    used = weights > 0
    return scipy.sparse.csr_array((weights[used], (np.nonzero(used)[0], columns[used])), shape=(wanted, size))


@exact_kernel
def _vote(
    labels: np.ndarray,
    levels: np.ndarray,
    source: np.ndarray,
    zs: np.ndarray,
    ys: np.ndarray,
    xs: np.ndarray,
    lifted: np.ndarray,
) -> None:
    """Label each image pixel by a vote of the canvas pixels around it, weighted by nearness and similar colour."""
    voters, votes = np.empty(8, labels.dtype), np.empty(8)
    for i, j, k in np.ndindex(lifted.shape):
        count = 0
        for z in range(int(zs[i]), math.ceil(zs[i]) + 1):
            for y in range(int(ys[j]), math.ceil(ys[j]) + 1):
                for x in range(int(xs[k]), math.ceil(xs[k]) + 1):
                    unlike = _SAME_COLOUR
                    for band in range(len(levels)):
                        unlike += (levels[band, z, y, x] - source[band, i, j, k]) ** 2
                    voters[count] = labels[z, y, x]
                    votes[count] = (1 - abs(z - zs[i])) * (1 - abs(y - ys[j])) * (1 - abs(x - xs[k])) / unlike
                    count += 1
        best = -1.0
        for first in range(count):
            total = 0.0
            for other in range(first, count):
                total += votes[other] * (voters[other] == voters[first])
            if total > best:
                best, lifted[i, j, k] = total, voters[first]
