"""States of a fit on cells, as states of the image that the cells cover."""

from dataclasses import dataclass, replace

import numpy as np

from napari_mmseg.mm.mean_field import Smoothing
from napari_mmseg.model import Model
from napari_mmseg.selection.leaves import LeafMaps
from napari_mmseg.state import Hierarchy, Maps, State
from napari_mmseg.texture.cells import Cells

_BLUR = Smoothing(blur_steps=3, strength=0)  # a σ of one cell


@dataclass(eq=False)
class LiftedMaps(Maps):
    """⟨z⟩ and π are averaged over neighbouring cells and interpolated, so that borders do not show the cells."""

    cells: Cells
    of_cells: Maps
    blur_steps: int
    strokes: np.ndarray | None = None  # per pixel, which is finer than the fit could pin them
    trunk: "LiftedMaps | None" = None  # where these components divide others, whose borders then stay
    is_passing: bool = False  # of a fit that is still running, for which the cells are sharp enough

    def compute_components(self) -> np.ndarray:
        shape = self.cells.image.shape
        components, best = np.zeros(shape, np.uint8), np.zeros(shape, np.float32)
        for j, share in enumerate(self._blurred(self.of_cells.posterior())):
            lifted = self.cells.lifted(share)
            if self.trunk is not None and isinstance(self.of_cells, LeafMaps):
                lifted = (lifted + 1) * (self.trunk.components == self.of_cells.leaves.parents[j] + 1)
            np.putmask(components, lifted > best, j + 1)
            np.maximum(best, lifted, out=best)
        if self.strokes is not None:
            painted = self.cells.painted(self.strokes)
            for value in np.unique(painted[painted > 0]):
                components[self.strokes == value] = np.bincount(self.of_cells.components[painted == value]).argmax()
        return components

    def posterior(self) -> np.ndarray:
        return self._lifted(self.of_cells.posterior())

    def local_weights(self) -> np.ndarray:
        return self._lifted(self.of_cells.local_weights())

    def edge_strength(self) -> np.ndarray | None:
        edges = self.of_cells.edge_strength()
        return None if edges is None else np.clip(self.cells.lifted(edges), 0, 1)

    def sketch(self) -> tuple[Maps, tuple[int, ...] | int]:
        if not self.is_passing:
            return self, 1
        maps, steps = self.of_cells.sketch()
        return maps, tuple(np.multiply(steps, self.cells.steps).tolist())

    def copy(self) -> "LiftedMaps":
        return self if (kept := self.of_cells.copy()) is self.of_cells else replace(self, of_cells=kept)

    def divided(self, leaves: Maps) -> "LiftedMaps":
        return LiftedMaps(self.cells, leaves, self.blur_steps, trunk=self)

    def _lifted(self, planes: np.ndarray | None) -> np.ndarray:
        return np.array([self.cells.lifted(plane) for plane in self._blurred(planes)])

    def _blurred(self, planes: np.ndarray | None) -> np.ndarray:
        assert planes is not None
        return self.cells.blurred(planes, self.blur_steps)


@dataclass(frozen=True, eq=False)
class LiftedHierarchy(Hierarchy):
    of_cells: Hierarchy
    trunk: LiftedMaps

    def level(self, n_classes: int) -> tuple[Maps, Model]:
        # Renaming a class changes only this hierarchy's model.
        maps, model = replace(self.of_cells, model=self.model).level(n_classes)
        return self.maps if maps is self.of_cells.maps else self.trunk, model


def lifted_state(state: State, cells: Cells, strokes: np.ndarray | None = None) -> State:
    blur_steps, levels = _BLUR.under(state.settings).blur_steps, state.hierarchy
    maps = LiftedMaps(cells, state.maps, blur_steps, strokes, is_passing=state.stop_reason is None)
    if levels is not None:
        finest = maps.divided(levels.maps)
        levels = LiftedHierarchy(finest, levels.model, levels.merges, levels.criterion, levels.found, levels, maps)
    return replace(state, image=cells.image, maps=maps, hierarchy=levels)
