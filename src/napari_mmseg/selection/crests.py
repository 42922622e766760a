"""Whether borders lie where the image changes fastest. A likelihood cannot tell a halo from a dim object."""

import numpy as np

from napari_mmseg.sites.diffusion import diffuse
from napari_mmseg.sites.grid import Grid

_BLUR_STEPS = 3
_LOOK = 4  # links to either side of a border
_BORDERS = 1 << 13  # per direction


class Crests:
    def __init__(self, grid: Grid, features: np.ndarray) -> None:
        self.grid, self._slopes = grid, grid.planes(len(grid.axes))
        blurred = diffuse(grid, features, _BLUR_STEPS)
        for slopes, linked, stride in zip(self._slopes, grid.links, grid.strides, strict=True):
            steps = blurred[:, stride:] - blurred[:, :-stride]
            slopes[:-stride] = np.sqrt(np.einsum("fn,fn->n", steps, steps)) * linked[:-stride]

    def nearness(self, labels: np.ndarray) -> float:
        """From 0 to 1: the slope across a border over the steepest nearby, on average."""
        grid, ratios = self.grid, [np.zeros(0)]
        for slopes, linked, stride in zip(self._slopes, grid.links, grid.strides, strict=True):
            borders = grid.some((labels[:-stride] != labels[stride:]) & linked[:-stride].view(bool), _BORDERS)
            steepest = slopes[borders]
            for ahead in (True, False):
                at = borders
                for _ in range(_LOOK):
                    at = at + stride * linked[at] if ahead else at - stride * linked[at - stride]
                    steepest = np.maximum(steepest, slopes[at])
            ratios.append(slopes[borders] / np.maximum(steepest, 1e-12))
        pooled = np.concatenate(ratios)
        return float(pooled.mean()) if len(pooled) else 0.0
