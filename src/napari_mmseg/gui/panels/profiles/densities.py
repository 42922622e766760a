"""The pixel values with the fitted classes on them: a histogram of one channel, or a scatter of two."""

from html import escape

import pyqtgraph as pg
from qtpy.QtWidgets import QComboBox, QLabel, QWidget

from napari_mmseg.analysis.densities import Densities, class_densities
from napari_mmseg.document.result import Result
from napari_mmseg.gui.plot import Plot
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel, column, narrowable, row, wrapped
from napari_mmseg.scale.state import TiledState

_DOTS = 2500


class DensityPlot(Plot):
    def __init__(self, session: Session) -> None:
        super().__init__(session.viewer, height=120)
        self.setToolTip(wrapped("The pixel values, and the bell curve or ellipse that describes each class."))
        self.densities: Densities | None = None
        self.colours: tuple[str, ...] = ()
        self.channels: dict[int, str] = {}  # one or two, with their names

    def draw(self) -> None:
        self.plotItem.clear()
        for side in ("left", "bottom"):
            self.plotItem.showAxis(side, self.densities is not None)
        if self.densities is None:
            return
        first, *others = self.channels
        self.name_axis("bottom", escape(self.channels[first]))
        self.plotItem.getAxis("left").setStyle(showValues=bool(others))
        self.name_axis("left", escape(self.channels[others[0]]) if others else "√ pixels")
        if others:
            self._draw_scatter(self.densities, first, others[0])
        else:
            self._draw_histogram(self.densities, first)
        self.plotItem.enableAutoRange()

    def _draw_histogram(self, densities: Densities, channel: int) -> None:
        histogram, power = densities.histogram(channel), 0.5  # the root keeps rare classes in sight
        edges = histogram.edges
        bars = pg.PlotCurveItem(
            edges, histogram.shares**power, stepMode="center", fillLevel=0, brush="#80808080", pen=None
        )
        self.plotItem.addItem(bars)
        for colour, shares in zip(self.colours, histogram.fitted, strict=True):
            self.plotItem.addItem(
                pg.PlotCurveItem((edges[1:] + edges[:-1]) / 2, shares**power, pen=pg.mkPen(colour, width=2))
            )

    def _draw_scatter(self, densities: Densities, first: int, second: int) -> None:
        picked = slice(None, None, max(1, len(densities.labels) // _DOTS))
        points, labels = densities.values[[first, second], picked], densities.labels[picked]
        for label, colour in enumerate(self.colours, 1):
            self.plotItem.addItem(
                pg.ScatterPlotItem(*points[:, labels == label], size=2, pen=None, brush=colour + "80")
            )
        for label, outline in densities.ellipses(first, second):
            self.plotItem.addItem(pg.PlotCurveItem(*outline, pen=pg.mkPen(self.colours[label - 1], width=2)))


class DensitiesPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.plot = DensityPlot(session)
        self.first = narrowable(QComboBox(toolTip="The channel along the bottom."))
        self.second = narrowable(QComboBox(toolTip="A second channel makes it a scatter plot."))
        self._choice = QWidget(visible=False)
        column(row(self.first, QLabel("against"), self.second), parent=self._choice)
        column(self._choice, self.plot, parent=self)
        self._task = session.new_task(self)
        for box in (self.first, self.second):
            box.activated.connect(self._redraw)

    def showEvent(self, event: object) -> None:
        self.refresh()

    def refresh(self) -> None:
        result = self.work.result
        if (
            self.session.job is not None
            or (result is not None and not self.isVisible())
            or not self.differs_from_last_call(result)
        ):
            return
        if result is None:
            self._task.cancel()
            self.plot.densities = None
            self.plot.refresh()
            return
        state = result.state.labelled_sample if isinstance(result.state, TiledState) else result.state
        if state is None:
            self._show(result, None)
        else:
            self._task.call(lambda: class_densities(state), lambda densities: self._show(result, densities))

    def _show(self, result: Result, densities: Densities | None) -> None:
        names = list(result.source.channel_names)
        if names != [self.first.itemText(index) for index in range(self.first.count())]:
            for box, items in ((self.first, names), (self.second, ["nothing", *names])):
                box.clear()
                box.addItems(items)
        self._choice.setVisible(len(names) > 1)
        self.plot.densities, self.plot.colours = densities, result.state.model.colours
        self._redraw()

    def _redraw(self) -> None:
        chosen = (self.first.currentIndex(), self.second.currentIndex() - 1)
        self.plot.channels = {index: self.first.itemText(index) for index in chosen if index >= 0}
        self.plot.refresh()
