"""The threshold of a positive step: typed, dragged on a histogram, or taken from clicks on examples."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QLabel

from napari_mmseg.analysis.units import column_of
from napari_mmseg.cells.steps import Positive
from napari_mmseg.cells.thresholds import suggested_threshold, threshold_from_examples
from napari_mmseg.document.axes import counted
from napari_mmseg.gui.panels.objects.assay.editors import Editor
from napari_mmseg.gui.panels.objects.assay.fields import Choice, Number
from napari_mmseg.gui.panels.objects.clicks import object_clicks
from napari_mmseg.gui.plot import Plot
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import column, enable, row, wrapped

CALL_COLOURS = ["#2f8fff", "#ff9d00"]  # of negative and of positive objects
_BINS = 60
_PLOT_TIP = "Click, or drag the line, to set the threshold. The heights are square roots, so that rare objects show."


class ThresholdPlot(Plot):
    moved = Signal(float)

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer, 64)
        self.values, self.step = np.zeros(0), Positive("", 0)
        self._bars = pg.BarGraphItem(x0=[], x1=[], height=[], pen=pg.mkPen(None))
        self.line = pg.InfiniteLine(movable=True, pen=pg.mkPen(CALL_COLOURS[1], width=2))
        self.plotItem.addItem(self._bars)
        self.plotItem.addItem(self.line)
        self.plotItem.hideAxis("left")
        self.setToolTip(wrapped(_PLOT_TIP))
        self.line.sigPositionChangeFinished.connect(lambda line: self._move(line.value()))
        self.scene().sigMouseClicked.connect(self._on_click)

    def draw(self) -> None:
        values, threshold = self.values[np.isfinite(self.values)], self.step.threshold
        low, high = values.min(initial=threshold), values.max(initial=threshold)
        width = (high - low or abs(high) or 1) / _BINS
        # The threshold is an edge, so that no bar has objects of both kinds.
        places, counts = np.unique(np.floor((values - threshold) / width), return_counts=True)
        brushes = [pg.mkBrush(CALL_COLOURS[bool(place >= 0) != self.step.below]) for place in places]
        starts = threshold + places * width
        self._bars.setOpts(x0=starts, x1=starts + width, height=np.sqrt(counts), brushes=brushes or None)
        self.plotItem.setRange(xRange=(low - width, high + width), yRange=(0, np.sqrt(counts.max(initial=1))))
        self.line.setValue(threshold)

    def _on_click(self, event: Any) -> None:
        self._move(self.plotItem.vb.mapSceneToView(event.scenePos()).x())

    def _move(self, value: float) -> None:
        """Keep no more digits than the mouse can give."""
        low, high = self.plotItem.vb.viewRange()[0]
        self.moved.emit(round(value, 2 - int(np.floor(np.log10(high - low)))))


class PositiveEditor(Editor[Positive]):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.which, self.side = (
            Choice("The column that decides."),
            Choice("The side of the threshold that is positive."),
        )
        self.threshold, self.plot = (
            Number("The threshold, which is the same for every image."),
            ThresholdPlot(session.viewer),
        )
        self.tools = {
            True: self.button("a positive", "Click objects that are positive.", lambda: self._choose(True), True),
            False: self.button("a negative", "Click objects that are negative.", lambda: self._choose(False), True),
        }
        first = row(self.which, self.side, self.threshold)
        for widget, stretch in ((self.which, 5), (self.side, 3), (self.threshold, 2)):
            first.setStretchFactor(widget, stretch)
        column(first, self.plot, row(QLabel("Or click on"), *self.tools.values()), parent=self)
        self._tool: bool | None = None
        self._examples: dict[tuple[int, ...], bool] = {}  # by the pixel that was clicked, whether it is positive
        self._taught: Positive | None = None  # the step as the examples left it
        self._on_mouse = object_clicks(self, self._take_example)
        self.which.activated.connect(self.guarded(self._take_column))
        self.bind(self.side.activated, "below", self.side.value)
        self.bind(self.threshold.edited, "threshold", self.threshold.value)
        self.plot.moved.connect(lambda value: self.guarded(lambda: self.change(threshold=value))())

    def show_step(self, place: int, step: Positive) -> None:
        super().show_step(place, step)
        self.which.offer(self.columns(), step.column)
        self.side.offer([("at least", False), ("below", True)], step.below)
        self.threshold.show_value(step.threshold)
        self.plot.values, self.plot.step = self._values(step.column), step
        self.plot.refresh()
        for button in self.tools.values():
            enable(button, self.work.own.require_result().why_not_in_memory("to click on examples"))

    def hideEvent(self, event: object) -> None:
        self._choose(None)
        self._examples = {}

    def _values(self, name: str) -> np.ndarray:
        try:
            return column_of(self.session.objects.measured.table if self.session.objects.measured else {}, name)[1]
        except ValueError:  # The column has yet to be measured.
            return np.zeros(0)

    def _take_column(self) -> None:
        if (name := self.which.value()) != self.plot.step.column:
            self.change(column=name, threshold=suggested_threshold(self._values(name)))

    def _choose(self, is_positive: bool | None) -> None:
        self._tool = None if is_positive == self._tool else is_positive
        for each, button in self.tools.items():
            button.setChecked(each == self._tool)
        if self._tool is None:
            self.session.mouse.release(self._on_mouse)
        else:
            self.session.mouse.lend(self._on_mouse, lambda: self._choose(None))

    def _take_example(self, objects: np.ndarray, pixel: tuple[int, ...]) -> None:
        step, measured = self.plot.step, self.session.objects.measured
        if measured is None or not objects[pixel]:
            raise ValueError("There is no object here.")
        if step != self._taught:  # Any other change to the step, such as Undo, starts afresh.
            self._examples = {}
        self._examples = {at: call for at, call in self._examples.items() if objects[at] not in (0, objects[pixel])}
        self._examples[pixel] = bool(self._tool)
        values, numbers = column_of(measured.table, step.column)[1], np.array(measured.table["object"])
        frames, axis = np.array(measured.table.get("frame", 0)), self.work.own.require_result().state.image.time_axis
        is_example = {call: np.zeros(len(values), bool) for call in (True, False)}
        for at, call in self._examples.items():
            is_example[call] |= (numbers == objects[at]) & (frames == (0 if axis is None else at[axis]))
        positives, negatives = (values[is_example[call] & np.isfinite(values)] for call in (True, False))
        threshold, below, n_wrong = threshold_from_examples(values, positives, negatives, step.below)
        self.change(threshold=threshold, below=below)
        self._taught = self.plot.step
        given = f"{len(positives)} positive and {counted(len(negatives), 'negative example')}"
        if n_wrong:
            self.complain(f"No threshold on {step.column} fits {given}. The best gets {n_wrong} wrong.")
        else:
            self.session.say(f"The threshold {threshold:g} fits {given}.")
