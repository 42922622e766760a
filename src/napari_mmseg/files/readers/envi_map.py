"""ENVI's `map info`, as a pixel size and as the GeoTIFF tags that put labels on the same map."""

import math
from typing import Any

from napari_mmseg.files.calibration import Calibration, Scale

_PIXEL_SCALE, _TIE_POINT, _TRANSFORMATION, _KEYS = 33550, 33922, 34264, 34735  # GeoTIFF's tags
_MODEL, _RASTER, _GEOGRAPHIC_CRS, _PROJECTED_CRS, _LINEAR_UNIT = 1024, 1025, 2048, 3072, 3076  # and its keys
_PROJECTED, _GEOGRAPHIC, _PIXEL_IS_AREA = 1, 2, 1
# EPSG's codes. For each datum: latitude and longitude, then what the number of a northern UTM zone is added to.
_DATUMS = {"wgs-84": (4326, 32600), "north america 1983": (4269, 26900), "north america 1927": (4267, 26700)}
_WGS_84_SOUTH = 32700
_UNIT_CODES = {"m": 9001, "ft": 9002, "km": 9036}


def map_calibration(info: list[str]) -> Calibration:
    """`info` has the projection, a pixel, its place, the pixel size, and then what the projection needs."""
    fields = [field.lower() for field in info if "=" not in field]
    named = {name.strip().lower(): value.strip().lower() for name, _, value in (f.partition("=") for f in info)}
    is_geographic = fields[0].startswith("geographic")
    usual = None if fields[0] == "arbitrary" else "degrees" if is_geographic else "meters"
    unit = named.get("units", usual)
    unit = "degree" if unit == "degrees" else unit
    column, row, east, north, width, height = map(float, fields[1:7])
    scales = {"X": Scale(width, unit), "Y": Scale(height, unit)}
    angle = math.radians(float(named.get("rotation", 0)))
    across = width * math.cos(angle), width * math.sin(angle)
    down = height * math.sin(angle), -height * math.cos(angle)
    if abs(angle) == math.pi:  # GDAL writes this for a map whose first row is its southern edge.
        across, down = (width, 0), (0, height)
    # ENVI counts from 1 at the outer corner of the first pixel.
    corner = [at - (column - 1) * a - (row - 1) * d for at, a, d in zip((east, north), across, down, strict=True)]
    tags: dict[int, tuple[Any, ...]] = {_PIXEL_SCALE: (width, height, 0), _TIE_POINT: (0, 0, 0, *corner, 0)}
    if angle:
        rows = [(across[axis], down[axis], 0, corner[axis]) for axis in (0, 1)]
        tags = {_TRANSFORMATION: (*rows[0], *rows[1], 0, 0, 0, 0, 0, 0, 0, 1)}
    tags[_KEYS] = _geo_keys(fields, is_geographic, Calibration.stated(scales).unit)
    geotiff_tags = tuple((code, "H" if code == _KEYS else "d", len(v), v, True) for code, v in tags.items())
    return Calibration.stated(scales, geotiff_tags=geotiff_tags)


def _geo_keys(fields: list[str], is_geographic: bool, unit: str | None) -> tuple[int, ...]:
    """Name the coordinate system where it is a common one. For any other, the labels have only the coordinates."""
    keys = {_MODEL: _GEOGRAPHIC if is_geographic else _PROJECTED, _RASTER: _PIXEL_IS_AREA}
    datum = next((name for name in fields if name in _DATUMS), None)
    if datum and is_geographic:
        keys[_GEOGRAPHIC_CRS] = _DATUMS[datum][0]
    elif datum and fields[0] == "utm" and unit == "m" and ("south" not in fields or datum == "wgs-84"):
        keys[_PROJECTED_CRS] = (_WGS_84_SOUTH if "south" in fields else _DATUMS[datum][1]) + int(fields[7])
    if unit in _UNIT_CODES:
        keys[_LINEAR_UNIT] = _UNIT_CODES[unit]
    return 1, 1, 0, len(keys), *(number for key, value in keys.items() for number in (key, 0, 1, value))
