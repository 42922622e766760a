"""Commands that paint on the current image: strokes, which teach the model, and edits of the labels, which do not."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from napari_mmseg import api, steering
from napari_mmseg.analysis.script import Code, Script, call, embedded_strokes, import_of
from napari_mmseg.core.regions import Region, shape_of
from napari_mmseg.core.sparse_labels import SparseLabels, check_strokes
from napari_mmseg.core.state import Progress, State
from napari_mmseg.document.commands.fits import classes_in, fitting_script
from napari_mmseg.document.document import Document
from napari_mmseg.document.jobs import Finished, Job
from napari_mmseg.document.layers import Layer
from napari_mmseg.document.marks import Marks, Painting
from napari_mmseg.document.masks import resampler
from napari_mmseg.document.result import Result, Teacher
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.work import ImageWork, Work
from napari_mmseg.kernels.tally import relabel
from napari_mmseg.scale.state import TiledState

_SMALL_PART = 0.5  # of the image; a larger part on screen is not worth labelling first


def turn_to_chosen(document: Document) -> None:
    """Make the chosen image the current one, to paint on it or outline its objects before any run."""
    document.work.inputs.source()  # refuses inputs that cannot be segmented
    document.show(replace(document.work, current=document.work.chosen))


def show_strokes(document: Document) -> None:
    document.show(document.work.changed(document.work.current, shows_strokes=True))


def close_strokes(document: Document, image: str) -> None:
    """Remove the layer of an image's strokes. The strokes stay, and go on teaching."""
    document.do("deleting the strokes layer", document.work.changed(image, shows_strokes=False), by_hand=False)


def paint_strokes(document: Document, source: LayerSource, pixels: np.ndarray, brushes: np.ndarray) -> None:
    """`pixels` are flat indices into the labels of `source`. The brush 0 erases."""
    work = document.work
    strokes = work.own.strokes.painted(source, pixels, brushes, work.own.model)
    _set_strokes(document, "a stroke", strokes.subset(strokes.values > 0))


def clear_strokes(document: Document) -> None:
    _set_strokes(document, "clearing the strokes", Painting())


def copy_strokes(document: Document, layer: Layer) -> None:
    """Add the strokes of a Labels layer, whose values are labels of the result."""
    work, source = document.work, document.work.painting_source(document.work.current)
    labels = SparseLabels.of(layer.pixels if _fits_unplaced(layer, source) else labels_on(layer, source))
    brushes = work.own.strokes.brushes_of_labels(work.own.model)[labels.values]
    _set_strokes(document, "copying strokes", work.own.strokes.painted(source, labels.pixels, brushes, work.own.model))


def labels_on(layer: Layer, source: LayerSource) -> np.ndarray:
    """Return the values of a Labels layer on the pixels of a source."""
    if _fits_unplaced(layer, source):
        return np.asarray(layer.pixels)
    return np.broadcast_to(source.on_labels(resampler(layer, source.layer, source.region)()), source.shape)


def set_features(document: Document, features: str) -> None:
    """Choose what the strokes learn from."""
    work, own = document.work, document.work.own
    changes = {"overrides": {**own.overrides, "features": features}, "has_new_strokes": bool(own.strokes)}
    document.do("changing the features", work.changed(work.current, **changes), by_hand=False)


def edit_labels(document: Document, pixels: np.ndarray, labels: np.ndarray) -> None:
    """Give some pixels of the result other labels. `pixels` are flat indices."""
    work = document.work
    document.do("editing the labels", work.with_image(work.current, work.own.with_edited_labels(pixels, labels)))


def can_teach(own: ImageWork) -> bool:
    """Tell whether there is a result to correct, or else two classes to tell apart."""
    return own.result is not None or len(own.strokes.brushes) > 1


def teach(work: Work, seen: Region | None = None) -> Job:
    """Make the result follow the strokes, or fit one if there is none. The region `seen` is labelled first."""
    return _fit_with_strokes(work) if work.result is None else _correct(work, work.result, seen)


def _fits_unplaced(layer: Layer, source: LayerSource) -> bool:
    """napari saves a layer without its place and pixel size, so one with neither is laid on the labels if it fits."""
    return np.array_equal(layer.transform.to_world(), np.eye(layer.ndim + 1)) and layer.shape == source.shape


def _set_strokes(document: Document, title: str, strokes: Painting) -> None:
    work = document.work
    document.do(title, work.changed(work.current, strokes=strokes, has_new_strokes=True, shows_strokes=True))


def _fit_with_strokes(work: Work) -> Job:
    source, settings, strokes = work.inputs_of(work.current).source(), work.own.settings, work.own.strokes

    def states() -> Iterator[State | Progress]:
        painted = strokes.sparse(source)
        return api.run(source.image(), mask=source.mask(), strokes=painted, **source.axes, **settings.model_dump())

    def finish(state: State, stopped_at: int | None) -> Finished:
        painted = strokes.sparse(source)
        script = fitting_script(source, settings, stopped_at, embedded_strokes("strokes", painted))
        if stopped_at is not None:
            return Finished(Result(source, state, script, "Stopped before the strokes were learnt."))
        result = Result(source, state, script, f"Learnt {classes_in(state)} from the strokes.")
        result = result.edited(steering.in_stroke_order)
        learnt = check_strokes(painted, state.raster)  # A brush that painted only outside the mask gave no class.
        brushes = [] if learnt is None else np.unique(learnt.values).tolist()
        return Finished(result, partial(_followed, work, dict(zip(brushes, result.class_ids, strict=False))))

    return Job("applying the strokes", source, states, finish, learns=True)


def _correct(work: Work, start: Result, seen: Region | None) -> Job:
    source, model, own = start.source, start.state.model, work.own
    features = own.overrides.get("features", "auto")
    features = None if features == start.state.settings.features else features
    first = seen and source.part_of_labels(seen)
    first = first if first and math.prod(shape_of(first)) < _SMALL_PART * math.prod(source.shape) else None
    strokes = own.strokes.as_labels(model).sparse(source)
    others = [(teacher, _strokes_of(teacher, start, own.strokes).sparse(teacher.source)) for teacher in start.teachers]
    others = [(teacher, painted) for teacher, painted in others if len(painted.pixels)]

    def states() -> Iterator[State | Progress]:
        """Not the sweeps in between, which would take longer to draw than to do."""
        pairs, is_preview = [(teacher.state, painted) for teacher, painted in others], first is not None
        for step in steering.run_refinement(start.state, strokes, first=first, others=pairs, features=features):
            if isinstance(step, Progress) or step.stop_reason or is_preview:
                yield step
            is_preview = is_preview and isinstance(step, Progress)

    def finish(state: State, stopped_at: int | None) -> Finished:
        script = _strokes_script(start, own.strokes, [teacher for teacher, _ in others], features)
        changed = (
            "" if isinstance(state, TiledState) else f": {_share_changed(start.state, state):.2%} of the pixels changed"
        )
        outcome = f"Followed the strokes{changed}."
        if own.label_edits and isinstance(state, TiledState):
            outcome += " Their features need tiles, so your edits of the labels are now a layer of their own."
        result = start.relabelled(state, script, outcome)
        # The labels above the last class became the new classes, in rising order.
        pairs = [(state, strokes), *((teacher.state, painted) for teacher, painted in others)]
        learnt = [check_strokes(painted, each.raster, len(model.classes)) for each, painted in pairs]
        values = np.concatenate([np.zeros(0, np.uint8), *(each.values for each in learnt if each is not None)])
        new_labels = np.unique(values[values > len(model.classes)]).tolist()
        new_ids = dict(zip(new_labels, result.class_ids[len(model.classes) :], strict=False))
        labels = own.strokes.labels_of_brushes(model)
        classes = {brush: new_ids[labels[brush]] for brush in own.strokes.brushes if labels[brush] in new_ids}
        return Finished(result, partial(_followed, work, classes))

    return Job("applying the strokes", source, states, finish, start, learns=True, has_preview=first is not None)


def _strokes_of(teacher: Teacher, start: Result, own: Painting) -> Marks:
    """Return a teacher's strokes as labels. Another preview of the same image has the strokes as they are now."""
    if teacher.source.layer.id == start.source.layer.id:
        return own.as_labels(start.state.model)
    return teacher.strokes.of_known_classes(start.state.model)


def _strokes_script(start: Result, own: Painting, teachers: list[Teacher], features: str | None) -> Script:
    """The strokes are encoded only when the script is asked for."""
    script = start.script.then(partial(_drawing_script, "strokes", own.as_labels(start.state.model), start.source))
    for teacher in teachers:
        marks = _strokes_of(teacher, start, own)
        script = script.then(partial(_drawing_script, f"{teacher.name}_strokes", marks, teacher.source))
    others = [(Code(teacher.name), Code(f"{teacher.name}_strokes")) for teacher in teachers]
    states = call("refine", Code("result"), strokes=Code("strokes"), others=others or None, features=features)
    return script.then_states(states, None, import_of(steering.refine))


def _drawing_script(name: str, marks: Marks, source: LayerSource) -> Script:
    return embedded_strokes(name, marks.sparse(source))


def _followed(started: Work, classes: Mapping[int, int], work: Work) -> Work:
    """Tie the brushes of new classes to them. Strokes that were painted since the job `started` are still new."""
    own, before = work.of(started.current), started.own
    is_same = own.strokes.pixels is before.strokes.pixels and own.overrides is before.overrides
    return work.changed(started.current, strokes=own.strokes.tied(classes), has_new_strokes=not is_same)


def _share_changed(before: State, after: State) -> float:
    """By class, since a new class shifts the labels of others."""
    labels = {tag.class_id: label for label, tag in enumerate(after.model.classes, 1)}
    expected = relabel(before.labels, np.array([0, *(labels.get(tag.class_id, 0) for tag in before.model.classes)]))
    return np.count_nonzero(expected != after.labels) / np.count_nonzero(after.labels)
