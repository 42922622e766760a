"""A curve per class: its values, its spectrum, or its thickness."""

from html import escape

import numpy as np
import pyqtgraph as pg
from qtpy.QtWidgets import QComboBox, QWidget

from napari_mmseg.analysis.classes import spectrum_table
from napari_mmseg.analysis.shapes import thickness_table
from napari_mmseg.files.tables import write_csv
from napari_mmseg.gui.plot import Plot
from napari_mmseg.gui.result import Result
from napari_mmseg.gui.saving import TABLE_FORMATS, save
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel, column, narrowable, row, wrapped

_VALUES, _SPECTRUM, _THICKNESS = "Pixel values", "Spectrum", "Thickness or pore size"
_TIP = (
    "Spectrum: each class's mean in every channel. Thickness: the diameter of the largest disc or ball that lies in "
    "the class and covers each of its pixels."
)


class _Curves(Plot):
    table: dict[str, list] | None = None
    colours: tuple[str, ...] = ()

    def draw(self) -> None:
        self.plotItem.clear()
        if (table := self.table) is None:
            return
        heading = next((name for name in table if name.startswith("thickness from")), "channel")
        is_spectrum = heading == "channel"
        labels, along, values = (
            np.array(table[name]) for name in ("label", heading, "mean" if is_spectrum else "pixels")
        )
        octaves = (
            ()
            if is_spectrum or not len(along)
            else range(*np.floor(np.log2([along.min(), 4 * along.max()])).astype(int))
        )
        self.plotItem.getAxis("bottom").setTicks([[(at, f"{2.0**at:.3g}") for at in octaves]] if octaves else None)
        self.name_axis("bottom", escape(heading.replace(" from", "")))
        self.name_axis("left", "mean" if is_spectrum else "share of class")
        for label, colour in enumerate(self.colours, 1):
            x, bins = np.unique(along[labels == label], return_inverse=True)
            y = np.bincount(bins, values[labels == label])  # over the frames
            if len(x) and np.isfinite(y).all():
                x, y = (x, y) if is_spectrum else (np.log2(x) + 0.25, y / y.sum())
                dots = {"symbol": "o", "symbolSize": 4, "symbolBrush": colour, "symbolPen": None} if len(x) < 30 else {}
                self.plotItem.plot(x, y, pen=pg.mkPen(colour, width=2), **dots)
        self.plotItem.enableAutoRange()


class ProfilesPanel(Panel):
    """`values` is the panel that it shows at first."""

    def __init__(self, session: Session, values: QWidget) -> None:
        super().__init__(session)
        self._values, self.plot = values, _Curves(session.viewer, 120)
        self.which = narrowable(QComboBox(toolTip=wrapped(_TIP)))
        self.which.addItems([_VALUES, _SPECTRUM, _THICKNESS])
        self.save = self.button("Save table…", "These curves as a CSV file.", self._save)
        column(row(self.which, self.save), values, self.plot, parent=self)
        self.wants_thickness = False  # it has been looked at, and so goes into the recipe
        self._task = session.new_task()
        self._shown: tuple[Result | None, str] = (None, "")
        self.which.currentIndexChanged.connect(self.guarded(self._update))
        session.changed.connect(self.guarded(self._update))
        self._update()

    def showEvent(self, event: object) -> None:
        self._shown = None, ""  # the labels may have been painted on
        self.guarded(self._update)()

    def _update(self) -> None:
        kind, settled = self.which.currentText(), self.session.settled
        self._values.setVisible(kind == _VALUES)
        for widget in (self.plot, self.save):
            widget.setVisible(kind != _VALUES)
        if settled is None or not self.isVisible() or self._shown == (settled, kind):
            return
        self._shown = settled, kind
        self._task.cancel()
        self._draw(None, ())
        if kind == _VALUES:
            return
        result = self.session.as_painted()
        state, source = result.state_in_memory("for this plot"), result.source
        self.wants_thickness |= kind == _THICKNESS

        def work() -> dict[str, list]:
            return (
                thickness_table(state, source.table_unit)
                if kind == _THICKNESS
                else spectrum_table(*source.measured(state))
            )

        self._task.call(work, lambda table: self._draw(table, state.model.colours))

    def _draw(self, table: dict[str, list] | None, colours: tuple[str, ...]) -> None:
        self.plot.table, self.plot.colours = table, colours
        self.plot.refresh()
        self.save.setEnabled(table is not None)

    def _save(self) -> None:
        (result, kind), table = self._shown, self.plot.table
        if result is not None and table is not None:
            save(self, result, kind.split()[0].lower(), TABLE_FORMATS, lambda path: write_csv(path, table))
