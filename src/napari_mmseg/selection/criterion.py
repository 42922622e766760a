"""How well a set of classes explains an image, and what they cost.

The misfit is ½ ln det of the covariance of the blurred residual, less what the noise accounts for. Cutting a ramp or a
rim into K steps lowers it by only ln K, while finding a true class lowers it by far more. So each class is priced
above what a ramp would gain.
"""

from dataclasses import dataclass

import numpy as np

from napari_mmseg.compiled import kernel
from napari_mmseg.features.noise import white_noise
from napari_mmseg.sites.diffusion import diffuse
from napari_mmseg.sites.grid import Grid

BLUR_STEPS = 10  # σ = 2 pixels
_SECOND_CLASS = 0.35  # its price: one class stays while its excess is under WHITE
_LEAST_STRUCTURE = 0.5  # over the noise; less than this is not worth explaining
_MARGIN = 0.15  # per dimension
WHITE = 2.0  # the most excess that counts as noise alone
_USUAL_EPSILON = 5.0


@dataclass(frozen=True, eq=False)
class Residual:
    misfit: float
    excesses: np.ndarray  # (F,) the blurred residual's variances over those of white noise; 1 where all is explained

    @property
    def is_white(self) -> bool:
        return bool(self.excesses.max() < WHITE)


class Judge:
    """Scores labels of one grid's features."""

    def __init__(self, grid: Grid, features: np.ndarray, floor: np.ndarray, epsilon: float) -> None:
        self.grid, self.features, self.floor = grid, features, floor
        self.noise_gain = float(np.square(diffuse(grid, white_noise(grid), BLUR_STEPS)).sum() / grid.n_sites)
        whole = self.residual(grid.inside, features.sum(axis=1, dtype=np.float64)[None] / grid.n_sites)
        # A class that curves through several dimensions gains from a cut in each of them.
        n_dimensions = max(1, int(np.count_nonzero(whole.excesses > WHITE)))
        self.margin = _MARGIN * n_dimensions  # that a shading must gain
        self._scale, self._slope = (_USUAL_EPSILON / epsilon) ** 0.25, 1 + np.sqrt(n_dimensions)

    def price(self, n_classes: int) -> float:
        """The second class is cheap: anything that is not noise is worth dividing once."""
        return float((_SECOND_CLASS + self._slope * np.log(n_classes / 2)) * self._scale) if n_classes > 1 else 0.0

    def criterion(self, labels: np.ndarray, n_classes: int) -> float:
        """Of flat labels from 1, each class being at the mean of its sites. Lower is better."""
        return self.residual(labels, class_means(self.features, labels, n_classes)).misfit + self.price(n_classes)

    def residual(self, labels: np.ndarray, means: np.ndarray) -> Residual:
        grid = self.grid
        residual = residual_planes(self.features, labels, means)
        noise = self._neighbour_covariance(residual)
        blurred = covariance(diffuse(grid, residual, BLUR_STEPS), grid.n_sites)
        root = np.linalg.cholesky(self.noise_gain * (noise + self.floor))
        whitening = np.linalg.inv(root)
        excesses = np.linalg.eigvalsh(whitening @ blurred @ whitening.T)
        misfit = np.log(np.diag(root)).sum() + np.log(np.maximum(excesses - 1, _LEAST_STRUCTURE)).sum() / 2
        return Residual(float(misfit), excesses)

    def _neighbour_covariance(self, planes: np.ndarray) -> np.ndarray:
        """Half the covariance of differences between neighbours, which is that of white noise."""
        d = self.grid.finest
        if d is None:
            return covariance(planes, self.grid.n_sites)
        stride, linked = self.grid.strides[d], self.grid.links[d]
        return covariance((planes[:, stride:] - planes[:, :-stride]) * linked[:-stride], 2 * self.grid.n_edges[d])


def class_means(features: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
    """(K, F) of flat features and labels from 1; 0 for an empty class."""
    counts, sums = label_sums(features, labels, n_classes + 1)
    return sums[1:] / np.maximum(counts[1:, None], 1)


def residual_planes(features: np.ndarray, labels: np.ndarray, means: np.ndarray) -> np.ndarray:
    residual = np.empty_like(features)
    _subtract(features, labels, np.vstack([np.zeros(len(features)), means]).T.astype(np.float32), residual)
    return residual


@kernel
def covariance(planes: np.ndarray, count: float) -> np.ndarray:
    """About 0."""
    sums = np.zeros((len(planes), len(planes)))
    for f in range(len(planes)):
        for g in range(f + 1):
            total, first, second = 0.0, planes[f], planes[g]
            for n in range(len(first)):
                total += np.float64(first[n]) * second[n]
            sums[f, g] = sums[g, f] = total / count
    return sums


@kernel
def label_sums(planes: np.ndarray, labels: np.ndarray, n_labels: int) -> tuple[np.ndarray, np.ndarray]:
    counts, sums = np.zeros(n_labels), np.zeros((n_labels, len(planes)))
    for n, label in enumerate(labels):
        counts[label] += 1
        for f in range(len(planes)):
            sums[label, f] += planes[f, n]
    return counts, sums


@kernel
def _subtract(features: np.ndarray, labels: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    for f in range(len(features)):
        for n, label in enumerate(labels):
            out[f, n] = features[f, n] - table[f, label] if label else 0
