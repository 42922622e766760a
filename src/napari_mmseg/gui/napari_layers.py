"""Turn napari's layers into the document's records, and records into layers."""

import hashlib
import json
from typing import Any

import numpy as np
from napari import layers
from napari.components import ViewerModel
from napari.utils.colormaps import AVAILABLE_COLORMAPS

from napari_mmseg.core.regions import Region
from napari_mmseg.document.geometry import Transform
from napari_mmseg.document.layers import ORIGIN, Layer, LayerKind

TYPES: dict[LayerKind, type[layers.Layer]] = {
    "image": layers.Image,
    "labels": layers.Labels,
    "shapes": layers.Shapes,
    "points": layers.Points,
}
_ITEMS = {
    "shapes": ("shape_type", "edge_width", "edge_color", "face_color"),
    "points": ("size", "symbol", "face_color", "border_color"),
}
_MOST_COPIED_BYTES = 2**28  # Painting on larger labels is saved, but only napari can undo it.


def record_of(layer: layers.Layer) -> Layer:
    kind = next(kind for kind, layer_type in TYPES.items() if isinstance(layer, layer_type))
    opened = layer.source.path, layer.source.sample
    return Layer(
        kind,
        layer.name,
        data_of(layer),
        transform_of(layer),
        rgb=bool(getattr(layer, "rgb", False)),
        items=items_of(layer, kind),
        style=style_of(layer),
        origin=layer.metadata.get(ORIGIN),
        path=layer.source.path,
        group=hashlib.sha256(repr(opened).encode()).hexdigest() if any(opened) else None,
    )


def layer_of(record: Layer) -> layers.Layer:
    arguments = {**record.style, **arguments_of(record.transform), "name": record.name}
    arguments.pop("height", None)
    arguments["metadata"] = {} if record.origin is None else {ORIGIN: record.origin}
    if arguments.get("colormap") not in AVAILABLE_COLORMAPS:
        arguments.pop("colormap", None)
    if record.kind == "image":
        return layers.Image(record.data, rgb=record.rgb, multiscale=record.is_pyramid, **arguments)
    if record.kind == "labels":
        data = _copy_of(record.data)
        return layers.Labels(data, multiscale=record.is_pyramid, **arguments)
    layer = TYPES[record.kind](ndim=record.ndim, **arguments)
    write_content(layer, record)
    return layer


def data_of(layer: layers.Layer) -> Any:
    """Return data that later drawing on the layer does not change."""
    if isinstance(layer, layers.Shapes):
        return [np.array(shape) for shape in layer.data]
    if layer.multiscale:
        return list(layer.data)
    return layer.data if isinstance(layer, layers.Image) else _copy_of(layer.data)


def items_of(layer: layers.Layer, kind: LayerKind) -> dict[str, Any]:
    """Return the properties that each shape or point has, as plain values."""
    if kind not in _ITEMS or not len(layer.data):
        return {}
    items = {
        name: [getattr(value, "value", value) for value in np.asarray(getattr(layer, name)).tolist()]
        for name in _ITEMS[kind]
    }
    columns = json.loads(layer.features.to_json(double_precision=15, date_format="iso", default_handler=str))
    return items | {"features": {name: list(column.values()) for name, column in columns.items()}}


def has_content_of(layer: layers.Layer, record: Layer) -> bool:
    if record.kind == "shapes":
        is_same = len(layer.data) == len(record.data) and all(map(np.array_equal, layer.data, record.data))
    elif record.is_pyramid or layer.multiscale:
        is_same = record.is_pyramid and layer.multiscale and layer.data[0] is record.data[0]
    else:
        is_copy = record.kind != "image" and _is_small(record.data)
        is_same = np.array_equal(layer.data, record.data) if is_copy else layer.data is record.data
    return is_same and items_of(layer, record.kind) == record.items


def write_content(layer: layers.Layer, record: Layer) -> None:
    """Give a layer of labels, shapes or points the content of a record."""
    if record.kind == "labels":
        layer.data = _copy_of(record.data)
        forget_history(layer)
        return
    items = dict(record.items)
    layer.selected_data = set()
    if record.kind == "shapes":
        layer.data = list(zip(record.data, items.pop("shape_type", ()), strict=True))
    else:
        layer.data = record.data.copy()
    for name, values in items.items():
        setattr(layer, name, values)


def style_of(layer: layers.Layer) -> dict[str, Any]:
    style = {name: getattr(layer, name) for name in ("visible", "opacity", "blending")}
    if isinstance(layer, layers.Image):
        limits = [float(limit) for limit in layer.contrast_limits]
        style |= {"gamma": float(layer.gamma), "colormap": layer.colormap.name}
        style |= {"contrast_limits": limits} if np.isfinite(limits).all() else {}
    return style


def transform_of(layer: layers.Layer) -> Transform:
    shear = np.array(layer.shear)
    if shear.ndim == 1:
        shear = np.eye(layer.ndim)
        shear[np.triu_indices(layer.ndim, 1)] = layer.shear
    return Transform.of(
        layer.ndim,
        scale=np.array(layer.scale, float),
        translate=np.array(layer.translate, float),
        rotate=layer.rotate,
        shear=shear,
        affine=layer.affine.affine_matrix,
        units=[str(unit) for unit in layer.units],
        axis_labels=layer.axis_labels,
    )


def arguments_of(transform: Transform) -> dict[str, Any]:
    words = ("units", "axis_labels")
    return {name: value if name in words else np.array(value) for name, value in transform.keywords().items()}


def move(layer: layers.Layer, old: Transform, new: Transform) -> None:
    """Set only the parts that differ, since napari redraws after each."""
    for name, value in arguments_of(new).items():
        if getattr(old, name) != getattr(new, name):
            setattr(layer, name, value)


def forget_history(layer: layers.Labels) -> None:
    """Empty napari's own undo list, whose steps would no longer match the data."""
    mode, layer.editable = layer.mode, False
    layer.editable, layer.mode = True, mode


def visible_region(layer: layers.Layer, viewer: ViewerModel) -> Region:
    """What is on screen: a range along the displayed axes, and the current slice along the others."""
    shape, skipped = layer.level_shapes[0][: layer.ndim], viewer.dims.ndim - layer.ndim
    corners = np.array(layer.corner_pixels) + np.array([[0], [1]])
    corners = np.ceil(corners * layer.downsample_factors[layer.data_level]).astype(int)
    if layer.multiscale and viewer.dims.ndisplay == 2:  # napari keeps the widest corners that a level has shown.
        corners = _camera_corners(layer, viewer)
    here = np.rint(layer.world_to_data(viewer.dims.point)).astype(int)
    region = []
    for axis, size in enumerate(map(int, shape)):
        if axis + skipped not in viewer.dims.displayed:
            start, stop = here[axis], here[axis] + 1
        else:
            start, stop = corners[:, axis] if viewer.dims.ndisplay == 2 else (0, size)
        start = min(max(int(start), 0), size - 1)
        region.append(slice(start, min(max(int(stop), start + 1), size)))
    return tuple(region)


def _camera_corners(layer: layers.Layer, viewer: ViewerModel) -> np.ndarray:
    """Return the (2, axes) bounds of the layer's pixels that lie under the canvas."""
    camera, points = viewer.scene.camera, np.tile(np.array(viewer.dims.point, float), (4, 1))
    reach = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]) * viewer.canvas.size / (2 * camera.zoom)
    points[:, list(viewer.dims.displayed)] = camera.center[-2:] + reach
    pixels = np.array([layer.world_to_data(point) for point in points])
    return np.array([np.floor(pixels.min(axis=0)), np.ceil(pixels.max(axis=0)) + 1]).astype(int)


def _is_small(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.nbytes <= _MOST_COPIED_BYTES


def _copy_of(data: Any) -> Any:
    return data.copy() if _is_small(data) else data
