"""The descent to the count that was found, as states to watch. Their maps come from a coarse copy of the image."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_mmseg.image import at
from napari_mmseg.mm.grid_field import GridMaps, sites_of
from napari_mmseg.mm.mean_field import Components, MeanField, Smoothing
from napari_mmseg.selection.scene import Scene, parameters_of
from napari_mmseg.selection.search import Level
from napari_mmseg.sites.grid import Grid
from napari_mmseg.state import Maps

_COARSE_SITES = 1 << 18
_FADES = (1.0, 0.3, 0.05)  # of the ω of the class that goes next


def descent(levels: list[Level], n_steps: int) -> Iterator[tuple[Level, Components]]:
    """Each level, with the class that the next one lacks fading out. At most `n_steps` of them, evenly spread."""
    steps = [(level, fade) for level in levels for fade in _FADES]
    for index in np.linspace(0, len(steps) - 1, min(n_steps, len(steps))).round().astype(int):
        level, fade = steps[index]
        weights = level.components.weights * np.where(level.start.tracks == len(level) - 1, fade, 1)
        yield level, replace(level.components, weights=weights / weights.sum())


class Preview:
    def __init__(self, scene: Scene, smoothing: Smoothing) -> None:
        self.scene, self.smoothing = scene, smoothing

    @cached_property
    def steps(self) -> tuple[int, ...]:
        image = self.scene.image
        step = int(np.ceil((image.inside.size / _COARSE_SITES) ** (1 / max(len(image.spatial_axes), 1))))
        return tuple(max(1, round(max(step, self.scene.reach) * coupling)) for coupling in image.couplings)

    @cached_property
    def _coarse(self) -> tuple[Grid, np.ndarray]:
        scene, lattice = self.scene, tuple(slice(None, None, step) for step in self.steps)
        # Every coarse site counts as inside, since it stands for pixels that may be.
        features = scene.grid.shaped(scene.features)[:, *lattice]
        grid = Grid(np.ones(features.shape[1:], bool), scene.image.couplings, scene.grid.threads)
        return grid, grid.flat(features)

    def coarse_maps(self, components: Components) -> GridMaps:
        grid, features = self._coarse
        field = MeanField(grid, sites_of(grid, features), components, self.smoothing).settle()
        return GridMaps(grid, field.sites, field.local_weights(), parameters_of(components, len(grid.axes)))

    def enlarged(self, coarse: np.ndarray) -> np.ndarray:
        inside = self.scene.image.inside
        for axis, step in reversed(list(enumerate(self.steps, -len(self.steps)))):
            coarse = coarse.repeat(step, axis) if step > 1 else coarse
        return at(coarse, [slice(size) for size in inside.shape]) * inside


@dataclass(eq=False)
class PreviewMaps(Maps):
    preview: Preview
    classes: Components

    @cached_property
    def _coarse(self) -> GridMaps:
        return self.preview.coarse_maps(self.classes)

    def compute_components(self) -> np.ndarray:
        return self.preview.enlarged(self._coarse.components)

    def posterior(self) -> np.ndarray:
        return self.preview.enlarged(self._coarse.posterior())

    def local_weights(self) -> np.ndarray:
        return self.preview.enlarged(self._coarse.local_weights())

    def edge_strength(self) -> np.ndarray:
        return self.preview.enlarged(self._coarse.edge_strength())

    def sketch(self) -> tuple[Maps, tuple[int, ...]]:
        return self._coarse, self.preview.steps

    def shading(self) -> np.ndarray | None:
        light = self.preview.scene.light
        return None if light is None else light.brightness()
