"""The stored numbers of a DICOM file's frames. A frame takes the same time to read, however many the file has."""

import os
import zlib
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.datadict import keyword_for_tag
from pydicom.encaps import generate_fragmented_frames, parse_basic_offsets
from pydicom.filereader import data_element_offset_to_value, read_file_meta_info
from pydicom.pixels import as_pixel_options, get_decoder, pixel_array
from pydicom.uid import DeflatedExplicitVRLittleEndian, ImplicitVRLittleEndian

from napari_mmseg.files.readers.dicom_jpeg import register
from napari_mmseg.files.stored import check_piece

_PIXEL_GROUP = 0x0028  # of the attributes that describe the pixels
_ITEM_HEADER = 8  # bytes before each fragment of a compressed frame
_NO_OFFSET_TABLE = b"\xfe\xff\x00\xe0" + bytes(4)
_META_START = 144  # the preamble, the mark, and the element that gives the length of the rest of the file's own header

register()


@dataclass(frozen=True, eq=False)
class Pixels:
    """Holds no open file, so that it can be sent to the workers of a cluster."""

    path: Path
    description: Any  # a dataset of only those attributes that describe the pixels
    start: int  # where the element of the pixels starts in the file
    fragments: tuple[tuple[int, int], ...] = ()  # where each of several compressed frames starts and ends

    def frame(self, index: int) -> np.ndarray:
        syntax = self.description.file_meta.TransferSyntaxUID
        options = as_pixel_options(self.description)
        if options["number_of_frames"] == 1:
            dataset = pydicom.dcmread(self.path, force=True)
            dataset.file_meta.TransferSyntaxUID = syntax
            return pixel_array(dataset)
        decode = get_decoder(syntax).as_array
        if syntax.is_deflated:
            element = _inflated_pixels(self.path, self.path.stat().st_mtime_ns)
            return decode(element.value, index=index, pixel_keyword=element.keyword, **options)[0]
        with self.path.open("rb") as file:
            file.seek(self.start)
            options |= _enter_element(file, syntax)
            if not syntax.is_compressed:
                return decode(file, index=index, **options)[0]
            start, stop = self.fragments[index]
            file.seek(start)
            options["number_of_frames"] = 1
            return decode(_NO_OFFSET_TABLE + file.read(stop - start), **options)[0]


def read_header(path: Path) -> tuple[Any, int]:
    """Return all but the pixels, and where those start. A file from before there were file headers is read too."""
    _check_inflated_size(path)
    with path.open("rb") as file:
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        header.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)
        return header, file.tell()


def pixels_of(path: Path, header: Any, start: int) -> Pixels:
    description, syntax = header.group_dataset(_PIXEL_GROUP), header.file_meta.TransferSyntaxUID
    description.file_meta = pydicom.FileMetaDataset()
    description.file_meta.TransferSyntaxUID = syntax
    n_frames = int(header.get("NumberOfFrames") or 1)
    if n_frames == 1 or not syntax.is_compressed:
        return Pixels(path, description, start)
    with path.open("rb") as file:
        file.seek(start)
        _enter_element(file, syntax)
        table = file.tell()
        parse_basic_offsets(file)
        first = file.tell()
        file.seek(table)
        frames = generate_fragmented_frames(file, number_of_frames=n_frames)
        lengths = [sum(_ITEM_HEADER + len(fragment) for fragment in frame) for frame in frames]
    if len(lengths) < n_frames:
        raise ValueError(f"it is cut short after {len(lengths)} of its {n_frames} frames")
    return Pixels(path, description, start, tuple(pairwise(accumulate(lengths, initial=first))))


def _enter_element(file: Any, syntax: Any) -> dict[str, Any]:
    """Move from the start of the pixels' element to its value, and return what a decoder must know of the element."""
    head, order = file.read(6), "little" if syntax.is_little_endian else "big"
    tag = int.from_bytes(head[:2], order) << 16 | int.from_bytes(head[2:4], order)  # type: ignore[arg-type]
    is_implicit = not (head[4:].isalpha() and head[4:].startswith(b"O")) and not syntax.is_compressed
    file.seek(data_element_offset_to_value(is_implicit, "OW") - len(head), os.SEEK_CUR)
    return {"pixel_keyword": keyword_for_tag(tag), "pixel_vr": "OW" if is_implicit else head[4:].decode()}


@lru_cache(maxsize=1)
def _inflated_pixels(path: Path, changed_at: int) -> Any:
    """A deflated file can only be inflated as a whole, so its frames share one copy."""
    dataset = pydicom.dcmread(path, force=True)
    return next(dataset[name] for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData") if name in dataset)


def _check_inflated_size(path: Path) -> None:
    """pydicom inflates the whole of a deflated file, even to read its header."""
    with path.open("rb") as file:
        if DeflatedExplicitVRLittleEndian.encode() not in file.read(1024):
            return
        file.seek(_META_START + read_file_meta_info(path).FileMetaInformationGroupLength)
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while piece := file.read(2**14):
            size += len(inflater.decompress(piece))
            check_piece(size, "Save it without deflation")
