"""Strokes and edits in a project."""

import math
from typing import Any

import numpy as np

from napari_mmseg.batch.recipe_file import checked
from napari_mmseg.document.marks import Marks, Painting
from napari_mmseg.document.project.archive import Arrays


def plain_marks(marks: Marks, arrays: Arrays) -> dict[str, Any]:
    return {"pixels": arrays.keep(marks.pixels), "values": arrays.keep(marks.values)}


def marks_from(plain: dict[str, Any], shape: tuple[int, ...], arrays: Arrays) -> Marks:
    """`shape` is that of the layer that the marks lie on."""
    pixels, values = arrays[plain["pixels"]], arrays[plain["values"]]
    is_valid = pixels.dtype == np.int64 and values.dtype.kind == "u" and pixels.shape == values.shape == (pixels.size,)
    if not is_valid or (pixels < 0).any() or (pixels >= math.prod(shape)).any():
        raise ValueError("its strokes or edits do not match their image")
    return Marks(pixels, values)


def plain_painting(painting: Painting, arrays: Arrays) -> dict[str, Any]:
    return plain_marks(painting, arrays) | {"classes": [list(map(int, pair)) for pair in painting.classes.items()]}


def painting_from(plain: dict[str, Any], shape: tuple[int, ...], arrays: Arrays) -> Painting:
    marks = marks_from(plain, shape, arrays)
    return Painting(marks.pixels, marks.values.astype(np.uint8), dict(checked(list[tuple[int, int]], plain["classes"])))
