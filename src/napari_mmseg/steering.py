"""Corrections to a result. Each gives a new state, and leaves the old one as it was."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_mmseg.core.regions import Region, shape_of
from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.core.state import State
from napari_mmseg.kernels.blas import limit_blas_threads
from napari_mmseg.learning.method import Learning, method_of
from napari_mmseg.learning.uncertainty import most_uncertain_pixel
from napari_mmseg.methods import method_for
from napari_mmseg.methods.base import states_of


def rename(state: State, label: int, name: str) -> State:
    return _retagged(state, label, name=name)


def recolour(state: State, label: int, colour: str) -> State:
    """`colour` is #rrggbb."""
    return _retagged(state, label, colour=colour)


def merge(state: State, labels: Iterable[int]) -> State:
    """Make one class of several. It takes the name and colour of the heaviest."""
    indices = sorted({_index(state, label) for label in labels})
    if len(indices) < 2:
        raise ValueError("Choose at least two classes to merge.")
    groups = np.arange(state.n_classes)
    groups[indices] = indices[0]
    return replace(state, fitted=state.model.regrouped(groups))


def split(state: State, label: int) -> State:
    """Make two classes of one. No other class changes."""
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
    strokes: Any = None,
    *,
    first: Region | None = None,
    others: Sequence[tuple[State, Any]] = (),
    features: str | None = None,
) -> Iterator[State]:
    """Teach a result with strokes or, without any, go on fitting it. Yields the new states.

    Its classes keep their names and colours, and under strokes their labels too.

    Parameters
    ----------
    strokes : array of int, optional
        All the strokes so far, as a label image that is 0 where unpainted. A value is the class that now has this
        label, and a value above `n_classes` starts a new class. A taught state has its features ready for more.
    first : tuple of slices, optional
        A region of the labels. The first state has only this relabelled.
    others : sequence of (state, strokes), optional
        Other images and their strokes, with the same meaning of the values. All of them train one model.
    features : str, optional
        Replaces the setting of that name.
    """
    _require_memory(state, "Refining")
    if strokes is None and not others:
        return limit_blas_threads(states_of(method_of(state.fitted).resume(state)))
    settings, method = state.settings.changed(features=features or state.settings.features), method_for(state.settings)

    def checked(own: State, painted: Any) -> np.ndarray:
        _require_memory(own, "Refining")
        if own.image.n_channels != state.image.n_channels:
            counts = f"{state.image.n_channels} and {own.image.n_channels}"
            raise ValueError(f"Images that train one model must have as many channels, but these have {counts}.")
        found = method.checked_strokes(painted, own.image, settings)
        return np.zeros(own.image.shape, np.uint8) if found is None else found

    paintings = [(other, checked(other, painted)) for other, painted in others]
    return limit_blas_threads(
        Learning(method).teach(state, checked(state, strokes), settings, paintings, _region(state, first))
    )


def next_stroke(state: State, within: Region | None = None) -> tuple[int, ...] | None:
    """The index of the pixel where a stroke would help most, or None if the result is sure of all of them.

    It is the middle of the patch that holds most doubt. `within` is a region of the labels, as a tuple of slices.
    """
    _require_memory(state, "Pointing to a stroke")
    return most_uncertain_pixel(state, _region(state, within) or tuple(slice(0, size) for size in state.image.shape))


def _region(state: State, given: Region | None) -> Region | None:
    """With every start and stop spelt out."""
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
