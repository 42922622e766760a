"""An assay: the steps that relate further objects and columns to the main objects."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from napari_mmseg.analysis.measurements import as_lists, measuring
from napari_mmseg.analysis.units import converted
from napari_mmseg.cells.columns import ObjectSet, derived, joined, of_children
from napari_mmseg.cells.sets import SetFinder
from napari_mmseg.cells.stains import STAIN_NAMES, Stains, separate_stains
from napari_mmseg.cells.steps import LENGTH_FIELDS, Cells, Positive, Ratio, Ring, SetStep, Spots, Step
from napari_mmseg.core.moments import channel_suffixes
from napari_mmseg.core.state import State, Steps
from napari_mmseg.methods.base import outcome
from napari_mmseg.scale.passes import Columns
from napari_mmseg.scale.state import TiledState

Names = tuple[str, ...] | list[str] | None

_MOST_NUMBERS = 2**24  # Some tables are indexed by the objects' numbers.


@dataclass(frozen=True)
class Assay:
    """What to measure for each object, beyond its own size, shape and intensities.

    Parameters
    ----------
    steps : sequence of Ring, Cells, Spots, Ratio or Positive
        A ratio or a threshold may use the columns of any set, and of the ratios and thresholds before it.
    subtract_background : bool
        Add the columns "background", "net mean" and "net total" for each channel.
    stains : "H&E" or "H-DAB", optional
        Also measure the optical densities of these stains, as two further channels.

    Examples
    --------
    >>> assay = Assay([Ring(width=3), Ratio("mean GFP", "ring mean GFP"), Positive("ratio", 1.3)])
    >>> table, sets = assay.measure(result, objects, channel_names=["DAPI", "GFP"])
    """

    steps: tuple[Step, ...] = ()
    _: KW_ONLY
    subtract_background: bool = False
    stains: Stains | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", tuple(self.steps))
        if self.stains is not None and self.stains not in STAIN_NAMES:
            raise ValueError(f"The stains must be {' or '.join(STAIN_NAMES)}, not {self.stains}.")
        keys = [file_kind(step.name).casefold() if isinstance(step, SetStep) else "" for step in self.steps]
        for place, step in enumerate(self.steps):
            earlier = self.steps[:place]
            if step.name in (each.name for each in earlier) or (keys[place] and keys[place] in keys[:place]):
                raise ValueError(f"The name “{step.name}” is too like that of another step.")
            regions = [None, *(each.name for each in earlier if isinstance(each, Ring | Cells))]
            if isinstance(step, Spots) and step.within not in regions:
                raise ValueError(f"“{step.name}” lies within “{step.within}”, which must be an earlier ring or cell.")

    def __bool__(self) -> bool:
        return bool(self.steps or self.subtract_background or self.stains)

    @property
    def set_steps(self) -> list[SetStep]:
        return [step for step in self.steps if isinstance(step, SetStep)]

    @property
    def derived_steps(self) -> list[Ratio | Positive]:
        return [step for step in self.steps if isinstance(step, Ratio | Positive)]

    @property
    def reads_pixels(self) -> bool:
        """Whether it needs more than the table of objects."""
        return bool(self.set_steps or self.subtract_background or self.stains)

    @property
    def has_sizes(self) -> bool:
        return any(getattr(step, name, None) for step in self.steps for name in LENGTH_FIELDS)

    @property
    def has_classes(self) -> bool:
        return any(step.classes for step in self.steps if isinstance(step, Ring | Cells))

    def scaled(self, factor: float) -> Self:
        """Return the assay in a unit in which lengths are `factor` times as large."""
        steps = []
        for step in self.steps:
            names = (name for name in LENGTH_FIELDS if vars(step).get(name))
            lengths: dict[str, Any] = {name: converted(vars(step)[name], factor) for name in names}
            steps.append(replace(step, **lengths))
        return replace(self, steps=tuple(steps))

    def with_classes(self, change: Callable[[tuple[int, ...]], tuple[int, ...]]) -> Self:
        """Return the assay with other numbers for the classes that limit its rings and cells."""
        steps = (
            replace(step, classes=change(step.classes)) if isinstance(step, Ring | Cells) and step.classes else step
            for step in self.steps
        )
        return replace(self, steps=tuple(steps))

    def measure(
        self,
        state: State,
        objects: Any,
        unit: str | None = None,
        channel_names: Names = None,
        *,
        unfiltered: np.ndarray | None = None,
    ) -> tuple[dict[str, list], dict[str, ObjectSet]]:
        """Measure the objects, and carry out the steps.

        Parameters
        ----------
        state, objects, unit, channel_names
            As for `object_table`.
        unfiltered : array of int, optional
            The objects before you dropped any, such as those at the border. The surroundings of a dropped object then
            go to no ring or cell.

        Returns
        -------
        dict of str to list
            The table of `object_table`, with the columns of the steps at its end.
        dict of str to ObjectSet
            For each ring, cell or spot step by its name, a pair of its label image `objects` and its `table`.

        Raises
        ------
        ValueError
            If a step names a column, channel or class that is missing, or needs an image in memory.
        """
        state, names = self.with_stains(state, channel_names)
        table = outcome(measuring(state.image, state, objects, unit, names))
        table, sets = outcome(self.extending(state, objects, table, unit, names, unfiltered))
        return as_lists(table), {name: each.with_lists() for name, each in sets.items()}

    def check_for(self, state: State) -> None:
        if self.reads_pixels and isinstance(state, TiledState):
            raise ValueError(
                "Rings, cells, spots, stains and background subtraction need an image that fits in memory, and this "
                "result is in tiles. Work on a crop, or raise the memory limit."
            )

    def with_stains(self, state: State, names: Names) -> tuple[State, Names]:
        """Return the result with the stains as further channels to measure, and the names of all its channels."""
        self.check_for(state)
        if self.stains is None:
            return state, names
        colours = state.image.recorded
        densities = separate_stains(colours, self.stains, channel_axis=0)
        names = [*(suffix[1:] for suffix in channel_suffixes(len(colours), names)), *STAIN_NAMES[self.stains]]
        return state.with_recorded(np.concatenate([colours, densities])), names

    def extending(
        self, state: State, objects: Any, table: Columns, unit: str | None, names: Names, unfiltered: np.ndarray | None
    ) -> Steps[tuple[Columns, dict[str, ObjectSet]]]:
        """Yield the progress, and return the table with the steps' columns, and the sets. `with_stains` comes first."""
        sets: dict[str, ObjectSet] = {}
        if self.set_steps or self.subtract_background:
            if not 0 <= table["object"].min(initial=0) <= table["object"].max(initial=0) < _MOST_NUMBERS:
                raise ValueError("An assay needs objects with numbers from 1 to 16 million. Number them anew.")
            numbers = np.asarray(objects, np.uint32)
            finder = SetFinder(state, numbers, unfiltered, unit, names, 2 * (self.stains is not None))
            sets = (yield from finder.find(self.set_steps)) if self.set_steps else {}
            if self.subtract_background:
                table = table | finder.net_columns(table)
                sets = {name: ObjectSet(labels, own | finder.net_columns(own)) for name, (labels, own) in sets.items()}
            for each in self.set_steps:
                children, are_many = sets[each.name].table, isinstance(each, Spots)
                table = joined(table, of_children(table, children, each.name, finder.suffixes, are_many))
        return self.with_derived(table), sets

    def with_derived(self, table: Columns) -> Columns:
        """Return the table with one more column for each ratio and threshold."""
        for step in self.derived_steps:
            table = joined(table, derived(table, step))
        return table


def file_kind(name: str) -> str:
    """Return the part of a file's name that stands for a set, as in "well.objects-ring.csv"."""
    return "objects-" + re.sub(r"[^\w-]", "_", name)
