"""The entry point of learning from strokes: a `Method` that wraps the method of a preset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from napari_mmseg.core.history import History
from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.model import ClassTag, Model
from napari_mmseg.core.pixel_size import zoom_between
from napari_mmseg.core.regions import PaddedSize, Region, relative, whole_of, widened
from napari_mmseg.core.settings import MAX_CLASSES, Settings
from napari_mmseg.core.sparse_labels import SparseLabels
from napari_mmseg.core.state import Progress, State
from napari_mmseg.features.planes import beyond_slack
from napari_mmseg.learning.borders import BORDER_WIDTH
from napari_mmseg.learning.class_matching import match_classes, stroke_overlaps
from napari_mmseg.learning.feature_cache import FeatureCache, base_labels_within
from napari_mmseg.learning.lazy_features import LazyFeatures
from napari_mmseg.learning.pixel_classifier import PixelClassifier
from napari_mmseg.learning.prediction import SWEEPS, predict, predict_region, smoothing_margin
from napari_mmseg.learning.threshold_splits import SPLIT_MARGIN
from napari_mmseg.learning.training import Training, TrainingCache
from napari_mmseg.methods import method_for
from napari_mmseg.methods.base import Method, Stage, finish

# The grid, the base labels and the mean field take this many bytes per pixel.
_GRID_BYTES = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainedState(State):
    """A result that was learnt from strokes, with what training on further strokes can reuse."""

    cache: TrainingCache
    # The map leads to the model's components and not to its classes, so it stays valid when classes are merged.
    class_map: np.ndarray

    @classmethod
    def extending(cls, state: State, cache: TrainingCache, class_map: np.ndarray) -> Self:
        own = {each.name: getattr(state, each.name) for each in fields(State)}
        return cls(**own, cache=cache, class_map=class_map)


class Learning(Method):
    """Segment with `base_method`, and then correct its result with a classifier that is trained on strokes."""

    def __init__(self, base_method: Method) -> None:
        self.base_method = base_method

    def fit(self, image: Any, settings: Settings) -> Iterator[State | Progress]:
        return self.base_method.fit(image, settings)

    def resume(self, start: State) -> Iterator[State | Progress]:
        """Yield the state as finished, since without new strokes there is nothing more to fit."""
        return iter([replace(start, stop_reason=start.stop_reason or "finished")])

    def train_first(self, painted: Sequence[tuple[State, SparseLabels]], settings: Settings) -> Stage[Training]:
        """Train on the strokes of one image, which were painted before its base result was seen.

        The output classes are the painted ones, and those base classes that `match_classes` keeps.
        """
        ((base, strokes),) = painted
        settings = settings.changed(exclude_artefacts=base.settings.exclude_artefacts)
        values = np.unique(strokes.values)
        painted_image = base.raster, _close_gaps(strokes, 0, values)
        cache = self._new_cache(base, user_saw_base=False)
        pixels = yield from cache.painted_pixels(painted_image, settings)
        class_map = match_classes(stroke_overlaps(pixels, base.n_classes, len(values)), settings.n_classes)
        classes = ClassTag.of_ids(range(max(len(values), class_map.max() + 1)))
        template = replace(base.model, settings=settings, classes=classes)
        return (yield from cache.train(template, class_map, [painted_image]))

    def train(self, painted: Sequence[tuple[State, SparseLabels]], settings: Settings) -> Stage[Training]:
        """Train on results and the strokes that were painted on them, to correct the first of those results.

        The strokes are all those so far. Their values are labels of the first result, or higher for new classes.
        """
        state, *others = (own for own, _ in painted)
        new_values = np.unique(np.concatenate([strokes.values for _, strokes in painted]))
        new_values = new_values[new_values > state.n_classes]
        if state.n_classes + len(new_values) > MAX_CLASSES:
            raise ValueError(f"A result holds at most {MAX_CLASSES} classes.")
        images = [(own.raster, _close_gaps(strokes, state.n_classes, new_values)) for own, strokes in painted]

        model = state.model
        template = replace(model, settings=settings, classes=model.classes + model.spare_tags(len(new_values)))
        trained = self.find_trained_state(state, others)
        if trained is None:
            cache = self._new_cache(state, user_saw_base=True)
            class_map = np.arange(state.n_classes)
        else:
            cache = trained.cache
            class_map = np.where(trained.class_map < 0, -1, model.component_class[trained.class_map])
        # The image of `known` has its zoom already, and the others follow from their pixel sizes.
        known = trained or state
        for own in (own for own in (state, *others) if own.raster is not cache.image):
            zoom = cache.zooms.get(known.raster, 1.0) * zoom_between(known.model.pixel_size, own.model.pixel_size)
            cache.zooms.setdefault(own.raster, zoom)
        return (yield from cache.train(template, class_map, images))

    @staticmethod
    def find_trained_state(state: State, others: Sequence[State]) -> TrainedState | None:
        """Return the state, among all those given, whose training produced the model of `state`.

        When a model is applied to a second image and that is painted, training goes on from the first image's cache.
        """
        for candidate in (state, *others):
            if isinstance(candidate, TrainedState) and _identity(candidate.fitted) is _identity(state.fitted):
                return candidate
        return None

    def restored_cache(self, state: State, image: Raster, user_saw_base: bool, class_map: np.ndarray) -> TrainingCache:
        """Rebuild the training cache of a state from a saved project. `image` is the one that was painted first."""
        base_model = state.fitted.feature_set().base_model
        is_in_range = (class_map >= -1) & (class_map < len(state.fitted.component_class))
        if class_map.shape != (len(base_model.classes),) or not is_in_range.all():
            raise ValueError("The saved lesson does not match its model.")
        # The state's model is made for the state's own image, whereas the cache starts from the first.
        zoom = state.fitted.feature_set().bank.zoom
        first_model = base_model if zoom == 1 else base_model.zoomed(1 / zoom)
        cache = TrainingCache(image, self._method_for(base_model), first_model, user_saw_base)
        if state.raster is not image:
            cache.zooms[state.raster] = zoom
        return cache

    def apply(self, image: Image, model: Model) -> Iterator[State]:
        """Label an image with a trained model: first with its base model, and then with its classifier."""
        cache = self._features_within(image, model, whole_of(image.shape), np.zeros(len(image.shape), int))
        history = History()
        for count, maps in enumerate(predict(cache, model), 1):
            history = history.recorded(np.nan, model, activity="labelling")
            yield State(image, maps, model, history, "applied the model" if count == SWEEPS else None, keeps_ids=True)

    def label_region(self, image: Image, model: Model, core: Region, strokes: np.ndarray | None = None) -> Maps:
        """Only the widest filters see the whole halo. The features are kept just as far as the smoothing reaches."""
        margins = smoothing_margin(image.couplings, model)
        padded = widened(core, margins, image.shape)
        cache = self._features_within(image, model, padded, margins)
        *_, maps = predict(cache, model, None if strokes is None else strokes[padded])
        return maps.cropped(relative(core, padded))

    def working_bytes(self, raster: Raster, model: Model, padded_size: PaddedSize) -> int:
        """Return the most that any of the three stages needs: the base labels, the features and the prediction."""
        classifier, margins = model.feature_set(), smoothing_margin(raster.couplings, model)
        base_model, base_margins = classifier.base_model, margins + self._base_halo(raster, model, margins)
        for_base = self._method_for(base_model).working_bytes(raster, base_model, lambda _: padded_size(base_margins))
        for_features = classifier.bank.working_bytes(raster.couplings, padded_size, margins)
        for_prediction = padded_size(margins) * (classifier.bank.n_features + classifier.prediction_bytes + _GRID_BYTES)
        return max(for_base, for_features, for_prediction)

    def adapt(self, raster: Raster, model: Model) -> Stage[Model]:
        """Adapt the base model to another image. The classifier itself stays as it was trained."""
        classifier = model.feature_set()
        adapted = yield from self._method_for(classifier.base_model).adapt(raster, classifier.base_model)
        if adapted is classifier.base_model:
            return model
        return replace(model, features=replace(classifier, base_model=adapted))

    def halo(self, raster: Raster, model: Model) -> tuple[int, ...]:
        """Return the margin per axis that a tile needs: the larger of those for its features and its base labels."""
        margins = smoothing_margin(raster.couplings, model)
        for_features = beyond_slack(model.feature_set().halo(raster.couplings, 0 * margins), margins)
        return tuple((margins + np.maximum(for_features, self._base_halo(raster, model, margins))).tolist())

    def split(self, state: State, component: int) -> State:
        raise ValueError("Strokes taught this class. To split it, paint a part of it as a new class.")

    def part(self, state: State, members: np.ndarray) -> np.ndarray:
        """Separate the last component of a merged class, since learnt components have no means to cluster by."""
        return members == members[-1]

    def _base_halo(self, raster: Raster, model: Model, margins: np.ndarray) -> np.ndarray:
        """Return the halo that the base labels need beyond the `margins` of the smoothing.

        They must be exact where they vote, which is within reach of the sweeps and of any threshold split.
        """
        classifier = model.feature_set()
        own_halo = self._method_for(classifier.base_model).halo(raster, classifier.base_model)
        exact = SWEEPS + SPLIT_MARGIN if classifier.threshold_splits else SWEEPS
        return np.where(margins > 0, np.maximum(np.add(own_halo, exact) - margins, BORDER_WIDTH), 0)

    def _features_within(self, image: Image, model: Model, region: Region, margins: np.ndarray) -> FeatureCache:
        """Return what prediction needs of a region, whose outer `margins` only feed the smoothing."""
        classifier, settings = model.feature_set(), model.settings
        base_model, halo = classifier.base_model, self._base_halo(image, model, margins)
        labels = base_labels_within(image, region, halo, self._method_for(base_model), base_model, settings)
        edge_scale = model.smoothing.edge_scale
        cache = FeatureCache.compute(image, labels, classifier.bank, edge_scale, settings, region, margins)
        return cache.with_splits(len(base_model.classes), classifier.threshold_splits)

    def _new_cache(self, base: State, user_saw_base: bool) -> TrainingCache:
        base.model.feature_set()  # This call raises an error for a model that cannot label other images.
        cache = TrainingCache(base.raster, self._method_for(base.fitted), base.model, user_saw_base)
        if isinstance(base.raster, Image):
            cache.base_labels[base.raster] = base.labels
        return cache

    def _method_for(self, model: Model) -> Method:
        """Return the method that applies a base model, which may itself have been learnt from earlier strokes."""
        return self if isinstance(model.features, PixelClassifier) else self.base_method


def method_of(model: Model) -> Method:
    """Return the method that labels an image with this model."""
    method = method_for(model.settings)
    return Learning(method) if isinstance(model.features, PixelClassifier) else method


def lazy_features_of(raster: Raster, model: Model) -> LazyFeatures | None:
    """Return the features of an image in tiles for a model that was learnt from strokes, and otherwise None."""
    if not isinstance(classifier := model.features, PixelClassifier):
        return None
    base_model, edge_scale = classifier.base_model, model.smoothing.edge_scale
    return LazyFeatures(raster, method_of(base_model), base_model, classifier.bank, edge_scale, model.settings)


def with_painted_artefacts(state: State, strokes: SparseLabels | None) -> State:
    """Label the artefacts that a result in memory left out, if a stroke on one shows that the user wants them."""
    if strokes is None or not isinstance(state.excluded, np.ndarray) or not state.excluded[strokes.coordinates].any():
        return state
    model = replace(state.model, settings=state.settings.changed(exclude_artefacts=False))
    labelled = finish(method_of(model).apply(state.image.with_artefacts(), model))
    return replace(labelled, history=state.history)


def _identity(model: Model) -> object:
    """Return the object that all models from one training share, even after they were adapted to other images."""
    return model.features.ensemble if isinstance(model.features, PixelClassifier) else model


def _close_gaps(strokes: SparseLabels, n_existing: int, new_values: np.ndarray) -> SparseLabels:
    """Keep the stroke values up to `n_existing`, and number the sorted `new_values` consecutively after them."""
    every_value = np.arange(256)
    lookup = np.minimum(every_value, n_existing) + np.searchsorted(new_values, every_value, "right")
    return strokes.with_values(lookup[strokes.values])


def label_in_memory(previous: State, training: Training, first: Region | None = None) -> Iterator[TrainedState]:
    """Yield the states that label the image of `previous`. The region `first` is relabelled ahead of the rest."""
    model, strokes, features, history = training.model, training.strokes, training.features, previous.history
    assert isinstance(features, FeatureCache)
    state = TrainedState(
        previous.image,
        previous.maps,
        model,
        history,
        keeps_ids=True,
        cache=training.cache,
        class_map=training.class_map,
    )
    if first is not None:
        labels = previous.labels.copy()
        labels[first] = predict_region(features, model, strokes, first)
        yield replace(state, maps=Maps.of_labels(labels))
    for count, maps in enumerate(predict(features, model, np.asarray(strokes)), 1):
        events = ("following the strokes",) if count == 1 else ()
        history = history.recorded(np.nan, model, activity="labelling", events=events)
        yield replace(state, maps=maps, history=history, stop_reason="finished" if count == SWEEPS else None)
