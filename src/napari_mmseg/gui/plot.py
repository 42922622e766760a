"""A small plot in the colours of napari's theme."""

import pyqtgraph as pg
from napari.components import ViewerModel
from napari.utils.theme import get_theme
from qtpy.QtCore import QSize
from qtpy.QtGui import QFont, QWheelEvent


class Plot(pg.PlotWidget):
    """Subclasses draw in `draw`, which is put off while the plot is out of sight."""

    def __init__(self, viewer: ViewerModel, height: int) -> None:
        super().__init__(background=None, enableMenu=False)
        self._viewer, self._height, self._is_stale = viewer, height, True
        self.setMinimumHeight(height)
        self.setAntialiasing(True)
        self.plotItem.setMouseEnabled(False, False)
        self.plotItem.hideButtons()
        font = QFont()
        font.setPixelSize(10)
        for side in ("left", "bottom", "right"):
            axis = self.plotItem.getAxis(side)
            axis.setStyle(tickFont=font, maxTickLevel=0)
            axis.enableAutoSIPrefix(False)
        self._take_ink()
        viewer.events.theme.connect(self._take_ink)
        viewer.events.theme.connect(self.refresh, position="last")

    def draw(self) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        self._is_stale = not self.isVisible()
        if not self._is_stale:
            self.draw()

    def name_axis(self, side: str, text: str) -> None:
        axis = self.plotItem.getAxis(side)
        if text != axis.labelText:
            axis.setLabel(text, color=self.ink, **{"font-size": "11px"})

    def sizeHint(self) -> QSize:
        return QSize(200, self._height)

    def showEvent(self, event: object) -> None:
        super().showEvent(event)
        if self._is_stale:
            self.refresh()

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # the dock scrolls

    def _take_ink(self) -> None:
        self.ink = get_theme(self._viewer.theme).text.as_hex()
        for side in ("left", "bottom", "right"):
            self.plotItem.getAxis(side).setPen(self.ink)
            self.plotItem.getAxis(side).setTextPen(self.ink)
