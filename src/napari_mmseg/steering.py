"""Corrections to a result. Each gives a new state, and leaves the old one as it was."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from napari_mmseg.fitters import fitter_for
from napari_mmseg.image import check_strokes
from napari_mmseg.model import Model
from napari_mmseg.selection.kmeans import kmeans, nearest
from napari_mmseg.settings import MAX_CLASSES
from napari_mmseg.state import State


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
    members = np.flatnonzero(state.model.owners == index)
    if len(members) > 1:
        return replace(state, fitted=state.model.parted(_lighter_side(state, members)))
    if len(state.model.owners) == MAX_CLASSES:
        raise ValueError(f"A result holds at most {MAX_CLASSES} classes.")
    divide = getattr(fitter_for(state.settings.preset), "divide", None)
    if divide is None:
        raise ValueError(f"The preset {state.settings.preset} cannot split this class. Run again with more classes.")
    return divide(state, int(members[0]))


def refine(state: State, strokes: Any = None) -> Iterator[State]:
    """Go on fitting from a state, and yield the new states. Its classes keep their names and colours.

    `strokes` is a label image, 0 where unpainted. A value pins its pixels to the class that now has this label, and a
    value above `n_classes` starts a new class.
    """
    _require_memory(state, "Refining")
    return fitter_for(state.settings.preset).resume(state, check_strokes(strokes, state.image))


def _index(state: State, label: int) -> int:
    if not isinstance(label, int | np.integer) or not 1 <= label <= state.n_classes:
        raise ValueError(f"There is no class {label}: the labels run from 1 to {state.n_classes}.")
    return int(label) - 1


def _require_memory(state: State, action: str) -> None:
    if not isinstance(state.image.inside, np.ndarray):
        raise ValueError(f"{action} needs an image that fits in memory. Work on a crop, and apply its model.")


def _retagged(state: State, label: int, **changes: Any) -> State:
    new = replace(state.model.classes[_index(state, label)], **changes)

    def retag(model: Model) -> Model:
        return replace(model, classes=tuple(new if tag.track == new.track else tag for tag in model.classes))

    hierarchy = state.hierarchy and replace(state.hierarchy, model=retag(state.hierarchy.model))
    return replace(state, fitted=retag(state.fitted), hierarchy=hierarchy)


def _lighter_side(state: State, members: np.ndarray) -> np.ndarray:
    """Some of a class's components: those that the hierarchy joined last, or else one cluster of their means."""
    levels = state.hierarchy
    if levels is not None and state.maps is levels.maps:
        cuts = (levels.groups(count)[levels.model.owners[members]] for count in range(2, levels.max_classes + 1))
        sides = next((groups for groups in cuts if np.ptp(groups)), members)
    else:
        means = np.ascontiguousarray(state.model.gaussians().means[members], float)
        sides = nearest(means, kmeans(means, 2, np.random.default_rng(0)))
    side = sides == sides[0] if np.ptp(sides) else members == members[0]
    weights = state.model.weights[members]
    return members[side if weights[side].sum() <= weights[~side].sum() else ~side]
