"""A class as separate objects, with their measurements."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_mmseg.analysis.classes import pixel_measure, specimen_labels
from napari_mmseg.analysis.clumps import split_clumps
from napari_mmseg.analysis.measurements import DropBorder, object_table, on_border
from napari_mmseg.analysis.outlines import Outlines, as_labelled, enclosed, redrawn
from napari_mmseg.analysis.painting import unpainted
from napari_mmseg.analysis.shapes import planes_of, steps_of
from napari_mmseg.analysis.units import in_range
from napari_mmseg.core.image import Image
from napari_mmseg.core.state import State
from napari_mmseg.features.values import Values

__all__ = ["find_objects", "object_table", "typical_size", "within_limits"]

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
    drop_border: DropBorder = False,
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
    drop_border : bool or "sides"
        Drop objects that touch the border of the image or of its mask. With "sides", the first and last slice of a
        volume are no border.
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
    objects: np.ndarray, image: Image, min_size: float, max_size: float | None, drop_border: DropBorder
) -> np.ndarray:
    """Return the objects that pass these options of `find_objects`, numbered from 1 in the same order."""
    if max_size is not None and max_size < min_size:
        raise ValueError(f"The largest size, {max_size:g}, is below the smallest, {min_size:g}.")
    if drop_border not in (False, True, "sides"):
        raise ValueError(f'drop_border must be False, True or "sides", not {drop_border!r}.')
    sizes = np.bincount(objects.ravel())[1:] * pixel_measure(image, None)[1]
    kept = in_range(sizes, min_size, max_size)
    if drop_border:
        kept &= ~on_border(objects, len(sizes), image, sides_only=drop_border == "sides")
    return _only(objects, kept)


def typical_size(sizes: np.ndarray) -> float:
    """That of the piece which holds the median pixel, so that specks do not count, however many there are."""
    return float(np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf"))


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
