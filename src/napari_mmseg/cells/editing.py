"""Changes to an assay that keep the steps' references to each other intact."""

from dataclasses import replace
from typing import Any

from napari_mmseg.analysis.measurements import MEASUREMENTS
from napari_mmseg.cells.assay import Assay
from napari_mmseg.cells.stains import STAIN_NAMES
from napari_mmseg.cells.steps import COLUMN_FIELDS, SetStep, Step

# The words with which the columns of a set go on after its name, or with which any other column begins.
_OF_A_SET = ("count", "area", "volume", "mean", "total", "net")
_RESERVED = {"background", "net", "parent", "contrast", *(each.name.split()[0] for each in MEASUREMENTS)}


def is_column_of(step: Step, column: str) -> bool:
    if not f"{column} ".startswith(f"{step.name} "):
        return False
    rest = column[len(step.name) + 1 :]
    return rest.partition(" ")[0] in _OF_A_SET if isinstance(step, SetStep) else rest == "" or rest.startswith("(")


def renamed_column(column: str, old: Step, new: Step) -> str:
    return new.name + column[len(old.name) :] if is_column_of(old, column) else column


def with_step(assay: Assay, step: Step) -> Assay:
    """Return the assay with a further step, whose name gets a number if it is taken."""
    names = [step.name, *(f"{step.name} {number}" for number in range(2, len(assay.steps) + 2))]
    free = next(name for name in names if all(name != each.name for each in assay.steps))
    return replace(assay, steps=(*assay.steps, replace(step, name=free)))


def with_changed_step(assay: Assay, place: int, step: Step) -> Assay:
    """Return the assay with one step replaced. If that has another name, the steps that use it follow."""
    old, steps = assay.steps[place], []
    if step.name != old.name and step.name in _RESERVED:
        raise ValueError(f"“{step.name}” begins the heading of another column. Choose another name.")
    for each in (*assay.steps[:place], step, *assay.steps[place + 1 :]):
        own = vars(each)
        changes: dict[str, Any] = {name: renamed_column(own[name], old, step) for name in COLUMN_FIELDS if name in own}
        if own.get("within") == old.name:
            changes["within"] = step.name
        steps.append(replace(each, **changes))
    return replace(assay, steps=tuple(steps))


def check_unused(before: Assay, after: Assay, filtered_columns: list[str]) -> None:
    """Refuse a change that takes away a column or a channel that a remaining step or a filter uses."""
    stains, kept = (set(STAIN_NAMES[each.stains] if each.stains else ()) for each in (before, after))
    removed = [step for step in before.steps if all(step.name != each.name for each in after.steps)]
    loses_net = before.subtract_background and not after.subtract_background

    def is_lost(column: str) -> bool:
        is_net = column.startswith("background") or " net mean " in f" {column} " or " net total " in f" {column} "
        is_stain = any(f" {column}".endswith(f" {stain}") for stain in stains - kept)
        return (loses_net and is_net) or is_stain or any(is_column_of(step, column) for step in removed)

    uses = {"A filter": filtered_columns} | {
        f"“{step.name}”": [str(vars(step)[name]) for name in (*COLUMN_FIELDS, "channel") if name in vars(step)]
        for step in after.steps
    }
    for user, columns in uses.items():
        if lost := next(filter(is_lost, columns), None):
            raise ValueError(f"{user} uses {lost}. Change or remove that first.")
