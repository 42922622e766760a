"""An image file in, with its axes, pixel size and mask settled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.core.image import check_layout
from napari_mmseg.core.limits import check_size
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.file_sets import FileSet, named_set
from napari_mmseg.files.formats import read_stored
from napari_mmseg.files.joining import read_set
from napari_mmseg.files.samples import channels_of, is_grey
from napari_mmseg.files.stored import UNKNOWN

ImagePath = str | PathLike[str] | Sequence[str | PathLike[str]] | FileSet


@dataclass(frozen=True, eq=False)
class ImageFile:
    """An image as `read_image` returns it.

    Attributes
    ----------
    name : str
        The file's name without its ending.
    data : array
        The pixels: a NumPy array, or a dask array if the file is large or is a Zarr.
    axes : str
        One letter of TZCYX for each axis of `data`.
    calibration : Calibration
        The pixel size and position, for `write_labels`.
    mask : array or None
        False where the file marks pixels as transparent or as having no data. It has no channel axis.
    rgb : bool
        Whether the channels are red, green and blue. They are then the last axis.
    channel_names : tuple of str or None
        The names of the channels, if the file has them.
    levels : tuple of arrays
        The coarser levels of a pyramid.
    is_labels : bool
        Whether the file says that its values are labels.
    """

    name: str
    data: Any
    axes: str
    calibration: Calibration
    mask: Any
    rgb: bool
    channel_names: tuple[str, ...] | None
    levels: tuple[Any, ...]
    is_labels: bool = False

    @property
    def channel_axis(self) -> int | None:
        return self.axes.index("C") if "C" in self.axes else None

    @property
    def time_axis(self) -> int | None:
        return self.axes.index("T") if "T" in self.axes else None

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """The pixel size along each spatial axis, if the file states it."""
        return self.calibration.spacing

    @property
    def unit(self) -> str | None:
        """The unit of `spacing`."""
        return self.calibration.unit if self.spacing else None

    @property
    def affine(self) -> np.ndarray | None:
        """From the indices along the spatial axes to NIfTI's RAS space, if the file has a place in the world."""
        if (header := self.calibration.nifti_header) is not None:
            return header.get_best_affine()
        order = ["XYZ".index(letter) for letter in (self.calibration.spatial_axes + "Z")[:3]]
        return None if self.calibration.affine is None else self.calibration.affine[:, [*order, 3]]

    @property
    def wavelengths(self) -> tuple[float, ...] | None:
        """The wavelength of each channel, in `calibration.wavelength_unit`, if an ENVI header states them."""
        return self.calibration.wavelengths or None

    @property
    def sample_type(self) -> str:
        dtype = self.data.dtype
        return "floating-point" if dtype.kind == "f" else "1-bit" if dtype.kind == "b" else f"{8 * dtype.itemsize}-bit"

    @property
    def outline(self) -> str:
        """How the file was read, such as "ZYX 6×263×263 at 3×0.085×0.085 µm"."""
        sizes = f"{self.axes} {'×'.join(map(str, self.data.shape))}"
        steps = "×".join(f"{float(f'{step:.3g}'):g}" for step in self.spacing or ())
        return f"{sizes} at {steps} {self.unit}" if self.unit else sizes

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that `segment` and `Model.apply` need beside `data`."""
        return {
            "channel_axis": self.channel_axis,
            "time_axis": self.time_axis,
            "mask": self.mask,
            "spacing": self.spacing,
        }


def read_image(
    path: ImagePath,
    axes: str | None = None,
    series: int | None = None,
    keep_rgb: bool = False,
    pattern: str | None = None,
) -> ImageFile:
    """Read an image with its axes, pixel size and mask. Axes of length 1 are dropped.

    Parameters
    ----------
    path : str, path-like, or a list of them
        A file or a folder. A folder is a Zarr, a DICOM series, the channels of one image, or numbered slices, which
        are read as one volume. A list holds one file for each channel, in the order that the channels are to have.
    axes : str, optional
        The meaning of the axes in letters of TZCYX, which overrides what the file says.
    series : int, optional
        Which image to read from a file that holds several.
    keep_rgb : bool
        Keep three channels for a grey image that is stored as RGB. By default it becomes one channel.
    pattern : str, optional
        Also read the image's other files from the same folder. "auto" knows how microscopes name one file per channel.
        Any other text describes the names, such as "{well}_{channel}". `axes` and `series` then apply to each file.

    Returns
    -------
    ImageFile
        The pixels and their description.

    Raises
    ------
    ValueError
        If the format is unknown, the file is damaged, or `axes` does not fit it.

    Examples
    --------
    >>> file = read_image("cells.tif")
    >>> result = segment(file.data, **file.arguments)
    >>> read_image("A01_dapi.tif", pattern="auto").channel_names
    ('dapi', 'gfp')
    """
    files = named_set(path, pattern, series)
    stored = read_set(files, axes, series)
    data, letters, mask = channels_of(stored)
    if isinstance(mask, np.ndarray) and not mask.any():
        raise ValueError("The image has no usable pixel: the file marks every one as transparent or as no data.")
    levels = tuple(channels_of(replace(stored, data=level, valid=None))[0] for level in stored.levels)
    is_colour = stored.colour in ("rgb", "cmyk") or stored.palette is not None
    rgb = is_colour and letters.endswith("C") and data.shape[-1] == 3
    if rgb and not keep_rgb and is_grey(data, mask, stored.palette):
        data, levels, letters, rgb = data[..., 0], tuple(level[..., 0] for level in levels), letters[:-1], False
    names = stored.channel_names
    is_named = "C" in letters and len(names) == data.shape[letters.index("C")] and all(names)
    calibration = replace(stored.calibration, axes=letters.replace("C", ""))
    names_or_none = names if is_named else ("red", "green", "blue") if rgb else None
    image = ImageFile(files.name, data, letters, calibration, mask, rgb, names_or_none, levels, stored.is_labels)
    check_layout(data.shape, data.dtype, image.channel_axis, image.time_axis)
    check_size(data.shape, image.channel_axis)
    return image


def read_labels(path: str | PathLike[str], axes: str = "", series: int | None = None) -> Any:
    """The ids in a label file: a palette's indices, or a number per colour with black as 0. See `in_order`."""
    stored = read_stored(Path(path), series)
    labels, letters = stored.data, stored.axes
    if "S" in letters:
        samples = np.moveaxis(np.asarray(labels), letters.index("S"), -1)
        labels, letters = _numbered_colours(samples), letters.replace("S", "")
    return in_order(labels, letters, axes)


def in_order(array: Any, letters: str, axes: str) -> Any:
    """Without axes of length 1, and with the others in the order of `axes` if that has all of `letters`.

    The pages of a plain stack run along whichever axis is left.
    """
    letters = "".join(letter for letter, size in zip(letters, array.shape, strict=True) if size > 1)
    array = array.squeeze()
    if letters.count(UNKNOWN) == 1:
        letters = letters.replace(
            UNKNOWN, next((free for free in "ZT" if free in axes and free not in letters), UNKNOWN)
        )
    if UNKNOWN not in letters and set(letters) <= set(axes):
        array = array.transpose([letters.index(letter) for letter in axes if letter in letters])
    return array


def _numbered_colours(samples: np.ndarray) -> np.ndarray:
    if samples.shape[-1] in (2, 4):
        samples = samples[..., :-1] * (samples[..., -1:] != 0)
    if (samples == samples[..., :1]).all():
        return samples[..., 0]
    colours, ids = np.unique(samples.reshape(-1, samples.shape[-1]), axis=0, return_inverse=True)
    return ids.reshape(samples.shape[:-1]) + int(colours[0].any())
