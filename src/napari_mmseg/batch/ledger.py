"""What each result in a folder was made from, so that a rerun knows what it may skip and what it must not touch."""

import codecs
import hashlib
import json
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from filelock import FileLock

from napari_mmseg.files.atomic import (
    atomic_path,
    check_replaceable,
    check_writable,
    clear_abandoned,
    drafting,
    replacing,
)
from napari_mmseg.files.formats import files_of
from napari_mmseg.files.paths import located
from napari_mmseg.scale.checkpoint import Checkpoint

LEDGER = ".mmseg"
_MAX_HASHED = 2**28  # bytes; larger files are told apart by their size and time
_LONGEST_NAME = 24  # of a checkpoint's folder, since Windows ends paths at 260 characters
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
        name = self.name
        if len(name) > _LONGEST_NAME:
            name = f"{name[: _LONGEST_NAME - 8]}{zlib.crc32(os.fsencode(name)):08x}"
        key = json.dumps([self.new.content, self.new.recipe], sort_keys=True)
        return Checkpoint(self.path.with_name(f"{name}.tiles"), key)

    def has(self, output: Path) -> bool:
        return self.old is not None and self._key(output) in self.old.outputs

    def is_done(self, outputs: Sequence[Path]) -> bool:
        if self.old is None or not self.matches or not all(self._is_current(path) for path in outputs):
            return False
        for key in self.old.outputs:  # The run may have been killed just before it tidied up.
            with suppress(OSError):
                clear_abandoned(self.folder / key)
        return True

    def check(self, outputs: Sequence[Path], overwrite: bool, update: bool = False) -> None:
        """Raise unless the outputs may be written. `update` allows only what is still as this record wrote it."""
        self._leave = overwrite, update
        old, present = self.old, [path for path in outputs if path.exists()]
        if (
            old is not None
            and old.source != self.new.source
            and self._key(self.folder / old.source) != self.new.source  # Only the case of the name may have changed.
            and any((self.folder / key).exists() for key in old.outputs)
        ):
            has_moved = old.content == self.new.content and not (self.folder / old.source).exists()
            if not has_moved:
                other = os.path.normpath(self.folder.resolve() / old.source)
                raise ValueError(
                    f"{self.folder} holds the result of another file of this name, {other}. "
                    "Not even --overwrite replaces that: choose another output folder."
                )
        if not overwrite:
            self._check_own(present, update)
        if self.folder.is_dir():
            check_writable(self.folder)
        for path in present:
            check_replaceable(path)

    def _check_own(self, present: Sequence[Path], update: bool) -> None:
        old = self.old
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
        """Temporary paths for the outputs. None of them appears unless all are written and all can be replaced."""
        with ExitStack() as stack:
            drafts = [stack.enter_context(drafting(path)) for path in outputs]
            yield [draft.path for draft in drafts]
            written = {self._key(path): fingerprint(draft.path) for path, draft in zip(outputs, drafts, strict=True)}
            stack.enter_context(locked(self.folder))
            if (now := _read_record(self.path)) != self.old:  # another batch has been here meanwhile
                self.old = now
                self.check(outputs, *self._leave)
            earlier = {key: mark for key, mark in self.old.outputs.items() if key not in written} if self.old else {}
            self.new.outputs = (earlier if self.matches else {}) | written
            self.new.replaced = [fingerprint(path) for path in outputs if path.exists()]
            stale = [] if self.matches else [stack.enter_context(drafting(path)) for path in self._stale(earlier)]
            with ExitStack() as undo:
                with replacing(drafts, stale):
                    self._write(self.new)
                    undo.callback(self._write, self.old)
                undo.pop_all()
        self.checkpoint.remove()

    def _write(self, record: Record | None) -> None:
        if record is None:
            self.path.unlink()
            return
        with atomic_path(self.path) as temporary:
            temporary.write_text(json.dumps(asdict(record)), encoding="utf-8")

    def _stale(self, keys: dict[str, str]) -> Iterator[Path]:
        """Such as the overlay of the result that is being replaced, which would pass for the new one's."""
        for key in keys:
            path = self.folder / key
            is_beside = key == path.name and key.startswith(f"{self.name}.")
            is_own = is_beside or path == picture_path(self.folder, self.name)
            if is_own and self._is_current(path) and not path.is_symlink():
                yield path

    def _is_current(self, path: Path) -> bool:
        return self.old is not None and path.exists() and self.old.outputs.get(self._key(path)) == fingerprint(path)

    def _key(self, path: Path) -> str:
        with suppress(ValueError):  # on Windows there is no relative path to another drive
            return Path(os.path.relpath(located(path), located(self.folder.resolve()))).as_posix()
        return located(path).as_posix()


def locked(folder: Path) -> FileLock:
    """Batches that share a folder take turns to publish. One thread may take the lock again while it holds it."""
    (folder / LEDGER).mkdir(parents=True, exist_ok=True)
    check_writable(folder / LEDGER)  # On Windows, a lock that cannot be made is waited for without end.
    return FileLock(folder.resolve() / LEDGER / "lock", is_singleton=True)


def picture_path(folder: Path, name: str) -> Path:
    """Of the small picture of a result that the report shows."""
    return folder / LEDGER / f"{name}.jpg"


def read_records(folder: Path) -> dict[str, Record]:
    records = {path.stem: _read_record(path) for path in sorted((folder / LEDGER).glob("*.json"))}
    return {name: record for name, record in records.items() if record is not None}


def image_fingerprint(path: Path, series: int | None = None) -> str:
    """It changes with any of the files that the image is read from."""
    marks = [fingerprint(part) if part.exists() else "" for part in files_of(path, series)]
    return marks[0] if len(marks) == 1 else hashlib.sha256(" ".join(marks).encode()).hexdigest()


def text_fingerprint(path: Path) -> str:
    """Return a fingerprint that stays the same when git or an editor on Windows changes the line ends."""
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return hashlib.sha256(text).hexdigest()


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
        stored = json.loads(path.read_bytes())
        return Record(**{each.name: stored[each.name] for each in fields(Record) if each.name in stored})
    except (OSError, ValueError, TypeError):
        return None
