"""Run, pause, step and stop, and the status line."""

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QProgressBar

from napari_mmseg.core.state import Progress
from napari_mmseg.core.time_left import TimeLeft
from napari_mmseg.document.axes import counted
from napari_mmseg.document.commands import fits
from napari_mmseg.document.commands.layers import turn_to
from napari_mmseg.document.commands.painting import turn_to_chosen
from napari_mmseg.document.result import Result
from napari_mmseg.document.work import NO_IMAGE, NO_IMAGE_OPEN
from napari_mmseg.gui.compiling import compiler, warm_up
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import WAIT, Panel, Status, column, enable, row
from napari_mmseg.scale.looking import has_drafts
from napari_mmseg.scale.state import TiledState

_PREVIEW_TIP = (
    "Fit only what is on screen: the visible region of the current slice. While this is on, changing a setting or "
    "moving elsewhere fits it again. Classes that you have named or taught move along."
)
_LABEL_ALL_TIP = "Label every tile of this large image, for the final labels and the table of classes."
_EXAMPLES_TIP = "Show a few of the objects that you want, outline one by a click, or measure a layer, with no run."


class RunPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.run = self.button("Run", "Find the classes of the whole image.", self._run)
        self.run.setObjectName("main")
        self.preview = self.button("Preview here", _PREVIEW_TIP, self._preview, checkable=True)
        self.paint = self.button("Paint first", "Paint the classes that you want, with no run.", self._paint_first)
        self.examples = self.button("Examples", _EXAMPLES_TIP, self._examples_first)
        self.revisit = self.button("Show its result", "Go back to the result that this image has.", self._revisit)
        self.label_all = self.button("Label all", _LABEL_ALL_TIP, self._label_all)
        self.pause = self.button("Pause", "Hold the fit after this iteration, or go on.", self._toggle_pause)
        self.step = self.button("Step", "Do one iteration, and pause.", self._step)
        self.stop = self.button("Stop", "End the fit here, and keep what it has found.", self._stop)
        self.progress = QProgressBar(textVisible=False, maximumHeight=4, maximum=1000)
        self.status = Status()
        starts = self.run, self.preview, self.label_all, self.paint, self.examples, self.revisit
        buttons = row(*starts, self.pause, self.step, self.stop)
        column(buttons, self.progress, self.status, parent=self)

        self._time_left, self._is_relabelling = TimeLeft(), False
        self._compiler, self._ticker = compiler(), QTimer(self, interval=500)
        self._ticker.timeout.connect(self._explain_wait)
        session.said.connect(self.status.say)
        session.display.shown.connect(self._show_progress)
        session.display.relabelling.connect(self._show_relabelling)
        session.progressed.connect(self._show_progress)
        session.new_task(self).stream(warm_up, lambda _: None)

    def refresh(self) -> None:
        session, work, job = self.session, self.work, self.session.job
        # A preview or a correction can simply be replaced, so only a whole run takes the place of Run.
        is_whole = job is not None and (job.start is None or job.labels_tiles) and not session.preview.is_on
        is_elsewhere = job is None and not (work.current != NO_IMAGE and work.is_chosen_current)
        has_result = work.of(work.chosen).result is not None
        for button in (self.run, self.preview, self.paint, self.examples):
            enable(button, NO_IMAGE_OPEN if work.chosen == NO_IMAGE else "")
        self.preview.setChecked(session.preview.is_on)
        for button in (self.run, self.preview):
            button.setVisible(not is_whole)
        for button in (self.paint, self.examples):
            button.setVisible(is_elsewhere and not has_result)
        result = work.result
        lacks_tiles = result is not None and result.is_tiled and result.tiles is None
        self.label_all.setVisible(lacks_tiles and not is_whole and not is_elsewhere)
        enable(self.label_all, WAIT if job else "")
        self.revisit.setVisible(is_elsewhere and has_result)
        for button in (self.pause, self.step, self.stop):
            button.setVisible(is_whole)
            button.setEnabled(not session.control.stopped)
        self.pause.setText("Resume" if session.control.paused else "Pause")
        is_new = self.differs_from_last_call(
            job, work.result, is_elsewhere, work.current and work.layers[work.current].data
        )
        if job is not None:
            self._ticker.start()
            self._show_progress()
        elif is_new:
            self._ticker.stop()
            self._time_left.restart()
            self._show_outcome()

    def _run(self) -> None:
        self.session.preview.stop()
        self.session.start(fits.run(self.work), is_watched=True)

    def _preview(self) -> None:
        is_wanted = self.preview.isChecked()
        self.preview.setChecked(False)  # until a preview has really started
        if is_wanted:
            self.session.preview.start()
        else:
            self.session.preview.stop()

    def _paint_first(self) -> None:
        turn_to_chosen(self.document)
        self.session.tab_wanted.emit("Paint")
        self.session.strokes.take_brush(1)

    def _examples_first(self) -> None:
        turn_to_chosen(self.document)
        self.session.tab_wanted.emit("Objects")
        self.session.examples_wanted.emit()

    def _revisit(self) -> None:
        turn_to(self.document, self.work.chosen)

    def _label_all(self) -> None:
        if (layer := self.session.outputs.layer("strokes")) is not None:
            layer.mode = "pan_zoom"  # A stray stroke would make all the tiles out of date.
        self.session.start(fits.label_tiles(self.work.own.require_result()))

    def _toggle_pause(self) -> None:
        self.session.control.paused = not self.session.control.paused
        self.refresh()

    def _step(self) -> None:
        control = self.session.control
        control.steps_asked += control.paused
        control.paused = True
        self.refresh()

    def _stop(self) -> None:
        self.session.control.stopped = True
        self.refresh()

    def _show_outcome(self) -> None:
        result = self.work.result
        self.progress.setValue(0 if result is None else 1000)
        if result is None:
            self.status.say("")
        elif result.source.layer.data is not self.work.layers[self.work.current].data:
            self.status.say(f"{result.source.name} has other pixels than when it was labelled. Press Run.", True)
        elif not self.work.is_chosen_current:
            self.status.say(f"{result.source.name}: {result.outcome}")
        else:
            self.status.say("Preview: " * result.source.is_part + result.outcome + _about_tiles(result))

    def _show_relabelling(self, progress: Progress | None) -> None:
        if progress is not None:
            self.progress.setValue(round(1000 * progress.fraction))
            self.status.say(self._time_left.describe(progress))
        elif self._is_relabelling:
            self._time_left.restart()
            self._show_outcome()
        self._is_relabelling = progress is not None

    def _show_progress(self) -> None:
        session, view, progress = self.session, self.session.display.view, self.session.progress
        if session.job is None:
            return
        if session.control.stopped:
            self.status.say("Stopping…")
        elif session.job.start is not None and not (session.has_news or session.job.learns):
            return  # Most corrections are over before a message could be read.
        elif session.job.learns and session.job.start is not None and progress is None:
            self.progress.setValue(500 * session.has_news)
            self.status.say("Learning…")
        elif progress is not None:
            self.progress.setValue(round(1000 * progress.fraction))
            if session.control.paused:
                self._time_left.restart()
                self.status.say(f"Paused while {progress.activity}: {progress.fraction:.0%}")
            else:
                self.status.say(self._time_left.describe(progress))
        elif view is None or not session.has_news:
            self.progress.setValue(0)  # a moving bar would have the whole window redrawn all the time
            self.status.say("Starting…")
        else:
            # The number of iterations is not known ahead.
            self.progress.setValue(round(1000 * view.frame.iteration / (view.frame.iteration + 40)))
            classes = counted(view.frame.n_classes, "class")
            self.status.say(f"Paused at {classes}." if session.control.paused else f"Fitting {classes}…")

    def _explain_wait(self) -> None:
        if self._compiler.is_busy and not self.session.control.stopped:
            self.status.say(f"Compiling for this computer, only this once: step {self._compiler.steps_done + 1}…")


def _about_tiles(result: Result) -> str:
    if not isinstance(result.state, TiledState):
        return ""
    if result.tiles is not None:
        return " All tiles are labelled."
    return f" Only the part in view is labelled{', as a draft' * has_drafts(result.state)}."
