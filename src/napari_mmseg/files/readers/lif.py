"""Leica LIF. Each image, and each tile of a tile scan, is a series."""

from pathlib import Path
from typing import Any

import numpy as np
from liffile import LifFile

from napari_mmseg.files.calibration import Calibration, Scale
from napari_mmseg.files.stored import UNKNOWN, Stored, check_claim, check_piece, pick_series, raw_array

_LETTERS = dict(zip("TZCYXS", "TZCYXS", strict=True)) | dict.fromkeys("λΛ", "C")  # emission and excitation
_LETTERS_BY_ID = {"1": "X", "2": "Y", "3": "Z", "4": "T"}
_TILE = "M"


def read_stored(path: Path, series: int | None) -> Stored:
    with LifFile(path) as file:
        images = [image for image in file.images if not image.is_flim]
        # The last tile of each image, counted over all of them.
        ends = np.cumsum([image.sizes.get(_TILE, 1) for image in images], dtype=int)
        names = [image.name for image in images if ends[-1] == len(images)]
        number = pick_series(int(ends.max(initial=0)), series, names)
        place = int(np.searchsorted(ends, number, "right"))
        image, tile = images[place], number - int(ends[place])
        letters = [_LETTERS.get(name, UNKNOWN) for name in image.dims]
        data = _samples(image, path, "".join(letters))
    axes = "".join(letter for letter, name in zip(letters, image.dims, strict=True) if name != _TILE)
    if _TILE in image.dims:
        data = data[(*[slice(None)] * image.dims.index(_TILE), tile)]
    return Stored(data, axes, _calibration(image), "rgb" if image.sizes.get("S") == 3 else "plain")


def _samples(image: Any, path: Path, axes: str) -> Any:
    check_claim(image.shape, image.nbytes, path.stat().st_size)
    check_claim(image.shape, image.nbytes, image.memory_block.size)
    if "S" not in axes:
        return raw_array(path, image.memory_block.offset, image.shape, image.dtype, axes)
    check_piece(image.nbytes)  # liffile must put the colours in order and take the padding off the rows
    return image.asarray()


def _calibration(image: Any) -> Calibration:
    """A dimension's length is from its first pixel to its last, and negative where the stage went down."""
    scales = {}
    for dimension in image.xml_element.iterfind("Data/Image/ImageDescription/Dimensions/DimensionDescription"):
        letter, unit = _LETTERS_BY_ID.get(dimension.get("DimID")), dimension.get("Unit")
        if letter and unit and (n_steps := int(dimension.get("NumberOfElements")) - 1):
            step = float(dimension.get("Length")) / n_steps
            scales[letter] = Scale.in_metres(step) if unit == "m" else Scale(step, unit)
    return Calibration.stated(scales)
