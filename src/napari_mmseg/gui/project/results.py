"""A result in a project. Its labels are kept as they are, and its other maps come from applying its model again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from napari.layers import Layer

from napari_mmseg.analysis.script import Script, import_of
from napari_mmseg.api import run, run_model
from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.batch.recipe_file import checked, plain_recipe, recipe_from_plain
from napari_mmseg.core.history import History
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.model import ClassTag, Model
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.source import open_source
from napari_mmseg.core.state import State
from napari_mmseg.files.models import model_from_plain, plain_model
from napari_mmseg.files.records import from_plain, to_plain
from napari_mmseg.gui import commands
from napari_mmseg.gui.axes import Role
from napari_mmseg.gui.project.archive import Arrays
from napari_mmseg.gui.result import Result, Teacher
from napari_mmseg.gui.source import Channel, LayerSource
from napari_mmseg.learning.method import Learning
from napari_mmseg.methods import method_for
from napari_mmseg.methods.base import finish

_BEFORE_EXCLUSIONS = {"exclude_artefacts": False}  # for a project that is older than this setting
_Channel = tuple[int, int | None, str]  # the place of its layer, its index and its name


def plain_channels(channels: list[Channel] | tuple[Channel, ...], layers: list[Layer]) -> list[_Channel]:
    return [(layers.index(channel.layer), channel.index, channel.name) for channel in channels]


def channels_from(plain: Any, layers: list[Layer]) -> list[Channel]:
    return [Channel(layers[place], index, name) for place, index, name in checked(list[_Channel], plain)]


def is_whole(source: LayerSource, layers: list[Layer]) -> bool:
    """Whether the layers that it reads are still there."""
    return all(layer in layers for layer in (source.whole or source).layers)


def plain_source(source: LayerSource, layers: list[Layer], arrays: Arrays) -> dict[str, Any]:
    """With its mask as it was for the run, whatever has become of that layer."""
    return {
        "layer": layers.index(source.layer),
        "roles": [role.name for role in source.roles],
        "channels": plain_channels(source.channels, layers),
        "recorded": plain_channels((source.whole or source).channels, layers),
        "region": [[int(part.start), int(part.stop)] for part in source.region],
        "mask": None if source.mask_layer is None else arrays.keep(source.masks[0]() != 0),
        "mask layer": layers.index(source.mask_layer) if source.mask_layer in layers else None,
        "masking": source.masking and plain_recipe(source.masking),
    }


def source_from(plain: dict[str, Any], layers: list[Layer], arrays: Arrays) -> LayerSource:
    roles = [Role[name] for name in plain["roles"]]
    region = tuple(slice(*part) for part in checked(list[tuple[int, int]], plain["region"]))
    source = LayerSource.of(layers[plain["layer"]], roles, channels_from(plain["channels"], layers), None, region)
    source = source.among(channels_from(plain["recorded"], layers))
    if (mask := arrays.at(plain["mask"])) is None:
        return source
    masking: Recipe | None = plain["masking"] and recipe_from_plain(plain["masking"])
    layer = source.layer if plain["mask layer"] is None else layers[plain["mask layer"]]
    return replace(source, masks=(lambda: mask, *source.masks), mask_layer=layer, masking=masking)


def plain_result(result: Result, layers: list[Layer], arrays: Arrays) -> dict[str, Any]:
    """The first of its images is its own. The others are those whose strokes teach it too."""
    state, tree = result.state, (result.levels_of or result).state
    images = [(result.source, state), *((each.source, each.state) for each in result.teachers)]
    images = [(source, own) for source, own in images if is_whole(source, layers)]
    plain: dict[str, Any] = {"hidden": sorted(map(int, result.hidden)), "levels": None, "lesson": None}
    plain["images"] = [
        {
            "source": plain_source(source, layers, arrays),
            "model": plain_model(own.model),
            "components": None if result.tiles else arrays.keep(own.maps.components),
            "keeps ids": own.keeps_ids,
        }
        for source, own in images
    ]
    if tree.hierarchy is not None and result.tiles is None:
        tags = [to_plain(tag) for tag in tree.hierarchy.tags.values()]
        plain["levels"] = {"settings": tree.settings.model_dump(exclude={"threads"}), "tags": tags}
    if (taught := Learning.find_trained_state(state, [own for _, own in images[1:]])) is not None:
        place = next((n for n, (_, own) in enumerate(images) if own.image.inside is taught.cache.image.inside), 0)
        plain["lesson"] = {"image": place, "was seen": taught.cache.user_saw_base, "homes": taught.class_map.tolist()}
    return plain


@dataclass(frozen=True, eq=False)
class Reopening:
    source: LayerSource
    model: Model
    work: Callable[[], Result] | None  # slow, for any thread. None for a result in tiles, whose model is applied anew


def reopening(plain: dict[str, Any], layers: list[Layer], arrays: Arrays) -> Reopening:
    images = [
        (
            source_from(each["source"], layers, arrays),
            model_from_plain(each["model"], "in it"),
            arrays.at(each["components"]),
            checked(bool, each["keeps ids"]),
        )
        for each in plain["images"]
    ]
    source, model, components, _ = images[0]
    hidden, levels, lesson = frozenset(checked(list[int], plain["hidden"])), plain["levels"], plain["lesson"]
    if levels is not None:
        settings, tags = (
            Settings(**_BEFORE_EXCLUSIONS | levels["settings"]),
            from_plain(tuple[ClassTag, ...], levels["tags"], {}),
        )
    if lesson is not None:
        place, user_saw_base = range(len(images))[lesson["image"]], checked(bool, lesson["was seen"])
        class_map = np.array(checked(list[int], lesson["homes"]))

    def work() -> Result:
        state, *others = states = [_state(*each) for each in images]
        if levels is not None:
            tree = finish(run(source.image(), mask=source.mask(), **source.axes, **settings.model_dump())).hierarchy
            state = replace(state, hierarchy=tree and replace(tree, tags={tag.class_id: tag for tag in tags}))
        if lesson is not None:
            state = Learning(method_for(model.settings)).restore_training(
                state, states[place].image, user_saw_base, class_map
            )
        script, teachers = Script(), []
        for number, ((other, own_model, *_), own) in enumerate(zip(images[1:], others, strict=True)):
            teachers.append(Teacher(f"opened_{number}", other, own))
            script = commands.applying(other, model_script(own_model, script)).then(f"opened_{number} = result")
        script = commands.applying(source, model_script(model, script))
        return Result(source, state, script, "as the project had them", hidden=hidden, teachers=tuple(teachers))

    return Reopening(source, model, None if components is None else work)


def model_script(model: Model, before: Script) -> Script:
    """With lines that set `model`. They are written anew, since no text of a file may become code."""
    line = "model = model_from_plain({!r}, 'of a project')"
    return before.then(lambda: Script().then(line.format(plain_model(model)), import_of(model_from_plain)))


def _state(source: LayerSource, model: Model, components: np.ndarray, keeps_ids: bool) -> State:
    if (
        components.shape != source.shape
        or components.dtype != np.uint8
        or components.max() > len(model.component_class)
    ):
        raise ValueError("The project is damaged: its labels do not match their image.")
    opened = open_source(source.image(), mask=source.mask(), **source.axes)
    if model.features is None:
        return State(opened.whole(), Maps.of_labels(components), model, History(), "opened", keeps_ids=keeps_ids)
    state = finish(run_model(model, opened))
    if not isinstance(state.image.inside, np.ndarray):
        raise ValueError("The project's result no longer fits in memory. Allow more with MMSEG_MEMORY.")
    return replace(state, maps=state.maps.with_components(components), fitted=model, keeps_ids=keeps_ids)
