"""A class as separate objects, with their measurements."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_mmseg.analysis.classes import measured_axes, pixel_measure, specimen_labels, with_unit
from napari_mmseg.analysis.clumps import split_clumps
from napari_mmseg.analysis.outlines import Outlines, as_labelled, enclosed, redrawn
from napari_mmseg.analysis.painting import unpainted
from napari_mmseg.analysis.shapes import boundary_sizes, planes_of, steps_of
from napari_mmseg.core.image import Image
from napari_mmseg.core.moments import label_moments
from napari_mmseg.core.state import State
from napari_mmseg.features.values import Values

_SPECK = 0.1  # of a usual object's size
_THICK = 0.55  # of the class's typical radius, which a dim object must have to make up for its dimness
_RESOLVED = 10  # pixels; the side of a square or cube from which a piece says how large objects are


def find_objects(
    state: State,
    label: int,
    split_touching: bool = True,
    fill_holes: bool = False,
    min_size: float = 0,
    max_size: float | None = None,
    drop_border: bool = False,
    *,
    splitting: float = 0.5,
    exact: bool = False,
) -> np.ndarray:
    """Divide a class into separate objects. Each frame of a time-lapse has objects of its own.

    Parameters
    ----------
    state : State
        The result.
    label : int
        The label of the class, from 1.
    split_touching : bool
        Cut clumps of touching objects apart.
    fill_holes : bool
        Fill the holes in each object.
    min_size : float
        The least area or volume to keep, in the units of the image's spacing.
    max_size : float, optional
        The greatest area or volume to keep.
    drop_border : bool
        Drop objects that touch the border of the image or of its mask.
    splitting : float
        How readily touching objects are cut, from 0 to 1.
    exact : bool
        Use the class's pixels as they are. By default, specks are dropped, each object is redrawn at its own edge, and
        dim objects are added. Labels painted by hand, and classes that were not fitted on plain values, such as those
        learnt from strokes, keep their borders either way.

    Returns
    -------
    numpy.ndarray
        A uint32 label image in which the objects are numbered from 1.

    Raises
    ------
    ValueError
        If there is no such class, an option is out of range, or the image does not fit in memory.

    Examples
    --------
    >>> objects = find_objects(result, label=2, min_size=20)
    """
    if not 1 <= label <= state.n_classes:
        raise ValueError(f"The result has classes 1 to {state.n_classes}, not {label}.")
    if not 0 <= splitting <= 1:
        raise ValueError(f"splitting must be from 0 to 1, not {splitting:g}.")
    image, before = state.image, unpainted(state)
    if not isinstance(image.inside, np.ndarray):
        raise ValueError("Objects need an image that fits in memory. Work on a crop, or allow more memory.")
    redraws = not exact and isinstance(before.fitted.features, Values) and label <= before.n_classes
    steps = steps_of(image) / steps_of(image).min()
    asides = sorted(set(range(1, state.n_classes + 1)) - {label, *specimen_labels(state.model)})
    objects, count = np.zeros(image.shape, np.uint32), 0
    by_hand = state.maps.components != before.labels if before is not state else np.broadcast_to(False, image.shape)
    for frame, labels, is_painted, *planes in planes_of(image, objects, state.labels, by_hand, *image.channels):
        if not (labels == label).any():
            continue
        if not exact and (is_aside := np.isin(labels, asides)).any():
            labels = np.where(is_aside, label * enclosed(is_aside, labels == label), labels)
        region, channels = labels == label, np.stack(planes)
        outlines = redrawn(labels, label, channels, steps) if redraws and min(labels.shape) > 1 else None
        outlines = outlines or as_labelled(region, channels, labels > 0, steps)
        outlines = replace(outlines, region=np.where(is_painted, region, outlines.region))
        if fill_holes:
            outlines = replace(outlines, region=ndimage.binary_fill_holes(outlines.region) & (labels > 0))
        pieces = split_clumps(outlines, steps, splitting) if split_touching else ndimage.label(outlines.region)[0]
        if not exact:
            is_wanted = np.bincount(pieces[is_painted], minlength=pieces.max() + 1)[1:] > 0
            pieces = _only(pieces, _real(pieces, outlines, steps) | is_wanted)
        frame[...] = np.where(pieces > 0, pieces + count, 0)
        count += int(pieces.max())
    return within_limits(objects, image, min_size, max_size, drop_border)


def within_limits(
    objects: np.ndarray, image: Image, min_size: float, max_size: float | None, drop_border: bool
) -> np.ndarray:
    """Return the objects that pass these options of `find_objects`, numbered from 1 in the same order."""
    if max_size is not None and max_size < min_size:
        raise ValueError(f"The largest size, {max_size:g}, is below the smallest, {min_size:g}.")
    sizes = np.bincount(objects.ravel())[1:] * pixel_measure(image, None)[1]
    kept = (sizes >= min_size) & (sizes <= (np.inf if max_size is None else max_size))
    if drop_border:
        kept &= ~_on_border(objects, len(sizes), image)
    return _only(objects, kept)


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
    table |= {"pixels": moments.pixels, "on border": _on_border(objects, count, image)}
    # Later columns go last, so that those before them keep their places.
    means = {name: table[name] for name in table if name.startswith("mean")}
    table |= {f"total{name.removeprefix('mean')}": mean * moments.pixels for name, mean in means.items()}
    boundaries = boundary_sizes(objects, count, image)
    name = with_unit("surface", unit and f"{unit}²") if len(axes) == 3 else with_unit("perimeter", unit)
    ratios = np.pi * diameters ** (len(axes) - 1) / np.where(boundaries > 0, boundaries, np.nan)
    table |= {name: boundaries, "roundness": np.minimum(ratios if len(axes) == 3 else ratios**2, 1)}
    return {name: column[moments.pixels > 0].tolist() for name, column in table.items()}


def typical_size(sizes: np.ndarray) -> float:
    """That of the piece which holds the median pixel, so that specks do not count, however many there are."""
    return float(np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf"))


def _neighbours(image: Image) -> np.ndarray:
    """Across faces, along the axes that are measured."""
    ndim = len(image.shape)
    structure = np.zeros((3,) * ndim, bool)
    for axis in measured_axes(image):
        structure[tuple(slice(None) if other == axis else 1 for other in range(ndim))] = True
    return structure


def _real(pieces: np.ndarray, outlines: Outlines, steps: np.ndarray) -> np.ndarray:
    """Per piece from 1: whether it is neither a speck, nor a ripple of the background."""
    count, numbers = int(pieces.max()), pieces[outlines.region]

    def total(where: np.ndarray) -> np.ndarray:
        return np.bincount(numbers, where[outlines.region], count + 1)[1:]

    sizes = total(outlines.region)
    kept = total(outlines.is_class) > sizes / 2
    if not kept.all():
        is_deep = ndimage.distance_transform_edt(outlines.region, steps) >= _THICK * outlines.radius
        kept |= (total(is_deep) > 0) & (total(outlines.is_distinct | outlines.is_class) > 0)
    if not kept.any():
        return kept
    typical, resolved = typical_size(sizes[kept]), sizes[kept & (sizes >= _RESOLVED**pieces.ndim)]
    # Where sizes range widely, as those of pores do, a few large objects must not make specks of the rest.
    usual = min(typical, np.median(resolved)) if len(resolved) else typical
    return kept & (sizes >= _SPECK * usual)


def _only(objects: np.ndarray, kept: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(kept) * kept).astype(np.uint32)[objects]


def _on_border(objects: np.ndarray, count: int, image: Image) -> np.ndarray:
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
