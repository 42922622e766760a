"""The route for images beyond memory: fit on a sample, and label tiles when they are asked for."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from napari_mmseg.fitters import fitter_for
from napari_mmseg.history import History
from napari_mmseg.image import Image
from napari_mmseg.model import Model
from napari_mmseg.scale.sample import Sampler
from napari_mmseg.scale.source import Source
from napari_mmseg.scale.state import TiledState, lazy_image
from napari_mmseg.scale.tiles import Tiler, tile_shape
from napari_mmseg.settings import Settings
from napari_mmseg.state import State

SURVEYING, FITTING = "looking for rare classes", "fitting a sample"


def fit_tiled(source: Source, settings: Settings) -> Iterator[State]:
    image, tile = lazy_image(source, settings), tile_shape(source, settings)
    for sample, progress in fit_sample([source], settings):
        sample = sample.copy()
        yield TiledState.of(
            image,
            Tiler(source, sample.model, tile),
            sample.history,
            sample.stop_reason,
            sample=sample,
            activity=FITTING if progress is None else SURVEYING,
            progress=progress,
        )


def apply_tiled(source: Source, model: Model) -> Iterator[State]:
    tiler = Tiler(source, model, tile_shape(source, model.settings))
    yield TiledState.of(lazy_image(source, model.settings), tiler, History(), "the model is applied tile by tile")


def fit_sample(sources: Sequence[Source], settings: Settings) -> Iterator[tuple[State, float | None]]:
    """The states of a fit to patches of the sources.

    While the survey runs, they are a first guess from a few patches, and come with the fraction surveyed.
    """
    sampler = Sampler(sources, settings)
    glance = sampler.glance()
    guess = None if glance is None else replace(deque(_fit(glance, settings), maxlen=1)[0], stop_reason=None)
    for fraction in sampler.survey():
        if guess is not None:
            yield guess, fraction
    for state in _fit(sampler.mosaic(), settings):
        yield state, None


def _fit(mosaic: Image, settings: Settings) -> Iterator[State]:
    return fitter_for(settings.preset).fit(mosaic, settings, None)
