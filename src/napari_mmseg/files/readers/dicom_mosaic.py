"""Siemens' mosaics, which hold the slices of an MR volume side by side in one picture."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from napari_mmseg.files.stored import Refusal

_MR_HEADER, _N_SLICES = (0x0019, "SIEMENS MR HEADER"), 0x0A


def is_mosaic(header: Any) -> bool:
    return "MOSAIC" in (header.get("ImageType") or ())


def slices_of(header: Any) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """Yield each slice's region of the picture, and the place of its first pixel."""
    from nibabel.nicom import csareader

    csa = csareader.get_csa_header(header)
    count = (csa and csareader.get_n_mosaic(csa)) or _private_count(header)
    if not count or not 0 < count <= min(header.Rows, header.Columns) ** 2 or not header.get("SpacingBetweenSlices"):
        raise Refusal("The file is a Siemens mosaic that has lost the count or the spacing of its slices.")
    per_row = math.ceil(math.sqrt(count))
    height, width = header.Rows // per_row, header.Columns // per_row
    across, down = np.array(header.ImageOrientationPatient, float).reshape(2, 3)
    # Only the maker's header says on which side of the first slice the others lie.
    normal = csareader.get_slice_normal(csa) if csa else None
    step = float(header.SpacingBetweenSlices) * (np.cross(across, down) if normal is None else normal)
    # The stated position is that of a slice as large as the whole picture, with the same centre as the first.
    row_step, column_step = map(float, header.PixelSpacing)
    margin = across * column_step * (header.Columns - width) / 2 + down * row_step * (header.Rows - height) / 2
    for number in range(count):
        row, column = divmod(number, per_row)
        region = slice(row * height, (row + 1) * height), slice(column * width, (column + 1) * width)
        yield region, np.array(header.ImagePositionPatient, float) + margin + number * step


def _private_count(header: Any) -> int | None:
    try:
        value = header.private_block(*_MR_HEADER)[_N_SLICES].value
    except KeyError:
        return None
    return int.from_bytes(value, "little") if isinstance(value, bytes) else value
