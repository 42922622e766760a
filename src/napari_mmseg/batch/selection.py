"""The parts of a result that a recipe goes on with: objects to measure, and masks to look within."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import scipy
import skimage

from napari_mmseg.analysis.classes import specimen_labels
from napari_mmseg.analysis.measurements import MEASUREMENTS, as_lists, measuring
from napari_mmseg.analysis.objects import Pieces, finding_pieces, renumbered, within_limits
from napari_mmseg.analysis.regions import DropBorder
from napari_mmseg.analysis.specks import typical_size
from napari_mmseg.analysis.stored_objects import StoredObjects
from napari_mmseg.analysis.tracks import check_step, tracking
from napari_mmseg.analysis.units import column_of, converted, in_range
from napari_mmseg.cells.assay import Assay
from napari_mmseg.cells.columns import ObjectSet
from napari_mmseg.core.model import Model
from napari_mmseg.core.moments import label_moments
from napari_mmseg.core.state import State, Steps
from napari_mmseg.methods.base import outcome
from napari_mmseg.scale.checkpoint import Checkpoint
from napari_mmseg.scale.state import TiledState
from napari_mmseg.similar.learning import outlined_pieces

Channels = tuple[int | str, ...]  # names, or numbers from 1; none is all, or those that the model names
Names = tuple[str, ...] | list[str] | None
MaskShape = Literal["class", "filled", "hull", "objects"]

_SIDES = {"bright": 1, "dark": -1}
_CRUMB = 0.1  # of a typical piece; smaller ones would pull a hull away from the specimen


class MeasuredObjects(NamedTuple):
    objects: Any  # a label image, which is a dask array for a result in tiles
    table: dict[str, Any]  # Its columns are lists or arrays.
    dropped: dict[str, int]  # how many objects went for each reason
    sets: Mapping[str, ObjectSet] = {}  # the rings, cells and spots of the assay, by name

    def with_lists(self) -> "MeasuredObjects":
        sets = {name: each.with_lists() for name, each in self.sets.items()}
        return self._replace(table=as_lists(self.table), sets=sets)


@dataclass(frozen=True)
class Range:
    """Of a column of the object table. If the column is named with a unit, the range is in that unit in every image."""

    column: str
    low: float | None = None
    high: float | None = None

    @property
    def power(self) -> int:
        """The power of the unit of length that the range leaves unsaid, which is 0 unless the column is a size."""
        return next((each.power for each in MEASUREMENTS if each.name == self.column), 0)

    def scaled(self, factor: float) -> Self:
        """Return the range in a unit in which lengths are `factor` times as large."""
        low, high = (limit and converted(limit, factor**self.power) for limit in (self.low, self.high))
        return replace(self, low=low, high=high)

    def holds(self, table: dict[str, Any]) -> np.ndarray:
        return in_range(column_of(table, self.column)[1], self.low, self.high)


@dataclass(frozen=True)
class Objects:
    """A class by its label or name, or several by their labels, and the options of `find_objects`.

    "bright" or "dark" is all that lies on that side of the commonest class, however many classes an image has.
    """

    label: int | str | tuple[int, ...]
    split_touching: bool = True
    fill_holes: bool = False
    min_size: float = 0.0
    max_size: float | None = None
    drop_border: DropBorder = False
    splitting: float = 0.5
    exact: bool = False
    keep: tuple[Range, ...] = ()
    sam_size: float | None = None  # If this is given, SAM outlines the objects, which are typically of this size.
    assay: Assay = field(default_factory=Assay)  # related sets and further columns, which `keep` may refer to
    track: bool = False  # whether to link the objects of a time-lapse, as `track_objects` does
    max_step: float | None = None

    def __post_init__(self) -> None:
        check_step(self.max_step)
        if self.max_step is not None and not self.track:
            raise ValueError("The largest step applies to tracks. Add --track.")
        if not 0 <= self.splitting <= 1:
            raise ValueError(f"The readiness to split must be from 0 to 1, not {self.splitting:g}.")
        if not 0 <= self.min_size < np.inf:
            raise ValueError(f"The smallest size must be 0 or more, not {self.min_size:g}.")
        if self.sam_size is not None and not 0 < self.sam_size < np.inf:
            raise ValueError(f"The typical size must be above 0, not {self.sam_size:g}.")

    @property
    def has_sizes(self) -> bool:
        """Whether any limit depends on the unit of length."""
        has_limits = bool(self.min_size) or self.max_size is not None or any(each.power for each in self.keep)
        return has_limits or bool(self.sam_size or self.max_step) or self.assay.has_sizes

    def scaled(self, factor: float, ndim: int) -> Self:
        """Return the options in a unit in which lengths are `factor` times as large, for 2-D or 3-D objects."""
        return replace(
            self,
            min_size=converted(self.min_size, factor**ndim),
            max_size=self.max_size and converted(self.max_size, factor**ndim),
            sam_size=self.sam_size and converted(self.sam_size, factor**ndim),
            keep=tuple(each.scaled(factor) for each in self.keep),
            assay=self.assay.scaled(factor),
            max_step=self.max_step and converted(self.max_step, factor),
        )

    def fixed_labels(self, model: Model) -> list[int] | None:
        """Return the labels of the classes, or None where they depend on the image."""
        names, wanted = model.names, self.label if isinstance(self.label, tuple) else (self.label,)
        found = []
        for each in wanted:
            labels = [label for label in range(1, len(names) + 1) if each == label]
            labels = labels or [label for label, name in enumerate(names, 1) if str(each) == name]
            if not labels and each in _SIDES:
                return None
            if len(labels) != 1:
                listed = ", ".join(f"{label} ({name})" for label, name in enumerate(names, 1))
                raise ValueError(f"There is no one class {each}. Choose bright, dark, or one of {listed}.")
            found += labels
        return found

    def in_words(self, model: Model | None) -> str:
        labels = None if model is None else self.fixed_labels(model)
        return " and ".join(model.names[label - 1] for label in labels) if model and labels else str(self.label)

    def labels_in(self, state: State) -> list[int]:
        """For "bright" or "dark", the largest comes first, and an image with nothing but its background has none."""
        if (labels := self.fixed_labels(state.model)) is not None:
            return labels
        if isinstance(state, TiledState):
            # These were measured as the tiles were labelled, in all channels and not only in the fitted ones.
            moments, fitted = reduce(add, state.frame_moments), state.source.reading.channels
            moments = moments if fitted is None else replace(moments, means=moments.means[list(fitted)])
        else:
            moments = label_moments(state.labels, state.image.channels, state.n_classes)
        sizes, levels = moments.pixels, _SIDES[str(self.label)] * moments.means.mean(axis=0)
        present = sorted((k - 1 for k in specimen_labels(state.model) if sizes[k - 1]), key=lambda k: -sizes[k])
        beyond = [k + 1 for k in present if levels[k] > levels[present[0]]]
        if beyond or len(present) < 2:
            return beyond
        return [present[0] + 1]  # the objects cover most of the image

    def options(self) -> dict:
        """The arguments of `find_objects` after the label."""
        others = ("label", "keep", "sam_size", "assay", "track", "max_step")
        return {name: value for name, value in vars(self).items() if name not in others}

    def pieces(self, state: State) -> Pieces:
        """Return the objects before any limits."""
        return outcome(self.finding(state))

    def finding(self, state: State, checkpoint: Checkpoint | None = None) -> Steps[Pieces]:
        """As `pieces`, but yield the progress."""
        if isinstance(state, TiledState):
            self.assay.check_for(state)
            if self.sam_size is not None:
                raise ValueError("SAM outlines objects only in an image that fits in memory. Work on a crop.")
            yield from state.keep_labels(checkpoint)
        labels, options = self.labels_in(state), (self.split_touching, self.fill_holes, self.splitting, self.exact)
        pieces = yield from finding_pieces(state, labels, *options, checkpoint)
        return pieces if self.sam_size is None or not labels else outlined_pieces(state, labels, pieces, self.sam_size)

    def limited(self, pieces: Pieces, state: State) -> tuple[Any, dict[str, int]]:
        return within_limits(pieces, state.image, self.min_size, self.max_size, self.drop_border)

    def unfiltered(self, pieces: Pieces, state: State) -> np.ndarray | None:
        """Return all but the specks and the small pieces, if the assay needs to know of those that are dropped."""
        needs_them = self.assay.reads_pixels and not isinstance(state, TiledState)
        return within_limits(pieces, state.image, self.min_size, None, False)[0] if needs_them else None

    def measure(self, state: State, unit: str | None = None, names: Names = None) -> tuple[Any, dict[str, list]]:
        """The objects and their table. Those that `keep` leaves out leave gaps in the numbers."""
        return self.measure_all(state, unit, names)[:2]

    def measure_all(self, state: State, unit: str | None = None, names: Names = None) -> MeasuredObjects:
        """As `measure`, with the counts of the objects that were dropped, and the assay's sets."""
        return outcome(self.measuring(state, unit, names)).with_lists()

    def measuring(
        self, state: State, unit: str | None, names: Names, checkpoint: Checkpoint | None = None
    ) -> Steps[MeasuredObjects]:
        """As `measure_all`, but yield the progress, and return a table of arrays."""
        pieces = yield from self.finding(state, checkpoint)
        (objects, dropped), unfiltered = self.limited(pieces, state), self.unfiltered(pieces, state)
        del pieces  # Measuring needs the memory.
        return (yield from self.keeping(state, objects, unfiltered, dropped, unit, names, checkpoint))

    def measuring_given(
        self, state: State, objects: np.ndarray, unit: str | None, names: Names
    ) -> Steps[MeasuredObjects]:
        """Measure objects that were corrected by hand, to which the limits and filters have been applied already."""
        unfiltered = self.unfiltered((yield from self.finding(state)), state) if self.assay.reads_pixels else None
        measured = yield from replace(self, keep=()).keeping(state, objects, unfiltered, {}, unit, names)
        return measured._replace(dropped={})

    def keeping(
        self,
        state: State,
        objects: Any,
        unfiltered: np.ndarray | None,
        dropped: dict[str, int],
        unit: str | None,
        names: Names,
        checkpoint: Checkpoint | None = None,
    ) -> Steps[MeasuredObjects]:
        """Measure these objects, and drop those that do not pass `keep`. `dropped` counts those that have gone."""
        state, names = self.assay.with_stains(state, names)
        is_stored, terms = (
            isinstance(objects, StoredObjects),
            (unit, names, state.image.spacing, state.image.axis_names),
        )
        if not is_stored or (table := objects.recalled_table(terms)) is None:
            table = yield from measuring(state.image, state, objects, unit, names, checkpoint, self)
            if is_stored:
                objects.remember_table(terms, table)
        table, sets = yield from self.assay.extending(state, objects, table, unit, names, unfiltered)
        is_kept = np.ones(len(table["object"]), bool)
        for wanted in self.keep:
            is_kept &= wanted.holds(table)
        if not is_kept.all():
            table, lookup = {name: column[is_kept] for name, column in table.items()}, np.zeros(objects.max() + 1, int)
            lookup[table["object"]] = table["object"]
            objects = renumbered(objects, lookup)
            sets = {name: each.of_parents(table) for name, each in sets.items()}
        if self.track:
            table = table | (yield from tracking(table, unit, self.max_step))
        dropped = dropped | {"filtered out": int(np.count_nonzero(~is_kept))}
        return MeasuredObjects(objects.lazy() if is_stored else objects, table, dropped, sets)


@dataclass(frozen=True, eq=False)
class MaskStep:
    """A model is applied, and what follows is done within one of its classes.

    The mask is the class as it is, with its holes filled, its convex hull, or its objects.
    """

    model: Model
    of: Objects
    shape: MaskShape = "class"
    channels: Channels = ()

    def mask(self, state: State, names: Names = None, unit: str | None = None) -> np.ndarray:
        """From a result of the model. It is filled or wrapped slice by slice, since pores run right through a core."""
        if self.shape == "objects":
            inside = self.of.measure(state, unit, names)[0] > 0
        else:
            inside = np.isin(state.labels, self.of.labels_in(state))
        if not inside.any():
            raise ValueError(f"The class {self.of.label} of a mask step is absent, so the mask is empty.")
        if self.shape in ("filled", "hull"):
            planes = np.moveaxis(inside, _plane_of(state), (-2, -1))
            for index in np.ndindex(planes.shape[:-2]):
                planes[index] = (_hull if self.shape == "hull" else scipy.ndimage.binary_fill_holes)(planes[index])
        return inside & state.image.inside


def _plane_of(state: State) -> list[int]:
    axes = [axis for axis in range(len(state.image.shape)) if axis != state.image.time_axis]
    return sorted(sorted(axes, key=lambda axis: axis in state.image.spatial_axes)[-2:])


def _hull(region: np.ndarray) -> np.ndarray:
    if not region.any():
        return region
    pieces, _ = scipy.ndimage.label(region)
    sizes = np.bincount(pieces.ravel())[1:]
    kept = np.append(False, sizes >= _CRUMB * typical_size(sizes))[pieces]
    if np.linalg.matrix_rank((points := np.argwhere(kept)) - points[0]) < 2:  # a line has no hull
        return kept
    # Through the pixels' centres, since a hull of their corners would add a rim of false pores.
    return skimage.morphology.convex_hull_image(kept, offset_coordinates=False)
