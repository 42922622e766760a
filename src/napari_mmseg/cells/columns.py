"""The columns that an assay adds to a table of objects."""

from typing import Any, NamedTuple

import numpy as np

from napari_mmseg.analysis.measurements import as_lists
from napari_mmseg.analysis.objects import renumbered
from napari_mmseg.analysis.units import column_of, heading_of, in_range, size_of
from napari_mmseg.cells.steps import Positive, Ratio
from napari_mmseg.scale.passes import Columns


class ObjectSet(NamedTuple):
    """Rings, cells or spots. The column "parent" has the number of the main object that each belongs to."""

    objects: np.ndarray
    table: dict[str, Any]

    def with_lists(self) -> "ObjectSet":
        return self._replace(table=as_lists(self.table))

    def of_parents(self, parents: Columns) -> "ObjectSet":
        """Return those whose parent has a row in this table."""
        is_kept = np.isin(_keys(self.table, "parent"), _keys(parents, "object"))
        table = {heading: column[is_kept] for heading, column in self.table.items()}
        lookup = np.zeros(int(self.objects.max()) + 1, np.uint32)
        lookup[table["object"]] = table["object"]
        return ObjectSet(renumbered(self.objects, lookup), table)


def of_children(parents: Columns, children: Columns, name: str, suffixes: list[str], are_many: bool) -> Columns:
    """Return for each parent its children's size and intensities, and their count if there can be several."""
    keys, wanted = _keys(parents, "object"), _keys(children, "parent")
    order = np.argsort(keys)
    rows = order[np.searchsorted(keys, wanted, sorter=order)]
    counts = np.bincount(rows, minlength=len(keys))

    def total(heading: str) -> np.ndarray:
        return np.bincount(rows, children[heading], len(keys)).astype(float)

    def mean(heading: str) -> np.ndarray:
        return total(heading) / np.where(counts > 0, counts, np.nan)

    size = next(heading for heading in children if heading.startswith(("area", "volume")))
    columns = {"count": counts, f"mean {size}": mean(size)} if are_many else {size: total(size)}
    for statistic, combine in (("mean", mean), ("total", total), ("net mean", mean), ("net total", total)):
        headings = (statistic + suffix for suffix in suffixes)
        columns |= {heading: combine(heading) for heading in headings if heading in children}
    return {f"{name} {heading}": column for heading, column in columns.items()}


def derived(table: Columns, step: Ratio | Positive) -> Columns:
    if isinstance(step, Positive):
        values = column_of(table, step.column)[1]
        calls = (in_range(values, step.threshold, None) != step.below).astype(object)
        calls[np.isnan(values)] = np.nan
        return {step.name: calls}
    # Both columns keep the image's own unit, so that the unit of the ratio can be told from their headings.
    upper, lower = (column_of(table, size_of(name)[0])[0] for name in (step.numerator, step.denominator))
    (_, upper_unit, upper_power), (_, lower_unit, lower_power) = size_of(upper), size_of(lower)
    power = upper_power - lower_power
    heading = heading_of(step.name, upper_unit or lower_unit, abs(power))
    heading = heading if power >= 0 else f"{step.name} (per {heading[len(step.name) + 2 :]}"
    denominators = np.asarray(table[lower], float)
    return {heading: np.asarray(table[upper], float) / np.where(denominators > 0, denominators, np.nan)}


def joined(table: Columns, more: Columns) -> Columns:
    for heading in more:
        if heading in table or any(size_of(own)[0] == heading for own in table):
            raise ValueError(f"The objects have a column “{heading}” already. Give the step another name.")
    return table | more


def _keys(table: Columns, heading: str) -> np.ndarray:
    """Objects from another program may have the same number in several frames."""
    return table[heading].astype(np.int64) + (table["frame"].astype(np.int64) << 32 if "frame" in table else 0)
