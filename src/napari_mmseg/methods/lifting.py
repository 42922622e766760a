"""Turn maps that have one value per cell into maps of the image's pixels."""

import numpy as np

from napari_mmseg.core.maps import Maps, Preview
from napari_mmseg.core.sites.cells import Cells


def lifted_maps(cells: Cells, of_cells: Maps, blur_steps: int, is_passing: bool = False) -> Maps:
    """Average ⟨z⟩ and π over neighbouring cells and interpolate them, so that borders do not show the cells.

    `is_passing` marks a state in the middle of a fit, whose preview may show the cells as they are.
    """

    def blurred(planes: np.ndarray | None) -> np.ndarray:
        assert planes is not None
        return cells.blurred(planes, blur_steps)

    def lifted(planes: np.ndarray | None) -> np.ndarray:
        return np.array([cells.lifted(plane) for plane in blurred(planes)])

    def components() -> np.ndarray:
        labels, best = np.zeros(cells.image.shape, np.uint8), np.zeros(cells.image.shape, np.float32)
        for j, plane in enumerate(blurred(of_cells.posterior())):
            share = cells.lifted(plane)
            np.putmask(labels, share > best, j + 1)
            np.maximum(best, share, out=best)
        return labels

    def edge_strength() -> np.ndarray | None:
        edges = of_cells.edge_strength()
        return None if edges is None else np.clip(cells.lifted(edges), 0, 1)

    def preview() -> Preview:
        maps, steps = of_cells.preview()
        return maps, tuple(np.multiply(steps, cells.steps).tolist())

    return Maps(
        components,
        posterior=lambda: lifted(of_cells.posterior()),
        local_weights=lambda: lifted(of_cells.local_weights()),
        edge_strength=edge_strength,
        log_likelihoods=lambda pixel: of_cells.log_likelihoods(tuple(np.floor_divide(pixel, cells.steps))),
        preview=preview if is_passing else None,
        copy=lambda: lifted_maps(cells, of_cells.copy(), blur_steps, is_passing),
        nbytes=of_cells.nbytes,
    )
