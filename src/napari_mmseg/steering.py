"""Corrections to a result. Each gives a new state, and leaves the old one as it was."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.core.state import State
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
    model, method = state.model, method_for(state.settings)
    members = np.flatnonzero(model.owners == index)
    if len(members) > 1:
        side, weights, owners = method.part(state, members), model.mixture.weights[members], model.owners.copy()
        owners[members[side if weights[side].sum() <= weights[~side].sum() else ~side]] = state.n_classes
        return replace(state, fitted=model.reassigned(owners))
    if len(model.owners) == MAX_CLASSES:
        raise ValueError(f"A result holds at most {MAX_CLASSES} classes.")
    return method.split(state, int(members[0]))


def refine(state: State, strokes: Any = None) -> Iterator[State]:
    """Go on fitting from a state, and yield the new states. Its classes keep their names and colours.

    `strokes` is a label image, 0 where unpainted. A value pins its pixels to the class that now has this label, and a
    value above `n_classes` starts a new class.
    """
    _require_memory(state, "Refining")
    method = method_for(state.settings)
    return states_of(method.resume(state, method.checked_strokes(strokes, state.image, state.settings)))


def _index(state: State, label: int) -> int:
    if not isinstance(label, int | np.integer) or not 1 <= label <= state.n_classes:
        raise ValueError(f"There is no class {label}: the labels run from 1 to {state.n_classes}.")
    return int(label) - 1


def _require_memory(state: State, action: str) -> None:
    if not isinstance(state.image.inside, np.ndarray):
        raise ValueError(f"{action} needs an image that fits in memory. Work on a crop, and apply its model.")


def _retagged(state: State, label: int, **changes: Any) -> State:
    new = replace(state.model.classes[_index(state, label)], **changes)
    classes = tuple(new if tag.track == new.track else tag for tag in state.fitted.classes)
    hierarchy = state.hierarchy and replace(state.hierarchy, tags={**state.hierarchy.tags, new.track: new})
    return replace(state, fitted=replace(state.fitted, classes=classes), hierarchy=hierarchy)
