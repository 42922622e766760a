"""What each class holds: its size, and its mean and spread in every channel."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from napari_mmseg.analysis.units import heading_of
from napari_mmseg.core.image import Image, Layout
from napari_mmseg.core.model import SET_ASIDE, Model
from napari_mmseg.core.moments import LabelMoments
from napari_mmseg.core.state import State

_RIM_SAMPLE = 4096


def class_table(
    state: State,
    unit: str | None = None,
    channel_names: Sequence[str] | None = None,
    moments: Sequence[LabelMoments] | None = None,
) -> dict[str, list]:
    """Measure each class. A time-lapse is summed over its frames.

    Parameters
    ----------
    state : State
        The result.
    unit : str, optional
        The unit of the image's spacing, such as "µm", for the headings.
    channel_names : sequence of str, optional
        The names of the channels, for the headings. Without them, the channels are numbered.
    moments : sequence of LabelMoments, optional
        `state.frame_moments`, if it has been computed already.

    Returns
    -------
    dict of str to list
        Columns with one row per class: label, name, colour, pixels, share, area or volume, global weight, and the mean
        and standard deviation in each channel.

    Examples
    --------
    >>> shares = class_table(result)["share"]
    """
    whole = reduce(add, moments or state.frame_moments)
    return table_of_moments(state.model, whole, state.image, unit, channel_names)


def frame_table(
    state: State,
    unit: str | None = None,
    channel_names: Sequence[str] | None = None,
    moments: Sequence[LabelMoments] | None = None,
) -> dict[str, list]:
    """The class table of each frame of a time-lapse, one below the other. Frames count from 0."""
    if state.image.time_axis is None:
        raise ValueError("The image has no time axis, so it has no table per frame.")
    table: dict[str, list] = {}
    for frame, own in enumerate(moments or state.frame_moments):
        rows = table_of_moments(state.model, own, state.image, unit, channel_names)
        for name, column in ({"frame": [frame] * state.n_classes} | rows).items():
            table.setdefault(name, []).extend(column)
    return table


def table_of_moments(
    model: Model,
    moments: LabelMoments,
    layout: Image | Layout,
    unit: str | None = None,
    channel_names: Sequence[str] | None = None,
) -> dict[str, list]:
    heading, pixel = pixel_measure(layout, unit)
    return {
        "label": list(range(1, len(model.classes) + 1)),
        "name": list(model.names),
        "colour": list(model.colours),
        "pixels": moments.pixels.tolist(),
        "share": (moments.pixels / max(moments.pixels.sum(), 1)).tolist(),
        heading: (moments.pixels * pixel).tolist(),
        "global weight": model.global_weights.tolist(),
    } | moments.columns(channel_names)


def spectrum_table(
    state: State,
    channel_names: Sequence[str] | None = None,
    wavelengths: Sequence[float] | None = None,
    wavelength_unit: str | None = None,
) -> dict[str, list]:
    """A row per class and channel. Channels count from 1. `wavelengths`, one for each channel, add a column."""
    columns = list(reduce(add, state.frame_moments).columns().values())
    means, spreads = columns[::2], columns[1::2]
    names = channel_names if channel_names and len(channel_names) == len(means) else [""] * len(means)
    rows = [
        (label, name, number, channel, mean[label - 1], spread[label - 1])
        for label, name in enumerate(state.model.names, 1)
        for number, (channel, mean, spread) in enumerate(zip(names, means, spreads, strict=True), 1)
    ]
    headings = "label", "name", "channel", "channel name", "mean", "sd"
    table = {heading: list(column) for heading, column in zip(headings, zip(*rows, strict=True), strict=True)}
    if wavelengths and len(wavelengths) == len(means):
        heading = f"wavelength ({wavelength_unit})" if wavelength_unit else "wavelength"
        table[heading] = list(wavelengths) * state.n_classes
    return table


def specimen_labels(model: Model) -> list[int]:
    """Return the labels of all classes but the one in which an old model holds artefacts."""
    return [label for label, name in enumerate(model.names, 1) if name != SET_ASIDE]


def measured_axes(layout: Image | Layout) -> list[int]:
    """The two or three axes that an area or a volume spans."""
    spatial = [axis for axis in range(len(layout.shape)) if axis != layout.time_axis]
    extended = [axis for axis in spatial if layout.shape[axis] > 1]
    return extended if len(extended) >= 2 else spatial[-2:]


def named_axes(image: Image) -> list[str]:
    """Return "x", "y" or "z" for each measured axis. Unless the image names them all so, the last is x."""
    axes = measured_axes(image)
    names = [image.axis_names[axis].lower() for axis in axes] if image.axis_names else []
    return names if len(set(names) & set("zyx")) == len(axes) else list("zyx"[-len(axes) :])


def pixel_measure(layout: Image | Layout, unit: str | None) -> tuple[str, float]:
    """A heading such as "area (µm²)", and how much of that one pixel is."""
    axes = measured_axes(layout)
    name = "volume" if len(axes) == 3 else "area"
    return heading_of(name, unit, len(axes)), math.prod(layout.spacing[axis] for axis in axes)


def rim_shares(labels: np.ndarray, image: Image, n_classes: int) -> np.ndarray:
    """Return each class's share of the image's outer pixels or, where most of those are masked, of all its pixels."""
    rng = np.random.default_rng(0)
    points = rng.integers(labels.shape, size=(_RIM_SAMPLE, labels.ndim))
    on_rim, axes = points.copy(), rng.choice(image.spatial_axes, _RIM_SAMPLE)
    on_rim[np.arange(_RIM_SAMPLE), axes] = rng.integers(2, size=_RIM_SAMPLE) * (np.take(labels.shape, axes) - 1)
    sample = labels[*on_rim.T]
    sample = sample if np.count_nonzero(sample) > _RIM_SAMPLE / 2 else labels[*points.T]
    return np.bincount(sample, minlength=n_classes + 1)[1:] / _RIM_SAMPLE
