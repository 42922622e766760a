"""A slider over the class hierarchy."""

from qtpy.QtCore import QPointF, Qt, QTimer
from qtpy.QtGui import QPainter, QPaintEvent, QPolygonF
from qtpy.QtWidgets import QLabel, QSlider, QStyle, QStyleOptionSlider

from napari_mmseg.document.commands.classes import COUNTING, refine, set_count
from napari_mmseg.document.result import Result
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import WAIT, Panel, column, row, wrapped

_REST_MS = 350  # after a key or a click, the slider counts as released once it has rested this long


class MarkedSlider(QSlider):
    def __init__(self) -> None:
        super().__init__(Qt.Orientation.Horizontal, pageStep=1, minimumHeight=28)
        self.mark: int | None = None

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.mark is None:
            return
        option = QStyleOptionSlider()
        self.initStyleOption(option)
        option.sliderPosition = self.mark
        handle = self.style().subControlRect(
            QStyle.ComplexControl.CC_Slider, option, QStyle.SubControl.SC_SliderHandle, self
        )
        x, y = handle.x() + handle.width() / 2, self.height()
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(self.palette().windowText())
        painter.drawPolygon(QPolygonF([QPointF(x, y - 6), QPointF(x - 4, y), QPointF(x + 4, y)]))
        painter.end()


class CountPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.slider = MarkedSlider()
        self.slider.setToolTip(wrapped("Drag for more or fewer classes. ▲ marks the count that was found."))
        self.count = QLabel(minimumWidth=26, alignment=Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.found = self.button("Found", "Back to the count that was found.", self._back_to_found)
        column(row(QLabel("Classes", minimumWidth=58), self.slider, self.count, self.found), parent=self)
        self._start: Result | None = None  # where the gesture under way began. Its levels make a single undo step.
        self._is_released = False  # The gesture has ended, and its last level is to be refined once it has arrived.
        self._rest = QTimer(self, singleShot=True, interval=_REST_MS)
        self._rest.timeout.connect(self._release)
        self.slider.valueChanged.connect(self.guarded(self._move))
        self.slider.sliderReleased.connect(self._release)
        session.display.shown.connect(self._show_count)

    def why_not(self) -> str:
        job = self.session.job
        is_ours = job is None or job.title == COUNTING or (job.start and job.start.levels_of and not job.learns)
        return "" if is_ours else WAIT

    def refresh(self) -> None:
        result = self.work.result
        hierarchy = (result.levels_of or result).state.hierarchy if result else None
        self.slider.mark = hierarchy.found if hierarchy else None
        self.slider.update()
        if self.session.job is not None:
            return
        self.setVisible(hierarchy is not None)
        if result is not None and hierarchy is not None:
            self.slider.setRange(1, hierarchy.max_classes)
            self.slider.setValue(result.state.n_classes)
        if self._is_released:
            self._release()

    def _move(self) -> None:
        self._start, self._is_released = self._start or self.work.result, False
        self.session.start(set_count(self.work, self.slider.value(), amends=self.work.result is not self._start))
        if not self.slider.isSliderDown():
            self._rest.start()

    def _release(self) -> None:
        self._is_released = self.session.job is not None and self.session.job.title == COUNTING
        if self._is_released:
            return
        level, start, self._start = self.session.settled, self._start, None
        # The labels of a photograph are regions, which have nothing to refine.
        if start is not None and level is not None and level.levels_of and level.state.model.features:
            self.session.start(refine(self.work))

    def _back_to_found(self) -> None:
        self.slider.setValue(self.slider.mark or 1)

    def _show_count(self) -> None:
        if (view := self.session.display.view) is not None:
            self.count.setNum(view.frame.n_classes)
