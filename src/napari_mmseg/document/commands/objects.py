"""Commands on the objects of the current result, and masks that are made from its classes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_mmseg.analysis.imported import result_of_objects
from napari_mmseg.analysis.script import Code, Script, call, embedded, import_of
from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.batch.selection import MaskShape, MaskStep
from napari_mmseg.cells.assay import Assay
from napari_mmseg.core.state import State
from napari_mmseg.document.commands.inputs import with_choices
from napari_mmseg.document.commands.painting import labels_on
from napari_mmseg.document.document import Document
from napari_mmseg.document.jobs import Finished, Job
from napari_mmseg.document.layers import Layer, Made
from napari_mmseg.document.marks import Marks
from napari_mmseg.document.objects import IMPORTED, ObjectWork
from napari_mmseg.document.provenance import inputs_script
from napari_mmseg.document.recipes import channels_of, masking_of, named_model
from napari_mmseg.document.result import Result
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.work import Work

_MOST_NUMBERS = 2**24


def want_objects(document: Document) -> None:
    """Ask for the objects. `ObjectWork.with_found` then finds them, and `keep_found` keeps them."""
    work, result = document.work, document.work.own.require_result()
    objects = work.own.objects.with_options(work.own.objects.options_for(result), result)
    objects = replace(objects, is_wanted=True, imported=None)
    document.do("finding objects", work.changed(work.current, objects=objects), by_hand=False)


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
    document.do("forgetting the edits", work.changed(work.current, objects=objects.with_edits(Marks())))


def import_objects(work: Work, layer: Layer) -> Job:
    """Take the objects from a Labels layer, which stays as it is."""
    return take_objects(work, layer.name, partial(labels_on, layer))


def take_objects(work: Work, name: str, draw: Callable[[LayerSource], np.ndarray]) -> Job:
    """Let the label image that `draw` gives be the objects. An image with no result gets one from them."""
    image, start = work.current, work.result
    source = work.inputs_of(image).source() if start is None else start.source
    imported: list[Marks] = []

    def states() -> Iterator[State]:
        known = start and start.state_in_memory("for objects")
        objects = _with_small_numbers(draw(source))
        if not len(pixels := np.flatnonzero(objects)):
            raise ValueError(f"There are no objects of {name} on this image.")
        imported.append(Marks().overlaid(source, pixels, objects.flat[pixels]))
        state = known or result_of_objects(source.image(), objects, mask=source.mask(), **source.axes)
        yield replace(state, stop_reason=state.stop_reason or "stopped")

    def finish(state: State, stopped_at: int | None) -> Finished:
        lines, arguments = inputs_script(source)
        script = Script().then(lines).then(lambda: embedded("objects", imported[-1].drawn(source)))
        line = f"result = {call('result_of_objects', Code('image'), Code('objects'), **arguments)}"
        script = script.then(line, import_of(result_of_objects))
        result = start or Result(source, state, script, f"Took the objects of {name}.")
        return Finished(replace(result, state=state, is_steered=True), with_objects)

    def with_objects(done: Work) -> Work:
        objects = done.of(image).objects
        done = _keeping_imported_edits(done, image)
        edits = {key: marks for key, marks in objects.edits.items() if key != IMPORTED}
        # Limits that were set for other objects would drop some of these unasked.
        options = replace(objects.options, min_size=0.0, max_size=None, drop_border=False, keep=())
        return done.changed(
            image, objects=replace(objects, options=options, imported=imported[-1], edits=edits, is_wanted=True)
        )

    return Job(f"taking the objects of {name}", source, states, finish, start)


def _keeping_imported_edits(work: Work, image: str) -> Work:
    """Edits to the objects of an earlier layer do not suit another, so they become a layer of their own."""
    edits, layer = work.of(image).objects.edits.get(IMPORTED, Marks()), work.layers[image]
    return work.with_layer(edits.as_layer(f"{layer.name} objects (edited)", layer)) if edits.values.any() else work


def _with_small_numbers(objects: np.ndarray) -> np.ndarray:
    """Keep the numbers of the objects, unless a table that is indexed by them would be too large."""
    if objects.min() < 0:
        raise ValueError("Objects must be numbered from 1, with 0 for the background. This layer has negative numbers.")
    if objects.max() < _MOST_NUMBERS:
        return objects.astype(np.uint32)
    return (np.searchsorted(np.unique(objects[objects > 0]), objects, side="right")).astype(np.uint32)


def mask_within(work: Work, shape: MaskShape) -> Layer:
    """Return the class of the objects as a mask, with the steps that repeat it if there are any. This is slow."""
    result, objects = work.own.painted(), work.own.objects
    state, source = result.state_in_memory("to make a mask of"), result.source
    if source.is_part:
        raise ValueError("This is a preview. Run on the whole image first.")
    name = f"{' and '.join(state.model.names[label - 1] for label in objects.labels_in(result))} mask"
    options = objects.options_for(result)
    if shape != "objects" or not options.keep:  # Only a filter makes a mask depend on the assay.
        options = replace(options, assay=Assay())
    step = MaskStep(named_model(source, state.model), options, shape, channels_of(source))
    if shape == "objects" and objects.is_by_hand:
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
