"""A project on disk: a zip file of one JSON file and its arrays. Nothing in it is pickled."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.batch.recipe_file import MAX_BYTES, as_document, from_document
from napari_mmseg.core.limits import format_size, memory_limit
from napari_mmseg.files.atomic import atomic_path

ENDING = ".mmseg"
VERSION = 2
_DOCUMENT = "project.json"


class Arrays(list[np.ndarray]):
    """The JSON file refers to them by their place."""

    def keep(self, array: Any) -> int | None:
        if array is None:
            return None
        self.append(np.asarray(array))
        return len(self) - 1

    def at(self, place: int | None) -> Any:
        return None if place is None else self[place]


def write_archive(path: Path, content: dict[str, Any], arrays: Arrays) -> None:
    text = as_document("project", VERSION, content | {"arrays": len(arrays)})
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr(_DOCUMENT, text)
        for place, array in enumerate(arrays):
            with file.open(f"{place}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


@contextmanager
def read_archive(path: Path) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """What goes wrong while they are taken apart is reported as damage."""
    try:
        with zipfile.ZipFile(path) as file:
            if _DOCUMENT not in file.namelist() or file.getinfo(_DOCUMENT).file_size > MAX_BYTES:
                raise ValueError(f"{path} is not a napari-mmseg project.")
            if (size := sum(member.file_size for member in file.infolist())) > memory_limit():
                raise ValueError(
                    f"{path} needs {format_size(size)} of memory, and the limit is {format_size(memory_limit())}."
                )
            with from_document(file.read(_DOCUMENT), "project", VERSION, path) as stored:
                yield stored, Arrays(_read_array(file, f"{place}.npy") for place in range(stored["arrays"]))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError):
        raise ValueError(f"{path} is not a project, or it is damaged.") from None


def _read_array(file: zipfile.ZipFile, name: str) -> np.ndarray:
    with file.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
    if array.dtype.kind not in "biuf":
        raise ValueError("an array does not hold numbers")
    return array
