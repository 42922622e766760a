"""The BYY paper's pipeline: window features, harmony learning, one class per superpixel, and clean-up."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from napari_mmseg.byy import harmony
from napari_mmseg.byy.regions import RegionMaps, final_classes, gaussians_of, stored_places
from napari_mmseg.byy.voting import VotedMaps
from napari_mmseg.features.colour import Exposure
from napari_mmseg.features.windows import Windows, principal_axes
from napari_mmseg.history import History
from napari_mmseg.image import Image
from napari_mmseg.model import Mixture, Model
from napari_mmseg.settings import Settings
from napari_mmseg.sites.superpixels import Superpixels
from napari_mmseg.state import State

_SAMPLE = 10_000
_FREEDOM_PER_POINT = 0.04  # ν/N: windows are far from Gaussian, and a weak prior spends components on that


class Observed:
    """An image's superpixels, the window features of all its pixels, and a sample of those."""

    def __init__(self, image: Image, settings: Settings, mixture: Mixture | None = None) -> None:
        if mixture is None:
            self.exposure = Exposure.of_image(image)
        else:
            self.exposure = Exposure.of_measured(mixture.measured, len(image.channels))
        self.superpixels = Superpixels(image, self.exposure, settings)
        tilings, rng = self.superpixels.tilings, np.random.default_rng(settings.seed)
        windows = [Windows(tiling.colours, is_volume=len(image.spatial_axes) == 3) for tiling in tilings]
        pixels = [np.flatnonzero(tiling.canvas.inside) for tiling in tilings]
        share = min(1, _SAMPLE / sum(map(len, pixels)))
        drawn = [rng.choice(len(inside), max(1, round(share * len(inside))), replace=False) for inside in pixels]
        frames = list(zip(windows, pixels, drawn, strict=True))
        if mixture is None:
            self.projection = principal_axes(np.vstack([view.at(inside[some]) for view, inside, some in frames]))
        else:
            self.projection = mixture.projection
        self.features = [view.projected(inside, self.projection) for view, inside, _ in frames]
        sample = np.hstack([features[:, some] for features, some in zip(self.features, drawn, strict=True)])
        self.points = harmony.without_outliers(sample.T.astype(np.float64))

    def maps(self, components: harmony.Components, keeps_all: bool) -> VotedMaps:
        return VotedMaps(self.superpixels, self.features, components, keeps_all)


def fit(image: Image, settings: Settings, strokes: np.ndarray | None) -> Iterator[State]:
    _refuse(strokes)
    return _start(image, settings)


def resume(start: State, strokes: np.ndarray | None) -> Iterator[State]:
    _refuse(strokes)
    if isinstance(start.maps, RegionMaps):
        yield replace(start, stop_reason="regions need no refining")
        return
    model = replace(start.fitted, settings=start.settings.changed(n_classes=start.n_classes))
    observed = Observed(start.image, model.settings, model.gaussians())
    shares = harmony.compete(gaussians_of(model)[0].log_joint(harmony.quadratic_terms(observed.points.T)))[1]
    yield from _run(observed, shares, model, start.history)


def apply(image: Image, model: Model) -> Iterator[State]:
    gaussians, parents = gaussians_of(model)
    voted, places = Observed(image, model.settings, model.gaussians()).maps(gaussians, False), stored_places(model)
    maps = voted if places is None else RegionMaps(voted, parents, places)
    yield State(image, maps, model, History("harmony").recorded(np.nan, model), "applied the model", keeps_ids=True)


def _start(image: Image, settings: Settings) -> Iterator[State]:
    observed = Observed(image, settings)
    rng = np.random.default_rng(settings.seed)
    shares = harmony.starting_shares(observed.points, settings.n_classes or settings.max_classes, rng)
    model = Model.of_components(settings, len(image.channels), range(len(shares)), shares.mean(axis=1), None)
    yield from _run(observed, shares, model, History("harmony"))


def _run(observed: Observed, shares: np.ndarray, model: Model, history: History) -> Iterator[State]:
    settings, points, image = model.settings, observed.points, observed.superpixels.image
    finds_count = settings.n_classes is None
    for step in harmony.learn(points, shares, _FREEDOM_PER_POINT * len(points), settings.max_iterations, finds_count):
        now = step.components
        mixture = Mixture(observed.projection, now.means, now.covariances, observed.exposure.measured())
        fitted, maps = model.refitted(now.tracks, now.weights, mixture), observed.maps(now, not finds_count)
        history = history.recorded(step.harmony, fitted)
        if not (step.stop_reason and finds_count):
            yield State(image, maps, fitted, history, step.stop_reason)
            continue
        yield State(image, maps, fitted, history)
        final_maps, final = final_classes(maps, fitted, first_free_track=len(shares))
        yield State(image, final_maps, final, history.recorded(step.harmony, final), step.stop_reason)


def _refuse(strokes: np.ndarray | None) -> None:
    if strokes is not None:
        raise ValueError("The preset byy is the published pipeline, which takes no strokes. Use default or texture.")
