"""The whole window as a project's document, and back."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Layer

from napari_mmseg.analysis.script import Script
from napari_mmseg.batch.recipe_file import checked
from napari_mmseg.batch.selection import Objects
from napari_mmseg.core.settings import Settings
from napari_mmseg.files.records import to_plain
from napari_mmseg.gui import commands
from napari_mmseg.gui.axes import Role
from napari_mmseg.gui.kinds import is_ours
from napari_mmseg.gui.mask_steps import remember
from napari_mmseg.gui.panels.object_tools import paint_over
from napari_mmseg.gui.project import results
from napari_mmseg.gui.project.archive import Arrays, read_project
from napari_mmseg.gui.project.layers import Loaded, is_kept, load_layers, plain_layers
from napari_mmseg.gui.result import Result
from napari_mmseg.gui.source import LayerSource
from napari_mmseg.gui.study import Study
from napari_mmseg.gui.task import Task


def capture(study: Study, folder: Path) -> tuple[dict[str, Any], Arrays]:
    """Our layers that the result gives again are left out. Strokes of other results are kept as plain layers."""
    session, inputs, arrays = study.session, study.inputs, Arrays()
    everything, result = [layer for layer in session.viewer.layers if is_kept(layer)], session.result
    result = result if result is not None and results.is_whole(result.source, everything) else None
    current = session.strokes.current
    is_taken = current.basis is None or result is not None
    sheets = [sheet for sheet in current.sheets if is_taken and results.is_whole(sheet.source, everything)]
    again = [sheet.layer for sheet in sheets] + [session.outputs.layer(key) for key in ("labels", "objects") if result]
    strokes = [sheet.layer for sheet in session.strokes.sheets]
    layers = [
        layer
        for layer in everything
        if layer not in again and (not is_ours(layer) or layer in strokes or session.outputs.is_persistent(layer))
    ]

    def place(layer: Layer | None) -> int | None:
        return layers.index(layer) if layer in layers else None

    wanted, settings = study.objects.wanted, study.settings.settings()
    content = {
        "layers": plain_layers(layers, folder, arrays),
        "image": place(inputs.picker.layer),
        "roles": [role.name for role in inputs.roles],
        "channels": results.plain_channels(inputs.channels, layers),
        "mask": place(inputs.mask.layer),
        "settings": settings.overrides() | {"preset": settings.preset, "threads": None},
        "slices": [int(step) for step in session.viewer.dims.current_step],
        "result": result and results.plain_result(result, layers, arrays),
        "strokes before any run": current.basis is None,
        "strokes": [
            {
                "source": results.plain_source(sheet.source, layers, arrays),
                "values": arrays.keep(sheet.read().drawn(sheet.source.shape)),
            }
            for sheet in sheets
        ],
        "painted labels": arrays.keep(session.outputs.edited("labels")),
        "objects": wanted and to_plain(wanted),
        "shows objects": study.objects.found_with is not None,
        "painted objects": arrays.keep(session.outputs.edited("objects")),
        "object edits": {mark: arrays.keep(edited) for mark, edited in study.objects.edits().items()},
        "thickness": study.profiles.wants_thickness,
    }
    return content, arrays


@dataclass(frozen=True, eq=False)
class Opened:
    path: Path
    stored: dict[str, Any]
    arrays: Arrays
    layers: list[Loaded]


def load(path: Path) -> Opened:
    """On any thread. It reads the images, so that a missing one is known before anything is closed."""
    with read_project(path) as (stored, arrays):
        return Opened(path, stored, arrays, load_layers(stored["layers"], path.parent, arrays))


def restore(study: Study, opened: Opened, task: Task, then: Callable[[list[np.ndarray]], None]) -> None:
    """In place of the viewer's layers. `then` comes last, and gets the edits that are yet to be shown."""
    session, stored, arrays = study.session, opened.stored, opened.arrays
    layers = [each.kind(each.data, **each.style) for each in opened.layers]
    for layer, each in zip(layers, opened.layers, strict=True):
        if each.made is not None:
            remember(layer, each.made[0], layer if each.made[1] is None else layers[each.made[1]])
    changed = [layer.name for layer, each in zip(layers, opened.layers, strict=True) if each.has_changed]
    sheets = [
        (results.source_from(each["source"], layers, arrays), arrays[each["values"]]) for each in stored["strokes"]
    ]
    again = None if changed or stored["result"] is None else results.reopening(stored["result"], layers, arrays)
    settings, objects = Settings(**stored["settings"]), checked(Objects | None, stored["objects"])
    painted, found = arrays.at(stored["painted labels"]), arrays.at(stored["painted objects"])
    edits = {mark: arrays[place] for mark, place in stored["object edits"].items()}
    is_unrun, shows_objects = (checked(bool, stored[key]) for key in ("strokes before any run", "shows objects"))

    session.forget_all()
    session.viewer.layers.clear()
    session.viewer.layers.extend(layers)
    _choose_inputs(study, stored, layers)
    study.settings.choose(settings)
    study.profiles.wants_thickness = checked(bool, stored["thickness"])
    session.viewer.reset_view()
    if len(steps := checked(list[int], stored["slices"])) == session.viewer.dims.ndim:
        session.viewer.dims.current_step = steps

    def as_layers() -> None:
        """For strokes whose classes are not there to give them a meaning."""
        for source, values in sheets:
            data, keywords = source.placement.spread(values), source.placement.keywords()
            session.viewer.add_labels(data, name=f"{source.name} saved strokes", **keywords)

    def paint(begin: Callable[[LayerSource], Any]) -> None:
        for source, values in sheets:
            begin(source).add(values)
        session.strokes.current.take_as_applied()

    def deliver(result: Result | str) -> None:
        if isinstance(result, str):
            as_layers()
            raise ValueError(result)
        session.adopt(result)
        session.outputs.show("labels", True)
        if painted is not None and (layer := session.outputs.layer("labels")) is not None:
            paint_over(layer, result.source.placement.spread(painted))
        paint(session.strokes.begin if is_unrun else session.strokes.sheet)
        session.changed.emit()
        if objects is not None:
            study.objects.choose(objects, edits)
        if objects is not None and shows_objects:
            study.objects.find_with(objects, found)
        then([] if found is None else [found])

    if changed:
        as_layers()
        raise ValueError(f"{changed[0]} has changed since the project was saved, so its result is not brought back.")
    if again is not None and (work := again.work) is not None:
        session.say(f"Opening {opened.path.name}…")
        task.call(lambda: _or_why_not(work), lambda result: study.inputs.guarded(lambda: deliver(result))())
        return
    paint(session.strokes.begin)
    if again is not None:
        commands.apply_model(session, again.source, again.model, results.model_script(again.model, Script()), "")
    session.changed.emit()
    then([])


def _or_why_not(work: Callable[[], Result]) -> Result | str:
    try:
        return work()
    except (ValueError, OSError) as error:
        return str(error)


def _choose_inputs(study: Study, stored: dict[str, Any], layers: list[Layer]) -> None:
    if stored["image"] is None:
        return
    inputs = study.inputs
    inputs.picker.choose(layers[stored["image"]])
    for box, name in zip(inputs.role_boxes, stored["roles"], strict=False):
        box.setCurrentText(Role[name].value)
    wanted = [(channel.layer, channel.index) for channel in results.channels_from(stored["channels"], layers)]
    offered = {(channel.layer, channel.index): channel for channel in inputs.offered}
    inputs.choose_channels([offered[key] for key in wanted if key in offered])
    inputs.mask.choose(None if stored["mask"] is None else layers[stored["mask"]])
