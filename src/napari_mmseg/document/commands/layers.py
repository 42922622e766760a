"""Commands on the user's layers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from napari_mmseg.core.source import open_source
from napari_mmseg.document.document import Document
from napari_mmseg.document.geometry import Transform
from napari_mmseg.document.inputs import Choices, Inputs
from napari_mmseg.document.layers import Layer, Origin
from napari_mmseg.document.result import Result
from napari_mmseg.document.work import NO_IMAGE, Work
from napari_mmseg.files.calibration import unit_symbol


def add_layer(document: Document, layer: Layer) -> None:
    """Add a layer, and choose it if it is an image. Undo never removes it, since it may have no other copy."""
    has_file = layer.origin is not None or layer.group is not None
    is_handwork = layer.kind != "image" and not has_file and _holds_anything(layer)

    def added(work: Work) -> Work:
        work = replace(work.with_layer(layer), has_handwork=work.has_handwork or is_handwork)
        return _with_chosen(work, layer.id) if layer.kind == "image" and work.chosen == NO_IMAGE else work

    document.rewrite(added)
    if layer.kind == "image":
        choose_image(document, layer.id)


def remove_layer(document: Document, layer_id: str, leaving: Iterable[Layer] = ()) -> None:
    """Remove a layer with all that was done to it. `leaving` are layers of its result that stay as the user's own."""
    work = document.work
    layers = {key: layer for key, layer in work.layers.items() if key != layer_id}
    work = replace(
        work,
        layers=layers | {layer.id: layer for layer in leaving},
        images={key: own for key, own in work.images.items() if key != layer_id},
        current=NO_IMAGE if work.current == layer_id else work.current,
    )
    if work.chosen == layer_id:
        images = [key for key, layer in layers.items() if layer.kind == "image"]
        work = replace(work, chosen=work.current or next(reversed(images), NO_IMAGE))
    document.do(f"deleting {document.work.layers[layer_id].name}", work, by_hand=False)


def draw_on_layer(document: Document, layer: Layer) -> None:
    """Give a layer of labels, shapes or points other content. A mask that steps made counts as drawn from then on."""
    document.do(drawing_title(layer), document.work.with_layer(replace(layer, made=None)))


def drawing_title(layer: Layer) -> str:
    return f"drawing on {layer.name}"


def move_layer(document: Document, layer_id: str, transform: Transform) -> None:
    title = f"moving {document.work.layers[layer_id].name}"
    work = _with_transform(document.work, layer_id, transform)
    document.do(title, work, by_hand=False, amends=document.last_title == title)


def update_layer(document: Document, layer_id: str, **fields: object) -> None:
    """Change a layer's name, or give an image other pixels of the same shape. Undo does not take this back."""

    def updated(work: Work) -> Work:
        layer = work.layers.get(layer_id)
        return work if layer is None else work.with_layer(replace(layer, **fields))  # type: ignore[arg-type]

    document.rewrite(updated)


def restyle_layers(document: Document, styles: dict[str, dict]) -> None:
    """Note how the layers are drawn. `styles` has the id of each."""
    layers = {key: replace(layer, style=styles.get(key, layer.style)) for key, layer in document.work.layers.items()}
    document.show(replace(document.work, layers=layers))


def choose_image(document: Document, image: str) -> None:
    document.show(_with_chosen(document.work, image))


def turn_to(document: Document, image: str) -> None:
    """Make an image the current one, which puts its result on screen."""
    document.show(replace(document.work, current=image))


def set_pixel_size(document: Document, spacing: Sequence[float], unit: str | None) -> None:
    document.do("setting the pixel size", with_pixel_size(document.work, spacing, unit))


def with_pixel_size(work: Work, spacing: Sequence[float], unit: str | None) -> Work:
    """Every layer that lies on the chosen image is scaled with it, so that masks and labels stay in place."""
    image, axes = work.inputs.layer, work.inputs.spatial_axes
    if len(spacing) not in (1, len(axes)):
        raise ValueError(f"The pixel size needs one number, or {len(axes)}.")
    lying_on_it = {layer.id for layer in work.layers.values() if _lies_on(layer, work.inputs)}
    for layer in work.layers.values():
        shared, old = min(layer.ndim, image.ndim), layer.transform
        if old.scale[-shared:] != image.transform.scale[-shared:] or layer.id not in lying_on_it:
            continue
        scale, translate, units = list(old.scale), list(old.translate), list(old.units)
        for axis, step in zip(np.subtract(axes, image.ndim), np.resize(spacing, len(axes)).tolist(), strict=True):
            if axis >= -shared:
                translate[axis] *= step / scale[axis]
                scale[axis], units[axis] = step, unit_symbol(unit) or "pixel"
        new = replace(old, scale=tuple(scale), translate=tuple(translate), units=tuple(units))
        work = _with_transform(work, layer.id, new)
    return work


def _with_chosen(work: Work, image: str) -> Work:
    """Choose an image. A new one takes on a mask that steps made. If it is alike, it takes any mask, and the axes."""
    if image in work.images:
        return replace(work, chosen=image)
    layer, before, own = work.layers[image], work.layers.get(work.chosen), work.of(work.chosen)
    is_alike = before is not None and _layout(before) == _layout(layer)
    mask = work.layers.get(own.choices.mask or "")
    takes_mask = mask is not None and (is_alike or mask.made is not None)
    choices = Choices(own.choices.roles if is_alike else None, None, own.choices.mask if takes_mask else None)
    # Settings that were made before any image was open are meant for the first, and all its channels share them.
    if NO_IMAGE in work.images or (before is not None and before.belongs_with(layer)):
        work = replace(work, images={key: each for key, each in work.images.items() if key != NO_IMAGE})
        work = work.changed(image, preset=own.preset, overrides=own.overrides)
    return replace(work.changed(image, choices=choices), chosen=image)


def _holds_anything(layer: Layer) -> bool:
    is_array = layer.kind == "labels" and isinstance(layer.data, np.ndarray)
    return bool(layer.data.any() if is_array else len(layer.data))


def _layout(layer: Layer) -> tuple:
    return layer.shape, layer.rgb, layer.transform.axis_labels


def _with_transform(work: Work, layer_id: str, transform: Transform) -> Work:
    """Move a layer. A result moves with its image, and is then measured in the new pixel size."""
    work, result = work.with_layer(replace(work.layers[layer_id], transform=transform)), work.of(layer_id).result
    if result is None:
        return work
    moved, objects = _moved(result, transform), work.of(layer_id).objects
    if moved.is_tiled and moved.state is not result.state:  # Objects in tiles are found and measured in one go.
        objects = replace(objects, found=None)
    return work.changed(layer_id, result=moved, objects=objects)


def _moved(result: Result, transform: Transform) -> Result:
    source = result.source.moved(transform)
    spacing = open_source(source.image(), mask=None, **source.axes).spacing
    if spacing != result.state.image.spacing:
        state, script = (
            result.state.with_spacing(spacing),
            result.script.then(f"result = result.with_spacing({spacing})"),
        )
        if result.is_tiled and not np.allclose(state.image.couplings, result.state.image.couplings):
            result = replace(result, labelling=object(), tiles=None)
        result = replace(result, state=state, script=script)
    return replace(result, source=source, levels_of=result.levels_of and _moved(result.levels_of, transform))


def _lies_on(layer: Layer, inputs: Inputs) -> bool:
    """Tell whether a layer is a channel of an image, or marks something on it."""
    image, shared = inputs.layer, min(layer.ndim, inputs.layer.ndim)
    if layer.kind == "image":
        return (
            layer.id == image.id
            or layer is inputs.mask
            or any(channel.layer.id == layer.id for channel in inputs.recorded)
        )
    is_alike = layer.kind != "labels" or layer.shape[-shared:] == image.shape[-shared:] or layer is inputs.mask
    return is_alike and not _has_own_size(layer, image)


def _has_own_size(layer: Layer, image: Layer) -> bool:
    """Another file's pixel size is no guess from this one's."""
    ours, theirs = image.origin, layer.origin
    if not isinstance(theirs, Origin) or (isinstance(ours, Origin) and ours.path == theirs.path):
        return False
    return theirs.calibration.spacing is not None
