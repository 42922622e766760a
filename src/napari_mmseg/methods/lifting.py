"""Maps of cells, as maps of the image that the cells cover."""

from dataclasses import dataclass, replace

import numpy as np

from napari_mmseg.core.maps import Maps
from napari_mmseg.core.sites.cells import Cells


@dataclass(eq=False)
class LiftedMaps(Maps):
    """⟨z⟩ and π are averaged over neighbouring cells and interpolated, so that borders do not show the cells."""

    cells: Cells
    of_cells: Maps
    blur_steps: int
    is_passing: bool = False  # of a fit that is still running, for which the cells are sharp enough

    def compute_components(self) -> np.ndarray:
        shape = self.cells.image.shape
        components, best = np.zeros(shape, np.uint8), np.zeros(shape, np.float32)
        for j, share in enumerate(self._blurred(self.of_cells.posterior())):
            lifted = self.cells.lifted(share)
            np.putmask(components, lifted > best, j + 1)
            np.maximum(best, lifted, out=best)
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
        return replace(self, of_cells=self.of_cells.copy())

    @property
    def nbytes(self) -> int:
        return self.of_cells.nbytes

    def _lifted(self, planes: np.ndarray | None) -> np.ndarray:
        return np.array([self.cells.lifted(plane) for plane in self._blurred(planes)])

    def _blurred(self, planes: np.ndarray | None) -> np.ndarray:
        assert planes is not None
        return self.cells.blurred(planes, self.blur_steps)
