"""Commands on the assay of the current image. Its steps name classes by their labels in the current result."""

from dataclasses import replace
from typing import Any

from napari_mmseg.batch.selection import Range
from napari_mmseg.cells.assay import Assay
from napari_mmseg.cells.editing import check_unused, renamed_column, with_changed_step, with_step
from napari_mmseg.cells.steps import Step
from napari_mmseg.document.document import Document
from napari_mmseg.document.work import Work


def assay_of(work: Work) -> Assay:
    return Assay() if work.result is None else work.own.objects.assay_for(work.result)


def add_step(document: Document, step: Step) -> None:
    assay = with_step(assay_of(document.work), step)
    _set_assay(document, f"adding “{assay.steps[-1].name}”", assay)


def change_step(document: Document, place: int, **fields: Any) -> None:
    assay = assay_of(document.work)
    old, new = assay.steps[place], replace(assay.steps[place], **fields)
    if new != old:
        ranges = document.work.own.objects.options.keep
        keep = tuple(replace(each, column=renamed_column(each.column, old, new)) for each in ranges)
        _set_assay(document, f"changing “{old.name}”", with_changed_step(assay, place, new), keep)


def remove_step(document: Document, place: int) -> None:
    assay = assay_of(document.work)
    others = assay.steps[:place] + assay.steps[place + 1 :]
    _set_assay(document, f"removing “{assay.steps[place].name}”", replace(assay, steps=others))


def set_assay_options(document: Document, **fields: Any) -> None:
    """`fields` are those of `Assay`."""
    _set_assay(document, "changing how intensities are measured", replace(assay_of(document.work), **fields))


def _set_assay(document: Document, title: str, assay: Assay, keep: tuple[Range, ...] | None = None) -> None:
    work, objects, result = document.work, document.work.own.objects, document.work.own.require_result()
    keep, before = objects.options.keep if keep is None else keep, assay_of(work)
    check_unused(before, assay, [each.column for each in keep])
    if not before.reads_pixels:  # Steps that a recipe brought to a result in tiles can be taken away one by one.
        assay.check_for(result.state)
    objects = replace(objects.with_assay(assay, result), options=replace(objects.options, keep=keep))
    document.do(title, work.changed(work.current, objects=objects))
