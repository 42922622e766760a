"""The values under the cursor, and the switch that draws the labels as outlines."""

import numpy as np
from qtpy.QtCore import Qt
from superqt import QElidingLabel

from napari_mmseg.analysis.soft_maps import PixelReadout
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel, column, row, switch, wrapped

_TIP = (
    "Under the cursor. The posterior is how far the model favours this class, and π is its local weight. "
    "⟨u⟩ is given as a share of its top value: it falls towards 0 on an edge."
)


class ReadoutPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.line = QElidingLabel()
        self.line.setTextFormat(Qt.TextFormat.PlainText)
        self.line.setObjectName("hint")
        self.line.setToolTip(wrapped(_TIP))
        self.outlines = self.button("Outlines", "Draw the labels as borders, to see the image.", self._outline, True)
        self.outlines.setChecked(session.outputs.is_outlined)
        column(footer := row(self.line, switch(self.outlines)), parent=self)
        footer.setStretchFactor(self.line, 1)
        session.viewer.cursor.events.position.connect(self._show)
        session.display.shown.connect(self._show)
        session.display.inspecting.connect(self._show)

    def _outline(self) -> None:
        self.session.display.inspect(False)
        self.session.outputs.outline(self.outlines.isChecked())
        self.session.outputs.show("labels", True)

    def _show(self) -> None:
        view, position = self.session.display.view, self.session.viewer.cursor.position
        if view is None or view.maps is None or self.session.display.is_inspecting:
            self.line.setText("")
        elif len(position) < view.source.layer.ndim or (pixel := view.source.pixel_at(position)) is None:
            self.line.setText("Point at the image to read its values.")
        else:
            self.line.setText(_in_words(view.maps.at(pixel), view.frame.model.names))


def _in_words(reading: PixelReadout, names: tuple[str, ...]) -> str:
    if reading.label == 0:
        return "This pixel is masked or left out."
    own = reading.label - 1
    values = {
        "posterior": None if reading.posterior is None else reading.posterior[own],
        "π": None if reading.local_weights is None else reading.local_weights[own],
        "⟨u⟩": None if reading.edge_strength is None else 1 - reading.edge_strength,
    }
    parts = [f"{name} {value:.2f}" for name, value in values.items() if value is not None]
    if reading.posterior is not None and len(names) > 1:
        rival = int(np.argmax(np.where(np.arange(len(names)) == own, -1, reading.posterior)))
        parts += [f"or {names[rival]}"] * int(reading.posterior[rival] >= 0.05)
    return " · ".join([names[own], *parts])
