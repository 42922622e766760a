"""A command that needs a fit. Any thread can compute it, and its result is then given to the document."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from napari_mmseg.core.state import Progress, State
from napari_mmseg.document.document import Document
from napari_mmseg.document.layers import Layer
from napari_mmseg.document.marks import Marks, Painting
from napari_mmseg.document.objects import IMPORTED
from napari_mmseg.document.result import Result, class_successors
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.work import Work
from napari_mmseg.scale.state import TiledState
from napari_mmseg.scale.teaching import TrainedTiledState


class Finished(NamedTuple):
    result: Result
    then: Callable[[Work], Work] = lambda work: work  # what else changes, once the result is in the work


@dataclass(frozen=True, eq=False)
class Job:
    title: str  # of its undo step
    source: LayerSource
    states: Callable[[], Iterable[State | Progress]]
    # This gets the last state and, if the user stopped the fit there, its number from 1. It may be slow.
    finish: Callable[[State, int | None], Finished]
    start: Result | None = None  # the result that it goes on from, if it is not a fresh fit
    is_follow_up: bool = False  # it belongs to the last undo step
    amends: bool = False  # it is undone together with the last step, if that has the same title
    learns: bool = False  # it follows the strokes or examples, and the user may paint on meanwhile
    has_preview: bool = False  # its first state has new labels for the part on screen alone
    labels_tiles: bool = False  # a result in tiles gets all of them labelled, and not only the part on screen

    def and_then(self, change: Callable[[Work], Work]) -> "Job":
        """Return the job with one more change to make when its result is delivered."""

        def finish(state: State, stopped_at: int | None) -> Finished:
            result, then = self.finish(state, stopped_at)
            return Finished(result, lambda work: change(then(work)))

        return replace(self, finish=finish)

    def is_outdated(self, work: Work) -> bool:
        """Tell whether the image has been closed, or has another result than the one that the job goes on from."""
        image = self.source.layer.id
        return image not in work.layers or (self.start is not None and work.of(image).result is not self.start)

    def deliver(self, document: Document, finished: Finished) -> None:
        work = finished.then(with_result(document.work, finished.result))
        if self.start is not None and finished.result.state is self.start.state:
            document.show(work)
        elif self.is_follow_up:
            document.follow_up(work)
        else:
            amends = self.amends and document.last_title == self.title
            document.do(self.title, work, by_hand=finished.result.is_steered, amends=amends)

    def run(self, document: Document) -> None:
        """Compute the job on this thread, and deliver it."""
        (state,) = deque((step for step in self.states() if isinstance(step, State)), maxlen=1)
        self.deliver(document, self.finish(state, None))


def with_result(work: Work, result: Result) -> Work:
    """Return the work with a new result for its image. The strokes and edits there follow their classes into it."""
    image, own = result.source.layer.id, work.of(result.source.layer.id)
    before, strokes, label_edits, objects = own.result, own.strokes, own.label_edits, own.objects
    if before is None:
        strokes = replace(strokes, classes=_classes_under(strokes, result))
    elif not _is_slider_move(before, result):
        successors = class_successors(before, result)
        strokes, label_edits = strokes.following(successors), label_edits.following(successors)
        if before.run is result.run:
            teachers = (each._replace(strokes=each.strokes.following(successors)) for each in result.teachers)
            result = replace(result, teachers=tuple(teachers))
        if before.lineage is not result.lineage:
            objects = replace(objects, elsewhere={})
        if label_edits and (before.lineage is not result.lineage or result.is_tiled):
            work, label_edits = work.with_layer(_edited_labels(work, image)), Painting()
        work, edits = _object_edits_following(work, before.source.layer, objects.edits, successors)
        class_ids = tuple(dict.fromkeys(successors[each] for each in objects.class_ids if each in successors))
        is_wanted = objects.is_wanted and (bool(class_ids) or objects.imported is not None)
        objects = replace(objects, class_ids=class_ids, is_wanted=is_wanted, edits=edits)
        objects = replace(objects, assay=objects.assay_following(successors))
    if before is None or before.labelling is not result.labelling:
        objects = replace(objects, found=None, learnt=None, has_new_examples=False)
    work = work.changed(image, result=result, strokes=strokes, label_edits=label_edits, objects=objects)
    return replace(work, current=image)


def _is_slider_move(before: Result, after: Result) -> bool:
    """The count slider leaves the marks' classes alone, because a class that one level lacks comes back at the next."""
    return after.levels_of is not None or before.levels_of is after


def _classes_under(strokes: Painting, result: Result) -> dict[int, int]:
    """For strokes that came before any class, return the class that most of each brush's pixels got, if it is free."""
    classes: dict[int, int] = {}
    if strokes and not isinstance(result.state, TrainedTiledState):  # The job that learnt those ties the brushes.
        pixels, brushes = strokes.on(result.source)
        if isinstance(result.state, TiledState):
            labels, brushes = _some_labels(result.state, pixels, brushes)
        else:
            labels = result.state.labels.flat[pixels]
        for brush in np.unique(brushes[labels > 0]).tolist():
            class_id = result.class_ids[np.bincount(labels[brushes == brush])[1:].argmax()]
            if class_id not in classes.values():
                classes[brush] = class_id
    return classes


def _some_labels(state: TiledState, pixels: np.ndarray, brushes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels and the brushes at three pixels of each brush, since each must be labelled on its own."""
    members = (np.flatnonzero(brushes == brush) for brush in np.unique(brushes))
    chosen = [own[len(own) * sixths // 6] for own in members for sixths in (1, 3, 5)]
    points = np.transpose(np.unravel_index(pixels[chosen], state.image.shape)).tolist()
    labels = [state.read_labels(tuple(slice(index, index + 1) for index in point)).item() for point in points]
    return np.array(labels, np.uint8), brushes[chosen]


def _edited_labels(work: Work, image: str) -> Layer:
    """Return hand-edited labels as a layer of the user's own, since a new run and a result in tiles have no edits."""
    own = work.of(image)
    painted, edits = own.painted(), own.label_edits.as_labels(own.model)
    if len(edits.on(painted.source)[0]) < len(edits):  # Some were made on another preview.
        return edits.as_layer(f"{painted.source.name} labels (edited)", painted.source.layer)
    return painted.source.labels_layer("labels (edited)", painted.state.labels.copy())


def _object_edits_following(
    work: Work, image: Layer, edits: Mapping[int, Marks], successors: Mapping[int, int]
) -> tuple[Work, dict[int, Marks]]:
    """Move each class's edited objects to its successor. Those that find no place become a layer."""
    moved: dict[int, Marks] = {}
    successors = {**successors, IMPORTED: IMPORTED}
    # A class that keeps its id in a merge also keeps its edits.
    for class_id in sorted(edits, key=lambda class_id: successors.get(class_id) != class_id):
        if class_id in successors and successors[class_id] not in moved:
            moved[successors[class_id]] = edits[class_id]
        elif edits[class_id].values.any():
            work = work.with_layer(edits[class_id].as_layer(f"{image.name} objects (edited)", image))
    return work, moved
