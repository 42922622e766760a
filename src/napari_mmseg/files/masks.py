"""A mask in a file of its own, fitted to an image."""

from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.read import ImageFile, in_order, read_labels, read_stored
from napari_mmseg.files.samples import channels_of


def read_mask(path: Path, image: ImageFile) -> Any:
    """Together with what the image masks itself. One frame's mask serves every frame."""
    axes = image.calibration.axes
    shape = tuple(size for size, letter in zip(image.data.shape, image.axes, strict=True) if letter != "C")
    try:
        given = _read(path, image.calibration)
    except ValueError as error:
        raise ValueError(f"The mask {path}: {error}") from error
    frame = tuple(1 if letter == "T" else size for size, letter in zip(shape, axes, strict=True))
    for fitting in (shape, frame):
        if given.shape == tuple(size for size in fitting if size > 1):
            mask = np.broadcast_to(given.reshape(fitting), shape)
            return mask if image.mask is None else mask & image.mask
    raise ValueError(f"The mask has shape {given.shape}, but the image without its channels has {shape}.")


def _read(path: Path, image: Calibration) -> Any:
    """False where the file is 0, black, transparent or without data."""
    stored = read_stored(path, None)
    _check_same_grid(stored.calibration.nifti_header, image.nifti_header)
    values, letters, valid = channels_of(stored)
    # JPEG leaves faint values around every edge.
    inside = values > 127 if path.suffix.lower() in (".jpg", ".jpeg") else (values != 0) & (values == values)
    if "S" in stored.axes or stored.palette is not None:
        inside, letters = (inside.any(axis=-1), letters[:-1]) if letters.endswith("C") else (inside, letters)
    inside = in_order(inside if valid is None else inside & valid, letters, image.axes)
    if not isinstance(inside, np.ndarray):
        return inside
    ids = read_labels(path, image.axes)
    if inside.all():  # a palette without black
        return ids != 0
    if inside.any() and np.array_equal(ids, np.where(inside, 0, 255)):
        raise ValueError("It stores white as 0 and black as 255, so either may be the inside. Save it as plain grey.")
    return inside


def _check_same_grid(ours: Any, theirs: Any) -> None:
    """Volumes of one shape may still be mirror images. A header without a place in the world is taken on trust."""
    if all(header is not None and (header["sform_code"] or header["qform_code"]) for header in (ours, theirs)):
        tolerance = min(theirs.get_zooms()[:3]) / 100
        if not np.allclose(ours.get_best_affine(), theirs.get_best_affine(), atol=tolerance):
            raise ValueError("Its affine is not the image's. Resample it onto the image's grid.")
