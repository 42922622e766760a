"""TIFF: plain, ImageJ, OME, GeoTIFF and the microscope formats that tifffile knows."""

import threading
import time
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import TiffFile, TiffPage, TiffPageSeries

from napari_mmseg.files.readers import ome_tiff
from napari_mmseg.files.readers.electron import from_tiff, jeol_notes
from napari_mmseg.files.readers.tiff_damage import check_pages, check_planes
from napari_mmseg.files.readers.tiff_sizes import itk_grid, read_calibration, read_channel_names
from napari_mmseg.files.readers.tiff_values import with_meaning
from napari_mmseg.files.stored import UNKNOWN, RawArray, Stored, decoding, is_small, lazy_array, pick_series
from napari_mmseg.files.text import decoded

_LETTERS = dict(zip("TZCYXS", "TZCYXS", strict=True)) | {"E": "C"}  # E is wavelength
_SIDE_PICTURES = ("thumbnail", "label", "macro", "overview", "map")


@dataclass(frozen=True)
class _Field:
    """One image: a series of tifffile's, at one stage position."""

    number: int  # of the series
    image: TiffPageSeries
    index: tuple[Any, ...]

    @property
    def planes(self) -> list[Any]:
        """None stands for one that is missing. The first stands for all where they lie in one block."""
        image = self.image
        if image.dataoffset is not None:
            return [image.keyframe]
        if all(part == slice(None) for part in self.index):
            return list(image)
        outer = image.shape[: image.ndim - image.keyframe.ndim]
        return [image[int(n)] for n in np.arange(len(image)).reshape(outer)[self.index[: len(outer)]].flat]

    @property
    def files(self) -> set[Path]:
        return {Path(name) for name in {plane.parent.filehandle.path for plane in self.planes if plane is not None}}


def read_stored(path: Path, series: int | None) -> Stored:
    with _open(path) as file:
        check_pages(file)
        field = _pick(file, path, series)
        image, page = field.image, field.image.keyframe
        check_planes(image, field.planes)
        axes = "".join(letter for letter, part in zip(_letters(image), field.index, strict=True) if part == slice(None))
        masks = [n for n, part in enumerate(file.series) if part.keyframe.is_mask and part.shape == page.shaped[2:4]]
        stored = Stored(
            data=_load(path, file, field.number, field.index),
            valid=_load(path, file, masks[0], ()) != 0 if masks and axes.replace("S", "") == "YX" else None,
            axes=axes,
            calibration=read_calibration(file, image),
            channel_names=read_channel_names(file, image),
            levels=tuple(_lazy(path, file, field.number, n)[field.index] for n in range(1, len(image.levels))),
            is_labels=(file.imagej_metadata or {}).get("content") == "labels",
        )
        scan = from_tiff(path, file, page)
        stored = with_meaning(stored, file, page, is_scan=scan is not None)
        stored = stored if scan is None else scan.applied_to(stored)
        stored = replace(stored, calibration=replace(stored.calibration, itk_grid=itk_grid(file, image)))
        return _top_down(stored) if (file.imagej_metadata or {}).get("rows") == "reversed" else stored


def _top_down(stored: Stored) -> Stored:
    """Undo the reversal of the rows that makes our result of an MRC lie on that file in Fiji."""
    calibration = replace(stored.calibration, tiff_orientation=1, is_bottom_up=True, itk_grid=None)
    return replace(stored, data=np.flip(stored.data, stored.axes.index("Y")), calibration=calibration)


def files_of(path: Path, series: int | None) -> list[Path]:
    with TiffFile(path) as file:
        if not (file.is_ome or file.is_mmstack):
            return [path, *jeol_notes(path)]
        header = ome_tiff.header_file(file, path)
    with _open(path) as file:
        files = _pick(file, path, series).files
    return sorted(files if header is None else files | {header.resolve()})


def _open(path: Path) -> TiffFile:
    with TiffFile(path) as file:
        header = ome_tiff.header_file(file, path)
        images = file.series if file.is_shaped else []
        forms = {(image.shape, image.dtype, image.name, len(image)) for image in images}
    if header is None:
        # Planes that were appended one by one each call themselves a series, but are one stack.
        is_appended = len(images) > 1 and len(forms) == 1 and len(images[0]) == 1
        return TiffFile(path, is_shaped=False if is_appended else None)
    is_tiff = header.suffix.lower() not in (".ome", ".xml")
    return TiffFile(header) if is_tiff else TiffFile(path, omexml=decoded(header.read_bytes()))


def _pick(file: TiffFile, path: Path, series: int | None) -> _Field:
    """The images of a set of files are numbered across the set. A file that has a part in only one stands for that."""
    numbered = list(enumerate(file.series))
    fields = [
        _Field(number, image, index)
        for number, image in [(n, image) for n, image in numbered if not _is_side_picture(image)] or numbered
        for index in _positions(image)
    ]
    if series is None and len(fields) > 1:
        here = path.resolve()
        own = [field for field in fields if here in field.files]
        fields = own if len(own) == 1 else fields
    return fields[pick_series(len(fields), series, [field.image.name for field in fields])]


def _positions(image: TiffPageSeries) -> list[tuple[Any, ...]]:
    """An index for each stage position or tile."""
    letters = "RMP" if image.kind == "lsm" else "RM"  # elsewhere P is phase
    counts = [size if letter in letters else 1 for letter, size in zip(image.axes, image.shape, strict=True)]
    return [
        tuple(at if letter in letters else slice(None) for letter, at in zip(image.axes, index, strict=True))
        for index in np.ndindex(*counts)
    ]


def _letters(image: TiffPageSeries) -> str:
    """Of an array that was saved with its shape alone, the last two axes need not be Y and X."""
    if image.kind == "shaped" and "Q" in image.axes and "S" not in image.axes:
        return UNKNOWN * image.ndim
    return "".join(_LETTERS.get(letter, UNKNOWN) for letter in image.axes)


def _is_side_picture(image: TiffPageSeries) -> bool:
    is_named_so = image.kind != "shaped" and image.name.lower().partition(" ")[0] in _SIDE_PICTURES
    return image.keyframe.is_reduced or image.keyframe.is_mask or is_named_so


def _load(path: Path, file: TiffFile, number: int, index: tuple[Any, ...]) -> Any:
    image = file.series[number]
    if all(part == slice(None) for part in index) and is_small(image.shape, image.dtype):
        return image.asarray()
    lazy = _lazy(path, file, number, 0)[index]
    return lazy.compute(scheduler="synchronous") if is_small(lazy.shape, lazy.dtype) else lazy


def _lazy(path: Path, file: TiffFile, number: int, level: int) -> Any:
    image = file.series[number].levels[level]
    page = image.keyframe
    offset = image.dataoffset if (page.is_final or page.is_memmappable) and not image.is_multifile else None
    source: Any = _TiffArray(path.resolve(), time.monotonic_ns(), number, level, image.shape, image.dtype)
    if offset is not None:
        source = RawArray(
            Path(page.parent.filehandle.path), offset, image.shape, image.dtype.newbyteorder(page.parent.byteorder)
        )
    return lazy_array(source, _letters(image), [_piece(page, letter, offset is not None) for letter in image.axes])


def _piece(page: TiffPage, letter: str, is_raw: bool) -> int:
    if letter == "X":
        return page.tilewidth or (min(page.imagewidth, 2048) if is_raw else page.imagewidth)
    if letter == "Y":
        return page.tilelength or (1 if is_raw else page.rowsperstrip)
    return page.samplesperpixel if letter == "S" else 1


@dataclass(frozen=True)
class _TiffArray:
    """Holds no open file, so that it can be sent to the workers of a cluster."""

    path: Path
    opened_at: int  # so that no cached offsets serve for files that have changed since
    series: int
    level: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @decoding()
    def __getitem__(self, region: Any) -> np.ndarray:
        with _OPENING:
            array = _chunked(self)
        return np.asarray(array[region], self.dtype)


_OPENING = threading.Lock()


@lru_cache(maxsize=8)
def _chunked(source: _TiffArray) -> Any:
    """A Zarr array that decodes only the strips or tiles asked for. It opens the file again whenever it reads."""
    import zarr.storage

    class WholeChunks(zarr.storage.WrapperStore):
        """Zarr asks for ranges of a chunk's bytes, which tifffile's store refuses."""

        async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
            chunk = await self._store.get(key, prototype)
            return chunk if chunk is None or byte_range is None else chunk[byte_range.start : byte_range.end]

    with _open(source.path) as file:
        return zarr.open_array(WholeChunks(file.series[source.series].aszarr(level=source.level)), mode="r")
