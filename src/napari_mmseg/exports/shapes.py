"""Objects as GeoJSON for QuPath, and as a ROI set for Fiji."""

import json
import math
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from PIL import ImageColor

from napari_mmseg.core.state import Progress, Steps
from napari_mmseg.exports.groups import OBJECT_COLOUR, Group, Plane
from napari_mmseg.exports.polygons import Polygon, polygons_of
from napari_mmseg.files.atomic import atomic_path
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.write import ending_of
from napari_mmseg.methods.base import outcome

_SHAPES_PER_REPORT = 500
_LARGEST_ROI_COORDINATE = 60535  # ImageJ keeps a ROI's bounds in 16 bits, from -5000.
_MOVE, _LINE, _CLOSE = 0, 1, 4  # the commands of a Java path, in which ImageJ keeps a composite ROI

Table = Mapping[str, Any]
Axes = str | Calibration | None


class _Shape(NamedTuple):
    group: Group
    plane: Plane
    number: int
    polygons: list[Polygon]


def write_geojson(
    path: str | PathLike[str], objects: Any, table: Table | None = None, axes: Axes = None, name: str = "objects"
) -> None:
    """Write objects as GeoJSON that QuPath imports as detections. A file that is there is replaced atomically.

    The outlines run along the edges of the pixels, and keep holes and separate parts. An object in a volume gets one
    outline for each slice.

    Parameters
    ----------
    path : str or path-like
        The file to write, ending in .geojson or .json.
    objects : array of int
        A label image. It may be a dask or Zarr array.
    table : dict of str to list, optional
        The objects' measurements, as from `object_table`. Only the objects that have a row are then written.
    axes : str or Calibration, optional
        A letter of TZYX for each axis, which is needed unless the image is a plane. Give `ImageFile.calibration` if
        you have it: it has the letters, and also says whether the other program reverses the rows, as for an MRC.
    name : str
        The class that QuPath gives the objects.

    Raises
    ------
    ValueError
        If the ending is unknown, `objects` does not hold integers, or `axes` does not fit it.

    Examples
    --------
    >>> write_geojson("cells.geojson", objects, object_table(result, objects))
    """
    outcome(geojson_steps(path, *_checked(objects, table, axes, name)))


def write_rois(path: str | PathLike[str], objects: Any, axes: Axes = None, name: str = "objects") -> None:
    """Write objects as a ROI set for Fiji's ROI Manager. A file that is there is replaced atomically.

    An object with holes or several parts is a composite ROI. An object in a volume gets one ROI for each slice.

    Parameters
    ----------
    path : str or path-like
        The file to write, ending in .zip.
    objects : array of int
        A label image. It may be a dask or Zarr array.
    axes : str or Calibration, optional
        A letter of TZYX for each axis, which is needed unless the image is a plane. Give `ImageFile.calibration` if
        you have it: it has the letters, and also says whether the other program reverses the rows, as for an MRC.
    name : str
        What the ROIs' names start with. The object's number follows.

    Raises
    ------
    ValueError
        As for `write_geojson`, and if the image is more than 60,535 pixels wide or high.

    Examples
    --------
    >>> write_rois("cells.rois.zip", objects)
    """
    outcome(roi_steps(path, *_checked(objects, None, axes, name)))


def geojson_steps(path: str | PathLike[str], groups: Sequence[Group], calibration: Calibration) -> Steps[None]:
    ending_of(path, (".geojson", ".json"))
    with atomic_path(path) as temporary, temporary.open("w", encoding="ascii", newline="\n") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        separator = "\n"
        for shape in _shapes(groups, calibration):
            if isinstance(shape, Progress):
                yield shape
            else:
                file.write(separator + json.dumps(_feature(shape), separators=(",", ":"), allow_nan=False))
                separator = ",\n"
        file.write("\n]}\n")


def roi_steps(path: str | PathLike[str], groups: Sequence[Group], calibration: Calibration) -> Steps[None]:
    ending_of(path, (".zip",))
    axes = calibration.axes
    check_roi_size(groups[0].objects.shape, axes)
    # The ROI Manager names a ROI after its entry, which must be unique and a plain file name.
    titles = [re.sub(r"[^\w ]|^ ", "_", group.name)[:60] for group in groups]
    titles = [f"{title} ({n})" if titles.count(title) > 1 else title for n, title in enumerate(titles, 1)]
    stacked = [
        letter for letter, size in zip(axes, groups[0].objects.shape, strict=True) if letter in "TZ" and size > 1
    ]
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for shape in _shapes(groups, calibration):
            if isinstance(shape, Progress):
                yield shape
                continue
            places = {"T": shape.plane.t + 1, "Z": shape.plane.z + 1}
            name = f"{titles[groups.index(shape.group)]} {shape.number}"
            name += "".join(f" {letter.lower()}{places[letter]}" for letter in stacked)
            # An entry without a time stamp keeps the file the same from run to run.
            archive.writestr(zipfile.ZipInfo(f"{name}.roi"), _roi(shape, name, bool(stacked)), zipfile.ZIP_DEFLATED)


def check_roi_size(shape: tuple[int, ...], axes: str) -> None:
    if max(shape[axes.index(letter)] for letter in "YX") > _LARGEST_ROI_COORDINATE:
        raise ValueError(f"Fiji's ROIs reach no further than {_LARGEST_ROI_COORDINATE:,} pixels. Export GeoJSON.")


def _checked(objects: Any, table: Table | None, given: Axes, name: str) -> tuple[list[Group], Calibration]:
    calibration = given if isinstance(given, Calibration) else Calibration((given or "YX").upper())
    objects, axes = objects if hasattr(objects, "dtype") else np.asarray(objects), calibration.axes
    if objects.dtype.kind not in "biu":
        raise ValueError(f"The objects must be numbered with integers, not with {objects.dtype}.")
    if not (len(objects.shape) == len(axes) == len(set(axes)) and set("YX") <= set(axes) <= set("TZYX")):
        raise ValueError(f"The axes {axes} do not fit the shape {objects.shape}. Give axes, such as ZYX or TYX.")
    return [Group(name, OBJECT_COLOUR, objects, table)], calibration


def _shapes(groups: Sequence[Group], calibration: Calibration) -> Iterator[_Shape | Progress]:
    work = [(group, plane) for group in groups for plane in Plane.all_of(calibration.axes, group.objects.shape)]
    for done, (group, plane) in enumerate(work):
        for count, (number, polygons) in enumerate(polygons_of(group, plane)):
            if count % _SHAPES_PER_REPORT == 0:
                yield Progress("writing the outlines", done / len(work))
            if calibration.is_bottom_up:  # A mirrored ring is also reversed, so that it keeps its sense of rotation.
                height = plane.shape_in(group.objects)[0]
                polygons = [[ring[::-1] * (1, -1) + (0, height) for ring in polygon] for polygon in polygons]
            yield _Shape(group, plane, number, polygons)


def _feature(shape: _Shape) -> dict[str, Any]:
    group, plane = shape.group, shape.plane
    parts = [[[*ring.tolist(), ring[0].tolist()] for ring in polygon] for polygon in shape.polygons]
    geometry: dict[str, Any] = {"type": "MultiPolygon", "coordinates": parts}
    if len(parts) == 1:
        geometry = {"type": "Polygon", "coordinates": parts[0]}
    if plane.z or plane.t:
        geometry["plane"] = {"c": -1, "z": plane.z, "t": plane.t}
    rows, table = group.rows_in(plane), group.table or {}
    values = {heading: column[rows[shape.number]] for heading, column in table.items()} if rows else {}
    numbers = {heading: float(value) for heading, value in values.items() if not isinstance(value, str | None)}
    properties = {
        "objectType": "detection",
        "name": str(shape.number),
        "classification": {"name": group.name, "color": ImageColor.getrgb(group.colour)[:3]},
        "measurements": {heading: value for heading, value in numbers.items() if math.isfinite(value)},
    }
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _roi(shape: _Shape, name: str, is_in_stack: bool) -> bytes:
    from roifile import ROI_TYPE, ImagejRoi

    rings = [ring for polygon in shape.polygons for ring in polygon]
    corners = np.concatenate(rings)
    roi = ImagejRoi(name=name, stroke_color=bytes([255, *ImageColor.getrgb(shape.group.colour)[:3]]))
    (roi.left, roi.top), (roi.right, roi.bottom) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
    if is_in_stack:
        roi.z_position, roi.t_position = shape.plane.z + 1, shape.plane.t + 1
    offsets = corners - corners.min(axis=0)
    if len(rings) == 1 and offsets.max() < 2**15 and len(offsets) < 2**15:
        roi.roitype, roi.n_coordinates, roi.integer_coordinates = ROI_TYPE.TRACED, len(offsets), offsets
    else:
        paths = (np.append(np.column_stack([[_MOVE] + [_LINE] * (len(ring) - 1), ring]), _CLOSE) for ring in rings)
        roi.multi_coordinates = np.concatenate(list(paths)).astype(np.float32)
        roi.roitype, roi.shape_roi_size = ROI_TYPE.RECT, len(roi.multi_coordinates)
    return roi.tobytes()
