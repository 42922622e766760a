"""The table of objects. Each of its measurements is one function, and one line of `MEASUREMENTS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, Literal

import numpy as np

from napari_mmseg.analysis.classes import measured_axes, named_axes
from napari_mmseg.analysis.regions import Intensities, Regions
from napari_mmseg.analysis.units import heading_of
from napari_mmseg.core.image import Image
from napari_mmseg.core.moments import channel_suffixes
from napari_mmseg.core.state import State
from napari_mmseg.kernels.compiled import exact_kernel

DropBorder = bool | Literal["sides"]


def object_table(
    state: State, objects: np.ndarray, unit: str | None = None, channel_names: Sequence[str] | None = None
) -> dict[str, list]:
    """Measure each object.

    Parameters
    ----------
    state : State
        The result. If its axes are not in the order z, y, x, name them with `State.with_axis_names`.
    objects : numpy.ndarray
        A label image of the objects, from `find_objects` or from another program. Any id but 0 is an object.
    unit : str, optional
        The unit of the image's spacing, such as "µm", for the headings.
    channel_names : sequence of str, optional
        The names of the channels, for the headings. Without them, the channels are numbered.

    Returns
    -------
    dict of str to list
        Columns with one row per object, for its size, intensities, centre and shape. In a time-lapse, an id has a row
        for each frame that it is in.

    Raises
    ------
    ValueError
        If `objects` does not hold integers, or does not have the shape of the labels.

    Examples
    --------
    >>> diameters = object_table(result, objects, unit="µm")["diameter (µm)"]
    """
    return measure_objects(state.image, objects, unit, channel_names)


def measure_objects(
    image: Image, objects: np.ndarray, unit: str | None = None, channel_names: Sequence[str] | None = None
) -> dict[str, list]:
    """Return the table of `object_table` for an image that need not have been segmented."""
    objects = np.asarray(objects)
    if objects.shape != image.shape:
        raise ValueError(f"The objects have shape {objects.shape}, but the image has {image.shape}.")
    if objects.dtype.kind not in "biu":
        raise ValueError(f"The objects must be numbered with integers, not with {objects.dtype}.")
    regions = Regions(image, objects.astype(np.uint8) if objects.dtype == bool else objects)
    table: dict[str, np.ndarray | None] = {}
    for per_channel, group in groupby(MEASUREMENTS, key=lambda measurement: measurement.per_channel):
        if per_channel:
            table |= _channel_columns(regions, list(group), channel_names)
        else:
            table |= {heading_of(each.name, unit, each.power): each.function(regions) for each in group}
    return {heading: column.tolist() for heading, column in table.items() if column is not None}


def on_border(objects: np.ndarray, count: int, image: Image, sides_only: bool = False) -> np.ndarray:
    """Tell for the objects from 1 to `count` whether they touch the edge of the image or of its mask.

    With `sides_only`, the first and last slice of a volume are no edge.
    """
    axes, inside = measured_axes(image), np.asarray(image.inside)
    rim = ~inside
    for axis, name in zip(axes, named_axes(image), strict=True):
        own_rim, own_inside = np.moveaxis(rim, axis, 0), np.moveaxis(inside, axis, 0)
        own_rim[1:] |= ~own_inside[:-1]
        own_rim[:-1] |= ~own_inside[1:]
        if not (sides_only and len(axes) == 3 and name == "z"):
            own_rim[[0, -1]] = True
    return np.bincount(objects[rim], minlength=count + 1)[1:] > 0


def _frame(regions: Regions) -> np.ndarray | None:
    return None if regions.image.time_axis is None else regions.frames


def _size(regions: Regions, ndim: int) -> np.ndarray | None:
    return regions.pixels * regions.steps.prod() if regions.ndim == ndim else None


def _diameter(regions: Regions) -> np.ndarray:
    sizes = regions.pixels * regions.steps.prod()
    return np.cbrt(6 * sizes / np.pi) if regions.ndim == 3 else np.sqrt(4 * sizes / np.pi)


def _centre(regions: Regions, axis: str) -> np.ndarray | None:
    return regions.centres[regions.axis_names.index(axis)] if axis in regions.axis_names else None


def _is_on_border(regions: Regions) -> np.ndarray:
    return on_border(regions.numbered, len(regions.ids), regions.image)


def _boundary(regions: Regions, ndim: int) -> np.ndarray | None:
    return regions.boundaries if regions.ndim == ndim else None


def _roundness(regions: Regions) -> np.ndarray:
    ratios = np.pi * _diameter(regions) ** (regions.ndim - 1) / regions.boundaries
    return np.minimum(ratios if regions.ndim == 3 else ratios**2, 1)


def _solidity(regions: Regions) -> np.ndarray:
    return regions.pixels / regions.hulls.pixels


def _mean(channel: Intensities) -> np.ndarray:
    # Rounding must not give an object of one value a mean beside that value, and so a spread.
    return np.clip(channel.reduce(np.add) / channel.counts, channel.reduce(np.minimum), channel.reduce(np.maximum))


def _sd(channel: Intensities) -> np.ndarray:
    offsets = channel.values - np.repeat(_mean(channel), channel.counts)
    return np.sqrt(np.add.reduceat(offsets**2, channel.starts) / channel.counts)


def _median(channel: Intensities) -> np.ndarray:
    return _medians(channel.values, channel.starts, channel.counts)


@exact_kernel
def _medians(values: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    medians = np.empty(len(starts))
    for n in range(len(starts)):
        medians[n] = np.median(values[starts[n] : starts[n] + counts[n]])
    return medians


@dataclass(frozen=True)
class Measurement:
    """`function` takes the `Regions` and returns a value for each, or None if the image has no such column.

    With `per_channel`, it takes the `Intensities` of each channel in turn.
    """

    name: str
    function: Callable[[Any], np.ndarray | None]
    power: int = 0  # of the unit of length: 1 for a length, 2 for an area and 3 for a volume
    per_channel: bool = False


# This is the order of the columns. Add new ones at the end, since users' programs may count on the places of the rest.
MEASUREMENTS = [
    Measurement("object", lambda regions: regions.ids),
    Measurement("frame", _frame),
    Measurement("area", partial(_size, ndim=2), power=2),
    Measurement("volume", partial(_size, ndim=3), power=3),
    Measurement("diameter", _diameter, power=1),
    Measurement("mean", _mean, per_channel=True),
    Measurement("sd", _sd, per_channel=True),
    Measurement("length", lambda regions: regions.principal_diameters[:, -1], power=1),
    Measurement("width", lambda regions: regions.principal_diameters[:, 0], power=1),
    Measurement("z", partial(_centre, axis="z"), power=1),
    Measurement("y", partial(_centre, axis="y"), power=1),
    Measurement("x", partial(_centre, axis="x"), power=1),
    Measurement("pixels", lambda regions: regions.pixels),
    Measurement("on border", _is_on_border),
    Measurement("total", lambda channel: channel.reduce(np.add), per_channel=True),
    Measurement("perimeter", partial(_boundary, ndim=2), power=1),
    Measurement("surface", partial(_boundary, ndim=3), power=2),
    Measurement("roundness", _roundness),
    Measurement("median", _median, per_channel=True),
    Measurement("min", lambda channel: channel.reduce(np.minimum), per_channel=True),
    Measurement("max", lambda channel: channel.reduce(np.maximum), per_channel=True),
    Measurement("solidity", _solidity),
    Measurement("max Feret", lambda regions: regions.hulls.max_feret, power=1),
    Measurement("min Feret", lambda regions: regions.hulls.min_feret, power=1),
]


def _channel_columns(regions: Regions, group: list[Measurement], names: Sequence[str] | None) -> dict[str, Any]:
    """Measure one channel at a time, so that a cube of spectra is never in memory as float64."""
    channels, columns = regions.image.recorded, {}
    for suffix, channel in zip(channel_suffixes(len(channels), names), channels, strict=True):
        intensities = Intensities(regions, np.asarray(channel))
        for measurement in group:
            if (statistic := measurement.function(intensities)) is not None:
                columns[measurement.name + suffix] = intensities.for_all_regions(statistic)
    return columns
