"""A result in a project. Its labels are kept as they are, and its other maps come from applying its model again."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from napari_mmseg.analysis.script import Script
from napari_mmseg.api import run, run_model
from napari_mmseg.batch.corrections import pixel_digest
from napari_mmseg.batch.recipe_file import checked, plain_recipe, recipe_from_plain
from napari_mmseg.core.history import History
from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.model import ClassTag, Model
from napari_mmseg.core.presets import PRESETS
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.source import open_source
from napari_mmseg.core.sparse_labels import SparseLabels
from napari_mmseg.core.state import State
from napari_mmseg.document.axes import Role
from napari_mmseg.document.commands.fits import classes_in
from napari_mmseg.document.layers import Layer
from napari_mmseg.document.project.archive import Arrays
from napari_mmseg.document.project.layers import LayerPlaces, plain_transform, transform_from
from napari_mmseg.document.project.marks import painting_from, plain_painting
from napari_mmseg.document.provenance import applying_script, model_script
from napari_mmseg.document.result import Result, Teacher
from napari_mmseg.document.source import Channel, LayerSource
from napari_mmseg.files.models import model_from_plain, plain_model
from napari_mmseg.files.records import from_plain, to_plain
from napari_mmseg.learning.method import Learning, TrainedState
from napari_mmseg.methods import method_for
from napari_mmseg.methods.base import finish
from napari_mmseg.scale.state import TiledState
from napari_mmseg.scale.teaching import TrainedTiledState, with_strokes

_Channel = tuple[int, int | None, str]  # the place of its layer, its index and its name
# Where a project has no digest of an image, its labels count as that image's if the model gives this share of them.
_REPEATED = 0.9


class ImageChanged(Exception):
    """The pixels that a result was made from are not those that its layer has now."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} has changed since the project was saved")


def plain_source(source: LayerSource, places: LayerPlaces, arrays: Arrays) -> dict[str, Any]:
    """With its mask as it was for the run, whatever has become of that layer."""

    def plain_channels(channels: tuple[Channel, ...]) -> list[_Channel]:
        return [(places.place(channel.layer), channel.index, channel.name) for channel in channels]

    return {
        "layer": places.place(source.layer),
        "shape": source.layer.shape,
        "transform": plain_transform(source.layer.transform),
        "roles": [role.name for role in source.roles],
        "channels": plain_channels(source.channels),
        "recorded": plain_channels((source.whole or source).channels),
        "region": [[int(part.start), int(part.stop)] for part in source.region],
        "mask": None if source.chosen_mask is None else arrays.keep(source.chosen_mask() != 0),
        "masking": source.masking and plain_recipe(source.masking),
    }


def source_from(plain: dict[str, Any], layers: list[Layer], arrays: Arrays) -> LayerSource:
    def channels_from(key: str) -> list[Channel]:
        return [Channel(layers[place], index, name) for place, index, name in checked(list[_Channel], plain[key])]

    layer = layers[plain["layer"]]
    if layer.shape != checked(tuple[int, ...], plain["shape"]):
        raise ImageChanged(layer.name)
    roles = [Role[name] for name in plain["roles"]]
    region = tuple(slice(*part) for part in checked(list[tuple[int, int]], plain["region"]))
    source = LayerSource.of(layer, roles, channels_from("channels"), None, region).among(channels_from("recorded"))
    source = source.moved(transform_from(plain["transform"]))
    if (mask := arrays.at(plain["mask"])) is None:
        return source
    return replace(source, chosen_mask=lambda: mask, masking=plain["masking"] and recipe_from_plain(plain["masking"]))


def plain_result(result: Result, places: LayerPlaces, arrays: Arrays) -> dict[str, Any]:
    def plain_state(source: LayerSource, state: State) -> dict[str, Any]:
        in_memory = isinstance(state.image.inside, np.ndarray)
        fixed = state.maps.tiler.strokes if isinstance(state, TiledState) else None
        return {
            "source": plain_source(source, places, arrays),
            "model": plain_model(state.model),
            "components": arrays.keep(state.maps.components) if in_memory else None,
            "digest": _digest(state.image) if in_memory else None,
            "keeps ids": state.keeps_ids,
            "fixed pixels": None if fixed is None else [arrays.keep(fixed.pixels), arrays.keep(fixed.values)],
        }

    plain = plain_state(result.source, result.state) | {
        "hidden": None if result.hidden is None else sorted(map(int, result.hidden)),
        "teachers": [
            plain_state(each.source, each.state) | {"strokes": plain_painting(each.strokes, arrays)}
            for each in result.teachers
        ],
        "levels": None,
        "training": None,
    }
    tree, states = (result.levels_of or result).state, [result.state, *(each.state for each in result.teachers)]
    if tree.hierarchy is not None and not result.is_tiled:
        tags = [to_plain(tag) for tag in tree.hierarchy.tags.values()]
        plain["levels"] = {"settings": tree.settings.model_dump(exclude={"threads"}), "tags": tags}
    if (trained := Learning.find_trained_state(states[0], states[1:])) is not None:
        first = next((n for n, own in enumerate(states) if _is_same_image(own.raster, trained.cache.image)), 0)
        was_seen, class_map = trained.cache.user_saw_base, trained.class_map.tolist()
        plain["training"] = {"image": first, "was seen": was_seen, "class map": class_map}
    return plain


def result_from(plain: dict[str, Any], layers: list[Layer], arrays: Arrays) -> Result:
    """This is slow. A teacher whose image has changed is left out, but what it taught stays in the model."""
    source, state = _state_from(plain, layers, arrays)
    script, teachers, images = Script(), [], {0: state.raster}
    for number, each in enumerate(plain["teachers"], 1):
        try:
            own_source, own = _state_from(each, layers, arrays)
        except ImageChanged:
            continue
        strokes = painting_from(each["strokes"], own_source.layer.shape, arrays)
        teachers.append(Teacher(f"opened_{number}", own_source, own, strokes))
        script = applying_script(own_source, model_script(own.model, script)).then(f"opened_{number} = result")
        images[number] = own.raster
    if (levels := plain["levels"]) is not None:
        settings, tags = Settings(**levels["settings"]), from_plain(tuple[ClassTag, ...], levels["tags"], {})
        tree = finish(run(source.image(), mask=source.mask(), **source.axes, **settings.model_dump())).hierarchy
        state = replace(state, hierarchy=tree and replace(tree, tags={tag.class_id: tag for tag in tags}))
    if (training := plain["training"]) is not None:
        first, class_map = images.get(training["image"], state.raster), checked(list[int], training["class map"])
        learning, was_seen = Learning(method_for(state.settings)), checked(bool, training["was seen"])
        kind = TrainedTiledState if isinstance(state, TiledState) else TrainedState
        cache = learning.restored_cache(state, first, was_seen, np.array(class_map))
        state = kind.extending(state, cache, np.array(class_map))
    return Result(
        source,
        state,
        applying_script(source, model_script(state.model, script)),
        f"Opened with {classes_in(state)}.",
        is_steered=True,
        hidden=checked(frozenset[int] | None, plain["hidden"]),
        teachers=tuple(teachers),
    )


def _state_from(plain: dict[str, Any], layers: list[Layer], arrays: Arrays) -> tuple[LayerSource, State]:
    source, model = source_from(plain["source"], layers, arrays), model_from_plain(plain["model"], "in it")
    opened, components = open_source(source.image(), mask=source.mask(), **source.axes), arrays.at(plain["components"])
    if components is None:  # A result in tiles has no stored labels, which could be out of date.
        in_tiles = PRESETS[model.settings.preset].works_in_tiles
        state = finish(run_model(model, opened, tiled=in_tiles, unit=source.unit))
        if plain.get("fixed pixels") is None or not isinstance(state, TiledState):
            return source, state
        return source, with_strokes(state, _fixed_pixels(plain["fixed pixels"], source, model, arrays))
    _check_components(components, source, model)
    image, keeps_ids = opened.whole(), checked(bool, plain["keeps ids"])
    if plain["digest"] not in (None, _digest(image)):
        raise ImageChanged(source.name)
    if model.features is None:
        return source, State(image, Maps.of_labels(components), model, History(), "opened", keeps_ids=keeps_ids)
    state = _applied(model, image, source)
    has_no_digest = plain["digest"] is None and not all(isinstance(p.layer.pixels, np.ndarray) for p in source.pieces)
    if has_no_digest and np.mean(state.maps.components == components) < _REPEATED:
        raise ImageChanged(source.name)
    return source, replace(state, maps=state.maps.with_components(components), fitted=model, keeps_ids=keeps_ids)


def _fixed_pixels(plain: list, source: LayerSource, model: Model, arrays: Arrays) -> SparseLabels:
    pixels, components = (np.asarray(arrays.at(each)) for each in plain)
    is_valid = pixels.ndim == 1 and pixels.shape == components.shape and pixels.dtype.kind == "i"
    is_valid = is_valid and bool(((pixels >= 0) & (pixels < math.prod(source.shape))).all())
    if not is_valid or components.max(initial=0) > len(model.component_class):
        raise ValueError("its strokes do not match their image")
    return SparseLabels(source.shape, pixels, components)


def _is_same_image(first: Raster, second: Raster) -> bool:
    return first is second or (isinstance(first, Image) and isinstance(second, Image) and first.inside is second.inside)


def _applied(model: Model, image: Image, source: LayerSource) -> State:
    """Apply a model to an image that has been read already, so that a lazy one is not read twice."""
    time_axis = None if image.time_axis is None else image.time_axis + 1
    spacing = source.axes["spacing"]
    state = finish(run_model(model, image.channels, 0, time_axis, image.inside, spacing, unit=source.unit))
    if not isinstance(state.image.inside, np.ndarray):
        raise MemoryError("The project's result no longer fits in memory. Allow more with MMSEG_MEMORY.")
    return state


def _check_components(components: np.ndarray, source: LayerSource, model: Model) -> None:
    is_valid = components.shape == source.shape and components.dtype == np.uint8
    if not is_valid or components.max() > len(model.component_class):
        raise ValueError("its labels do not match their image")


def _digest(image: Image) -> str:
    """Return the digest of the pixels as they were read, before any model rescaled them."""
    return pixel_digest(replace(image, channels=image.recorded))
