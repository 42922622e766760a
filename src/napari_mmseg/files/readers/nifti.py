"""NIfTI. Arrays keep the file's axis order, X first, so that its affine applies to them."""

import math
from pathlib import Path
from typing import Any, cast

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from napari_mmseg.files.calibration import Calibration, Scale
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
    return Stored(data, axes, calibration, is_labels=header.get_intent()[0] == "label")


def _calibration(header: Any) -> Calibration:
    """Where there is an sform, it places the voxels, whatever pixdim says."""
    steps = header["pixdim"][1:5].copy()
    if header["sform_code"]:
        steps[:3] = np.linalg.norm(header.get_sform()[:3, :3], axis=0)
    code = int(header["xyzt_units"])
    units = [_SPACE_UNITS.get(code & _SPACE_BITS)] * 3 + [_TIME_UNITS.get(code & _TIME_BITS)]
    # Through text, so that a float32 0.1 stays 0.1.
    scales = {letter: Scale(float(str(step)), unit) for letter, step, unit in zip("XYZT", steps, units, strict=True)}
    affine = header.get_best_affine() if header["sform_code"] or header["qform_code"] else None
    return Calibration.stated(scales, affine=affine, nifti_header=header)


class _ScaledVolume:
    """nibabel's proxy states the dtype on disk, but returns values with the slope and intercept applied."""

    def __init__(self, proxy: Any) -> None:
        self.proxy, self.shape, self.ndim = proxy, proxy.shape, proxy.ndim
        is_scaled = (proxy.slope, proxy.inter) != (1, 0)
        self.dtype = np.promote_types(proxy.dtype, np.float32) if is_scaled else proxy.dtype.newbyteorder("=")

    @decoding()
    def __getitem__(self, region: Any) -> np.ndarray:
        return np.asarray(self.proxy[region], self.dtype)
