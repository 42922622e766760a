"""The way in from Python."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from napari_mmseg.fitters import fitter_for
from napari_mmseg.image import check_image, check_strokes
from napari_mmseg.model import Model
from napari_mmseg.scale.limits import TILED_PRESETS, format_size, memory_limit, memory_needed
from napari_mmseg.scale.source import Source, open_source
from napari_mmseg.settings import Settings
from napari_mmseg.state import State


def segment(
    image: Any,
    preset: str = "default",
    channel_axis: int | None = None,
    time_axis: int | None = None,
    mask: Any = None,
    spacing: Sequence[float] | None = None,
    strokes: Any = None,
    *,
    tiled: bool = False,
    **settings: Any,
) -> State:
    """Find the classes of an image and label its pixels.

    Parameters
    ----------
    image : array
        NumPy, dask, Zarr or the like, of any real dtype. Every axis but `channel_axis` and `time_axis` is spatial,
        and there are two or three of those.
    preset : str
        The method; see `Settings`.
    channel_axis, time_axis : int, optional
        Frames are labelled apart from each other, with one set of classes.
    mask : array, optional
        Pixels where it is 0 are left out, like NaN ones, and get label 0.
    spacing : sequence of float, optional
        The pixel size along each spatial axis. It weakens smoothing along coarser axes and gives sizes their units.
    strokes : array of int, optional
        A label image, 0 where unpainted. Pixels with one value are pinned to one class.
    tiled : bool
        Fit on a sample and label tile by tile, as is done anyway for an image that does not fit in memory. The maps
        of the result are then dask arrays.
    **settings
        Fields of `Settings`, which override the preset.
    """
    return finish(iterate(image, preset, channel_axis, time_axis, mask, spacing, strokes, tiled=tiled, **settings))


def iterate(
    image: Any,
    preset: str = "default",
    channel_axis: int | None = None,
    time_axis: int | None = None,
    mask: Any = None,
    spacing: Sequence[float] | None = None,
    strokes: Any = None,
    *,
    tiled: bool = False,
    **settings: Any,
) -> Iterator[State]:
    """Like `segment`, with one state per iteration. The last is the result."""
    chosen = Settings(preset=preset, **settings)
    source = open_source(image, channel_axis, time_axis, mask, spacing)
    if _needs_tiles(source, chosen, tiled):
        from napari_mmseg.scale.route import fit_tiled

        if strokes is not None:
            raise ValueError("Strokes need an image that fits in memory. Paint on a crop, and apply its model.")
        return fit_tiled(source, chosen)
    checked = check_image(source.data, channel_axis, time_axis, mask, spacing)
    return fitter_for(preset).fit(checked, chosen, check_strokes(strokes, checked))


def iterate_model(
    model: Model,
    image: Any,
    channel_axis: int | None,
    time_axis: int | None,
    mask: Any,
    spacing: Sequence[float] | None,
    tiled: bool = False,
) -> Iterator[State]:
    source = open_source(image, channel_axis, time_axis, mask, spacing)
    if source.layout.n_channels != model.n_channels:
        raise ValueError(
            f"The model was fitted on {model.n_channels} channel(s), but the image has {source.layout.n_channels}."
        )
    if _needs_tiles(source, model.settings.changed(n_classes=len(model.owners)), tiled):
        from napari_mmseg.scale.route import apply_tiled

        return apply_tiled(source, model)
    checked = check_image(source.data, channel_axis, time_axis, mask, spacing)
    return fitter_for(model.settings.preset).apply(checked, model)


def finish(states: Iterator[State]) -> State:
    """Run a fit to its end."""
    return deque(states, maxlen=1)[0]


def _needs_tiles(source: Source, settings: Settings, asked: bool) -> bool:
    needed = memory_needed(source.data.shape, source.dtype, source.layout.channel_axis, settings)
    limit = memory_limit()
    if (asked or needed > limit) and settings.preset not in TILED_PRESETS:
        raise ValueError(
            f"The preset {settings.preset} cannot work in tiles. On the whole image it needs about "
            f"{format_size(needed)} of memory, and the limit is {format_size(limit)}. Use default, or crop the image."
        )
    return asked or needed > limit
