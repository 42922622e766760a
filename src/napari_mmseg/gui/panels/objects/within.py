"""A class, or its objects, as the mask of the next run."""

from functools import partial

from qtpy.QtWidgets import QComboBox

from napari_mmseg.batch.selection import MaskShape
from napari_mmseg.document.commands.objects import mask_within, use_as_mask
from napari_mmseg.document.layers import Layer
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel, column, narrowable, row, wrapped

_SHAPES: dict[str, MaskShape] = {
    "The class as it is": "class",
    "With its holes filled": "filled",
    "Its convex hull": "hull",
    "Its objects": "objects",
}
_TIP = "Holes and hulls are taken slice by slice. A hull suits a core whose pores are open to the air."


class WithinPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.shape = narrowable(QComboBox(toolTip=wrapped(_TIP)))
        self.shape.addItems(list(_SHAPES))
        use = self.button("Use as mask", "The next run finds the classes within the class chosen above.", self._use)
        column(row(self.shape, use), parent=self)
        self._task = session.new_task(self)

    def why_not(self) -> str:
        if (result := self.work.result) is None:
            return ""
        is_preview = result.source.is_part
        return (
            "This is a preview. Run on the whole image first." if is_preview else result.why_not_in_memory("for a mask")
        )

    def refresh(self) -> None:
        if self.differs_from_last_call(self.work.result):
            self._task.cancel()

    def _use(self) -> None:
        self._task.call(partial(mask_within, self.work, _SHAPES[self.shape.currentText()]), self._deliver)

    def _deliver(self, mask: Layer) -> None:
        use_as_mask(self.document, mask)
        fixed = " No model repeats it, so other images would get these very pixels." if mask.made is None else ""
        self.session.say(f"{mask.name} is now the mask. Press Run to find the classes within it.{fixed}")
