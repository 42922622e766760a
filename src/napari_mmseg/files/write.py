"""Labels out, with the calibration of the image. Each write is atomic, and replaces a file that is there."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_mmseg.files import nifti_write, tiff_write, zarr_write
from napari_mmseg.files.atomic import atomic_path
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.pieces import Report, unreported
from napari_mmseg.files.tiff_write import rgb_of

if TYPE_CHECKING:
    import dask.array

TIFF = (".tif", ".tiff")
NIFTI = (".nii", ".nii.gz")


def write_labels(
    path: str | PathLike[str],
    labels: "np.ndarray | dask.array.Array",
    calibration: Calibration,
    colours: Sequence[str] = (),
    names: Sequence[str] = (),
) -> None:
    """Write labels as TIFF, NIfTI or OME-Zarr. A file that is there is replaced atomically.

    Parameters
    ----------
    path : str or path-like
        The file to write. Its ending chooses the format: .tif, .tiff, .nii, .nii.gz or .zarr.
    labels : array of int
        Classes or objects, as whole numbers from 0.
    calibration : Calibration
        The axes and pixel size, as `ImageFile.calibration` has them.
    colours : sequence of str
        The colours as #rrggbb, from label 1 on. NIfTI does not keep them.
    names : sequence of str
        The names, from label 1 on. Only OME-Zarr keeps them.

    Raises
    ------
    ValueError
        If the ending is unknown, the labels are not whole numbers from 0, or `path` is a folder that holds other data.

    Examples
    --------
    >>> write_labels("cells.labels.tif", result.labels, file.calibration, result.model.colours)
    """
    write_labels_reporting(path, labels, calibration, colours, names, unreported)


def write_labels_reporting(
    path: str | PathLike[str],
    labels: Any,
    calibration: Calibration,
    colours: Sequence[str],
    names: Sequence[str],
    report: Report,
) -> None:
    """Do what `write_labels` does, and report the fraction done."""
    ending = label_format(path)
    if labels.dtype.kind not in "biu" or (labels.dtype.kind == "i" and labels.min() < 0):
        raise ValueError("Labels must be whole numbers from 0 up.")
    if labels.dtype.kind == "b":
        labels = labels.astype(np.uint8)
    with atomic_path(path) as temporary:
        if ending in TIFF:
            tiff_write.write_labels(temporary, labels, calibration, rgb_of(colours), report)
        elif ending in NIFTI:
            nifti_write.write_labels(temporary, labels, calibration, report)
        else:
            zarr_write.write_labels(temporary, labels, calibration, rgb_of(colours), names, report)


def label_format(path: str | PathLike[str]) -> str:
    """The path's ending, if labels can be written there."""
    return _image_format(Path(path), zarr_write.holds_labels, "labels")


def map_format(path: str | PathLike[str]) -> str:
    """The path's ending, if maps can be written there."""
    return _image_format(Path(path), zarr_write.holds_maps, "maps")


def _image_format(path: Path, is_ours: Callable[[Path], bool], what: str) -> str:
    ending = ending_of(path, (*TIFF, *NIFTI, ".zarr"))
    if path.is_dir() and any(path.iterdir()) and not is_ours(path):
        raise ValueError(f"{path} is a folder that holds something other than these {what}. Choose another name.")
    return ending


def ending_of(path: str | PathLike[str], endings: tuple[str, ...]) -> str:
    for ending in endings:
        if Path(path).name.lower().endswith(ending):
            return ending
    raise ValueError(f"The name {Path(path).name} must end in one of {', '.join(endings)}.")
