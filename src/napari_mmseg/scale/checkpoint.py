"""Finished blocks of tiles on disk, from which an interrupted run goes on."""

import hashlib
import json
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from napari_mmseg.core.model import Model
from napari_mmseg.core.moments import LabelMoments
from napari_mmseg.core.regions import Region
from napari_mmseg.core.workers import run_all
from napari_mmseg.files.atomic import atomic_path
from napari_mmseg.files.records import to_plain
from napari_mmseg.scale.tiles import Tiler

Labelled = tuple[np.ndarray, dict[int, LabelMoments]]  # a block's components, and its classes' moments by frame
_MOMENTS = [field.name for field in fields(LabelMoments)]
_DAMAGE = (OSError, EOFError, KeyError, ValueError, NotImplementedError, RuntimeError, BadZipFile, zlib.error)


@dataclass(frozen=True)
class Checkpoint:
    folder: Path  # must hold nothing else, since it is deleted
    key: str  # changes with the pixels, the mask or the axes

    def resumed(self, tiler: Tiler, lookup: np.ndarray, blocks: Sequence[Region]) -> "Checkpoint":
        """Return the checkpoint for this model and tiling. Blocks that were labelled in any other way are deleted."""
        key = self._digest(tiler.model, lookup.tolist(), tiler.tile, tiler.halo, blocks[0], _MOMENTS, "components")
        if not (self.folder / key).is_dir():
            self.remove()
            (self.folder / key).mkdir(parents=True)
        return Checkpoint(self.folder / key, key)

    def folder_for(self, name: str, model: Model, *terms: object) -> Path:
        """Return the folder of some later work on the labels. What that work left under other terms is deleted."""
        folder = self.folder / name / self._digest(model, *terms)
        if not folder.is_dir():
            shutil.rmtree(folder.parent, ignore_errors=True)
            folder.mkdir(parents=True)
        return folder

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def run(self, work: Callable[[Region], Labelled], blocks: Sequence[Region], threads: int) -> Iterator[Labelled]:
        """Yield every block's result in order, from disk if it is there, and otherwise by doing and saving the work."""
        finished = [self._is_whole(number) for number in range(len(blocks))]
        fresh = run_all(work, [block for block, done in zip(blocks, finished, strict=True) if not done], threads)
        for number, done in enumerate(finished):
            labelled = self._load(number) if done else next(fresh)
            if not done:
                self._save(number, labelled)
            yield labelled

    def _digest(self, model: Model, *terms: object) -> str:
        plain = to_plain(replace(model, settings=model.settings.changed(threads=None)))
        text = json.dumps([self.key, version("napari-mmseg"), plain, *terms], default=repr)
        return hashlib.sha256(text.encode()).hexdigest()[:12]  # Windows ends paths at 260 characters.

    def _is_whole(self, number: int) -> bool:
        """Tell whether a block was saved and can be read. A power cut or a full disk can leave one damaged."""
        try:
            # NumPy parses an array's header before the archive has checked it, and may then raise anything.
            with ZipFile(self._path(number)) as archive:
                if archive.testzip() is not None:
                    return False
            self._load(number)
        except _DAMAGE:
            return False
        return True

    def _save(self, number: int, block: Labelled) -> None:
        labels, moments = block
        packed = np.frombuffer(zlib.compress(labels.tobytes(), 1), np.uint8)
        rows = [asdict(each) for each in moments.values()]
        columns: dict[str, Any] = {name: [row[name] for row in rows] for name in _MOMENTS}
        with atomic_path(self._path(number)) as temporary:
            np.savez(temporary, labels=packed, shape=labels.shape, frames=list(moments), **columns)

    def _load(self, number: int) -> Labelled:
        with np.load(self._path(number)) as saved:
            labels = np.frombuffer(zlib.decompress(saved["labels"]), np.uint8).reshape(saved["shape"])
            moments = map(LabelMoments, *(saved[name] for name in _MOMENTS))
            return labels, dict(zip(saved["frames"].tolist(), moments, strict=True))

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.npz"
