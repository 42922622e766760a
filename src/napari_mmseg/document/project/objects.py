"""An image's objects in a project."""

from typing import Any

import numpy as np

from napari_mmseg.analysis.objects import Pieces
from napari_mmseg.batch.recipe_file import checked
from napari_mmseg.batch.selection import Objects
from napari_mmseg.cells.assay import Assay
from napari_mmseg.document.objects import ObjectWork
from napari_mmseg.document.project.archive import Arrays
from napari_mmseg.document.project.marks import marks_from, plain_marks
from napari_mmseg.files.records import to_plain


def plain_objects(objects: ObjectWork, arrays: Arrays) -> dict[str, Any]:
    # The objects of a result in tiles are too large to be saved, so they are found again.
    found = objects.found if objects.found and isinstance(objects.found.objects, np.ndarray) else None
    return {
        "options": to_plain(objects.options),
        "classes": list(map(int, objects.class_ids)),
        "is wanted": objects.is_wanted,
        "found": found and [arrays.keep(array) for array in found],
        "edits": {int(class_id): plain_marks(marks, arrays) for class_id, marks in objects.edits.items()},
        "elsewhere": {digest: arrays.keep(labels) for digest, labels in objects.elsewhere.items()},
        "imported": None if objects.imported is None else plain_marks(objects.imported, arrays),
        "examples": plain_marks(objects.examples, arrays),
        "shows examples": objects.shows_examples,
        "learnt": to_plain(objects.learnt),
        "has new examples": objects.has_new_examples,
        "assay": to_plain(objects.assay),
    }


def objects_from(plain: dict[str, Any], shape: tuple[int, ...], arrays: Arrays) -> ObjectWork:
    """`shape` is that of the image's layer."""
    return ObjectWork(
        checked(Objects, plain["options"]),
        checked(tuple[int, ...], plain["classes"]),
        checked(bool, plain["is wanted"]),
        plain["found"] and _checked_pieces(*(arrays[place] for place in plain["found"])),
        {int(class_id): marks_from(marks, shape, arrays) for class_id, marks in plain["edits"].items()},
        {digest: arrays[place] for digest, place in plain["elsewhere"].items()},
        plain["imported"] and marks_from(plain["imported"], shape, arrays),
        marks_from(plain["examples"], shape, arrays),
        checked(bool, plain["shows examples"]),
        checked(Objects | None, plain["learnt"]),
        checked(bool, plain["has new examples"]),
        checked(Assay, plain.get("assay", {})),
    )


def _checked_pieces(objects: np.ndarray, is_speck: np.ndarray) -> Pieces:
    if (objects.dtype, is_speck.dtype, is_speck.ndim) != (np.uint32, bool, 1) or objects.max() > len(is_speck):
        raise ValueError("its objects are not valid")
    return Pieces(objects, is_speck)
