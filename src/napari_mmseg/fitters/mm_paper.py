"""The MM mixture on pixels or voxels, as published."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_mmseg.features.intensity import project, project_points, sample_sites, standardising
from napari_mmseg.history import History
from napari_mmseg.image import Image, at
from napari_mmseg.mm.ascent import ascend, paper_prior, paper_start, starting_parameters
from napari_mmseg.mm.grid_field import GridField, sites_of
from napari_mmseg.mm.parameters import Parameters
from napari_mmseg.model import Mixture, Model
from napari_mmseg.settings import Settings
from napari_mmseg.sites.grid import Grid
from napari_mmseg.state import State


def fit(image: Image, settings: Settings, strokes: np.ndarray | None) -> Iterator[State]:
    _refuse(strokes)
    values = _sample(image, settings)
    projection = standardising(values)
    start = paper_start(project_points(values, projection).T, 0, settings)
    mixture = Mixture(projection, start.means, start.covariances)
    model = Model.of_components(settings, len(image.channels), start.tracks, start.weights, mixture)
    return _run(image, model, History(), frozen=False)


def resume(start: State, strokes: np.ndarray | None) -> Iterator[State]:
    _refuse(strokes)
    model = replace(start.fitted, settings=start.settings.changed(n_classes=start.n_classes))
    return _run(start.image, model, start.history, frozen=False, local=start.maps.local_weights())


def apply(image: Image, model: Model) -> Iterator[State]:
    return _run(image, model, History(), frozen=True)


def _run(
    image: Image, model: Model, history: History, frozen: bool, local: np.ndarray | None = None
) -> Iterator[State]:
    settings, mixture = model.settings, model.gaussians()
    grid = Grid(image.inside, image.couplings, settings.threads)
    parameters = starting_parameters(mixture.means, mixture.covariances, len(grid.axes), model.weights)
    sites = sites_of(grid, project(image.channels, mixture.projection, grid))
    uniform = grid.planes(len(parameters))
    uniform += grid.inside / np.float32(len(parameters))
    field = GridField(grid, sites, uniform, settings.use_local_weights)
    if settings.use_local_weights:
        grid.shaped(field.local)[...] = _local_mean_of_posterior(field, parameters) if local is None else local
    points = project_points(_sample(image, settings), mixture.projection).T
    prior = paper_prior(points, grid.n_sites, len(parameters), settings)
    for step in ascend(field, parameters, prior, settings, frozen):
        now = step.parameters
        fitted = model.refitted(now.tracks, now.weights, replace(mixture, means=now.means, covariances=now.covariances))
        history = history.recorded(step.bound, fitted)
        yield State(image, field.maps(now), fitted, history, step.stop_reason, keeps_ids=frozen)


def _local_mean_of_posterior(field: GridField, parameters: Parameters) -> np.ndarray:
    grid = field.grid
    posterior = field.maps(parameters).posterior()
    for plane in posterior:
        plane[...] = np.maximum(ndimage.uniform_filter(plane, 3, mode="constant", axes=grid.axes), 0)
    posterior *= grid.shaped(grid.inside) / np.maximum(posterior.sum(axis=0), np.float32(1e-30))
    return posterior


def _sample(image: Image, settings: Settings) -> np.ndarray:
    return at(image.channels, sample_sites(image.inside, settings.seed))


def _refuse(strokes: np.ndarray | None) -> None:
    if strokes is not None:
        raise ValueError("The preset mm-paper is the published method, which takes no strokes. Use default.")
