"""The table of objects. Each of its measurements is one function, and one line of `MEASUREMENTS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from napari_mmseg.analysis.frames_in_blocks import frames_of, recorded_count, workspace_for
from napari_mmseg.analysis.gathering import measured, roster_of
from napari_mmseg.analysis.regions import Intensities, Regions
from napari_mmseg.analysis.units import heading_of
from napari_mmseg.core.image import Image
from napari_mmseg.core.moments import channel_suffixes
from napari_mmseg.core.state import State, Steps
from napari_mmseg.kernels.compiled import exact_kernel
from napari_mmseg.methods.base import outcome
from napari_mmseg.scale.checkpoint import Checkpoint
from napari_mmseg.scale.passes import Columns
from napari_mmseg.scale.scratch import scratch_column

_PIXEL_BYTES = 56  # the memory that measuring needs, besides that for the channels
_LISTING = 0.1  # the share of the time that listing the objects takes


def object_table(
    state: State, objects: Any, unit: str | None = None, channel_names: Sequence[str] | None = None
) -> dict[str, list]:
    """Measure each object.

    Parameters
    ----------
    state : State
        The result. If its axes are not in the order z, y, x, name them with `State.with_axis_names`.
    objects : array of int
        A label image of the objects, from `find_objects` or from another program. Any id but 0 is an object. It may
        be a dask or Zarr array.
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
    return as_lists(outcome(measuring(state.image, state, objects, unit, channel_names)))


def measure_objects(
    image: Image, objects: np.ndarray, unit: str | None = None, channel_names: Sequence[str] | None = None
) -> dict[str, list]:
    """Return the table of `object_table` for an image that need not have been segmented."""
    return as_lists(outcome(measuring(image, None, objects, unit, channel_names)))


def as_lists(table: Columns) -> dict[str, list]:
    return {heading: column.tolist() for heading, column in table.items()}


def measuring(
    image: Image,
    state: State | None,
    objects: Any,
    unit: str | None,
    channel_names: Sequence[str] | None,
    checkpoint: Checkpoint | None = None,
    *terms: object,
) -> Steps[Columns]:
    """Yield the progress, and return the table of `object_table` as arrays. In blocks, they are mapped from disk.

    With a checkpoint, `terms` must change whenever the objects do.
    """
    objects = objects if isinstance(getattr(objects, "dtype", None), np.dtype) else np.asarray(objects)
    if tuple(objects.shape) != image.shape:
        raise ValueError(f"The objects have shape {objects.shape}, but the image has {image.shape}.")
    if objects.dtype.kind not in "biu":
        raise ValueError(f"The objects must be numbered with integers, not with {objects.dtype}.")
    suffixes = channel_suffixes(recorded_count(image, state), channel_names)
    pixel_bytes = _PIXEL_BYTES + 3 * len(suffixes) * image.recorded.dtype.itemsize
    terms = (*terms, unit, suffixes, image.axis_names, [each.name for each in MEASUREMENTS])
    space = workspace_for(image, state, "measuring objects", pixel_bytes, checkpoint, *terms)
    frames, rosters = frames_of(image, state), []
    piece = space.piece(frames[0].shape, 1, pixel_bytes)
    for frame in frames:
        rosters.append((yield from roster_of(frame.part_of(space, 1, last=_LISTING), frame.of(objects), piece)))
    # The rows go by id, and then by frame.
    rows = np.argsort(np.argsort(np.concatenate([roster.ids for roster in rosters]), kind="stable"))
    columns, first = partial(_columns, unit, suffixes), 0
    table: Columns = {}
    for frame, roster in zip(frames, rosters, strict=True):
        done = yield from measured(frame.part_of(space, 2, _LISTING), frame, frame.of(objects), roster, piece, columns)
        for found in done:
            table = table or _empty_table(found, len(rows), is_on_disk=space.block_bytes is not None)
            places = rows[first + np.searchsorted(roster.ids, found["object"])]
            for heading, column in found.items():
                table[heading][places] = column
        first += len(roster.ids)
    return table


def _empty_table(like: Columns, length: int, is_on_disk: bool) -> Columns:
    if not is_on_disk or not length:
        return {heading: np.empty(length, column.dtype) for heading, column in like.items()}
    return {heading: scratch_column(length, column.dtype) for heading, column in like.items()}


def _frame(regions: Regions) -> np.ndarray | None:
    return None if regions.frame is None else np.full(len(regions.ids), regions.frame)


def _size(regions: Regions, ndim: int) -> np.ndarray | None:
    return regions.pixels * regions.steps.prod() if regions.ndim == ndim else None


def _diameter(regions: Regions) -> np.ndarray:
    sizes = regions.pixels * regions.steps.prod()
    return np.cbrt(6 * sizes / np.pi) if regions.ndim == 3 else np.sqrt(4 * sizes / np.pi)


def _centre(regions: Regions, axis: str) -> np.ndarray | None:
    return regions.centres[regions.axis_names.index(axis)] if axis in regions.axis_names else None


def _boundary(regions: Regions, ndim: int) -> np.ndarray | None:
    return regions.boundaries if regions.ndim == ndim else None


def _roundness(regions: Regions) -> np.ndarray:
    ratios = np.pi * _diameter(regions) ** (regions.ndim - 1) / regions.boundaries
    return np.minimum(ratios if regions.ndim == 3 else ratios**2, 1)


def _solidity(regions: Regions) -> np.ndarray:
    return regions.pixels / regions.hulls.pixels


def _total(channel: Intensities) -> np.ndarray:
    return channel.sum(channel.values)


def _mean(channel: Intensities) -> np.ndarray:
    # Rounding must not give an object of one value a mean beside that value, and so a spread.
    return np.clip(_total(channel) / channel.counts, channel.reduce(np.minimum), channel.reduce(np.maximum))


def _sd(channel: Intensities) -> np.ndarray:
    offsets = channel.values - np.repeat(_mean(channel), channel.lengths)
    return np.sqrt(channel.sum(offsets**2) / channel.counts)


def _median(channel: Intensities) -> np.ndarray:
    if channel.weights is None:
        return _medians(channel.values, channel.starts, channel.lengths)
    middles = np.cumsum(channel.counts) - channel.counts + [(channel.counts - 1) // 2, channel.counts // 2]
    return channel.values[np.searchsorted(np.cumsum(channel.weights), middles, side="right")].mean(axis=0)


@exact_kernel
def _medians(values: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    medians = np.empty(len(starts))
    for n in range(len(starts)):
        medians[n] = np.median(values[starts[n] : starts[n] + lengths[n]])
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
    Measurement("on border", lambda regions: regions.on_border),
    Measurement("total", _total, per_channel=True),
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


def _columns(unit: str | None, suffixes: Sequence[str], regions: Regions) -> Columns:
    table: dict[str, np.ndarray | None] = {}
    for per_channel, group in groupby(MEASUREMENTS, key=lambda measurement: measurement.per_channel):
        if per_channel:
            table |= _channel_columns(regions, list(group), suffixes)
        else:
            table |= {heading_of(each.name, unit, each.power): each.function(regions) for each in group}
    return {heading: column for heading, column in table.items() if column is not None}


def _channel_columns(regions: Regions, group: list[Measurement], suffixes: Sequence[str]) -> Columns:
    """Measure one channel at a time, so that a cube of spectra is never in memory as float64."""
    columns = {}
    for channel, suffix in enumerate(suffixes):
        intensities = regions.intensities(channel)
        for measurement in group:
            if (statistic := measurement.function(intensities)) is not None:
                columns[measurement.name + suffix] = intensities.for_all_regions(statistic)
    return columns
