"""The objects of one image: the options that find them, and the user's edits, which outlast any change of options."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from napari_mmseg.analysis.classes import specimen_labels
from napari_mmseg.analysis.objects import within_limits
from napari_mmseg.batch.selection import Objects
from napari_mmseg.document.marks import Marks
from napari_mmseg.document.result import Result
from napari_mmseg.document.source import LayerSource

# A found object gives way to the user's edits if they cover this share of it. The rest is a rim that other options add.
_COVERED = 2 / 3
_NO_FILTERS = {"min_size": 0.0, "max_size": None, "drop_border": False, "keep": ()}


class MeasuredObjects(NamedTuple):
    objects: np.ndarray
    table: dict[str, list]
    n_unfiltered: int  # how many objects there would be without the filters


@dataclass(frozen=True, eq=False)
class ObjectWork:
    """Edits are stored as pixels, since the numbers of found objects change with the options.

    They cover the whole of every object that the user has touched: with 0 where it was deleted, and else its number.
    """

    options: Objects = field(default_factory=lambda: Objects(1))  # its label counts only if it is "bright" or "dark"
    class_id: int | None = None  # None until the user has chosen a class or found its objects
    is_wanted: bool = False  # whether the user has asked for objects
    found: np.ndarray | None = None  # before the edits and the filters; None if they have yet to be found
    edits: Mapping[int, Marks] = field(default_factory=dict)  # by class id
    # The objects that a recipe or an older project holds for images that are not open, by the digest of the image.
    elsewhere: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def own_edits(self) -> Marks:
        return Marks() if self.class_id is None else self.edits.get(self.class_id, Marks())

    def label_in(self, result: Result) -> int:
        """Return the label of the chosen class, or else of the one that is likeliest to be wanted."""
        ids = result.class_ids
        return ids.index(self.class_id) + 1 if self.class_id in ids else _likeliest_label(result)

    def options_for(self, result: Result) -> Objects:
        is_rule = isinstance(self.options.label, str)
        return self.options if is_rule else replace(self.options, label=self.label_in(result))

    def with_options(self, options: Objects, result: Result) -> Self:
        """Return the objects with other options. They must be found again, unless only the filters have changed."""
        label = options.label_in(result.state.model)
        class_id = result.class_ids[(label or next(iter(options.labels_in(result.state)), 1)) - 1]
        options = options if label is None else replace(options, label=label)
        is_same = replace(options, **_NO_FILTERS) == replace(self.options_for(result), **_NO_FILTERS)  # type: ignore[arg-type]
        return replace(
            self,
            options=options,
            class_id=class_id,
            found=self.found if is_same else None,
            elsewhere=self.elsewhere if self.class_id in (None, class_id) else {},
        )

    def with_found(self, result: Result) -> Self:
        """Return the objects with `found` filled in, for a result with its hand edits. This is slow."""
        if self.found is not None:
            return self
        options = replace(self.options_for(result), **_NO_FILTERS)  # type: ignore[arg-type]
        return replace(self, found=options.find(result.source.measured(result.state_in_memory("for objects"))[0]))

    def measure(self, result: Result) -> MeasuredObjects:
        """Apply the edits and the filters to the found objects, and measure those that are left. This is slow."""
        found, options, source = self.with_found(result).found, self.options, result.source
        assert found is not None
        state, names = source.measured(result.state)
        limits = state.image, options.min_size, options.max_size, options.drop_border
        objects, n_unfiltered = within_limits(found, *limits), int(found.max())
        pixels, values = self.own_edits.on(source)
        if len(pixels):
            is_replaced = np.bincount(found.flat[pixels], minlength=n_unfiltered + 1) > _COVERED * _sizes(found)
            objects[is_replaced[found]] = 0
            objects.flat[pixels] = _unused_numbers(values, objects, pixels)
            objects *= within_limits(objects, *limits) > 0
            n_unfiltered += len(np.unique(values[values > 0])) - int(is_replaced[1:].sum())
        return MeasuredObjects(*options.kept(state, objects, source.table_unit, names), n_unfiltered)

    def edited(self, source: LayerSource, before: np.ndarray, after: np.ndarray) -> Self:
        """Return the objects with the edit that turned those on screen from `before` into `after`."""
        assert self.class_id is not None
        is_changed, edits = before != after, self.own_edits
        # Objects that were edited earlier are stored again, with the numbers that they now have on screen.
        touched = np.concatenate([before[is_changed], after[is_changed], before.flat[edits.on(source)[0]]])
        touched = np.unique(touched[touched > 0])
        pixels = np.flatnonzero(np.isin(before, touched) | np.isin(after, touched))
        # A filter hides the remaining edited objects. They get new numbers, or they could fuse with one on screen.
        numbers, ranks = np.unique(edits.values, return_inverse=True)
        moved = np.where(numbers > 0, int(after.max()) + 1 + np.arange(len(numbers)), 0).astype(np.uint32)
        edits = Marks(edits.pixels, moved[ranks]).overlaid(source, pixels, after.flat[pixels].astype(np.uint32))
        return replace(self, edits={**self.edits, self.class_id: edits})

    def replaced_by(self, objects: np.ndarray, result: Result) -> Self:
        """Return the objects with the edits that turn them into these. This is slow."""
        found = self.with_found(result)
        shown = found.measure(result).objects
        return found if np.array_equal(shown, objects) else found.edited(result.source, shown, objects)


def _sizes(objects: np.ndarray) -> np.ndarray:
    return np.bincount(objects.ravel())


def _unused_numbers(values: np.ndarray, objects: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return the numbers of edited objects, with a new one wherever an object outside `pixels` has the same."""
    sizes = _sizes(objects)
    taken = np.flatnonzero(sizes > np.bincount(objects.flat[pixels], minlength=len(sizes)))
    numbers, ranks = np.unique(values.astype(np.uint32), return_inverse=True)
    clashes = (numbers > 0) & np.isin(numbers, taken)
    numbers[clashes] = max(len(sizes) - 1, int(numbers.max())) + 1 + np.arange(clashes.sum())
    return numbers[ranks]


def _likeliest_label(result: Result) -> int:
    """Return the label of the brightest class, or of the darkest where the brightest is the background."""
    labels = specimen_labels(result.state.model) or [1]
    if result.is_tiled:
        return labels[-1]
    pixels = np.bincount(result.state.labels.ravel()[::97], minlength=result.state.n_classes + 1)
    return labels[0 if pixels[labels].argmax() == len(labels) - 1 else -1]
