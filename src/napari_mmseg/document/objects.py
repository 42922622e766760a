"""The objects of one image: the options that find them, and the user's edits, which outlast any change of options."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from napari_mmseg.analysis.classes import measured_axes, rim_shares, specimen_labels
from napari_mmseg.analysis.objects import Pieces, within_limits
from napari_mmseg.batch.selection import MeasuredObjects, Objects
from napari_mmseg.cells.assay import Assay
from napari_mmseg.cells.editing import is_column_of
from napari_mmseg.core.image import Image
from napari_mmseg.core.regions import cover
from napari_mmseg.core.source import load_region
from napari_mmseg.core.state import Progress, State, Steps
from napari_mmseg.document.marks import Marks
from napari_mmseg.document.result import Result
from napari_mmseg.document.source import LayerSource
from napari_mmseg.methods.base import outcome
from napari_mmseg.scale.lazy import lazy_map
from napari_mmseg.scale.scratch import scratch_array
from napari_mmseg.similar.learning import with_examples

IMPORTED = -1  # in place of a class id, for the edits to objects from a layer
NOT_WANTED = 1  # the value of background strokes among the examples, whose own numbers are higher

# A found object gives way to the user's edits if they cover this share of it. The rest is a rim that other options add.
_COVERED = 2 / 3
# napari reads a whole plane of a layer with one level. Each further level has every fourth pixel, in square chunks.
_LARGEST_PLANE, _LEVEL_STEP, _LEVEL_CHUNK = 4096, 4, 512
_NO_FILTERS: dict[str, Any] = {"min_size": 0.0, "max_size": None, "drop_border": False, "keep": (), "assay": Assay()}
_NO_FILTERS |= {"track": False, "max_step": None}
_GONE = -2  # in place of the id of a class that no longer exists


@dataclass(frozen=True, eq=False)
class ObjectWork:
    """Edits are stored as pixels, since the numbers of found objects change with the options.

    They cover the whole of every object that the user has touched: with 0 where it was deleted, and else its number.
    """

    options: Objects = field(default_factory=lambda: Objects(1))  # its label counts only if it is "bright" or "dark"
    class_ids: tuple[int, ...] = ()  # empty until the user has chosen. The edits are kept under the first.
    is_wanted: bool = False  # whether the user has asked for objects
    found: Pieces | None = None  # before the edits and the filters; None if they have yet to be found
    edits: Mapping[int, Marks] = field(default_factory=dict)  # by class id
    # The objects that a recipe or an older project holds for images that are not open, by the digest of the image.
    elsewhere: Mapping[str, np.ndarray] = field(default_factory=dict)
    imported: Marks | None = None  # the objects of a layer, which then stand in for those of any class
    examples: Marks = field(default_factory=Marks)
    shows_examples: bool = False  # whether the examples have a layer
    learnt: Objects | None = None  # the options as the examples taught them, while the result is from the examples
    has_new_examples: bool = False  # whether that result has yet to follow a change to the examples or the edits
    # The assay is kept apart from `options`, because it names classes by their ids here, and not by their labels.
    assay: Assay = field(default_factory=Assay)

    @property
    def edits_key(self) -> int | None:
        return IMPORTED if self.imported is not None else next(iter(self.class_ids), None)

    @property
    def own_edits(self) -> Marks:
        return Marks() if self.edits_key is None else self.edits.get(self.edits_key, Marks())

    @property
    def follows_examples(self) -> bool:
        return self.learnt is not None and self.imported is None and self.options.label == self.learnt.label

    @property
    def is_by_hand(self) -> bool:
        """Whether the objects are more than the options alone would find."""
        return bool(self.own_edits) or self.follows_examples or self.imported is not None

    def labels_in(self, result: Result) -> list[int]:
        """Return the labels of the chosen classes, or else those of the foreground."""
        ids = result.class_ids
        return [ids.index(each) + 1 for each in self.class_ids if each in ids] or _foreground(result)

    def options_for(self, result: Result) -> Objects:
        is_rule = isinstance(self.options.label, str)
        label = self.options.label if is_rule else _as_option(self.labels_in(result))
        return replace(self.options, label=label, assay=self.assay_for(result))

    def assay_for(self, result: Result) -> Assay:
        """A step whose classes have all gone gets the label 0, which measuring refuses."""
        ids = result.class_ids
        return self.assay.with_classes(lambda own: tuple(ids.index(each) + 1 for each in own if each in ids) or (0,))

    def with_assay(self, assay: Assay, result: Result) -> Self:
        ids = dict(enumerate(result.class_ids, 1))
        return replace(self, assay=assay.with_classes(lambda labels: tuple(ids.get(each, _GONE) for each in labels)))

    def assay_following(self, successors: Mapping[int, int]) -> Assay:
        return self.assay.with_classes(lambda own: tuple(dict.fromkeys(successors.get(each, _GONE) for each in own)))

    def with_options(self, options: Objects, result: Result) -> Self:
        """Return the objects with other options. They must be found again, unless only the filters have changed."""
        fixed = options.fixed_labels(result.state.model)
        if fixed is None and result.is_tiled:  # The classes go by brightness, and no tile may have been labelled yet.
            labels = [1 if options.label == "dark" else result.state.n_classes]
        else:
            labels = fixed or options.labels_in(result.state) or [1]
        ids = [result.class_ids[label - 1] for label in labels]
        ids.sort(key=lambda each: each not in self.class_ids[:1])  # The edits stay while their class is chosen.
        if fixed is not None:
            options = replace(options, label=_as_option([result.class_ids.index(each) + 1 for each in ids]))
        is_same = replace(options, **_NO_FILTERS) == replace(self.options_for(result), **_NO_FILTERS)
        return replace(
            self.with_assay(options.assay, result),
            options=replace(options, assay=Assay()),
            class_ids=tuple(ids),
            found=self.found if is_same else None,
            elsewhere=self.elsewhere if self.class_ids in ((), tuple(ids)) else {},
        )

    def with_found(self, result: Result) -> Self:
        """Return the objects with `found` filled in, for a result with its hand edits. This is slow."""
        return outcome(self.finding(result))

    def finding(self, result: Result) -> Steps[Self]:
        """As `with_found`, but yield the progress."""
        if self.found is not None or self.imported is not None:
            return self
        found = yield from self.options_for(result).finding(result.source.measured(result.state)[0])
        return replace(self, found=found)

    def measure(self, result: Result) -> MeasuredObjects:
        """Apply the edits and the filters to the found objects, and measure those that are left. This is slow."""
        return outcome(self.measuring(result))

    def measuring(self, result: Result) -> Steps[MeasuredObjects]:
        """As `measure`, but yield the progress."""
        source, options = result.source, replace(self.options, assay=self.assay_for(result))
        state, names = source.measured(result.state)
        pieces, (pixels, values) = self._before_edits(result), self.own_edits.on(source)
        objects, dropped = options.limited(pieces, state)
        if self.imported is not None:
            objects = np.where(objects > 0, pieces.objects, 0)  # They keep the numbers that their layer has.
        if len(pixels) and not result.is_tiled:
            sizes = np.bincount(pieces.objects.ravel())
            is_replaced = np.bincount(pieces.objects.flat[pixels], minlength=len(sizes)) > _COVERED * sizes
            remaining = np.where(is_replaced[pieces.objects], 0, pieces.objects)
            dropped = options.limited(pieces._replace(objects=remaining), state)[1]
            objects[remaining == 0] = 0
            objects.flat[pixels] = _unused_numbers(values, objects, pixels)
            objects, also_dropped = _filtered(objects, options, state)
            dropped = {reason: count + also_dropped[reason] for reason, count in dropped.items()}
        unfiltered = options.unfiltered(pieces, state)
        return (yield from options.keeping(state, objects, unfiltered, dropped, source.table_unit, names)).with_lists()

    def differs_only_in_derived(self, earlier: "ObjectWork") -> bool:
        """Tell whether only ratios and thresholds have changed, and neither a filter nor tracks come after them."""
        if any(
            value is not vars(earlier)[name] for name, value in vars(self).items() if name not in ("assay", "options")
        ):
            return False
        now, before = (replace(each.assay, steps=tuple(each.assay.set_steps)) for each in (self, earlier))
        steps = self.assay.derived_steps + earlier.assay.derived_steps
        is_filtered = any(is_column_of(step, kept.column) for step in steps for kept in self.options.keep)
        return (now, self.options) == (before, earlier.options) and not (is_filtered or self.options.track)

    def rederived(self, earlier: "ObjectWork", measured: MeasuredObjects) -> MeasuredObjects:
        """Return the measurements of `earlier` with the present ratios and thresholds. No pixel is read."""
        steps = earlier.assay.derived_steps
        headings = [each for each in measured.table if not any(is_column_of(step, each) for step in steps)]
        table: dict[str, Any] = self.assay.with_derived({heading: measured.table[heading] for heading in headings})
        return measured._replace(table={name: own if name in headings else own.tolist() for name, own in table.items()})

    def unfiltered(self, result: Result) -> np.ndarray | None:
        """Return the objects that the assay knows of, whether or not they were dropped. This is slow."""
        return self.options_for(result).unfiltered(self._before_edits(result), result.state)

    def edited(self, source: LayerSource, before: np.ndarray, after: np.ndarray) -> Self:
        """Return the objects with the edit that turned those on screen from `before` into `after`."""
        is_changed, edits = before != after, self.own_edits
        # Objects that were edited earlier are stored again, with the numbers that they now have on screen.
        touched = np.concatenate([before[is_changed], after[is_changed], before.flat[edits.on(source)[0]]])
        touched = np.unique(touched[touched > 0])
        pixels = np.flatnonzero(np.isin(before, touched) | np.isin(after, touched))
        # A filter hides the remaining edited objects. They get new numbers, or they could fuse with one on screen.
        numbers, ranks = np.unique(edits.values, return_inverse=True)
        moved = np.where(numbers > 0, int(after.max()) + 1 + np.arange(len(numbers)), 0).astype(np.uint32)
        return self.with_edits(
            Marks(edits.pixels, moved[ranks]).overlaid(source, pixels, after.flat[pixels].astype(np.uint32))
        )

    def with_edits(self, edits: Marks) -> Self:
        assert self.edits_key is not None
        return replace(self, edits={**self.edits, self.edits_key: edits}, has_new_examples=self.follows_examples)

    def replaced_by(self, objects: np.ndarray, result: Result) -> Self:
        """Return the objects with the edits that turn them into these. This is slow."""
        found = self.with_found(result)
        shown = found.measure(result).objects
        return found if np.array_equal(shown, objects) else found.edited(result.source, shown, objects)

    def _before_edits(self, result: Result) -> Pieces:
        if self.imported is not None:
            return _as_pieces(self.imported.drawn(result.source))
        found = self.with_found(result).found
        assert found is not None
        if not self.follows_examples or result.is_tiled:
            return found
        examples = self.examples.subset(self.examples.values > NOT_WANTED).drawn(result.source)
        return with_examples(found, examples * result.state.image.inside)


def object_levels(objects: Any, image: Image) -> Steps[list[Any]]:
    """Return lazy objects as the levels of a layer, from fine to coarse. Only a very large plane needs several."""
    plane, levels = measured_axes(image)[-2:], [objects]
    while max(levels[-1].shape[axis] for axis in plane) > _LARGEST_PLANE:
        every = tuple(slice(None, None, _LEVEL_STEP if axis in plane else 1) for axis in range(objects.ndim))
        coarse = levels[-1][every]
        chunks = tuple(_LEVEL_CHUNK if axis in plane else 1 for axis in range(objects.ndim))
        stored, regions = scratch_array(coarse.shape, chunks, objects.dtype), cover(coarse.shape, chunks)
        for done, region in enumerate(regions):
            yield Progress("drawing the objects", done / len(regions))
            stored[region] = load_region(coarse, region)
        levels.append(lazy_map(stored.__getitem__, coarse.shape, chunks, objects.dtype, None))
    return levels


def _as_option(labels: list[int]) -> int | tuple[int, ...]:
    return labels[0] if len(labels) == 1 else tuple(labels)


def _as_pieces(objects: np.ndarray) -> Pieces:
    return Pieces(objects.astype(np.uint32), np.zeros(int(objects.max()), bool))


def _filtered(objects: np.ndarray, options: Objects, state: State) -> tuple[np.ndarray, dict[str, int]]:
    """Return the objects that pass the limits, with their numbers as they are, and the counts of the others."""
    limits = options.min_size, options.max_size, options.drop_border
    kept, dropped = within_limits(_as_pieces(objects), state.image, *limits)
    return np.where(kept > 0, objects, 0), dropped


def _unused_numbers(values: np.ndarray, objects: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return the numbers of edited objects, with a new one wherever an object outside `pixels` has the same."""
    sizes = np.bincount(objects.ravel())
    taken = np.flatnonzero(sizes > np.bincount(objects.flat[pixels], minlength=len(sizes)))
    numbers, ranks = np.unique(values.astype(np.uint32), return_inverse=True)
    clashes = (numbers > 0) & np.isin(numbers, taken)
    numbers[clashes] = max(len(sizes) - 1, int(numbers.max())) + 1 + np.arange(clashes.sum())
    return numbers[ranks]


def _foreground(result: Result) -> list[int]:
    """Return the classes on the larger side of the background, which has most of the rim. The largest is first."""
    labels = specimen_labels(result.state.model) or [1]
    if result.is_tiled:
        return labels[-1:]
    state = result.state
    sizes = np.bincount(state.labels.ravel()[::97], minlength=state.n_classes + 1)
    background = int(rim_shares(state.labels, state.image, state.n_classes)[np.subtract(labels, 1)].argmax())
    side = max(labels[background + 1 :], labels[:background], key=lambda side: (sizes[side].sum(), len(side)))
    return sorted(side, key=lambda label: -sizes[label]) or labels
