"""What the fit left out, and the button that takes it back in."""

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel

from napari_mmseg.core.image import Image
from napari_mmseg.document.commands.fits import run_with
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel, column, row

_TIP = "Run again with these pixels as part of the specimen. This switches off “Leave out artefacts”."


class ExcludedPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.line = QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.take_back = self.button("Take back in", _TIP, self._take_back)
        layout = row(self.line, self.take_back)
        layout.setStretchFactor(self.line, 1)
        column(layout, parent=self)

    def refresh(self) -> None:
        result = self.session.settled
        if self.differs_from_last_call(result and result.state.image):
            self.line.setText("" if result is None else _in_words(result.state.image))
            self.setVisible(bool(self.line.text()))

    def _take_back(self) -> None:
        result = self.work.own.require_result()
        self.session.start(run_with(self.work, result.source, result.state.settings.changed(exclude_artefacts=False)))


def _in_words(image: Image) -> str:
    if image.exclusion is None:
        return ""
    if not isinstance(image.excluded, np.ndarray):  # Counting the pixels of an image in tiles would read all of it.
        return f"Left out: {image.exclusion.description}."
    return f"Left out: {image.exclusion.description}, {image.excluded_share:.2%} of the pixels."
