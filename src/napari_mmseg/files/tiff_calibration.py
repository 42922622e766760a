"""The four places where a TIFF may state its pixel size, and the rest of its OME header."""

import math
import re
from typing import Any
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPage

from napari_mmseg.files.calibration import Calibration, in_one_unit, unit_symbol
from napari_mmseg.files.stored import check_claim

_MOST_PLANES_PER_PAGE = 2**12  # a page may hold many samples, and another file of the set more pages
_MOST_PIXELS_PER_BYTE = 2**16  # Zstandard on a blank image
_GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)
_GEOTIFF_UNITS = {9001: "m", 9002: "ft", 9003: "ft", 9102: "degree"}
_MICRONS: dict[int, int] = {
    RESUNIT.INCH: 25400,
    RESUNIT.CENTIMETER: 10000,
    RESUNIT.MILLIMETER: 1000,
    RESUNIT.MICROMETER: 1,
}
# Programs write these whatever the picture shows.
_PRINT_DPI = (1, 3, 72, 75, 96, 100, 120, 144, 150, 180, 192, 200, 220, 240, 300, 350, 400, 600)


def read_calibration(file: TiffFile, page: TiffPage, series: int) -> Calibration:
    if (pixels := _ome_pixels(file, series)) is not None and "PhysicalSizeX" in pixels.attrib:
        return _from_ome(pixels)
    if file.is_geotiff:
        return _from_geotiff(file.geotiff_metadata or {}, page)
    # A stack's later pages need not repeat the description.
    imagej = file.imagej_metadata or {}
    if "unit" in imagej or "spacing" in imagej:
        return _from_imagej(imagej, page)
    return _from_resolution(page)


def read_channel_names(file: TiffFile, series: int) -> tuple[str, ...]:
    pixels = _ome_pixels(file, series)
    return () if pixels is None else tuple(channel.get("Name", "") for channel in pixels.iterfind("{*}Channel"))


def check_ome_claims(file: TiffFile) -> None:
    """tifffile allocates for every plane that the header lists before it looks for them."""
    try:
        header = ElementTree.fromstring(file.ome_metadata or "")
    except ElementTree.ParseError:
        return  # tifffile then reads the pages as those of a plain TIFF
    n_files = max(1, len({uuid.get("FileName") for uuid in header.iterfind(".//{*}UUID")}))
    for pixels in header.iterfind("{*}Image/{*}Pixels"):
        shape = tuple(int(pixels.get(f"Size{letter}", 1)) for letter in "TZCYX")
        check_claim(shape, math.prod(shape[:3]), _MOST_PLANES_PER_PAGE * len(file.pages) * n_files)
        check_claim(shape, math.prod(shape), _MOST_PIXELS_PER_BYTE * file.filehandle.size * n_files)


def _ome_pixels(file: TiffFile, series: int) -> ElementTree.Element | None:
    if file.series[0].kind != "ome":
        return None
    return ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image/{*}Pixels")[series]


def _from_ome(pixels: ElementTree.Element) -> Calibration:
    steps, unit = in_one_unit(
        {axis: (pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm")) for axis in "ZYX"}
    )
    if interval := float(pixels.get("TimeIncrement", 0)):
        steps["T"] = interval
    return Calibration("", steps, unit, unit_symbol(pixels.get("TimeIncrementUnit", "s")))


def _from_imagej(imagej: dict[str, Any], page: TiffPage) -> Calibration:
    def unit_of(key: str, default: str = "") -> str:
        return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), str(imagej.get(key, default)))

    # ImageJ leaves out a depth of 1. It opens a picture that has a print size with the unit "inch".
    sizes = _pixel_sizes(page) | {"Z": imagej.get("spacing", 1.0)}
    if unit_of("unit") == "inch" and _is_print_size(sizes.get("X", 1) * _MICRONS[RESUNIT.INCH]):
        return Calibration("")
    keys = {"X": "unit", "Y": "yunit", "Z": "zunit"}
    steps, unit = in_one_unit({axis: (size, unit_of(keys[axis], unit_of("unit"))) for axis, size in sizes.items()})
    if imagej.get("finterval"):
        steps["T"] = float(imagej["finterval"])
    origin = {axis: -imagej[key] * steps[axis] for axis in steps if imagej.get(key := f"{axis.lower()}origin")}
    return Calibration("", steps, unit, unit_symbol(unit_of("tunit", "s")), origin)


def _from_geotiff(geo: dict[str, Any], page: TiffPage) -> Calibration:
    if "ModelTransformation" in geo:
        (xx, xy, *_), (yx, yy, *_) = geo["ModelTransformation"][:2]
        width, height = math.hypot(xx, yx), math.hypot(xy, yy)
    else:
        width, height = geo.get("ModelPixelScale", (0, 0))[:2]
    if geo.get("GTModelTypeGeoKey") == 2:
        code = geo.get("GeogAngularUnitsGeoKey", 9102)
    else:
        code = geo.get("ProjLinearUnitsGeoKey", 0)
    steps, unit = in_one_unit({axis: (size, _GEOTIFF_UNITS.get(code)) for axis, size in (("X", width), ("Y", height))})
    tags = tuple(
        (tag.code, tag.dtype, tag.count, _ascii(tag.value), True) for tag in page.tags if tag.code in _GEOTIFF_TAGS
    )
    return Calibration("", steps, unit, geotiff_tags=tags)


def _ascii(value: Any) -> Any:
    """tifffile writes text only if it is ASCII, but takes any bytes."""
    return value.encode() if isinstance(value, str) else value


def _from_resolution(page: TiffPage) -> Calibration:
    microns = _MICRONS.get(page.resolutionunit, 0)
    steps, unit = in_one_unit({axis: (size * microns, "µm") for axis, size in _pixel_sizes(page).items()})
    return Calibration("", steps, unit) if "X" in steps and not _is_print_size(steps["X"]) else Calibration("")


def _is_print_size(microns: float) -> bool:
    return round(_MICRONS[RESUNIT.INCH] / microns) in _PRINT_DPI


def _pixel_sizes(page: TiffPage) -> dict[str, float]:
    resolutions = {axis: page.tags.valueof(f"{axis}Resolution", (1, 1)) for axis in "YX"}
    return {axis: length / pixels for axis, (pixels, length) in resolutions.items() if pixels and length}
