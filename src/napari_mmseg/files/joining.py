"""The files of a `FileSet`, read as one array."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.files.axes import with_axes
from napari_mmseg.files.file_sets import Doubt, FileSet
from napari_mmseg.files.formats import read_stored
from napari_mmseg.files.samples import channels_of
from napari_mmseg.files.slices import PlaneArray
from napari_mmseg.files.stored import Refusal, SeveralSeries, Stored, UnknownAxes, array_of

_OFF_HUE = 0.1  # JPEG moves a tinted channel off its hue by up to this share of its brightness.


class NotOneImage(Refusal):
    """The files are named as parts of one image, but their contents say otherwise."""

    def __init__(self, reason: str) -> None:
        super().__init__(f'{reason} If each file is an image by itself, give the pattern "*".')
        self.reason = reason


def read_set(files: FileSet, axes: str | None, series: int | None) -> Stored:
    """`axes` and `series` apply to each of the files."""
    if files.problem:
        raise NotOneImage(files.problem)
    if len(files.files) == 1:
        return with_axes(read_stored(files.files[0], series), axes)
    planes = np.array(files.files, object).reshape(files.n_frames, files.n_slices, -1)
    first = _channels(tuple(planes[0, 0]), axes, series)
    first = replace(first, channel_names=files.channels or first.channel_names)
    outer = {letter: size for letter, size in zip("TZ", planes.shape, strict=False) if size > 1}
    if not outer:
        return first
    if shared := set(outer) & set(first.axes):
        raise NotOneImage(f"{files.files[0].name} has an axis {shared.pop()} of its own.")
    groups = np.fromiter(map(tuple, planes.reshape(-1, planes.shape[-1])), object).reshape(*outer.values())
    read = partial(_plane, first.data.shape, first.data.dtype, axes, series)
    letters = "".join(outer) + first.axes
    data = array_of(PlaneArray(groups, read, first.data.shape, first.data.dtype), letters)
    return replace(first, data=data, axes=letters, levels=(), valid=None)


def may_be_channels(doubt: Doubt, axes: str | None, series: int | None) -> bool:
    """Whether the contents of the files leave the doubt open. Pictures of different sizes, or in colour, do not."""
    try:
        read_set(doubt.files, axes, series)
    except (ValueError, OSError):
        return False
    return True


def _plane(shape: tuple[int, ...], dtype: np.dtype, axes: str | None, series: int | None, files: tuple) -> np.ndarray:
    stored = _channels(files, axes, series)
    if (stored.data.shape, stored.data.dtype) != (shape, dtype):
        raise NotOneImage(f"{files[0].name} differs from the first file of its image in shape or data type.")
    if channels_of(stored)[2] is not None:
        raise Refusal(f"{files[0].name} marks pixels as missing, so it cannot be joined along {{z}} or {{t}}.")
    return np.asarray(stored.data)


def _channels(files: tuple[Path, ...], axes: str | None, series: int | None) -> Stored:
    """Stack the files along a new axis C. A pixel that is missing in one of them is left out of all."""
    if len(files) == 1:
        return with_axes(read_stored(files[0], series), axes)
    parts = [_one_channel(file, axes, series) for file in files]
    first = parts[0]
    for file, part in zip(files, parts, strict=True):
        if (part.data.shape, part.axes) != (first.data.shape, first.axes):
            raise NotOneImage(
                f"{files[0].name} and {file.name} are named as channels of one image, but differ in shape."
            )
    axis = min(first.axes.index("Y"), first.axes.index("X"))
    masks = [part.valid for part in parts if part.valid is not None]
    return Stored(
        np.stack([part.data for part in parts], axis),
        f"{first.axes[:axis]}C{first.axes[axis:]}",
        next((part.calibration for part in parts if part.calibration.steps), first.calibration),
        valid=np.expand_dims(np.stack(masks).all(axis=0), axis) if masks else None,
        levels=tuple(np.stack(level, axis) for level in zip(*(part.levels for part in parts), strict=False)),
    )


def _one_channel(file: Path, axes: str | None, series: int | None) -> Stored:
    try:
        stored = with_axes(read_stored(file, series), axes)
    except (UnknownAxes, SeveralSeries):
        raise
    except Refusal as error:
        raise Refusal(f"{file.name}: {error}") from error
    if stored.is_labels:
        raise NotOneImage(f"{file.name} is named as one channel of an image, but it holds labels.")
    values, letters, mask = channels_of(stored)
    if "C" not in letters:
        levels = tuple(channels_of(replace(stored, data=level, valid=None))[0] for level in stored.levels)
        return Stored(values, letters, stored.calibration, valid=mask, levels=levels)
    if "C" in stored.axes or values.shape[-1] != 3 or not _has_one_hue(values):
        raise NotOneImage(f"{file.name} is named as one channel of an image, but it has several channels or colours.")
    return Stored(values.max(axis=-1), letters[:-1], stored.calibration, valid=mask)


def _has_one_hue(rgb: Any) -> bool:
    """Microscopes often export a channel as an RGB picture in the channel's colour."""
    every = tuple(slice(None, None, max(size // 256, 1)) for size in rgb.shape[:-1])
    colours = np.asarray(rgb[every], np.float64).reshape(-1, 3)
    brightness = colours.max(axis=1, keepdims=True)
    hue = (colours * brightness).sum(axis=0) / max((brightness**2).sum(), 1e-12)
    return bool(np.linalg.norm(colours - brightness * hue) <= _OFF_HUE * np.linalg.norm(brightness))
