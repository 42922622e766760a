"""Classes as separate objects."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from napari_mmseg.analysis.classes import pixel_measure, specimen_labels
from napari_mmseg.analysis.clumps import filled, split_clumps
from napari_mmseg.analysis.measurements import DropBorder, object_table, on_border
from napari_mmseg.analysis.outlines import Outlines, as_labelled, enclosed, redrawn, spread
from napari_mmseg.analysis.painting import unpainted
from napari_mmseg.analysis.shapes import planes_of, steps_of
from napari_mmseg.analysis.units import in_range
from napari_mmseg.core.image import Image
from napari_mmseg.core.state import State
from napari_mmseg.features.values import Values

__all__ = ["Pieces", "find_objects", "find_pieces", "object_table", "typical_size", "within_limits"]

_OF_THE_CLASS = 0.4  # At least this share of a redrawn object must lie in its class.
_SMALL = 0.3  # A piece under this share of the usual size is a speck, unless it is clear.
_CLEAR_SIDE = 5.5  # A clear piece fills at least a square or cube with this many pixels a side,
_CLEAR_CONTRAST = 5  # and stands out from what is around it by this many standard deviations.
_RESOLVED = 10  # pixels; the side of a square or cube from which a piece says how large objects are


class Pieces(NamedTuple):
    """Objects before any limits."""

    objects: np.ndarray  # uint32, numbered from 1
    is_speck: np.ndarray  # for each of those numbers


def find_objects(
    state: State,
    label: int | Sequence[int],
    split_touching: bool = True,
    fill_holes: bool = False,
    min_size: float = 0,
    max_size: float | None = None,
    drop_border: DropBorder = False,
    *,
    splitting: float = 0.5,
    exact: bool = False,
    return_dropped: bool = False,
) -> Any:
    """Divide one or more classes into separate objects. Each frame of a time-lapse has objects of its own.

    Parameters
    ----------
    state : State
        The result.
    label : int or sequence of int
        The label of the class, from 1, or those of several classes that count as one.
    split_touching : bool
        Cut clumps of touching objects apart.
    fill_holes : bool
        Fill the holes that one object encloses. A gap amid several objects stays empty.
    min_size : float
        The least area or volume to keep, in the units of the image's spacing. If it is above 0, it alone decides
        what is too small, and no piece is dropped as a speck.
    max_size : float, optional
        The greatest area or volume to keep.
    drop_border : bool or "sides"
        Drop objects that touch the border of the image or of its mask. With "sides", the first and last slice of a
        volume are no border.
    splitting : float
        How readily touching objects are cut, from 0 to 1.
    exact : bool
        Use the class's pixels as they are. By default, specks are dropped and each object is redrawn at its own edge.
        Labels painted by hand, and classes that were not fitted on plain values, such as those learnt from strokes,
        keep their borders either way.
    return_dropped : bool
        Also return how many objects were dropped, and why.

    Returns
    -------
    numpy.ndarray
        A uint32 label image in which the objects are numbered from 1.
    dict of str to int
        Only with `return_dropped`: the counts under "specks", "too small", "too large" and "on the border".

    Raises
    ------
    ValueError
        If there is no such class, an option is out of range, or the image does not fit in memory.

    Examples
    --------
    >>> objects = find_objects(result, label=2, min_size=20)
    """
    pieces = find_pieces(state, np.atleast_1d(label).tolist(), split_touching, fill_holes, splitting, exact)
    objects, dropped = within_limits(pieces, state.image, min_size, max_size, drop_border)
    return (objects, dropped) if return_dropped else objects


def find_pieces(
    state: State, labels: Sequence[int], split_touching: bool, fill_holes: bool, splitting: float, exact: bool
) -> Pieces:
    """Return the objects of `find_objects` before its limits. Without any label there are none."""
    if unknown := [label for label in labels if not 1 <= label <= state.n_classes]:
        raise ValueError(f"The result has classes 1 to {state.n_classes}, not {unknown[0]}.")
    if not 0 <= splitting <= 1:
        raise ValueError(f"splitting must be from 0 to 1, not {splitting:g}.")
    image, before = state.image, unpainted(state)
    if not isinstance(image.inside, np.ndarray):
        raise ValueError("Objects need an image that fits in memory. Work on a crop, or allow more memory.")
    redraws = not exact and isinstance(before.fitted.features, Values) and max(labels, default=0) <= before.n_classes
    steps = steps_of(image) / steps_of(image).min()
    asides = sorted(set(range(1, state.n_classes + 1)) - {*labels, *specimen_labels(state.model)})
    objects, is_speck = np.zeros(image.shape, np.uint32), np.zeros(0, bool)
    by_hand = state.maps.components != before.labels if before is not state else np.broadcast_to(False, image.shape)
    for frame, classes, is_painted, *planes in planes_of(image, objects, state.labels, by_hand, *image.channels):
        region = np.isin(classes, labels)
        if not region.any():
            continue
        if not exact and (is_aside := np.isin(classes, asides)).any():
            region = region | enclosed(is_aside, region)
            classes = np.where(is_aside, 0, classes)
        classes, channels = np.where(region, labels[0], classes), np.stack(planes)
        outlines = redrawn(classes, labels[0], channels, steps) if redraws and min(classes.shape) > 1 else None
        outlines = outlines or as_labelled(region, channels, classes > 0, steps)
        outlines = replace(outlines, region=np.where(is_painted, region, outlines.region))
        pieces = split_clumps(outlines, steps, splitting) if split_touching else ndimage.label(outlines.region)[0]
        is_in_class = _totals(pieces, outlines.is_class) >= _OF_THE_CLASS * _totals(pieces)
        pieces = _only(pieces, is_in_class & (_totals(pieces, region) > 0))
        specks = _specks(pieces, outlines, classes > 0) & (_totals(pieces, is_painted) == 0)
        pieces = filled(pieces, classes > 0) if fill_holes else pieces
        frame[...] = np.where(pieces > 0, pieces + len(is_speck), 0)
        is_speck = np.append(is_speck, specks & (not exact))
    return Pieces(objects, is_speck)


def within_limits(
    pieces: Pieces, image: Image, min_size: float, max_size: float | None, drop_border: DropBorder
) -> tuple[np.ndarray, dict[str, int]]:
    """Return the objects that pass these options of `find_objects`, numbered from 1, and the counts of the others."""
    if max_size is not None and max_size < min_size:
        raise ValueError(f"The largest size, {max_size:g}, is below the smallest, {min_size:g}.")
    if drop_border not in (False, True, "sides"):
        raise ValueError(f'drop_border must be False, True or "sides", not {drop_border!r}.')
    objects, count = pieces.objects, len(pieces.is_speck)
    pixels = np.bincount(objects.ravel(), minlength=count + 1)[1:]
    sizes = pixels * pixel_measure(image, None)[1]
    reasons = {
        "specks": pieces.is_speck & (min_size == 0),
        "too small": ~in_range(sizes, min_size, None),
        "too large": ~in_range(sizes, None, max_size),
        "on the border": on_border(objects, count, image, drop_border == "sides") if drop_border else False,
    }
    kept, dropped = pixels > 0, {}
    for reason, applies in reasons.items():
        dropped[reason] = int(np.count_nonzero(kept & applies))
        kept &= np.logical_not(applies)
    return _only(objects, kept), dropped


def typical_size(sizes: np.ndarray) -> float:
    """That of the piece which holds the median pixel, so that specks do not count, however many there are."""
    return float(np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf"))


def _specks(pieces: np.ndarray, outlines: Outlines, inside: np.ndarray) -> np.ndarray:
    """Tell for each piece from 1 whether it is small beside the others, and not clearly a thing of its own."""
    sizes = _totals(pieces)
    if not len(sizes):
        return np.zeros(0, bool)
    typical, resolved = typical_size(sizes), sizes[sizes >= _RESOLVED**pieces.ndim]
    # Where sizes range widely, as those of pores do, a few large objects must not make specks of the rest.
    is_small = sizes < _SMALL * (min(typical, np.median(resolved)) if len(resolved) else typical)
    may_be_clear = is_small & (sizes >= _CLEAR_SIDE**pieces.ndim)
    return is_small & ~(may_be_clear & _stand_out(pieces, outlines, inside)) if may_be_clear.any() else is_small


def _stand_out(pieces: np.ndarray, outlines: Outlines, inside: np.ndarray) -> np.ndarray:
    """Tell for each piece whether it is well above a ring of background around it. A scrap of a clump has no ring."""
    count, is_background = int(pieces.max()), inside & ~ndimage.maximum_filter(outlines.region, 3)
    if not is_background.any():
        return np.zeros(count, bool)
    rings = ndimage.maximum_filter(pieces, 7) * is_background
    sizes, ring_sizes = _totals(pieces), _totals(rings, count=count)
    means, squares = (_totals(rings, outlines.contrast**n, count) / np.maximum(ring_sizes, 1) for n in (1, 2))
    noise = np.sqrt(np.maximum(squares - means**2, 0) + spread(outlines.contrast[is_background]) ** 2)
    has_ring = ring_sizes > 4 * sizes ** (1 - 1 / pieces.ndim)
    return has_ring & (_totals(pieces, outlines.contrast) / sizes - means > _CLEAR_CONTRAST * noise)


def _totals(pieces: np.ndarray, values: np.ndarray | None = None, count: int = 0) -> np.ndarray:
    """Return the sum of the values in each piece from 1, or without values its size."""
    is_inside = pieces > 0
    return np.bincount(pieces[is_inside], None if values is None else values[is_inside], count + 1)[1:]


def _only(objects: np.ndarray, kept: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(kept) * kept).astype(np.uint32)[objects]
