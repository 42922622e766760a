"""What the numbers in a TIFF stand for: colours, transparency, no data, or calibrated values."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from napari_mmseg.files.stored import Refusal, Stored, looked_up, rescaled

_JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_PHOTOMETRIC_TAG, _GDAL_METADATA_TAG, _NO_DATA_TAG = 262, 42112, 42113
# In these dialects the samples are measurements, and a palette or an inverted scale is a way to show them.
_MEASURED = {"imagej", "ome", "lsm", "stk", "micromanager", "metaseries", "fluoview", "nih", "andor", "sis", "fei"}


def _polynomial(x: np.ndarray, *coefficients: float) -> np.ndarray:
    return np.polyval(coefficients[::-1], x)


# The curves of ImageJ's Analyze > Calibrate, by their number in the key "cf".
_CURVES: dict[int, Callable[..., np.ndarray]] = dict.fromkeys(range(4), _polynomial) | {
    4: lambda x, a, b: a * np.exp(b * x),
    5: lambda x, a, b: a * x**b,
    6: lambda x, a, b: a * np.log(b * np.maximum(x, 0.5)),
    7: lambda x, a, b, c, d: d + (a - d) / (1 + (x / c) ** b),
    8: lambda x, a, b, c, d: b * np.maximum(x - a, 0) ** c * np.exp(-(x - a) / d),
    9: lambda x, a, b, c: a + b * np.log(x - c),
    10: lambda x, a, b, c, d: c * (np.maximum(x - a, 0) / (d - x)) ** (1 / b),
    13: lambda x, a, b, c: a * (1 - np.exp(-b * x)) + c,
    21: lambda x: np.log10(255 / np.maximum(x, 0.5)),  # optical density
}


def with_meaning(stored: Stored, file: TiffFile, page: TiffPage, is_scan: bool) -> Stored:
    """`is_scan` says that the file is an electron microscope's."""
    if "S" in stored.axes:
        stored = _with_colours(stored, page)
    elif not (is_scan or file.flags & _MEASURED):
        stored = _with_greys(stored, page)
    if no_data := page.tags.valueof(_NO_DATA_TAG):
        stored = replace(stored, no_data=float(no_data.replace(",", ".")))
    if "cf" in (imagej := file.imagej_metadata or {}) and stored.data.dtype in ("u1", "u2"):
        return _by_imagej_curve(stored, imagej)
    if described := page.tags.valueof(_GDAL_METADATA_TAG):
        return _by_gdal_scale(stored, described, page.samplesperpixel)
    return stored


def _with_colours(stored: Stored, page: TiffPage) -> Stored:
    n_colours = page.samplesperpixel - len(page.extrasamples)
    if page.photometric == PHOTOMETRIC.RGB or (page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG):
        stored = replace(stored, colour="rgb")
    elif page.photometric == PHOTOMETRIC.SEPARATED and n_colours == 4:
        stored = replace(stored, colour="cmyk")
    elif page.photometric == PHOTOMETRIC.CIELAB and n_colours >= 3 and stored.data.dtype.kind == "u":
        stored = replace(stored, colour="lab")
    elif n_colours == 1:
        stored = _with_greys(stored, page)
    for index, kind in enumerate(page.extrasamples, n_colours):
        if kind != EXTRASAMPLE.UNSPECIFIED:
            stored = replace(stored, alpha=index, alpha_is_a_guess=True)
    return stored


def _with_greys(stored: Stored, page: TiffPage) -> Stored:
    """Of a picture with one sample. No picture has a palette of more than 256 colours."""
    dtype = stored.data.dtype
    if page.photometric == PHOTOMETRIC.MINISWHITE and _PHOTOMETRIC_TAG in page.tags:
        # tifffile says this of every array of booleans.
        return stored if dtype.kind == "b" and page.software == "tifffile.py" else replace(stored, colour="inverted")
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None and dtype in ("?", "u1"):
        palette = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
        return replace(stored, palette=palette.T.astype(np.uint8))
    return stored


def _by_imagej_curve(stored: Stored, imagej: dict[str, Any]) -> Stored:
    """ImageJ also stores signed values so, as unsigned ones and a straight line."""
    if imagej["cf"] not in _CURVES:
        raise Refusal("The file's values have a custom ImageJ calibration. Convert it to 32-bit in ImageJ.")
    coefficients = [float(imagej[key]) for key in (f"c{n}" for n in range(9)) if key in imagej]
    with np.errstate(all="ignore"):
        table = _CURVES[imagej["cf"]](np.arange(256.0**stored.data.dtype.itemsize), *coefficients).astype(np.float32)
    return looked_up(stored, table)


def _by_gdal_scale(stored: Stored, described: str, n_bands: int) -> Stored:
    numbers = {"scale": np.ones(n_bands), "offset": np.zeros(n_bands)}
    for item in ElementTree.fromstring(described).iterfind("Item[@sample][@role]"):
        if item.attrib["role"] in numbers:
            numbers[item.attrib["role"]][int(item.attrib["sample"])] = float(item.text or "")
    return rescaled(stored, numbers["scale"], numbers["offset"])
