"""The XML header of an OME-TIFF."""

from pathlib import Path
from xml.etree import ElementTree

from tifffile import TiffFile, TiffPageSeries


def header(file: TiffFile) -> ElementTree.Element:
    """Empty where there is none, or where it is broken: tifffile then reads the pages as those of a plain TIFF."""
    try:
        return ElementTree.fromstring(file.ome_metadata or "")
    except ElementTree.ParseError:
        return ElementTree.Element("OME")


def header_file(file: TiffFile, path: Path) -> Path | None:
    """The other file of the set that has this one's header, if it is there."""
    link = header(file).find("{*}BinaryOnly")
    other = None if link is None else path.resolve().parent / link.get("MetadataFile", "")
    return other if other is not None and other.is_file() else None


def pixels_of(file: TiffFile, image: TiffPageSeries) -> ElementTree.Element | None:
    """The series' own entry. tifffile leaves out the entries whose planes it cannot find, so numbers need not agree."""
    if image.kind != "ome":
        return None

    def form(series: TiffPageSeries) -> tuple[str, int, int]:
        return series.name, series.keyframe.imagewidth, series.keyframe.imagelength

    name, width, height = form(image)
    entries = [
        pixels
        for entry in header(file).iterfind("{*}Image")
        for pixels in entry.iterfind("{*}Pixels[{*}TiffData]")
        if (entry.get("Name") or name, int(pixels.get("SizeX", 0)), int(pixels.get("SizeY", 0)))
        == (name, width, height)
    ]
    alike = [series for series in file.series if form(series) == form(image)]
    if len(entries) != len(alike):
        return None
    return next(pixels for pixels, series in zip(entries, alike, strict=True) if series is image)
