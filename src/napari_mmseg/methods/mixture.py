"""What the methods that fit a mean field on a grid share: all but the search for the classes."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from napari_mmseg.core.history import History
from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import MAX_CLASSES, Settings
from napari_mmseg.core.state import Hierarchy, Progress, State
from napari_mmseg.methods.base import Method, Stage
from napari_mmseg.methods.fitting import LIMIT_REACHED, Fit, Log
from napari_mmseg.methods.hierarchy import with_result
from napari_mmseg.methods.labelling import Labeller
from napari_mmseg.methods.splitting import split_component
from napari_mmseg.methods.survey import survey

_NEIGHBOURLY = 8  # sites; the pull of neighbours, and the blur that gives ⟨u⟩, have died away at this distance
_VARIANCE_PER_STEP = 0.4  # of the blur


class MixtureMethod(Method):
    takes_strokes = True
    objective_name: str

    @abstractmethod
    def search(self, raster: Raster, settings: Settings, log: Log) -> Stage[tuple[Fit, Hierarchy]]:
        """Fit the classes on a sample. The fit ends at the mixture and smoothing that will label the image."""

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
            labeller = Labeller(start.image, model.feature_set(), settings)
            seen = yield from survey(labeller.measured, settings.threads, labeller.features)
            fit = Fit(log, labeller, seen.sample, self.floor(seen.floor), model)
            fit.start(model.mixture.collapsed(), model.smoothing)
            yield from polish(fit)
            yield from _label(fit, start.hierarchy, start.n_classes, start)

        return (
            replace(state, keeps_ids=start.keeps_ids) if isinstance(state, State) else state
            for state in log.limited(run())
        )

    def floor(self, of_rounding: np.ndarray) -> np.ndarray:
        """The (F, F) covariance below which no class can shrink."""
        return of_rounding

    def apply(self, image: Image, model: Model) -> Iterator[State]:
        labeller = Labeller(image, model.feature_set(), model.settings)
        log = Log(History(), model.smoothing.sweeps, "labelling")
        for maps in labeller.sweeps(model.mixture, model.smoothing):
            history, reason = log.record(np.nan, model), None if log.left else "applied the model"
            yield State(image, labeller.on_pixels(maps, not reason), model, history, reason, keeps_ids=True)

    def halo(self, raster: Raster, model: Model) -> tuple[int, ...]:
        blur, couplings = math.sqrt(_VARIANCE_PER_STEP * model.smoothing.blur_steps), np.array(raster.couplings)
        n_sites = np.ceil(3 * blur * couplings + min(model.smoothing.sweeps + 2, _NEIGHBOURLY)).astype(int) * (
            couplings > 0
        )
        return tuple(model.feature_set().halo(raster.couplings, n_sites).tolist())

    def split(self, state: State, component: int) -> State:
        labeller = Labeller(state.image, state.fitted.feature_set(), state.settings)
        if (divided := split_component(labeller, state, component)) is None:
            raise ValueError("This class cannot be split: its pixels are all alike.")
        return divided


def polish(fit: Fit) -> Iterator[State]:
    """Let the fit settle, and take it back if that empties a class."""
    mixture, labels = fit.mixture, fit.field.labels()
    yield from fit.settle()
    if len(_held(fit.field.labels(), mixture.component_class)) < len(_held(labels, mixture.component_class)):
        fit.start(mixture, fit.field.smoothing, labels)
        fit.log.event = "back to where no class was empty"


def _held(labels: np.ndarray, component_class: np.ndarray) -> np.ndarray:
    """The classes that hold a site."""
    return np.unique(component_class[np.bincount(labels, minlength=len(component_class) + 1)[1:] > 0])


def _label(fit: Fit, hierarchy: Hierarchy | None, count: int | None, start: State | None = None) -> Iterator[State]:
    """Label the image with the fit's mixture. `start` is the state that it went on from, if any."""
    labeller, log, smoothing = fit.labeller, fit.log, fit.labelling()
    model = fit.model(fit.mixture, smoothing)
    log.activity, n_sweeps = "labelling", max(min(smoothing.sweeps, log.left), 1)
    for left, maps in zip(range(n_sweeps, 0, -1), labeller.sweeps(model.mixture, smoothing), strict=False):
        if fit.is_of_sample:
            maps.intensities = fit.intensities(model.mixture)
        state = State(labeller.image, labeller.on_pixels(maps, left > 1), model, log.history)
        if left > 1:
            yield replace(state, history=log.record(np.nan, model))
    if not fit.is_of_sample and not (start and start.keeps_ids):
        state = _with_count(labeller, state, count)
    yield replace(
        state,
        history=log.record(np.nan, state.fitted),
        stop_reason="finished" if n_sweeps == smoothing.sweeps else LIMIT_REACHED,
        hierarchy=hierarchy and with_result(hierarchy, state),
    )


def _with_count(labeller: Labeller, state: State, count: int | None) -> State:
    """Smoothing can empty a class that the image has no use for. A given count is then made up by splitting others."""
    model, component_class = state.fitted, state.fitted.component_class
    is_held = (np.bincount(component_class, state.maps.totals(state.image, len(component_class))[0]) > 0)[
        component_class
    ]
    if not is_held.all() and state.settings.use_global_weights:
        nearest = np.square(model.mixture.means[:, None] - model.mixture.means[is_held]).sum(axis=2).argmin(axis=1)
        state = replace(
            state, fitted=model.reassigned(np.where(is_held, component_class, component_class[is_held][nearest]))
        )
    while state.n_classes < (count or 0) and len(state.fitted.mixture) < MAX_CLASSES:
        if (divided := split_component(labeller, state)) is None:
            break
        state = divided
    return state
