"""A bar and a Stop button, which appear while a save or a measurement takes long."""

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QProgressBar

from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel, column, row

DELAY_MS = 400  # Most saves are over sooner, and the dock should not jump for those.


class ChoresPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.progress = QProgressBar(textVisible=False, maximumHeight=4, maximum=1000)
        self.stop = self.button("Stop", "End this after the block in hand. No file is changed.", session.chores.stop)
        column(row(self.progress, self.stop), parent=self)
        self.hide()
        self._delay = QTimer(self, singleShot=True, interval=DELAY_MS)
        self._delay.timeout.connect(self.show)
        session.chores.changed.connect(self.refresh)

    def refresh(self) -> None:
        if (chore := self.session.chores.latest) is None:
            self._delay.stop()
            self.hide()
            return
        self.progress.setValue(round(1000 * chore.fraction))
        self.stop.setText(f"Stop {chore.verb}")
        if self.isHidden() and not self._delay.isActive():
            self._delay.start()
