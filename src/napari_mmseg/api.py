"""The way in from Python."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from napari_mmseg.fitters import fitter_for
from napari_mmseg.image import check_image, check_strokes
from napari_mmseg.model import Model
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
    **settings: Any,
) -> State:
    """Find the classes of an image and label its pixels.

    Parameters
    ----------
    image : array
        Any real dtype. Every axis but `channel_axis` and `time_axis` is spatial, and there are two or three of those.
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
    **settings
        Fields of `Settings`, which override the preset.
    """
    return finish(iterate(image, preset, channel_axis, time_axis, mask, spacing, strokes, **settings))


def iterate(
    image: Any,
    preset: str = "default",
    channel_axis: int | None = None,
    time_axis: int | None = None,
    mask: Any = None,
    spacing: Sequence[float] | None = None,
    strokes: Any = None,
    **settings: Any,
) -> Iterator[State]:
    """Like `segment`, with one state per iteration. The last is the result."""
    chosen = Settings(preset=preset, **settings)
    checked = check_image(image, channel_axis, time_axis, mask, spacing)
    return fitter_for(preset).fit(checked, chosen, check_strokes(strokes, checked))


def iterate_model(
    model: Model,
    image: Any,
    channel_axis: int | None,
    time_axis: int | None,
    mask: Any,
    spacing: Sequence[float] | None,
) -> Iterator[State]:
    checked = check_image(image, channel_axis, time_axis, mask, spacing)
    if len(checked.channels) != model.n_channels:
        raise ValueError(
            f"The model was fitted on {model.n_channels} channel(s), but the image has {len(checked.channels)}."
        )
    return fitter_for(model.settings.preset).apply(checked, model)


def finish(states: Iterator[State]) -> State:
    """Run a fit to its end."""
    return deque(states, maxlen=1)[0]
