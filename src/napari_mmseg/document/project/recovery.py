"""Copies of unsaved work, from which it can be recovered after a crash."""

import os
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from napari_mmseg.document.project.archive import ENDING
from napari_mmseg.document.project.file import write_project
from napari_mmseg.document.work import Work


def recovery_folder() -> Path:
    return Path(os.environ.get("MMSEG_RECOVERY") or user_state_path("napari-mmseg", appauthor=False) / "recovery")


class RecoveryFile:
    """A project that one window keeps up to date. The window holds a lock on it, which a crash releases."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or recovery_folder() / f"{uuid4().hex}{ENDING}"
        self._lock = FileLock(self.path.with_suffix(".lock"), blocking=False, thread_local=False)

    def write(self, work: Work, slices: list[int] | None = None) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # The copy may hold the user's images.
        self.claim()
        write_project(work, self.path, slices)

    def claim(self) -> bool:
        """Take the lock, and tell whether that was possible."""
        try:
            return self._lock.is_locked or bool(self._lock.acquire())
        except Timeout:
            return False

    def release(self) -> None:
        self._lock.release(force=True)

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self.release()
        Path(self._lock.lock_file).unlink(missing_ok=True)


def abandoned() -> Iterator[RecoveryFile]:
    """Yield the copies that no open window owns, newest first. Each is locked when it is yielded."""
    paths = sorted(recovery_folder().glob(f"*{ENDING}"), key=lambda path: path.stat().st_mtime, reverse=True)
    return (file for file in map(RecoveryFile, paths) if file.claim())
