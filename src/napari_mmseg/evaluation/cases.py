"""Pairing each file to be scored with its references, by name."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from napari_mmseg.evaluation.references import BERKELEY_SUFFIXES
from napari_mmseg.files.formats import image_name, is_folder, is_image

_ROLES = ("image", "labels", "truth")  # NAME.ROLE.tif belongs to NAME, and so does NAME.image.labels.tif
_REFERENCE_FOLDERS = ("groundTruth", "human/color")  # of BSDS500 and BSDS300
_LOSSY = (".jpg", ".jpeg")


@dataclass(frozen=True)
class Case:
    name: str
    path: Path
    references: list[Path]


def find_cases(source: Path, references: list[Path], role: str) -> list[Case]:
    """`role` is "labels" or "image". With no references given, they are looked for in the source folder."""
    for path in (source, *references):
        if not path.exists():
            raise ValueError(f"There is no file or folder {path}.")
    if not references and not is_folder(source):
        raise ValueError(f"Name the reference to compare {source} with.")
    truths = [truth for given in references or [source] for truth in _references_in(given)]
    truths = truths if references else _marked(truths)
    paths = _sources_in(source, role, set(truths)) if is_folder(source) else [source]
    named = defaultdict(list)
    for truth in truths:
        # Files that are named outright need not share the name of the one that they are compared with.
        outright = truth in references and not is_folder(source)
        named[_split(source if outright else truth)[0]].append(truth)
    cases: dict[str, Case] = {}
    for path in paths:
        name = _split(path)[0]
        if name in cases:
            raise ValueError(f"{cases[name].path} and {path} have one name. Give a folder that holds only one of them.")
        if name not in named:
            raise ValueError(f"There is no reference named {name} for {path}.")
        cases[name] = Case(name, path, named[name])
    if not cases:
        wanted = "images" if role == "image" else "label images. To segment its images first, add --preset"
        raise ValueError(f"The folder {source} holds no {wanted}.")
    return list(cases.values())


def _references_in(given: Path) -> list[Path]:
    if not is_folder(given):
        return [given]
    files = [path for path in _files(given) if path.suffix.lower() not in _LOSSY]
    return _marked(files) or [path for path in files if _split(path)[1] != "image"]


def _marked(files: list[Path]) -> list[Path]:
    """Those that their folder or name shows to be references."""
    in_folder = [
        path for path in files if any(f"/{name}/" in path.absolute().as_posix() for name in _REFERENCE_FOLDERS)
    ]
    return in_folder or [p for p in files if _split(p)[1] == "truth" or p.suffix.lower() in BERKELEY_SUFFIXES]


def _sources_in(folder: Path, role: str, truths: set[Path]) -> list[Path]:
    files = [path for path in _files(folder) if is_image(path) and path not in truths]
    if role == "labels":
        files = [path for path in files if path.suffix.lower() not in _LOSSY]
    return [path for path in files if _split(path)[1] == role] or [path for path in files if not _split(path)[1]]


def _files(folder: Path) -> Iterator[Path]:
    for root, folders, names in os.walk(folder):
        stores = [name for name in folders if is_image(Path(root, name))]
        folders[:] = sorted(name for name in folders if name not in stores and not name.startswith("."))
        paths = (Path(root, name) for name in sorted(names + stores) if not name.startswith("."))
        yield from (path for path in paths if is_image(path) or path.suffix.lower() in BERKELEY_SUFFIXES)


def _split(path: Path) -> tuple[str, str]:
    """The name, and the role or ""."""
    whole = path.stem if path.suffix.lower() in BERKELEY_SUFFIXES else image_name(path)
    name, _, role = whole.rpartition(".")
    return (name.removesuffix(".image"), role) if name and role in _ROLES else (whole, "")
