"""Lends the clicks on the canvas to one tool at a time."""

from collections.abc import Callable, Iterator
from typing import Any

from napari.layers import Labels

OnDrag = Callable[[Any, Any], Iterator[None]]  # one of napari's `mouse_drag_callbacks`


class Mouse:
    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._tool: tuple[OnDrag, Callable[[], None]] | None = None

    def lend(self, on_drag: OnDrag, on_release: Callable[[], None], pans: bool = True) -> None:
        """Send the clicks to a tool. `on_release` tells the tool when another tool or a brush takes them."""
        if self._tool is None or self._tool[0] != on_drag:
            self.release()
            self._tool = on_drag, on_release
            self._viewer.mouse_drag_callbacks.append(on_drag)
        if isinstance(layer := self._viewer.layers.selection.active, Labels):
            layer.mode = "pan_zoom"
        self._viewer.scene.camera.mouse_pan = pans

    def release(self, only: OnDrag | None = None) -> None:
        """Take the clicks back from whichever tool has them, or `only` from this one."""
        if self._tool is not None and only in (None, self._tool[0]):
            (on_drag, on_release), self._tool = self._tool, None
            self._viewer.mouse_drag_callbacks.remove(on_drag)
            self._viewer.scene.camera.mouse_pan = True
            on_release()
