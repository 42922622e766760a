"""tifffile reads on past what is missing and fills it with zeros, which would pass for a class."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from tifffile import COMPRESSION, TiffFile, TiffPageSeries

from napari_mmseg.files.readers import ome_tiff
from napari_mmseg.files.stored import MAX_DEFLATE_RATIO, Refusal, check_claim

_MOST_PLANES_PER_PAGE = 2**12  # a page may hold many samples, and another file of the set more pages
_MOST_PLANNED_PLANES = 2**24  # an acquisition may stop long before its planned end
_MOST_PIXELS_PER_BYTE = 2**16  # Zstandard on a blank image
_MAX_RATIOS: dict[int, int] = {
    COMPRESSION.NONE: 1,
    COMPRESSION.PACKBITS: 64,
    COMPRESSION.LZW: 4096,
    COMPRESSION.DEFLATE: MAX_DEFLATE_RATIO,
    COMPRESSION.ADOBE_DEFLATE: MAX_DEFLATE_RATIO,
}
_LOSS = "The file is cut short or damaged: part of the image that its header lists is missing."


def check_pages(file: TiffFile) -> None:
    """Before the pages are sorted into series, for which tifffile allocates whatever the header claims."""
    # The last page points to no other. ScanImage's are found by counting, since their offsets overflow.
    if not file.is_scanimage:
        size = file.tiff.offsetsize
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if file.filehandle.read(size) != bytes(size):
            raise Refusal(_LOSS)
    header = ome_tiff.header(file)
    n_files = max(1, len({uuid.get("FileName") for uuid in header.iterfind(".//{*}UUID")}))
    for pixels in header.iterfind("{*}Image/{*}Pixels"):
        shape = tuple(int(pixels.get(f"Size{letter}", 1)) for letter in "TZCYX")
        check_claim(shape, math.prod(shape[:3]), _MOST_PLANES_PER_PAGE * len(file.pages) * n_files)
        check_claim(shape, math.prod(shape), _MOST_PIXELS_PER_BYTE * file.filehandle.size * n_files)
    if file.is_mmstack:
        stated = file.micromanager_metadata or {}
        planned = [int(stated.get("Summary", {}).get(key, 1)) for key in ("Channels", "Slices", "Frames", "Positions")]
        found = np.max(stated.get("IndexMap", np.zeros((1, 4), int))[:, :4], axis=0, initial=0).tolist()
        shape = tuple(max(count, last + 1) for count, last in zip(planned, found, strict=True))
        check_claim(shape, math.prod(shape), _MOST_PLANNED_PLANES)


def check_planes(image: TiffPageSeries, planes: Sequence[Any]) -> None:
    page, file = image.keyframe, image.keyframe.parent
    if page.dtype is None or not page.shape:
        raise Refusal("The file's samples are of a kind that cannot be decoded.")
    # Where ImageJ's header lists more than there is, tifffile falls back on the pages that it finds.
    if image.kind == "generic" and (file.imagej_metadata or {}).get("images", 1) > len(file.pages):
        raise Refusal(_LOSS)
    check_claim(image.shape, math.prod(page.chunked), len(page.dataoffsets))
    if page.compression in _MAX_RATIOS and all(page.databytecounts):
        stored_bits = page.size * int(np.min(page.bitspersample)) / (2 if page.is_subsampled else 1)
        check_claim(image.shape, stored_bits / 8, file.filehandle.size * _MAX_RATIOS[page.compression])
    if image.dataoffset is not None:
        check_claim(image.shape, image.dataoffset + image.nbytes, file.filehandle.size)
        return
    check_claim(image.shape, image.size, len(image) * page.size)
    if any(plane is None or (image.kind == "mmstack" and not plane.offset) for plane in planes):
        raise Refusal("Some of the planes that the file lists are missing. It is cut short, or one of a set of files.")
    for plane in planes:
        end = max(map(sum, zip(plane.dataoffsets, plane.databytecounts, strict=False)))
        check_claim(image.shape, end, plane.parent.filehandle.size)
