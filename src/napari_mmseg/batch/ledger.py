"""What each result in a folder was made from, so that a rerun knows what it may skip and what it must not touch."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from filelock import FileLock

from napari_mmseg.files.atomic import atomic_path
from napari_mmseg.files.formats import files_of
from napari_mmseg.scale.checkpoint import Checkpoint

LEDGER = ".mmseg"
_MAX_HASHED = 2**28  # bytes; larger files are told apart by their size and time
# What file managers leave in a folder that they have shown. Zarr's own hidden files start with ".z".
_LITTER = re.compile(r"\.(?!z).*|thumbs\.db|desktop\.ini", re.IGNORECASE)


@dataclass
class Record:
    """Written before its outputs are moved into place, so it knows them at whatever moment the process is killed."""

    source: str = ""  # paths are relative to the folder, which may move along with its inputs
    content: str = ""
    recipe: dict[str, Any] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)  # fingerprints by path
    replaced: list[str] = field(default_factory=list)  # fingerprints of what the outputs took the place of
    table: dict[str, list] = field(default_factory=dict)
    review: dict[str, Any] = field(default_factory=dict)


class Claim:
    """One result's right to its output paths."""

    def __init__(self, folder: Path, name: str, source: Path | None, content: str, recipe: dict[str, Any]) -> None:
        self.folder, self.name = folder, name
        self.path = folder / LEDGER / f"{name}.json"
        self.old = _read_record(self.path)
        self.is_misread = False  # the old result is of this file, as an earlier release misread it
        self._leave = False, False  # to overwrite, and to update
        self.new = Record("" if source is None else self._key(source), content, json.loads(json.dumps(recipe)))

    @property
    def matches(self) -> bool:
        old, new = self.old, self.new
        return old is not None and (old.content, old.recipe) == (new.content, new.recipe) and not self.is_misread

    @property
    def checkpoint(self) -> Checkpoint:
        """Where the finished tiles of a large image wait until its outputs are published."""
        return Checkpoint(
            self.path.with_suffix(".tiles"), json.dumps([self.new.content, self.new.recipe], sort_keys=True)
        )

    def has(self, output: Path) -> bool:
        return self.old is not None and self._key(output) in self.old.outputs

    def is_done(self, outputs: Sequence[Path]) -> bool:
        return self.matches and all(self._is_current(path) for path in outputs)

    def check(self, outputs: Sequence[Path], overwrite: bool, update: bool = False) -> None:
        """Raise unless the outputs may be written. `update` allows only what is still as this record wrote it."""
        self._leave = overwrite, update
        old, present = self.old, [path for path in outputs if path.exists()]
        if (
            old is not None
            and old.source != self.new.source
            and any((self.folder / key).exists() for key in old.outputs)
        ):
            has_moved = old.content == self.new.content and not (self.folder / old.source).exists()
            if not has_moved:
                other = os.path.normpath(self.folder.resolve() / old.source)
                raise ValueError(
                    f"{self.folder} holds the result of another file of this name, {other}. "
                    "Not even --overwrite replaces that: choose another output folder."
                )
        if overwrite:
            return
        for path in present:
            if old is None or not self.has(path):
                raise ValueError(f"{path} exists already. Replace it with --overwrite, or choose another folder.")
            if fingerprint(path) not in (old.outputs[self._key(path)], *old.replaced):
                raise ValueError(f"{path} has been changed since it was written. Replace it with --overwrite.")
            if not self.matches and not update:
                cause = "from other data" if old.content != self.new.content else "with other settings"
                cause = "by an earlier release, which read the file differently" if self.is_misread else cause
                raise ValueError(f"{path} was made {cause}. Replace it with --overwrite, or choose another folder.")

    @contextmanager
    def publishing(self, outputs: Sequence[Path]) -> Iterator[list[Path]]:
        """Temporary paths for the outputs. None of them appears unless all are written."""
        with ExitStack() as turn, ExitStack() as moves:
            temporaries = [moves.enter_context(atomic_path(path)) for path in outputs]
            yield temporaries
            written = {self._key(path): fingerprint(made) for path, made in zip(outputs, temporaries, strict=True)}
            turn.enter_context(locked(self.folder))
            if (now := _read_record(self.path)) != self.old:  # another batch has been here meanwhile
                self.old = now
                self.check(outputs, *self._leave)
            earlier = {key: mark for key, mark in self.old.outputs.items() if key not in written} if self.old else {}
            self.new.outputs = (earlier if self.matches else {}) | written
            self.new.replaced = [fingerprint(path) for path in outputs if path.exists()]
            if not self.matches:
                self._remove_stale(earlier)
            with atomic_path(self.path) as temporary:
                temporary.write_text(json.dumps(asdict(self.new)))
        self.checkpoint.remove()

    def _remove_stale(self, keys: dict[str, str]) -> None:
        """Such as the overlay of the result that is being replaced, which would pass for the new one's."""
        for key in keys:
            path = self.folder / key
            is_own = (key == path.name and key.startswith(f"{self.name}.")) or path == picture_path(
                self.folder, self.name
            )
            if is_own and self._is_current(path):
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _is_current(self, path: Path) -> bool:
        return self.old is not None and path.exists() and self.old.outputs.get(self._key(path)) == fingerprint(path)

    def _key(self, path: Path) -> str:
        with suppress(ValueError):  # on Windows there is no relative path to another drive
            return Path(os.path.relpath(located(path), self.folder.resolve())).as_posix()
        return located(path).as_posix()


def locked(folder: Path) -> FileLock:
    """Batches that share a folder take turns to publish. One thread may take the lock again while it holds it."""
    (folder / LEDGER).mkdir(parents=True, exist_ok=True)
    return FileLock(folder.resolve() / LEDGER / "lock", is_singleton=True)


def picture_path(folder: Path, name: str) -> Path:
    """Of the small picture of a result that the report shows."""
    return folder / LEDGER / f"{name}.jpg"


def located(path: Path) -> Path:
    """One spelling for each path. A link keeps its own name."""
    return path.resolve() if path.name in ("", "..") else path.absolute().parent.resolve() / path.name


def read_records(folder: Path) -> dict[str, Record]:
    records = {path.stem: _read_record(path) for path in sorted((folder / LEDGER).glob("*.json"))}
    return {name: record for name, record in records.items() if record is not None}


def image_fingerprint(path: Path, series: int | None = None) -> str:
    """It changes with any of the files that the image is read from."""
    marks = [fingerprint(part) if part.exists() else "" for part in files_of(path, series)]
    return marks[0] if len(marks) == 1 else hashlib.sha256(" ".join(marks).encode()).hexdigest()


def fingerprint(path: Path) -> str:
    if path.is_file() and path.stat().st_size <= _MAX_HASHED:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    digest = hashlib.sha256()
    for part in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if part.is_file() and not _LITTER.fullmatch(part.name):
            status = part.stat()
            digest.update(repr((part.relative_to(path).as_posix(), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


def _read_record(path: Path) -> Record | None:
    """None if it is absent or damaged. Its outputs then count as someone else's."""
    try:
        stored = json.loads(path.read_text())
        return Record(**{each.name: stored[each.name] for each in fields(Record) if each.name in stored})
    except (OSError, ValueError, TypeError):
        return None
