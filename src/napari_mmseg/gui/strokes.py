"""The user's strokes. A stroke's value is always the label of its class, so a saved layer means what it shows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels

from napari_mmseg.analysis.comparison import successors
from napari_mmseg.core.palette import class_colour
from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.core.state import State
from napari_mmseg.gui.kinds import label_colours, marked
from napari_mmseg.gui.result import Result
from napari_mmseg.gui.source import LayerSource


class SparseLabels(NamedTuple):
    """A label image that is nearly all 0."""

    pixels: np.ndarray = np.zeros(0, int)  # flat indices
    values: np.ndarray = np.zeros(0, np.uint8)

    def equals(self, other: "SparseLabels") -> bool:
        return all(map(np.array_equal, self, other))

    def renumbered(self, lookup: np.ndarray) -> "SparseLabels":
        return SparseLabels(self.pixels, lookup[self.values])

    def drawn(self, shape: tuple[int, ...]) -> np.ndarray:
        labels = np.zeros(shape, np.uint8)
        labels.flat[self.pixels] = self.values
        return labels


class StrokeLayer:
    """The strokes on one image, as a layer."""

    def __init__(self, source: LayerSource) -> None:
        self.source, self._painted = source, np.zeros(source.shape, np.uint8)
        data, keywords = source.placement.spread(self._painted), source.placement.keywords()
        self.layer = marked(Labels(data, name=f"{source.name} strokes", opacity=1.0, **keywords))
        self.layer.brush_size = max(3, min(source.shape[-2:]) // 80)
        self._colours: list[str] = []
        self.seen = SparseLabels()  # as they were when last looked at, which tells the user's changes from ours

    def lies_on(self, source: LayerSource) -> bool:
        return self.source.has_pixels_of(source) and self.source.placement.matches(source.placement)

    def read(self) -> SparseLabels:
        pixels = np.flatnonzero(self._painted)
        return SparseLabels(pixels, self._painted.ravel()[pixels])

    def add(self, labels: np.ndarray) -> None:
        """Of the source's shape. As with a stroke, napari can undo it."""
        spread = self.source.placement.spread(labels)
        where = np.nonzero(spread)
        self.layer.data_setitem(where, spread[where])

    def recolour(self, colours: list[str]) -> None:
        if colours != self._colours:
            self._colours, self.layer.colormap = colours, label_colours(colours)

    def clear(self) -> None:
        self.layer.data_setitem(np.nonzero(self.layer.data), 0)

    def renumber(self, lookup: np.ndarray, applied: SparseLabels, restored: SparseLabels) -> None:
        """`restored` takes the place of `applied`. What was painted or erased since that goes through the lookup."""
        now, shape, layer = self.read(), self._painted.shape, self.layer
        layer.selected_label = int(lookup[layer.selected_label]) or layer.selected_label
        if now.equals(now.renumbered(lookup)) and applied.equals(restored):
            return
        is_seen, is_pending = now.equals(self.seen), self._painted != applied.drawn(shape)
        self._painted[...] = np.where(is_pending, now.renumbered(lookup).drawn(shape), restored.drawn(shape))
        self.seen = self.read() if is_seen else self.seen
        # This empties napari's own undo list, which holds the old numbers.
        mode, layer.editable = layer.mode, False
        layer.editable, layer.mode = True, mode
        layer.refresh()


Taught = Mapping[StrokeLayer, SparseLabels]  # the strokes that a fit was given


@dataclass(eq=False)
class StrokeSet:
    """The sheets that train one model. Their values are the labels of `basis`, and higher ones are new classes."""

    basis: Result | None  # None before any run
    sheets: list[StrokeLayer] = field(default_factory=list)
    _applied: "WeakKeyDictionary[Result, Taught]" = field(default_factory=WeakKeyDictionary)

    def sheet_on(self, source: LayerSource) -> StrokeLayer | None:
        return next((sheet for sheet in self.sheets if sheet.lies_on(source)), None)

    def values(self) -> set[int]:
        """Those that are painted."""
        return _values(sheet.read() for sheet in self.sheets)

    def colours(self) -> list[str]:
        """Of the values from 1. A new class is painted in the colour that it will get."""
        if self.basis is None:
            return [class_colour(class_id) for class_id in range(MAX_CLASSES)]
        model = self.basis.state.model
        return [*model.colours, *(tag.colour for tag in model.spare_tags(MAX_CLASSES - len(model.classes)))]

    def follow(self, result: Result, taught: Taught | None) -> None:
        """Take on the numbers of another result. One that is undone takes its strokes with it."""
        before, self.basis = self.basis, result
        applied = {} if before is None else self._applied.get(before, {})
        used = self.values() | _values([*applied.values(), *(taught or {}).values()])
        # The count slider starts from its own first result, since the counts that it passes may lack a class.
        anchor = next((known for known in (result, result.levels_of) if known and known in self._applied), None)
        heirs = _heirs(before, result) if before else self._homes(result, taught)
        if before is not None and taught is not None:
            new = sorted(value for value in _values(taught.values()) if value > before.state.n_classes)
            heirs |= {value: label for label, value in enumerate(new, before.state.n_classes + 1)}
        lookup = onward = _lookup(heirs, result, used)
        applied = earlier = applied if taught is None else taught
        if anchor is not None:
            earlier = self._applied[anchor]
            onward = _lookup(_heirs(anchor, result), result, _values(earlier.values()))
        if anchor is not result:
            self._applied[result] = {sheet: marks.renumbered(onward) for sheet, marks in earlier.items()}
        for sheet in self.sheets:
            sheet.renumber(lookup, applied.get(sheet, SparseLabels()), self._applied[result].get(sheet, SparseLabels()))
            sheet.recolour(self.colours())

    def take_as_applied(self) -> None:
        """The result has followed the strokes as they are, so that going back to it keeps them."""
        for sheet in self.sheets:
            sheet.seen = sheet.read()
        if self.basis is not None:
            self._applied[self.basis] = {sheet: sheet.seen for sheet in self.sheets}

    def _homes(self, result: Result, taught: Taught | None) -> dict[int, int]:
        """For strokes that came before any class: the label that most of each value's pixels got, if it is free."""
        homes: dict[int, int] = {}
        if (sheet := self.sheet_on(result.source)) is not None:
            marks = (taught or {}).get(sheet) or sheet.read()
            labels = result.state.labels.ravel()[marks.pixels]
            for value in np.unique(marks.values[labels > 0]).tolist():
                label = 1 + int(np.bincount(labels[marks.values == value])[1:].argmax())
                homes |= {} if label in homes.values() else {value: label}
        return homes


class Strokes:
    """All of a dock's sets of strokes. `current` is that of the result, or one that has no result yet."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._layers = viewer.layers
        self._sets: list[StrokeSet] = []
        self.current = StrokeSet(None)

    def begin(self, source: LayerSource) -> StrokeLayer:
        """Strokes on an image that has not been run."""
        unrun = (known for known in self._sets if known.basis is None and known.sheet_on(source))
        self._turn_to(next(unrun, StrokeSet(None)), source)
        return self.sheet(source)

    def sheet(self, source: LayerSource) -> StrokeLayer:
        """That of the current set on this image, which is added if there is none."""
        if (sheet := self.current.sheet_on(source)) is None:
            self.current.sheets.append(sheet := StrokeLayer(source))
            self._sets += [self.current] * (self.current not in self._sets)
            sheet.recolour(self.current.colours())
            self._layers.append(sheet.layer)
        return sheet

    def follow(self, result: Result, taught: Taught | None) -> None:
        if result.tiles is not None:
            self._turn_to(StrokeSet(result), result.source)
            return
        sets = [self.current, *reversed(self._sets)]
        kin = (known for known in sets if known.basis is not None and known.basis.lineage is result.lineage)
        here = (known for known in sets if known.sheet_on(result.source))
        self._turn_to(next(kin, None) or next(here, StrokeSet(None)), result.source)
        if self.current.basis is not result:
            self.current.follow(result, taught)

    @property
    def sheets(self) -> list[StrokeLayer]:
        return [sheet for known in self._sets for sheet in known.sheets]

    def forget(self, layer: object) -> None:
        """The layer was removed from the viewer."""
        for known in self._sets:
            known.sheets = [sheet for sheet in known.sheets if sheet.layer is not layer]
        self._sets = [known for known in self._sets if known.sheets]

    def _turn_to(self, chosen: StrokeSet, source: LayerSource) -> None:
        self.current, shown = chosen, chosen.sheet_on(source)
        for sheet in (sheet for known in self._sets for sheet in known.sheets if sheet is not shown):
            sheet.layer.visible = False


def _values(marks: Iterable[SparseLabels]) -> set[int]:
    return {value for each in marks for value in np.unique(each.values).tolist()}


def _heirs(before: Result, after: Result) -> dict[int, int]:
    """For each label that has one, that of the same class in a later result."""
    old, new = before.state, after.state
    if old.maps is new.maps:  # renamed or merged, so that every component is still there
        return dict(
            zip((old.model.component_class + 1).tolist(), (new.model.component_class + 1).tolist(), strict=True)
        )
    if before.lineage is after.lineage:
        return _by_track(old, new)
    # Tracks mean nothing from one run to the next, so a class is followed by the pixels that it had.
    for source, state in [(before.source, old), *((each.source, each.state) for each in before.teachers)]:
        if source.has_pixels_of(after.source):
            heirs = successors(state.labels, new.labels)
            return {label: heirs[there] for label, there in _by_track(old, state).items() if there in heirs}
    return {}


def _by_track(old: State, new: State) -> dict[int, int]:
    labels = {tag.class_id: label for label, tag in enumerate(new.model.classes, 1)}
    return {label: labels[tag.class_id] for label, tag in enumerate(old.model.classes, 1) if tag.class_id in labels}


def _lookup(heirs: dict[int, int], result: Result, used: set[int]) -> np.ndarray:
    """(256,) new values. Those that have no heir stay apart as new classes, with the `used` ones first."""
    lookup = np.zeros(MAX_CLASSES + 1, np.uint8)
    lookup[list(heirs)] = list(heirs.values())
    orphans = sorted(set(range(1, MAX_CLASSES + 1)) - set(heirs), key=lambda value: (value not in used, value))
    for value, label in zip(orphans, range(result.state.n_classes + 1, MAX_CLASSES + 1), strict=False):
        lookup[value] = label
    return lookup
