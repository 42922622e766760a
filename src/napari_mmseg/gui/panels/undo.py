"""Undo and Redo, for every change to the document."""

from html import escape

from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel, column, row, wrapped


class UndoPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.undo, self.redo = self.button("Undo", "", session.undo), self.button("Redo", "", session.redo)
        for button in (self.undo, self.redo):
            button.setObjectName("fold")
        column(buttons := row(self.undo, self.redo), parent=self)
        buttons.setSpacing(10)

    def refresh(self) -> None:
        for button, steps in ((self.undo, self.document.past), (self.redo, self.document.future)):
            tip = f"{button.text()} {steps[-1].title}." if steps else f"There is nothing to {button.text().lower()}."
            button.setEnabled(bool(steps))
            button.setToolTip(wrapped(escape(tip)))
        self.setVisible(bool(self.document.past or self.document.future))
