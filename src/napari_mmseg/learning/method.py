"""A preset's method, whose result strokes go on to teach."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from napari_mmseg.core.history import History
from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.model import ClassTag, Model
from napari_mmseg.core.regions import Region, relative
from napari_mmseg.core.settings import MAX_CLASSES, Settings
from napari_mmseg.core.state import Progress, State
from napari_mmseg.features import dinov2
from napari_mmseg.kernels.tally import relabel
from napari_mmseg.learning.lesson import Lesson, Painting, prepare
from napari_mmseg.learning.paint import Paint
from napari_mmseg.learning.peaks import REACH
from napari_mmseg.learning.pooling import pooled_variance
from napari_mmseg.learning.taught import SWEEPS, Prepared, Taught
from napari_mmseg.learning.trust import match_classes, tally_strokes
from napari_mmseg.methods import method_for
from napari_mmseg.methods.base import Method, Stage, finish, outcome


@dataclass(frozen=True, eq=False, kw_only=True)
class TaughtState(State):
    """It holds what a further stroke can reuse."""

    lesson: Lesson
    homes: np.ndarray  # per class of the unaided result, the component that it stands for, or −1


class Learning(Method):
    def __init__(self, unaided: Method) -> None:
        self.unaided = unaided

    def fit(self, image: Any, settings: Settings, strokes: np.ndarray | None = None) -> Iterator[State | Progress]:
        """The classes are the painted ones, and those of the unaided result that nobody painted."""
        if settings.features == "deep":
            dinov2.network()  # for its errors, before the wait
        if strokes is None:
            return self.unaided.fit(image, settings)
        values = np.unique(strokes[strokes > 0])
        if len(values) > (settings.n_classes or MAX_CLASSES):
            raise ValueError(f"The strokes paint {len(values)} classes, but n_classes is {settings.n_classes}.")
        return self._fit(image, settings, relabel(strokes, np.searchsorted(values, range(256), "right")), len(values))

    def resume(self, start: State) -> Iterator[State | Progress]:
        """Without strokes there is nothing further to fit."""
        return iter([replace(start, stop_reason=start.stop_reason or "finished")])

    def teach(
        self,
        state: State,
        strokes: np.ndarray,
        settings: Settings,
        others: Sequence[tuple[State, np.ndarray]] = (),
        first: Region | None = None,
    ) -> Iterator[State]:
        """The strokes' values are labels of `state`, or higher ones for new classes. They are all so far."""
        model, paintings = state.model, [(state.image, strokes), *((other.image, own) for other, own in others)]
        values = np.unique(np.concatenate([own[own > state.n_classes] for _, own in paintings]))
        if state.n_classes + len(values) > MAX_CLASSES:
            raise ValueError(f"A result holds at most {MAX_CLASSES} classes.")
        lookup = np.minimum(range(256), state.n_classes) + np.searchsorted(values, range(256), "right")
        paintings = [(image, relabel(own, lookup)) for image, own in paintings]
        blank = replace(model, settings=settings, classes=model.classes + model.spare_tags(len(values)))
        if source := self.teacher_of(state, [other for other, _ in others]):
            lesson, homes = source.lesson, np.where(source.homes < 0, -1, model.component_class[source.homes])
        else:
            lesson, homes = self._lesson(state, was_seen=True), np.arange(state.n_classes)
        return _taught(state, lesson, blank, homes, paintings, first)

    @staticmethod
    def teacher_of(state: State, others: Sequence[State]) -> TaughtState | None:
        """An image that the model was applied to goes on with the lesson of the image that taught it."""
        taught = (own for own in (state, *others) if isinstance(own, TaughtState))
        return next((own for own in taught if _lesson_of(own.fitted) is _lesson_of(state.fitted)), None)

    def reopened(self, state: State, image: Image, was_seen: bool, homes: np.ndarray) -> TaughtState:
        """A state of a saved taught model, with its lesson, which was first given on `image`."""
        start = state.fitted.feature_set().start
        if (
            homes.shape != (len(start.classes),)
            or not ((homes >= -1) & (homes < len(state.fitted.component_class))).all()
        ):
            raise ValueError("The saved lesson does not match its model.")
        lesson = self._lesson(finish(self._method_of(start).apply(image, start)), was_seen)
        return TaughtState(
            **{each.name: getattr(state, each.name) for each in fields(State)}, lesson=lesson, homes=homes
        )

    def apply(self, image: Image, model: Model) -> Iterator[State]:
        taught, history = model.feature_set(), History()
        start = replace(taught.start, settings=taught.start.settings.changed(threads=model.settings.threads))
        starts = finish(self._method_of(start).apply(image, start)).labels
        prepared = prepare(image, starts, taught.bank, model.smoothing.edge_scale, model.settings)
        for count, maps in enumerate(prepared.split(len(start.classes), taught.peaks).sweeps(model), 1):
            history = history.recorded(np.nan, model, activity="labelling")
            yield State(image, maps, model, history, "applied the model" if count == SWEEPS else None, keeps_ids=True)

    def adapt(self, raster: Raster, model: Model) -> Stage[Model]:
        taught = model.feature_set()
        start = yield from self._method_of(taught.start).adapt(raster, taught.start)
        return model if start is taught.start else replace(model, features=replace(taught, start=start))

    def halo(self, raster: Raster, model: Model) -> tuple[int, ...]:
        taught = model.feature_set()
        reach = _reach(raster, model, taught.bank.widest)
        of_start = np.add(
            self._method_of(taught.start).halo(raster, taught.start),
            (SWEEPS + REACH * bool(taught.peaks)) * (reach > 0),
        )
        return tuple(np.maximum(taught.halo(raster.couplings, reach), of_start).tolist())

    def split(self, state: State, component: int) -> State:
        raise ValueError("Strokes taught this class. To split it, paint a part of it as a new class.")

    def part(self, state: State, members: np.ndarray) -> np.ndarray:
        return members == members[-1]

    def _fit(self, image: Image, settings: Settings, strokes: np.ndarray, n_painted: int) -> Iterator[State | Progress]:
        for step in self.unaided.fit(image, settings.changed(features="auto")):
            if isinstance(step, State):
                state, step = step, replace(step, stop_reason=None, hierarchy=None)
            yield step
        if state.hierarchy is not None and state.n_classes < n_painted:
            state = state.with_classes(min(n_painted, state.hierarchy.max_classes))
        lesson = self._lesson(state, was_seen=False)
        counts = tally_strokes(
            Paint.of(strokes, image.spatial_axes, settings.seed).on(state.labels), state.n_classes, n_painted
        )
        homes = match_classes(counts, settings.n_classes)
        classes = ClassTag.of_ids(range(max(n_painted, homes.max() + 1)))
        blank = replace(state.model, settings=settings, classes=classes)
        for taught in _taught(state, lesson, blank, homes, [(image, strokes)]):
            # Like any run's, its labels rise with intensity. Further strokes keep them.
            yield replace(taught, fitted=replace(taught, keeps_ids=False).model)

    def _lesson(self, state: State, was_seen: bool) -> Lesson:
        model, method = state.model, self._method_of(state.fitted)
        model.feature_set()  # refuses a result that has no classes to carry over

        def label(image: Image) -> np.ndarray:
            return finish(method.apply(image, outcome(method.adapt(image, model)))).labels

        return Lesson(state.image, model, was_seen, label, WeakKeyDictionary({state.image: state.labels}))

    def _method_of(self, model: Model) -> Method:
        return self if isinstance(model.features, Taught) else self.unaided


def method_of(model: Model) -> Method:
    """Return the method that labels an image with this model."""
    method = method_for(model.settings)
    return Learning(method) if isinstance(model.features, Taught) else method


def _lesson_of(model: Model) -> object:
    """What the models that came from one teaching share."""
    return model.features.classifier if isinstance(model.features, Taught) else model


def _taught(
    state: State,
    lesson: Lesson,
    blank: Model,
    homes: np.ndarray,
    paintings: Sequence[Painting],
    first: Region | None = None,
) -> Iterator[TaughtState]:
    model, prepared = lesson.teach(blank, homes, paintings)
    pins, history, notes = paintings[0][1], state.history, {"activity": "labelling", "event": "following the strokes"}
    taught = TaughtState(state.image, state.maps, model, history, keeps_ids=True, lesson=lesson, homes=homes)
    if first is not None:
        labels = state.labels.copy()
        labels[first] = _labels_in(first, prepared, model, pins)
        yield replace(taught, maps=Maps.of_labels(labels))
    for count, maps in enumerate(prepared.sweeps(model, pins), 1):
        history, notes["event"] = history.recorded(np.nan, model, **notes), ""
        yield replace(taught, maps=maps, history=history, stop_reason="finished" if count == SWEEPS else None)


def _labels_in(region: Region, prepared: Prepared, model: Model, pins: np.ndarray) -> np.ndarray:
    margins = zip(region, _reach(prepared.image, model).tolist(), pins.shape, strict=True)
    wide = tuple(slice(max(part.start - margin, 0), min(part.stop + margin, size)) for part, margin, size in margins)
    *_, maps = prepared.part(wide).sweeps(model, pins[wide])
    return maps.components[relative(region, wide)]


def _reach(raster: Raster, model: Model, beyond: float = 0) -> np.ndarray:
    """Per axis, the pixels across which the smoothing of the evidence carries, past a filter of σ = `beyond`."""
    taught, couplings = model.feature_set(), np.array(raster.couplings)
    widths = taught.bank.widths(raster.couplings)
    variances = 0.4 * model.smoothing.blur_steps * couplings**2 + pooled_variance(taught.doublings) * widths**2
    sigmas = np.hypot(np.sqrt(variances), beyond * widths) - beyond * widths
    return np.ceil(3 * sigmas + SWEEPS).astype(int) * (couplings > 0)
