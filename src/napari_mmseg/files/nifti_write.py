"""NIfTI out."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.files.calibration import LENGTHS, TIMES, Calibration, conversion
from napari_mmseg.files.nifti_note import Note
from napari_mmseg.files.pieces import Report, planes, slab_bytes
from napari_mmseg.files.place import ItkGrid, in_other_unit, steps_of

_SECONDS = {"min": 60, "h": 3600}  # NIfTI has no longer unit than the second
_UNITS = {"m": "meter", "mm": "mm", "µm": "micron"}
_PLACEMENT = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units", "toffset"),
)
_MAX_NIFTI1_SIDE = 32767


def write_labels(path: Path, labels: Any, calibration: Calibration, report: Report) -> None:
    order = _order(calibration, "T" * ("T" in calibration.axes))
    _write(path, calibration.arranged(labels, order), order, calibration, "label", report)


def write_channels(path: Path, maps: Any, calibration: Calibration, report: Report) -> None:
    """Write (channels, *shape) values. The channels are the fourth axis, as FSL and SPM have it, unless time is."""
    order = _order(calibration, "T" * ("T" in calibration.axes) + "C" * (len(maps) > 1))
    volume = calibration.with_channels_first().arranged(maps, order)
    _write(path, volume, order, calibration, "vector" if len(order) == 5 else "none", report)


def _order(calibration: Calibration, further: str) -> str:
    """Return the axes of the file. Any further ones come after all three of space."""
    grid = calibration.itk_grid
    is_flat = grid is not None and len(grid.shape) == 2 and "Z" not in calibration.axes
    order = calibration.spatial_axes if calibration.nifti_header is not None else "XY" if is_flat else "XYZ"
    return order + "".join(letter for letter in "XYZ" if further and letter not in order) + further


def _write(path: Path, volume: Any, order: str, calibration: Calibration, intent: str, report: Report) -> None:
    """Write plane by plane, or row by row if the planes are large, so that the volume need not fit in memory."""
    header = _header(volume, order, calibration)
    header.set_intent(intent)
    ndim = 1 if volume.shape[0] * volume.shape[1] * volume.dtype.itemsize > slab_bytes() else 2
    with path.open("wb") as raw, gzip.GzipFile("", "wb", 1, raw, 0) if path.suffix.lower() == ".gz" else raw as file:
        header.write_to(file)
        file.write(bytes(header.get_data_offset() - file.tell()))
        for plane in planes(volume.T, report, ndim):
            file.write(plane.astype(header.get_data_dtype()).tobytes())


def _header(volume: Any, order: str, calibration: Calibration) -> Any:
    import nibabel

    source = calibration.nifti_header
    is_wide = max(volume.shape) > _MAX_NIFTI1_SIDE or isinstance(source, nibabel.Nifti2Header)
    header = nibabel.Nifti2Header() if is_wide else nibabel.Nifti1Header()
    header.set_data_shape(volume.shape)
    header.set_data_dtype(volume.dtype)
    header.set_data_offset(header.single_vox_offset)
    if source is not None:
        for name in _PLACEMENT:
            header[name] = source[name]
        header["xyzt_units"] &= 0x3F  # other programs trip over the spare bits
        return header
    header["descrip"] = bytes(Note.of(calibration))
    unit = _place(header, calibration, _grid_for(volume.shape, calibration))
    time, interval = calibration.time_unit if "T" in order else None, calibration.steps.get("T", 1.0)
    if time in _SECONDS:
        time, interval = "s", interval * _SECONDS[time]
    header["pixdim"][4] = interval
    header.set_xyzt_units(_UNITS.get(unit or ""), TIMES[time][1] if time in TIMES else None)
    return header


def _grid_for(shape: tuple[int, ...], calibration: Calibration) -> ItkGrid | None:
    """Return ITK's grid if it has these pixels. ITK takes the pages of a TIFF for slices, also if they are frames."""
    grid = calibration.itk_grid
    return grid if grid is not None and (*grid.shape, 1)[:3] == (*shape, 1)[:3] else None


def _place(header: Any, calibration: Calibration, grid: ItkGrid | None) -> str | None:
    """Set both forms of the affine, and return their unit if the header can state one for both.

    The sform is the image's true place, and is what nibabel, FSL and this package read. The qform and pixdim are where
    ITK puts the image's file. ITK reads those unless the sform is marked as a scanner's.
    """
    world, own = calibration.to_world, calibration.unit if calibration.spacing else None
    unit = own if own in _UNITS else "mm" if own in LENGTHS else None
    if grid is not None and unit is not None:
        axes = ["XYZ".index(letter) for letter in calibration.spatial_axes]
        true_steps = steps_of(in_other_unit(world, conversion(own, "mm") or 1))
        unit = unit if np.allclose(true_steps[axes], steps_of(grid.affine)[axes], 1e-4, 0) else None
    world = in_other_unit(world, conversion(own, unit) or 1)
    header.set_sform(world, "aligned")
    header.set_qform(world if grid is None else in_other_unit(grid.affine, conversion("mm", unit) or 1), "aligned")
    return unit
