"""One click to each map, and their values under the cursor."""

from functools import partial

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QPushButton
from superqt import QElidingLabel, QFlowLayout

from napari_mmseg.analysis.soft_maps import PixelReadout
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel, column, wrapped

_MAPS = {
    "labels": ("Labels", "Each pixel in the colour of its class."),
    "local_weights": (
        "Local π",
        "Local weights: the class that each pixel's surroundings expect. Mixed colours mean that they are undecided. "
        "Select a class in the table to see its weight alone.",
    ),
    "global_weights": ("Global ω", "Global weights: a class fades as the fit loses faith in it, until it is pruned."),
    "edge_strength": ("Edges", "Bright where ⟨u⟩ is lowest. The fit smooths least across these edges."),
    "uncertainty": ("Uncertainty", "The chance, in percent, that a pixel's label is wrong, as the fit estimates it."),
    "excluded": ("Left out", "Padding, marks and debris. They are in no class, and count in no share."),
    "shading": ("Shading", "The uneven light that was taken out."),
}


class LayerSwitches(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        layout = QFlowLayout(self)
        layout.setContentsMargins(0, 2, 0, 4)
        layout.setHorizontalSpacing(3)
        layout.setVerticalSpacing(3)
        self.switches: dict[str, QPushButton] = {}
        for key, (text, tip) in _MAPS.items():
            self.switches[key] = self.button(text, tip, partial(self._switch, key), checkable=True)
            self.switches[key].setObjectName("switch")
            layout.addWidget(self.switches[key])
        session.outputs.changed.connect(self._update)
        session.shown.connect(self._update)

    def _switch(self, key: str) -> None:
        self.session.outputs.show(key, self.switches[key].isChecked())

    def _update(self) -> None:
        for key, switch in self.switches.items():
            layer = self.session.outputs.layer(key)
            switch.setVisible(self.session.outputs.has(key))
            switch.setChecked(layer is not None and layer.visible)


class OutlineSwitch(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.switch = self.button("Outlines", "Draw the labels as borders, to see the image.", self._switch, True)
        self.switch.setObjectName("switch")
        column(self.switch, parent=self)

    def _switch(self) -> None:
        self.session.outputs.outline(self.switch.isChecked())
        self.session.outputs.show("labels", True)


class Readout(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.line = QElidingLabel()
        self.line.setTextFormat(Qt.TextFormat.PlainText)
        self.line.setObjectName("hint")
        self.setToolTip(
            wrapped(
                "Under the cursor. The posterior is the chance of this class, and π is its local weight. "
                "⟨u⟩ is given as a share of its top value: it falls towards 0 on an edge."
            )
        )
        column(self.line, parent=self)
        session.viewer.cursor.events.position.connect(self._update)
        session.shown.connect(self._update)

    def _update(self) -> None:
        view, position = self.session.view, self.session.viewer.cursor.position
        pixel = None
        if view is not None and view.maps is not None and len(position) >= view.source.layer.ndim:
            pixel = view.source.pixel_at(position)
        if view is None or view.maps is None:
            self.line.setText("")
        elif pixel is None:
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
