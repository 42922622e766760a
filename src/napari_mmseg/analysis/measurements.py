"""The table of objects."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_mmseg.analysis.classes import measured_axes, pixel_measure, with_unit
from napari_mmseg.analysis.shapes import boundary_sizes
from napari_mmseg.core.image import Image
from napari_mmseg.core.moments import label_moments
from napari_mmseg.core.state import State


def object_table(
    state: State, objects: np.ndarray, unit: str | None = None, channel_names: Sequence[str] | None = None
) -> dict[str, list]:
    """Measure each object.

    Parameters
    ----------
    state : State
        The result.
    objects : numpy.ndarray
        A label image of the objects, as `find_objects` returns it.
    unit : str, optional
        The unit of the image's spacing, such as "µm", for the headings.
    channel_names : sequence of str, optional
        The names of the channels, for the headings. Without them, the channels are numbered.

    Returns
    -------
    dict of str to list
        Columns with one row per object, for its size, intensities, centre and shape. Length and width are those of the
        ellipse or ellipsoid with the same second moments.

    Raises
    ------
    ValueError
        If `objects` does not have the shape of the labels.

    Examples
    --------
    >>> diameters = object_table(result, objects, unit="µm")["diameter (µm)"]
    """
    if objects.shape != state.image.shape:
        raise ValueError(f"The objects have shape {objects.shape}, but the result has {state.image.shape}.")
    image, count = state.image, int(objects.max())
    axes = measured_axes(image)
    moments = label_moments(objects, image.recorded, count)
    heading, pixel = pixel_measure(image, unit)
    sizes = moments.pixels * pixel
    centres, extents = _centres_and_extents(objects, moments.pixels, image)
    diameters = np.cbrt(6 * sizes / np.pi) if len(axes) == 3 else np.sqrt(4 * sizes / np.pi)
    table = {"object": np.arange(1, count + 1)}
    if image.time_axis is not None:
        table["frame"] = np.rint(centres[image.time_axis]).astype(int)
    table |= {heading: sizes, with_unit("diameter", unit): diameters}
    table |= {name: np.array(column) for name, column in moments.columns(channel_names).items()}
    table |= {with_unit("length", unit): extents[:, -1], with_unit("width", unit): extents[:, 0]}
    table |= {with_unit(name, unit): centres[axis] for name, axis in zip("zyx"[-len(axes) :], axes, strict=True)}
    table |= {"pixels": moments.pixels, "on border": on_border(objects, count, image)}
    # Later columns go last, so that those before them keep their places.
    means = {name: table[name] for name in table if name.startswith("mean")}
    table |= {f"total{name.removeprefix('mean')}": mean * moments.pixels for name, mean in means.items()}
    boundaries = boundary_sizes(objects, count, image)
    name = with_unit("surface", unit and f"{unit}²") if len(axes) == 3 else with_unit("perimeter", unit)
    ratios = np.pi * diameters ** (len(axes) - 1) / np.where(boundaries > 0, boundaries, np.nan)
    table |= {name: boundaries, "roundness": np.minimum(ratios if len(axes) == 3 else ratios**2, 1)}
    return {name: column[moments.pixels > 0].tolist() for name, column in table.items()}


def _neighbours(image: Image) -> np.ndarray:
    """Across faces, along the axes that are measured."""
    ndim = len(image.shape)
    structure = np.zeros((3,) * ndim, bool)
    for axis in measured_axes(image):
        structure[tuple(slice(None) if other == axis else 1 for other in range(ndim))] = True
    return structure


def on_border(objects: np.ndarray, count: int, image: Image) -> np.ndarray:
    rim = ~ndimage.binary_erosion(image.inside, _neighbours(image))
    return np.bincount(objects[rim], minlength=count + 1)[1:] > 0


def _centres_and_extents(objects: np.ndarray, pixels: np.ndarray, image: Image) -> tuple[np.ndarray, np.ndarray]:
    """(axes of the image, objects) centroids, and (objects, measured axes) principal diameters, rising."""
    where = np.nonzero(objects)
    rows = objects[where].astype(np.intp) - 1

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(rows, values, len(pixels)) / np.maximum(pixels, 1)

    positions = [index * step for index, step in zip(where, image.spacing, strict=True)]
    centres = np.array([mean(position) for position in positions])
    axes = measured_axes(image)
    offsets = [positions[axis] - centres[axis][rows] for axis in axes]
    covariances = np.array([[mean(first * second) for first in offsets] for second in offsets]).T
    covariances += np.diag([image.spacing[axis] ** 2 / 12 for axis in axes])  # a pixel's own extent
    return centres, 2 * np.sqrt((len(axes) + 2) * np.linalg.eigvalsh(covariances))
