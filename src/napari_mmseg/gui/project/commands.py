"""Save and open a project, and ask before unsaved strokes are lost."""

import hashlib
import weakref
from collections.abc import Callable
from pathlib import Path

import numpy as np
from qtpy.QtCore import QEvent, QObject, Signal
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_mmseg.batch.recipe_file import reported_as_damage
from napari_mmseg.gui.project import window
from napari_mmseg.gui.project.archive import ENDING, write_project
from napari_mmseg.gui.saving import ask_where, file_stem, folder_of
from napari_mmseg.gui.study import Study
from napari_mmseg.gui.task import message_of

_Answer = QMessageBox.StandardButton


class Project(QObject):
    painting = Signal()  # a project has brought strokes that no run has followed yet

    def __init__(self, study: Study, dock: QWidget) -> None:
        super().__init__(dock)
        self._study, self._dock, self._session = study, dock, study.session
        self._path: Path | None = None
        self._saved: set[str] = set()
        self._task = self._session.new_task()
        self._watched: Callable[[], QWidget | None] = lambda: None

    @property
    def is_unsaved(self) -> bool:
        return not self._handwork() <= self._saved

    def watch(self, main_window: QWidget) -> None:
        """It goes on asking after the dock has been closed, since the strokes' layer is still there."""
        if self._watched() is None:
            self._watched = weakref.ref(main_window)
            main_window.installEventFilter(self)
            vars(main_window).setdefault("mmseg_docks", []).append(self._dock)  # or a closed one would be collected

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Close and self.is_unsaved and not self._may_close("Close napari"):
            event.ignore()
            return True
        return False

    def ask_to_save(self, waits: bool = False) -> bool:
        session, layer = self._session, self._study.inputs.picker.layer
        if layer is None:
            raise ValueError("There is no image, so there is nothing to save.")
        name = file_stem(layer.name if session.result is None else session.result.source.name) + ENDING
        start = self._path or folder_of(session.result, layer) / name
        path = ask_where(
            self._watched() or self._dock, "Save the project", start.parent, start.name, {"Project": ENDING}
        )
        if path is None:
            return False
        handwork, captured = self._handwork(), window.capture(self._study, path.parent)

        def note(_: object) -> None:
            self._path, self._saved = path, handwork
            session.say(f"Saved {path}")

        def write() -> Path:
            write_project(path, *captured)
            return path

        if waits:
            note(write())
        else:
            session.say(f"Saving {path.name}…")
            session.new_task(saves=True).call(write, note)
        return True

    def ask_to_open(self) -> None:
        folder = self._path.parent if self._path else folder_of(self._session.result)
        path, _ = QFileDialog.getOpenFileName(self._dock, "Open a project", str(folder), f"Project (*{ENDING})")
        if path:
            self.open(Path(path))

    def open(self, path: Path) -> None:
        def done(edits: list[np.ndarray]) -> None:
            self._path, self._saved = path, self._handwork() | set(map(_digest, edits))
            if self._session.result is None and self._session.strokes.sheets:
                self.painting.emit()

        def restore(opened: window.Opened) -> None:
            if self._session.viewer.layers and not self._may_close("Open the project in place of these layers"):
                self._session.say("")
                return
            with reported_as_damage("project", path, (KeyError, IndexError, TypeError, AttributeError)):
                window.restore(self._study, opened, self._session.new_task(), done)

        self._session.say(f"Opening {path.name}…")
        self._task.call(lambda: window.load(path), lambda opened: self._study.inputs.guarded(lambda: restore(opened))())

    def _may_close(self, question: str) -> bool:
        parent = self._watched() or self._dock
        if not self.is_unsaved:
            return QMessageBox.question(parent, "mmseg", f"{question}?", _Answer.Ok | _Answer.Cancel) == _Answer.Ok
        text = f"{question}? There are strokes or edits that no project holds. Save them first?"
        answer = QMessageBox.question(
            parent, "mmseg", text, _Answer.Save | _Answer.Discard | _Answer.Cancel, _Answer.Save
        )
        try:
            return answer == _Answer.Discard or (answer == _Answer.Save and self.ask_to_save(waits=True))
        except (ValueError, OSError, MemoryError) as error:
            self._session.complain(message_of(error))
            return False

    def _handwork(self) -> set[str]:
        """A digest of each sheet of strokes and of each layer that was painted on."""
        marks = (sheet.read() for sheet in self._session.strokes.sheets)
        strokes = {_digest(each.pixels) + _digest(each.values) for each in marks if len(each.pixels)}
        return strokes | set(map(_digest, self._session.outputs.edits()))


def _digest(values: np.ndarray) -> str:
    return hashlib.sha256(values.astype(np.uint64).tobytes()).hexdigest()
