"""Fit or apply a model to an image beyond memory. Its tiles are labelled only when they are asked for."""

from collections.abc import Iterator

from napari_mmseg.core.history import History
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.source import Source
from napari_mmseg.core.state import Progress, State
from napari_mmseg.learning.method import method_of
from napari_mmseg.matching import matched
from napari_mmseg.methods import method_for
from napari_mmseg.scale.state import TiledState


def fit_tiled(source: Source, settings: Settings) -> Iterator[State | Progress]:
    for state in method_for(settings).fit(source, settings):
        yield state if isinstance(state, Progress) else TiledState.of_sample(source, state.copy())


def apply_tiled(source: Source, model: Model) -> Iterator[State | Progress]:
    source = yield from matched(source, model)
    model = yield from method_of(model).adapt(source, model)
    yield TiledState.of(source, model, History(), "the model is applied tile by tile")
