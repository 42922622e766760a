"""Files as layers, with their axes and pixel size."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from napari.utils.notifications import show_info

from napari_mmseg.files.calibration import LENGTHS, Calibration
from napari_mmseg.files.read import ImageFile, is_image, read_image, read_labels
from napari_mmseg.files.stored import SeveralSeries, UnknownAxes

ORIGIN = "mmseg_origin"  # in a layer's metadata: an Origin, or the name of a sample

LayerData = tuple[Any, dict[str, Any], str]

_CHANNEL_COLOURS = ("magenta", "green", "cyan", "yellow", "red", "blue")  # more channels stay in one layer
_MOST_SERIES = 12


@dataclass(frozen=True, eq=False)
class Origin:
    """The layer holds `read_image(path, **options).data[index]`."""

    path: str
    options: dict[str, Any]
    index: tuple
    calibration: Calibration
    name: str  # of the image, which the names of its channels' layers start with


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    return read_layers if isinstance(path, str) and is_image(Path(path)) else None


def read_layers(path: str, axes: str | None = None, series: int | None = None) -> list[LayerData]:
    """Axes that the file does not name stay unnamed, so that the dock shows them as a guess."""
    try:
        return _layers(path, axes, series, named=True)
    except UnknownAxes as unknown:
        return _layers(path, unknown.suggestions[0], series, named=False)
    except SeveralSeries as several:
        if several.count > _MOST_SERIES:
            show_info(f"Opened {_MOST_SERIES} of {several.count} series. For another, use mmseg view --series.")
        count = min(several.count, _MOST_SERIES)
        return [layer for series in reversed(range(count)) for layer in read_layers(path, axes, series)]


def _layers(path: str, axes: str | None, series: int | None, named: bool) -> list[LayerData]:
    file = read_image(path, axes, series)
    name = file.name if series is None else f"{file.name} series {series}"
    if file.name.endswith((".labels", ".objects")):
        letters = file.calibration.axes
        return [(read_labels(path, letters), {"name": name} | _placing(file.calibration, letters, named), "labels")]
    levels = [masked(file), *file.levels] if file.mask is None or not file.rgb else [masked(file)]
    axis = None if file.rgb or not named else file.channel_axis
    is_split = axis is not None and file.data.shape[axis] <= len(_CHANNEL_COLOURS)
    letters = file.calibration.axes if is_split or file.rgb else file.axes

    def layer(index: tuple, **style: Any) -> LayerData:
        data = [level[index] for level in levels]
        origin = Origin(str(Path(path).absolute()), {"axes": axes, "series": series}, index, file.calibration, name)
        style |= {"rgb": file.rgb, "multiscale": len(data) > 1, "metadata": {ORIGIN: origin}, "visible": not series}
        return data if len(data) > 1 else data[0], style | _placing(file.calibration, letters, named), "image"

    if axis is None or not is_split:
        return [layer((), name=name)]
    names = file.channel_names or [f"channel {number + 1}" for number in range(file.data.shape[axis])]
    return [
        layer((*[slice(None)] * axis, number), name=f"{name} {channel}", colormap=colour, blending="additive")
        for number, (channel, colour) in enumerate(zip(names, _CHANNEL_COLOURS, strict=False))
    ]


def masked(file: ImageFile) -> Any:
    """What the file masks becomes transparent in a colour image and NaN in any other, and so stays out of a fit."""
    data, axis = file.data, file.channel_axis
    if file.mask is None:
        return data
    mask = file.mask if axis is None else np.expand_dims(file.mask, axis)
    if file.rgb:
        opaque = np.iinfo(data.dtype).max if data.dtype.kind in "iu" else 1
        return np.concatenate([data, mask.astype(data.dtype) * opaque], axis=-1)
    return np.where(mask, data.astype(np.result_type(data.dtype, np.float32)), np.nan)


def _placing(calibration: Calibration, letters: str, named: bool) -> dict[str, Any]:
    steps = calibration.steps if calibration.spacing else {}
    unit = calibration.unit if calibration.unit in (*LENGTHS, "degree") and steps else "pixel"
    is_spatial = [letter in "ZYX" for letter in letters]
    placing: dict[str, Any] = {
        "scale": [steps.get(letter, 1.0) if letter in "ZYX" else 1.0 for letter in letters],
        "units": [unit if spatial else "pixel" for spatial in is_spatial],
    }
    return placing | {"axis_labels": tuple(letters.lower())} if named else placing
