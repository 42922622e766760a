"""Clicks on the image that split, join or delete an object."""

import numpy as np
from qtpy.QtWidgets import QLabel

from napari_mmseg.analysis.clumps import deleted, divided, joined
from napari_mmseg.document.commands.objects import forget_object_edits
from napari_mmseg.gui.panels.objects.clicks import object_clicks
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel, column, enable, row

_TIPS = {
    "Split": "Click an object to cut it in two.",
    "Join": "Click one object and then another to make them one.",
    "Delete": "Click an object to remove it.",
}
_FORGET_TIP = "Go back to the objects as they were found."


class ObjectTools(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.tools = {
            name: self.button(name, tip, lambda name=name: self._choose(name), checkable=True)  # type: ignore[misc]
            for name, tip in _TIPS.items()
        }
        self.forget = self.button("Forget edits", _FORGET_TIP, lambda: forget_object_edits(self.document))
        column(row(QLabel("Click to"), *self.tools.values(), self.forget), parent=self)
        self._tool: str | None = None
        self._first: tuple[int, ...] | None = None
        self._on_mouse = object_clicks(self, self._edit)

    def why_not(self) -> str:
        if self.work.result is not None and self.work.result.is_tiled:
            return self.work.result.why_not_in_memory("to edit objects by hand")
        return "" if self.work.own.objects.is_wanted else "Find objects first."

    def refresh(self) -> None:
        enable(self.forget, "No object has been edited." if not self.work.own.objects.own_edits else "")

    def hideEvent(self, event: object) -> None:
        self._choose(None)

    def _choose(self, name: str | None) -> None:
        self._tool, self._first = None if name == self._tool else name, None
        for each, button in self.tools.items():
            button.setChecked(each == self._tool)
        if self._tool is None:
            self.session.mouse.release(self._on_mouse)
            return
        if (layer := self.session.outputs.layer("objects")) is not None:
            self.session.viewer.layers.selection.active = layer
        self.session.mouse.lend(self._on_mouse, lambda: self._choose(None))
        self.session.say(_TIPS[self._tool])

    def _edit(self, objects: np.ndarray, pixel: tuple[int, ...]) -> None:
        if self._tool == "Join" and self._first is None and objects[pixel]:
            self._first = pixel
            self.session.say("Now click the object to join it with.")
            return
        if self._tool == "Join":
            changed, self._first = joined(objects, self._first or pixel, pixel), None
        else:
            image = self.work.own.require_result().state.image
            changed = deleted(objects, pixel) if self._tool == "Delete" else divided(objects, pixel, image)
        self.session.objects.edit(changed)
        self.session.say(_TIPS[self._tool or "Split"])
