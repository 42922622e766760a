"""The criterion of `default`: how well a set of classes explains an image, and what the classes cost.

The residual is the image less each pixel's class mean. Blurring it removes most of the noise, and leaves the structure
that the classes miss. The misfit is ½ ln det of that structure's covariance. Cutting a ramp or a halo into K steps
lowers the misfit by only about ln K, while finding a true class lowers it by far more. So the price of K classes is set
above what a ramp would gain.

K is the number of classes, and F that of features.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_mmseg.core.kmeans import cheapest_merge
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Planes
from napari_mmseg.core.sites.noise import covariance, noise_covariance, stripe_gain, white_noise
from napari_mmseg.kernels.compiled import kernel

BLUR_STEPS = 10  # which give σ = 2 pixels
_WHITE = 2.0  # the most excess that still counts as white noise
_LEAST_STRUCTURE = 0.5  # as a multiple of the blurred noise. Explaining less than this earns nothing.
_SECOND_CLASS = 0.35  # the price of two classes, which is what an excess of _WHITE would gain
_FURTHER_CLASSES = 1.1  # the price of more classes, as a multiple of about the most that a ramp gains
_USUAL_EPSILON = 5.0
_MIXED = 0.5  # Two classes are mixed in space if the blur leaves less than this share of their difference.
_WHITE_TEMPERATURE, _WARMING, _MOST_EXCESS = 1.2, 0.55, 1000


@dataclass(frozen=True, eq=False)
class Residual:
    """The criterion's verdict on a set of classes."""

    misfit: float
    price: float
    excesses: np.ndarray  # (F,) the blurred residual's variances over those of white noise; 1 where all is explained
    sizes: np.ndarray  # (K,) the number of sites in each class
    redundant: int  # the class to prune next
    nearest: int  # the class that is most like it
    are_mixed: bool  # true if those two are interleaved pixel by pixel, and so are two halves of one class

    @property
    def score(self) -> float:
        return -self.misfit - self.price

    @property
    def temperature(self) -> float:
        return temperature_for(float(self.excesses.max()))

    @property
    def is_white(self) -> bool:
        """True if the classes leave nothing but white noise unexplained."""
        return bool(self.excesses.max() < _WHITE)


class ResidualCriterion:
    """Scores labellings of one sample's features. `floor` is the (F, F) least covariance of the noise."""

    def __init__(self, planes: Planes, floor: np.ndarray, epsilon: float) -> None:
        self.grid, self.features, self.floor, self._epsilon = planes.grid, planes.values, floor, epsilon

    @cached_property
    def noise_gain(self) -> float:
        """The share of the noise's variance that the blur leaves."""
        noise = white_noise(self.grid)
        white = float(np.square(diffuse(self.grid, noise, BLUR_STEPS)).sum() / np.square(noise).sum())
        return white + stripe_gain(self.grid, self.features[0], white)

    @cached_property
    def n_structured(self) -> int:
        """How many directions of the feature space show more than white noise, and at least 1."""
        mean = self.features.sum(axis=1, dtype=np.float64) / self.grid.n_sites
        _, excesses = self._misfit(self.grid.inside, mean[None])
        return max(1, int(np.count_nonzero(excesses > _WHITE)))

    @cached_property
    def _blurred(self) -> np.ndarray:
        return diffuse(self.grid, self.features, BLUR_STEPS)

    def price(self, n_classes: int) -> float:
        """Return the price of this many classes. The second is cheap, since any structure is worth dividing once."""
        if n_classes == 1:
            return 0.0
        # A ramp that curves through several directions gains from a cut in each of them.
        slope = _FURTHER_CLASSES * (1 + np.sqrt(self.n_structured))
        return float((_SECOND_CLASS + slope * np.log(n_classes / 2)) * (_USUAL_EPSILON / self._epsilon) ** 0.25)

    def assess(self, labels: np.ndarray, mixture: Mixture) -> Residual:
        """Score flat labels, which count the mixture's components from 1, and pick the class to prune next."""
        misfit, excesses = self._misfit(labels, mixture.means)
        sizes, sums = label_sums(self._blurred, labels, len(mixture) + 1)
        sizes = sizes[1:] + 1e-9
        blurred_means = sums[1:] / sizes[:, None]
        # On one feature, sizes count by their root, so that a small distinct class outlasts the halves of a large one.
        # On several, that would keep the small steps of a curved ramp.
        kept, gone = cheapest_merge(blurred_means, sizes, 0.5 if len(self.features) == 1 else 1)
        if 4 * sizes[gone] > sizes[kept]:  # Either can go, so the lower id stays, whose colour is more distinct.
            kept, gone = sorted((kept, gone), key=lambda j: mixture.component_class[j])
        blurred_gap, gap = (np.linalg.norm(means[kept] - means[gone]) for means in (blurred_means, mixture.means))
        are_mixed = bool(blurred_gap < _MIXED * gap)
        return Residual(misfit, self.price(mixture.n_classes), excesses, sizes, gone, kept, are_mixed)

    def _misfit(self, labels: np.ndarray, means: np.ndarray) -> tuple[float, np.ndarray]:
        grid = self.grid
        residual = residual_planes(self.features, labels, means)
        noise = noise_covariance(grid, residual)
        blurred = covariance(diffuse(grid, residual, BLUR_STEPS, grid.planes(len(residual))), grid.n_sites)
        root = np.linalg.cholesky(self.noise_gain * (noise + self.floor))
        whitening = np.linalg.inv(root)
        excesses = np.linalg.eigvalsh(whitening @ blurred @ whitening.T)
        misfit = np.log(np.diag(root)).sum() + np.log(np.maximum(excesses - 1, _LEAST_STRUCTURE)).sum() / 2
        return float(misfit), excesses


def temperature_for(excess: float) -> float:
    """Return the temperature that calibrates the posterior, which is too sure where the residual is correlated."""
    return _WHITE_TEMPERATURE + _WARMING * float(np.log(np.clip(excess, 1, _MOST_EXCESS)))


def class_means(features: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the (K, F) means of flat features under labels that count from 1. An empty class gets 0."""
    counts, sums = label_sums(features, labels, n_classes + 1)
    return sums[1:] / np.maximum(counts[1:, None], 1)


def residual_planes(features: np.ndarray, labels: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return the flat features less the mean of each site's class."""
    residual = np.empty_like(features)
    _subtract(features, labels, np.vstack([np.zeros(len(features)), means]).T.astype(np.float32), residual)
    return residual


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
