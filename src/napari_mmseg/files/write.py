"""Results out, with the calibration of the image. Each write is atomic, and replaces a file that is there."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_mmseg.core.state import State
from napari_mmseg.files import nifti_write, tiff_write, zarr_write
from napari_mmseg.files.atomic import atomic_path
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.tiff_write import rgb_of

if TYPE_CHECKING:
    import dask.array

_TIFF = (".tif", ".tiff")
_NIFTI = (".nii", ".nii.gz")
_SHOWN_PERCENTILES = (0.5, 99.5)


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
    ending = label_format(path)
    if labels.dtype.kind not in "biu" or (labels.dtype.kind == "i" and labels.min() < 0):
        raise ValueError("Labels must be whole numbers from 0 up.")
    if labels.dtype.kind == "b":
        labels = labels.astype(np.uint8)
    with atomic_path(path) as temporary:
        if ending in _TIFF:
            tiff_write.write_labels(temporary, labels, calibration, rgb_of(colours))
        elif ending in _NIFTI:
            nifti_write.write_labels(temporary, labels, calibration)
        else:
            zarr_write.write_labels(temporary, labels, calibration, rgb_of(colours), names)


def label_format(path: str | PathLike[str]) -> str:
    """The path's ending, if labels can be written there."""
    ending = _ending(path, (*_TIFF, *_NIFTI, ".zarr"))
    target = Path(path)
    if target.is_dir() and any(target.iterdir()) and not (target / "labels" / "mmseg").is_dir():
        raise ValueError(f"{path} is a folder that holds something other than these labels. Choose another name.")
    return ending


def write_posterior(path: str | PathLike[str], state: State, calibration: Calibration) -> None:
    """A float32 TIFF with a channel per class."""
    _ending(path, _TIFF)
    _check_in_memory(state, "posterior")
    posterior = state.posterior
    if posterior is None:
        raise ValueError(f"The preset {state.settings.preset} has no posterior.")
    with atomic_path(path) as temporary:
        tiff_write.write_channels(temporary, posterior, calibration, rgb_of(state.model.colours), state.model.names)


def write_overlay(path: str | PathLike[str], state: State, calibration: Calibration, opacity: float = 0.4) -> None:
    """The classes' colours over the image in grey, as TIFF or, for one plane, PNG."""
    ending = _ending(path, (*_TIFF, ".png"))
    _check_in_memory(state, "overlay")
    if ending == ".png" and sum(size > 1 for size in state.image.shape) > 2:
        raise ValueError("A PNG holds one plane. Save the overlay of a stack as .tif.")
    if not 0 <= opacity <= 1:
        raise ValueError(f"The opacity must be from 0 to 1, not {opacity}.")
    rgb = _blended(state, opacity)
    with atomic_path(path) as temporary:
        if ending == ".png":
            from PIL import Image

            flat = [size for size in rgb.shape[:-1] if size > 1]
            Image.fromarray(rgb.reshape(*[1, 1, *flat][-2:], 3)).save(temporary)
        else:
            tiff_write.write_rgb(temporary, rgb, calibration)


def _blended(state: State, opacity: float) -> np.ndarray:
    inside = state.image.inside
    values = state.image.intensity[inside].astype(np.float64)
    low, high = np.percentile(values, _SHOWN_PERCENTILES)
    grey = np.zeros(inside.shape, np.uint8)
    grey[inside] = np.clip((values - low) / (high - low or 1), 0, 1) * 255
    colours = rgb_of(["#000000", *state.model.colours])
    table = (opacity * colours[:, None] + (1 - opacity) * np.arange(256)[:, None]).round().astype(np.uint8)
    return table[state.labels, grey]


def _check_in_memory(state: State, what: str) -> None:
    if not isinstance(state.image.inside, np.ndarray):
        raise ValueError(f"The {what} is written only for an image that fits in memory.")


def _ending(path: str | PathLike[str], endings: tuple[str, ...]) -> str:
    for ending in endings:
        if Path(path).name.lower().endswith(ending):
            return ending
    raise ValueError(f"The name {Path(path).name} must end in one of {', '.join(endings)}.")
