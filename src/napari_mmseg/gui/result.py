"""A result as the window holds it, and as it is drawn."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from napari_mmseg.analysis.classes import class_table
from napari_mmseg.analysis.comparison import successors
from napari_mmseg.analysis.frames import Frame, frame_of
from napari_mmseg.analysis.painting import with_labels
from napari_mmseg.analysis.script import Code, Script, embedded
from napari_mmseg.analysis.soft_maps import SoftMaps, sketched_labels
from napari_mmseg.core.model import Model
from napari_mmseg.core.moments import frame_moments
from napari_mmseg.core.palette import class_colour
from napari_mmseg.core.state import Progress, State
from napari_mmseg.gui.kinds import STACKS
from napari_mmseg.gui.source import LayerSource
from napari_mmseg.gui.tiles import Tiles
from napari_mmseg.scale.state import TiledState
from napari_mmseg.steering import recolour, rename

FOUND = "found"  # the outcome of a run that went to its end
_DIMMED = 0.12  # the opacity of the other classes while some are highlighted


class Teacher(NamedTuple):
    """The last result on another image, whose strokes go on training the model."""

    name: str  # of its state, in the script
    source: LayerSource
    state: State


@dataclass(frozen=True, eq=False)
class Result:
    """One entry of the undo list."""

    source: LayerSource
    state: State
    script: Script
    outcome: str  # how it came about, as in "converged after 12 iterations"
    run: object = field(default_factory=object)  # shared by the results that one Run led to
    labelling: object = field(default_factory=object)  # shared by those with the same labels
    hidden: frozenset[int] = frozenset()  # tracks
    levels_of: "Result | None" = None  # the result whose hierarchy the count slider is walking
    tiles: Tiles | None = None  # for an image beyond memory
    lineage: object = field(default_factory=object)  # shared by those in which a track is the same class
    teachers: tuple["Teacher", ...] = ()  # the painted images that its model came by

    def state_in_memory(self, purpose: str) -> State:
        if self.tiles is not None:
            raise ValueError(f"This image is too large {purpose}. Use “Preview here” on a part of it.")
        return self.state

    def edited(self, edit: Callable[..., State], *arguments: Any) -> "Result":
        """`edit` is one of the functions of `steering`."""
        script = self.script.then_call(edit, *arguments)
        return replace(self, state=edit(self.state, *arguments), script=script, levels_of=None)

    def named_after(self, earlier: "Result") -> "Result":
        """With the names and colours that the user gave to much the same pixels in an earlier run."""
        result, tags = self, earlier.state.model.classes
        if isinstance(self.state, TiledState) or earlier.tiles or not self.source.has_pixels_of(earlier.source):
            return result
        for label, heir in successors(earlier.state.labels, self.state.labels).items():
            tag = tags[label - 1]
            if tag.name:
                result = result.edited(rename, heir, tag.name)
            if tag.colour != class_colour(tag.class_id):
                result = result.edited(recolour, heir, tag.colour)
        return result

    def painted(self, labels: np.ndarray | None) -> "Result":
        """With the labels as the user has painted them, if they have."""
        if labels is None:
            return self
        script = self.script.then(lambda: embedded("painted", labels)).then_call(with_labels, Code("painted"))
        return replace(self, state=with_labels(self.state, labels), script=script)


@dataclass(frozen=True, eq=False)
class View:
    """What is on screen. Parts that are not known, or not yet, are None."""

    source: LayerSource
    frame: Frame
    maps: SoftMaps | None = None
    is_whole: bool = False  # a map that it lacks is one that the preset lacks
    shading: np.ndarray | None = None
    progress: Progress | None = None
    excluded: np.ndarray | None = None  # true on the artefacts that were left out


def view_of(
    source: LayerSource,
    state: State,
    muted: Collection[int] = (),
    tiles: Tiles | None = None,
    is_last: bool = True,
    with_stacks: bool = False,
) -> View:
    """Slow, so for the worker's thread. The shading comes only with the last view of a run."""
    if isinstance(state, TiledState):
        naming = source.table_unit, source.channel_names
        table = class_table(state, *naming, tiles.moments) if tiles and tiles.moments else None
        return View(
            source, Frame(state.model, state.history, {"labels": tiles.levels} if tiles else {}, table), None, True
        )
    maps = SoftMaps.of(state, sketched=not is_last)
    frame = frame_of(state, maps, muted)
    planes = zip(STACKS, (maps.posterior, maps.local_weights), strict=True) if with_stacks else ()
    pictures = frame.pictures | {key: maps.per_class(values) for key, values in planes if values is not None}
    measured, names = source.measured(state)
    moments = frame_moments(pictures["labels"], measured.image, state.n_classes)
    table = class_table(state, source.table_unit, names, moments)
    frame = replace(frame, pictures=pictures, table=table)
    return View(source, frame, maps, is_last, state.shading if is_last else None, excluded=state.excluded)


def quick_view(result: Result) -> View:
    """The labels alone, which the main thread can afford. They are coarse if the fine ones would take long."""
    state = result.state
    labels = sketched_labels(state) if result.tiles is None else result.tiles.levels
    return View(result.source, Frame(state.model, state.history, {"labels": labels}))


def muted_ids(model: Model, hidden: Collection[int], highlighted: Collection[int]) -> set[int]:
    class_ids = {tag.class_id for tag in model.classes}
    return set(hidden) | (class_ids - set(highlighted) if class_ids & set(highlighted) else set())


def class_colours(model: Model, hidden: Collection[int], highlighted: Collection[int], faded: bool) -> list[str]:
    """As #rrggbbaa. `faded` makes a class as faint as its global weight is small."""
    weights = model.global_weights
    # The root keeps a rare class in sight until it is really on its way out.
    strengths = np.sqrt(weights / weights.max()) if faded else np.ones(len(weights))
    opacities = dict.fromkeys(muted_ids(model, hidden, highlighted), _DIMMED) | dict.fromkeys(hidden, 0.0)
    return [
        f"{tag.colour}{round(255 * strength * opacities.get(tag.class_id, 1)):02x}"
        for tag, strength in zip(model.classes, strengths, strict=True)
    ]
