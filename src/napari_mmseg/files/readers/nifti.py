"""NIfTI. Arrays keep the file's axis order, X first, unless the file is our result of an image in another order."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from napari_mmseg.files.calibration import Calibration, Scale, conversion
from napari_mmseg.files.nifti_note import Note
from napari_mmseg.files.place import LPS, ItkGrid, in_other_unit, steps_of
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

# Bits 0 to 2 of xyzt_units, and bits 3 to 5. The others are spare.
_SPACE_BITS, _SPACE_UNITS = 0x07, {1: "m", 2: "mm", 3: "µm"}
_TIME_BITS, _TIME_UNITS = 0x38, {8: "s", 16: "ms", 24: "µs"}


def read_stored(path: Path, series: int | None) -> Stored:
    pick_series(1, series)
    image = nibabel.load(path.resolve(), mmap=False)
    if not isinstance(image, nibabel.Nifti1Image):
        raise Refusal("The file holds no volume.")
    header, proxy, shape = image.header, cast(Any, image.dataobj), tuple(map(int, image.shape))
    n_bytes, is_packed = math.prod(shape) * proxy.dtype.itemsize, path.suffix.lower() == ".gz"
    check_claim(shape, proxy.offset + n_bytes, path.stat().st_size * (MAX_DEFLATE_RATIO if is_packed else 1))
    axes = "XYZTC".ljust(len(shape), UNKNOWN)[: len(shape)]
    calibration = _calibration(header)
    if proxy.dtype.names:
        check_piece(n_bytes)
        colours = structured_to_unstructured(np.asarray(proxy))
        return Stored(colours, axes + "S", calibration, "rgb", alpha=3 if colours.shape[-1] == 4 else None)
    scaled = _ScaledVolume(proxy)
    if is_packed:
        # For every piece, gzip would start again from the first byte.
        check_piece(math.prod(shape) * scaled.dtype.itemsize, "Unpack it to .nii with gunzip")
    pieces = [*shape[:2], *(1 for _ in shape[2:])]
    data = scaled[...] if is_packed or is_small(shape, scaled.dtype) else lazy_array(scaled, axes, pieces)
    stored = Stored(data, axes, calibration, is_labels=header.get_intent()[0] == "label")
    note = Note.parsed(header["descrip"].item()) if header["sform_code"] and len(shape) <= 5 else None
    return stored if note is None else _as_its_image(stored, note)


def _as_its_image(stored: Stored, note: Note) -> Stored:
    """Return a result with the axes and the calibration of the image that it was made from."""
    axes = stored.axes.replace("T", "C") if "T" not in note.order and stored.data.ndim == 4 else stored.axes
    further = [letter for letter in "TZ" if letter not in note.order]
    order = [
        letter for letter in dict.fromkeys([*further, *note.order[:-2], "C", *note.order, *axes]) if letter in axes
    ]
    stated = stored.calibration
    world = in_other_unit(stated.to_world, conversion(stated.unit, note.unit) or 1)
    # The slices of a tilted scan are as far apart as they are along their normal, which is the diagonal of R.
    steps = np.abs(np.linalg.qr(world[:3, :3]).R.diagonal())
    origin = np.zeros(3) if note.has_world else world[:3, 3] * LPS
    scales = {
        letter: Scale(float(f"{step:.7g}"), note.unit, float(f"{at:.7g}"))
        for letter, step, at in zip("XYZ", steps, origin, strict=True)
        if note.has_size and letter in note.order
    }
    scales |= {letter: scale for letter, scale in stated.scales.items() if letter == "T"}
    calibration = Calibration.stated(scales, affine=world if note.has_world else None, itk_grid=stated.itk_grid)
    data = stored.data.transpose([axes.index(letter) for letter in order])
    return replace(stored, data=data, axes="".join(order), calibration=calibration)


def _calibration(header: Any) -> Calibration:
    """Where there is an sform, it places the voxels, whatever pixdim says."""
    steps = header["pixdim"][1:5].copy()
    if header["sform_code"]:
        steps[:3] = steps_of(header.get_sform())
    code = int(header["xyzt_units"])
    units = [_SPACE_UNITS.get(code & _SPACE_BITS)] * 3 + [_TIME_UNITS.get(code & _TIME_BITS)]
    # Through text, so that a float32 0.1 stays 0.1.
    scales = {letter: Scale(float(str(step)), unit) for letter, step, unit in zip("XYZT", steps, units, strict=True)}
    affine = header.get_best_affine() if header["sform_code"] or header["qform_code"] else None
    in_itk = header.get_qform() if header["qform_code"] and Note.parsed(header["descrip"].item()) else affine
    shape, to_mm = header.get_data_shape()[:3], conversion(units[0], "mm") or 1
    grid = None if in_itk is None else ItkGrid(shape, in_other_unit(in_itk, to_mm))
    return Calibration.stated(scales, affine=affine, nifti_header=header, itk_grid=grid)


class _ScaledVolume:
    """nibabel's proxy states the dtype on disk, but returns values with the slope and intercept applied."""

    def __init__(self, proxy: Any) -> None:
        self.proxy, self.shape, self.ndim = proxy, proxy.shape, proxy.ndim
        is_scaled = (proxy.slope, proxy.inter) != (1, 0)
        self.dtype = np.promote_types(proxy.dtype, np.float32) if is_scaled else proxy.dtype.newbyteorder("=")

    @decoding()
    def __getitem__(self, region: Any) -> np.ndarray:
        return np.asarray(self.proxy[region], self.dtype)
