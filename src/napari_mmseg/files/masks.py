"""A mask in a file of its own, fitted to an image."""

from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.core.image import unrepeated
from napari_mmseg.files.calibration import Calibration, conversion
from napari_mmseg.files.formats import read_stored
from napari_mmseg.files.place import in_other_unit, steps_of
from napari_mmseg.files.read import ImageFile, in_order
from napari_mmseg.files.samples import channels_of
from napari_mmseg.files.stored import Stored

_EITHER_WAY = "It stores white as 0 and black as more, so either may be the inside. Save it as plain grey."


def read_mask(path: Path, image: ImageFile) -> Any:
    """Together with what the image masks itself. One frame's mask serves every frame, and one plane's every slice."""
    axes = image.calibration.axes
    shape = tuple(size for size, letter in zip(image.data.shape, image.axes, strict=True) if letter != "C")
    try:
        given = _read(path, image.calibration)
    except ValueError as error:
        raise ValueError(f"The mask {path}: {error}") from error
    frame = tuple(1 if letter == "T" else size for size, letter in zip(shape, axes, strict=True))
    plane = tuple(size if letter in "YX" else 1 for size, letter in zip(shape, axes, strict=True))
    for fitting in (shape, frame, plane):
        if given.shape == tuple(size for size in fitting if size > 1):
            mask = np.asarray(given).reshape(plane) if fitting == plane != shape else given.reshape(fitting)
            return np.broadcast_to(mask if image.mask is None else mask & unrepeated(image.mask), shape)
    hint = " A 2-D mask must have the image's size along y and x, and then serves every z."
    raise ValueError(
        f"The mask has shape {given.shape}, but the image without its channels has {shape}.{hint * (plane != frame)}"
    )


def _read(path: Path, image: Calibration) -> Any:
    """False where the file is 0, black, transparent or without data."""
    stored = read_stored(path, None)
    if "Z" in stored.axes or "Z" not in image.axes:  # One plane serves every slice, wherever it lies.
        _check_same_grid(stored.calibration, image)
    values, letters, valid = channels_of(stored)
    if stored.palette is not None:
        inside, letters = _by_palette(stored, stored.palette), stored.axes
    else:
        # JPEG leaves faint values around every edge.
        inside = values > 127 if path.suffix.lower() in (".jpg", ".jpeg") else (values != 0) & (values == values)
        if "S" in stored.axes and letters.endswith("C"):
            inside, letters = inside.any(axis=-1), letters[:-1]
        if stored.colour == "inverted" and inside.any() and np.all(stored.data == np.where(inside, 0, 255)):
            raise ValueError(_EITHER_WAY)
    return in_order(inside if valid is None else inside & valid, letters, image.axes)


def _by_palette(stored: Stored, palette: np.ndarray) -> Any:
    """The outside is black, as in any picture. It is index 0 if none is, or where coloured classes lie on white."""
    used = np.asarray(np.unique(stored.data)).astype(int)
    black = used[~palette.take(used, axis=0, mode="clip").any(axis=1)]
    is_on_white = used[0] == 0 and (palette[0] == 255).all()
    if not black.size or (is_on_white and (palette != palette[:, :1]).any()):
        return stored.data != 0
    if is_on_white and not np.isin(palette, (0, 255)).all():
        raise ValueError(_EITHER_WAY)
    return ~np.isin(stored.data, black)


def _check_same_grid(mask: Calibration, image: Calibration) -> None:
    """Volumes of one shape may still be mirror images. A file without a place in the world is taken on trust."""
    if mask.affine is None or image.affine is None:
        return
    pairs = [(in_other_unit(mask.affine, conversion(mask.unit, image.unit) or 1), image.affine)]
    if (
        mask.itk_grid and image.itk_grid
    ):  # A mask from Slicer lies there, also if the scan is tilted or given a spacing.
        pairs.append((mask.itk_grid.affine, image.itk_grid.affine))
    axes = ["XYZ".index(letter) for letter in image.spatial_axes]
    if not any(
        np.allclose(own[:, [*axes, 3]], other[:, [*axes, 3]], atol=steps_of(other)[axes].min() / 100)
        for own, other in pairs
    ):
        raise ValueError("Its affine is not the image's. Resample it onto the image's grid.")
