"""Files and samples as layers, with their axes and pixel size."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.core.palette import CHANNEL_COLOURS
from napari_mmseg.document.layers import ORIGIN, LayerData, Origin
from napari_mmseg.files.calibration import LENGTHS, Calibration
from napari_mmseg.files.file_sets import group_files, set_of
from napari_mmseg.files.formats import images_in, is_folder
from napari_mmseg.files.joining import NotOneImage, may_be_channels
from napari_mmseg.files.names import AUTO
from napari_mmseg.files.read import ImageFile, read_image, read_labels
from napari_mmseg.files.stored import SeveralSeries, UnknownAxes
from napari_mmseg.samples import SAMPLES, load_sample

_MOST_SERIES = 12
_SLICE_NUMBER = re.compile(r"(?<![a-z])z ?\d+", re.IGNORECASE)

Notify = Callable[[str], object]


def sample_layers(name: str) -> list[LayerData]:
    """Return a sample's image and, if they are known, its true labels as a hidden layer."""
    image, sample = load_sample(name), SAMPLES[name]
    style = {"name": name, "rgb": image.ndim == 3, "metadata": {ORIGIN: name}}
    if sample.pixel_size is not None:
        style |= {"scale": (sample.pixel_size,) * 2, "units": ("µm", "µm")}
    if sample.truth is None:
        return [(image, style, "image")]
    return [(image, style, "image"), (sample.truth(), {"name": f"{name} truth", "visible": False}, "labels")]


def open_layers(
    path: Path, axes: str | None = None, series: int | None = None, pattern: str = AUTO, notify: Notify = lambda _: None
) -> list[LayerData]:
    """Open a file with the other channels of its image, or a folder, and say which files were joined."""
    if is_folder(path):
        sets = [each for each in group_files(images_in(path), pattern)[0] if len(each.files) > 1]
        is_volume = len(sets) > 1 and len({_SLICE_NUMBER.sub("", each.name) for each in sets}) == 1
        if not sets or is_volume:
            return read_layers(str(path), axes, series, None if pattern == AUTO else pattern, notify)
        if len(sets) > _MOST_SERIES:
            notify(f"Opened {_MOST_SERIES} of the folder's {len(sets)} images.")
        opened = [open_layers(each.files[0], axes, series, pattern) for each in sets[:_MOST_SERIES]]
        hidden = [(data, style | {"visible": False}, kind) for each in opened[:0:-1] for data, style, kind in each]
        return hidden + opened[0]
    files, doubts = set_of(path, pattern, series)
    if doubt := next((each for each in doubts if may_be_channels(each, axes, series)), None):
        notify(f"{doubt.question} Under “Channels, axes and mask”, give the file names {doubt.remedy} to join them.")
    if pattern == AUTO and len(files.files) == 1 and not files.problem:
        return read_layers(str(path), axes, series, None, notify)
    try:
        layers = read_layers(str(files.files[0]), axes, series, pattern, notify)
    except NotOneImage as error:
        if pattern != AUTO:
            raise
        notify(f"{error.reason} {path.name} was opened by itself.")
        return read_layers(str(path), axes, series, None, notify)
    if files.description:
        notify(f"Opened one image from {files.description}.")
    return layers


def read_layers(
    path: str,
    axes: str | None = None,
    series: int | None = None,
    pattern: str | None = None,
    notify: Notify = lambda _: None,
) -> list[LayerData]:
    """Axes that the file does not name stay unnamed, so that the dock shows them as a guess."""
    try:
        return _layers(path, axes, series, pattern, named=True)
    except UnknownAxes as unknown:
        return _layers(path, unknown.suggestions[0], series, pattern, named=False)
    except SeveralSeries as several:
        if several.count > _MOST_SERIES:
            notify(f"Opened {_MOST_SERIES} of {several.count} series. For another, use mmseg view --series.")
        count = min(several.count, _MOST_SERIES)
        return [layer for series in reversed(range(count)) for layer in read_layers(path, axes, series, pattern)]


def _layers(path: str, axes: str | None, series: int | None, pattern: str | None, named: bool) -> list[LayerData]:
    options: dict[str, Any] = {"axes": axes, "series": series} | ({"pattern": pattern} if pattern else {})
    file = read_image(path, **options)
    name = file.name if series is None else f"{file.name} series {series}"
    if (file.is_labels or file.name.endswith((".labels", ".objects"))) and (file.rgb or "C" not in file.axes):
        letters = file.calibration.axes
        shape = [size for size, letter in zip(file.data.shape, file.axes, strict=True) if letter != "C"]
        ids = read_labels(path, letters, series).reshape(shape)
        ids = ids if ids.dtype.kind in "biu" else ids.astype(np.int32)  # ImageJ holds ids past 16 bits as floats
        return [(ids, {"name": name} | _placing(file.calibration, letters, named), "labels")]
    levels = [layer_data(file), *(layer_data(_coarser(file, level)) for level in file.levels)]
    letters = file.axes if file.rgb or not file.axes.endswith("C") else "C" + file.axes[:-1]
    axis = (
        letters.index("C")
        if "C" in letters and (named or bool(pattern and file.channel_names)) and not file.rgb
        else None
    )
    is_split = axis is not None and levels[0].shape[axis] <= len(CHANNEL_COLOURS)
    letters = file.calibration.axes if is_split or file.rgb else letters

    def layer(index: tuple, **style: Any) -> LayerData:
        data = [level[index] for level in levels]
        origin = Origin(str(Path(path).absolute()), options, index, file.calibration, name)
        style |= {"rgb": file.rgb, "multiscale": len(data) > 1, "metadata": {ORIGIN: origin}, "visible": not series}
        return data if len(data) > 1 else data[0], style | _placing(file.calibration, letters, named), "image"

    if axis is None or not is_split:
        return [layer((), name=name)]
    names = file.channel_names or [f"channel {number + 1}" for number in range(levels[0].shape[axis])]
    return [
        layer((*[slice(None)] * axis, number), name=f"{name} {channel}", colormap=colour, blending="additive")
        for number, (channel, colour) in enumerate(zip(names, CHANNEL_COLOURS, strict=False))
    ]


def layer_data(file: ImageFile) -> Any:
    """napari shows the last two axes, which for a cube of spectra would be a slice through its wavelengths."""
    return np.moveaxis(masked(file), -1, 0) if file.axes.endswith("C") and not file.rgb else masked(file)


def _coarser(file: ImageFile, level: Any) -> ImageFile:
    """It is only shown, so it needs no true mask, but it must get the same dtype and samples as the finest."""
    plane = level if file.channel_axis is None else np.take(level, 0, file.channel_axis)
    return replace(file, data=level, mask=None if file.mask is None else np.ones_like(plane, bool))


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
        "translate": [calibration.origin.get(letter, 0.0) if steps else 0.0 for letter in letters],
        "units": [unit if spatial else "pixel" for spatial in is_spatial],
    }
    return placing | {"axis_labels": tuple(letters.lower())} if named else placing
