"""Which reader a path belongs to."""

import os
import re
from contextlib import suppress
from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType

from napari_mmseg.files.slices import numbered, stacked
from napari_mmseg.files.stored import Refusal, Stored, decoding
from napari_mmseg.files.text import decoded

_READERS = {
    "tiff": (".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk", ".svs", ".qptiff"),
    "pictures": (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".webp"),
    "nifti": (".nii", ".nii.gz"),
    "ome_zarr": (".zarr",),
    "czi_nd2_dm": (".czi", ".nd2", ".dm3", ".dm4"),
    "lif": (".lif",),
    "mrc": (".mrc", ".mrcs", ".mrc.gz", ".map", ".map.gz", ".ccp4", ".rec", ".st", ".ali"),
    "dicom": (".dcm", ".dicom", ".ima"),
    "nrrd": (".nrrd", ".nhdr"),
    "metaimage": (".mha", ".mhd"),
    "hdf5": (".h5", ".hdf5"),
    "envi": (".hdr",),
}
SUFFIXES = tuple(suffix for suffixes in _READERS.values() for suffix in suffixes)
FORMAT_NAMES = "TIFF, PNG, JPEG, NIfTI, Zarr, CZI, ND2, LIF, DM3, DM4, MRC, DICOM, NRRD, MetaImage, HDF5 or ENVI"
_ENDING = re.compile(rf"(?<=.)(\.ome)?({'|'.join(map(re.escape, SUFFIXES))})$", re.IGNORECASE)
# Where a format has its mark. Other kinds of file have these endings too, and DICOM files often have none.
_MARKS = dict.fromkeys((".map", ".rec", ".st", ".ali"), (208, b"MAP"))
_DICOM_MARK = (128, b"DICM")


def read_stored(path: Path, series: int | None) -> Stored:
    if not path.exists():
        raise Refusal(f"There is no file {path}.")
    with decoding():
        if is_folder(path):
            return stacked(slices_in(path), series, read_stored)
        return _reader(path).read_stored(path, series)


def files_of(path: Path, series: int | None = None) -> list[Path]:
    """All that the image is read from. For a file that cannot be read, the file itself."""
    with suppress(Refusal), decoding():
        if is_folder(path):
            return slices_in(path)
        if hasattr(reader := _reader(path), "files_of"):
            return reader.files_of(path, series)
    return [path]


def image_name(path: str | PathLike[str]) -> str:
    """The file's name without its format's ending."""
    return _ENDING.sub("", Path(os.path.abspath(path)).name)  # noqa: PTH100 (a link keeps its own name)


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def is_image(path: Path) -> bool:
    """Whether this file or folder is one image by itself."""
    if path.is_dir():
        return is_zarr(path) or _is_dicom_series(path)
    if path.suffix.lower() == ".hdr":
        return decoded(_first_bytes(path, 16)).startswith("ENVI")
    if mark := _MARKS.get(path.suffix.lower()):
        return _has_mark(path, *mark)
    return path.name.lower().endswith(SUFFIXES) or _is_dicom(path)


def is_folder(path: Path) -> bool:
    """Whether this is a folder of images, as against one that is an image."""
    return path.is_dir() and not is_image(path)


def images_in(folder: Path) -> list[Path]:
    """Those directly in it, in the natural order of their names."""
    return sorted(filter(is_image, _visible(folder)), key=lambda path: natural_key(path.name))


def natural_key(name: str) -> list[str]:
    """A sort key that puts 2 before 10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def dicom_files(folder: Path) -> list[Path]:
    return sorted(filter(_is_dicom, _visible(folder)))


def slices_in(folder: Path) -> list[Path]:
    return numbered([path for path in images_in(folder) if path.is_file()], folder)


def _is_dicom_series(folder: Path) -> bool:
    with suppress(OSError):
        files = dicom_files(folder)
        return len(files) > 1 and _module("dicom").holds_series(files)
    return False


def _is_dicom(path: Path) -> bool:
    name = path.name.lower()
    if name.endswith(SUFFIXES):
        return name.endswith(_READERS["dicom"])
    return name != "dicomdir" and _has_mark(path, *_DICOM_MARK)


def _has_mark(path: Path, offset: int, mark: bytes) -> bool:
    return _first_bytes(path, offset + len(mark))[offset:] == mark


def _first_bytes(path: Path, count: int) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(count)
    return b""


def _visible(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.name.startswith(".")]


def _reader(path: Path) -> ModuleType:
    if path.is_dir() or _is_dicom(path):
        return _module("ome_zarr" if is_zarr(path) else "dicom")
    for module, suffixes in _READERS.items():
        if path.name.lower().endswith(suffixes):
            return _module(module)
    raise Refusal(f"The format of {path.name} is not supported. It must be {FORMAT_NAMES}; of ENVI, give the .hdr.")


def _module(name: str) -> ModuleType:
    return import_module(f"{__package__}.readers.{name}")
