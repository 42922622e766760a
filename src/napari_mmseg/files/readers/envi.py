"""ENVI cubes: a text header, and the raw samples in a file beside it."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from spectral.io import envi

from napari_mmseg.files.calibration import Calibration, Scale
from napari_mmseg.files.stored import Refusal, Stored, pick_series, raw_array, rescaled, upright

_AXES = {"bsq": "CYX", "bil": "YCX", "bip": "YXC"}
_DATA_SUFFIXES = ("", ".img", ".dat", ".raw", ".bin", ".hyspex", ".cube", ".bsq", ".bil", ".bip")
_UNITS = {"meters": "m", "degrees": "degree"}


def read_stored(path: Path, series: int | None) -> Stored:
    pick_series(1, series)
    with warnings.catch_warnings(action="ignore"):  # that names were put in lower case
        # Cameras that leave the byte order out write that of a PC.
        header = {"byte order": 0} | envi.read_envi_header(str(path))
    envi.check_compatibility(header)
    if int(header.get("file compression", 0)):
        raise Refusal("The cube is compressed. Unpack it, and remove “file compression” from its header.")
    layout, axes = envi.gen_params(header), _AXES[header["interleave"].lower()]
    shape = tuple({"C": layout.nbands, "Y": layout.nrows, "X": layout.ncols}[letter] for letter in axes)
    unit = header.get("wavelength units", "")
    stored = Stored(
        raw_array(files_of(path, series)[1], layout.offset, shape, layout.dtype, axes),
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
    return upright(rescaled(stored, gains / factor, offsets / factor))


def files_of(path: Path, series: int | None) -> list[Path]:
    """The header, and then the samples."""
    for suffix in (*_DATA_SUFFIXES, *map(str.upper, _DATA_SUFFIXES)):
        if (samples := path.with_name(path.stem + suffix)).is_file():
            return [path, samples]
    raise Refusal(f"The samples are missing: there is no {path.stem}.raw, .img, .dat or the like beside the header.")


def _calibration(header: dict[str, Any]) -> Calibration:
    """Either field is a list that may name its unit, as units=Meters. A map is otherwise in metres or degrees."""
    fields = header.get("map info") or header.get("pixel size")
    if not fields:
        return Calibration("")
    projection = fields[0].lower() if "map info" in header else "arbitrary"
    sizes = fields[5:7] if "map info" in header else fields[:2]
    usual = None if projection == "arbitrary" else "degrees" if projection.startswith("geographic") else "meters"
    unit = next(
        (field.partition("=")[2].strip().lower() for field in fields if field.lower().startswith("units")), usual
    )
    return Calibration.stated(
        {axis: Scale(size, _UNITS.get(unit or "", unit)) for axis, size in zip("XY", sizes, strict=True)}
    )
