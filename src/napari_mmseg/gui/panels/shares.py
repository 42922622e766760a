"""The classes' shares in more detail: those that connect opposite faces, those of each slice, and partial volumes."""

from collections.abc import Callable
from html import escape

import numpy as np
import pyqtgraph as pg
from qtpy.QtWidgets import QComboBox, QDialog, QPushButton

from napari_mmseg.analysis.classes import named_axes
from napari_mmseg.core.state import State, Steps
from napari_mmseg.files.tables import write_csv
from napari_mmseg.gui.plot import Plot
from napari_mmseg.gui.saving import TABLE_FORMATS, save
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.table import Table
from napari_mmseg.gui.task import Task
from napari_mmseg.gui.widgets import WAIT, Note, Panel, column, row
from napari_mmseg.volumes.connectivity import connectivity_steps
from napari_mmseg.volumes.partial_volumes import partial_volume_steps
from napari_mmseg.volumes.slices import slice_steps

Columns = dict[str, list]

_CONNECTED, _SLICES, _PARTIAL = "Connectivity", "Slices", "Partial volumes"
_ABOUT = {
    _CONNECTED: (
        "“Connected along z” is the fraction of a class that joins the two faces across z, of the image or its mask. "
        "“Connected share” counts the same voxels as a share of the whole specimen: for pores, the connected porosity."
    ),
    _SLICES: "Each class's share of the labelled pixels, slice by slice.",
    _PARTIAL: (
        "Each class's share, with the mixed voxels at its borders counted in part. A border counts as it is labelled "
        "if its classes are about equally bright, or if one is too thin to have a pure value. A mix that is labelled "
        "as a third class, of a brightness in between, is not undone."
    ),
}


class _SliceCurves(Plot):
    table: Columns | None = None
    colours: tuple[str, ...] = ()

    def draw(self) -> None:
        self.plotItem.clear()
        if (table := self.table) is None:
            return
        heading = list(table)[list(table).index("slice") + 1]
        self.name_axis("bottom", escape(heading))
        self.name_axis("left", "share")
        n_slices = max(table["slice"]) + 1
        pixels = np.reshape(table["pixels"], (-1, n_slices, len(self.colours))).sum(axis=0)  # over the frames
        positions, totals = np.unique(table[heading]), pixels.sum(axis=1)
        for own, colour in zip(pixels.T, self.colours, strict=True):
            shares = own / np.where(totals > 0, totals, np.nan)
            self.plotItem.plot(positions, shares, pen=pg.mkPen(colour, width=2), connect="finite")
        self.plotItem.enableAutoRange()


class _Sheet(QDialog):
    """A table in a window of its own, since it is wider than the dock."""

    def __init__(self, panel: "SharesPanel") -> None:
        super().__init__(panel)
        self.kind = ""
        self.about, self.table, self.plot = Note(), Table(), _SliceCurves(panel.session.viewer, 200)
        self.axis, self.save = QComboBox(), QPushButton("Save table…", autoDefault=False)
        column(self.about, self.plot, self.table, row(self.axis, None, self.save), parent=self, margin=8)

    def present(self, kind: str, name: str, table: Columns, colours: tuple[str, ...]) -> None:
        is_new, self.kind = kind != self.kind or self.isHidden(), kind
        self.setWindowTitle(f"{kind}: {name}")
        self.about.setText(_ABOUT[kind])
        self.table.set_columns(table, fit=False)
        self.plot.table, self.plot.colours = table if kind == _SLICES else None, colours
        for widget in (self.plot, self.axis):
            widget.setVisible(kind == _SLICES)
        self.show()
        self.raise_()
        self.plot.refresh()
        self.table.fit_wide()
        if is_new:
            width = min(self.table.horizontalHeader().length() + 50, self.screen().availableGeometry().width())
            self.resize(max(width, 520), 480 if kind == _SLICES else 240)


class SharesPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        actions = {_CONNECTED: self._connectivity, _SLICES: self._slices, _PARTIAL: self._partial_volumes}
        column(row(*(self.button(kind, _ABOUT[kind], action) for kind, action in actions.items())), parent=self)
        self.sheet = _Sheet(self)
        self.sheet.axis.activated.connect(self.guarded(lambda: self._slices(self.sheet.axis.currentData())))
        self.sheet.save.clicked.connect(self.guarded(self._save))
        self._task: Task | None = None

    def why_not(self) -> str:
        return WAIT if self.session.settled is None else ""

    def refresh(self) -> None:
        """A table of other labels would mislead, so it goes."""
        if self.differs_from_last_call(self.work.result, self.work.own.label_edits):
            self._cancel()
            self.sheet.hide()

    def _connectivity(self) -> None:
        self._measure(_CONNECTED, lambda state, unit: connectivity_steps(state))

    def _partial_volumes(self) -> None:
        self._measure(_PARTIAL, partial_volume_steps)

    def _slices(self, axis: str | None = None) -> None:
        result, box = self.work.own.require_result(), self.sheet.axis
        if axis is None:
            box.clear()
            for name in sorted(named_axes(result.state.with_axis_names(result.source.axis_names).image), reverse=True):
                box.addItem(f"Along {name}", name)
        self._measure(_SLICES, lambda state, unit: slice_steps(state, axis, unit))

    def _measure(self, kind: str, steps: Callable[[State, str | None], Steps[Columns]]) -> None:
        result = self.work.own.painted()
        source, state = result.source, result.state.with_axis_names(result.source.axis_names)

        def deliver(table: Columns) -> None:
            self.session.say(f"Measured the {kind.lower()}.")
            self.sheet.present(kind, source.name, table, state.model.colours)

        self._cancel()
        self._task = self.session.chores.start(self, "measuring", lambda: steps(state, source.table_unit), deliver)

    def _cancel(self) -> None:
        if self._task is not None:
            self._task.cancel()

    def _save(self) -> None:
        table = self.sheet.table.content.columns
        save(self, self.sheet.kind.lower().replace(" ", "-"), TABLE_FORMATS, lambda path: write_csv(path, table))
