"""The route for images beyond memory: fit on a sample, and label tiles when they are asked for."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from napari_mmseg.fitters import fitter_for
from napari_mmseg.history import History
from napari_mmseg.image import Image
from napari_mmseg.model import Model
from napari_mmseg.scale.light import Overview, with_shading
from napari_mmseg.scale.sample import Sampler, sample_pixels
from napari_mmseg.scale.source import Source
from napari_mmseg.scale.state import TiledState
from napari_mmseg.scale.tiles import Tiler, thread_count
from napari_mmseg.scale.weights import true_weights
from napari_mmseg.settings import Settings
from napari_mmseg.state import State

SURVEYING, FITTING, LIGHTING = "looking for rare classes", "fitting a sample", "measuring the light"


def fit_tiled(source: Source, settings: Settings) -> Iterator[State]:
    for sample, progress in fit_sample([source], settings):
        sample = sample.copy()
        activity = FITTING if progress is None else SURVEYING
        tiler = Tiler.of(source, sample.model)
        yield TiledState.of(
            tiler, sample.history, sample.stop_reason, sample=sample, activity=activity, progress=progress
        )


def apply_tiled(source: Source, model: Model) -> Iterator[State]:
    """A model that was fitted under uneven light has the light of this image measured."""
    settings = model.settings
    if model.gaussians().shading is not None:
        if (whole := _whole([source], settings)) is not None:
            model = deque(fitter_for(settings.preset).apply(whole, model), maxlen=1)[0].model
        else:
            overview, unlit = Overview(source, settings), Tiler.of(source, with_shading(model, None))
            for progress in overview.read(source, thread_count(source, settings)):
                yield TiledState.of(unlit, History(), None, activity=LIGHTING, progress=progress)
            model = with_shading(model, overview.shading(settings))
    yield TiledState.of(Tiler.of(source, model), History(), "the model is applied tile by tile")


def fit_sample(sources: Sequence[Source], settings: Settings) -> Iterator[tuple[State, float | None]]:
    """The states of a fit to patches of the sources.

    While the survey runs, they are a first guess from a few patches, and come with the fraction surveyed.
    """
    fit = fitter_for(settings.preset).fit
    if (whole := _whole(sources, settings)) is not None:
        yield from ((state, None) for state in fit(whole, settings, None))
        return
    # A patch's place in the mosaic says nothing about its light.
    sampler, even = Sampler(sources, settings), settings.changed(correct_shading=False)
    glance = sampler.glance()
    guess = None if glance is None else replace(deque(fit(glance, even, None), maxlen=1)[0], stop_reason=None)
    for fraction in sampler.survey():
        if guess is not None:
            yield guess, fraction
    shading = next(filter(None, sampler.shadings), None)
    for state in fit(sampler.mosaic(), even, None):
        model = with_shading(replace(state.fitted, settings=settings), shading)
        if state.stop_reason and settings.use_global_weights:
            model = replace(model, weights=true_weights(state, sampler.stands_for))
        yield replace(state, fitted=model), None


def _whole(sources: Sequence[Source], settings: Settings) -> Image | None:
    """The one image, if it is no larger than a sample."""
    source = sources[0]
    if len(sources) > 1 or math.prod(source.shape) > sample_pixels(source, settings):
        return None
    image = source.read(tuple(slice(0, size) for size in source.shape))
    return image if image.inside.any() else None
