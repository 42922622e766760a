"""Clicks or a box that SAM turns into an outline, to keep as an example, an object, a mask or paint."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import skimage
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QComboBox, QLabel

from napari_mmseg.document.commands import outlines
from napari_mmseg.document.sketch import Plane, Sketch
from napari_mmseg.gui.kinds import Content
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import CLICK_SLACK, Note, Panel, column, enable, narrowable, row
from napari_mmseg.outlining import why_unavailable

_TIPS = {
    "Click": "Click on an object. Click again to add a part, or Shift-click to leave one out.",
    "Box": "Drag a box around an object. Then correct it with clicks.",
}
_USES = ("an example", "an object", "the mask")
_OUTLINE, _INSIDE, _OUTSIDE = 1, 2, 3
_COLOURS = ["#448affa0", "#00c853", "#ff1744"]
_DOT = 0.006  # the radius of a click's dot, as a share of the plane's longer side


class OutlinePanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.tools = {
            name: self.button(name, tip, lambda name=name: self._toggle(name), checkable=True)  # type: ignore[misc]
            for name, tip in _TIPS.items()
        }
        self.discard = self.button("Discard", "Forget this outline, and begin another.", self._discard)
        self.use = narrowable(QComboBox(toolTip="What the outline becomes."))
        self.keep = self.button("Keep", "Keep the outline, and begin another.", self._keep)
        self.note = Note(why_unavailable(), faint=True)
        self.note.setVisible(bool(self.note.text()))
        column(self.note, row(*self.tools.values(), self.discard), row(self.keep, QLabel("as"), self.use), parent=self)
        self.sketch: Sketch | None = None
        self._tool: str | None = None
        self._task = session.new_task(self)
        self._task.toggled.connect(lambda _: self._on_change())
        self._task.failed.connect(lambda _: self._choose(None))

    def refresh(self) -> None:
        if self.sketch is not None and self.sketch.plane.source.layer.id != self.work.current:
            self.sketch = None
            self._task.cancel()
            self.session.outputs.drop("outline")
        sketch, model = self.sketch, self.work.own.model
        for button in self.tools.values():
            enable(button, self.note.text())
        enable(self.discard, "" if sketch is not None and sketch.is_begun else "There is no outline yet.")
        is_ready = sketch is not None and sketch.mask is not None and not self._task.busy
        enable(self.keep, "" if is_ready else "There is no outline yet.")
        names = [*model.names, "a new class"] if model else [f"class {label}" for label in (1, 2, 3)]
        uses, chosen = [*_USES, *(f"paint for {name}" for name in names)], max(self.use.currentIndex(), 0)
        if uses != [self.use.itemText(index) for index in range(self.use.count())]:
            self.use.clear()
            self.use.addItems(uses)
            self.use.setCurrentIndex(chosen if chosen < len(uses) else 0)

    def showEvent(self, event: QShowEvent) -> None:
        if self.sketch is not None:
            self._show(self.sketch)

    def hideEvent(self, event: QHideEvent) -> None:
        self._choose(None)
        self.session.outputs.drop("outline")

    def _toggle(self, name: str) -> None:
        is_wanted = name != self._tool
        self._choose(None)
        if is_wanted:
            sketch = self._sketch_here()
            self._choose(name)
            self._outline(sketch)

    def _choose(self, name: str | None) -> None:
        self._tool = name
        for each, button in self.tools.items():
            button.setChecked(each == name)
        if name is None:
            self.session.mouse.release(self._on_mouse)
        else:
            self.session.mouse.lend(self._on_mouse, lambda: self._choose(None), pans=name != "Box")

    def _sketch_here(self) -> Sketch:
        """Return the outline under way, or else a new one in what is on screen."""
        sketch, image = self.sketch, self.work.current
        if sketch is not None and sketch.is_begun:
            return sketch
        seen = self.work.inputs_of(image).source(self.session.visible_region(image))
        return sketch if sketch is not None and sketch.plane.serves(seen) else Sketch(Plane(seen))

    def _on_mouse(self, viewer: Any, event: Any) -> Iterator[None]:
        start, first = np.array(event.pos), event.position
        is_inside = event.button == 1 and "Shift" not in event.modifiers
        yield
        while event.type == "mouse_move":
            if self._tool == "Box":
                self.guarded(lambda: self._show(self._boxed(first, event.position)))()
            yield
        if np.abs(np.array(event.pos) - start).max() <= CLICK_SLACK:
            self.guarded(lambda: self._click(first, is_inside))()
        elif self._tool == "Box":
            self.guarded(lambda: self._outline(self._boxed(first, event.position)))()
            self._choose("Click")

    def _boxed(self, corner: tuple[float, ...], opposite: tuple[float, ...]) -> Sketch:
        plane = self._sketch_here().plane
        return Sketch(plane).boxed(plane.nearest_point(corner), plane.nearest_point(opposite))

    def _click(self, position: tuple[float, ...], is_inside: bool) -> None:
        sketch = self._sketch_here()
        self._outline(sketch.clicked(sketch.plane.point_at(position), is_inside))

    def _outline(self, sketch: Sketch) -> None:
        if not sketch.plane.is_embedded:
            self.session.say("SAM is reading the view. This takes some seconds, and the first time downloads 156 MB.")
        self._show(sketch)
        self._task.call(sketch.outlined, self._deliver)

    def _deliver(self, sketch: Sketch) -> None:
        self._show(sketch)
        self.session.say(_TIPS[self._tool or "Click"])

    def _show(self, sketch: Sketch) -> None:
        self.sketch, source = sketch, sketch.plane.source
        if sketch.is_begun and self.isVisible():
            self.session.outputs.put("outline", Content(source, _drawn(sketch).reshape(source.shape), _COLOURS))
        else:
            self.session.outputs.drop("outline")

    def _discard(self) -> None:
        if self.sketch is not None:
            self._show(replace(self.sketch, inside=(), outside=(), box=None, mask=None))
            self._task.cancel()
            self._on_change()

    def _keep(self) -> None:
        assert self.sketch is not None
        session, outline, use = self.session, self.sketch.marks(), self.use.currentIndex()
        if use >= len(_USES):
            outlines.keep_as_paint(self.document, outline, use - len(_USES) + 1)
        elif _USES[use] == "an example":
            outlines.keep_as_example(self.document, outline)
            session.examples_wanted.emit()
        elif _USES[use] == "the mask":
            outlines.keep_as_mask(self.document, outline)
            session.say("The outline is now in the mask. Press Run to find the classes within it.")
        elif not self.work.own.objects.is_wanted:
            session.start(outlines.keep_as_first_object(self.work, outline))
        elif session.objects.on_screen is None or session.objects.busy:
            raise ValueError("The objects are being measured. Press Keep again in a moment.")
        else:
            outlines.keep_as_object(self.document, outline, session.objects.on_screen)
        self._discard()


def _drawn(sketch: Sketch) -> np.ndarray:
    """Return the outline with its box and its clicks."""
    picture = np.zeros(sketch.plane.shape, np.uint8)
    radius = max(1, round(_DOT * max(picture.shape)))
    if sketch.box is not None:
        top, left, bottom, right = sketch.box
        picture[top:bottom, left:right], width = _INSIDE, (radius + 2) // 3
        picture[top + width : bottom - width, left + width : right - width] = 0
    if sketch.mask is not None:
        picture[sketch.mask] = _OUTLINE
    for points, value in ((sketch.inside, _INSIDE), (sketch.outside, _OUTSIDE)):
        for point in points:
            picture[skimage.draw.disk(point, radius, shape=picture.shape)] = value
    return picture
