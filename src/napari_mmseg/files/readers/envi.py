"""ENVI cubes: a text header, and the raw samples in a file beside it."""

import re
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.files.calibration import Calibration, Scale, unit_symbol
from napari_mmseg.files.readers.envi_map import map_calibration
from napari_mmseg.files.stored import Refusal, Stored, pick_series, raw_array, rescaled, upright
from napari_mmseg.files.text import decoded

_AXES = {"bsq": "CYX", "bil": "YCX", "bip": "YXC"}
_SIZES = {"C": "bands", "Y": "lines", "X": "samples"}
_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 6: "c8", 9: "c16", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_DATA_SUFFIXES = ("", ".img", ".dat", ".raw", ".bin", ".hyspex", ".cube", ".bsq", ".bil", ".bip")
_FIELD = re.compile(r"^([^=\n]+)=[ \t]*(\{[^}]*\}|.*)", re.MULTILINE)
_MAX_HEADER = 2**24  # bytes
_SAMPLED_ROWS = 32


def read_stored(path: Path, series: int | None) -> Stored:
    pick_series(1, series)
    header = _header(path)
    axes = _AXES[header["interleave"].lower()]
    shape = tuple(int(header[_SIZES[letter]]) for letter in axes)
    # Cameras that leave the byte order out write that of a PC.
    dtype = "<>"[int(header.get("byte order", 0))] + _TYPES[int(header["data type"])]
    unit = header.get("wavelength units", "")
    stored = Stored(
        raw_array(files_of(path, series)[1], int(header.get("header offset", 0)), shape, dtype, axes),
        axes,
        _calibration(header),
        no_data=float(header["data ignore value"]) if "data ignore value" in header else None,
        channel_names=tuple(
            header.get("band names") or (f"{at} {unit}".strip() for at in header.get("wavelength", ()))
        ),
    )
    gains, offsets = (
        np.array(header.get(f"data {name} values", plain), float) for name, plain in (("gain", 1), ("offset", 0))
    )
    factor = float(header.get("reflectance scale factor", 1)) or 1
    return _without_empty_bands(upright(rescaled(stored, gains / factor, offsets / factor)))


def files_of(path: Path, series: int | None) -> list[Path]:
    """The header, and then the samples."""
    for suffix in (*_DATA_SUFFIXES, *map(str.upper, _DATA_SUFFIXES)):
        if (samples := path.with_name(path.stem + suffix)).is_file():
            return [path, samples]
    raise Refusal(f"The samples are missing: there is no {path.stem}.raw, .img, .dat or the like beside the header.")


def _header(path: Path) -> dict[str, Any]:
    """Return the fields by their names in lower case. A value in braces becomes a list."""
    with path.open("rb") as file:
        lines = [line.strip() for line in decoded(file.read(_MAX_HEADER)).splitlines()]
    if not lines or not lines[0].startswith("ENVI"):
        raise Refusal("The file is no ENVI header: its first line is not “ENVI”.")
    header: dict[str, Any] = {
        name.strip().lower(): [part.strip() for part in value[1:-1].split(",")] if value.startswith("{") else value
        for name, value in _FIELD.findall("\n".join(line for line in lines if not line.startswith(";")))
    }
    for name in (*_SIZES.values(), "data type", "interleave"):
        if name not in header:
            raise Refusal(f"The header is cut short or damaged: it has no “{name}”.")
    if int(header.get("file compression", 0)):
        raise Refusal("The cube is compressed. Unpack it, and remove “file compression” from its header.")
    if any(np.array(header.get(f"{kind} frame offsets", 0), int).any() for kind in ("major", "minor")):
        raise Refusal("The cube has other bytes between its frames. Save it again without frame offsets.")
    return header


def _calibration(header: dict[str, Any]) -> Calibration:
    if "map info" in header:
        calibration = map_calibration(header["map info"])
    else:
        sizes = header.get("pixel size", [])
        unit = next((field.partition("=")[2] for field in sizes if field.lower().startswith("units")), None)
        calibration = Calibration.stated({axis: Scale(size, unit) for axis, size in zip("XY", sizes, strict=False)})
    wavelengths = [at for at in header.get("wavelength", ()) if at]
    if len(wavelengths) != int(header["bands"]):
        return calibration
    unit = unit_symbol(header.get("wavelength units"))
    return replace(calibration, wavelengths=tuple(map(float, wavelengths)), wavelength_unit=unit)


def _without_empty_bands(stored: Stored) -> Stored:
    """Drop the bands that hold only NaN or the no-data value, since each of them would leave out every pixel.

    Rows from all over the cube are enough to tell, so that a large cube is not read for this.
    """
    n_bands, n_rows = stored.data.shape[:2]
    rows = np.asarray(stored.data[:, :: max(n_rows // _SAMPLED_ROWS, 1)])
    has_values = (np.isfinite(rows) & (rows != stored.no_data)).any(axis=(1, 2))
    if has_values.all() or not has_values.any():
        return stored

    def kept(per_band: tuple) -> tuple:
        return tuple(compress(per_band, has_values)) if len(per_band) == n_bands else ()

    calibration = replace(stored.calibration, wavelengths=kept(stored.calibration.wavelengths))
    names = kept(stored.channel_names) or tuple(f"band {number + 1}" for number in np.flatnonzero(has_values))
    return replace(stored, data=stored.data[has_values], calibration=calibration, channel_names=names)
