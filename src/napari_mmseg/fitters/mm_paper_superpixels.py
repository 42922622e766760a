"""The MM paper's experiment on photographs: the mixture on the Lab medoids of superpixels."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from napari_mmseg.features.colour import Exposure
from napari_mmseg.features.intensity import project_points
from napari_mmseg.history import History
from napari_mmseg.image import Image
from napari_mmseg.mm.ascent import ascend, paper_prior, paper_start, starting_parameters
from napari_mmseg.mm.parameters import Parameters
from napari_mmseg.model import Mixture, Model, Projection
from napari_mmseg.settings import Settings
from napari_mmseg.sites.graph_field import GraphField, GraphMaps
from napari_mmseg.sites.superpixels import Superpixels
from napari_mmseg.state import State


def fit(image: Image, settings: Settings, strokes: np.ndarray | None) -> Iterator[State]:
    _refuse(strokes)
    return _start(image, settings)


def resume(start: State, strokes: np.ndarray | None) -> Iterator[State]:
    _refuse(strokes)
    model = replace(start.fitted, settings=start.settings.changed(n_classes=start.n_classes))
    superpixels, medoids = _sites_for(start.image, model)
    local = start.maps.local_weights()
    if local is not None:
        local = superpixels.averaged(local) + 1e-8
        local /= local.sum(axis=0)
    yield from _run(superpixels, medoids, model, start.history, frozen=False, local=local)


def apply(image: Image, model: Model) -> Iterator[State]:
    yield from _run(*_sites_for(image, model), model, History(), frozen=True)


def _start(image: Image, settings: Settings) -> Iterator[State]:
    exposure = Exposure.of_image(image)
    superpixels = Superpixels(image, exposure, settings)
    medoids = _medoids(superpixels)
    # Lab's axes share one unit, so they are not standardised.
    projection = Projection(medoids.mean(axis=1), np.eye(len(medoids)))
    start = paper_start(project_points(medoids, projection).T, 0, settings)
    mixture = Mixture(projection, start.means, start.covariances, exposure.measured())
    model = Model.of_components(settings, len(image.channels), start.tracks, start.weights, mixture)
    yield from _run(superpixels, medoids, model, History(), frozen=False)


def _run(
    superpixels: Superpixels,
    medoids: np.ndarray,
    model: Model,
    history: History,
    frozen: bool,
    local: np.ndarray | None = None,
) -> Iterator[State]:
    settings, mixture = model.settings, model.gaussians()
    features = project_points(medoids, mixture.projection)
    parameters = starting_parameters(mixture.means, mixture.covariances, 1, model.weights)
    uniform = np.full((len(parameters), superpixels.count), 1 / len(parameters))
    field = GraphField(features, superpixels.pairs, uniform, settings.use_local_weights)
    if settings.use_local_weights:
        field.local[...] = _local_mean_of_posterior(field, parameters) if local is None else local
    prior = paper_prior(features.T, field.n_sites, len(parameters), settings)
    # The paper leaves W₀ open. With a dozen sites a class, a prior narrower than the data lets it shrink onto a few.
    prior = replace(prior, scatter=prior.scatter * len(parameters) ** 2)
    for step in ascend(field, parameters, prior, settings, frozen):
        now = step.parameters
        fitted = model.refitted(now.tracks, now.weights, replace(mixture, means=now.means, covariances=now.covariances))
        history = history.recorded(step.bound, fitted)
        maps = GraphMaps(superpixels, field.local.copy(), field.posterior(now), now)
        yield State(superpixels.image, maps, fitted, history, step.stop_reason, keeps_ids=frozen)


def _sites_for(image: Image, model: Model) -> tuple[Superpixels, np.ndarray]:
    superpixels = Superpixels(image, Exposure.of_measured(model.gaussians().measured, model.n_channels), model.settings)
    return superpixels, _medoids(superpixels)


def _medoids(superpixels: Superpixels) -> np.ndarray:
    return np.hstack([tiling.medoids() for tiling in superpixels.tilings])


def _local_mean_of_posterior(field: GraphField, parameters: Parameters) -> np.ndarray:
    posterior = field.posterior(parameters)
    sums = posterior + field.neighbour_sums(posterior, np.ones(len(field.pairs)))
    return sums / sums.sum(axis=0)


def _refuse(strokes: np.ndarray | None) -> None:
    if strokes is not None:
        raise ValueError(
            "The preset mm-paper-superpixels is the published method, which takes no strokes. Use default."
        )
