"""How well a set of classes explains an image, and what they cost.

The misfit is ½ ln det of the covariance of the blurred residual, less what the noise accounts for. Cutting a ramp or a
rim into K steps lowers it by only ln K, while finding a true class lowers it by far more. So each class is priced
above what a ramp would gain.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_mmseg.core.kmeans import cheapest_merge
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Planes
from napari_mmseg.core.sites.noise import stripe_gain, white_noise
from napari_mmseg.kernels.compiled import kernel

BLUR_STEPS = 10  # σ = 2 pixels
# With one feature, so that a small, distinct class outlasts the halves of a large one. With several, it would keep the
# small steps of a curved ramp.
_SIZE_POWER = 0.5
_MIXED = 0.5  # the share of two classes' difference that the blur must leave, if they lie apart
_WHITE_TEMPERATURE, _WARMING, _MOST_EXCESS = 1.2, 0.55, 1000
_SECOND_CLASS = 0.35  # its price: one class stays while its excess is under WHITE
_LEAST_STRUCTURE = 0.5  # over the noise; less than this is not worth explaining
_MARGIN = 0.15  # per dimension
WHITE = 2.0  # the most excess that counts as noise alone
_USUAL_EPSILON = 5.0


@dataclass(frozen=True, eq=False)
class Residual:
    """What a set of classes leaves unexplained."""

    misfit: float
    price: float
    excesses: np.ndarray  # (F,) the blurred residual's variances over those of white noise; 1 where all is explained
    sizes: np.ndarray  # (K,) sites
    nearest: int  # one of the two classes that cost least to join, by their blurred features
    redundant: int  # the other
    are_mixed: bool  # in space, so that the blur takes away most of their difference

    @property
    def score(self) -> float:
        return -self.misfit - self.price

    @property
    def temperature(self) -> float:
        return temperature_for(float(self.excesses.max()))

    @property
    def is_white(self) -> bool:
        return bool(self.excesses.max() < WHITE)


class ResidualCriterion:
    """Scores labels of one sample's features."""

    def __init__(self, planes: Planes, floor: np.ndarray, epsilon: float) -> None:
        self.grid, self.features, self.floor, self._epsilon = planes.grid, planes.values, floor, epsilon

    @cached_property
    def noise_gain(self) -> float:
        """The variance that the blur leaves of the noise, over that of a pixel's own."""
        white = float(np.square(diffuse(self.grid, white_noise(self.grid), BLUR_STEPS)).sum() / self.grid.n_sites)
        return white + stripe_gain(self.grid, self.features[0], white)

    @cached_property
    def _n_dimensions(self) -> int:
        """That show structure. A class that curves through several gains from a cut in each of them."""
        mean = self.features.sum(axis=1, dtype=np.float64) / self.grid.n_sites
        return max(1, int(np.count_nonzero(self._misfit(self.grid.inside, mean[None])[1] > WHITE)))

    @cached_property
    def _blurred(self) -> np.ndarray:
        return diffuse(self.grid, self.features, BLUR_STEPS)

    @property
    def margin(self) -> float:
        """A gain in the score that is more than chance."""
        return _MARGIN * self._n_dimensions

    def price(self, n_classes: int) -> float:
        """The second class is cheap: anything that is not noise is worth dividing once."""
        scale, slope = (_USUAL_EPSILON / self._epsilon) ** 0.25, 1 + np.sqrt(self._n_dimensions)
        return float((_SECOND_CLASS + slope * np.log(n_classes / 2)) * scale) if n_classes > 1 else 0.0

    def assess(self, labels: np.ndarray, mixture: Mixture) -> Residual:
        """Of flat labels from 1, one per component."""
        misfit, excesses = self._misfit(labels, mixture.means)
        sizes, sums = label_sums(self._blurred, labels, len(mixture) + 1)
        sizes = sizes[1:] + 1e-9
        blurred_means = sums[1:] / sizes[:, None]
        kept, gone = cheapest_merge(blurred_means, sizes, _SIZE_POWER if len(self.features) == 1 else 1)
        if 4 * sizes[gone] > sizes[kept]:  # Either can go. The first numbers stay, whose colours differ most.
            kept, gone = sorted((kept, gone), key=lambda j: mixture.component_class[j])
        blurred_gap, gap = (np.linalg.norm(means[kept] - means[gone]) for means in (blurred_means, mixture.means))
        are_mixed = bool(blurred_gap < _MIXED * gap)
        return Residual(misfit, self.price(mixture.n_classes), excesses, sizes, kept, gone, are_mixed)

    def _misfit(self, labels: np.ndarray, means: np.ndarray) -> tuple[float, np.ndarray]:
        grid = self.grid
        residual = residual_planes(self.features, labels, means)
        noise = self._neighbour_covariance(residual)
        blurred = covariance(diffuse(grid, residual, BLUR_STEPS, grid.planes(len(residual))), grid.n_sites)
        root = np.linalg.cholesky(self.noise_gain * (noise + self.floor))
        whitening = np.linalg.inv(root)
        excesses = np.linalg.eigvalsh(whitening @ blurred @ whitening.T)
        misfit = np.log(np.diag(root)).sum() + np.log(np.maximum(excesses - 1, _LEAST_STRUCTURE)).sum() / 2
        return float(misfit), excesses

    def _neighbour_covariance(self, planes: np.ndarray) -> np.ndarray:
        """Half the covariance of differences between neighbours, which is that of white noise."""
        d = self.grid.finest
        if d is None:
            return covariance(planes, self.grid.n_sites)
        stride, linked = self.grid.strides[d], self.grid.links[d]
        return covariance((planes[:, stride:] - planes[:, :-stride]) * linked[:-stride], 2 * self.grid.n_edges[d])


def temperature_for(excess: float) -> float:
    """The posterior takes a pixel's deviation for independent noise, and is the more overconfident the less it is."""
    return _WHITE_TEMPERATURE + _WARMING * float(np.log(np.clip(excess, 1, _MOST_EXCESS)))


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
