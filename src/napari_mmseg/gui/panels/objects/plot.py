"""One column of the object table: its histogram, the objects coloured by it, and a range of it to keep."""

from collections.abc import Mapping

import numpy as np
import pyqtgraph as pg
from napari.utils.colormaps import ensure_colormap
from qtpy.QtWidgets import QComboBox, QLabel, QLineEdit

from napari_mmseg.analysis.measurements import MEASUREMENTS
from napari_mmseg.analysis.units import without_pixels
from napari_mmseg.batch.selection import Range
from napari_mmseg.document.commands.objects import set_object_options
from napari_mmseg.gui.kinds import label_colours
from napari_mmseg.gui.plot import Plot
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.table import readable
from napari_mmseg.gui.widgets import Note, Panel, column, enable, narrowable, row, tick


class _Histogram(Plot):
    values = np.zeros(0)

    def draw(self) -> None:
        self.plotItem.clear()
        if len(values := self.values[np.isfinite(self.values)]):
            counts, edges = np.histogram(values, min(40, 4 + int(np.sqrt(len(values)))))
            self.plotItem.addItem(pg.BarGraphItem(x0=edges[:-1], x1=edges[1:], height=counts, brush="#2f6fe0"))


class ObjectPlotPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.which = narrowable(QComboBox(toolTip="The column to plot, colour by or filter by."))
        self.colour = tick("Colour by it", "From purple at the lowest value to yellow at the highest.")
        self.low, self.high = QLineEdit(placeholderText="any"), QLineEdit(placeholderText="any")
        self.plot, self.note = _Histogram(session.viewer, 60), Note(faint=True)
        self.clear = self.button("Clear all", "Remove the limits of every column.", lambda: self._keep({}))
        keep = row(QLabel("Keep from"), self.low, QLabel("to"), self.high, self.clear)
        column(row(self.which, self.colour), self.plot, keep, self.note, parent=self)
        self._table: dict[str, list] = {}
        self._last = ""  # the column, while there is no table
        self._plain: object = None  # the layer's own colours, while it has ours
        self.which.activated.connect(self._show)
        self.colour.toggled.connect(self._show)
        for field in (self.low, self.high):
            field.editingFinished.connect(self.guarded(self._take_range))
        session.objects.changed.connect(self._take_table)

    @property
    def ranges(self) -> dict[str, Range]:
        return {kept.column: kept for kept in self.work.own.objects.options.keep}

    def refresh(self) -> None:
        if self.differs_from_last_call(self.work.own.objects.options):
            self._show()

    def _take_table(self) -> None:
        table = {} if self.session.objects.measured is None else self.session.objects.measured.table
        self._table, chosen = table, self.which.currentText() or self._last
        self._last = chosen
        self.which.clear()
        self.which.addItems(list(table)[1:])
        self.which.setCurrentText(chosen)
        self._show()

    @property
    def _name(self) -> str:
        """Without its unit, so that a range also holds for a file that names none."""
        heading = self.which.currentText()
        name = heading.rpartition(" (")[0]
        return name if any(each.name == name and each.power for each in MEASUREMENTS) else without_pixels(heading)

    def _take_range(self) -> None:
        try:
            low, high = (float(field.text()) if field.text().strip() else None for field in (self.low, self.high))
        except ValueError:
            raise ValueError("A limit must be a number with a decimal point, or empty.") from None
        wanted = None if low is None and high is None else Range(self._name, low, high)
        if self._name and wanted != self.ranges.get(self._name):
            self._keep({**self.ranges, self._name: wanted})

    def _keep(self, ranges: Mapping[str, Range | None]) -> None:
        set_object_options(self.document, keep=tuple(filter(None, ranges.values())))

    def _show(self) -> None:
        values = self.plot.values = np.array(self._table.get(self.which.currentText(), []), float)
        self.plot.refresh()
        kept = self.ranges.get(self._name, Range(""))
        for field, limit in ((self.low, kept.low), (self.high, kept.high)):
            field.setText("" if limit is None else f"{limit:.12g}")
        enable(self.clear, "No column has a limit." if not self.ranges else "")
        layer, note = self.session.outputs.layer("objects"), ""
        if layer is not None and self.colour.isChecked() and len(values):
            low, high = float(np.nanmin(values)), float(np.nanmax(values))
            shares = np.zeros(max(self._table["object"]))
            shares[np.subtract(self._table["object"], 1)] = np.nan_to_num((values - low) / (high - low or 1))
            self._plain = self._plain or layer.colormap
            layer.colormap = label_colours(list(ensure_colormap("viridis").map(shares)))
            note = f"Purple is {readable(low)}, and yellow {readable(high)}."
        elif layer is not None and self._plain is not None:
            layer.colormap, self._plain = self._plain, None
        self.note.setText(note)
        self.note.setVisible(bool(note))
