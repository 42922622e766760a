"""Work on one frame in passes. Each pass goes over the frame block by block, and may read what earlier ones made.

A block's work returns *maps*, which are put together to fields, and *notes*, which are small arrays by name. A block
can also address rows of a table to another block, which gets them as its *mail* in a later pass.

A frame that fits in memory is one block, and nothing is written. Otherwise all goes to disk, which is also how an
interrupted run resumes: a block whose files are there and whole is not done again.
"""

import io
import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_mmseg.core.regions import Region, cover, relative
from napari_mmseg.core.state import Progress, Steps
from napari_mmseg.core.workers import has_cluster, run_all
from napari_mmseg.scale.fields import Field, Halo, portable, with_halo
from napari_mmseg.scale.scratch import BlockFiles, Folder, packed

Columns = dict[str, np.ndarray]

CELL_SIDES = {2: 256, 3: 32}  # The sides of blocks are multiples of these, by the number of axes.
_DTYPES = "types of maps"


class Block(NamedTuple):
    number: int
    core: Region
    frame_shape: tuple[int, ...]

    def around(self, halo: Halo) -> Region:
        return with_halo(self.core, halo, self.frame_shape)

    def inner(self, halo: Halo, kept: Halo = 0) -> Region:
        """Return the block, with a thinner halo `kept`, as an index into an array that was read with `halo`."""
        return relative(self.around(kept), self.around(halo))

    def corner(self, halo: Halo = 0) -> np.ndarray:
        """Return the place in the frame of the first pixel of an array that was read with this halo."""
        return np.array([part.start for part in self.around(halo)])


class Made(NamedTuple):
    """What the work on one block returns."""

    maps: Sequence[np.ndarray] = ()  # These cover the block without its halo.
    notes: Mapping[str, np.ndarray] = {}


@dataclass(frozen=True, eq=False)
class Pass:
    """What a pass has made."""

    piece: tuple[int, ...]  # the shape of its blocks
    blocks: list[Block]
    maps: list[Field]
    read: Callable[[int, str], Columns]  # the notes of a block whose names start with a prefix, without that prefix
    senders: Mapping[int, list[int]]  # for each block that has mail, the blocks that it is from

    def notes(self, prefix: str = "") -> Iterator[Columns]:
        return (self.read(block.number, prefix) for block in self.blocks)

    def column(self, name: str) -> np.ndarray:
        """Return one note of all the blocks, end to end."""
        return np.concatenate([notes[""] for notes in self.notes(name)])

    def mail(self, number: int) -> Iterator[Columns]:
        return (self.read(sender, f"{number}/") for sender in self.senders.get(number, ()))


def addressed(table: Columns, receivers: np.ndarray) -> Columns:
    """Return the notes that send each row of a table to the block with the number in `receivers`."""
    numbers = np.flatnonzero(np.bincount(receivers)).tolist()
    rows = {number: slice(None) if len(numbers) == 1 else receivers == number for number in numbers}
    return {f"{number}/{name}": column[rows[number]] for number in numbers for name, column in table.items()}


def concatenated(tables: Iterable[Columns]) -> Columns:
    """Return tables one below the other. A column that only some of them have gets just their rows."""
    parts = defaultdict(list)
    for table in tables:
        for name, column in table.items():
            parts[name].append(column)
    return {name: columns[0] if len(columns) == 1 else np.concatenate(columns) for name, columns in parts.items()}


@dataclass
class _Pace:
    first: float = 0
    last: float = 1
    n_passes: int = 1
    n_begun: int = 0


@dataclass(frozen=True, eq=False)
class Workspace:
    """Where passes run, and where they keep what they make."""

    activity: str  # a phrase for users
    block_bytes: int | None = None  # the working memory of one block. None is for a frame in one piece.
    threads: int = 1
    folder: Path | None = None  # for a run that can resume; otherwise the files are temporary
    _numbers: Iterator[int] = field(default_factory=count)  # of the folders
    _pace: _Pace = field(default_factory=_Pace)

    def for_part(self, first: float, last: float, n_passes: int) -> "Workspace":
        """Return the workspace for about this many passes, which take the progress from `first` to `last`."""
        return replace(self, _pace=_Pace(first, last, n_passes))

    def progress(self, fraction: float = 1) -> Progress:
        """Return the progress of all the work, when this fraction of the latest pass is done.

        Long work between two passes yields this too, so that it can be stopped.
        """
        pace = self._pace
        done = (pace.n_begun - 1 + fraction) / max(pace.n_passes, pace.n_begun)
        return Progress(self.activity, pace.first + done * (pace.last - pace.first))

    def piece(self, shape: Sequence[int], halo: Halo, pixel_bytes: float, lines: int | None = None) -> tuple[int, ...]:
        """Return the largest shape of blocks that fits in memory with its halo. It spans the frame along `lines`."""
        if self.block_bytes is None:
            return tuple(shape)
        cell, margins = CELL_SIDES[len(shape)], 2 * np.broadcast_to(halo, len(shape))
        sides = [size if axis == lines else min(cell, size) for axis, size in enumerate(shape)]
        if lines is not None and math.prod(sides) * pixel_bytes > self.block_bytes:
            # Lines across a whole slide are so long that fewer of them go into a block than a cell has.
            cell = max(int((self.block_bytes / pixel_bytes / shape[lines]) ** (1 / (len(shape) - 1))), 1)
            return tuple(size if axis == lines else min(cell, size) for axis, size in enumerate(shape))
        while short := [axis for axis, size in enumerate(shape) if sides[axis] < size]:
            axis, longer = min(short[::-1], key=sides.__getitem__), list(sides)
            longer[axis] = min(sides[axis] + cell, shape[axis])
            if math.prod(np.minimum(longer + margins, shape).tolist()) * pixel_bytes > self.block_bytes:
                break
            sides = longer
        return tuple(sides)

    def run(
        self,
        step: str,
        work: Callable[..., Made],
        inputs: Sequence[tuple[Field, Halo]],
        piece: tuple[int, ...],
        shrink: Sequence[int] | int = 1,
        mail: Pass | None = None,
    ) -> Steps[Pass]:
        """Call `work` with each block of the shape `piece`, and with each input as read with its halo.

        `step` names the folder. The maps that `work` returns are smaller than the block by the factors `shrink`.
        The `mail` of an earlier pass with the same blocks is one more argument, which yields a table from each sender.
        """
        shape = mail.blocks[0].frame_shape if mail else inputs[0][0].shape
        blocks = [Block(number, core, shape) for number, core in enumerate(cover(shape, piece))]
        self._pace.n_begun += 1
        yield self.progress(0)
        if self.block_bytes is None:
            maps, notes = _Task(blocks[0], inputs, mail.mail(0) if mail else None).do(work)
            return Pass(piece, blocks, list(maps), lambda _, prefix: _starting_with(prefix, notes), {0: [0]})
        folder = self._new_folder(step)
        pending: list[Block] = []
        for block in blocks:
            if _is_whole(folder.path, block.number):
                yield self.progress((block.number + 1 - len(pending)) / len(blocks))
            else:
                pending.append(block)
        tasks = (_Task(block, inputs, mail.mail(block.number) if mail else None) for block in pending)
        results = run_all(partial(_files, work), map(_Task.portable, tasks) if has_cluster() else tasks, self.threads)
        for done, files in enumerate(results, len(blocks) - len(pending) + 1):
            for name, content in files.items():
                (folder.path / name).write_bytes(content)
            yield self.progress(done / len(blocks))
        return _stored_pass(folder, blocks, piece, shrink)

    def stored(self, step: str, source: Field, pixel_bytes: float) -> Steps[Field]:
        """Work out a field once, so that it is quick to read again. `pixel_bytes` is the memory that this takes."""
        piece = self.piece(source.shape, getattr(source, "halo", 0), pixel_bytes)
        return (yield from self.run(step, _as_map, [(source, 0)], piece)).maps[0]

    def _new_folder(self, step: str) -> Folder:
        """Return a folder for the next pass. It is the same folder when the run resumes."""
        if self.folder is None:
            return Folder.temporary()
        path = self.folder / f"{next(self._numbers)} {step}"
        path.mkdir(parents=True, exist_ok=True)
        return Folder(path, is_temporary=False)


class _Task(NamedTuple):
    block: Block
    inputs: Sequence[tuple[Field, Halo]]
    mail: Iterable[Columns] | None

    def do(self, work: Callable[..., Made]) -> Made:
        arrays = [source[self.block.around(halo)] for source, halo in self.inputs]
        return work(self.block, *arrays) if self.mail is None else work(self.block, *arrays, self.mail)

    def portable(self) -> "_Task":
        """Return the task with all that it reads, since the workers of a cluster cannot see our files."""
        inputs = [(portable(source, self.block.around(halo)), halo) for source, halo in self.inputs]
        return _Task(self.block, inputs, None if self.mail is None else list(self.mail))


def _as_map(block: Block, values: np.ndarray) -> Made:
    return Made([values])


def _files(work: Callable[..., Made], task: _Task) -> dict[str, bytes]:
    """Do a task, and return its files by name. The last has the checksums of the others."""
    maps, notes = task.do(work)
    files = {f"{task.block.number}.{place}": packed(values) for place, values in enumerate(maps)}
    contents: dict[str, Any] = {_DTYPES: [values.dtype.str for values in maps], **notes}
    archive = io.BytesIO()
    np.savez(archive, **contents)
    files[f"{task.block.number}.npz"] = archive.getvalue()
    return files | {f"{task.block.number}.done": _checksums(files)}


def _checksums(files: Mapping[str, bytes]) -> bytes:
    return "".join(f"{name} {zlib.crc32(content)}\n" for name, content in files.items()).encode()


def _is_whole(folder: Path, number: int) -> bool:
    """Tell whether a block's files are as they were written. A power cut or a full disk can leave one damaged."""
    try:
        checksums = (folder / f"{number}.done").read_bytes()
        names = [*(f"{number}.{place}" for place in range(checksums.count(b"\n") - 1)), f"{number}.npz"]
        return checksums == _checksums({name: (folder / name).read_bytes() for name in names})
    except OSError:
        return False


def _stored_pass(folder: Folder, blocks: list[Block], piece: tuple[int, ...], shrink: Sequence[int] | int) -> Pass:
    shape, small_piece = (tuple((-(-np.array(each) // shrink)).tolist()) for each in (blocks[0].frame_shape, piece))
    dtypes = _read_notes(folder, 0, _DTYPES)[""]
    maps: list[Field] = [
        BlockFiles(folder, f".{n}", shape, small_piece, np.dtype(each)) for n, each in enumerate(dtypes)
    ]
    senders = defaultdict(list)
    for block in blocks:
        with np.load(folder.path / f"{block.number}.npz") as notes:
            for receiver in {int(name.partition("/")[0]) for name in notes if "/" in name}:
                senders[receiver].append(block.number)
    return Pass(piece, blocks, maps, partial(_read_notes, folder), senders)


def _read_notes(folder: Folder, number: int, prefix: str) -> Columns:
    with (folder.path / f"{number}.npz").open("rb") as file, np.load(file) as notes:
        return _starting_with(prefix, notes)


def _starting_with(prefix: str, notes: Mapping[str, np.ndarray]) -> Columns:
    return {name.removeprefix(prefix): notes[name] for name in notes if name.startswith(prefix)}
