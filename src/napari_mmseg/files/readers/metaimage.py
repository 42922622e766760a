"""ITK's MetaImage: lines of `key = value`, and then the samples, raw or deflated, in the same file or another."""

import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.files.calibration import Calibration, Scale
from napari_mmseg.files.place import ItkGrid, affine_of, is_default_grid
from napari_mmseg.files.stored import (
    MAX_DEFLATE_RATIO,
    UNKNOWN,
    Refusal,
    Stored,
    check_claim,
    check_piece,
    pick_series,
    raw_array,
)
from napari_mmseg.files.text import decoded

_MAX_HEADER = 2**20  # bytes
_TYPES = {"CHAR": "i1", "SHORT": "i2", "INT": "i4", "LONG": "i4", "LONG_LONG": "i8", "FLOAT": "f4", "DOUBLE": "f8"}
_TYPES |= {f"U{name}": code.replace("i", "u") for name, code in _TYPES.items() if "i" in code}
_SYNONYMS = {"Position": "Offset", "Origin": "Offset", "Rotation": "TransformMatrix", "Orientation": "TransformMatrix"}


def read_stored(path: Path, series: int | None) -> Stored:
    pick_series(1, series)
    header, samples, offset = _header(path)
    sizes = [int(size) for size in header["DimSize"].split()]
    shape = (*sizes[::-1], int(header.get("ElementNumberOfChannels", 1)))
    axes = "XYZ".ljust(len(sizes), UNKNOWN)[: len(sizes)][::-1] + "C"
    is_big = "true" in (header.get(key, "").lower() for key in ("BinaryDataByteOrderMSB", "ElementByteOrderMSB"))
    dtype = np.dtype("<>"[is_big] + _TYPES[header["ElementType"].removeprefix("MET_").removesuffix("_ARRAY")])
    n_bytes, skipped = math.prod(shape) * dtype.itemsize, int(header.get("HeaderSize", 0))
    # -1 means that the samples end where the file does.
    offset = max(offset, skipped if skipped >= 0 else samples.stat().st_size - n_bytes)
    if header.get("CompressedData", "").lower() != "true":
        return Stored(raw_array(samples, offset, shape, dtype, axes), axes, _calibration(header, sizes))
    check_claim(shape, n_bytes, samples.stat().st_size * MAX_DEFLATE_RATIO)
    check_piece(n_bytes, "Save it uncompressed")
    inflated = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(memoryview(samples.read_bytes())[offset:], n_bytes)
    check_claim(shape, n_bytes, len(inflated))
    data = np.frombuffer(inflated, dtype).reshape(shape).astype(dtype.newbyteorder("="))
    return Stored(data, axes, _calibration(header, sizes))


def files_of(path: Path, series: int | None) -> list[Path]:
    return list(dict.fromkeys([path, _header(path)[1]]))


def _header(path: Path) -> tuple[dict[str, str], Path, int]:
    """The fields, then the file of the samples and where they begin in it."""
    header, length = {}, 0
    with path.open("rb") as file:
        for line in file.read(_MAX_HEADER).splitlines(keepends=True):
            key, _, value = (part.strip() for part in decoded(line).partition("="))
            header[_SYNONYMS.get(key, key)], length = value, length + len(line)
            if key == "ElementDataFile":
                break
        else:
            raise Refusal("The file is cut short or is no MetaImage: its header has no ElementDataFile.")
    if value.upper().startswith("LIST") or "%" in value or header.get("BinaryData", "").lower() == "false":
        raise Refusal("The samples are text, or in a file for each slice. Save the image as one .mha.")
    return (header, path, length) if value.upper() == "LOCAL" else (header, path.parent / value, 0)


def _calibration(header: dict[str, str], sizes: list[int]) -> Calibration:
    """The format's lengths are in millimetres, unless DistanceUnits says otherwise."""

    def numbers(key: str, absent: Any) -> np.ndarray:
        return np.array(header[key].split(), float).reshape(absent.shape) if key in header else absent

    n_axes = len(sizes)
    steps, origin = (
        numbers("ElementSpacing", numbers("ElementSize", np.zeros(n_axes))),
        numbers("Offset", np.zeros(n_axes)),
    )
    directions = numbers("TransformMatrix", np.eye(n_axes)) * np.where(steps, steps, 1)[:, None]
    grid = ItkGrid(tuple(sizes[:3]), affine_of(directions, origin))
    if not steps.all() or (is_default_grid(directions, origin) and "DistanceUnits" not in header):
        return Calibration("", itk_grid=grid)
    unit = header.get("DistanceUnits", "mm").replace("?", "")
    scales = {letter: Scale(step, unit) for letter, step in zip("XYZ", steps, strict=False)}
    return Calibration.stated(scales, affine=grid.affine, itk_grid=grid)
