"""Keeps napari from crashing after a layer is deleted.

napari frees a removed layer's OpenGL objects in whichever context is current. After Qt has painted the window that is
not the canvas's own, so the wrong objects go and a later draw ends the process. Our many layers would make that likely.
"""

from napari.components import ViewerModel
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QMainWindow, QOpenGLWidget, QWidget


class _Guard(QObject):
    """The canvas owns it, so that it outlives the dock, as the layers do."""

    def make_current(self) -> None:
        self.parent().makeCurrent()


def guard_canvas(viewer: ViewerModel, window: QWidget) -> None:
    canvas = window.centralWidget().findChild(QOpenGLWidget) if isinstance(window, QMainWindow) else None
    if canvas is not None and canvas.findChild(_Guard) is None:
        viewer.layers.events.removing.connect(_Guard(canvas).make_current)
