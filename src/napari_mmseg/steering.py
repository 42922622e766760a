"""Corrections to a result. Each gives a new state, and leaves the old one as it was."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_mmseg.core.regions import Region, shape_of, whole_of
from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.core.sparse_labels import SparseLabels
from napari_mmseg.core.state import Progress, State
from napari_mmseg.kernels.blas import limit_blas_threads
from napari_mmseg.learning.method import Learning, method_of, with_painted_artefacts
from napari_mmseg.learning.uncertainty import most_uncertain_pixel
from napari_mmseg.methods import method_for
from napari_mmseg.methods.base import outcome, states_of
from napari_mmseg.scale.looking import look_at, within_memory
from napari_mmseg.scale.state import TiledState
from napari_mmseg.scale.teaching import teach


def rename(state: State, label: int, name: str) -> State:
    """Give a class a name.

    Parameters
    ----------
    state : State
        The result.
    label : int
        The label of the class, from 1.
    name : str
        The new name.

    Returns
    -------
    State
        The result with that name.

    Raises
    ------
    ValueError
        If there is no such class.
    """
    return _retagged(state, label, name=name)


def recolour(state: State, label: int, colour: str) -> State:
    """Give a class another colour.

    Parameters
    ----------
    state : State
        The result.
    label : int
        The label of the class, from 1.
    colour : str
        The new colour, as #rrggbb.

    Returns
    -------
    State
        The result with that colour.

    Raises
    ------
    ValueError
        If there is no such class, or the colour is written in another way.
    """
    return _retagged(state, label, colour=colour)


def merge(state: State, labels: Iterable[int]) -> State:
    """Make one class of several. It takes the name and colour of the one with the greatest global weight.

    Parameters
    ----------
    state : State
        The result.
    labels : iterable of int
        The labels of the classes to merge.

    Returns
    -------
    State
        The result with fewer classes.

    Raises
    ------
    ValueError
        If a label is unknown, or fewer than two are given.
    """
    indices = sorted({_index(state, label) for label in labels})
    if len(indices) < 2:
        raise ValueError("Choose at least two classes to merge.")
    groups = np.arange(state.n_classes)
    groups[indices] = indices[0]
    return replace(state, fitted=state.model.regrouped(groups))


def split(state: State, label: int) -> State:
    """Make two classes of one. No other class gains or loses a pixel.

    Parameters
    ----------
    state : State
        The result.
    label : int
        The label of the class, from 1.

    Returns
    -------
    State
        The result with one more class.

    Raises
    ------
    ValueError
        If the class cannot be split, or the image does not fit in memory.
    """
    index = _index(state, label)
    _require_memory(state, "Splitting")
    model, method = state.model, method_of(state.fitted)
    members = np.flatnonzero(model.component_class == index)
    if len(members) > 1:
        side, weights, component_class = (
            method.part(state, members),
            model.mixture.weights[members],
            model.component_class.copy(),
        )
        component_class[members[side if weights[side].sum() <= weights[~side].sum() else ~side]] = state.n_classes
        return replace(state, fitted=model.reassigned(component_class))
    if len(model.component_class) == MAX_CLASSES:
        raise ValueError(f"A result holds at most {MAX_CLASSES} classes.")
    return method.split(state, int(members[0]))


def refine(
    state: State,
    strokes: ArrayLike | None = None,
    *,
    first: Region | None = None,
    others: Sequence[tuple[State, ArrayLike | None]] = (),
    features: str | None = None,
) -> Iterator[State]:
    """Correct a result with strokes or, without any, go on fitting it.

    The classes keep their names and colours. With strokes they keep their labels too.

    Parameters
    ----------
    state : State
        The result. If it came from earlier strokes, its features are reused.
    strokes : array_like of int, optional
        All the strokes so far, as a label image that is 0 where unpainted. A value names the class that now has this
        label, and a value above `n_classes` starts a new class. For a large image, use `SparseLabels`.
    first : tuple of slice, optional
        A region to relabel before the rest. The first state has only this region changed. A result in tiles ignores
        it, since its tiles are labelled only when they are read.
    others : sequence of (State, array_like), optional
        Other images and their strokes, in which the values mean the same. All of them train one model.
    features : str, optional
        A new value for the setting `features`.

    Yields
    ------
    State
        The next state. The last is the new result.

    Raises
    ------
    ValueError
        If the preset takes no strokes, or the strokes do not match the image. A result in tiles needs strokes.

    Examples
    --------
    >>> *_, result = refine(result, strokes)
    """
    return states_of(run_refinement(state, strokes, first=first, others=others, features=features))


def run_refinement(
    state: State,
    strokes: ArrayLike | None = None,
    *,
    first: Region | None = None,
    others: Sequence[tuple[State, ArrayLike | None]] = (),
    features: str | None = None,
) -> Iterator[State | Progress]:
    """Yield the states of `refine`, and between them the progress of the work on a large image."""
    if strokes is None and not others:
        _require_memory(state, "Refining without strokes")
        return limit_blas_threads(method_of(state.fitted).resume(state))
    method = method_for(state.settings)

    def checked(own: State, painted: ArrayLike | None) -> tuple[State, SparseLabels]:
        if own.image.n_channels != state.image.n_channels:
            counts = f"{state.image.n_channels} and {own.image.n_channels}"
            raise ValueError(f"Images that train one model must have as many channels, but these have {counts}.")
        raster = own.raster if isinstance(own, TiledState) else own.image.with_artefacts()
        found = method.checked_strokes(painted, raster, state.settings, state.n_classes)
        return with_painted_artefacts(own, found), found or SparseLabels(raster.shape)

    paintings = [checked(own, painted) for own, painted in [(state, strokes), *others]]
    settings = paintings[0][0].settings
    settings = settings.changed(features=features or settings.features)
    return limit_blas_threads(teach(Learning(method), paintings, settings, _region(state, first)))


def in_stroke_order(state: State) -> State:
    """Number the classes of a result from `segment(strokes=...)` as the strokes were numbered, not by intensity.

    Parameters
    ----------
    state : State
        The result.

    Returns
    -------
    State
        The result in which the lowest stroke value has label 1. Classes that were not painted come last.
    """
    order = np.argsort([tag.class_id for tag in state.model.classes])
    return replace(state, fitted=state.model.reordered(order), keeps_ids=True)


def next_stroke(state: State, within: Region | None = None) -> tuple[int, ...] | None:
    """Find where a stroke would help most: the middle of the patch in which the result is least certain.

    Parameters
    ----------
    state : State
        The result.
    within : tuple of slice, optional
        The region of the labels to search. A result in tiles needs one.

    Returns
    -------
    tuple of int or None
        The index of a pixel, or None if the result is certain everywhere.

    Raises
    ------
    ValueError
        If the region is not valid.
    """
    region = _region(state, within)
    if not isinstance(state, TiledState):
        return most_uncertain_pixel(state, region or whole_of(state.image.shape))
    if region is None:
        raise ValueError("In a result in tiles, give the region to search, such as one slice.")
    region = within_memory(state, region)
    pixel = most_uncertain_pixel(outcome(look_at(state, region)), whole_of(shape_of(region)))
    return pixel and tuple(index + part.start for index, part in zip(pixel, region, strict=True))


def _region(state: State, given: Region | None) -> Region | None:
    """Check a region, and fill in every start and stop that it leaves out."""
    if given is None:
        return None
    shape = state.image.shape
    if not isinstance(given, tuple) or len(given) != len(shape) or not all(isinstance(part, slice) for part in given):
        raise ValueError(f"A region must be a tuple of {len(shape)} slices, one per axis of the labels.")
    region = tuple(slice(*part.indices(size)[:2]) for part, size in zip(given, shape, strict=True))
    if min(shape_of(region)) < 1:
        raise ValueError("The region holds no pixel of the image.")
    return region


def _index(state: State, label: int) -> int:
    if not isinstance(label, int | np.integer) or not 1 <= label <= state.n_classes:
        raise ValueError(f"There is no class {label}: the labels run from 1 to {state.n_classes}.")
    return int(label) - 1


def _require_memory(state: State, action: str) -> None:
    if not isinstance(state.image.inside, np.ndarray):
        raise ValueError(f"{action} needs an image that fits in memory. Work on a crop, and apply its model.")


def _retagged(state: State, label: int, **changes: Any) -> State:
    new = replace(state.model.classes[_index(state, label)], **changes)
    classes = tuple(new if tag.class_id == new.class_id else tag for tag in state.fitted.classes)
    hierarchy = state.hierarchy and replace(state.hierarchy, tags={**state.hierarchy.tags, new.class_id: new})
    return replace(state, fitted=replace(state.fitted, classes=classes), hierarchy=hierarchy)
