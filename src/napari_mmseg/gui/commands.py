"""What the panels ask of a session. Each step also adds its line to the result's script."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from napari_mmseg import steering
from napari_mmseg.analysis.script import Code, Script, call, embedded, import_of
from napari_mmseg.api import run as run_fit
from napari_mmseg.api import run_model
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.state import Progress, State
from napari_mmseg.core.tally import relabel
from napari_mmseg.gui.fitting import Fit
from napari_mmseg.gui.provenance import inputs_script
from napari_mmseg.gui.result import Result
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.source import Source


def run(session: Session, source: Source, settings: Settings, **options: Any) -> None:
    """`options` are fields of `Fit`."""
    chosen: dict[str, Any] = {"preset": settings.preset} | settings.overrides()

    def states() -> Iterator[State | Progress]:
        return run_fit(source.image(), mask=source.mask(), **source.axes, **chosen)

    def script(stopped_at: int | None) -> Script:
        lines, arguments = inputs_script(source)
        if stopped_at is None:
            line = f"result = {call('segment', Code('image'), **arguments, **chosen)}"
            return Script().then(lines).then(line, "from napari_mmseg import segment")
        started = Script().then(lines, "from napari_mmseg import iterate")
        return started.then_states(call("iterate", Code("image"), **arguments, **chosen), stopped_at)

    session.start(Fit(source, states, script, earlier=session.result, **options))


def apply_model(session: Session, source: Source, model: Model, origin: Script, cluster: str) -> None:
    """`origin` is a script that sets `model`."""

    def script(stopped_at: int | None) -> Script:
        lines, arguments = inputs_script(source)
        if stopped_at is None:
            return origin.then(lines).then(f"result = {call('model.apply', Code('image'), **arguments)}")
        return origin.then(lines).then_states(call("model.iterate", Code("image"), **arguments), stopped_at)

    def states() -> Iterator[State | Progress]:
        return run_model(model, source.image(), mask=source.mask(), **source.axes)

    session.start(Fit(source, states, script, cluster=cluster))


def refine(session: Session, start: Result, strokes: np.ndarray | None = None, amends: bool = False) -> None:
    def script(stopped_at: int | None) -> Script:
        lines = start.script if strokes is None else start.script.then(lambda: embedded("strokes", strokes))
        states = call("refine", Code("result"), strokes=None if strokes is None else Code("strokes"))
        return replace(lines, imports=lines.imports | {import_of(steering.refine)}).then_states(states, stopped_at)

    def states() -> Iterator[State]:
        for state in steering.refine(start.state, strokes):
            if state.stop_reason is not None and strokes is None:
                state = replace(state, stop_reason="refined")
            elif state.stop_reason is not None:
                state = replace(
                    state, stop_reason=f"with {_share_changed(start.state, state):.2%} of the pixels changed"
                )
            yield state

    session.start(Fit(start.source, states, script, start, amends=amends))


def split(session: Session, start: Result, label: int) -> None:
    def states() -> list[State]:
        return [replace(steering.split(start.state, label), stop_reason="split")]

    session.start(Fit(start.source, states, lambda _: start.script.then_call(steering.split, label), start))


def merge(session: Session, start: Result, labels: list[int]) -> None:
    session.adopt(replace(start.edited(steering.merge, labels), labelling=object(), outcome="merged"))


def rename(session: Session, start: Result, label: int, name: str) -> None:
    session.adopt(start.edited(steering.rename, label, name))


def recolour(session: Session, start: Result, label: int, colour: str) -> None:
    session.adopt(start.edited(steering.recolour, label, colour))


def toggle_hidden(session: Session, start: Result, track: int) -> None:
    session.adopt(replace(start, hidden=start.hidden ^ {track}))


def set_count(session: Session, start: Result, n_classes: int, amends: bool) -> Result:
    """Another level of the hierarchy. Coming back to where the slider started gives that very result."""
    tree = start.levels_of or start
    level = tree
    if n_classes != tree.state.n_classes:
        script = tree.script.then(f"result = result.with_classes({n_classes})")
        state = tree.state.with_classes(n_classes)
        level = Result(tree.source, state, script, "set by the slider", tree.run, levels_of=tree)
    session.adopt(level, amends)
    return level


def _share_changed(before: State, after: State) -> float:
    """By class, since a new class shifts the labels of others."""
    labels = {tag.track: label for label, tag in enumerate(after.model.classes, 1)}
    expected = relabel(before.labels, np.array([0, *(labels.get(tag.track, 0) for tag in before.model.classes)]))
    return np.count_nonzero(expected != after.labels) / np.count_nonzero(after.labels)
