"""Where the dialects of TIFF state their pixel size, frame interval and channel names."""

import math
import re
from typing import Any
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPage, TiffPageSeries

from napari_mmseg.files.calibration import Calibration, Scale, unit_symbol
from napari_mmseg.files.place import ItkGrid
from napari_mmseg.files.readers.ome_tiff import pixels_of

_GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)
_GEOTIFF_UNITS = {9001: "m", 9002: "ft", 9003: "ft", 9102: "degree"}
_MICRONS: dict[int, int] = {RESUNIT.CENTIMETER: 10000, RESUNIT.MILLIMETER: 1000, RESUNIT.MICROMETER: 1}
_MILLIMETRES: dict[int, float] = {RESUNIT.INCH: 25.4, RESUNIT.CENTIMETER: 10}
_FINEST_PRINT = 2  # µm; no screen, printer or flatbed scanner has dots this small
_PLACEHOLDER = 1e-15  # metres; an LSM has less than this along an axis that was not scanned
_TIA_TAGS = {"X": 65450, "Y": 65451, "unit": 65452}  # FEI's TEM software has its own resolution tags


def read_calibration(file: TiffFile, image: TiffPageSeries) -> Calibration:
    """Each size is taken from the first dialect that the file has and that states one, and so is the interval."""
    page = image.keyframe
    if image.kind == "mmstack":
        # Its ImageJ header has a size of 1 where the camera is not calibrated.
        sources = [_from_micromanager(file, page)]
    else:
        sources = [
            _from_ome(pixels_of(file, image)),
            _from_lsm(file.lsm_metadata or {}),
            _from_aperio(page),
            _from_geotiff(file.geotiff_metadata or {}),
            _from_imagej(file.imagej_metadata or {}, page),
            _from_resolution(file, page),
        ]
    space = next((scales for scales in sources if "X" in Calibration.stated(scales).steps), {})
    time = next((scales["T"] for scales in sources if "T" in Calibration.stated(scales).steps), Scale(None))
    geotiff_tags = tuple(
        (tag.code, tag.dtype, tag.count, _ascii(tag.value), True) for tag in page.tags if tag.code in _GEOTIFF_TAGS
    )
    orientation = page.tags.valueof("Orientation")
    orientation = int(orientation) if orientation in range(1, 9) else 1
    return Calibration.stated(space | {"T": time}, geotiff_tags=geotiff_tags, tiff_orientation=orientation)


def itk_grid(file: TiffFile, image: TiffPageSeries) -> ItkGrid:
    """ITK takes every page for a slice, 1 mm apart. It follows dpi and the orientation, but few dialects."""
    page = image.keyframe
    n_pages = image.size // max(page.size, 1)
    shape = (page.imagewidth, page.imagelength, n_pages)[: 2 + (n_pages > 1)]
    sizes, to_mm = resolution(page), _MILLIMETRES.get(page.tags.valueof("ResolutionUnit"))
    grid = ItkGrid.along_axes(shape, [sizes[axis] * to_mm for axis in "XY"] if to_mm and len(sizes) == 2 else ())
    # ITK reads an LSM's voxel size only from a header of exactly this length, and leaves it in metres.
    if file.lsm_metadata and file.pages.first.tags["CZ_LSMINFO"].count == 512:
        grid = ItkGrid.along_axes(shape, [file.lsm_metadata[f"VoxelSize{axis}"] or 1 for axis in "XYZ"[: len(shape)]])
    orientation = page.tags.valueof("Orientation")
    down, across = (-1 if orientation in flipping else 1 for flipping in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return grid.turned(lambda plane: plane[::down, ::across])


def read_channel_names(file: TiffFile, image: TiffPageSeries) -> tuple[str, ...]:
    if image.kind == "mmstack":
        return tuple((file.micromanager_metadata or {})["Summary"].get("ChNames") or ())
    if image.kind == "lsm":
        return tuple((file.lsm_metadata or {}).get("ChannelColors", {}).get("ColorNames", ()))
    pixels = pixels_of(file, image)
    return () if pixels is None else tuple(channel.get("Name", "") for channel in pixels.iterfind("{*}Channel"))


def resolution(page: TiffPage, tags: dict[str, Any] | None = None) -> dict[str, float]:
    """The length of a pixel along Y and X, in whatever unit the resolution is per."""
    ratios = {axis: page.tags.valueof(tags[axis] if tags else f"{axis}Resolution", (0, 0)) for axis in "YX"}
    return {axis: length / pixels for axis, (pixels, length) in ratios.items() if pixels and length}


def _from_ome(pixels: ElementTree.Element | None) -> dict[str, Scale]:
    if pixels is None:
        return {}
    time = Scale(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
    return {"T": time} | {
        axis: Scale(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm")) for axis in "ZYX"
    }


def _from_micromanager(file: TiffFile, page: TiffPage) -> dict[str, Scale]:
    summary = (file.micromanager_metadata or {})["Summary"]
    plane = page.tags.valueof("MicroManagerMetadata") or {}
    side = Scale(plane.get("PixelSizeUm") or plane.get("PixelSize_um") or summary.get("PixelSize_um"), "µm")
    interval = None if summary.get("CustomIntervals_ms") else summary.get("Interval_ms") or summary.get("WaitInterval")
    return {"X": side, "Y": side, "Z": Scale(summary.get("z-step_um"), "µm"), "T": Scale(interval, "ms")}


def _from_lsm(lsm: dict[str, Any]) -> dict[str, Scale]:
    sizes = {axis: lsm.get(f"VoxelSize{axis}", 0) for axis in "ZYX"}
    scales = {axis: Scale.in_metres(size) for axis, size in sizes.items() if abs(size) > _PLACEHOLDER}
    return scales | {"T": Scale(lsm.get("TimeIntervall"), "s")}


def _from_aperio(page: TiffPage) -> dict[str, Scale]:
    stated = re.search(r"\|MPP = (\d*[.,]?\d+)", page.description) if page.is_svs else None
    return dict.fromkeys("YX", Scale(stated[1].replace(",", "."), "µm")) if stated else {}


def _from_imagej(imagej: dict[str, Any], page: TiffPage) -> dict[str, Scale]:
    def unit_of(key: str, default: str = "") -> str:
        return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), str(imagej.get(key, default)))

    scales = {"T": Scale(imagej.get("finterval"), unit_of("tunit", "s"))}
    # ImageJ turns any picture's dpi into a calibration in inches.
    if not imagej.keys() & {"unit", "spacing"} or unit_symbol(unit_of("unit")) == "inch":
        return scales
    # It leaves out a depth of 1.
    for axis, size in (resolution(page) | {"Z": imagej.get("spacing", 1.0)}).items():
        unit = unit_of(f"{axis.lower()}unit", unit_of("unit"))
        scales[axis] = Scale(size, unit, -imagej.get(f"{axis.lower()}origin", 0) * size)
    return scales


def _from_geotiff(geo: dict[str, Any]) -> dict[str, Scale]:
    if "ModelTransformation" in geo:
        (xx, xy, *_), (yx, yy, *_) = geo["ModelTransformation"][:2]
        width, height = math.hypot(xx, yx), math.hypot(xy, yy)
    else:
        width, height = geo.get("ModelPixelScale", (0, 0))[:2]
    if geo.get("GTModelTypeGeoKey") == 2:
        code = geo.get("GeogAngularUnitsGeoKey", 9102)
    else:
        code = geo.get("ProjLinearUnitsGeoKey", 0)
    return {"X": Scale(width, _GEOTIFF_UNITS.get(code)), "Y": Scale(height, _GEOTIFF_UNITS.get(code))}


def _ascii(value: Any) -> Any:
    """tifffile writes text only if it is ASCII, but takes any bytes."""
    return value.encode() if isinstance(value, str) else value


def _from_resolution(file: TiffFile, page: TiffPage) -> dict[str, Scale]:
    """These tags give the size of a print, unless they are metric and too fine for one, or a slide scanner's."""
    tags = _TIA_TAGS if page.tags.valueof(_TIA_TAGS["unit"]) == RESUNIT.CENTIMETER else None
    microns = _MICRONS.get(RESUNIT.CENTIMETER if tags else page.resolutionunit, 0)
    sizes = {axis: size * microns for axis, size in resolution(page, tags).items()}
    return {axis: Scale(size, "µm") for axis, size in sizes.items() if size <= _FINEST_PRINT or file.is_qpi}
