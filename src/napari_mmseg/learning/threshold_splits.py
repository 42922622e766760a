"""Split a base class by a threshold, where a stroke lies on a separate peak of the class's intensity histogram.

Dim nuclei that the base result put in the background form such a peak. One stroke on one of them then moves them all,
and changes nothing else. The pixels that a split takes become one more base class.

In shapes, L counts the intensity features, which are the colour axes under two light blurs.
"""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import Field

from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.features.bank import QuantisedFeatures
from napari_mmseg.features.quantisation import dequantise
from napari_mmseg.kernels.separable import gaussian
from napari_mmseg.learning.borders import BORDER_WIDTH
from napari_mmseg.learning.disagreements import Disagreement, largest_disagreements
from napari_mmseg.learning.pseudo_labels import PseudoLabels, centre_and_spread
from napari_mmseg.learning.training_pixels import PixelSamples, TrainingPixels

# The outcome of a split depends on the pixels up to this far away, so a tile needs this further margin.
SPLIT_MARGIN = 4 * BORDER_WIDTH
# The stroke must be at least this many of its own standard deviations from the rest of the class.
_MIN_SEPARATION = 4.0
# The rest of the class is represented by the pixels whose distance from the stroke is above this quantile.
_REST_QUANTILE = 0.6
# The histogram is read in bins of this half-width, as a fraction of the distance between the two peaks.
_BIN_HALF_WIDTH = 0.15
# The histogram midway between the two peaks must be below this fraction of the lower peak.
_MAX_VALLEY_HEIGHT = 0.4


@dataclass(frozen=True, eq=False)
class ThresholdSplit:
    """A rule that takes those pixels of a base class whose intensities, projected on a direction, pass a threshold."""

    base_class: Annotated[int, Field(ge=0)] = field(metadata={"stored_as": "start"})
    direction: Annotated[np.ndarray, "L"]
    threshold: float

    def selects(self, intensities: np.ndarray) -> np.ndarray:
        """Return True where the (L, ...) quantised intensities pass the threshold."""
        # A table of the 256 possible values is faster than dequantising every pixel.
        tables = (self.direction[:, None] * dequantise(np.arange(256))).astype(np.float32)
        projections = np.zeros(intensities.shape[1:], np.float32)
        for table, plane in zip(tables, intensities, strict=True):
            projections += table.take(plane)
        return projections > self.threshold


class SplitFinder:
    """Finds the splits that strokes ask for. It remembers each stroke's answer, as all strokes come again each time."""

    def __init__(self, pseudo_labels: PseudoLabels) -> None:
        self._pseudo_labels = pseudo_labels
        self._known: dict[tuple[int, bytes], ThresholdSplit | None] = {}

    def find(self, pixels: TrainingPixels, class_map: np.ndarray) -> dict[ThresholdSplit, int]:
        """Return a split for each histogram peak that a stroke lies on, with the output class that was painted.

        A peak that is painted with two different classes is ignored.
        """
        splits: dict[ThresholdSplit, int] = {}
        intensities = pixels.quantised_features[self._pseudo_labels.intensity_features]
        for part in largest_disagreements(pixels, class_map):
            if len(class_map) + len(splits) == MAX_CLASSES:
                break
            painted = intensities[:, part.samples]
            earlier = [split for split in splits if split.base_class == part.base_class]
            if any(split.selects(painted).mean() > 0.5 for split in earlier):
                continue
            split = self._split_under(part.base_class, painted)
            if split is not None and not _is_contested(split, part, pixels, intensities):
                splits[split] = part.painted_class
        return splits

    def _split_under(self, base_class: int, painted: np.ndarray) -> ThresholdSplit | None:
        """Return the split that separates the (L, N) quantised intensities of a stroke from their base class."""
        statistics = self._pseudo_labels.class_statistics.get(base_class)
        if statistics is None:
            return None
        key = base_class, painted.tobytes()
        if key not in self._known:
            self._known[key] = _fit_split(base_class, painted, statistics.intensities, self._pseudo_labels.is_sharp)
        return self._known[key]


def apply_splits(
    base_labels: np.ndarray,
    is_interior: np.ndarray,
    n_base_classes: int,
    splits: tuple[ThresholdSplit, ...],
    features: QuantisedFeatures,
    couplings: tuple[float, ...],
) -> np.ndarray:
    """Return the base labels, with the pixels that split i takes labelled `n_base_classes` + 1 + i.

    A pixel in a border zone is not thresholded, but follows the interior pixels near it. Otherwise the blurred edge of
    every bright object would pass for a dim object, and the bright objects would swell.
    """
    labels, intensities = base_labels.copy(), features.values[features.intensity_indices]
    for label, split in enumerate(splits, n_base_classes + 1):
        members = base_labels == split.base_class + 1
        votes = np.where(split.selects(intensities), np.float32(1), np.float32(-1)) * (members & is_interior)
        nearby_votes = gaussian(votes, BORDER_WIDTH * np.array(couplings))
        labels[members & (np.where(is_interior, votes, nearby_votes) > 0)] = label
    return labels


def split_samples(
    samples: PixelSamples, n_base_classes: int, splits: tuple[ThresholdSplit, ...], intensity_indices: np.ndarray
) -> PixelSamples:
    """Do as `apply_splits` does, for single pixels. Their neighbours are unknown, so border zones stay unsplit."""
    labels, intensities = samples.base_labels.copy(), samples.quantised_features[intensity_indices]
    for label, split in enumerate(splits, n_base_classes + 1):
        labels[(samples.base_labels == split.base_class + 1) & samples.is_interior & split.selects(intensities)] = label
    return samples._replace(base_labels=labels)


def _fit_split(
    base_class: int, painted: np.ndarray, class_intensities: np.ndarray, is_sharp: np.ndarray
) -> ThresholdSplit | None:
    """Return a threshold midway between a stroke and the rest of its base class, or None if no valley lies there."""
    centre, spread = centre_and_spread(dequantise(painted))
    # The sharper intensities keep outlines best, so they are tried first, but only for a very clear separation.
    for is_used, min_separation in (is_sharp, 2 * _MIN_SEPARATION), (~is_sharp, _MIN_SEPARATION):
        precisions = is_used / np.square(spread)
        distances = np.square(class_intensities.T - centre) @ precisions
        rest = np.median(class_intensities[:, distances >= np.quantile(distances, _REST_QUANTILE)], axis=1)
        direction = (centre - rest) * precisions
        squared_separation = direction @ (centre - rest)
        if squared_separation < min_separation**2:
            continue
        if _has_valley((class_intensities.T - rest) @ direction / squared_separation):
            threshold = float((centre + rest) @ direction / squared_separation / 2)
            return ThresholdSplit(base_class, direction / squared_separation, threshold)
    return None


def _has_valley(positions: np.ndarray) -> bool:
    """Return whether the histogram of `positions` dips between the rest of the class, at 0, and the stroke, at 1."""
    at_rest, midway, at_stroke = (np.count_nonzero(np.abs(positions - at) < _BIN_HALF_WIDTH) for at in (0, 0.5, 1))
    # Adding 2 keeps a handful of pixels beside an empty bin from counting as a peak.
    return bool(midway + 2 < _MAX_VALLEY_HEIGHT * min(at_rest, at_stroke))


def _is_contested(split: ThresholdSplit, part: Disagreement, pixels: TrainingPixels, intensities: np.ndarray) -> bool:
    """Return whether the split would take at least half of a stroke that paints another class."""
    is_taken = (pixels.base_classes == part.base_class) & split.selects(intensities)
    return bool(pixels.fraction_per_stroke(is_taken & (pixels.classes != part.painted_class)).max() >= 0.5)
