"""Match the base classes to the classes of strokes that were painted without seeing the base result."""

import numpy as np
import scipy

from napari_mmseg.learning.training_pixels import TrainingPixels

# A base class corresponds to a painted class only if it holds more than this fraction of that class's strokes.
_MIN_OVERLAP = 0.3


def stroke_overlaps(pixels: TrainingPixels, n_base_classes: int, n_classes: int) -> np.ndarray:
    """Return an (S, K) table of how many strokes of each output class lie in each base class.

    A stroke that crosses several base classes is shared among them by area.
    """
    overlaps = np.zeros((n_base_classes, n_classes))
    np.add.at(overlaps, (pixels.base_classes, pixels.classes), pixels.stroke_fractions)
    return overlaps


def match_classes(overlaps: np.ndarray, n_classes: int | None) -> np.ndarray:
    """Return the `class_map` for a table from `stroke_overlaps`, given the setting `n_classes`.

    Base classes that nobody painted can become further output classes, which are numbered after the painted ones.
    """
    fractions = overlaps / overlaps.sum(axis=0)
    n_base_classes, n_painted = overlaps.shape
    if n_painted > 1:
        class_map = np.where(fractions.max(axis=1) > _MIN_OVERLAP, fractions.argmax(axis=1), -1)
    else:
        # A single painted class needs another class to be told from, so it may not take every base class.
        class_map = np.full(n_base_classes, -1)
        if n_base_classes > 1 or n_classes == 1:
            class_map[fractions.argmax()] = 0
    kept = _unpainted_classes_to_keep(fractions, class_map, n_classes)
    class_map[kept] = n_painted + np.arange(len(kept))
    return class_map


def _unpainted_classes_to_keep(fractions: np.ndarray, class_map: np.ndarray, n_classes: int | None) -> list[int]:
    """Return the base classes that become output classes of their own, starting with the least painted."""
    n_painted = fractions.shape[1]
    least_painted_first = np.argsort(fractions.max(axis=1), kind="stable")
    paired, partners = scipy.optimize.linear_sum_assignment(fractions, maximize=True)
    if n_classes:
        # To reach the given count, a base class is also taken from a painted class that has a better partner.
        spare = [index for index in least_painted_first if class_map[index] < 0 or index not in paired]
        return spare[: n_classes - n_painted]
    # Without a count, unpainted classes are believed only if each painted class lies mostly in a base class of its own.
    strokes_agree = len(paired) == n_painted and fractions[paired, partners].min() > 0.5
    if n_painted == 1 or strokes_agree:
        return [index for index in least_painted_first if class_map[index] < 0]
    return []
