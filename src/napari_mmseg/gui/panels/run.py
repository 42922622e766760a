"""Run, pause, step and stop, and how the run is going."""

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QProgressBar

from napari_mmseg.gui import commands
from napari_mmseg.gui.axes import counted
from napari_mmseg.gui.compiling import compiler, warm_up
from napari_mmseg.gui.geometry import visible_region
from napari_mmseg.gui.panels.inputs import InputsPanel
from napari_mmseg.gui.panels.settings import SettingsPanel
from napari_mmseg.gui.result import FOUND, Result
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.source import LayerSource
from napari_mmseg.gui.widgets import Panel, Status, column, row

_SETTLING_MS = 250  # a preview waits this long for the next change
_PREVIEW_TIP = (
    "Fit only what is on screen: the visible region of the current slice. "
    "While this is on, changing a setting or moving elsewhere fits it again."
)


class RunPanel(Panel):
    painting = Signal()  # the user wants to paint before any run

    def __init__(self, session: Session, inputs: InputsPanel, settings: SettingsPanel) -> None:
        super().__init__(session)
        self._inputs, self._settings = inputs, settings
        self._previewed: LayerSource | None = None
        self._untouched: Result | None = None  # the latest preview, as it came out
        self.run = self.button("Run", "Find the classes of the whole image.", self._run)
        self.run.setObjectName("main")
        self.preview = self.button("Preview here", _PREVIEW_TIP, self._preview, checkable=True)
        self.paint = self.button("Paint first", "Paint the classes that you want, with no run.", self.painting.emit)
        self.pause = self.button("Pause", "Hold the fit after this iteration, or go on.", self._toggle_pause)
        self.step = self.button("Step", "Do one iteration, and pause.", self._step)
        self.stop = self.button("Stop", "End the fit here, and keep what it has found.", self._stop)
        self.progress = QProgressBar(textVisible=False, maximumHeight=4, maximum=1000)
        self.status = Status(session)
        buttons = row(self.run, self.preview, self.paint, self.pause, self.step, self.stop)
        column(buttons, self.progress, self.status, parent=self)

        self._rerun = QTimer(self, singleShot=True, interval=_SETTLING_MS)
        self._rerun.timeout.connect(self.guarded(self._preview))
        self._follow = QTimer(self, singleShot=True, interval=_SETTLING_MS)
        self._follow.timeout.connect(self._follow_view)
        self._compiler, self._ticker = compiler(), QTimer(self, interval=500)
        self._ticker.timeout.connect(self._explain_wait)
        inputs.picker.picked.connect(lambda: self.preview.setChecked(False))
        inputs.changed.connect(self._on_edit)
        settings.changed.connect(self._on_edit)
        settings.changed.connect(self._suggest_run)
        inputs.picker.picked.connect(self._update)
        session.viewer.dims.events.point.connect(self._on_moved)
        session.viewer.scene.camera.events.connect(self._on_moved)
        session.changed.connect(self._update)
        session.shown.connect(self._show_progress)
        session.progressed.connect(self._show_progress)
        session.new_task().stream(warm_up, lambda _: None)
        self._update()

    def _run(self) -> None:
        self.preview.setChecked(False)
        form = self._settings
        paced, cluster = form.paced.isChecked(), form.cluster.text().strip()
        commands.run(self.session, self._inputs.source(), form.settings(), paced=paced, cluster=cluster)

    def _preview(self) -> None:
        """One preview after another makes a single undo step, unless the user has worked on it."""
        if self.preview.isChecked():
            amends = self._untouched is not None and self.session.result is self._untouched
            self._previewed = self._inputs.source(only_visible=True)
            commands.run(self.session, self._previewed, self._settings.settings(), amends=amends)

    def _on_edit(self) -> None:
        if self.preview.isChecked():
            self._rerun.start()

    def _on_moved(self) -> None:
        if self.preview.isChecked():
            self._follow.start()

    def _follow_view(self) -> None:
        """Zooming in for a closer look keeps the preview."""
        last = self._previewed
        if self.preview.isChecked() and last and not last.covers(visible_region(last.layer, self.session.viewer)):
            self.guarded(self._preview)()

    def _suggest_run(self) -> None:
        if self.session.settled is not None and not self.preview.isChecked():
            self.status.say("Press Run to use the new settings.")

    def _toggle_pause(self) -> None:
        self.session.control.paused = not self.session.control.paused
        self._update()

    def _step(self) -> None:
        control = self.session.control
        control.steps_asked += control.paused
        control.paused = True
        self._update()

    def _stop(self) -> None:
        self.session.control.stopped = True
        self._update()

    def _update(self) -> None:
        session = self.session
        is_running, current = session.fit is not None, session.fit or session.result
        if current is not None and current.source is not self._previewed:
            self.preview.setChecked(False)
        elif isinstance(current, Result) and (self._untouched is None or self._untouched.source is not current.source):
            self._untouched = current
        # A preview or a refinement can simply be replaced, so only a whole run takes the place of Run.
        is_whole = session.fit is not None and not session.fit.is_brief and not self.preview.isChecked()
        for button in (self.run, self.preview):
            button.setVisible(not is_whole)
        self.paint.setVisible(not is_running and not (current and self._inputs.picker.layer in current.source.layers))
        for button in (self.pause, self.step, self.stop):
            button.setVisible(is_whole)
            button.setEnabled(not session.control.stopped)
        self.pause.setText("Resume" if session.control.paused else "Pause")
        if is_running:
            self._ticker.start()
            self._show_progress()
            return
        self._ticker.stop()
        self.progress.setValue(0 if session.result is None else 1000)
        if (result := session.result) is None:
            self.status.say("")
            return
        source, noun = result.source, "region" if result.state.model.features is None else "class"
        subject = (
            "Preview: " if source.is_part else "" if source.layer is self._inputs.picker.layer else f"{source.name}: "
        )
        count = counted(result.state.n_classes, noun)
        self.status.say(
            f"{subject}Found {count}." if result.outcome == FOUND else f"{subject}{count}, {result.outcome}."
        )

    def _show_progress(self) -> None:
        session = self.session
        if session.fit is None:
            return
        view, progress = session.view, session.progress
        doing = "Stopping" if session.control.stopped else "Paused" if session.control.paused else "Running"
        if session.fit.is_brief and session.fit.taught is not None:
            self.progress.setValue(500 * session.has_news)
            self.status.say("Learning from the strokes…")
        elif progress is not None:
            self.progress.setValue(round(1000 * progress.fraction))
            self.status.say(f"{doing}: {progress.activity}, {progress.fraction:.0%}.")
        elif view is None or not session.has_news:
            self.progress.setValue(0)  # a moving bar would have the whole window redrawn all the time
            self.status.say("Stopping…" if session.control.stopped else "Starting…")
        else:
            frame, history = view.frame, view.frame.history
            # The number of iterations is not known ahead.
            self.progress.setValue(round(1000 * frame.iteration / (frame.iteration + 40)))
            notes = [event for _, event in history.events[-1:]] + [each.activity for each in history.iterations[-1:]]
            where = f"iteration {frame.iteration}, {counted(frame.n_classes, 'class')}"
            self.status.say(f"{doing}: {'; '.join(filter(None, [where, *notes]))}.")

    def _explain_wait(self) -> None:
        if self._compiler.is_busy and not self.session.control.stopped:
            self.status.say(f"Compiling for this computer, only this once: step {self._compiler.steps_done + 1}…")
