"""ω over the iterations, with the objective and the pipeline's steps in strips beneath it."""

import numpy as np
from qtpy.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_mmseg.core.history import History
from napari_mmseg.core.palette import class_colour

_MOST_CURVES = 32  # a photograph starts from hundreds of regions
_LEFT, _RIGHT, _GAP = 44, 6, 7
_OBJECTIVE_HEIGHT, _STEPS_HEIGHT = 24, 15
_AT_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class HistoryPlot(QWidget):
    """All its text is in the margin or on the bar of steps, so none covers a curve."""

    pointed = Signal(int)  # the index of the iteration under the cursor, or −1

    def __init__(self) -> None:
        super().__init__(minimumHeight=92, mouseTracking=True)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.history, self.iteration = History(), 0
        self.colours: dict[int, str] = {}  # by class id

    def show_history(self, history: History, colours: dict[int, str], iteration: int) -> None:
        self.history, self.colours, self.iteration = history, colours, iteration
        self.update()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        index = int((event.position().x() - _LEFT) // self._pitch)
        self.pointed.emit(index if 0 <= index < len(self.history) else -1)

    def leaveEvent(self, event: QEvent) -> None:
        self.pointed.emit(-1)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not len(self.history):
            return
        painter, font = QPainter(self), self.font()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        font.setPixelSize(10)
        painter.setFont(font)
        steps = QRectF(_LEFT, self.height() - _STEPS_HEIGHT, self.width() - _LEFT - _RIGHT, _STEPS_HEIGHT - 1)
        objective = QRectF(_LEFT, steps.top() - _GAP - _OBJECTIVE_HEIGHT, steps.width(), _OBJECTIVE_HEIGHT)
        weights = QRectF(_LEFT, _GAP, steps.width(), objective.top() - 2.5 * _GAP)
        self._draw_weights(painter, weights)
        self._draw_objective(painter, objective)
        self._draw_steps(painter, steps)
        painter.setPen(QPen(self._ink(110), 1, Qt.PenStyle.DotLine))
        for x in {self._x(index - 0.5) for index, _ in self.history.events}:
            painter.drawLine(QPointF(x, weights.top()), QPointF(x, objective.bottom()))
        if self.iteration < len(self.history):
            painter.setPen(self._ink())
            painter.drawLine(QPointF(x := self._x(self.iteration - 1), weights.top()), QPointF(x, steps.top()))
        painter.end()

    @property
    def _pitch(self) -> float:
        """The width of one iteration."""
        return (self.width() - _LEFT - _RIGHT) / max(len(self.history), 5)

    def _x(self, index: float) -> float:
        return _LEFT + (index + 0.5) * self._pitch

    def _ink(self, alpha: int = 255) -> QColor:
        colour = self.palette().windowText().color()
        colour.setAlpha(alpha)
        return colour

    def _stretches(self) -> list[np.ndarray]:
        """Return the indices of the iterations, split wherever the fit jumped. No line is drawn across a jump."""
        return np.split(np.arange(len(self.history)), sorted({index for index, _ in self.history.events} - {0}))

    def _draw_line(self, painter: QPainter, indices: np.ndarray, ys: np.ndarray) -> None:
        points = [QPointF(self._x(index), y) for index, y in zip(indices.tolist(), ys.tolist(), strict=True)]
        if len(points) == 1:
            points = [points[0] + QPointF(shift * min(self._pitch / 2, 4), 0) for shift in (-1, 1)]
        painter.drawPolyline(QPolygonF(points))

    def _draw_axis(self, painter: QPainter, area: QRectF, *texts: tuple[float, str]) -> None:
        """Each text comes with its place, from 0 at the top of the area to 1 at its bottom."""
        painter.setPen(self._ink(110))
        painter.drawPolyline(QPolygonF([area.topLeft(), area.bottomLeft(), area.bottomRight()]))
        painter.setPen(self._ink())
        for place, text in texts:
            painter.drawText(QRectF(0, area.top() + place * area.height() - 14, _LEFT - 4, 28), _AT_RIGHT, text)

    def _draw_weights(self, painter: QPainter, area: QRectF) -> None:
        table = self.history.global_weights
        top, ys = table.max(), area.bottom() - table / table.max() * area.height()
        self._draw_axis(painter, area, (0, f"{top:.2f}"), (0.5, "ω"), (1, "0"))
        drawn, stretches = np.argsort(-table.sum(axis=0))[:_MOST_CURVES].tolist(), self._stretches()
        for class_id in reversed(drawn):
            exists = table[:, class_id] > 0
            painter.setPen(QPen(self._colour(class_id), 1.8 if exists[-1] else 1.2))
            for indices in stretches:
                # A line runs on to the iteration after its last, where it reaches 0.
                indices = indices[exists[indices] | np.append(False, exists[indices[:-1]])]
                self._draw_line(painter, indices, ys[indices, class_id])
        for index, class_id in self.history.prunings:
            if class_id in drawn:
                painter.setPen(QPen(self._colour(class_id), 1.8))
                for tilt in (-3, 3):
                    middle = QPointF(self._x(index), area.bottom())
                    painter.drawLine(middle + QPointF(-3, tilt), middle + QPointF(3, -tilt))

    def _draw_objective(self, painter: QPainter, area: QRectF) -> None:
        values = self.history.objective
        is_known = np.isfinite(values)
        if not is_known.any():
            return
        self._draw_axis(painter, area, (0.5, self.history.objective_name.replace(" ", "\n")))
        low, high = values[is_known].min(), values[is_known].max()
        ys = area.bottom() - (values - low) / (high - low or 1) * area.height()
        painter.setPen(QPen(self._ink(), 1.2))
        for indices in self._stretches():
            self._draw_line(painter, indices[is_known[indices]], ys[indices[is_known[indices]]])
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(self._ink())
        for index in self.history.drops_at_prunings:
            x, y = self._x(index), area.top()
            painter.drawPolygon(QPolygonF([QPointF(x - 3.5, y - 6), QPointF(x + 3.5, y - 6), QPointF(x, y)]))

    def _draw_steps(self, painter: QPainter, area: QRectF) -> None:
        painter.setPen(self._ink())
        painter.drawText(QRectF(0, area.top(), _LEFT - 4, area.height()), _AT_RIGHT, "steps")
        for number, (activity, indices) in enumerate(self.history.activities):
            left, right = self._x(indices.start - 0.5), self._x(indices.stop - 0.5)
            cell = QRectF(left, area.top(), max(right - left - 1, 1), area.height())
            painter.fillRect(cell, self._ink(70 if number % 2 else 35))
            if painter.fontMetrics().horizontalAdvance(activity or "fitting") < cell.width() - 4:
                painter.drawText(cell, Qt.AlignmentFlag.AlignCenter, activity or "fitting")
        for start in {step.iterations.start for step in self.history.steps if not step.iterations}:
            x = self._x(start - 0.5)
            painter.drawLine(QPointF(x, area.top()), QPointF(x, area.bottom()))

    def _colour(self, class_id: int) -> QColor:
        return QColor(self.colours.get(class_id) or class_colour(class_id))
