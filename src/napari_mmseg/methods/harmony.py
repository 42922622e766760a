"""The BYY paper's pipeline: window features, harmony learning, one class per superpixel, and clean-up."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from napari_mmseg.byy import harmony
from napari_mmseg.byy.regions import final_classes, gaussians_of, region_maps
from napari_mmseg.byy.voting import Voting
from napari_mmseg.core.history import History
from napari_mmseg.core.image import Image
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.state import State
from napari_mmseg.features.windows import WindowFeatures, Windows
from napari_mmseg.methods.base import Method

_FREEDOM_PER_POINT = 0.04  # ν/N. Window features are far from Gaussian, so a weak prior keeps too many components.


class Harmony(Method):
    def fit(self, image: Image, settings: Settings) -> Iterator[State]:
        features, windows = Windows.fit(image, settings)
        points, rng = harmony.without_outliers(windows.points), np.random.default_rng(settings.seed)
        shares = harmony.starting_shares(points, settings.n_classes or settings.max_classes, rng)
        model = Model.blank(settings, image.n_channels, features)
        yield from _run(windows, points, shares, np.arange(len(shares)), model, History("harmony"))

    def resume(self, start: State) -> Iterator[State]:
        if start.fitted.feature_set().places is not None:
            yield replace(start, stop_reason="regions need no refining")
            return
        model = replace(start.fitted, settings=start.settings.changed(n_classes=start.n_classes))
        windows = model.feature_set().transform(start.image, model.settings)
        points = harmony.without_outliers(windows.points)
        shares = harmony.compete(harmony.log_joint(model.mixture, harmony.quadratic_terms(points.T)))[1]
        yield from _run(windows, points, shares, model.component_class, model, start.history)

    def apply(self, image: Image, model: Model) -> Iterator[State]:
        features, (gaussians, parents) = model.feature_set(), gaussians_of(model)
        windows = features.transform(image, model.settings)
        voting = Voting(windows.superpixels, windows.frames, gaussians, keeps_all=False)
        maps = voting.maps() if features.places is None else region_maps(voting, parents, features.places)
        yield State(image, maps, model, History("harmony").recorded(np.nan, model), "applied the model", keeps_ids=True)


def _run(
    windows: WindowFeatures,
    points: np.ndarray,
    shares: np.ndarray,
    component_class: np.ndarray,
    model: Model,
    history: History,
) -> Iterator[State]:
    """Learn from the (K, N) starting shares of components that belong to the classes `component_class`."""
    settings, image = model.settings, windows.superpixels.image
    finds_count = settings.n_classes is None
    for step in harmony.learn(points, shares, _FREEDOM_PER_POINT * len(points), settings.max_iterations, finds_count):
        fitted = model.refitted(
            replace(step.components, component_class=component_class[step.components.component_class])
        )
        voting = Voting(windows.superpixels, windows.frames, step.components, keeps_all=not finds_count)
        history = history.recorded(step.harmony, fitted)
        if not (step.stop_reason and finds_count):
            yield State(image, voting.maps(), fitted, history, step.stop_reason)
            continue
        yield State(image, voting.maps(), fitted, history)
        final_maps, final = final_classes(voting, fitted, first_free_id=len(shares))
        yield State(image, final_maps, final, history.recorded(step.harmony, final), step.stop_reason)
