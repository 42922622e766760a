"""Tracks of the objects in a time-lapse, as columns of their table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from napari_mmseg.analysis.linking import linking
from napari_mmseg.analysis.units import heading_of
from napari_mmseg.core.palette import class_colour
from napari_mmseg.core.state import Steps
from napari_mmseg.methods.base import outcome

N_COLOURS = 48


def track_objects(
    objects: Any, time_axis: int = 0, spacing: Sequence[float] | None = None, max_step: float | None = None
) -> dict[str, list]:
    """Link the objects of a time-lapse from frame to frame, divisions included.

    Parameters
    ----------
    objects : array of int
        A label image with a time axis and two or three spatial axes. Any id but 0 is an object, and the ids of
        different frames need not be related. It may be a dask or Zarr array, which is read one frame at a time.
    time_axis : int
        Which axis is time.
    spacing : sequence of float, optional
        The pixel size along each spatial axis.
    max_step : float, optional
        How far an object may lie from where its motion so far would take it, in the unit of `spacing`. By default
        that follows from the objects' size and typical step.

    Returns
    -------
    dict of str to list
        Columns with a row for each object in each frame, in the order of `object_table`: object, frame, track,
        parent track, and the centre as z, y and x. Tracks count from 1. A division ends the mother's track and starts
        one for each daughter, whose parent track is the mother's. Any other track has the parent track 0.

    Raises
    ------
    ValueError
        If `objects` is not such a label image, or another argument does not fit it.

    Examples
    --------
    >>> table = track_objects(find_objects(result, 2), time_axis=0)
    >>> n_divisions = len(set(table["parent track"]) - {0})
    """
    objects = objects if hasattr(objects, "dtype") else np.asarray(objects)
    ndim = len(objects.shape)
    if ndim not in (3, 4) or not -ndim <= time_axis < ndim or objects.dtype.kind not in "biu":
        raise ValueError(
            f"The objects must be integers, with a time axis and 2 or 3 more. They are {objects.dtype} of shape "
            f"{objects.shape}, and the time axis is {time_axis}."
        )
    steps = np.ones(ndim - 1) if spacing is None else np.asarray(spacing, float)
    if steps.shape != (ndim - 1,) or not ((steps > 0) & (steps < np.inf)).all():
        raise ValueError(f"The spacing must be {ndim - 1} positive numbers, one for each spatial axis.")
    check_step(max_step)
    before = (slice(None),) * (time_axis % ndim)
    found = [_measured(np.asarray(objects[(*before, at)]), at, steps) for at in range(objects.shape[time_axis])]
    ids, frames, diameters, centres = (np.concatenate(parts) for parts in zip(*found, strict=True))
    links = outcome(linking(frames, centres, diameters, max_step))
    table = {"object": ids, "frame": frames, "track": links.tracks, "parent track": links.parents}
    table |= dict(zip("zyx"[1 - ndim :], centres.T, strict=True))
    order = np.argsort(ids, kind="stable")
    return {heading: column[order].tolist() for heading, column in table.items()}


def check_step(max_step: float | None) -> None:
    if max_step is not None and not 0 < max_step < np.inf:
        raise ValueError(f"The largest step must be above 0, not {max_step:g}.")


def tracking(table: Mapping[str, Any], unit: str | None, max_step: float | None) -> Steps[dict[str, np.ndarray]]:
    """Return the columns that tracking adds to the table of the objects of a time-lapse."""
    if "frame" not in table:
        raise ValueError("Only a time-lapse can be tracked, and this image has no time axis.")
    if "track" in table or "parent track" in table:
        raise ValueError("The objects have a column “track” or “parent track” already. Give that step another name.")
    centres = np.column_stack([table[heading] for axis in "zyx" if (heading := heading_of(axis, unit)) in table])
    diameters = np.asarray(table[heading_of("diameter", unit)])
    links = yield from linking(np.asarray(table["frame"]), centres, diameters, max_step)
    return {"track": links.tracks, "parent track": links.parents}


def track_figures(table: Mapping[str, Any]) -> dict[str, float]:
    """Return the numbers of tracks and of divisions, or nothing if the objects were not tracked."""
    if "parent track" not in table:
        return {}
    return {
        "tracks": len(np.unique(table["track"])),
        "divisions": int(np.count_nonzero(np.unique(table["parent track"]))),
    }


def track_colour(track: int) -> str:
    return class_colour((track - 1) % N_COLOURS)


def track_labels(objects: Any, table: Mapping[str, Any], time_axis: int) -> Any:
    """Return the label image with each object's track in place of its number. It is lazy if `objects` is."""
    order = np.lexsort((table["object"], table["frame"]))
    ids, frames, tracks = (np.asarray(table[heading], np.int64)[order] for heading in ("object", "frame", "track"))
    starts = np.searchsorted(frames, np.arange(objects.shape[time_axis] + 1))
    dtype = np.uint16 if tracks.max(initial=0) < 2**16 else np.uint32

    def relabelled(block: np.ndarray, frame: int) -> np.ndarray:
        rows, labels, inside = slice(starts[frame], starts[frame + 1]), np.zeros(block.shape, dtype), block != 0
        labels[inside] = tracks[rows][np.searchsorted(ids[rows], block[inside])]
        return labels

    planes = np.moveaxis(objects, time_axis, 0)
    if isinstance(objects, np.ndarray):
        return np.stack([relabelled(plane, frame) for frame, plane in enumerate(planes)], time_axis)
    return np.stack([plane.map_blocks(relabelled, frame, dtype=dtype) for frame, plane in enumerate(planes)], time_axis)


def _measured(labels: np.ndarray, frame: int, steps: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the ids in one frame, with their frame, diameters and centres as the table of objects has them."""
    where = np.nonzero(labels)
    ids, ranks, pixels = np.unique(labels[where].astype(np.int64), return_inverse=True, return_counts=True)
    centres = np.column_stack([np.bincount(ranks, along, len(ids)) / pixels for along in where]) * steps
    is_volume = sum(size > 1 for size in labels.shape) == 3
    sizes = pixels * (steps if is_volume else steps[np.argsort(labels.shape, kind="stable")[-2:]]).prod()
    return (
        ids,
        np.full(len(ids), frame),
        np.cbrt(6 * sizes / np.pi) if is_volume else np.sqrt(4 * sizes / np.pi),
        centres,
    )
