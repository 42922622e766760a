"""Clicks on the image that split, join or delete an object. They paint on its layer, so napari can undo them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.layers import Labels
from qtpy.QtWidgets import QLabel

from napari_mmseg.analysis.clumps import deleted, divided, joined
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel, column, row

_TIPS = {
    "Split": "Click an object to cut it in two.",
    "Join": "Click one object and then another to make them one.",
    "Delete": "Click an object to remove it.",
}
_STILL = 4  # pixels on screen; further is a drag, which pans


class ObjectTools(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.tools = {
            name: self.button(name, tip, lambda name=name: self._choose(name), checkable=True)  # type: ignore[misc]
            for name, tip in _TIPS.items()
        }
        column(row(QLabel("Click to"), *self.tools.values()), parent=self)
        self._tool: str | None = None
        self._first: tuple[int, ...] | None = None

    def hideEvent(self, event: object) -> None:
        self._choose(None)

    def _choose(self, name: str | None) -> None:
        self._tool, self._first = None if name == self._tool else name, None
        for each, button in self.tools.items():
            button.setChecked(each == self._tool)
        callbacks = self.session.viewer.mouse_drag_callbacks
        if self._on_mouse in callbacks:
            callbacks.remove(self._on_mouse)
        if self._tool is not None:
            callbacks.append(self._on_mouse)
            self.session.say(_TIPS[self._tool])
            if (layer := self.session.outputs.layer("objects")) is not None:
                self.session.viewer.layers.selection.active, layer.mode = layer, "pan_zoom"

    def _on_mouse(self, viewer: Any, event: Any) -> Iterator[None]:
        start, position = np.array(event.pos), event.position
        yield
        while event.type == "mouse_move":
            yield
        if np.abs(np.array(event.pos) - start).max() <= _STILL:
            self.guarded(lambda: self._edit(position))()

    def _edit(self, position: tuple[float, ...]) -> None:
        result, layer = self.session.settled, self.session.outputs.layer("objects")
        if result is None or layer is None or (pixel := result.source.pixel_at(position)) is None:
            return
        if self.session.viewer.dims.ndisplay == 3:
            raise ValueError("Objects are clicked in the 2-D view.")
        placement = result.source.placement
        objects = placement.gathered(layer.data)
        if self._tool == "Join" and self._first is None and objects[pixel]:
            self._first = pixel
            self.session.say("Now click the object to join it with.")
            return
        if self._tool == "Join":
            changed, self._first = joined(objects, self._first or pixel, pixel), None
        else:
            changed = deleted(objects, pixel) if self._tool == "Delete" else divided(objects, pixel, result.state.image)
        paint_over(layer, placement.spread(changed))
        self.session.say(_TIPS[self._tool or "Split"])


def paint_over(layer: Labels, values: np.ndarray) -> None:
    """As one stroke of the user's."""
    where = np.nonzero(values != layer.data)
    if len(where[0]):
        layer.data_setitem(where, values[where].astype(layer.data.dtype))
