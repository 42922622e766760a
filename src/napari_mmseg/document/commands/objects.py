"""Commands on the objects of the current result, and masks that are made from its classes."""

from dataclasses import replace
from typing import Any

import numpy as np

from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.batch.selection import MaskShape, MaskStep
from napari_mmseg.document.commands.inputs import with_choices
from napari_mmseg.document.document import Document
from napari_mmseg.document.layers import Layer, Made
from napari_mmseg.document.objects import ObjectWork
from napari_mmseg.document.recipes import channels_of, masking_of, named_model
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.work import Work


def want_objects(document: Document) -> None:
    """Ask for the objects. `ObjectWork.with_found` then finds them, and `keep_found` keeps them."""
    work, result = document.work, document.work.own.require_result()
    result.state_in_memory("for objects")
    objects = work.own.objects.with_options(work.own.objects.options_for(result), result)
    document.do("finding objects", work.changed(work.current, objects=replace(objects, is_wanted=True)), by_hand=False)


def keep_found(document: Document, objects: ObjectWork) -> None:
    document.show(document.work.changed(document.work.current, objects=objects))


def set_object_options(document: Document, **fields: Any) -> None:
    """`fields` are those of `Objects`."""
    work, result = document.work, document.work.own.require_result()
    objects = work.own.objects.with_options(replace(work.own.objects.options_for(result), **fields), result)
    document.do("changing the options of objects", work.changed(work.current, objects=objects))


def edit_objects(document: Document, before: np.ndarray, after: np.ndarray) -> None:
    """Record an edit that turned the objects on screen from `before` into `after`."""
    work = document.work
    objects = work.own.objects.edited(work.own.require_result().source, before, after)
    document.do("editing the objects", work.changed(work.current, objects=objects))


def forget_object_edits(document: Document) -> None:
    work, objects = document.work, document.work.own.objects
    edits = {class_id: marks for class_id, marks in objects.edits.items() if class_id != objects.class_id}
    document.do("forgetting the edits", work.changed(work.current, objects=replace(objects, edits=edits)))


def mask_within(work: Work, shape: MaskShape) -> Layer:
    """Return the class of the objects as a mask, with the steps that repeat it if there are any. This is slow."""
    result, objects = work.own.painted(), work.own.objects
    state, source = result.state_in_memory("to make a mask of"), result.source
    if source.is_part:
        raise ValueError("This is a preview. Run on the whole image first.")
    name = f"{state.model.names[objects.label_in(result) - 1]} mask"
    step = MaskStep(named_model(source, state.model), objects.options_for(result), shape, channels_of(source))
    if shape == "objects" and objects.own_edits:
        return mask_layer(source, name, objects.measure(result).objects > 0, None)
    if state.model.features is None:
        return mask_layer(source, name, step.mask(*source.measured(state), source.table_unit), None)
    masking = masking_of(source)
    masking = replace(masking, within=(*masking.within, step)).with_size_unit(source.unit)
    return mask_layer(source, name, (source.whole or source).mask_by(masking), masking)


def use_as_mask(document: Document, mask: Layer) -> None:
    document.do("making a mask", with_choices(document.work.with_layer(mask), mask=mask.id))


def mask_layer(source: LayerSource, name: str, inside: np.ndarray, masking: Recipe | None) -> Layer:
    """Without the recipe that made it, a mask counts as drawn."""
    layer = source.labels_layer(name, inside.astype(np.uint8))
    return replace(layer, made=None if masking is None else Made(masking, source.layer.id))
