"""MRC and CCP4: maps, tomograms, and stacks of images."""

import gzip
import math
import warnings
from pathlib import Path
from typing import Any

import mrcfile
import numpy as np
from mrcfile.utils import data_dtype_from_header

from napari_mmseg.files.calibration import Calibration, Scale
from napari_mmseg.files.place import ItkGrid
from napari_mmseg.files.stored import (
    MAX_DEFLATE_RATIO,
    Refusal,
    Stored,
    check_claim,
    check_piece,
    pick_series,
    raw_array,
    upright,
)

_STACK_SUFFIXES = (".mrcs", ".st", ".ali")  # of particles and tilts, whatever the header says
_VOLUME_STACK_GROUPS = range(401, 631)
_IMOD_STAMP, _IMOD_STAMP_OFFSET = 1146047817, 152


def read_stored(path: Path, series: int | None) -> Stored:
    pick_series(1, series)
    _check_extended_header(path)
    # Many microscopes leave out fields that the standard demands, and that are not needed here.
    with warnings.catch_warnings(action="ignore"), mrcfile.open(path, header_only=True, permissive=True) as file:
        header = file.header
    shape, dtype = (int(header.nz), int(header.ny), int(header.nx)), _dtype(header)
    order = [int(header.maps), int(header.mapr), int(header.mapc)]
    axes = "".join("XYZ"[n - 1] for n in order) if sorted(order) == [1, 2, 3] else "ZYX"
    data = _samples(path, header.nbytes + int(header.nsymbt), shape, dtype)
    calibration = _calibration(header, axes)
    if int(header.ispg) in _VOLUME_STACK_GROUPS:
        data, axes = data.reshape(-1, int(header.mz), *shape[1:]), "T" + axes
    elif path.suffix.lower() in _STACK_SUFFIXES or (header.ispg, header.mz) == (0, 1):
        axes = axes.replace("Z", "T")
    return upright(Stored(data, axes, calibration))


def _check_extended_header(path: Path) -> None:
    """mrcfile allocates it before it reads it. The byte order is not known yet."""
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        length = file.read(96)[92:]
    room = path.stat().st_size * (MAX_DEFLATE_RATIO if path.suffix.lower() == ".gz" else 1)
    if len(length) < 4 or min(int.from_bytes(length, "little"), int.from_bytes(length, "big")) > room:
        raise Refusal("The file is cut short or damaged: it is too small for its own header.")


def _samples(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> Any:
    if path.suffix.lower() != ".gz":
        return raw_array(path, offset, shape, dtype, "ZYX")
    check_claim(shape, math.prod(shape) * dtype.itemsize, path.stat().st_size * MAX_DEFLATE_RATIO)
    check_piece(math.prod(shape) * dtype.itemsize, "Unpack it with gunzip")
    with warnings.catch_warnings(action="ignore"), mrcfile.open(path, permissive=True) as file:
        if file.data is None:
            raise Refusal("The file is cut short or damaged.")
        return file.data.view(dtype).astype(dtype.newbyteorder("=")).reshape(shape)


def _dtype(header: Any) -> np.dtype:
    """The standard's bytes are signed. IMOD's are so only where the first bit of its flags is set."""
    stamp, flags = np.frombuffer(header.tobytes(), header.mode.dtype, 2, _IMOD_STAMP_OFFSET)
    is_unsigned = header.mode == 0 and stamp == _IMOD_STAMP and not flags & 1
    return np.dtype(np.uint8) if is_unsigned else data_dtype_from_header(header)


def _calibration(header: Any, axes: str) -> Calibration:
    """The cell's size over its number of samples. Programs write exactly 1 Å where they know of no size."""
    starts = dict(zip(axes, (header.nzstart, header.nystart, header.nxstart), strict=True))
    scales = {}
    for letter in "XYZ":
        name = letter.lower()
        step = float(str(header.cella[name])) / (int(header[f"m{name}"]) or math.inf)
        scales[letter] = Scale(step, "Å", float(header.origin[name]) or int(starts[letter]) * step)
    # ITK and Fiji take the columns, rows and sections for X, Y and Z, whatever the header says.
    stored = [int(header.nx), int(header.ny), int(header.nz)]
    grid = ItkGrid.along_axes(stored, [scales[letter].step or 1 for letter in "XYZ"], header.origin.item())
    order = [axes[::-1].index(letter) for letter in "XYZ"]
    grid = ItkGrid(tuple(stored[axis] for axis in order), grid.affine[:, [*order, 3]])
    has_size = not scales["X"].step == scales["Y"].step == 1
    return Calibration.stated(scales if has_size else {}, itk_grid=grid, is_bottom_up=axes == "ZYX")
