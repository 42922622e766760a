"""A Labels or Shapes layer on the pixels of an image, as the user sees the two overlap."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer, Shapes

from napari_mmseg.gui.geometry import full_data, grid_shape, to_world


def resampler(layer: Layer, image: Image, region: tuple[slice, ...]) -> Callable[[], Any]:
    """Reads the layers now, and returns the slow part, for any thread.

    That gives the layer's values over the region of the image, with size 1 along axes where they do not vary.
    """
    ndim = max(layer.ndim, image.ndim)
    shape = grid_shape(image)
    spanned = min(layer.ndim, image.ndim)
    # From the image's last axes to the layer's.
    to_layer = (np.linalg.inv(to_world(layer, ndim)) @ to_world(image, ndim))[-spanned - 1 :, -spanned - 1 :]
    front = (None,) * (image.ndim - spanned)
    if isinstance(layer, Shapes):
        to_image = np.linalg.inv(to_layer)
        outlines = [
            _outline(corners[:, -spanned:] @ to_image[:-1, :-1].T + to_image[:-1, -1], kind)
            for corners, kind in zip(layer.data, layer.shape_type, strict=True)
            if kind not in ("line", "path")
        ]
        if not outlines:
            raise ValueError(f"“{layer.name}” has no rectangle, ellipse or polygon yet. Draw one, or choose no mask.")
        return lambda: _filled(outlines, shape[-spanned:], region[-spanned:])[front]

    values = full_data(layer)
    values = values.copy() if isinstance(values, np.ndarray) else values  # the user may paint on meanwhile
    extra = tuple(range(layer.ndim - spanned))
    if extra:
        values = values.max(axis=extra)
    if values.shape == shape[-spanned:] and np.allclose(to_layer, np.eye(spanned + 1), atol=1e-6):
        return lambda: values[region[-spanned:]][front]
    ends = np.array([np.zeros(spanned), np.array(shape[-spanned:]) - 1]) @ to_layer[:-1, :-1].T + to_layer[:-1, -1]
    if (ends < -1).any() or (ends > np.array(values.shape)).any():
        raise ValueError(
            f"“{layer.name}” has shape {grid_shape(layer)} and does not cover “{image.name}”, of shape {shape}."
        )
    return lambda: _nearest(np.asarray(values), to_layer, region[-spanned:])[front]


def strokes_on(layer: Labels, image: Image, region: tuple[slice, ...], like: Labels) -> Any:
    """As `resampler` gives them. `like` is our own strokes layer on that region.

    napari saves a layer without its place and pixel size, so one that has neither is laid on ours if it has that shape.
    """
    if layer.data.shape == like.data.shape and np.array_equal(to_world(layer), np.eye(layer.ndim + 1)):
        return np.asarray(full_data(layer))[(None,) * (image.ndim - layer.ndim)]
    return resampler(layer, image, region)()


def _nearest(values: np.ndarray, to_layer: np.ndarray, region: tuple[slice, ...]) -> np.ndarray:
    from scipy.ndimage import affine_transform

    linear = to_layer[:-1, :-1]
    offset = to_layer[:-1, -1] + linear @ [part.start for part in region]
    shape = tuple(part.stop - part.start for part in region)
    return affine_transform(values, linear, offset, shape, order=0, mode="nearest")


def _outline(corners: np.ndarray, kind: str) -> np.ndarray:
    if kind != "ellipse":
        return corners
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)[:, None]
    first, second = (corners[1] - corners[0]) / 2, (corners[3] - corners[0]) / 2
    return corners.mean(axis=0) + np.cos(angles) * first + np.sin(angles) * second


def _filled(outlines: list[np.ndarray], shape: tuple[int, ...], region: tuple[slice, ...]) -> np.ndarray:
    """Shapes that all lie on one slice reach through the stack. On several slices, each keeps to its own."""
    from skimage.draw import polygon

    spans = np.max([np.ptp(outline, axis=0) for outline in outlines], axis=0)
    plane = sorted(np.argsort(spans, kind="stable")[-2:].tolist())
    slices = np.rint([outline[0] for outline in outlines]).astype(int)
    varying = [axis for axis in range(len(shape)) if axis in plane or np.ptp(slices[:, axis]) > 0]
    start = np.array([part.start for part in region])
    sizes = [part.stop - part.start if axis in varying else 1 for axis, part in enumerate(region)]
    mask = np.zeros(sizes, bool)
    for outline, position in zip(outlines, slices - start, strict=True):
        index: list[Any] = [position[axis] if axis in varying else 0 for axis in range(len(shape))]
        if all(0 <= index[axis] < sizes[axis] for axis in varying if axis not in plane):
            rows, columns = (outline - start)[:, plane].T
            index[plane[0]], index[plane[1]] = polygon(rows, columns, [sizes[axis] for axis in plane])
            mask[tuple(index)] = True
    return mask
