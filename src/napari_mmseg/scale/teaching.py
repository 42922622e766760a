"""Learn from strokes on an image of any size. One whose features do not fit in memory gets a result in tiles."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from napari_mmseg.core.history import History
from napari_mmseg.core.image import Raster
from napari_mmseg.core.limits import NeedsTiles
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.model import Model
from napari_mmseg.core.regions import Region
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.source import Source
from napari_mmseg.core.sparse_labels import SparseLabels
from napari_mmseg.core.state import Progress, State
from napari_mmseg.learning.lazy_features import LazyFeatures
from napari_mmseg.learning.method import Learning, TrainedState, label_in_memory, with_painted_artefacts
from napari_mmseg.learning.prediction import predict
from napari_mmseg.learning.training import Training
from napari_mmseg.methods.base import Stage
from napari_mmseg.scale.state import TiledMaps, TiledState
from napari_mmseg.scale.tiles import Tiler

Painted = Sequence[tuple[State, SparseLabels]]


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainedTiledState(TiledState, TrainedState):
    """A result in tiles that was learnt from strokes."""


def fit_with_strokes(
    learning: Learning, base_run: Iterator[State | Progress], strokes: SparseLabels, settings: Settings
) -> Iterator[State | Progress]:
    """Segment an image with strokes that were painted before any result was seen. `base_run` fits it without them."""
    for step in base_run:
        if isinstance(step, State):
            base = step
            step = replace(step, stop_reason=None, hierarchy=None)  # Training follows, so the run is not finished.
        yield step
    base = with_painted_artefacts(_with_enough_classes(base, len(set(strokes.values.tolist()))), strokes)
    train = partial(learning.train_first, settings=settings)
    base, training = yield from _trained(train, [(base, strokes)])
    # The labels are sorted by intensity once, as in any run. Further strokes then keep that order.
    if isinstance(base, TiledState):
        model = _sorted_by_intensity(_labelled_sample(training, base.history))
        yield _in_tiles(base, training._replace(model=model))
    else:
        yield from (replace(state, fitted=_sorted_by_intensity(state)) for state in label_in_memory(base, training))


def teach(learning: Learning, painted: Painted, settings: Settings, first: Region | None) -> Iterator[State | Progress]:
    """Correct the first of the painted results with the strokes on all of them.

    In memory, the region `first` is relabelled ahead of the rest. Tiles are labelled only when they are asked for.
    """
    state, training = yield from _trained(partial(learning.train, settings=settings), painted)
    if isinstance(state, TiledState):
        yield _in_tiles(state, training)
    else:
        yield from label_in_memory(state, training, first)


def with_strokes(state: TiledState, strokes: SparseLabels) -> TiledState:
    """Return a learnt result whose painted pixels keep the class of their stroke. Strokes number components."""
    return replace(state, maps=TiledMaps(replace(state.maps.tiler, strokes=strokes)))


def _trained(train: Callable[[Painted], Stage[Training]], painted: Painted) -> Stage[tuple[State, Training]]:
    """Return the training and the first state, which has been turned into one in tiles if that was needed."""
    try:
        training = yield from train(painted)
    except NeedsTiles:
        sources: dict[Raster, Source] = {}
        painted = [(_as_tiled(state, sources), strokes) for state, strokes in painted]
        training = yield from train(painted)
    return painted[0][0], training


def _as_tiled(state: State, sources: dict[Raster, Source]) -> State:
    """`sources` has the source of each image that has been seen, since a training knows an image by its identity."""

    def source_of(raster: Raster) -> Source:
        return sources.setdefault(raster, Source.of(raster))

    if isinstance(state, TiledState):
        return state
    tiled = TiledState.of(source_of(state.image), state.model, state.history, state.stop_reason)
    if not isinstance(state, TrainedState):
        return tiled
    cache = state.cache.on(source_of(state.cache.image))
    cache.zooms[tiled.raster] = state.cache.zooms.get(state.raster, 1.0)
    return TrainedTiledState.extending(tiled, cache, state.class_map)


def _in_tiles(previous: TiledState, training: Training) -> TrainedTiledState:
    assert isinstance(training.features, LazyFeatures)
    model = training.model
    history = previous.history.recorded(float("nan"), model, activity="labelling", events=("following the strokes",))
    tiler = replace(Tiler.of(previous.source, model), strokes=training.strokes)
    state = TiledState(previous.image, TiledMaps(tiler, training.features), model, history, "finished", keeps_ids=True)
    trained = TrainedTiledState.extending(state, training.cache, training.class_map)
    return replace(trained, sample=_labelled_sample(training, history))


def _labelled_sample(training: Training, history: History) -> State:
    """Return the state of the pixels that the features were fitted on. They are labelled when that is first read."""
    sample, model = training.sample, training.model
    maps = Maps(lambda: deque(predict(sample, model), maxlen=1)[0].components.copy())
    return State(sample.image, maps, model, history, keeps_ids=True)


def _sorted_by_intensity(state: State) -> Model:
    return replace(state, keeps_ids=False).model


def _with_enough_classes(base: State, n_painted_classes: int) -> State:
    hierarchy = (base.sample or base).hierarchy if isinstance(base, TiledState) else base.hierarchy
    if hierarchy is None or base.n_classes >= n_painted_classes:
        return base
    return base.with_classes(min(n_painted_classes, hierarchy.max_classes))
