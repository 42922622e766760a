"""What `default`, `texture` and the suggestions share: everything but the search for the classes."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from napari_mmseg.core.history import History
from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import MAX_CLASSES, Settings
from napari_mmseg.core.sites.overview import overview_of
from napari_mmseg.core.state import Hierarchy, Progress, State
from napari_mmseg.corrections.survey import Survey
from napari_mmseg.features.grid_features import GridFeatures
from napari_mmseg.methods.base import Method, Stage
from napari_mmseg.methods.descent import classes_in_words
from napari_mmseg.methods.fitting import Fit
from napari_mmseg.methods.hierarchy import with_result
from napari_mmseg.methods.labelling import Labeller
from napari_mmseg.methods.log import LIMIT_REACHED, Log
from napari_mmseg.methods.splitting import split_component

_LABELLING = "labelling"
_FARTHEST_PULL = 8  # sites. Beyond this distance, the sweeps no longer carry one site's class to another.
_VARIANCE_PER_STEP = 0.4  # that a step of diffusion adds to a blur


class MixtureMethod(Method):
    """Fits a Gaussian mixture on a sample by mean-field sweeps, and then labels the whole image with it."""

    takes_strokes = True
    objective_name: str

    @abstractmethod
    def search(self, raster: Raster, settings: Settings, log: Log) -> Stage[tuple[Fit, Hierarchy]]:
        """Find the classes. The returned fit stands at the mixture and smoothing that will label the image."""

    @abstractmethod
    def floor(self, survey: Survey, features: GridFeatures) -> np.ndarray:
        """Return the (F, F) covariance below which no class can shrink, for a fit that goes on from a result."""

    def fit(self, image: Raster, settings: Settings) -> Iterator[State | Progress]:
        log = Log(History(self.objective_name), settings.max_iterations)

        def run() -> Iterator[State | Progress]:
            fit, hierarchy = yield from self.search(image, settings, log)
            yield from _label(fit, hierarchy, settings.n_classes)

        return log.limited(run())

    def resume(self, start: State) -> Iterator[State | Progress]:
        model, settings = start.model, start.settings
        log = Log(start.history, settings.max_iterations, "refining")

        def run() -> Iterator[State | Progress]:
            features = model.feature_set()
            labeller = Labeller(start.image, features, settings)
            overview = yield from overview_of(labeller.measured, settings.threads)
            survey = Survey.of(labeller.measured, overview, settings.threads, features.neighbour_distance)
            fit = Fit(log, labeller, survey.sample, self.floor(survey, features), model)
            fit.start(model.mixture.collapsed(), model.smoothing)
            yield from fit.settle()
            yield from _label(fit, start.hierarchy, start.n_classes, start.keeps_ids)

        for state in log.limited(run()):
            yield replace(state, keeps_ids=start.keeps_ids) if isinstance(state, State) else state

    def apply(self, image: Image, model: Model) -> Iterator[State]:
        labeller = Labeller(image, model.feature_set(), model.settings)
        log = Log(History(), model.smoothing.sweeps, _LABELLING)
        for maps in labeller.sweeps(model.mixture, model.smoothing):
            history = log.record(np.nan, model)
            reason = None if log.left else "applied the model"
            yield State(image, labeller.on_pixels(maps, not reason), model, history, reason, keeps_ids=True)

    def halo(self, raster: Raster, model: Model) -> tuple[int, ...]:
        couplings = np.array(raster.couplings)
        blur = 3 * math.sqrt(_VARIANCE_PER_STEP * model.smoothing.blur_steps) * couplings
        pull = min(model.smoothing.sweeps + 2, _FARTHEST_PULL)
        n_sites = np.where(couplings > 0, np.ceil(blur + pull), 0).astype(int)
        return tuple(model.feature_set().halo(raster.couplings, n_sites).tolist())

    def split(self, state: State, component: int) -> State:
        labeller = Labeller(state.image, state.fitted.feature_set(), state.settings)
        divided = split_component(labeller, state, component)
        if divided is None:
            raise ValueError("This class cannot be split: its pixels are all alike.")
        return divided


def _label(fit: Fit, hierarchy: Hierarchy | None, count: int | None, keeps_ids: bool = False) -> Iterator[State]:
    """Label the whole image with the fit's mixture held fixed. The last state is the result."""
    labeller, log, smoothing = fit.labeller, fit.log, fit.final_smoothing()
    model = fit.model(fit.mixture, smoothing)
    log.activity, first_iteration = _LABELLING, len(log.history)
    n_sweeps = max(min(smoothing.sweeps, log.left), 1)
    for left, maps in zip(range(n_sweeps, 0, -1), labeller.sweeps(model.mixture, smoothing), strict=False):
        if fit.shows_sample:
            maps.intensities = fit.intensities(model.mixture)
        state = State(labeller.image, labeller.on_pixels(maps, left > 1), model, log.history)
        if left > 1:
            yield replace(state, history=log.record(np.nan, model))
    if not fit.shows_sample and not keeps_ids:
        state = _with_count(fit, state, count)
    log.record(np.nan, state.fitted)
    yield replace(
        state,
        history=log.record_step(classes_in_words(state.n_classes), first_iteration),
        stop_reason="finished" if n_sweeps == smoothing.sweeps else LIMIT_REACHED,
        hierarchy=None if hierarchy is None else with_result(hierarchy, state),
    )


def _with_count(fit: Fit, state: State, count: int | None) -> State:
    """Drop the classes that smoothing left without a pixel, and then split others to make up a given count."""
    model, classes = state.fitted, state.fitted.component_class
    sizes, _ = state.maps.totals(state.image, len(classes))
    has_pixels = (np.bincount(classes, sizes) > 0)[classes]
    if not has_pixels.all() and state.settings.use_global_weights:
        means = model.mixture.means
        nearest = np.square(means[:, None] - means[has_pixels]).sum(axis=2).argmin(axis=1)
        state = replace(state, fitted=model.reassigned(np.where(has_pixels, classes, classes[has_pixels][nearest])))
        fit.log.jump("empty classes dropped")
    while state.n_classes < (count or 0) and len(state.fitted.mixture) < MAX_CLASSES:
        divided = split_component(fit.labeller, state)
        if divided is None:
            break
        state = divided
        fit.log.jump("a class split to reach the given count")
    return state
