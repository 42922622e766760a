"""One map in Inspect. It samples only the pixels that it shows, so a large image costs no more than a small one."""

from collections.abc import Callable

import numpy as np
from qtpy.QtCore import QPoint, QPointF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_mmseg.gui.inspect.plane import Camera, Window
from napari_mmseg.gui.legend import picture_of
from napari_mmseg.gui.widgets import CLICK_SLACK

Painter = Callable[[Window], np.ndarray]  # returns (rows, columns, 3) uint8

_ZOOM_PER_NOTCH = 1.25


class MapView(QWidget):
    picked = Signal(int, int)  # the row and column of the plane that was clicked

    def __init__(self, camera: Camera) -> None:
        super().__init__(minimumWidth=40, minimumHeight=40)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self._camera = camera
        self.painter: Painter | None = None
        self.message, self.opacity = "", 1.0
        self.marked: tuple[int, int] | None = None
        self._pressed = self._last = QPoint()
        camera.moved.connect(self.update)

    def show_map(self, painter: Painter | None, message: str = "", opacity: float = 1) -> None:
        """Without a painter, the message says why there is no map."""
        self.painter, self.message, self.opacity = painter, message, opacity
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        if self.painter is None or self._camera.plane is None:
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.message)
        elif not (window := self._camera.window(self.size())).rect.isEmpty():
            painter.setOpacity(self.opacity)
            painter.drawImage(window.rect, picture_of(self.painter(window)))
            painter.setOpacity(1)
            self._draw_mark(painter)
        painter.end()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed = self._last = event.position().toPoint()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        if self._camera.plane is not None:
            self._camera.pan(self.size(), point.y() - self._last.y(), point.x() - self._last.x())
        self._last = point

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        if self._camera.plane is None or (point - self._pressed).manhattanLength() > CLICK_SLACK:
            return
        window = self._camera.window(self.size())
        if window.rect.contains(point):
            point -= window.rect.topLeft()
            self.picked.emit(int(window.rows[point.y()]), int(window.columns[point.x()]))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._camera.reset()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self._camera.plane is not None:
            point, factor = event.position(), _ZOOM_PER_NOTCH ** (event.angleDelta().y() / 120)
            self._camera.zoom_at(self.size(), point.y(), point.x(), factor)

    def _draw_mark(self, painter: QPainter) -> None:
        if self.marked is not None:
            y, x = self._camera.place_of(self.size(), *self.marked).tolist()
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for colour, width in (("black", 4), ("white", 2)):
                painter.setPen(QPen(QColor(colour), width))
                painter.drawEllipse(QPointF(x, y), 6, 6)
