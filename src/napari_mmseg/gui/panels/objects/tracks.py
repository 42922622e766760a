"""Whether the objects of a time-lapse are tracked."""

from qtpy.QtWidgets import QDoubleSpinBox

from napari_mmseg.analysis.tracks import track_figures
from napari_mmseg.document.axes import counted
from napari_mmseg.document.commands.objects import set_object_options
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Note, Panel, column, enable, row, tick, wrapped

_TRACK_TIP = "Link the objects from frame to frame, divisions included. Each track gets a colour."
_STEP_TIP = (
    "How far an object may lie from where its motion so far would take it. By default that follows from the objects' "
    "size and typical step."
)


class TracksPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.track = tick("Track", _TRACK_TIP)
        self.step = QDoubleSpinBox(
            maximum=1e9, decimals=3, keyboardTracking=False, specialValueText="Any usual step", prefix="Steps up to "
        )
        self.step.setToolTip(wrapped(_STEP_TIP))
        self.summary = Note(faint=True)
        column(row(self.track, self.step, None), self.summary, parent=self)
        for signal in (self.track.toggled, self.step.valueChanged):
            signal.connect(self.guarded(self._take))
        session.objects.changed.connect(self._sum_up)
        self.hide()

    def refresh(self) -> None:
        result, options = self.work.result, self.work.own.objects.options
        self.setVisible(result is not None and (options.track or result.state.image.time_axis is not None))
        self.track.setChecked(options.track)
        self.step.setValue(options.max_step or 0)
        self.step.setSuffix(f" {result.source.table_unit or ''}" if result else "")
        enable(self.step, "" if options.track else "Tick “Track” first.")
        self._sum_up()

    def _take(self) -> None:
        track = self.track.isChecked()
        set_object_options(self.document, track=track, max_step=(self.step.value() or None) if track else None)

    def _sum_up(self) -> None:
        measured = self.session.objects.measured
        figures = track_figures(measured.table) if measured else {}
        counts = [counted(int(count), noun.removesuffix("s")) for noun, count in figures.items()]
        self.summary.setText(f"{', '.join(counts)}.")
        self.summary.setVisible(bool(counts))
