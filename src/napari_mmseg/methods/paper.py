"""The MM mixture as published: on pixels or voxels, and on the Lab medoids of a photograph's superpixels."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from napari_mmseg.core.history import History
from napari_mmseg.core.image import Image, at, sample_sites
from napari_mmseg.core.model import Model
from napari_mmseg.core.projection import project_points, standardising
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.state import State
from napari_mmseg.features.colour import Colour, Medoids
from napari_mmseg.features.values import Values
from napari_mmseg.methods.base import Method
from napari_mmseg.mm.ascent import ascend, paper_prior, paper_start, starting_parameters
from napari_mmseg.mm.paper_graph import GraphField, graph_maps
from napari_mmseg.mm.paper_grid import GridField
from napari_mmseg.mm.statistics import Parameters
from napari_mmseg.mm.steps import sites_of


class Paper(Method):
    def resume(self, start: State) -> Iterator[State]:
        model = replace(start.fitted, settings=start.settings.changed(n_classes=start.n_classes))
        return self.run(start.image, model, start.history, frozen=False, local=start.maps.local_weights())

    def apply(self, image: Image, model: Model) -> Iterator[State]:
        return self.run(image, model, History(), frozen=True, local=None)

    @abstractmethod
    def run(
        self, image: Image, model: Model, history: History, frozen: bool, local: np.ndarray | None
    ) -> Iterator[State]:
        """Fit from a model, and from (K, *shape) local weights if given. With `frozen`, only π and ⟨u⟩ are fitted."""


class PaperOnPixels(Paper):
    def fit(self, image: Image, settings: Settings) -> Iterator[State]:
        values = _sample(image, settings)
        features = Values(standardising(values))
        start = paper_start(project_points(values, features.projection).T, settings)
        model = Model.blank(settings, image.n_channels, features).refitted(start)
        return self.run(image, model, History(), frozen=False, local=None)

    def run(
        self, image: Image, model: Model, history: History, frozen: bool, local: np.ndarray | None
    ) -> Iterator[State]:
        settings, features = model.settings, model.feature_set()
        planes = features.transform(image, settings)
        grid, parameters = planes.grid, starting_parameters(model.mixture, len(planes.grid.axes))
        uniform = grid.planes(len(parameters))
        uniform += grid.inside / np.float32(len(parameters))
        field = GridField(grid, sites_of(grid, planes.values), uniform, settings.use_local_weights)
        if settings.use_local_weights:
            grid.shaped(field.local)[...] = _mean_posterior_on_grid(field, parameters) if local is None else local
        points = project_points(_sample(image, settings), features.projection).T
        prior = paper_prior(points, grid.n_sites, len(parameters), settings)
        for step in ascend(field, parameters, prior, settings, frozen):
            fitted = model.refitted(step.parameters.mixture)
            history = history.recorded(step.bound, fitted)
            yield State(image, field.maps(step.parameters), fitted, history, step.stop_reason, keeps_ids=frozen)


class PaperOnSuperpixels(Paper):
    def fit(self, image: Image, settings: Settings) -> Iterator[State]:
        features, medoids = Colour.fit(image, settings)
        model = Model.blank(settings, image.n_channels, features).refitted(paper_start(medoids.values.T, settings))
        yield from _run_on_graph(medoids, model, History(), frozen=False, local=None)

    def run(
        self, image: Image, model: Model, history: History, frozen: bool, local: np.ndarray | None
    ) -> Iterator[State]:
        medoids = model.feature_set().transform(image, model.settings)
        if local is not None:
            local = medoids.superpixels.averaged(local) + 1e-8
            local /= local.sum(axis=0)
        yield from _run_on_graph(medoids, model, history, frozen, local)


def _run_on_graph(
    medoids: Medoids, model: Model, history: History, frozen: bool, local: np.ndarray | None
) -> Iterator[State]:
    settings, superpixels, parameters = model.settings, medoids.superpixels, starting_parameters(model.mixture, 1)
    uniform = np.full((len(parameters), superpixels.count), 1 / len(parameters))
    field = GraphField(medoids.values, superpixels.pairs, uniform, settings.use_local_weights)
    if settings.use_local_weights:
        field.local[...] = _mean_posterior_on_graph(field, parameters) if local is None else local
    prior = paper_prior(medoids.values.T, field.n_sites, len(parameters), settings)
    # The paper leaves W₀ open. With a dozen sites a class, a prior narrower than the data lets it shrink onto a few.
    prior = replace(prior, scatter=prior.scatter * len(parameters) ** 2)
    for step in ascend(field, parameters, prior, settings, frozen):
        fitted = model.refitted(step.parameters.mixture)
        history = history.recorded(step.bound, fitted)
        maps = graph_maps(superpixels, field, step.parameters)
        yield State(superpixels.image, maps, fitted, history, step.stop_reason, keeps_ids=frozen)


def _mean_posterior_on_grid(field: GridField, parameters: Parameters) -> np.ndarray:
    """Return the starting π, which the paper leaves open: the first posterior, averaged over 3 pixels per axis."""
    grid = field.grid
    posterior = field.posterior(parameters)
    for plane in posterior:
        plane[...] = np.maximum(scipy.ndimage.uniform_filter(plane, 3, mode="constant", axes=grid.axes), 0)
    posterior *= grid.shaped(grid.inside) / np.maximum(posterior.sum(axis=0), np.float32(1e-30))
    return posterior


def _mean_posterior_on_graph(field: GraphField, parameters: Parameters) -> np.ndarray:
    """Return the starting π: the first posterior, averaged over each superpixel and its neighbours."""
    posterior = field.posterior(parameters)
    sums = posterior + field.neighbour_sums(posterior, np.ones(len(field.pairs)))
    return sums / sums.sum(axis=0)


def _sample(image: Image, settings: Settings) -> np.ndarray:
    return at(image.channels, sample_sites(image.inside, settings.seed))
