"""What the panels ask of a session. Each step also adds its line to the result's script."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_mmseg import steering
from napari_mmseg.analysis.script import Code, Script, call, embedded, import_of
from napari_mmseg.api import run as run_fit
from napari_mmseg.api import run_model
from napari_mmseg.core.model import Model
from napari_mmseg.core.regions import shape_of
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.state import Progress, State
from napari_mmseg.gui.fitting import FitRequest
from napari_mmseg.gui.geometry import visible_region
from napari_mmseg.gui.provenance import inputs_script
from napari_mmseg.gui.result import Result, Teacher
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.source import LayerSource
from napari_mmseg.gui.strokes import SparseLabels, Taught
from napari_mmseg.kernels.tally import relabel
from napari_mmseg.methods.base import finish

_SMALL_PART = 0.5  # of the image; a larger part on screen is not worth labelling first


def run(
    session: Session, source: LayerSource, settings: Settings, taught: Taught | None = None, **options: Any
) -> None:
    """`options` are fields of `FitRequest`."""
    chosen: dict[str, Any] = {"preset": settings.preset} | settings.overrides()

    def states() -> Iterator[State | Progress]:
        strokes = None if taught is None else _strokes_on(source, taught)
        return run_fit(source.image(), mask=source.mask(), strokes=strokes, **source.axes, **chosen)

    def script(stopped_at: int | None) -> Script:
        inputs, arguments = inputs_script(source)
        lines = Script().then(inputs)
        if taught is not None:
            lines, arguments["strokes"] = (
                lines.then(lambda: embedded("strokes", _strokes_on(source, taught))),
                Code("strokes"),
            )
        if stopped_at is None:
            line = f"result = {call('segment', Code('image'), **arguments, **chosen)}"
            return lines.then(line, "from napari_mmseg import segment")
        started = replace(lines, imports=lines.imports | {"from napari_mmseg import iterate"})
        return started.then_states(call("iterate", Code("image"), **arguments, **chosen), stopped_at)

    session.start(FitRequest(source, states, script, earlier=session.result, taught=taught, **options))


def apply_model(
    session: Session, source: LayerSource, model: Model, origin: Script, cluster: str, **options: Any
) -> None:
    """`origin` is a script that sets `model`, and `options` are fields of `FitRequest`."""

    def script(stopped_at: int | None) -> Script:
        if stopped_at is None:
            return applying(source, origin)
        lines, arguments = inputs_script(source)
        return origin.then(lines).then_states(call("model.iterate", Code("image"), **arguments), stopped_at)

    def states() -> Iterator[State | Progress]:
        return run_model(model, source.image(), mask=source.mask(), **source.axes)

    session.start(FitRequest(source, states, script, cluster=cluster, **options))


def applying(source: LayerSource, origin: Script) -> Script:
    """`origin` sets `model`."""
    lines, arguments = inputs_script(source)
    return origin.then(lines).then(f"result = {call('model.apply', Code('image'), **arguments)}")


def carry(session: Session, start: Result, source: LayerSource, cluster: str) -> None:
    """Apply a result's model to another image. The strokes so far go on training it there."""
    teachers, origin = start.teachers, start.script.then("model = result.model")
    if session.strokes.current.sheet_on(start.source) is not None:
        teacher = Teacher(f"painted_{len(origin.parts)}", start.source, start.state)
        teachers, origin = (*teachers, teacher), origin.then(f"{teacher.name} = result")
    others = tuple(teacher for teacher in teachers if not teacher.source.has_pixels_of(source))
    apply_model(session, source, start.state.model, origin, cluster, lineage=start.lineage, teachers=others)


def refine(session: Session, start: Result) -> None:
    """It completes the present undo step."""

    def script(stopped_at: int | None) -> Script:
        return _with_refine(start.script).then_states(call("refine", Code("result")), stopped_at)

    def states() -> Iterator[State]:
        return (replace(state, stop_reason=state.stop_reason and "refined") for state in steering.refine(start.state))

    session.start(FitRequest(start.source, states, script, start, amends=True))


def teach(session: Session, start: Result, taught: Taught, features: str) -> None:
    """With the strokes on the result's image and on its teachers'. The part on screen is labelled first."""
    source, chosen = start.source, None if features == start.state.settings.features else features
    seen = source.part_of_labels(visible_region(source.layer, session.viewer))
    first = seen if math.prod(shape_of(seen)) < _SMALL_PART * math.prod(source.shape) else None
    teachers = [teacher for teacher in start.teachers if _strokes_on(teacher.source, taught).any()]

    def script(stopped_at: int | None) -> Script:
        lines, others = start.script.then(lambda: embedded("strokes", _strokes_on(source, taught))), []
        for name, other, _ in teachers:
            lines = lines.then(partial(lambda n, o: embedded(f"{n}_strokes", _strokes_on(o, taught)), name, other))
            others.append((Code(name), Code(f"{name}_strokes")))
        states = call("refine", Code("result"), strokes=Code("strokes"), others=others or None, features=chosen)
        return _with_refine(lines).then_states(states, None)

    def states() -> Iterator[State]:
        """Not the sweeps in between, which would take longer to draw than to do."""
        others = [(teacher.state, _strokes_on(teacher.source, taught)) for teacher in teachers]
        steps = steering.refine(start.state, _strokes_on(source, taught), first=first, others=others, features=chosen)
        if first is not None:
            yield next(steps)
        state = finish(steps)
        yield replace(state, stop_reason=f"with {_share_changed(start.state, state):.2%} of the pixels changed")

    session.start(FitRequest(source, states, script, start, taught=taught, has_preview=first is not None))


def split(session: Session, start: Result, label: int) -> None:
    def states() -> list[State]:
        return [replace(steering.split(start.state, label), stop_reason="split")]

    session.start(FitRequest(start.source, states, lambda _: start.script.then_call(steering.split, label), start))


def merge(session: Session, start: Result, labels: list[int]) -> None:
    session.adopt(replace(start.edited(steering.merge, labels), labelling=object(), outcome="merged"))


def rename(session: Session, start: Result, label: int, name: str) -> None:
    session.adopt(start.edited(steering.rename, label, name))


def recolour(session: Session, start: Result, label: int, colour: str) -> None:
    session.adopt(start.edited(steering.recolour, label, colour))


def toggle_hidden(session: Session, start: Result, class_id: int) -> None:
    session.adopt(replace(start, hidden=start.hidden ^ {class_id}))


def set_count(session: Session, start: Result, n_classes: int, amends: bool) -> Result:
    """Another level of the hierarchy. Coming back to where the slider started gives that very result."""
    tree = start.levels_of or start
    level = tree
    if n_classes != tree.state.n_classes:
        script = tree.script.then(f"result = result.with_classes({n_classes})")
        state = tree.state.with_classes(n_classes)
        level = Result(tree.source, state, script, "set by the slider", tree.run, levels_of=tree, lineage=tree.lineage)
    session.adopt(level, amends)
    return level


def _share_changed(before: State, after: State) -> float:
    """By class, since a new class shifts the labels of others."""
    labels = {tag.class_id: label for label, tag in enumerate(after.model.classes, 1)}
    expected = relabel(before.labels, np.array([0, *(labels.get(tag.class_id, 0) for tag in before.model.classes)]))
    return np.count_nonzero(expected != after.labels) / np.count_nonzero(after.labels)


def _strokes_on(source: LayerSource, taught: Taught) -> np.ndarray:
    return next((marks for sheet, marks in taught.items() if sheet.lies_on(source)), SparseLabels()).drawn(source.shape)


def _with_refine(script: Script) -> Script:
    return replace(script, imports=script.imports | {import_of(steering.refine)})
