"""The plot of ω with its caption, and a timeline to go back through the iterations."""

from html import escape

from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QLabel, QSlider

from napari_mmseg.analysis.timeline import MEMORY_CAP
from napari_mmseg.core.history import History
from napari_mmseg.gui.history_plot import HistoryPlot
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import WAIT, Caption, Panel, column, enable, row, wrapped

_REPLAY_MS = 60
_TIMELINE_TIP = (
    f"Go back through the iterations. Up to {MEMORY_CAP // 2**20} MiB of them are kept, "
    "so for a large image some are skipped."
)


class HistoryPanel(Panel):
    stretch = 6

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.plot, self.caption = HistoryPlot(), Caption()
        self.timeline = QSlider(Qt.Orientation.Horizontal, pageStep=1, toolTip=wrapped(_TIMELINE_TIP))
        self.position = QLabel(minimumWidth=26, alignment=Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.replay = self.button("Replay", "Play the run again from its start.", self._replay, checkable=True)
        self._player = QTimer(self, interval=_REPLAY_MS)
        self._player.timeout.connect(self._advance)
        slider = row(QLabel("Iteration", minimumWidth=58), self.timeline, self.position, self.replay)
        column(self.plot, self.caption, slider, parent=self).setStretchFactor(self.plot, 1)
        self.timeline.valueChanged.connect(self.guarded(self._look))
        self.plot.pointed.connect(self._explain)
        session.display.shown.connect(self._show)

    def refresh(self) -> None:
        if not self.differs_from_last_call(self.session.job, self.work.result, self.work.own.label_edits):
            return
        count = len(self.session.display.frames)
        self._stop_playing()
        self.timeline.setRange(0, count)
        self.timeline.setValue(count)
        for widget in (self.timeline, self.replay):
            enable(widget, "" if count else WAIT if self.session.job else "Only the latest run keeps its iterations.")

    def _show(self) -> None:
        view, result = self.session.display.view, self.session.settled
        if view is None:
            self.plot.show_history(History(), {}, 0)
        else:
            whole = view.frame if result is None else result.state
            colours = {tag.class_id: tag.colour for tag in whole.model.classes}
            self.plot.show_history(whole.history, colours, view.frame.iteration)
            self.position.setNum(view.frame.iteration)
        steps = (f"<b>{escape(step.name)}</b>: {escape(step.outcome)}" for step in self.plot.history.steps)
        self.plot.setToolTip("<br>".join(steps))
        self._explain(-1)

    def _explain(self, index: int) -> None:
        """Say what happened at the iteration under the cursor, or else how to read the plot."""
        history = self.plot.history
        self.caption.setText(_key_of(history) if index < 0 else _happening(history, index))

    def _look(self) -> None:
        frames, index = self.session.display.frames, self.timeline.value()
        self.session.display.look_back(frames[index] if index < len(frames) else None)

    def _replay(self) -> None:
        if not self.replay.isChecked():
            self._stop_playing()
            return
        if self.timeline.value() == self.timeline.maximum():
            self.timeline.setValue(0)
        self._player.start()

    def _advance(self) -> None:
        if self.session.display.busy:
            return
        self.timeline.setValue(self.timeline.value() + 1)
        if self.timeline.value() == self.timeline.maximum():
            self._stop_playing()

    def _stop_playing(self) -> None:
        self._player.stop()
        self.replay.setChecked(False)


def _key_of(history: History) -> str:
    if history.drops_at_prunings:
        return "× A class is pruned. ▾ The lower bound then drops, as it loses the prior's reward for that tiny ω."
    if not len(history):
        return ""
    marks = ["× marks a pruning"] * bool(history.prunings) + ["a dotted line a jump of the fit"] * bool(history.events)
    return f"Each line is the ω of one class. {', and '.join(marks).capitalize()}{'.' * bool(marks)}"


def _happening(history: History, index: int) -> str:
    iteration = history.iterations[index]
    outcomes = [step.outcome for step in history.steps if index in step.iterations]
    notes = [f"jumped: {event}" for event in iteration.events] or outcomes
    return f"Iteration {index + 1}, {iteration.activity or 'fitting'}{''.join(f'; {note}' for note in notes)}."
