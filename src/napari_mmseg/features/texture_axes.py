"""The few combinations of a filter bank's planes that tell this image's textures apart."""

import numpy as np

from napari_mmseg.core.limits import MAX_FEATURES
from napari_mmseg.core.mahalanobis import whitening_of
from napari_mmseg.core.projection import Projection, oriented
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Grid

WINDOW = 2  # its σ, in cells
WINDOW_STEPS = 10  # of diffusion, which give that σ in a plane
WINDOW_CELLS = 4 * np.pi * WINDOW**2
_POINTS = 4096
_RIDGE = 0.01  # of the mean noise
_FLAT = 1e-3  # a spread of a plane that is rounding error
_CALM_SHARE = 0.7
_ROUNDS = 3


def telling_axes(grid: Grid, planes: np.ndarray) -> Projection:
    """The directions of most variance across the image, in units of how much neighbouring windows differ."""
    sites, windows = grid.subsample(grid.inside, _POINTS), diffuse(grid, planes, WINDOW_STEPS)
    offset, spread = planes[:, sites].mean(axis=1, dtype=float), planes[:, sites].std(axis=1, dtype=float) + _FLAT
    points = (windows[:, sites] - offset[:, None]) / spread[:, None]
    total = points @ points.T / len(sites)
    differences = calm = _differences(grid, windows, sites) / spread[:, None]
    # With fewer independent windows than planes, some direction always looks telling by chance.
    ridge = _RIDGE * (1 + 2 * (len(planes) * WINDOW_CELLS / grid.n_sites) ** 2)
    for _ in range(_ROUNDS):
        noise = calm @ calm.T / (2 * calm.shape[1])
        noise += (ridge * noise.diagonal().mean() + _FLAT**2) * np.eye(len(noise))
        whitening = whitening_of(noise)
        axes = np.linalg.eigh(whitening @ total @ whitening.T)[1].T[::-1][:MAX_FEATURES] @ whitening
        # The largest differences are those across a border between textures, and are no noise.
        sizes = np.square(axes @ differences).sum(axis=0)
        calm = differences[:, sizes <= np.quantile(sizes, _CALM_SHARE)]
    return Projection(offset, oriented(axes / spread))


def _differences(grid: Grid, windows: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """(planes, pairs) between windows that hardly overlap. A column of zeros stands in where there is no pair."""
    shaped, inside, here = np.moveaxis(grid.shaped(windows), 0, -1), grid.shaped(grid.inside), grid.unravel(sites)
    differences = [np.zeros((len(windows), 1))]
    for axis in grid.axes:
        there = list(here)
        there[axis] = np.minimum(here[axis] + 2 * WINDOW, grid.shape[axis] - 1)
        differences.append((shaped[tuple(there)] - shaped[here])[inside[tuple(there)] > 0].T)
    return np.hstack(differences)
