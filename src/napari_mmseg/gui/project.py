"""Save and open the document, ask before unsaved work is lost, and keep a copy of it in case of a crash."""

import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_mmseg.document.project.archive import ENDING
from napari_mmseg.document.project.file import Opened, read_project, write_project
from napari_mmseg.document.project.recovery import RecoveryFile, abandoned
from napari_mmseg.document.work import NO_IMAGE, Work
from napari_mmseg.gui.kinds import POINTER
from napari_mmseg.gui.saving import ask_where, file_stem, folder_of
from napari_mmseg.gui.task import Task, message_of

if TYPE_CHECKING:
    from napari_mmseg.gui.session import Session

_Answer = QMessageBox.StandardButton
# Unsaved work is copied this long after it changes, or later if copying would take more than a tenth of the time.
COPY_DELAY_SECONDS = 3.0
_COPY_SHARE = 0.1


class Project(QObject):
    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session, self._document = session, session.document
        self._opening = session.new_task(session)
        self.recoverable = next(abandoned(), None)  # what a window that crashed has left
        self._recovery, self._copied = RecoveryFile(), object()
        self._copy_seconds = 0.0
        self._copying, self._copy_timer = Task(self), QTimer(self, singleShot=True)
        self._copying.failed.connect(lambda problem: session.complain(f"Unsaved work is not backed up: {problem}"))
        self._copying.toggled.connect(self.update)
        self._copy_timer.timeout.connect(self._copy)

    @property
    def _window(self) -> QWidget | None:
        return self._session.parent()

    def watch(self, main_window: QWidget) -> None:
        """Ask before this window closes, even after the dock has been closed."""
        if self._window is None:
            self._session.setParent(main_window)
            main_window.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Close:
            return False
        self._session.collect()
        if self._document.is_unsaved and not self._may_close("Close napari"):
            event.ignore()
            return True
        self._session.abandon()
        self._session.outputs.cancel()
        for task in self.findChildren(Task):
            task.wait()  # A file that is being saved gets finished.
            task.cancel()
        self._copy_timer.stop()
        self._recovery.discard()
        if self.recoverable is not None:
            self.recoverable.release()
        return False

    def update(self) -> None:
        is_behind = self._document.work.revision is not self._copied
        if not self._document.is_unsaved and not self._copying.busy:
            self._copy_timer.stop()
            self._copied = object()
            self._recovery.discard()
        elif is_behind and not self._copying.busy and not self._copy_timer.isActive():
            self._copy_timer.start(round(1000 * max(COPY_DELAY_SECONDS, self._copy_seconds / _COPY_SHARE)))

    def ask_to_save(self, waits: bool = False) -> bool:
        session, work = self._session, self._document.work
        if work.chosen == NO_IMAGE:
            raise ValueError("There is no image, so there is nothing to save.")
        name = work.inputs.layer.name if work.result is None else work.result.source.name
        start = self._document.path or folder_of(work) / f"{file_stem(name)}{ENDING}"
        path = ask_where(self._window, "Save the project", start.parent, start.name, {"Project": ENDING})
        if path is None:
            return False
        session.collect()
        (work, slices), left_out = self._snapshot(), self._left_out()

        def note(_: object) -> None:
            self._document.note_saved(work, path)
            session.said.emit(f"Saved {path}{left_out and '. '}{left_out}", bool(left_out))

        def write() -> Path:
            write_project(work, path, slices)
            return path

        if waits:
            note(write())
        else:
            session.say(f"Saving {path.name}…")
            session.new_task(self).call(write, note)  # A task of its own, so that the next save does not cancel it.
        return True

    def ask_to_open(self) -> None:
        folder = self._document.path.parent if self._document.path else folder_of(self._document.work)
        path, _ = QFileDialog.getOpenFileName(self._window, "Open a project", str(folder), f"Project (*{ENDING})")
        if path:
            self.open(Path(path))

    def open(self, path: Path, recovered: RecoveryFile | None = None) -> None:
        def deliver(opened: Opened) -> None:
            self._session.attempt(partial(self._replace_work, opened, None if recovered else path, recovered))

        self._session.say("Recovering…" if recovered else f"Opening {path.name}…")
        self._opening.call(partial(read_project, path), deliver)

    def recover(self) -> None:
        if self.recoverable is not None:
            self.open(self.recoverable.path, self.recoverable)

    def discard_recoverable(self) -> None:
        if self.recoverable is not None:
            self.recoverable.discard()
            self.recoverable = next(abandoned(), None)
            self._session.changed.emit()

    def _replace_work(self, opened: Opened, path: Path | None, recovered: RecoveryFile | None) -> None:
        session, viewer = self._session, self._session.viewer
        layers = session.mirror.prepared(opened.work.layers.values())
        session.collect()
        if viewer.layers and not self._may_close("Open the project in place of these layers"):
            session.say("")
            return
        session.preview.stop()
        session.abandon()
        if recovered is not None:
            self._copying.wait()
            self._recovery.discard()
            self._recovery, self.recoverable = recovered, next(abandoned(), None)
        session.outputs.start_over()
        session.mirror.start_over(layers)
        self._document.open(opened.work, path)
        viewer.reset_view()
        if len(opened.slices) == viewer.dims.ndim:
            viewer.dims.current_step = opened.slices
        if opened.problems:
            session.complain(
                " ".join(f"{each}, so its result is not brought back." for each in opened.problems.values())
            )
        elif opened.work.result is None:
            session.say("Opened, with no result yet.")

    def _may_close(self, question: str) -> bool:
        if not self._document.is_unsaved:
            answer = QMessageBox.question(self._window, "mmseg", f"{question}?", _Answer.Ok | _Answer.Cancel)
            return answer == _Answer.Ok
        box = QMessageBox(
            QMessageBox.Icon.Question, "mmseg", "", _Answer.Save | _Answer.Discard | _Answer.Cancel, self._window
        )
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setText(f"{question}? Some of your work is in no project. Save it first? {self._left_out()}")
        box.setDefaultButton(_Answer.Save)
        answer = box.exec()
        box.deleteLater()
        try:
            return answer == _Answer.Discard or (answer == _Answer.Save and self.ask_to_save(waits=True))
        except (ValueError, OSError, MemoryError) as error:
            self._session.complain(message_of(error))
            return False

    def _left_out(self) -> str:
        """Return a sentence that names the layers which a project cannot hold, if there are any."""
        session = self._session
        names = [
            f"“{layer.name}”"
            for layer in session.viewer.layers
            if session.mirror.id_of(layer) is None and not session.outputs.owns(layer) and layer.name != POINTER
        ]
        return f"A project cannot hold {', '.join(names)}; use napari's File menu for that." if names else ""

    def _snapshot(self) -> tuple[Work, list[int]]:
        self._session.mirror.collect_styles()
        return self._document.work, [int(step) for step in self._session.viewer.dims.current_step]

    def _copy(self) -> None:
        self._copied, recovery = self._document.work.revision, self._recovery
        work, slices = self._snapshot()

        def write() -> float:
            start = time.perf_counter()
            recovery.write(work, slices)
            return time.perf_counter() - start

        self._copying.call(write, partial(setattr, self, "_copy_seconds"))
