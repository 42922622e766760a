"""Which files a batch takes, and what their results are called."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from napari_mmseg.batch.job import Job
from napari_mmseg.batch.ledger import read_records
from napari_mmseg.files.file_sets import FileSet, group_files, is_joined_by_header, named_set
from napari_mmseg.files.formats import FORMAT_NAMES, dicom_files, files_of, images_in, is_image, is_zarr
from napari_mmseg.files.joining import may_be_channels
from napari_mmseg.files.names import AUTO
from napari_mmseg.files.paths import located, respelt

_KEPT_APART = (
    "it was taken as an image by itself, but its name is that of a channel; use a new output folder to join them"
)
# On Windows such a name is a device, whatever its ending. No file has it, but con_dapi.tif is of the image "con".
_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def find_images(paths: Sequence[Path], mask: Path | None, series: int | None = None, stack: bool = False) -> list[Path]:
    """A folder stands for the images directly in it, less the mask and the results of earlier runs on them.

    With `stack` it is one image. Files that make up one image, such as an OME set, stand for it once.
    """
    if stack and (files := [path for path in paths if not path.is_dir()]):
        raise ValueError(f"--stack takes folders of slices, and {files[0]} is no folder.")
    found: dict[Path, Path] = {}
    for path in paths if stack else _with_series_whole(paths):
        for image in [path] if stack else _images_of(path):
            if image != path and mask is not None and located(image) == located(mask):
                continue
            found.setdefault(located(image), respelt(image))
    results = {
        Path(os.path.normpath(folder / output))
        for folder in {place.parent for place in found}
        for record in read_records(folder).values()
        if Path(os.path.normpath(folder / record.source)) in found
        for output in record.outputs
    }
    images = _once_per_set([image for place, image in found.items() if place not in results], series)
    if not images:
        raise ValueError(f"There is no image directly in {', '.join(map(str, paths))}. It must be {FORMAT_NAMES}.")
    return images


def image_sets(files: list[Path], folder: Path, job: Job) -> tuple[dict[Path, FileSet], dict[Path, str]]:
    """Return the images by their first files, and a remark on each file that is not taken as its name suggests.

    Names that may or may not be those of channels are an error, since either guess could give wrong counts.
    """
    if job.stack:
        return {path: named_set(path, job.pattern, job.series) for path in files}, {}
    sets, doubts = group_files(_with_fellows(files, job.pattern), job.pattern)
    if not sets:
        raise ValueError(f"No file's name fits the pattern {job.pattern}. The first is {files[0].name}.")
    records = read_records(folder)
    sources = {Path(os.path.normpath(folder.resolve() / record.source)) for record in records.values()}
    alone = [file for each in sets for file in each.files[1:] if located(file) in sources]
    is_finished = all(located(file) in sources for file in files) and not (job.overwrite or job.update)
    if is_finished and job.pattern in (None, AUTO) and (alone or doubts):
        joined = (file for each in sets if len(each.files) > 1 for file in each.files)
        return {file: FileSet.single(file) for file in files}, dict.fromkeys(joined, _KEPT_APART)
    if alone:
        raise ValueError(
            f"{folder} holds a result of {alone[0].name} by itself, but that file is part of an image. Choose another "
            'output folder or, to take each file as an image, give --pattern "*".'
        )
    for doubt in {each.pattern: each for each in doubts}.values():
        if may_be_channels(doubt, job.axes, job.series):
            raise ValueError(
                f'{doubt.question} Give --pattern {doubt.remedy} to join them, or --pattern "*" to keep them apart.'
            )
    given, used = set(files), {file for each in sets for file in (*each.files, *each.previews)}
    unfit = {file: f"its name does not fit the pattern {job.pattern}" for file in files if file not in used}
    return {each.files[0]: each for each in sets if given & set(each.files)}, unfit


def _with_fellows(files: list[Path], pattern: str | None) -> list[Path]:
    """With a pattern, one file stands for its whole image, so the other files of its folder count too."""
    given = set(files)
    folders = dict.fromkeys(file.parent for file in files if file.exists()) if pattern else {}
    sets = (each for folder in folders for each in group_files(images_in(folder), pattern)[0])
    parts = {file: each.files for each in sets for file in each.files}
    # The files of an OME set, of which only the first is given, are joined by their header instead.
    fellows = (
        part
        for file in files
        if not given.issuperset(parts.get(file, ())) and not is_joined_by_header(file, parts[file], None)
        for part in parts[file]
    )
    return [*dict.fromkeys([*files, *fellows])]


def _images_of(path: Path) -> list[Path]:
    if not path.is_dir() or is_zarr(path):
        return [path]
    if not is_image(path):
        return images_in(path)
    slices = set(dicom_files(path))
    return [path, *(image for image in images_in(path) if image not in slices)]


def _with_series_whole(paths: Sequence[Path]) -> list[Path]:
    """All the slices of a DICOM series, as a shell gives them for `folder/*`, stand for their folder."""
    given = set(paths)
    folders = {path.parent for path in paths} if len(given) > 1 else set()
    whole = {
        file: folder
        for folder in folders
        if folder.is_dir() and given >= set(files := dicom_files(folder)) and is_image(folder)
        for file in files
    }
    return [whole.get(path, path) for path in paths]


def _once_per_set(images: list[Path], series: int | None) -> list[Path]:
    """Of the files of one image, the first by name."""
    others: set[Path] = set()
    for image in sorted(images):
        if image.resolve() not in others:
            parts = files_of(image, series)
            others |= {part.resolve() for part in parts if image.is_file() and len(parts) > 1} - {image.resolve()}
    return [image for image in images if image.resolve() not in others]


def result_names(images: Mapping[Path, FileSet], folder: Path, series: int | None) -> list[str]:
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
        groups[images[image].name.casefold()].append(image)
    names: dict[Path, str] = {}
    for group in groups.values():
        told = _told_apart([located(image) for image in group], [images[image].name for image in group])
        names |= dict(zip(group, told, strict=True))
    kept = {image: earlier[located(image)] for image in images if located(image) in earlier}
    names = {image: name if series is None else f"{name}.series{series}" for image, name in names.items()} | kept
    taken = {name.casefold() for name in kept.values()}
    for image in (image for image in images if image not in kept):
        if len(images[image].files) > 1:
            first, dot, rest = names[image].partition(".")
            names[image] = first + "_" * bool(_DEVICE.fullmatch(first)) + dot + rest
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
            place = output.resolve()
            if any(path.exists() and _identity(path) in self.identities for path in (place, *place.parents)):
                raise ValueError(f"Writing {output} would change an input. Choose another place for the output.")


def _told_apart(group: list[Path], titles: list[str]) -> list[str]:
    if len(group) == 1:
        return titles
    folders = [path.parent.parts[1:] for path in group]
    shared = _shared_start(folders)
    shared_end = _shared_start([folder[shared:][::-1] for folder in folders])
    names = []
    for path, title, folder in zip(group, titles, folders, strict=True):
        name = title if folders.count(folder) == 1 else path.name.replace(".", "_")
        names.append("_".join([*folder[shared : len(folder) - shared_end], name]))
    return names


def _shared_start(folders: list[tuple[str, ...]]) -> int:
    return len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))


def _identity(path: Path) -> tuple[int, int] | Path:
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
