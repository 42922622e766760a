"""The offer to recover work that a crash has left unsaved."""

from datetime import datetime

from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Note, Panel, column, row


class RecoveryPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.line = Note()
        recover = self.button("Recover", "Open that work, as it was when it was last copied.", session.project.recover)
        discard = self.button("Discard", "Delete that work for good.", session.project.discard_recoverable)
        column(self.line, row(recover, discard), parent=self)

    def refresh(self) -> None:
        file = self.session.project.recoverable
        if self.differs_from_last_call(file):
            self.setVisible(file is not None)
            if file is not None:
                when = datetime.fromtimestamp(file.path.stat().st_mtime)
                self.line.setText(f"napari ended with unsaved work, from {when:%H:%M on %d %B}.")
