"""Where the default's descent starts: k-means on lightly blurred features."""

from dataclasses import replace

import numpy as np

from napari_mmseg.core.kmeans import kmeans, lloyd, nearest
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.sites.grid import Planes
from napari_mmseg.core.sites.noise import best_blur
from napari_mmseg.methods.descent import by_lifetime
from napari_mmseg.methods.residual import Residual

_POINTS = 8192
_FEW = 3  # classes
_SMEARED = 5.0  # times the median move


class Denoised:
    """A sample's features after the blur that cross-validation chooses."""

    def __init__(self, planes: Planes) -> None:
        grid = planes.grid
        self.blur_steps, self.blurred = best_blur(grid, planes.values)
        self.sites = grid.subsample(grid.inside, _POINTS)
        blurred, self._raw = (np.ascontiguousarray(x[:, self.sites].T, float) for x in (self.blurred, planes.values))
        # Where the blur moves a pixel by more than noise would, it is smearing an edge or a thin line.
        moves = np.abs(blurred - self._raw)
        is_smeared = (moves > _SMEARED * np.median(moves, axis=0)).any(axis=1, keepdims=True)
        self.points = np.where(is_smeared, self._raw, blurred)  # (N, F), at `sites`

    def drop_component(self, mixture: Mixture, residual: Residual) -> Mixture:
        """Without the pruned class, whose nearest takes the mean of the two.

        Unless the two were parts of one class, Lloyd's iteration then moves all the means to share out the points. On a
        line with many means it would only space them evenly, and draw those of small classes into the large ones.
        """
        pair, means = [residual.nearest, residual.redundant], mixture.means.copy()
        means[residual.nearest] = np.average(means[pair], axis=0, weights=residual.sizes[pair])
        left = replace(mixture, means=means).subset(np.flatnonzero(mixture.weights))
        is_crowded = means.shape[1] == 1 and len(left) > _FEW
        return left if residual.are_mixed or is_crowded else replace(left, means=lloyd(self.points, left.means))

    def start(self, count: int, floor: np.ndarray, seed: int) -> Mixture:
        """`count` classes with one covariance, or as many as there are different values."""
        # Blur makes new values out of few.
        points = self.points if len(np.unique(self._raw[:, 0])) > count else self._raw
        centres = kmeans(points, count, np.random.default_rng(seed))
        clusters = nearest(points, centres)
        spread = self._raw - centres[clusters]
        mixture = Mixture.tied(centres, spread.T @ spread / len(spread) + floor)
        return by_lifetime(mixture, np.bincount(clusters, minlength=len(centres)))
