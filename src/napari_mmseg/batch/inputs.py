"""Which files a batch takes, and what their results are called."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from napari_mmseg.batch.ledger import read_records
from napari_mmseg.files.read import image_name, is_image, is_zarr


def find_images(paths: Sequence[Path], mask: Path | None) -> list[Path]:
    """A folder stands for the images directly in it, less the mask and the results of earlier runs on them."""
    found: dict[Path, Path] = {}
    for path in paths:
        for image in images_in(path) if is_folder(path) else [path]:
            if image != path and mask is not None and _located(image) == _located(mask):
                continue
            found.setdefault(_located(image), image)
    results = {
        Path(os.path.normpath(folder / output))
        for folder in {located.parent for located in found}
        for record in read_records(folder).values()
        if Path(os.path.normpath(folder / record.source)) in found
        for output in record.outputs
    }
    images = [image for located, image in found.items() if located not in results]
    if not images:
        raise ValueError(f"There is no TIFF, PNG, JPEG, NIfTI or Zarr image directly in {', '.join(map(str, paths))}.")
    return images


def is_folder(path: Path) -> bool:
    return path.is_dir() and not is_zarr(path)


def result_names(images: Sequence[Path], folder: Path, series: int | None) -> list[str]:
    """Files that would share a name are told apart by their folders, or else by their endings.

    A file that has a result in the folder keeps that name, whatever else the batch holds this time.
    """
    earlier = {
        Path(os.path.normpath(folder.resolve() / record.source)): name
        for name, record in read_records(folder).items()
        if record.recipe.get("series") == series
    }
    groups = defaultdict(list)
    for image in images:
        groups[image_name(image).casefold()].append(image)
    names: dict[Path, str] = {}
    for group in groups.values():
        names |= dict(zip(group, _told_apart([_located(image) for image in group]), strict=True))
    kept = {image: earlier[_located(image)] for image in images if _located(image) in earlier}
    names = {image: name if series is None else f"{name}.series{series}" for image, name in names.items()} | kept
    taken = {name.casefold() for name in kept.values()}
    for image in (image for image in images if image not in kept):
        while names[image].casefold() in taken:
            names[image] += "_"
        taken.add(names[image].casefold())
    return [names[image] for image in images]


class Protected:
    """The files that a batch reads, however a path spells them."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.identities = {_identity(path) for path in paths if path.exists()}

    def check(self, outputs: Iterable[Path]) -> None:
        for output in outputs:
            located = output.resolve()
            if any(path.exists() and _identity(path) in self.identities for path in (located, *located.parents)):
                raise ValueError(f"Writing {output} would change an input. Choose another place for the output.")


def images_in(folder: Path) -> list[Path]:
    def in_natural_order(path: Path) -> list[str]:
        return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]

    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted((path for path in visible if is_image(path) and not is_folder(path)), key=in_natural_order)


def _told_apart(group: list[Path]) -> list[str]:
    if len(group) == 1:
        return [image_name(group[0])]
    folders = [path.parent.parts[1:] for path in group]
    shared = _shared_start(folders)
    shared_end = _shared_start([folder[shared:][::-1] for folder in folders])
    names = []
    for path, folder in zip(group, folders, strict=True):
        name = image_name(path) if folders.count(folder) == 1 else path.name.replace(".", "_")
        names.append("_".join([*folder[shared : len(folder) - shared_end], name]))
    return names


def _shared_start(folders: list[tuple[str, ...]]) -> int:
    return len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))


def _located(path: Path) -> Path:
    return path.absolute().parent.resolve() / path.absolute().name


def _identity(path: Path) -> tuple[int, int] | Path:
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
