"""Files of one plane each, as one array."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.files.axes import with_axes
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.samples import channels_of
from napari_mmseg.files.stored import Refusal, Stored, UnknownAxes, array_of, decoding, pick_series

Reader = Callable[[Path, int | None], Stored]


@dataclass(frozen=True, eq=False)
class PlaneArray:
    """An array whose planes, which make up its last axes, are read when they are asked for."""

    planes: np.ndarray  # of whatever `read` takes, in the shape of the other axes
    read: Callable[[Any], np.ndarray]
    plane_shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.planes.shape, *self.plane_shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @decoding()
    def __getitem__(self, region: tuple[Any, ...]) -> np.ndarray:
        chosen, within = self.planes[(*region[: self.planes.ndim], ...)], region[self.planes.ndim :]
        values = np.empty(chosen.shape + np.broadcast_to(0, self.plane_shape)[within].shape, self.dtype)
        for index, plane in np.ndenumerate(chosen):
            values[index] = self.read(plane)[within]
        return values


def numbered(files: Sequence[Path], folder: Path) -> list[Path]:
    """The files whose names differ in one number alone, in its order. One with a name of its own is left out."""
    runs = defaultdict(list)
    for file in files:
        runs[re.sub(r"\d+", "#", file.name).lower()].append(file)
    names = [name for name, run in runs.items() if len(run) > 1]
    if not names:
        raise Refusal(f"The folder {folder} is no Zarr and no DICOM series, and it holds no numbered slices.")
    if len(names) > 1:
        raise Refusal(
            f"The folder {folder} holds slices named both {names[0]} and {names[1]}. Put them in two folders."
        )
    run = runs[names[0]]
    columns = zip(*(map(int, re.findall(r"\d+", file.name)) for file in run), strict=True)
    varying = [column for column in columns if len(set(column)) > 1]
    if len(varying) != 1 or len(set(varying[0])) < len(run):
        raise Refusal(f"The names {names[0]} in {folder} must differ in exactly one number to give the slices' order.")
    numbers, ordered = zip(*sorted(zip(varying[0], run, strict=True)), strict=True)
    step = min(after - before for before, after in pairwise(numbers))
    for file, (before, after) in zip(ordered, pairwise(numbers), strict=False):
        if after - before != step:
            raise Refusal(f"The slice after {file.name} is missing from {folder}.")
    return list(ordered)


def stacked(files: Sequence[Path], series: int | None, read: Reader) -> Stored:
    """A volume with the first slice's pixel size. No file states how far apart the slices are."""
    pick_series(1, series)
    first, values, mask = _slice(read, files[0])
    planes, letters = np.array(files, object), "Z" + first.axes
    data = array_of(
        PlaneArray(planes, partial(_values, read, values.shape, values.dtype), values.shape, values.dtype), letters
    )
    if mask is not None:
        mask = array_of(PlaneArray(planes, partial(_mask, read, mask.shape), mask.shape, mask.dtype), "ZYX")
        mask = np.expand_dims(mask, letters.index("C")) if "C" in letters else mask
    scales = {letter: scale for letter, scale in first.calibration.scales.items() if letter in "YX"}
    own, grid = first.calibration, first.calibration.itk_grid
    calibration = Calibration.stated(
        scales,
        tiff_orientation=own.tiff_orientation,
        itk_grid=grid and grid._replace(shape=(*grid.shape[:2], len(files))),
        is_bottom_up=own.is_bottom_up,
    )
    return Stored(data, letters, calibration, first.colour, valid=mask, channel_names=first.channel_names)


def _slice(read: Reader, file: Path) -> tuple[Stored, np.ndarray, np.ndarray | None]:
    """What the file says of its plane, then the values and the mask."""
    several = Refusal(f"{file.name} holds more than one plane, so it is no slice.")
    try:
        stored = with_axes(read(file, None), None)
    except UnknownAxes:
        raise several from None
    except Refusal as error:
        raise Refusal(f"{file.name}: {error}") from error
    values, letters, mask = channels_of(stored)
    if set(letters) - set("CYX"):
        raise several
    if stored.palette is not None and (stored.palette == stored.palette[:, :1]).all():
        values, letters = values[..., 0], letters[:-1]
    is_rgb = letters.endswith("C") and (stored.colour in ("rgb", "cmyk") or stored.palette is not None)
    stored = replace(stored, axes=letters.replace("C", "S") if is_rgb else letters, colour="rgb" if is_rgb else "plain")
    return stored, np.asarray(values), None if mask is None else np.asarray(mask)


def _values(read: Reader, shape: tuple[int, ...], dtype: np.dtype, file: Path) -> np.ndarray:
    values = _slice(read, file)[1]
    if (values.shape, values.dtype) != (shape, dtype):
        raise Refusal(
            f"{file.name} is {values.dtype} of shape {values.shape}, but the first slice is {dtype} of {shape}."
        )
    return values


def _mask(read: Reader, shape: tuple[int, ...], file: Path) -> np.ndarray:
    mask = _slice(read, file)[2]
    return np.ones(shape, bool) if mask is None else mask
