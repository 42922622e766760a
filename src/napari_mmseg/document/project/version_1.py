"""Read a project of format version 1, which held one result, and its strokes and edits as whole label images."""

import hashlib
from dataclasses import fields, replace
from typing import Any

import numpy as np

from napari_mmseg.batch.corrections import pixel_digest
from napari_mmseg.batch.recipe_file import checked
from napari_mmseg.batch.selection import Objects
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import Settings
from napari_mmseg.document.axes import Role
from napari_mmseg.document.geometry import Transform
from napari_mmseg.document.inputs import Choices
from napari_mmseg.document.layers import Layer
from napari_mmseg.document.marks import Painting
from napari_mmseg.document.project.archive import Arrays
from napari_mmseg.document.project.layers import plain_transform
from napari_mmseg.document.project.marks import plain_painting
from napari_mmseg.document.project.results import ImageChanged, result_from, source_from
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.work import NO_IMAGE, THICKNESS, ImageWork, Work

_BEFORE_EXCLUSIONS = {"exclude_artefacts": False}  # for a project that is older than this setting


def upgraded_layers(stored: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the layers in the present format. The id of each is its place."""
    layers = []
    for place, old in enumerate(stored["layers"]):
        style, made = dict(old["style"]), old["made"]
        new = {
            "id": str(place),
            "name": style.pop("name"),
            "rgb": style.pop("rgb", False),
            "group": None,
            "transform": {field.name: style.pop(field.name) for field in fields(Transform)},
            "items": {"shape_type": style.pop("shape_type")} if "shape_type" in style else {},
            "style": style,
            "made": made and made | {"image": str(made["image"])},
        }
        layers.append(old | new)
    return layers


def work_from(stored: dict[str, Any], layers: list[Layer], arrays: Arrays) -> tuple[Work, dict[str, str]]:
    """Return the work, and by image why a result did not come back."""
    work = _with_inputs(stored, layers)
    image = work.chosen if stored["result"] is None else layers[stored["result"]["images"][0]["source"]["layer"]].id
    try:
        for layer, old in zip(layers, stored["layers"], strict=True):
            if "file" in old and _layer_digest(layer) != old["file"]["digest"]:
                raise ImageChanged(layer.name)
        if stored["result"] is not None:
            result = result_from(_upgraded_result(stored["result"], layers, arrays), layers, arrays)
            work = replace(work.changed(image, result=result), current=image)
    except ImageChanged as change:
        return _with_strokes_as_layers(work, stored, layers, arrays), {image: str(change)}
    work = _with_strokes(work, stored, layers, arrays)
    if work.result is not None and not work.result.is_tiled:
        work = work.with_image(image, _with_edits(work.own, stored, arrays))
    return work, {}


def _with_inputs(stored: dict[str, Any], layers: list[Layer]) -> Work:
    chosen = NO_IMAGE if stored["image"] is None else layers[stored["image"]].id
    options = {THICKNESS.name: checked(bool, stored["thickness"])}
    work = Work({layer.id: layer for layer in layers}, chosen=chosen, options=options)
    choices = Choices(
        tuple(Role[name] for name in stored["roles"]) or None,
        tuple((layers[place].id, checked(int | None, index)) for place, index, _ in stored["channels"]),
        None if stored["mask"] is None else layers[stored["mask"]].id,
    )
    settings = Settings(**stored["settings"])
    return work.changed(chosen, choices=choices, preset=settings.preset, overrides=settings.overrides())


def _upgraded_source(old: dict[str, Any], layers: list[Layer]) -> dict[str, Any]:
    layer = layers[old["layer"]]
    return old | {"shape": layer.shape, "transform": plain_transform(layer.transform)}


def _upgraded_result(old: dict[str, Any], layers: list[Layer], arrays: Arrays) -> dict[str, Any]:
    """The teachers get their strokes later, from `_with_strokes`."""
    own, *teachers = (
        each | {"source": _upgraded_source(each["source"], layers), "digest": None} for each in old["images"]
    )
    levels, lesson = old["levels"], old["lesson"]
    return own | {
        "hidden": old["hidden"] or None,
        "teachers": [each | {"strokes": plain_painting(Painting(), arrays)} for each in teachers],
        "levels": levels and levels | {"settings": _BEFORE_EXCLUSIONS | levels["settings"]},
        "training": lesson and lesson | {"class map": lesson["homes"]},
    }


def _with_strokes(work: Work, stored: dict[str, Any], layers: list[Layer], arrays: Arrays) -> Work:
    """The values of the strokes on every image were labels of the one result."""
    is_unrun = checked(bool, stored["strokes before any run"])
    model = None if is_unrun else work.own.model
    for each in stored["strokes"]:
        source = source_from(_upgraded_source(each["source"], layers), layers, arrays)
        strokes = _painted(work.of(source.layer.id).strokes, source, arrays[each["values"]], model)
        work = work.changed(source.layer.id, strokes=strokes, shows_strokes=True)
        work = work if work.current else replace(work, current=source.layer.id)
    if (result := work.result) is None:
        return work
    teachers = tuple(each._replace(strokes=work.of(each.source.layer.id).strokes) for each in result.teachers)
    return work.changed(work.current, result=replace(result, teachers=teachers))


def _painted(strokes: Painting, source: LayerSource, labels: np.ndarray, model: Model | None) -> Painting:
    if labels.shape != source.shape:
        raise ValueError("its strokes do not match their image")
    pixels = np.flatnonzero(labels)
    return strokes.painted(source, pixels, labels.flat[pixels], model)


def _with_edits(own: ImageWork, stored: dict[str, Any], arrays: Arrays) -> ImageWork:
    result = own.require_result()
    if (labels := arrays.at(stored["painted labels"])) is not None:
        own = own.with_labels(labels)
    if (options := checked(Objects | None, stored["objects"])) is None:
        return own
    elsewhere = {digest: arrays[place] for digest, place in stored["object edits"].items()}
    edited = elsewhere.pop(pixel_digest(result.state.image), arrays.at(stored["painted objects"]))
    objects = replace(own.objects.with_options(options, result), is_wanted=True, elsewhere=elsewhere)
    if edited is not None:
        objects = objects.replaced_by(edited, own.painted())
    return replace(own, objects=objects.with_found(own.painted()) if stored["shows objects"] else objects)


def _with_strokes_as_layers(work: Work, stored: dict[str, Any], layers: list[Layer], arrays: Arrays) -> Work:
    """Keep the strokes of a project whose image has changed, where they were."""
    for each in stored["strokes"]:
        image, labels = layers[each["source"]["layer"]], arrays[each["values"]]
        corner = [start for start, _ in each["source"]["region"]]
        transform = image.transform.starting_at(corner).with_ndim(labels.ndim)
        work = work.with_layer(Layer("labels", f"{image.name} saved strokes", labels, transform))
    return work


def _layer_digest(layer: Layer) -> str:
    """Return the digest that version 1 stored. Of a lazy array it took only the shape."""
    digest = hashlib.sha256(repr(tuple(map(int, layer.pixels.shape))).encode())
    if isinstance(layer.pixels, np.ndarray):
        digest.update(np.ascontiguousarray(layer.pixels).tobytes())
    return digest.hexdigest()
