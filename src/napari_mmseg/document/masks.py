"""A Labels, Image or Shapes layer on the pixels of an image, as the user sees the two overlap."""

from collections.abc import Callable
from typing import Any

import numpy as np

from napari_mmseg.core.regions import Region
from napari_mmseg.document.layers import Layer


def resampler(layer: Layer, image: Layer, region: Region) -> Callable[[], Any]:
    """Checks the layers now, and returns the slow part.

    That gives the layer's values over the region of the image, with size 1 along axes where they do not vary.
    """
    ndim = max(layer.ndim, image.ndim)
    shape = image.shape
    spanned = min(layer.ndim, image.ndim)
    # From the image's last axes to the layer's.
    to_layer = np.linalg.solve(layer.transform.to_world(ndim), image.transform.to_world(ndim))
    to_layer = to_layer[-spanned - 1 :, -spanned - 1 :]
    front = (None,) * (image.ndim - spanned)
    if layer.kind == "shapes":
        to_image = np.linalg.inv(to_layer)
        outlines = [
            _outline(corners[:, -spanned:] @ to_image[:-1, :-1].T + to_image[:-1, -1], kind)
            for corners, kind in zip(layer.data, layer.items.get("shape_type", ()), strict=True)
            if kind not in ("line", "path")
        ]
        if not outlines:
            raise ValueError(f"“{layer.name}” has no rectangle, ellipse or polygon yet. Draw one, or choose no mask.")
        return lambda: _filled(outlines, shape[-spanned:], region[-spanned:])[front]

    values = layer.pixels
    extra = tuple(range(layer.ndim - spanned))
    if extra:
        values = values.max(axis=extra)
    if values.shape == shape[-spanned:] and np.allclose(to_layer, np.eye(spanned + 1), atol=1e-6):
        return lambda: values[region[-spanned:]][front]
    ends = np.array([np.zeros(spanned), np.array(shape[-spanned:]) - 1]) @ to_layer[:-1, :-1].T + to_layer[:-1, -1]
    if (ends < -1).any() or (ends > np.array(values.shape)).any():
        raise ValueError(f"“{layer.name}” has shape {layer.shape} and does not cover “{image.name}”, of shape {shape}.")
    return lambda: _nearest(np.asarray(values), to_layer, region[-spanned:])[front]


def _nearest(values: np.ndarray, to_layer: np.ndarray, region: Region) -> np.ndarray:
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


def _filled(outlines: list[np.ndarray], shape: tuple[int, ...], region: Region) -> np.ndarray:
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
