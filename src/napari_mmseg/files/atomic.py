"""Writes that happen whole or not at all."""

import os
import re
import secrets
import shutil
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path

import psutil

from napari_mmseg.files.paths import respelt

_PARTIAL = ".partial-"
_DRAFT_FOLDER = re.compile(r"\.[0-9a-f]{8}\.partial-")
_OLD = "old"
# On Windows, virus scanners and indexers hold each new file open for a moment.
_WAITS = (0.02, 0.1, 0.3, 0.6)


@dataclass(frozen=True)
class Draft:
    """A file or folder that is written in a hidden folder beside its target, and then takes the target's place."""

    target: Path
    folder: Path

    @property
    def path(self) -> Path:
        """Where to write. Writers choose their format by the ending, so that is kept. The rest is short for Windows."""
        n_suffixes = 2 if self.target.suffix.lower() == ".gz" else 1
        return self.folder / "".join(["new", *self.target.suffixes[-n_suffixes:]])

    def flush(self) -> None:
        if self.path.is_file():
            with self.path.open("rb+") as file:
                os.fsync(file.fileno())
            if self.target.is_file():
                shutil.copymode(self.target, self.path)

    def set_aside(self) -> None:
        if self.target.exists():
            _move(os.rename, self.target, self.folder / _OLD, self.target)

    def move_in(self) -> None:
        _move(os.replace, self.path, self.target, self.target)

    def restore(self) -> None:
        """Put back what was set aside."""
        if (self.folder / _OLD).exists():
            try:
                _move(os.rename, self.folder / _OLD, self.target, self.target)
            except OSError as error:
                raise OSError(f"Cannot replace {self.target}. It is kept as {self.folder / _OLD}.") from error

    def remove_folder(self) -> None:
        """Delete the hidden folder, unless it still holds the old copy."""
        if not (self.folder / _OLD).exists():
            shutil.rmtree(self.folder, ignore_errors=True)


@contextmanager
def atomic_path(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a place to write a file or folder, which replaces `path` if the block succeeds."""
    with drafting(path) as draft:
        yield draft.path
        with replacing([draft]):
            pass


@contextmanager
def drafting(path: str | PathLike[str]) -> Iterator[Draft]:
    """Yield a draft of `path`, which is deleted at the end unless `replacing` has moved it into place."""
    target = respelt(Path(os.path.realpath(path)))  # through a link and in the old case, as `open` would write
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    clear_abandoned(target)
    prefix = _prefix(target)
    is_nested = _DRAFT_FOLDER.search(str(target.parent))  # A draft of a draft needs no long name.
    try:
        draft = Draft(target, new_folder(target.parent, "" if is_nested else f"{prefix}{os.getpid()}-"))
        try:
            yield draft
        finally:
            draft.remove_folder()
    except OSError as error:
        if error.strerror and (error.filename is None or prefix in str(error.filename)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


@contextmanager
def replacing(drafts: Sequence[Draft], removed: Sequence[Draft] = ()) -> Iterator[None]:
    """Move all the drafts into place and delete the targets of `removed`, or else leave every target as it was.

    The block runs when the old copies have been set aside, so that none of them can be open in another program.
    """
    for draft in drafts:
        draft.flush()
        if draft.path.is_dir() != draft.target.is_dir() and draft.target.exists():
            kind = "folder" if draft.target.is_dir() else "file"
            raise FileExistsError(f"Cannot write {draft.target}: a {kind} has that name.")
    # One call replaces one file. A folder, or one of several files, has to make room first.
    is_one_file = len(drafts) == 1 and not removed and drafts[0].path.is_file()
    set_aside = [] if is_one_file else [*drafts, *removed]
    with ExitStack() as undo:
        for draft in set_aside:
            undo.callback(draft.restore)
            draft.set_aside()
        yield
        for draft in drafts:
            draft.move_in()
            if not is_one_file:
                undo.callback(_move, os.rename, draft.target, draft.path, draft.target)
        undo.pop_all()
    for draft in set_aside:
        shutil.rmtree(draft.folder, ignore_errors=True)


def clear_abandoned(target: Path) -> None:
    """Delete what a killed process left of this target. If that process had set the target aside, put it back.

    The drafts of other targets stay, since a process number says nothing about the work of another machine.
    """
    for folder in _draft_folders(target.parent, target.parent.stat().st_mtime_ns):
        owner = folder.name.removeprefix(_prefix(target)).partition("-")[0]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            if not target.exists():
                Draft(target, folder).restore()
            shutil.rmtree(folder, ignore_errors=True)


def new_folder(parent: Path, prefix: str) -> Path:
    """Make a folder with a name of its own.

    On Windows, files from a folder of `mkdtemp` stay readable by their owner alone when they are moved out of it, and
    `mkdtemp` retries without end where it may not write.
    """
    while True:
        folder = parent / f"{prefix}{secrets.token_hex(2)}"
        with suppress(FileExistsError):
            folder.mkdir(0o777 if sys.platform == "win32" else 0o700)
            return folder


def check_writable(folder: Path) -> None:
    """Try to write, since on Windows `os.access` does not look at a folder's access list."""
    try:
        new_folder(folder, _PARTIAL).rmdir()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from error


def check_replaceable(path: Path) -> None:
    """Raise if another program holds the file open. Windows then refuses even to give the file its own name."""
    with suppress(FileNotFoundError):
        _move(os.rename, path, path, path)


def _move(move: Callable[[Path, Path], None], source: Path, destination: Path, target: Path) -> None:
    for wait in (*_WAITS, None):
        try:
            return move(source, destination)
        except PermissionError as error:
            if wait is None:
                raise PermissionError(
                    f"Cannot replace {target}: it is open in another program, or it is protected. "
                    "Close it, and try again."
                ) from error
            time.sleep(wait)
    return None


def _prefix(target: Path) -> str:
    return f".{zlib.crc32(os.fsencode(target.name)):08x}{_PARTIAL}"


@lru_cache(maxsize=4)
def _draft_folders(parent: Path, changed_at: int) -> list[Path]:
    return list(parent.glob(f".*{_PARTIAL}*"))
