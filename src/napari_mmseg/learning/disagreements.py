"""Find where the strokes disagree with the base result."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from napari_mmseg.learning.training_pixels import TrainingPixels

# A stroke is a correction if more than this fraction of it disagrees. A smaller fraction is taken as imprecise paint.
_CORRECTION_FRACTION = 0.2
# A stroke corrects a border if more than this fraction of it both disagrees and lies in a border zone.
_BORDER_FRACTION = 0.3
# A stroke has overshot from its own class if more than this fraction of it agrees with the base result.
_OVERSHOOT_FRACTION = 0.25
# Only this many of the largest disagreements are examined one by one, to bound the time.
_MAX_DISAGREEMENTS = 64


class Disagreement(NamedTuple):
    """The part of one stroke that lies in one base class, which does not correspond to the painted class."""

    samples: np.ndarray  # These are indices into the `TrainingPixels`.
    base_class: int
    painted_class: int
    is_overshoot: bool  # True means that a fair part of the same stroke lies within the class that it paints.


def largest_disagreements(pixels: TrainingPixels, class_map: np.ndarray) -> Iterator[Disagreement]:
    """Yield the disagreements between the strokes and the base result, from the largest down."""
    disagrees = _disagrees(pixels, class_map)
    agreeing_fractions = pixels.fraction_per_stroke(~disagrees)
    # Each pair of a stroke and a base class gets one key.
    keys = pixels.stroke_ids * len(class_map) + pixels.base_classes
    found, sizes = np.unique(keys[disagrees], return_counts=True)
    largest = np.argsort(-sizes, kind="stable")[:_MAX_DISAGREEMENTS]
    for key in found[largest].tolist():
        stroke, base_class = divmod(key, len(class_map))
        samples = np.flatnonzero(keys == key)
        is_overshoot = bool(agreeing_fractions[stroke] > _OVERSHOOT_FRACTION)
        yield Disagreement(samples, base_class, int(pixels.classes[samples[0]]), is_overshoot)


def corrected_classes(pixels: TrainingPixels, class_map: np.ndarray) -> np.ndarray:
    """Return, for each base class, whether a stroke corrects some of its pixels."""
    fractions = np.zeros((len(class_map), pixels.n_strokes))
    disagreeing = pixels.stroke_fractions * _disagrees(pixels, class_map)
    np.add.at(fractions, (pixels.base_classes, pixels.stroke_ids), disagreeing)
    is_correction = fractions.sum(axis=0) > _CORRECTION_FRACTION
    return ((fractions > 0) & is_correction).any(axis=1)


def corrects_borders(pixels: TrainingPixels, class_map: np.ndarray) -> bool:
    """Return whether any stroke moves a border of the base result, as opposed to relabelling a whole region."""
    disagrees_at_border = _disagrees(pixels, class_map) & ~pixels.is_interior
    return bool((pixels.fraction_per_stroke(disagrees_at_border) > _BORDER_FRACTION).any())


def _disagrees(pixels: TrainingPixels, class_map: np.ndarray) -> np.ndarray:
    return class_map[pixels.base_classes] != pixels.classes
