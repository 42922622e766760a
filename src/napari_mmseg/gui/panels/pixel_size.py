"""The pixel size, typed in."""

import re

import numpy as np
from qtpy.QtWidgets import QLabel, QLineEdit

from napari_mmseg.document.commands.layers import set_pixel_size
from napari_mmseg.document.work import NO_IMAGE
from napari_mmseg.files.calibration import LENGTHS, unit_symbol
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import WAIT, Panel, column, row, wrapped

_HOW = "Type the pixel size as 0.5 µm, or with one number per axis, as 2 × 0.5 × 0.5 µm."


class PixelSizePanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.field = QLineEdit(placeholderText="Such as 0.5 µm", toolTip=wrapped(_HOW))
        column(row(QLabel("Pixel size"), self.field), parent=self)
        self.field.editingFinished.connect(self.guarded(self._take))

    def why_not(self) -> str:
        return "There is no image." if self.work.chosen == NO_IMAGE else WAIT if self.session.job else ""

    def refresh(self) -> None:
        work, layer = self.work, self.work.layers.get(self.work.chosen)
        if self.differs_from_last_call(layer and layer.transform, work.of(work.chosen).choices):
            axes = work.inputs.spatial_axes if layer else []
            spacing, unit = work.inputs.layer.transform.pixel_size(axes) if axes else ((), None)
            self.field.setText(f"{' × '.join(f'{step:g}' for step in spacing)} {unit}" if unit else "")

    def _take(self) -> None:
        if not self.field.isModified():
            return
        self.field.setModified(False)
        typed = re.fullmatch(r"([\d.e×x\s-]*\d\.?)\s*([^\W\d]+)", self.field.text().strip())
        try:
            numbers = [float(number) for number in re.split("[x×]", typed[1])] if typed else []
        except ValueError:
            numbers = []
        if not (typed and numbers and all(0 < step < np.inf for step in numbers) and unit_symbol(typed[2]) in LENGTHS):
            raise ValueError(_HOW)
        before = self.work.result
        set_pixel_size(self.document, numbers, typed[2])
        self.session.viewer.reset_view()
        after = self.work.result
        is_stale = before and after and not np.allclose(before.state.image.couplings, after.state.image.couplings)
        self.session.say("The pixel size is set." + " Run again, since it changes the smoothing." * bool(is_stale))
