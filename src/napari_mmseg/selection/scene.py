"""A whole image as features on its grid, and the labelling of it with classes that are held fixed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_mmseg.features.intensity import project
from napari_mmseg.features.shading import Shading, positions_of
from napari_mmseg.image import Image
from napari_mmseg.mm import updates
from napari_mmseg.mm.grid_field import GridField, GridMaps, sites_of
from napari_mmseg.mm.mean_field import Components, MeanField, Smoothing
from napari_mmseg.mm.parameters import Parameters, Prior
from napari_mmseg.model import Projection
from napari_mmseg.selection.sample import Sample
from napari_mmseg.settings import Settings
from napari_mmseg.sites.grid import Grid
from napari_mmseg.state import Maps

# With these counts fixed, a label depends only on the pixels near it, and tiles agree with the whole.
RELAXATIONS, ASCENTS = 12, 3
_SCALE = 0.01  # β²
_FREEDOM = 2.0  # ν


@dataclass(frozen=True, eq=False)
class Light:
    """The shading of one image."""

    shading: Shading
    positions: list[np.ndarray | None]
    shape: tuple[int, ...]

    def field(self) -> np.ndarray:
        return np.broadcast_to(self.shading.field(self.positions), self.shape)

    def brightness(self) -> np.ndarray:
        """What it adds to the mean of the channels, at the pivot."""
        return self.field() * np.float32(self.shading.direction.mean())


class Scene:
    def __init__(self, image: Image, projection: Projection, reach: int, threads: int | None) -> None:
        self.image, self.projection, self.reach = image, projection, reach
        self.grid = Grid(image.inside, image.couplings, threads, reach)
        self.features = project(image.channels, projection, self.grid)
        self.light: Light | None = None

    def light_of(self, shading: Shading) -> Light:
        return Light(shading, positions_of(self.image.shape, self.image.spatial_axes), self.image.shape)

    def even_out(self, shading: Shading | None, lit: np.ndarray) -> None:
        """`lit` marks the pixels that the light falls on, which padding is not among."""
        if shading is not None:
            self.light = self.light_of(shading)
            field = self.light.field() * lit
            shading.remove_from_features(self.grid.shaped(self.features), field, self.projection.matrix)

    def at(self, sample: Sample, grid: Grid, shading: Shading | None = None) -> np.ndarray:
        """The flat features of a sample's grid, with a shading removed."""
        features = sample.take(self.grid.shaped(self.features))
        if shading is not None:
            shading.remove_from_features(features, sample.take(self.light_of(shading).field()), self.projection.matrix)
        return grid.flat(features)

    def label(
        self, components: Components, smoothing: Smoothing, settings: Settings, pins: np.ndarray | None = None
    ) -> Iterator[tuple[Maps, float]]:
        """The maps and the lower bound after each sweep: first mean-field moves, then the paper's steps."""
        relaxations, ascents = sweep_counts(settings)
        field = MeanField(self.grid, sites_of(self.grid, self.features, pins), components, smoothing)
        adjacent = self.grid.adjacent()
        sites = field.sites._replace(links=adjacent.links, strides=adjacent.strides)
        parameters = parameters_of(components, len(adjacent.axes))
        light = None if self.light is None else self.light.brightness
        for _ in range(relaxations):
            field.sweep()
            yield _RelaxingMaps(field, parameters, light), np.nan
        local = field.local_weights()
        ascent = GridField(adjacent, sites, local, smoothing.strength > 0, spare=field.shares)
        flat_prior = Prior(np.zeros_like(components.covariances[0]), 0)
        for _ in range(ascents):
            bound = updates.lower_bound(parameters, ascent.sweep(parameters), flat_prior) / adjacent.n_sites
            yield replace(ascent.maps(parameters), light=light), bound


def sweep_counts(settings: Settings) -> tuple[int, int]:
    """Of mean-field moves and of the paper's steps, within the iteration limit."""
    ascents = min(ASCENTS, -(-settings.max_iterations // 4))
    return min(RELAXATIONS, settings.max_iterations - ascents), ascents


def is_cut_short(settings: Settings) -> bool:
    return settings.max_iterations < RELAXATIONS + ASCENTS


def parameters_of(components: Components, n_directions: int) -> Parameters:
    """β² and ν are held, so that no part of an image changes how another part is labelled."""
    scales, freedoms = (np.full((len(components), n_directions), value) for value in (_SCALE, _FREEDOM))
    tracks = np.arange(len(components))
    return Parameters(tracks, components.means, components.covariances, components.weights, scales, freedoms)


@dataclass(eq=False)
class _RelaxingMaps(Maps):
    """π is worked out only if someone looks."""

    field: MeanField
    parameters: Parameters
    light: Callable[[], np.ndarray] | None

    @cached_property
    def _maps(self) -> GridMaps:
        return GridMaps(self.field.grid, self.field.sites, self.field.local_weights(), self.parameters, self.light)

    def compute_components(self) -> np.ndarray:
        return self._maps.components

    def posterior(self) -> np.ndarray:
        return self._maps.posterior()

    def local_weights(self) -> np.ndarray:
        return self._maps.local_weights()

    def edge_strength(self) -> np.ndarray:
        return self._maps.edge_strength()

    def shading(self) -> np.ndarray | None:
        return self._maps.shading()

    def copy(self) -> Maps:
        return self._maps.copy()
