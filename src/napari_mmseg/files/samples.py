"""What a file's samples mean: palettes, ink, alpha and no-data. It all works on NumPy and dask arrays alike."""

from typing import Any

import numpy as np

from napari_mmseg.files.stored import Stored


def channels_of(stored: Stored) -> tuple[Any, str, Any]:
    """The measured values, their axes, and a mask or None."""
    data = np.moveaxis(stored.data, stored.axes.index("S"), -1) if "S" in stored.axes else stored.data[..., None]
    axes = stored.axes.replace("S", "")
    valid = stored.valid
    if stored.alpha is not None:
        visible = data[..., stored.alpha] != 0
        valid = visible if valid is None else valid & visible
        before, after = data[..., : stored.alpha], data[..., stored.alpha + 1 :]
        data = np.concatenate([before, after], axis=-1) if after.shape[-1] else before
    if stored.no_data is not None and (missing := _missing(data, stored.no_data)) is not None:
        # Pure red has no blue, so in a picture it takes all three to mean no data.
        present = ~(missing.all(axis=-1) if stored.colour == "rgb" else missing.any(axis=-1))
        valid = present if valid is None else valid & present
    if valid is not None and "C" in axes:
        valid = valid.all(axis=axes.index("C"))
    if isinstance(valid, np.ndarray) and valid.all():
        valid = None
    data = _as_light(data, stored)
    if data.shape[-1] == 1:
        return data[..., 0], axes, valid
    if "C" in axes:
        data = np.concatenate(list(np.moveaxis(data, axes.index("C"), 0)), axis=-1)
    return data, axes.replace("C", "") + "C", valid


def is_grey(rgb: Any, mask: Any, palette: np.ndarray | None) -> bool:
    """False where it would take reading a large file to tell."""
    if not isinstance(rgb, np.ndarray):
        return palette is not None and bool((palette == palette[:, :1]).all())
    red, green, blue = np.moveaxis(rgb, -1, 0)
    tinted = ((red != green) | (red != blue)) & (red == red)
    return not (tinted if mask is None else tinted & mask).any()


def _missing(data: Any, no_data: float) -> Any:
    if data.dtype.kind == "f":
        # The header has it in decimal, which may round to just past the largest value of the type.
        top = float(np.finfo(data.dtype).max)
        return None if np.isnan(no_data) else data == data.dtype.type(min(max(no_data, -top), top))
    return data == no_data


def _as_light(data: Any, stored: Stored) -> Any:
    if stored.palette is not None:
        if isinstance(data, np.ndarray):
            return _look_up(data, stored.palette)
        return data.map_blocks(_look_up, stored.palette, chunks=(*data.chunks[:-1], (3,)), dtype=np.uint8)
    if stored.colour == "inverted":
        return -data if data.dtype.kind == "f" else ~data
    if stored.colour == "lab":
        # a and b are signed, so as they are stored they jump from the top of the range to 0 at grey.
        half = np.iinfo(data.dtype).max // 2 + 1
        return data[..., :3] ^ np.array([0, half, half], data.dtype)
    if stored.colour == "cmyk":
        full = np.iinfo(data.dtype).max if data.dtype.kind == "u" else 1
        light = (full - data[..., :3]) * ((full - data[..., 3:4]) / np.float32(full))
        return (light.round() if data.dtype.kind == "u" else light).astype(data.dtype)
    return data


def _look_up(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    return palette.take(indices[..., 0], axis=0, mode="clip")
