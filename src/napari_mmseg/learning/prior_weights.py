"""Decide how much the base result counts beside the strokes.

The base result acts as a prior in two ways. At every pixel, the base class adds a vote to the classifier's
probabilities. And if the base result is trusted, its pseudo-labels are trained on. Both count for less as the strokes
contradict the base result.
"""

from dataclasses import dataclass

import numpy as np

from napari_mmseg.learning.class_matching import stroke_overlaps
from napari_mmseg.learning.disagreements import corrected_classes
from napari_mmseg.learning.pseudo_labels import PseudoLabels
from napari_mmseg.learning.training_pixels import TrainingPixels

# A base result that agrees with every stroke has this vote, while the classifier's probabilities add up to 1.
_FULL_VOTE = 2.0
# A base class that a stroke corrects favours one output class by at most this much, so that the classifier can win.
_MAX_CORRECTED_VOTE = 0.6
# A trusted base result starts with the credit of this many agreeing strokes, since users paint only its mistakes.
_CREDIT_STROKES = 8
# This amount is added to every overlap with a painted class, so that a base class without strokes votes for all alike.
_OVERLAP_SMOOTHING = 0.02
# All the pseudo-labels together weigh this many strokes, times the square root of the number of strokes.
_PSEUDO_LABEL_WEIGHT = 2.0
# A pseudo-label that a stroke contradicts keeps this fraction of its weight.
_CONTRADICTED_WEIGHT = 0.02
# A base class's reliability is the fraction of its pseudo-labels that no stroke contradicts, but at least this.
_MIN_RELIABILITY = 0.01
# A base class's votes and the weights of its pseudo-labels are multiplied by its reliability to these powers.
_VOTE_POWER, _PSEUDO_LABEL_POWER = 2, 6


@dataclass(frozen=True, eq=False)
class PriorWeights:
    """The votes of the base classes, and the classes and weights with which the pseudo-labels are trained on."""

    votes: np.ndarray  # Row s of this (S, K) table is added to the class probabilities of the pixels of base class s.
    sample_classes: np.ndarray  # Each pseudo-label stands for this output class.
    sample_weights: np.ndarray  # Each pseudo-label weighs this many typical strokes. Those of weight 0 are left out.

    @classmethod
    def estimate(
        cls,
        pixels: TrainingPixels,
        class_map: np.ndarray,
        n_classes: int,
        trusts_base: bool,
        pseudo_labels: PseudoLabels,
    ) -> "PriorWeights":
        """Weigh the base result by how well it agrees with the strokes."""
        overlaps = stroke_overlaps(pixels, len(class_map), n_classes)
        if trusts_base:
            votes = _trusted_votes(pixels, overlaps, class_map)
        else:
            votes, class_map = _tested_votes(pixels, overlaps)
        base_classes, is_mapped = pseudo_labels.base_classes, class_map >= 0
        sample_classes = class_map[base_classes]
        if not trusts_base or not is_mapped.any():
            return cls(votes, sample_classes, np.zeros(len(base_classes)))

        # A base class that the strokes contradict in many places is probably wrong elsewhere too.
        n_base_classes = len(class_map)
        is_contradicted = pseudo_labels.are_contradicted(pixels, sample_classes)
        sizes = np.maximum(np.bincount(base_classes, minlength=n_base_classes), 1)
        n_contradicted = np.bincount(base_classes, is_contradicted, n_base_classes)
        reliability = np.maximum(1 - n_contradicted / sizes, _MIN_RELIABILITY)

        weight_per_class = _PSEUDO_LABEL_WEIGHT * np.sqrt(max(pixels.n_strokes, 1)) / n_base_classes
        class_weights = np.where(is_mapped, weight_per_class * reliability**_PSEUDO_LABEL_POWER, 0)
        sample_weights = (class_weights / sizes)[base_classes] * np.where(is_contradicted, _CONTRADICTED_WEIGHT, 1)
        votes = votes * reliability[:, None] ** _VOTE_POWER

        # The sample of a large image can miss a rare class. The classifier cannot know it, and must not outvote it.
        is_unseen = is_mapped & ~np.isin(np.arange(n_base_classes), np.append(base_classes, pixels.base_classes))
        votes[is_unseen] = _FULL_VOTE * np.eye(n_classes)[class_map[is_unseen]]
        return cls(votes, sample_classes, sample_weights)


def _trusted_votes(pixels: TrainingPixels, overlaps: np.ndarray, class_map: np.ndarray) -> np.ndarray:
    """Return the votes of a trusted base result, in which each base class votes only for its own output class."""
    preferences = np.eye(overlaps.shape[1])[class_map]
    preferences[class_map < 0] = 0
    agreement = ((overlaps * preferences).sum() + _CREDIT_STROKES) / (overlaps.sum() + _CREDIT_STROKES)
    return _votes(preferences, agreement, corrected_classes(pixels, class_map), _MAX_CORRECTED_VOTE * agreement)


def _tested_votes(pixels: TrainingPixels, overlaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the votes of a base result that is not trusted, and the output class that each base class favours.

    The strokes were painted without seeing the base result, so they are a fair test of it. Each base class votes for
    the output classes in proportion to their strokes in it.
    """
    strokes_per_class = overlaps.sum(axis=0)
    fractions = overlaps / np.maximum(strokes_per_class, 1e-9)
    n_painted = np.count_nonzero(strokes_per_class)
    # The agreement is 0 if the base classes tell the painted ones apart no better than chance, and 1 if perfectly.
    agreement = max(fractions.max(axis=1).sum() - 1, 0) / (n_painted - 1) if n_painted > 1 else 1.0
    preferences = fractions + _OVERLAP_SMOOTHING * fractions.any(axis=0)
    preferences /= preferences.sum(axis=1, keepdims=True)
    favourites = preferences.argmax(axis=1)
    return _votes(preferences, agreement, corrected_classes(pixels, favourites), _MAX_CORRECTED_VOTE), favourites


def _votes(preferences: np.ndarray, agreement: float, is_corrected: np.ndarray, limit: float) -> np.ndarray:
    """Scale (S, K) preferences into votes. A base class that `is_corrected` favours no class by more than `limit`."""
    decisiveness = preferences.max(axis=1, keepdims=True)
    votes = _FULL_VOTE * agreement**2 * decisiveness * preferences
    margins = np.maximum(np.ptp(votes, axis=1), 1e-9)
    limits = np.where(is_corrected, limit, np.inf)
    return votes * np.minimum(limits / margins, 1)[:, None]
