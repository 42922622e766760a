"""NIfTI in and out. Arrays keep the file's axis order, X first, so that its affine applies to them."""

import gzip
import math
from pathlib import Path
from typing import Any, cast

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from napari_mmseg.files.calibration import LENGTHS, TIMES, Calibration, in_one_unit, unit_symbol
from napari_mmseg.files.pieces import planes
from napari_mmseg.files.stored import (
    MAX_DEFLATE_RATIO,
    UNKNOWN,
    Refusal,
    Stored,
    check_claim,
    check_piece,
    decoding,
    is_small,
    lazy_array,
    pick_series,
)

_UNITS = {"m": "meter", "mm": "mm", "µm": "micron"}
_PLACEMENT = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units", "toffset"),
)
_MAX_NIFTI1_SIDE = 32767


def read_stored(path: Path, series: int | None, keep_indices: bool = False) -> Stored:
    pick_series(1, series)
    image = nibabel.load(path.resolve(), mmap=False)
    if not isinstance(image, nibabel.Nifti1Image):
        raise Refusal("The file holds no volume.")
    header, proxy, shape = image.header, cast(Any, image.dataobj), tuple(map(int, image.shape))
    n_bytes, is_packed = math.prod(shape) * proxy.dtype.itemsize, path.suffix.lower() == ".gz"
    check_claim(shape, proxy.offset + n_bytes, path.stat().st_size * (MAX_DEFLATE_RATIO if is_packed else 1))
    axes = "XYZTC".ljust(len(shape), UNKNOWN)[: len(shape)]
    space, time = header.get_xyzt_units()
    zooms = {letter: float(str(zoom)) for letter, zoom in zip(axes, header.get_zooms(), strict=True)}
    steps, unit = in_one_unit({letter: (zooms.get(letter), space) for letter in "XYZ"})
    steps |= {"T": zooms["T"]} if zooms.get("T") else {}
    calibration = Calibration("", steps, unit, unit_symbol(time), nifti_header=header)
    if proxy.dtype.names:
        check_piece(n_bytes)
        colours = structured_to_unstructured(np.asarray(proxy))
        return Stored(colours, axes + "S", calibration, "rgb", alpha=3 if colours.shape[-1] == 4 else None)
    scaled = _ScaledVolume(proxy)
    if is_packed:
        # For every piece, gzip would start again from the first byte.
        check_piece(math.prod(shape) * scaled.dtype.itemsize, "Unpack it to .nii with gunzip")
    if is_packed or is_small(shape, scaled.dtype):
        return Stored(scaled[...], axes, calibration)
    return Stored(lazy_array(scaled, axes, [*shape[:2], *(1 for _ in shape[2:])]), axes, calibration)


class _ScaledVolume:
    """nibabel's proxy states the dtype on disk, but returns values with the slope and intercept applied."""

    def __init__(self, proxy: Any) -> None:
        self.proxy, self.shape, self.ndim = proxy, proxy.shape, proxy.ndim
        is_scaled = (proxy.slope, proxy.inter) != (1, 0)
        self.dtype = np.promote_types(proxy.dtype, np.float32) if is_scaled else proxy.dtype.newbyteorder("=")

    @decoding()
    def __getitem__(self, region: Any) -> np.ndarray:
        return np.asarray(self.proxy[region], self.dtype)


def write_labels(path: Path, labels: Any, calibration: Calibration) -> None:
    """Plane by plane, so that the labels need not fit in memory."""
    order = "XYZ" if calibration.nifti_header is None else calibration.spatial_axes
    if "T" in calibration.axes:
        order += "".join(letter for letter in "XYZT" if letter not in order)
    volume = calibration.arranged(labels, order)
    header = _header(volume, order, calibration)
    with path.open("wb") as raw, gzip.GzipFile("", "wb", 1, raw, 0) if path.suffix.lower() == ".gz" else raw as file:
        header.write_to(file)
        file.write(bytes(header.get_data_offset() - file.tell()))
        for plane in planes(volume.T):
            file.write(plane.astype(header.get_data_dtype()).tobytes())


def _header(volume: Any, order: str, calibration: Calibration) -> Any:
    source = calibration.nifti_header
    is_wide = max(volume.shape) > _MAX_NIFTI1_SIDE or isinstance(source, nibabel.Nifti2Header)
    header = nibabel.Nifti2Header() if is_wide else nibabel.Nifti1Header()
    header.set_data_shape(volume.shape)
    header.set_data_dtype(volume.dtype)
    header.set_data_offset(header.single_vox_offset)
    header.set_intent("label")
    if source is not None:
        for name in _PLACEMENT:
            header[name] = source[name]
        return header
    unit, factor = calibration.unit, 1.0
    if unit in LENGTHS and unit not in _UNITS:
        unit, factor = "mm", LENGTHS[unit][0] / LENGTHS["mm"][0]
    affine = np.diag([*(calibration.steps.get(letter, 1.0) * factor for letter in "XYZ"), 1.0])
    affine[:3, 3] = [calibration.origin.get(letter, 0.0) * factor for letter in "XYZ"]
    header.set_sform(affine, "aligned")
    header.set_qform(affine, "aligned")
    time = calibration.time_unit if "T" in order and calibration.time_unit in ("s", "ms", "µs") else None
    header["pixdim"][4] = calibration.steps.get("T", 1.0)
    header.set_xyzt_units(_UNITS.get(unit or ""), TIMES[time][1] if time else None)
    return header
