"""The global weights and the bound over the iterations, and a timeline to go back through them."""

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QLabel, QSlider

from napari_mmseg.analysis.timeline import MEMORY_CAP
from napari_mmseg.core.palette import class_colour
from napari_mmseg.gui.plot import Plot
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel, column, row, wrapped

_REPLAY_MS = 60
_MOST_CURVES = 32  # a photograph starts from hundreds of regions


class HistoryPlot(Plot):
    def __init__(self, session: Session) -> None:
        super().__init__(session.viewer, height=96)
        self._session = session
        self.setToolTip(
            wrapped(
                "Each line is the global weight ω of a class, and × marks where one was pruned. "
                "A dotted line marks where the fit jumped, as in going back to the best count. "
                "The dashed line, on the right axis, is how well the classes explain the image: higher is better."
            )
        )
        self.curves: dict[int, pg.PlotCurveItem] = {}
        self.events: dict[tuple[int, str], pg.InfiniteLine] = {}
        self.prunings = pg.ScatterPlotItem(symbol="x", size=9, pen=None)
        self.objective = pg.PlotCurveItem()
        self._now = pg.InfiniteLine()
        self._right = pg.ViewBox(enableMouse=False, enableMenu=False)
        plot = self.plotItem
        plot.showAxis("right")
        plot.scene().addItem(self._right)
        plot.getAxis("right").linkToView(self._right)
        self._right.setXLink(plot)
        self._right.addItem(self.objective)
        plot.addItem(self.prunings)
        plot.addItem(self._now, ignoreBounds=True)
        plot.vb.sigResized.connect(self._fit_right)
        session.shown.connect(self.refresh)

    def draw(self) -> None:
        view, result = self._session.view, self._session.settled
        if view is None:
            return
        history = result.state.history if result else view.frame.history
        model = result.state.model if result else view.frame.model
        weights, iterations = history.global_weights, np.arange(1, len(history) + 1)
        colours = {tag.class_id: tag.colour for tag in model.classes}
        drawn = [
            int(class_id) for class_id in np.argsort(-weights.sum(axis=0))[:_MOST_CURVES] if weights[:, class_id].any()
        ]
        pruned = [(index, class_id) for index, class_id in history.prunings if class_id in drawn]
        # A line runs from each step to the next, down to 0 where its class is pruned, but not across a jump.
        is_joined = np.array([*(not each.events for each in history.iterations[1:]), False])[: len(history)]
        for class_id in self.curves.keys() - drawn:
            self.plotItem.removeItem(self.curves.pop(class_id))
        for class_id in drawn:
            if class_id not in self.curves:
                self.curves[class_id] = pg.PlotCurveItem()
                self.plotItem.addItem(self.curves[class_id])
            pen = pg.mkPen(
                colours.setdefault(class_id, class_colour(class_id)), width=2 if weights[-1, class_id] else 1
            )
            self.curves[class_id].setData(
                iterations, weights[:, class_id], pen=pen, connect=is_joined & (weights[:, class_id] > 0)
            )
        self.prunings.setData(
            [index + 1 for index, _ in pruned], [0] * len(pruned), brush=[colours[t] for _, t in pruned]
        )
        known = np.isfinite(history.objective)
        pen = pg.mkPen(self.ink, style=Qt.PenStyle.DashLine)
        runs = np.cumsum([bool(each.events) for each in history.iterations])[known]
        self.objective.setData(iterations[known], history.objective[known], pen=pen, connect=runs == np.roll(runs, -1))
        self._mark(history.events)
        self._now.setPen(self.ink)
        self._now.setValue(view.frame.iteration)
        self._now.setVisible(view.frame.iteration < len(history))
        self.plotItem.setRange(xRange=(1, max(len(history), 5)), yRange=(0, weights.max(initial=0.1)), padding=0.06)
        self.name_axis("left", "weight ω")
        self.name_axis("right", history.objective_name)

    def _mark(self, events: list[tuple[int, str]]) -> None:
        """A dotted line with a caption wherever the fit jumped."""
        for event in self.events.keys() - events:
            self.plotItem.removeItem(self.events.pop(event))
        for number, (index, text) in enumerate(events):
            if (index, text) not in self.events:
                anchors = [(int(index > 0), 0.5)] * 2  # there is no room to the left of the start
                caption = {"position": 0.92 - 0.16 * (number % 4), "color": self.ink, "anchors": anchors}
                pen = pg.mkPen(self.ink, style=Qt.PenStyle.DotLine)
                self.events[index, text] = pg.InfiniteLine(index + 0.5, pen=pen, label=text, labelOpts=caption)
                self.plotItem.addItem(self.events[index, text], ignoreBounds=True)

    def _fit_right(self) -> None:
        self._right.setGeometry(self.plotItem.vb.sceneBoundingRect())


class HistoryPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.plot = HistoryPlot(session)
        self.timeline = QSlider(Qt.Orientation.Horizontal, pageStep=1)
        self.timeline.setToolTip(
            wrapped(
                f"Go back through the iterations. Up to {MEMORY_CAP // 2**20} MiB of them are kept, "
                "so for a large image some are skipped."
            )
        )
        self.position = QLabel(minimumWidth=26, alignment=Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.replay = self.button("Replay", "Play the run again from its start.", self._replay, checkable=True)
        self._player = QTimer(self, interval=_REPLAY_MS)
        self._player.timeout.connect(self._advance)
        caption = QLabel("Iteration", minimumWidth=58)
        column(self.plot, row(caption, self.timeline, self.position, self.replay), parent=self)
        self.timeline.valueChanged.connect(self._look)
        session.changed.connect(self._rewind)
        session.shown.connect(self._show_position)

    def _rewind(self) -> None:
        count = len(self.session.frames)
        self._stop_playing()
        self.timeline.blockSignals(True)
        self.timeline.setRange(0, count)
        self.timeline.setValue(count)
        self.timeline.blockSignals(False)
        for widget in (self.timeline, self.replay):
            widget.setEnabled(count > 0)

    def _look(self, index: int) -> None:
        frames = self.session.frames
        self.session.look_back(frames[index] if index < len(frames) else None)

    def _show_position(self) -> None:
        if self.session.view is not None:
            self.position.setNum(self.session.view.frame.iteration)

    def _replay(self) -> None:
        if not self.replay.isChecked():
            self._stop_playing()
            return
        if self.timeline.value() == self.timeline.maximum():
            self.timeline.setValue(0)
        self._player.start()

    def _advance(self) -> None:
        if self.session.busy:
            return
        self.timeline.setValue(self.timeline.value() + 1)
        if self.timeline.value() == self.timeline.maximum():
            self._stop_playing()

    def _stop_playing(self) -> None:
        self._player.stop()
        self.replay.setChecked(False)
