"""TIFF in: plain, ImageJ, OME, GeoTIFF and the microscope formats that tifffile knows."""

import logging
import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from napari_mmseg.files.stored import (
    MAX_DEFLATE_RATIO,
    UNKNOWN,
    Refusal,
    Stored,
    check_claim,
    decoding,
    is_small,
    lazy_array,
    pick_series,
)
from napari_mmseg.files.tiff_calibration import check_ome_claims, read_calibration, read_channel_names

_LETTERS = dict(zip("TZCYXS", "TZCYXS", strict=True)) | {"E": "C"}  # E is wavelength
_JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_SIDE_PICTURES = ("thumbnail", "label", "macro", "overview", "map")
_SIGNS_OF_LOSS = re.compile(r"corrupted|invalid (page )?offset|incorrect Strip|failed to (read|reshape)|missing data")
_MAX_RATIOS: dict[int, int] = {
    COMPRESSION.NONE: 1,
    COMPRESSION.PACKBITS: 64,
    COMPRESSION.LZW: 4096,
    COMPRESSION.DEFLATE: MAX_DEFLATE_RATIO,
    COMPRESSION.ADOBE_DEFLATE: MAX_DEFLATE_RATIO,
}
_NO_DATA_TAG = 42113
_MAX_RAMP_STEP = 8 / 255  # between neighbours in a display look-up table, on average


def read_stored(path: Path, series: int | None, keep_indices: bool = False) -> Stored:
    with _refusing_loss(), _open(path) as file:
        images = [image for image in file.series if not _is_side_picture(image)] or file.series
        index = pick_series(len(images), series)
        image = images[index]
        _check_complete(image)
        page = image.keyframe
        axes = _letters(image)
        small = is_small(image.shape, image.dtype)

        def load(part: TiffPageSeries) -> Any:
            return part.asarray() if small else _lazy_level(path, part, 0, _letters(part))

        masks = [part for part in file.series if part.keyframe.is_mask and part.shape == page.shaped[2:4]]
        return Stored(
            data=load(image),
            valid=load(masks[0]) != 0 if masks and axes.replace("S", "") == "YX" else None,
            axes=axes,
            calibration=read_calibration(file, page, index),
            channel_names=read_channel_names(file, index),
            levels=tuple(_lazy_level(path, image, level, axes) for level in range(1, len(image.levels))),
            **({} if keep_indices else _meaning(file, image)),
        )


def _open(path: Path) -> TiffFile:
    """Planes that were appended one by one each call themselves a series, but are one stack."""
    with TiffFile(path) as file:
        if file.is_ome:
            check_ome_claims(file)
        images = file.series if file.is_shaped else []
        forms = {(image.shape, image.dtype, image.name, len(image)) for image in images}
    is_appended = len(images) > 1 and len(forms) == 1 and len(images[0]) == 1
    return TiffFile(path, is_shaped=False) if is_appended else TiffFile(path)


def _letters(image: TiffPageSeries) -> str:
    """Of an array that was saved with its shape alone, the last two axes need not be Y and X."""
    if image.kind == "shaped" and "Q" in image.axes and "S" not in image.axes:
        return UNKNOWN * image.ndim
    return "".join(_LETTERS.get(letter, UNKNOWN) for letter in image.axes)


def _meaning(file: TiffFile, image: TiffPageSeries) -> dict[str, Any]:
    """The fields of `Stored` that say what the samples are."""
    page = image.keyframe
    meaning: dict[str, Any] = {}
    if page.photometric == PHOTOMETRIC.RGB or (page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG):
        meaning["colour"] = "rgb"
    elif page.photometric == PHOTOMETRIC.SEPARATED and page.samplesperpixel - len(page.extrasamples) == 4:
        meaning["colour"] = "cmyk"
    elif page.photometric == PHOTOMETRIC.CIELAB and page.samplesperpixel >= 3 and image.dtype.kind == "u":
        meaning["colour"] = "lab"
    # In ImageJ's files an inverted or tinted look-up table is a way to show the values, and no part of them.
    elif page.photometric == PHOTOMETRIC.MINISWHITE and 262 in page.tags and not file.is_imagej:
        # tifffile says this of every array of booleans.
        if not (image.dtype == bool and page.software == "tifffile.py"):
            meaning["colour"] = "inverted"
    elif page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None and image.dtype.kind in "bu":
        palette = (page.colormap >> 8 if page.colormap.max() > 255 else page.colormap).T.astype(np.uint8)
        is_ramp = np.abs(np.diff(palette / 255, axis=0)).mean() < _MAX_RAMP_STEP
        if not (is_ramp and (file.is_imagej or file.is_ome)):
            meaning["palette"] = palette
    for index, kind in enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples)):
        if kind != EXTRASAMPLE.UNSPECIFIED:
            meaning |= {"alpha": index, "alpha_is_a_guess": True}
    if no_data := page.tags.valueof(_NO_DATA_TAG):
        meaning["no_data"] = float(no_data.replace(",", "."))
    return meaning


def _is_side_picture(image: TiffPageSeries) -> bool:
    is_named_so = image.kind != "shaped" and image.name.lower().partition(" ")[0] in _SIDE_PICTURES
    return image.keyframe.is_reduced or image.keyframe.is_mask or is_named_so


def _check_complete(image: TiffPageSeries) -> None:
    """tifffile fills what is missing with zeros, which would pass for a class."""
    page = image.keyframe
    if page.dtype is None or not page.shape:
        raise Refusal("The file's samples are of a kind that cannot be decoded.")
    check_claim(image.shape, math.prod(page.chunked), len(page.dataoffsets))
    if page.compression in _MAX_RATIOS and all(page.databytecounts):
        stored_bits = page.size * int(np.min(page.bitspersample)) / (2 if page.is_subsampled else 1)
        check_claim(image.shape, stored_bits / 8, page.parent.filehandle.size * _MAX_RATIOS[page.compression])
    if image.dataoffset is not None:
        check_claim(image.shape, image.dataoffset + image.nbytes, page.parent.filehandle.size)
        return
    if any(plane is None for plane in image):
        raise Refusal("Some of the planes that the file lists are missing. It is cut short, or one of a set of files.")
    for plane in image:
        assert plane is not None
        if plane.parent is image.parent:
            end = max(map(sum, zip(plane.dataoffsets, plane.databytecounts, strict=False)))
            check_claim(image.shape, end, plane.parent.filehandle.size)


@contextmanager
def _refusing_loss() -> Iterator[None]:
    """tifffile reports a file that is cut short in its log alone, and reads on."""
    thread, messages = threading.get_ident(), []

    def keep(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            messages.append(record.getMessage())
        return record.thread != thread

    logger = logging.getLogger("tifffile")
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)
    if any(_SIGNS_OF_LOSS.search(message) and "read_tags" not in message for message in messages):
        raise Refusal("The file is cut short or damaged: part of the image that its header lists is missing.")


def _lazy_level(path: Path, image: TiffPageSeries, level: int, axes: str) -> Any:
    scaled = image.levels[level]
    page = scaled.keyframe
    offset = scaled.dataoffset if page.is_final or page.is_memmappable else None
    dtype = scaled.dtype.newbyteorder(page.parent.byteorder)
    source = _TiffArray(path.resolve(), path.stat().st_mtime_ns, image._index, level, scaled.shape, dtype, offset)
    return lazy_array(source, axes, [_piece(page, letter, offset is not None) for letter in scaled.axes])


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
    modified: int
    series: int
    level: int
    shape: tuple[int, ...]
    stored_dtype: np.dtype
    offset: int | None  # of the samples, if they lie in the file as they would in memory

    @property
    def dtype(self) -> np.dtype:
        return self.stored_dtype.newbyteorder("=")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @decoding()
    def __getitem__(self, region: Any) -> np.ndarray:
        if self.offset is None:
            with _OPENING:
                array = _opened(self)
            return np.asarray(array[region], self.dtype)
        return np.array(np.memmap(self.path, self.stored_dtype, "r", self.offset, self.shape)[region], self.dtype)


_OPENING = threading.Lock()


@lru_cache(maxsize=8)
def _opened(source: _TiffArray) -> Any:
    from napari_mmseg.files.tiff_chunks import chunked

    with _refusing_loss(), _open(source.path) as file:
        return chunked(file.series[source.series], source.level)
