"""What the makers of electron microscopes add to a picture: its pixel size, and where the data bar begins."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import RESUNIT, TiffFile, TiffPage

from napari_mmseg.files.calibration import Calibration, Scale, conversion, unit_symbol
from napari_mmseg.files.readers.tiff_sizes import resolution
from napari_mmseg.files.stored import Stored

_FEI_XML_TAG = 34683
_ZEISS_COLUMNS = 1024  # its plain pixel size is that of a picture this wide
_MICRONS: dict[int, float] = {RESUNIT.INCH: 25400, RESUNIT.CENTIMETER: 10000}
_MAX_NOTES = 2**16  # bytes


@dataclass(frozen=True)
class Scan:
    width: Scale
    height: Scale
    rows: int | None = None  # of the picture above the data bar

    def applied_to(self, stored: Stored) -> Stored:
        old = stored.calibration
        scales = old.scales | {"X": self.width, "Y": self.height}
        stored = replace(stored, calibration=Calibration.stated(scales, tiff_orientation=old.tiff_orientation))
        sizes = [(letter, size) for letter, size in zip(stored.axes, stored.data.shape, strict=True) if letter != "S"]
        n_rows = dict(sizes).get("Y", 0)
        if not 0 < (self.rows or 0) < n_rows:
            return stored
        above = (np.arange(n_rows) < self.rows).reshape([-1 if letter == "Y" else 1 for letter, _ in sizes])
        valid = np.broadcast_to(above, [size for _, size in sizes])
        return replace(stored, valid=valid if stored.valid is None else valid & stored.valid)


def from_tiff(path: Path, file: TiffFile, page: TiffPage) -> Scan | None:
    width, height = page.imagewidth, page.imagelength
    return (
        _from_fei(file.fei_metadata or {}, width)
        or _from_fei_xml(_xml(page.tags.valueof(_FEI_XML_TAG)), height)
        or _from_zeiss(file.sem_metadata or {}, width)
        or _from_item(file.sis_metadata or {})
        or _from_sightx(page)
        or from_jeol_notes(path, width, _print_size(page))
    )


def jeol_notes(path: Path) -> list[Path]:
    """The text file that a JEOL SEM writes beside the picture, if there is one."""
    for notes in (path.with_suffix(".txt"), path.with_suffix(".TXT")):
        if notes.is_file() and notes.stat().st_size < _MAX_NOTES and b"$CM_FULL_SIZE" in notes.read_bytes():
            return [notes]
    return []


def from_jeol_notes(path: Path, width: int, print_size: float = 0) -> Scan | None:
    """The scale bar's length is rounded to whole pixels. The print size in µm is exact, if it agrees with that."""
    text = "".join(notes.read_text("latin-1") for notes in jeol_notes(path))
    notes = {key: value.strip() for key, value in re.findall(r"^\$+(\w+) (.*)$", text, re.MULTILINE)}
    columns, rows = map(int, notes.get("CM_FULL_SIZE", "0 0").split())
    if columns != width:
        return None
    bar = float(notes.get("SM_MICRON_BAR") or 0)
    marker = re.fullmatch(r"([\d.]+) *(\D+)", notes.get("SM_MICRON_MARKER", ""))
    microns = float(marker[1]) * (conversion(unit_symbol(marker[2]), "µm") or 0) if marker else 0
    size = microns / bar if bar else 0
    exact = print_size / float(notes.get("CM_MAG") or "inf")
    side = Scale(exact if abs(exact * bar - microns) < size else size, "µm")
    return Scan(side, side, rows)


def _from_fei(fei: dict[str, Any], width: int) -> Scan | None:
    """A picture of another width than the scan has been resized or cropped since."""
    image, scan = fei.get("Image", {}), fei.get("Scan", {})
    if image.get("ResolutionX", width) != width or not (image or scan):
        return None
    # The navigation camera gives its field of view alone.
    across = float(fei.get("IRBeam", {}).get("HFW") or 0) / width
    pixel_width, pixel_height = (Scale.in_metres(scan.get(key, across)) for key in ("PixelWidth", "PixelHeight"))
    return Scan(pixel_width, pixel_height, image.get("ResolutionY"))


def _from_fei_xml(root: ElementTree.Element, height: int) -> Scan | None:
    """Of Velox and AutoScript, or of a Phenom. A diffraction pattern's unit is no length."""
    for names in (("BinaryResult/PixelSize/X", "BinaryResult/PixelSize/Y"), ("pixelWidth", "pixelHeight")):
        if sides := [side for side in map(root.find, names) if side is not None]:
            scales = [
                Scale(float(side.text or 0) * (conversion(unit_symbol(side.get("unit")), "µm") or 0), "µm")
                for side in sides
            ]
            return Scan(scales[0], scales[-1], height - int(root.findtext("databarHeight") or 0))
    return None


def _from_zeiss(sem: dict[str, Any], width: int) -> Scan | None:
    """Old versions have the size only as the fourth of the numbers that open the tag. None places the data bar."""
    if not sem:
        return None
    side = Scale.in_metres(sem[""][3] * _ZEISS_COLUMNS / width if len(sem[""]) > 3 else None)
    for key, factor in (("ap_pixel_size", _ZEISS_COLUMNS / width), ("ap_image_pixel_size", 1)):
        if len(stated := sem.get(key, ())) == 3 and (microns := conversion(unit_symbol(stated[2]), "µm")):
            side = Scale(stated[1] * factor * microns, "µm")
    return Scan(side, side)


def _from_item(sis: dict[str, Any]) -> Scan | None:
    """Of the Olympus SIS cameras on the TEMs of all three makers. Without a calibration they state a size of 1."""
    sides = [sis.get(key, 1) for key in ("pixelsizex", "pixelsizey")]
    return None if 1 in sides else Scan(Scale.in_metres(sides[0]), Scale.in_metres(sides[1]))


def _from_sightx(page: TiffPage) -> Scan | None:
    """A JEOL TEM gives its camera's pixel as the resolution. Only a TEM image has that over the magnification."""
    root = _xml(page.description if page.tags.valueof("Make") == "JEOL Ltd." else "")
    if root.tag != "TemReporter":
        return None
    eos, mode, magnification = (
        (root.findtext(name) or "").strip()
        for name in ("Eos/EosMode", "ImageFormingSystem/ModeString", "ImageFormingSystem/SelectorValue")
    )
    side = Scale(_print_size(page) / float(magnification) if (eos, mode) == ("eosTEM", "MAG") else None, "µm")
    return Scan(side, side)


def _print_size(page: TiffPage) -> float:
    return resolution(page).get("X", 0) * _MICRONS.get(page.resolutionunit, 0)


def _xml(text: Any) -> ElementTree.Element:
    """Empty if the text is no XML, since other programs use these tags too."""
    text = text.decode("utf-8", "replace") if isinstance(text, bytes) else str(text)
    try:
        return ElementTree.fromstring(re.sub(r"[\x00-\x08]", "", text).strip())
    except ElementTree.ParseError:
        return ElementTree.Element("none")
