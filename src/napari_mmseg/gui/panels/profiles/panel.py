"""A curve per class: its values, its spectrum, or its thickness."""

from html import escape

import numpy as np
import pyqtgraph as pg
from qtpy.QtWidgets import QComboBox

from napari_mmseg.analysis.classes import spectrum_table
from napari_mmseg.analysis.shapes import measuring_thickness
from napari_mmseg.core.state import Steps
from napari_mmseg.document.commands.inputs import set_option
from napari_mmseg.document.work import THICKNESS
from napari_mmseg.files.tables import write_csv
from napari_mmseg.gui.panels.profiles.densities import DensitiesPanel
from napari_mmseg.gui.plot import Plot
from napari_mmseg.gui.saving import TABLE_FORMATS, save
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.task import Task
from napari_mmseg.gui.widgets import WAIT, Panel, column, enable, narrowable, row, wrapped
from napari_mmseg.methods.base import outcome
from napari_mmseg.scale.state import TiledState

_VALUES, _SPECTRUM, _THICKNESS = "Pixel values", "Spectrum", "Thickness or pore size"
_TIP = (
    "Spectrum: each class's mean in every channel. Thickness: the diameter of the largest disc or ball that lies in "
    "the class and covers each of its pixels."
)

_Drawn = tuple[dict[str, list] | None, tuple[str, ...]]  # a table, and the colours of its classes


class _Curves(Plot):
    table: dict[str, list] | None = None
    colours: tuple[str, ...] = ()

    def draw(self) -> None:
        self.plotItem.clear()
        if (table := self.table) is None:
            return
        heading = next((name for name in table if name.startswith(("thickness from", "wavelength"))), "channel")
        is_spectrum = not heading.startswith("thickness")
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
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.densities, self.plot = DensitiesPanel(session), _Curves(session.viewer, 120)
        self.which = narrowable(QComboBox(toolTip=wrapped(_TIP)))
        self.which.addItems([_VALUES, _SPECTRUM, _THICKNESS])
        self.save = self.button("Save table…", "These curves as a CSV file.", self._save)
        column(row(self.which, self.save), self.densities, self.plot, parent=self)
        self._task = session.new_task(self)
        self._chore: Task | None = None  # A result in tiles takes long, so it shows its progress and can be stopped.
        self.which.currentIndexChanged.connect(self.guarded(self._choose))

    def why_not(self) -> str:
        return WAIT if self.work.result is None else ""

    def showEvent(self, event: object) -> None:
        self.refresh()

    def refresh(self) -> None:
        kind, own, result = self.which.currentText(), self.work.own, self.work.result
        self.densities.setVisible(kind == _VALUES)
        for widget in (self.plot, self.save):
            widget.setVisible(kind != _VALUES)
        is_hidden = result is not None and not self.isVisible()
        if (
            self.session.job is not None
            or is_hidden
            or not self.differs_from_last_call(result, own.label_edits, self.which.currentIndex())
        ):
            return
        for task in filter(None, (self._task, self._chore)):
            task.cancel()
        self._draw((None, ()))
        if result is None or kind == _VALUES:
            return

        def work() -> Steps[_Drawn]:
            state, source = own.painted().state, own.require_result().source
            if isinstance(state, TiledState):
                yield from state.keep_labels()
            if kind == _THICKNESS:
                return (yield from measuring_thickness(state, source.table_unit)), state.model.colours
            return spectrum_table(*source.measured(state), *source.wavelengths(state)), state.model.colours

        if result.is_tiled:
            self._chore = self.session.chores.start(self, "measuring", work, self._finish)
        else:
            self._task.call(lambda: outcome(work()), self._draw)

    def _finish(self, curves: _Drawn) -> None:
        self._draw(curves)
        self.session.say(f"Measured the {self.which.currentText().lower()}.")

    def _choose(self) -> None:
        """Once the thickness has been looked at, it goes into the recipe."""
        if self.which.currentText() == _THICKNESS and not THICKNESS.of(self.work):
            set_option(self.document, THICKNESS, True)
        self.refresh()

    def _draw(self, curves: _Drawn) -> None:
        self.plot.table, self.plot.colours = curves
        self.plot.refresh()
        enable(self.save, "There are no curves yet." if self.plot.table is None else "")

    def _save(self) -> None:
        if (table := self.plot.table) is not None:
            save(self, self.which.currentText().split()[0].lower(), TABLE_FORMATS, lambda path: write_csv(path, table))
