"""Commands that give examples of the wanted objects, and learn from them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_mmseg.analysis.script import Script
from napari_mmseg.batch.selection import Objects
from napari_mmseg.core.source import open_source
from napari_mmseg.core.state import Progress, State
from napari_mmseg.document.axes import counted
from napari_mmseg.document.document import Document
from napari_mmseg.document.jobs import Finished, Job
from napari_mmseg.document.marks import Marks
from napari_mmseg.document.objects import NOT_WANTED, ObjectWork
from napari_mmseg.document.provenance import applying_script, model_script
from napari_mmseg.document.result import Result
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.work import Option, Work
from napari_mmseg.similar.learning import Learnt, learn, numbered

DEEP = Option("deep examples", False, "whether SAM outlines the objects")


def show_examples(document: Document) -> None:
    work = document.work
    if work.result is not None:
        work.result.state_in_memory("for examples")
    document.show(work.changed(work.current, objects=replace(work.own.objects, shows_examples=True)))


def close_examples(document: Document, image: str) -> None:
    """Remove the layer of an image's examples. The examples stay."""
    objects = replace(document.work.of(image).objects, shows_examples=False)
    document.do("deleting the examples layer", document.work.changed(image, objects=objects), by_hand=False)


def next_number(objects: ObjectWork) -> int:
    """Return a number that no example has."""
    return int(objects.examples.values.max(initial=NOT_WANTED)) + 1


def paint_examples(document: Document, source: LayerSource, pixels: np.ndarray, numbers: np.ndarray) -> None:
    """`pixels` are flat indices into the labels of `source`. The number 0 erases, and `NOT_WANTED` is background."""
    examples = document.work.own.objects.examples.overlaid(source, pixels, numbers.astype(np.uint32))
    _set_examples(document, "an example", examples.subset(examples.values > 0))


def clear_examples(document: Document) -> None:
    _set_examples(document, "clearing the examples", Marks())


def has_examples(objects: ObjectWork) -> bool:
    return bool((objects.examples.values > NOT_WANTED).any())


def find_like_examples(work: Work) -> Job:
    """Replace the current image's result with the class of the examples, and find its objects."""
    own, start, features = work.own, work.result, "deep" if DEEP.of(work) else "auto"
    if not has_examples(own.objects):
        raise ValueError("There is no example yet. Paint over a few of the objects that you want.")
    # Only an earlier result from the examples has edits that are about the same kind of object.
    earlier = start if own.objects.follows_examples else None
    source = work.inputs_of(work.current).source(None if start is None else start.source.region)
    outcomes: list[tuple[Learnt, int]] = []

    def states() -> Iterator[State | Progress]:
        examples, background = _lesson(own.objects, source, with_edits=earlier is not None)
        opened = open_source(source.image(), mask=source.mask(), **source.axes)
        learnt = yield from learn(opened, examples, background, features)
        outcomes.append((learnt, int(numbered(examples).max())))
        yield learnt.state

    def finish(state: State, stopped_at: int | None) -> Finished:
        learnt, count = outcomes[-1]
        script = applying_script(source, model_script(state.model, Script()))
        result = Result(source, state, script, f"Learnt from {counted(count, 'example')}.", is_steered=True)
        if earlier is not None:
            result = replace(result, lineage=earlier.lineage, hidden=earlier.hidden).named_after(earlier)
        return Finished(result, partial(_followed, work, learnt))

    return Job("finding similar objects", source, states, finish, earlier, learns=True)


def _set_examples(document: Document, title: str, examples: Marks) -> None:
    work, objects = document.work, document.work.own.objects
    objects = replace(objects, examples=examples, shows_examples=True, has_new_examples=objects.follows_examples)
    document.do(title, work.changed(work.current, objects=objects))


def _lesson(objects: ObjectWork, source: LayerSource, with_edits: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the examples and the background. An object that was edited is an example, and a deleted one background."""
    painted = objects.examples.drawn(source).astype(np.uint32)
    if with_edits:
        pixels, numbers = objects.own_edits.on(source)
        painted.flat[pixels] = np.where(numbers > 0, numbers + next_number(objects), NOT_WANTED)
    return np.where(painted > NOT_WANTED, painted, 0), painted == NOT_WANTED


def _followed(started: Work, learnt: Learnt, work: Work) -> Work:
    """Give the objects what was learnt. Options that the user has changed since the last time stay as they are."""
    image, before = started.current, started.own.objects
    objects, taught = work.of(image).objects, Objects(**learnt.options)
    assay = objects.assay
    filters: dict[str, Any] = {name: getattr(objects.options, name) for name in ("max_size", "drop_border", "keep")}
    changed = {}
    if before.follows_examples:
        changed = {name: value for name, value in vars(objects.options).items() if value != vars(before.learnt)[name]}
    is_same = objects.examples is before.examples
    is_same &= not before.follows_examples or np.array_equal(objects.own_edits.values, before.own_edits.values)
    objects = replace(objects, options=taught, class_ids=(), is_wanted=True, imported=None, learnt=taught)
    result = work.of(image).require_result()
    objects = replace(objects.with_options(taught, result), found=learnt.pieces)
    objects = objects.with_options(replace(taught, **filters | changed), result)
    has_label_edits = bool(work.of(image).label_edits)
    objects = replace(
        objects, found=None if has_label_edits else objects.found, has_new_examples=not is_same, assay=assay
    )
    return work.changed(image, objects=objects, has_new_strokes=False)
