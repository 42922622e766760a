"""A widget that lies on napari's canvas."""

from qtpy.QtCore import QEvent, QObject, QRect
from qtpy.QtWidgets import QFrame, QWidget

from napari_mmseg.gui.session import Session
from napari_mmseg.gui.style import style_sheet


class Overlay(QFrame):
    """It follows the theme and the size of the canvas, all of which it covers unless `place` says otherwise."""

    def __init__(self, session: Session, canvas: QWidget) -> None:
        super().__init__(canvas, objectName="overlay")
        self.session = session
        session.viewer.events.theme.connect(self._restyle)
        canvas.installEventFilter(self)
        self._restyle()

    def place(self, canvas: QRect) -> QRect:
        return canvas

    def eventFilter(self, canvas: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._fit()
        return False

    def showEvent(self, event: QEvent) -> None:
        self._fit()

    def _fit(self) -> None:
        self.setGeometry(self.place(self.parentWidget().rect()))

    def _restyle(self) -> None:
        self.setStyleSheet(style_sheet(self.session.viewer.theme))
