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


def main_window_of(widget: QWidget) -> QWidget:
    """Not `window()`, which for a floating dock is the dock."""
    parent = widget.parentWidget()
    return widget if parent is None else main_window_of(parent)


def canvas_of(window: QWidget) -> QWidget | None:
    return window.centralWidget().findChild(QOpenGLWidget) if isinstance(window, QMainWindow) else None


def guard_canvas(viewer: ViewerModel, window: QWidget) -> None:
    canvas = canvas_of(window)
    if canvas is not None and canvas.findChild(_Guard) is None:
        guard = _Guard(canvas)
        viewer.layers.events.removing.connect(guard.make_current)
        # When several layers go at once, napari frees them after the last, by which time the dock has been redrawn.
        viewer.layers.events.removed.connect(guard.make_current, position="last")
