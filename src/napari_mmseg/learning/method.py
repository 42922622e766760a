"""The entry point of learning from strokes: a `Method` that wraps the method of a preset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from napari_mmseg.core.history import History
from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.model import ClassTag, Model
from napari_mmseg.core.regions import Region
from napari_mmseg.core.settings import MAX_CLASSES, Settings
from napari_mmseg.core.state import Progress, State
from napari_mmseg.features.registry import BANKS
from napari_mmseg.kernels.tally import relabel
from napari_mmseg.learning.class_matching import match_classes, stroke_overlaps
from napari_mmseg.learning.feature_cache import FeatureCache
from napari_mmseg.learning.pixel_classifier import PixelClassifier
from napari_mmseg.learning.prediction import SWEEPS, predict, predict_region, smoothing_margin
from napari_mmseg.learning.threshold_splits import SPLIT_MARGIN
from napari_mmseg.learning.training import PaintedImage, TrainingCache
from napari_mmseg.learning.training_pixels import TrainingPixels
from napari_mmseg.methods import method_for
from napari_mmseg.methods.base import Method, Stage, finish, outcome


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainedState(State):
    """A result that was learnt from strokes, with what training on further strokes can reuse."""

    cache: TrainingCache
    # The map leads to the model's components and not to its classes, so it stays valid when classes are merged.
    class_map: np.ndarray


class Learning(Method):
    """Segment with `base_method`, and then correct its result with a classifier that is trained on strokes."""

    def __init__(self, base_method: Method) -> None:
        self.base_method = base_method

    def fit(self, image: Any, settings: Settings, strokes: np.ndarray | None = None) -> Iterator[State | Progress]:
        """Segment an image with strokes that were painted before any result was seen, or with none.

        The output classes are the painted ones, and those base classes that `match_classes` keeps.
        """
        if settings.features in BANKS:
            BANKS[settings.features].check_available()  # A missing dependency should fail before the slow base fit.
        if strokes is None:
            return self.base_method.fit(image, settings)
        values = np.unique(strokes[strokes > 0])
        if len(values) > (settings.n_classes or MAX_CLASSES):
            raise ValueError(f"The strokes paint {len(values)} classes, but n_classes is {settings.n_classes}.")
        return self._fit_with_strokes(image, settings, _close_gaps(strokes, 0, values), len(values))

    def resume(self, start: State) -> Iterator[State | Progress]:
        """Yield the state as finished, since without new strokes there is nothing more to fit."""
        return iter([replace(start, stop_reason=start.stop_reason or "finished")])

    def teach(
        self,
        state: State,
        strokes: np.ndarray,
        settings: Settings,
        others: Sequence[tuple[State, np.ndarray]] = (),
        first: Region | None = None,
    ) -> Iterator[State]:
        """Correct a result with strokes that were painted on it, and yield the new states.

        `strokes` holds all the strokes so far. Its values are labels of `state`, or higher numbers for new classes.
        `others` adds further images with their strokes. The region `first` is relabelled ahead of the rest.
        """
        painted = [(state.image, strokes), *((other.image, own) for other, own in others)]
        new_values = np.unique(np.concatenate([own[own > state.n_classes] for _, own in painted]))
        if state.n_classes + len(new_values) > MAX_CLASSES:
            raise ValueError(f"A result holds at most {MAX_CLASSES} classes.")
        painted = [(image, _close_gaps(own, state.n_classes, new_values)) for image, own in painted]

        model = state.model
        template = replace(model, settings=settings, classes=model.classes + model.spare_tags(len(new_values)))
        trained = self.find_trained_state(state, [other for other, _ in others])
        if trained is None:
            cache = self._new_cache(state, user_saw_base=True)
            class_map = np.arange(state.n_classes)
        else:
            cache = trained.cache
            class_map = np.where(trained.class_map < 0, -1, model.component_class[trained.class_map])
        return _train_and_label(state, cache, template, class_map, painted, first)

    @staticmethod
    def find_trained_state(state: State, others: Sequence[State]) -> TrainedState | None:
        """Return the state, among all those given, whose training produced the model of `state`.

        When a model is applied to a second image and that is painted, training goes on from the first image's cache.
        """
        for candidate in (state, *others):
            if isinstance(candidate, TrainedState) and _identity(candidate.fitted) is _identity(state.fitted):
                return candidate
        return None

    def restore_training(self, state: State, image: Image, user_saw_base: bool, class_map: np.ndarray) -> TrainedState:
        """Rebuild the training cache of a state from a saved project. `image` is the one that was painted first."""
        base_model = state.fitted.feature_set().base_model
        is_in_range = (class_map >= -1) & (class_map < len(state.fitted.component_class))
        if class_map.shape != (len(base_model.classes),) or not is_in_range.all():
            raise ValueError("The saved lesson does not match its model.")
        base = finish(self._method_for(base_model).apply(image, base_model))
        state_fields = {each.name: getattr(state, each.name) for each in fields(State)}
        return TrainedState(**state_fields, cache=self._new_cache(base, user_saw_base), class_map=class_map)

    def apply(self, image: Image, model: Model) -> Iterator[State]:
        """Label an image with a trained model: first with its base model, and then with its classifier."""
        classifier = model.feature_set()
        base_settings = classifier.base_model.settings.changed(threads=model.settings.threads)
        base_model = replace(classifier.base_model, settings=base_settings)
        base_labels = finish(self._method_for(base_model).apply(image, base_model)).labels
        cache = FeatureCache.compute(image, base_labels, classifier.bank, model.smoothing.edge_scale, model.settings)
        cache = cache.with_splits(len(base_model.classes), classifier.threshold_splits)
        history = History()
        for count, maps in enumerate(predict(cache, model), 1):
            history = history.recorded(np.nan, model, activity="labelling")
            yield State(image, maps, model, history, "applied the model" if count == SWEEPS else None, keeps_ids=True)

    def adapt(self, raster: Raster, model: Model) -> Stage[Model]:
        """Adapt the base model to another image. The classifier itself stays as it was trained."""
        classifier = model.feature_set()
        adapted = yield from self._method_for(classifier.base_model).adapt(raster, classifier.base_model)
        if adapted is classifier.base_model:
            return model
        return replace(model, features=replace(classifier, base_model=adapted))

    def halo(self, raster: Raster, model: Model) -> tuple[int, ...]:
        """Return the margin per axis that a tile needs: the larger of those for its features and its base labels."""
        classifier = model.feature_set()
        smoothing = smoothing_margin(raster.couplings, model, classifier.bank.reach)
        for_features = classifier.halo(raster.couplings, smoothing)

        base_halo = self._method_for(classifier.base_model).halo(raster, classifier.base_model)
        beyond_base = SWEEPS + SPLIT_MARGIN if classifier.threshold_splits else SWEEPS
        for_base_labels = np.add(base_halo, np.where(smoothing > 0, beyond_base, 0))
        return tuple(np.maximum(for_features, for_base_labels).tolist())

    def split(self, state: State, component: int) -> State:
        raise ValueError("Strokes taught this class. To split it, paint a part of it as a new class.")

    def part(self, state: State, members: np.ndarray) -> np.ndarray:
        """Separate the last component of a merged class, since learnt components have no means to cluster by."""
        return members == members[-1]

    def _fit_with_strokes(
        self, image: Image, settings: Settings, strokes: np.ndarray, n_painted_classes: int
    ) -> Iterator[State | Progress]:
        base = yield from self._fit_base(image, settings)
        if base.hierarchy is not None and base.n_classes < n_painted_classes:
            base = base.with_classes(min(n_painted_classes, base.hierarchy.max_classes))
        base = with_painted_artefacts(base, strokes)
        settings = settings.changed(exclude_artefacts=base.settings.exclude_artefacts)
        cache = self._new_cache(base, user_saw_base=False)

        pixels = TrainingPixels.from_strokes(strokes, image.spatial_axes, settings.seed).with_base_labels(base.labels)
        class_map = match_classes(stroke_overlaps(pixels, base.n_classes, n_painted_classes), settings.n_classes)
        classes = ClassTag.of_ids(range(max(n_painted_classes, class_map.max() + 1)))
        template = replace(base.model, settings=settings, classes=classes)
        for state in _train_and_label(base, cache, template, class_map, [(base.image, strokes)]):
            # The labels are sorted by intensity once, as in any run. Further strokes then keep that order.
            yield replace(state, fitted=replace(state, keeps_ids=False).model)

    def _fit_base(self, image: Image, settings: Settings) -> Stage[State]:
        """Fit the base result and return it. Its states are yielded as unfinished, because training follows."""
        for step in self.base_method.fit(image, settings.changed(features="auto")):
            if isinstance(step, State):
                base = step
                yield replace(step, stop_reason=None, hierarchy=None)
            else:
                yield step
        return base

    def _new_cache(self, base: State, user_saw_base: bool) -> TrainingCache:
        model = base.model
        model.feature_set()  # This call raises an error for a model that cannot label other images.
        method = self._method_for(base.fitted)

        def compute_base_labels(image: Image) -> np.ndarray:
            adapted = outcome(method.adapt(image, model))
            return finish(method.apply(image, adapted)).labels

        base_labels = WeakKeyDictionary({base.image: base.labels})
        return TrainingCache(base.image, model, user_saw_base, compute_base_labels, base_labels)

    def _method_for(self, model: Model) -> Method:
        """Return the method that applies a base model, which may itself have been learnt from earlier strokes."""
        return self if isinstance(model.features, PixelClassifier) else self.base_method


def method_of(model: Model) -> Method:
    """Return the method that labels an image with this model."""
    method = method_for(model.settings)
    return Learning(method) if isinstance(model.features, PixelClassifier) else method


def with_painted_artefacts(state: State, strokes: np.ndarray | None) -> State:
    """Label the artefacts that a result left out, if a stroke on one shows that the user wants them."""
    if strokes is None or state.excluded is None or not strokes[state.excluded].any():
        return state
    model = replace(state.model, settings=state.settings.changed(exclude_artefacts=False))
    labelled = finish(method_of(model).apply(state.image.with_artefacts(), model))
    return replace(labelled, history=state.history)


def _identity(model: Model) -> object:
    """Return the object that all models from one training share, even after they were adapted to other images."""
    return model.features.ensemble if isinstance(model.features, PixelClassifier) else model


def _close_gaps(strokes: np.ndarray, n_existing: int, new_values: np.ndarray) -> np.ndarray:
    """Keep the stroke values up to `n_existing`, and number the sorted `new_values` consecutively after them."""
    every_value = np.arange(256)
    lookup = np.minimum(every_value, n_existing) + np.searchsorted(new_values, every_value, "right")
    return relabel(strokes, lookup)


def _train_and_label(
    previous: State,
    cache: TrainingCache,
    template: Model,
    class_map: np.ndarray,
    painted: Sequence[PaintedImage],
    first: Region | None = None,
) -> Iterator[TrainedState]:
    """Train on all the painted images, and yield the states that label the first one, which is that of `previous`."""
    model, features = cache.train(template, class_map, painted)
    _, strokes = painted[0]
    history = previous.history
    state = TrainedState(
        previous.image, previous.maps, model, history, keeps_ids=True, cache=cache, class_map=class_map
    )
    if first is not None:
        labels = previous.labels.copy()
        labels[first] = predict_region(features, model, strokes, first)
        yield replace(state, maps=Maps.of_labels(labels))
    for count, maps in enumerate(predict(features, model, strokes), 1):
        events = ("following the strokes",) if count == 1 else ()
        history = history.recorded(np.nan, model, activity="labelling", events=events)
        yield replace(state, maps=maps, history=history, stop_reason="finished" if count == SWEEPS else None)
