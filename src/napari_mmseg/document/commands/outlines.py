"""Commands that keep an outline of the current image. Each takes it as marks of 1 on that image's layer."""

from dataclasses import replace

import numpy as np

from napari_mmseg.document.commands import examples, objects, painting
from napari_mmseg.document.commands.inputs import with_choices
from napari_mmseg.document.document import Document
from napari_mmseg.document.jobs import Job
from napari_mmseg.document.marks import Marks
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.work import Work

_MASK = "outline mask"


def keep_as_example(document: Document, outline: Marks) -> None:
    source, pixels = _on_result(document.work, outline)
    examples.paint_examples(
        document, source, pixels, np.full(len(pixels), examples.next_number(document.work.own.objects))
    )


def keep_as_paint(document: Document, outline: Marks, label: int) -> None:
    own, (source, pixels) = document.work.own, _on_result(document.work, outline)
    brush = own.strokes.brushes_of_labels(own.model)[label]
    painting.paint_strokes(document, source, pixels, np.full(len(pixels), brush))


def keep_as_object(document: Document, outline: Marks, shown: np.ndarray) -> None:
    """Add the outline to the objects that are on screen, in place of any that lie mostly within it."""
    pixels = _on_result(document.work, outline)[1]
    sizes = np.bincount(shown.ravel())
    after = np.where((2 * np.bincount(shown.flat[pixels], minlength=len(sizes)) > sizes)[shown], 0, shown)
    after.flat[pixels] = len(sizes)
    objects.edit_objects(document, shown, after)


def keep_as_first_object(work: Work, outline: Marks) -> Job:
    return objects.take_objects(work, "the outline", outline.drawn)


def keep_as_mask(document: Document, outline: Marks) -> None:
    """Make the outline the mask of the next run. If earlier outlines are that mask, it is added to them."""
    work, inputs = document.work, document.work.inputs_of(document.work.current)
    whole = inputs.whole()
    mask = objects.mask_layer(whole, _MASK, outline.drawn(whole), None)
    if (earlier := inputs.mask) is not None and (earlier.name, earlier.shape) == (mask.name, mask.shape):
        mask = replace(earlier, data=np.where(earlier.data > 0, earlier.data, mask.data))
    document.do("making a mask", with_choices(replace(work, chosen=work.current).with_layer(mask), mask=mask.id))


def _on_result(work: Work, outline: Marks) -> tuple[LayerSource, np.ndarray]:
    source = work.painting_source(work.current)
    if not len(pixels := outline.on(source)[0]):
        raise ValueError("The outline lies outside the preview. Run on the whole image first.")
    return source, pixels
