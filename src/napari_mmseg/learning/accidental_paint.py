"""Leave accidental paint out of the training, so that one careless stroke cannot spoil a clean result.

Accidental paint still sets the labels of its own pixels. It only teaches the classifier nothing.
"""

import numpy as np

from napari_mmseg.features.quantisation import dequantise
from napari_mmseg.learning.disagreements import Disagreement, largest_disagreements
from napari_mmseg.learning.pseudo_labels import PseudoLabels
from napari_mmseg.learning.training_pixels import TrainingPixels

# Two base classes are told apart beyond doubt if their intensities are this many standard deviations apart.
_CLEAR_SEPARATION = 6.0
# Paint may be accidental only if its intensity is less than this fraction of the way to the painted class. The faint
# halo around an object stays below this fraction.
_MAX_SHIFT = 0.25
# Pixels are typical of a class if every fine feature is within this many standard deviations of the class's median.
_TYPICAL_DEVIATION = 0.75
# Further strokes confirm the first if they have this many pixels. Fewer may be fragments of the first stroke.
_CONFIRMING_PIXELS = 50


def drop_accidental_paint(
    pixels: TrainingPixels, class_map: np.ndarray, pseudo_labels: PseudoLabels
) -> tuple[TrainingPixels, np.ndarray]:
    """Return the training pixels without the accidental ones, and the updated `class_map`.

    Paint counts as accidental only where the base result is beyond doubt. There it is accidental if the stroke overshot
    from its own class, or if the stroke lies on pixels that are typical of their base class.

    A further stroke with the same disagreement, other than an overshoot, shows that the paint was deliberate, so it is
    kept. If all such strokes lie on typical pixels, their whole base class is mapped to the painted class, unless
    another stroke paints the output class that it had.
    """
    is_accidental = np.zeros(len(pixels.classes), bool)
    separate_strokes: dict[tuple[int, int], list[np.ndarray]] = {}
    for part in largest_disagreements(pixels, class_map):
        statistics = pseudo_labels.class_statistics.get(part.base_class)
        if statistics is None:  # The classes that threshold splits add have no statistics.
            continue
        medians = np.median(dequantise(pixels.quantised_features[:, part.samples]), axis=1)
        z_scores = (medians - statistics.centre) / statistics.spread
        if not _is_base_beyond_doubt(part, z_scores, class_map, pseudo_labels):
            continue
        alike = separate_strokes.setdefault((part.base_class, part.painted_class), [])
        if part.is_overshoot:
            is_accidental[part.samples] = True
        else:
            is_accidental[part.samples] = _is_typical(z_scores[pseudo_labels.fine_features], len(part.samples))
            alike.append(part.samples)

    class_map = class_map.copy()
    for (base_class, painted_class), parts in separate_strokes.items():
        sizes = sorted(len(samples) for samples in parts)
        if sum(sizes[:-1]) >= _CONFIRMING_PIXELS:
            samples = np.concatenate(parts)
            is_old_class_painted = (pixels.classes == class_map[base_class]).any()
            if is_accidental[samples].all() and not is_old_class_painted:
                class_map[base_class] = painted_class
            is_accidental[samples] = False
    return pixels.without(is_accidental), class_map


def _is_base_beyond_doubt(
    part: Disagreement, z_scores: np.ndarray, class_map: np.ndarray, pseudo_labels: PseudoLabels
) -> bool:
    """Return whether intensity alone shows that some painted pixels are in their base class and not the painted one.

    `z_scores` has the pixels' median of each feature, in standard deviations from the centre of their base class.
    """
    own = pseudo_labels.class_statistics[part.base_class]
    blurred = pseudo_labels.intensity_features[~pseudo_labels.is_sharp]
    separations = [
        np.linalg.norm(((other.centre - own.centre) / own.spread)[blurred])
        for base_class, other in pseudo_labels.class_statistics.items()
        if class_map[base_class] == part.painted_class
    ]
    if not separations:
        return False
    nearest = min(separations)
    return bool(nearest > _CLEAR_SEPARATION and np.linalg.norm(z_scores[blurred]) < _MAX_SHIFT * nearest)


def _is_typical(z_scores: np.ndarray, n_pixels: int) -> bool:
    """Return whether no feature's median stands out, allowing three standard errors for the few pixels painted."""
    return bool(np.abs(z_scores).max() < _TYPICAL_DEVIATION + 3 / np.sqrt(n_pixels))
