"""TIFF out, in ImageJ's dialect, which keeps the axes, the pixel size and the colours."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_mmseg.core.palette import class_colour
from napari_mmseg.files.calibration import TIMES, Calibration
from napari_mmseg.files.pieces import Report, planes, squares

# Planes of more labels than this, or maps of more bytes, go in tiles, which ImageJ opens through Bio-Formats alone.
_MAX_STRIPPED_PLANE = 2**28
_TILE_SIDE = 512
_MAX_CLASSIC_BYTES = 2**32 - 2**25
_ORIENTATION_TAG, _COLOUR_MAP_TAG = 274, 320
_BOTTOM_LEFT = 4  # the orientation in which the first row is the lowest
_NO_DATA_IS_ZERO = (42113, "s", 0, "0", True)


def write_labels(path: Path, labels: Any, calibration: Calibration, colours: np.ndarray, report: Report) -> None:
    """`colours` is (classes, 3). Labels beyond it get colours of their own."""
    top = int(labels.max()) if labels.dtype.itemsize > 1 else 255
    if top > 2**24:
        raise ValueError(f"ImageJ's TIFF holds labels up to {2**24:,}, not {top:,}. Save them as .zarr.")
    stack = calibration.arranged(labels, "TZYX").astype(
        "u1" if top < 2**8 else "u2" if top < 2**16 else "f4", copy=False
    )
    table = _colour_table(colours).astype(np.uint16) * 257
    options: dict[str, Any] = {"photometric": "palette", "colormap": table}
    # tifffile turns "hyperstack" off beside a palette, which leaves one slider for Z and T. It lets this spelling by.
    metadata: dict[str, Any] = {"Hyperstack": True} if min(stack.shape[:2]) > 1 else {}
    tags = [*calibration.geotiff_tags, _NO_DATA_IS_ZERO] if calibration.geotiff_tags else []
    if top >= 2**8:
        # ImageJ spreads 256 colours over the display range. A wider one would show label 1 as black.
        options, metadata = {"photometric": "minisblack"}, {"min": 0.0, "max": 255.0}
        tags.append((_COLOUR_MAP_TAG, "H", table.size, table.ravel().tolist(), True))
    metadata["content"] = "labels"
    is_tiled = math.prod(stack.shape[-2:]) > _MAX_STRIPPED_PLANE
    _write(path, stack, "TZYX", calibration, metadata, is_tiled, report, extratags=tags, **options)


def write_channels(
    path: Path, maps: Any, calibration: Calibration, colours: np.ndarray, names: Sequence[str], report: Report
) -> None:
    """Write (channels, *shape) values. With `colours` they run from 0 to 1, and each channel is shown in its own."""
    stack = calibration.with_channels_first().arranged(maps, "TZCYX")
    metadata: dict[str, Any] = {"mode": "composite"} if len(maps) > 1 else {}
    if len(colours):
        ramps = [np.outer(colour, np.linspace(0, 1, 256)).round().astype(np.uint8) for colour in colours]
        metadata |= {"mode": "composite", "LUTs": ramps, "Ranges": (0.0, 1.0) * len(maps), "min": 0.0, "max": 1.0}
    if names:
        metadata["Labels"] = list(names) * (stack.shape[0] * stack.shape[1])
    is_tiled = math.prod(stack.shape[-2:]) * stack.dtype.itemsize > _MAX_STRIPPED_PLANE
    _write(path, stack, "TZCYX", calibration, metadata, is_tiled, report, extratags=calibration.geotiff_tags)


def write_rgb(path: Path, rgb: Any, calibration: Calibration, report: Report) -> None:
    """Write (3, *shape) bytes."""
    stack = calibration.with_channels_first().arranged(rgb, "TZYXC")
    is_tiled, tags = math.prod(stack.shape[-3:]) > _MAX_STRIPPED_PLANE, calibration.geotiff_tags
    _write(path, stack, "TZYXS", calibration, {}, is_tiled, report, photometric="rgb", extratags=tags)


def rgb_of(colours: Sequence[str]) -> np.ndarray:
    """(n, 3) uint8 from #rrggbb."""
    return np.array([list(bytes.fromhex(colour[1:7])) for colour in colours], np.uint8).reshape(-1, 3)


def _colour_table(colours: np.ndarray) -> np.ndarray:
    """(3, 256), with black for label 0."""
    table = rgb_of(["#000000", *map(class_colour, range(255))])
    table[1 : len(colours) + 1] = colours[:255]
    return table.T


def _write(
    path: Path,
    stack: Any,
    axes: str,
    calibration: Calibration,
    metadata: dict[str, Any],
    is_tiled: bool,
    report: Report,
    **options: Any,
) -> None:
    steps, plane_ndim = calibration.steps, len(axes) - axes.index("Y")
    orientation = calibration.tiff_orientation
    if calibration.is_bottom_up:
        # Fiji ignores the orientation tag, and so shows these rows as it shows the image's.
        stack, orientation, metadata["rows"] = np.flip(stack, axes.index("Y")), _BOTTOM_LEFT, "reversed"
    if is_tiled:
        pieces, options["tile"] = squares(stack, _TILE_SIDE, report, plane_ndim), (_TILE_SIDE, _TILE_SIDE)
    else:
        pieces = planes(stack, report, plane_ndim)
    # A TIFF's resolution is a ratio of 32-bit numbers.
    if all(2**-31 < steps.get(letter, 0) < 2**31 for letter in "XY"):
        options |= {"resolution": (1 / steps["X"], 1 / steps["Y"]), "resolutionunit": "none"}
        metadata["unit"] = _escaped(calibration.unit or "pixel")
        if "Z" in steps or "Z" in calibration.axes:
            metadata["spacing"] = steps.get("Z", 0)  # to leave it out would state a depth of 1
        metadata |= {f"{key.lower()}origin": -at / steps[key] for key, at in calibration.origin.items() if at}
    if "T" in steps and "T" in calibration.axes:
        unit = calibration.time_unit or "frame"
        metadata |= {"finterval": steps["T"], "tunit": _escaped(TIMES[unit][1] if unit in TIMES else unit)}
    if orientation != 1:
        options["extratags"] = [*options["extratags"], (_ORIENTATION_TAG, "H", 1, orientation, False)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*nonconformant BigTIFF ImageJ")
        tifffile.imwrite(
            path,
            pieces,
            shape=stack.shape,
            dtype=stack.dtype,
            imagej=True,
            bigtiff=stack.nbytes > _MAX_CLASSIC_BYTES,
            compression="zlib",
            compressionargs={"level": 1},
            metadata={"axes": axes} | metadata,
            **options,
        )


def _escaped(text: str) -> str:
    """ImageJ's description is lines of ASCII."""
    return "micron" if text == "µm" else "".join(c if " " <= c <= "~" else f"\\u{ord(c):04X}" for c in text)
