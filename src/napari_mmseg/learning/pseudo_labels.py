"""A sample of the base result's pixels, which join the training with their base classes as labels."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from napari_mmseg.features.bank import QuantisedFeatures
from napari_mmseg.features.quantisation import CENTRE_BYTE, dequantise
from napari_mmseg.learning.borders import interior_mask
from napari_mmseg.learning.training_pixels import TrainingPixels

# This many pseudo-labels are shared equally among the base classes, but each class gets at least the minimum.
_N_SAMPLES, _MIN_PER_CLASS = 600, 30
# The statistics of each base class, and those of the whole image, are measured on this many pixels.
_CLASS_STATISTICS_PIXELS, _IMAGE_STATISTICS_PIXELS = 2048, 4096
# A pseudo-label's neighbourhood in feature space extends to this many other pseudo-labels.
_N_NEIGHBOURS = 10
# The painted pixels are thinned to about this many before they are compared with every pseudo-label.
_COMPARED_PIXELS = 512
# A feature is fine if its σ is at most this many pixels, so that even a small stroke holds many independent values.
_FINE_SCALE = 1.5
# The interquartile range of a normal distribution is this many standard deviations.
_IQR_PER_DEVIATION = 1.35


class ClassStatistics(NamedTuple):
    """The distribution of the dequantised features within one base class."""

    intensities: np.ndarray  # The rows are the intensity features, and the columns are sampled pixels.
    centre: np.ndarray  # Each of the B features has this median.
    spread: np.ndarray  # Each of the B features has this robust standard deviation.


@dataclass(frozen=True, eq=False)
class PseudoLabels:
    """N pixels sampled from the base result, and the statistics of the features that were measured with them."""

    flat_indices: np.ndarray
    quantised_features: np.ndarray  # The shape is (B, N).
    base_classes: np.ndarray  # Each pixel lies in this base class, counted from 0.
    squared_radii: np.ndarray  # Each pixel's neighbourhood in feature space has this squared radius.
    class_statistics: dict[int, ClassStatistics]  # Each base class that has pixels has an entry.
    feature_deviations: np.ndarray  # Each quantised feature has this standard deviation over the image, plus 1.
    distance_weights: np.ndarray  # Each feature is multiplied by this weight before distances are measured.
    fine_features: np.ndarray  # These are the indices of the features up to `_FINE_SCALE`.
    intensity_features: np.ndarray  # These are the indices of the lightly blurred colour axes.
    is_sharp: np.ndarray  # For each intensity feature, True means that it has the lighter of the two blurs.

    @classmethod
    def sample(
        cls, features: QuantisedFeatures, base_labels: np.ndarray, couplings: tuple[float, ...], seed: int
    ) -> "PseudoLabels":
        """Draw equally many pixels from each class of `base_labels`, so that small classes are learnt too."""
        rng = np.random.default_rng(seed)
        flat_indices, class_statistics = _sample_classes(features, base_labels, couplings, rng)
        anywhere = rng.choice(np.flatnonzero(base_labels), _IMAGE_STATISTICS_PIXELS)
        deviations = features.flattened[:, anywhere].std(axis=1) + 1
        distance_weights = features.emphases / deviations
        samples = features.flattened[:, flat_indices]
        distances = _squared_distances(samples, samples, distance_weights)
        return cls(
            flat_indices,
            quantised_features=samples,
            base_classes=base_labels.flat[flat_indices].astype(int) - 1,
            squared_radii=np.partition(distances, _N_NEIGHBOURS, axis=1)[:, _N_NEIGHBOURS],
            class_statistics=class_statistics,
            feature_deviations=deviations,
            distance_weights=distance_weights,
            fine_features=np.flatnonzero(features.scales <= _FINE_SCALE),
            intensity_features=features.intensity_indices,
            is_sharp=features.scales[features.intensity_indices] < _FINE_SCALE,
        )

    def with_base_labels(self, base_labels: np.ndarray) -> "PseudoLabels":
        """Return a copy whose base classes are read from a label image."""
        return replace(self, base_classes=base_labels.flat[self.flat_indices].astype(int) - 1)

    def are_contradicted(self, pixels: TrainingPixels, classes: np.ndarray) -> np.ndarray:
        """Return, for each pseudo-label, whether a pixel in its neighbourhood is painted as another class.

        `classes` has the output class of each pseudo-label.
        """
        step = max(len(pixels.classes) // _COMPARED_PIXELS, 1)
        painted = pixels.quantised_features[:, ::step]
        distances = _squared_distances(self.quantised_features, painted, self.distance_weights)
        is_neighbour = distances < self.squared_radii[:, None]
        is_other_class = classes[:, None] != pixels.classes[::step]
        return (is_neighbour & is_other_class).any(axis=1)


def centre_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the median and a robust standard deviation of each row of dequantised features.

    The deviation is at least one quantisation step, which grows with the distance from 0.
    """
    low, centre, high = np.quantile(values, [0.25, 0.5, 0.75], axis=1)
    quantisation_step = dequantise(np.array(CENTRE_BYTE + 1)) * np.hypot(1, centre)
    return centre, np.maximum((high - low) / _IQR_PER_DEVIATION, quantisation_step)


def _sample_classes(
    features: QuantisedFeatures, base_labels: np.ndarray, couplings: tuple[float, ...], rng: np.random.Generator
) -> tuple[np.ndarray, dict[int, ClassStatistics]]:
    """Return the flat indices of the pseudo-labels, and the statistics of each base class."""
    is_interior = interior_mask(base_labels, couplings).ravel()
    n_classes = int(base_labels.max())
    drawn, statistics = [], {}
    for base_class in range(n_classes):
        members = np.flatnonzero(base_labels == base_class + 1)
        if not len(members):
            continue
        drawn.append(rng.choice(members, max(_N_SAMPLES // n_classes, _MIN_PER_CLASS)))
        # Border pixels blend two classes, so the statistics leave them out unless the class is mostly border.
        interior = members[is_interior[members]]
        measured = interior if len(interior) > len(members) / 4 else members
        values = dequantise(features.flattened[:, rng.choice(measured, _CLASS_STATISTICS_PIXELS)])
        statistics[base_class] = ClassStatistics(values[features.intensity_indices], *centre_and_spread(values))
    return np.concatenate(drawn), statistics


def _squared_distances(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the (N, M) squared distances between (B, N) and (B, M) quantised features, each times its weight."""
    a, b = (((samples.T - CENTRE_BYTE) * weights).astype(np.float32) for samples in (first, second))
    return np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T
