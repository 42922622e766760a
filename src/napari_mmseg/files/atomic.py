"""Writes that happen whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape
from os import PathLike
from pathlib import Path
from tempfile import mkdtemp

import psutil


@contextmanager
def atomic_path(path: str | PathLike[str]) -> Iterator[Path]:
    """A place to write a file or folder, which replaces `path` if the block succeeds.

    It has the same name as `path`, inside a hidden folder, since writers choose their format by the name.
    """
    target = Path(os.path.realpath(path))  # through a link, as `open` would write
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    _remove_abandoned(target)
    try:
        workshop = Path(mkdtemp(prefix=f"{_prefix(target)}{os.getpid()}-", dir=target.parent))
        try:
            yield workshop / target.name
            _move_into_place(workshop / target.name, target)
        finally:
            shutil.rmtree(workshop, ignore_errors=True)
    except OSError as error:
        if error.strerror and (error.filename is None or _prefix(target) in str(error.filename)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def _prefix(target: Path) -> str:
    return f".{target.name[:50]}.partial-"


def _move_into_place(written: Path, target: Path) -> None:
    if written.is_file():
        with written.open("rb+") as file:
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, written)
    elif written.is_dir() and target.is_dir():
        # No system call replaces a folder that has content, so for a moment there is neither.
        target.rename(written.with_name(written.name + ".replaced"))
    written.replace(target)


def _remove_abandoned(target: Path) -> None:
    """What a killed process left of this file."""
    for workshop in target.parent.glob(escape(_prefix(target)) + "*"):
        owner = workshop.name.removeprefix(_prefix(target)).partition("-")[0]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(workshop, ignore_errors=True)
