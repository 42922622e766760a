"""NRRD, with its samples attached or in a file of their own."""

import math
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from napari_mmseg.files.calibration import Calibration, Scale
from napari_mmseg.files.place import LPS, ItkGrid, affine_of, is_default_grid
from napari_mmseg.files.stored import MAX_DEFLATE_RATIO, UNKNOWN, Stored, check_claim, check_piece, pick_series, upright

_SPATIAL = ("domain", "space", "???", "none")
_LETTERS = {"time": "T", "list": UNKNOWN, "rgb-color": "S", "rgba-color": "S"}  # any other kind is of channels
_MAX_RATIOS = {"gzip": MAX_DEFLATE_RATIO, "gz": MAX_DEFLATE_RATIO, "bzip2": 2**26, "bz2": 2**26}
# The spaces of a patient, with the signs that turn each into NIfTI's.
_SPACES = {
    name: signs
    for names, signs in (
        (("right-anterior-superior", "ras"), (1, 1, 1)),
        (("left-anterior-superior", "las"), (-1, 1, 1)),
        (("left-posterior-superior", "lps"), (-1, -1, 1)),
    )
    for name in names
}
_WIDTHS = {"8": 1, "char": 1, "16": 2, "short": 2, "64": 8, "long": 8, "double": 8}  # by a word in the type's name


def read_stored(path: Path, series: int | None) -> Stored:
    pick_series(1, series)
    header = nrrd.read_header(str(path))
    shape = tuple(map(int, header["sizes"][::-1]))
    n_bytes = math.prod(shape) * next((width for word, width in _WIDTHS.items() if word in header["type"]), 4)
    room = files_of(path, series)[-1].stat().st_size * _MAX_RATIOS.get(header["encoding"], 1)
    check_claim(shape, math.prod(shape), room)
    check_piece(n_bytes)
    data = nrrd.read(str(path), index_order="C")[0]
    letters = _letters(header)
    is_colour = "S" in letters
    stored = Stored(
        data.astype(data.dtype.newbyteorder("="), copy=False),
        letters[::-1],
        _calibration(header, letters),
        "rgb" if is_colour else "plain",
        alpha=3 if is_colour and header["sizes"][letters.index("S")] == 4 else None,
    )
    return upright(stored)


def files_of(path: Path, series: int | None) -> list[Path]:
    header = nrrd.read_header(str(path))
    return [path, *(path.parent / header[key] for key in ("data file", "datafile") if key in header)]


def _letters(header: dict[str, Any]) -> str:
    """Fastest axis first. The spatial axes are X, Y and Z in that order; one without a direction is not spatial."""
    letters, free = "", iter("XYZ")
    for axis, kind in enumerate(header.get("kinds", ["domain"] * header["dimension"])):
        if kind.lower() not in _SPATIAL:
            letters += _LETTERS.get(kind.lower(), "C")
        elif "space directions" in header and np.isnan(header["space directions"][axis]).all():
            letters += UNKNOWN
        else:
            letters += next(free, UNKNOWN)
    return letters


def _calibration(header: dict[str, Any], letters: str) -> Calibration:
    n_axes = len(letters)
    spacings, units = header.get("spacings", [None] * n_axes), header.get("units", [None] * n_axes)
    scales = {letter: Scale(step, unit) for letter, step, unit in zip(letters, spacings, units, strict=True)}
    spatial = [letters.index(letter) for letter in "XYZ" if letter in letters]
    shape = tuple(int(header["sizes"][axis]) for axis in spatial)
    if "space directions" not in header:
        return Calibration.stated(scales, itk_grid=_grid_without_space(header, spatial, shape))
    directions = np.array([header["space directions"][axis] for axis in spatial])
    origin = np.nan_to_num(header.get("space origin", np.zeros(directions.shape[1])))
    signs = _SPACES.get(header.get("space", "").lower())
    # 3D Slicer and ITK name no unit, since theirs is always the millimetre.
    usual = "mm" if signs and not is_default_grid(directions, origin) else None
    space_units = header.get("space units", [usual] * len(origin))
    for letter, direction in zip("XYZ", directions, strict=False):
        scales[letter] = Scale(np.linalg.norm(direction), space_units[np.abs(direction).argmax()])
    affine = affine_of(directions, origin, signs or LPS)
    is_placed = len(set(space_units[:3])) == 1 and not np.array_equal(affine, affine_of(np.eye(3), ()))
    return Calibration.stated(scales, affine=affine if is_placed else None, itk_grid=ItkGrid(shape, affine))


def _grid_without_space(header: dict[str, Any], spatial: list[int], shape: tuple[int, ...]) -> ItkGrid:
    """An axis's minimum is the edge of its first pixel, unless the samples are nodes."""
    unknown = np.full(header["dimension"], np.nan)
    steps, mins = (np.array(header.get(name, unknown))[spatial] for name in ("spacings", "axis mins"))
    is_cell = np.array(header.get("centerings", header.get("centers", unknown)), str)[spatial] != "node"
    origin = mins + is_cell * steps / 2
    return ItkGrid.along_axes(shape, np.nan_to_num(steps, nan=1).tolist(), [] if np.isnan(origin).any() else origin)
