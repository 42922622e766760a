"""Each class's share of every slice."""

import numpy as np

from napari_mmseg.analysis.classes import measured_axes, named_axes
from napari_mmseg.analysis.units import heading_of
from napari_mmseg.core.regions import Region
from napari_mmseg.core.state import State, Steps
from napari_mmseg.kernels.compiled import exact_kernel
from napari_mmseg.methods.base import outcome
from napari_mmseg.volumes.blocks import Blocks, shares


def slice_table(state: State, axis: str | None = None, unit: str | None = None) -> dict[str, list]:
    """Measure each class's share slice by slice, such as the porosity along a core.

    Parameters
    ----------
    state : State
        The result, in memory or in tiles.
    axis : {"x", "y", "z"}, optional
        The axis along which the slices are counted. The default is z, or y for a 2-D image.
    unit : str, optional
        The unit of the image's spacing, such as "µm", for the heading of the position.

    Returns
    -------
    dict of str to list
        Columns with one row per slice and class: frame (in a time-lapse), slice, the position, label, name, pixels and
        share. The share is of the slice's labelled pixels, and is NaN for a slice that lies wholly outside the mask.

    Raises
    ------
    ValueError
        If the image has no such axis.

    Examples
    --------
    >>> write_csv("slices.csv", slice_table(result, "z", "µm"))
    """
    return outcome(slice_steps(state, axis, unit))


def slice_steps(state: State, axis: str | None = None, unit: str | None = None) -> Steps[dict[str, list]]:
    """Yield the progress of `slice_table`, and return its table."""
    image, names, blocks = state.image, named_axes(state.image), Blocks(state)
    name = max(names) if axis is None else str(axis).lower()
    if name not in names:
        raise ValueError(f"The image has no axis {axis}. It has {', '.join(sorted(names))}.")
    along, time = measured_axes(image)[names.index(name)], image.time_axis
    counts = np.zeros((len(blocks.frames()), image.shape[along], state.n_classes + 1), np.int64)

    def count(region: Region) -> np.ndarray:
        labels = np.ascontiguousarray(blocks.labels(region))
        found = np.zeros((labels.shape[along], state.n_classes + 1), np.int64)
        _count(labels.reshape(-1, len(found), int(np.prod(labels.shape[along + 1 :]))), found)
        return found

    def add(region: Region, found: np.ndarray) -> None:
        counts[0 if time is None else region[time].start, region[along]] += found

    yield from blocks.prepare()
    yield from blocks.run("counting slices", count, blocks.regions(), add)
    pixels = counts[..., 1:]
    frames, slices, classes = np.indices(pixels.shape).reshape(3, -1)
    return ({} if time is None else {"frame": frames.tolist()}) | {
        "slice": slices.tolist(),
        heading_of(name, unit): (slices * image.spacing[along]).tolist(),
        "label": (classes + 1).tolist(),
        "name": list(state.model.names) * (len(classes) // state.n_classes),
        "pixels": pixels.ravel().tolist(),
        "share": shares(pixels, pixels.sum(axis=-1, keepdims=True)).ravel().tolist(),
    }


@exact_kernel
def _count(labels: np.ndarray, counts: np.ndarray) -> None:
    """Count the labels at each index along the middle one of three axes."""
    for outer in range(labels.shape[0]):
        for index in range(labels.shape[1]):
            for label in labels[outer, index]:
                counts[index, label] += 1
