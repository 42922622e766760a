"""A result in the document, and how its classes lead to those of a later one."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from napari_mmseg.analysis.comparison import successors
from napari_mmseg.analysis.painting import with_labels
from napari_mmseg.analysis.script import Code, Script, embedded
from napari_mmseg.core.palette import class_colour
from napari_mmseg.core.regions import grown, shape_of, subdivide
from napari_mmseg.core.state import State
from napari_mmseg.document.marks import Painting
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.tiles import Tiles
from napari_mmseg.scale.state import TiledState
from napari_mmseg.steering import recolour, rename

_COMPARED_BLOCKS, _COMPARED_PIXELS = 12, 1 << 15


class Teacher(NamedTuple):
    """The last result on another image or preview, whose strokes go on training the model."""

    name: str  # of its state, in the script
    source: LayerSource
    state: State
    strokes: Painting  # as they were when the model moved on


@dataclass(frozen=True, eq=False)
class Result:
    source: LayerSource
    state: State
    script: Script
    outcome: str  # a sentence for the status line, such as "Found 3 classes."
    # The next three are tokens, which are compared by identity.
    run: object = field(default_factory=object)  # shared by the results that one Run led to
    lineage: object = field(default_factory=object)  # shared by those in which a class id means the same class
    labelling: object = field(default_factory=object)  # shared by those with the same labels
    is_steered: bool = False  # whether the user has had a hand in its classes
    hidden: frozenset[int] | None = None  # the ids of the classes that are not tinted; None for the background
    levels_of: "Result | None" = None  # the result whose hierarchy the count slider is walking
    tiles: Tiles | None = None  # the labels of an image beyond memory, once they have been computed
    teachers: tuple[Teacher, ...] = ()
    # The lineage of the result before this run, and the id here of each class there. Tiles take a while to compare.
    inherited: tuple[object, dict[int, int]] | None = None

    @property
    def is_tiled(self) -> bool:
        return isinstance(self.state, TiledState)

    @property
    def class_ids(self) -> list[int]:
        """The ids of the classes, in the order of their labels."""
        return [tag.class_id for tag in self.state.model.classes]

    def why_not_in_memory(self, purpose: str) -> str:
        return f"This image is too large {purpose}. Use “Preview here” on a part of it." if self.is_tiled else ""

    def state_in_memory(self, purpose: str) -> State:
        if self.is_tiled:
            raise ValueError(self.why_not_in_memory(purpose))
        return self.state

    def edited(self, edit: Callable[..., State], *arguments: Any) -> "Result":
        """`edit` is one of the functions of `steering`."""
        script = self.script.then_call(edit, *arguments)
        return replace(self, state=edit(self.state, *arguments), script=script, levels_of=None, is_steered=True)

    def relabelled(self, state: State, script: Script, outcome: str) -> "Result":
        """Return the next result of the same run, with other labels."""
        changes: dict[str, Any] = {"labelling": object(), "is_steered": True, "levels_of": None, "tiles": None}
        return replace(self, state=state, script=script, outcome=outcome, **changes)

    def named_after(self, earlier: "Result") -> "Result":
        """With the names and colours that the user gave to much the same pixels in an earlier run."""
        later_ids = _successors_by_overlap(earlier, self)
        result = replace(self, inherited=(earlier.lineage, later_ids))
        for tag in (tag for tag in earlier.state.model.classes if tag.class_id in later_ids):
            label = self.class_ids.index(later_ids[tag.class_id]) + 1
            if tag.name:
                result = result.edited(rename, label, tag.name)
            if tag.colour != class_colour(tag.class_id):
                result = result.edited(recolour, label, tag.colour)
        return result

    def painted(self, edits: Painting) -> "Result":
        """With the labels as the user has corrected them by hand. It is for measuring and saving."""
        if not edits or self.is_tiled:
            return self
        labels = self.state.labels.copy()
        np.put(labels, *edits.as_labels(self.state.model).on(self.source))
        if np.array_equal(labels, self.state.labels):
            return self
        script = self.script.then(lambda: embedded("painted", labels)).then_call(with_labels, Code("painted"))
        return replace(self, state=with_labels(self.state, labels), script=script)


def class_successors(before: Result, after: Result) -> dict[int, int]:
    """For each class id that has one, return the id of the same class in a later result of the same image."""
    old, new = before.state, after.state
    if before.lineage is after.lineage:
        surviving = {class_id: class_id for class_id in before.class_ids if class_id in after.class_ids}
        if old.maps is not new.maps:
            return surviving
        # The components are the same, so they tell which class a merged one went into.
        pairs = zip(old.model.component_class, new.model.component_class, strict=True)
        return {before.class_ids[was]: after.class_ids[now] for was, now in pairs} | surviving
    if not (before.is_tiled or after.is_tiled):
        return _successors_by_overlap(before, after)
    lineage, later_ids = after.inherited or (None, {})
    return later_ids if lineage is before.lineage else {}


def _successors_by_overlap(before: Result, after: Result) -> dict[int, int]:
    """Ids mean nothing from one run to the next, so a class is followed by the pixels that it had."""
    if not before.source.overlaps(after.source):
        return {}
    pairs = (before, after), (after, before)
    old, new = (_compared_labels(own, other) for own, other in pairs)
    return {before.class_ids[was - 1]: after.class_ids[now - 1] for was, now in successors(old, new).items()}


def _compared_labels(own: Result, other: Result) -> np.ndarray:
    """Return the labels where both results have some. If either is in tiles, only a few blocks of that are read."""
    common, state = own.source.part_of_labels(other.source.region), own.state
    if not (own.is_tiled or other.is_tiled):
        return state.labels[common]
    blocks = subdivide(common, grown([1] * len(common), shape_of(common), _COMPARED_PIXELS))
    chosen = np.random.default_rng(0).permutation(len(blocks))[:_COMPARED_BLOCKS]
    read = state.read_labels if isinstance(state, TiledState) else state.labels.__getitem__
    return np.concatenate([read(blocks[number]).ravel() for number in chosen])
