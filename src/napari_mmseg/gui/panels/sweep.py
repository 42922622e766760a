"""The final count against ε, with a line per starting count."""

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Signal

from napari_mmseg.analysis.sweep import EPSILONS, STARTS, SweepPoint, sweep
from napari_mmseg.core.presets import PRESETS
from napari_mmseg.document.commands.fits import run_with
from napari_mmseg.document.source import LayerSource
from napari_mmseg.gui.plot import Plot
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Note, Panel, column, row

_SYMBOLS = ("o", "s", "t1", "d")
_KEY = "   ".join(f"{mark} {start}" for mark, start in zip("●■▲◆", STARTS, strict=True))
_QUESTION = "Does the count depend on the settings?"
_TIP = "Fit again for several values of ε and of the starting count. Flat lines mean that the count is safe."


class SweepPlot(Plot):
    picked = Signal(object)

    def __init__(self, session: Session) -> None:
        super().__init__(session.viewer, height=110)
        self.points: list[SweepPoint] = []
        self.plotItem.getAxis("bottom").setTicks([[(np.log10(epsilon), f"{epsilon:g}") for epsilon in EPSILONS]])

    @staticmethod
    def position(point: SweepPoint) -> tuple[float, float]:
        """Side by side, since points with the same count would hide each other."""
        nudge = 0.1 * (STARTS.index(point.settings.max_classes) - (len(STARTS) - 1) / 2)
        return np.log10(point.settings.epsilon) + nudge, point.n_classes

    def draw(self) -> None:
        self.plotItem.clear()
        self.name_axis("left", "classes")
        self.name_axis("bottom", "keep classes (ε)")
        for start, symbol in zip(STARTS, _SYMBOLS, strict=True):
            if points := [point for point in self.points if point.settings.max_classes == start]:
                x, y = np.transpose([self.position(point) for point in points])
                dots = pg.ScatterPlotItem(x, y, data=points, symbol=symbol, size=9, pen=None, brush=self.ink)
                dots.sigClicked.connect(lambda _, spots, *rest: self.picked.emit(spots[0].data()))
                self.plotItem.addItem(pg.PlotCurveItem(x, y, pen=self.ink + "70"))
                self.plotItem.addItem(dots)
        top = max((point.n_classes for point in self.points), default=1)
        self.plotItem.getAxis("left").setTicks([[(count, str(count)) for count in range(1, top + 2, top // 5 + 1)]])
        self.plotItem.setRange(xRange=np.log10([EPSILONS[0], EPSILONS[-1]]), yRange=(0.5, top + 0.5), padding=0.08)


class SweepPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.plot = SweepPlot(session)
        self.start = self.button("Sweep ε × K", _TIP, self._toggle)
        self._caption = Note(_QUESTION, faint=True)
        column(row(self.start, self._caption), self.plot, parent=self).itemAt(0).layout().setStretch(1, 1)
        self.plot.hide()
        self._source: LayerSource | None = None
        self._task = session.new_task(self)
        self._task.toggled.connect(lambda busy: self.start.setText("Stop sweep" if busy else "Sweep ε × K"))
        self.plot.picked.connect(self._show_point)

    def why_not(self) -> str:
        if (result := self.work.result) is None:
            return "There is no result yet."
        has_epsilon = "epsilon" in PRESETS[result.state.settings.preset].settings
        return result.why_not_in_memory("to sweep") if has_epsilon else "This preset has no ε to sweep."

    def _toggle(self) -> None:
        if self._task.busy:
            self._task.cancel()
        else:
            result = self.work.own.require_result()
            self._source, self.plot.points = result.source, []
            self._task.stream(lambda: sweep(result.state), self._add)

    def refresh(self) -> None:
        if self._source is not None and self.work.current != self._source.layer.id:
            self._task.cancel()
            self._source = None
            self._caption.setText(_QUESTION)
            self.plot.hide()

    def _add(self, point: SweepPoint) -> None:
        self.plot.points.append(point)
        self._caption.setText(f"Start from  {_KEY}\nClick a point to see its result.")
        self.plot.show()
        self.plot.refresh()

    def _show_point(self, point: SweepPoint) -> None:
        if self._source is not None:
            self.session.start(run_with(self.work, self._source, point.settings))
