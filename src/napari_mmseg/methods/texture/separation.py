"""Measure how wide the classes of cells are, and how well they can be told apart over a window."""

from dataclasses import dataclass

import numpy as np

from napari_mmseg.core.mahalanobis import squared_lengths
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.features.texture_axes import WINDOW_CELLS, WINDOW_STEPS

_CORE_POWER = 4  # a cell on a border then counts a sixteenth
_PRIOR_WINDOWS = 3.0  # the weight, in windows, of the pooled covariance in that of each pair
_LEAST_VARIANCE = 0.3  # neighbouring windows differ with a variance of about 1
_TINY = 1e-6


@dataclass(frozen=True, eq=False)
class Contrasts:
    sizes: np.ndarray  # (K,) cells
    contacts: np.ndarray  # (K, K) how much of the window around a cell of one class lies in each class
    separations: np.ndarray  # (K, K) in standard deviations of a window; infinite on the diagonal

    @property
    def solidities(self) -> np.ndarray:
        """The share of the window around a class's cells that lies in the same class.

        It is near 1 for wide regions, and low for a rim between two textures or for the elements of one.
        """
        return self.contacts.diagonal()


def contrasts_of(grid: Grid, features: np.ndarray, labels: np.ndarray, count: int) -> Contrasts:
    """Measure `count` classes, given the flat label of each cell, from 1."""
    members = grid.planes(count)
    members[...] = np.arange(1, count + 1)[:, None] == labels
    around, sizes = diffuse(grid, members, WINDOW_STEPS), members.sum(axis=1, dtype=float)
    contacts = members @ around.T / (sizes[:, None] + _TINY)
    members *= around**_CORE_POWER
    return Contrasts(sizes, contacts, _separations(grid, features, members))


def _separations(grid: Grid, features: np.ndarray, cores: np.ndarray) -> np.ndarray:
    """Return Fisher's distance for each pair of classes. The two halves of a single texture are about 3 apart.

    `cores` weights each class's cells by how far they are from its borders.
    """
    core, sizes = cores.sum(axis=0, keepdims=True), cores.sum(axis=1, dtype=float) + _TINY
    means = cores @ features.T / sizes[:, None]
    # Pooling residuals, and not features, keeps the borders out of the covariances.
    residuals = diffuse(grid, features * core - means.T.astype(np.float32) @ cores, WINDOW_STEPS)
    residuals /= np.sqrt(diffuse(grid, core**2, WINDOW_STEPS // 2) + _TINY)
    scatters = np.array([_scatter(residuals, weights) for weights in cores])
    prior = _PRIOR_WINDOWS * WINDOW_CELLS
    pooled = scatters.sum(axis=0) / sizes.sum()
    one, other = np.triu_indices(len(cores), 1)
    covariances = (scatters[one] + scatters[other] + prior * pooled) / (sizes[one] + sizes[other] + prior)[
        :, None, None
    ]
    covariances += _LEAST_VARIANCE * np.eye(len(features))
    gaps = means[one] - means[other]
    squares = squared_lengths(gaps, covariances)
    # A class of only a few windows was picked for being odd, and so seems further off than it is.
    chance = 1 + 2 * WINDOW_CELLS * (1 / sizes[one] + 1 / sizes[other])
    separations = np.full((len(cores), len(cores)), np.inf)
    separations[one, other] = separations[other, one] = np.sqrt(squares / chance)
    return separations


def _scatter(residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sites = np.flatnonzero(weights)
    own = residuals[:, sites].astype(float)
    return (own * weights[sites]) @ own.T
