"""The steps of the assay, one of which is shown at a time, in the dock and as a layer."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QLabel, QWidget

from napari_mmseg.analysis.figures import average
from napari_mmseg.analysis.units import column_of
from napari_mmseg.batch.selection import MeasuredObjects
from napari_mmseg.cells.assay import file_kind
from napari_mmseg.cells.columns import ObjectSet
from napari_mmseg.cells.editing import is_column_of
from napari_mmseg.cells.stains import STAIN_NAMES
from napari_mmseg.cells.steps import Cells, Positive, Ratio, Ring, SetStep, Spots, Step
from napari_mmseg.core.palette import class_colour
from napari_mmseg.core.state import Progress, Steps
from napari_mmseg.document.assay_defaults import default_step
from napari_mmseg.document.axes import counted
from napari_mmseg.document.commands.assay import add_step, assay_of, change_step, remove_step, set_assay_options
from napari_mmseg.files.tables import write_csv
from napari_mmseg.gui.kinds import Content
from napari_mmseg.gui.panels.objects.assay.editors import CellsEditor, Editor, RatioEditor, RingEditor, SpotsEditor
from napari_mmseg.gui.panels.objects.assay.fields import Choice, Text
from napari_mmseg.gui.panels.objects.assay.threshold import CALL_COLOURS, PositiveEditor
from napari_mmseg.gui.saving import LABEL_FORMATS, TABLE_FORMATS, calibration_of, save
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.table import readable
from napari_mmseg.gui.widgets import Note, Panel, column, enable, row, tick
from napari_mmseg.scale.export import object_steps

_KINDS: dict[type[Step], tuple[Callable[[Session], Editor], str]] = {
    Ring: (RingEditor, "Measure a band around each object, such as the cytoplasm next to a nucleus."),
    Cells: (CellsEditor, "Grow a cell from each object."),
    Spots: (SpotsEditor, "Count and measure small bright spots in each object."),
    Ratio: (RatioEditor, "Add a column that is one column divided by another."),
    Positive: (PositiveEditor, "Add a column that says whether each object is positive. Nothing is deleted."),
}
_BACKGROUND_TIP = "Add the columns “net mean” and “net total”, which are less the level between the cells."
_STAINS_TIP = "Also measure the optical density of two stains in a brightfield image."
_HINT = "Each step adds columns to the table of objects."
_SET_COLOURS, _SPOT_COLOURS = [class_colour(number) for number in range(12)], ["#ffea00"]


class AssayPanel(Panel):
    shown = Signal()  # `step` or `first_column` may be another

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.adders = {
            kind: self.button(kind.__name__, tip, partial(self._add, kind)) for kind, (_, tip) in _KINDS.items()
        }
        self.editors = {kind: editor(session) for kind, (editor, _) in _KINDS.items()}
        self.which, self.name = Choice("The step to show."), Text("The step's name, with which its columns begin.")
        self.remove = self.button("Remove", "Remove this step.", lambda: remove_step(self.document, self._place))
        self.background, self.stains = tick("Subtract background", _BACKGROUND_TIP), Choice(_STAINS_TIP)
        self.note = Note()
        self.save_table = self.button("Its table…", "A CSV file with a row for each of this set.", self._save_table)
        self.save_labels = self.button("Its labels…", "A label image of this set.", self._save_labels)
        self._step_row = QWidget()
        column(row(self.which, QLabel("Name"), self.name, self.remove), parent=self._step_row)
        outcome = row(self.note, self.save_table, self.save_labels)
        outcome.setStretchFactor(self.note, 1)
        column(
            row(self.background, self.stains),
            row(QLabel("Add"), *self.adders.values()),
            self._step_row,
            *self.editors.values(),
            outcome,
            parent=self,
        )
        self.step: Step | None = None  # the one that is shown
        self._place = 0
        self._drawn: tuple[object, object] = (None, None)  # the measurements and the step that the layer is from
        self.which.activated.connect(self._choose)
        self.name.edited.connect(
            self.guarded(lambda: change_step(self.document, self._place, name=self.name.text().strip()))
        )
        self._connect(self.background.clicked, "subtract_background", self.background.isChecked)
        self._connect(self.stains.activated, "stains", self.stains.value)
        session.objects.changed.connect(self._on_change)
        session.outputs.changed.connect(self._outline_objects)
        session.said.connect(self._on_said)

    @property
    def first_column(self) -> int | None:
        """The place in the table of the first column that the shown step adds."""
        measured, step = self.session.objects.measured, self.step
        headings = measured.table if measured and step else ()
        return next((place for place, each in enumerate(headings) if step and is_column_of(step, each)), None)

    def why_not(self) -> str:
        return "" if self.work.own.objects.is_wanted else "Find objects first."

    def refresh(self) -> None:
        result, measured = self.work.result, self.session.objects.measured
        if result is None or not self.isVisible():
            return
        if not self.differs_from_last_call(self.work.own.objects.assay, result, measured, self._place):
            return
        assay, needs_memory = assay_of(self.work), result.why_not_in_memory("for this")
        self._place = max(min(self._place, len(assay.steps) - 1), 0)
        step = self.step = assay.steps[self._place] if assay.steps else None
        self.background.setChecked(assay.subtract_background)
        self.stains.offer([("No stains", None), *((f"{name} stains", name) for name in STAIN_NAMES)], assay.stains)
        has_colours = len((result.source.whole or result.source).channel_names) == 3
        enable(self.background, "" if assay.subtract_background else needs_memory)
        enable(self.stains, "" if assay.stains else needs_memory or "This needs a colour image." * (not has_colours))
        for kind, button in self.adders.items():
            enable(button, needs_memory * issubclass(kind, SetStep) or "Find objects first." * (measured is None))
        self._step_row.setVisible(step is not None)
        for kind, editor in self.editors.items():
            editor.setVisible(type(step) is kind)
        if step is not None:
            self.which.offer([(f"{at + 1}. {each.name}", at) for at, each in enumerate(assay.steps)], self._place)
            self.name.setText(step.name)
            self.editors[type(step)].show_step(self._place, step)
        is_measured = measured is not None and self.first_column is not None
        self.note.setText(_in_words(step, measured) if step and measured and is_measured else _HINT * (step is None))
        for button in (self.save_table, self.save_labels):
            button.setVisible(isinstance(step, SetStep))
        self._draw(measured if is_measured and not result.is_tiled else None)
        self.shown.emit()

    def showEvent(self, event: object) -> None:
        self._refresh_anyway()

    def hideEvent(self, event: object) -> None:
        self._draw(None)

    def _refresh_anyway(self) -> None:
        self.differs_from_last_call()
        self._on_change()

    def _on_said(self, message: str, is_problem: bool) -> None:
        """A field whose value was refused goes back to the value that is in use."""
        if is_problem:
            self._refresh_anyway()

    def _connect(self, signal: Any, option: str, read: Callable[[], object]) -> None:
        signal.connect(self.guarded(lambda: set_assay_options(self.document, **{option: read()})))

    def _choose(self, place: int) -> None:
        self._place = place
        self._on_change()

    def _add(self, kind: type[Step]) -> None:
        if (measured := self.session.objects.measured) is not None:
            add_step(self.document, default_step(kind, self.work, measured.table))
            self._choose(len(assay_of(self.work).steps) - 1)

    def _draw(self, measured: MeasuredObjects | None) -> None:
        step, outputs = self.step, self.session.outputs
        if measured is None or step is None or isinstance(step, Ratio):
            self._drawn = None, None
            outputs.drop("assay")
        elif self._drawn[0] is not measured or self._drawn[1] != step.name:
            self._drawn, source = (measured, step.name), self.work.own.require_result().source
            if isinstance(step, Positive):
                calls = _calls_drawn(measured, step.name, self.work.own.require_result().state.image.time_axis)
                outputs.put("assay", Content(source, calls, CALL_COLOURS))
            elif step.name in measured.sets:
                colours = _SPOT_COLOURS if isinstance(step, Spots) else _SET_COLOURS
                outputs.put("assay", Content(source, measured.sets[step.name].objects, colours))
        self._outline_objects()

    def _outline_objects(self) -> None:
        """Filled objects would hide what the step has found."""
        layer, wanted = self.session.outputs.layer("objects"), self._drawn[0] is not None
        if layer is not None and layer.metadata.get("is outlined", False) != wanted:
            layer.metadata["is outlined"], layer.contour = wanted, int(wanted)

    def _save_table(self) -> None:
        self._save(TABLE_FORMATS, lambda path, chosen: write_csv(path, chosen.table))

    def _save_labels(self) -> None:
        calibration = calibration_of(self.work.own.require_result())
        self._save(LABEL_FORMATS, lambda path, chosen: object_steps(path, chosen.objects, calibration))

    def _save(self, formats: dict[str, str], write_set: Callable[[Path, ObjectSet], Iterable[Progress] | None]) -> None:
        own, name = self.work.own, assay_of(self.work).steps[self._place].name

        def write(path: Path) -> Steps[None]:
            measured = yield from own.objects.measuring(own.painted())
            yield from write_set(path, measured.sets[name]) or ()

        save(self, file_kind(name), formats, write)


def _calls_drawn(measured: MeasuredObjects, name: str, time_axis: int | None) -> np.ndarray:
    """Return 1 on the negative objects and 2 on the positive ones. A number may come back in another frame."""
    objects, table = measured.objects, measured.table
    numbers, calls = np.array(table["object"], int), np.nan_to_num(np.array(table[name], float) + 1)
    frames = np.array(table.get("frame", np.zeros(len(numbers))))
    lookup, planes = np.zeros(int(objects.max()) + 1, np.uint32), []
    for frame, plane in enumerate([objects] if time_axis is None else np.moveaxis(objects, time_axis, 0)):
        lookup[numbers[frames == frame]] = calls[frames == frame]
        planes.append(lookup[plane])
    return planes[0] if time_axis is None else np.stack(planes, time_axis)


def _in_words(step: Step, measured: MeasuredObjects) -> str:
    table = measured.table
    if isinstance(step, Spots):
        counts = table[f"{step.name} count"]
        if not (contrasts := measured.sets[step.name].table["contrast"]):
            return "No spots."
        found = f"{counted(sum(counts), 'spot')}, {average(counts):.1f} per object"
        return f"{found}. Least contrast: {readable(min(contrasts))}."
    if isinstance(step, Ring | Cells):
        return f"Found for {len(measured.sets[step.name].table['object']):,} of {len(table['object']):,}."
    heading, values = column_of(table, step.name)
    known = values[np.isfinite(values)]
    if not len(known):
        return "No object has a value."
    lacking = f" Without a value: {len(values) - len(known):,}." * (len(known) < len(values))
    if isinstance(step, Ratio):
        return f"The median of {heading} is {readable(float(np.median(known)))}.{lacking}"
    return f"{step.name}: {int(known.sum()):,} of {counted(len(known), 'object')}, or {known.mean():.1%}.{lacking}"
