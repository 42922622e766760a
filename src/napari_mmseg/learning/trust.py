"""How far the unaided result is trusted beside the strokes. S of its classes, K taught classes, B features.

It has a vote at every pixel, which shrinks as strokes contradict it. And a sample of its pixels, the anchors, joins
the strokes as rows to learn from, so that the classes that nobody painted are known too.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from napari_mmseg.learning.anchors import Anchors
from napari_mmseg.learning.paint import Paint

_ANCHORED = 2.0  # the weight of all the anchors beside one stroke
_ACCEPTED = 8  # agreeing strokes that a result counts for, if someone chose to paint on it
_VOTE = 2.0  # of a result that agrees with every stroke; the classifier has 1
_OUTVOTED = 0.6  # the most for a class that a stroke corrects, so that the classifier can win
_VOTE_FALL, _ANCHOR_FALL = 2, 6  # powers of the share of a class that no stroke overrules
_AGREES = 0.3  # the share of a painted class that one of the result's must hold to be its own
_ON_RIM = 0.3  # of a stroke
_CORRECTS = 0.2  # the share of a stroke that must differ from the result to be a correction, and not a slip


def tally_strokes(paint: Paint, n_starts: int, n_classes: int) -> np.ndarray:
    """(S, K): how many strokes of each class lie in each of the result's."""
    counts = np.zeros((n_starts, n_classes))
    np.add.at(counts, (paint.starts, paint.classes), paint.shares)
    return counts


def corrected_classes(paint: Paint, homes: np.ndarray) -> np.ndarray:
    """(S,): does a stroke correct this class of the result? `homes` are the (S,) classes that they stand for."""
    counts = np.zeros((len(homes), paint.n_strokes))
    np.add.at(counts, (paint.starts, paint.strokes), paint.shares * (homes[paint.starts] != paint.classes))
    return ((counts > 0) & (counts.sum(axis=0) > _CORRECTS)).any(axis=1)


def corrects_rims(paint: Paint, homes: np.ndarray) -> bool:
    """Does a stroke say that a border of the result is in the wrong place, and not that a region is missed?"""
    is_wrong = homes[paint.starts] != paint.classes
    return bool((np.bincount(paint.strokes, paint.shares * (is_wrong & ~paint.is_inner)) > _ON_RIM).any())


def match_classes(counts: np.ndarray, n_classes: int | None) -> np.ndarray:
    """For (S, K) strokes that were painted without seeing the result: the class that each of its classes stands for.

    One that nobody painted is a class of its own, numbered from K, as far as `n_classes` allows. −1 is none.
    """
    shares, n_painted = counts / counts.sum(axis=0), counts.shape[1]
    homes = np.where(shares.max(axis=1) > _AGREES, shares.argmax(axis=1), -1)
    if n_painted == 1:  # there must be something to tell it from
        homes[:] = -1
        homes[shares.argmax()] = 0 if len(shares) > 1 or n_classes == 1 else -1
    rows, columns = scipy.optimize.linear_sum_assignment(shares, maximize=True)
    is_sound = n_painted == 1 or (len(rows) == n_painted and shares[rows, columns].min() > 0.5)
    free = [row for row in np.argsort(shares.max(axis=1), kind="stable") if n_classes or homes[row] < 0]
    free = [row for row in free if homes[row] < 0 or row not in rows]
    own = free[: n_classes - n_painted] if n_classes else free * bool(is_sound)
    homes[own] = n_painted + np.arange(len(own))
    return homes


@dataclass(frozen=True, eq=False)
class Trust:
    votes: np.ndarray  # (S, K) added to the classifier's probabilities
    classes: np.ndarray  # (S,) the class that each of the result's votes for
    is_anchored: np.ndarray  # (S,)

    @classmethod
    def of(cls, paint: Paint, homes: np.ndarray, n_classes: int, is_accepted: bool) -> "Trust":
        """`homes` are the (S,) classes that those of the result stand for, or −1.

        A result that `is_accepted` stands wherever the strokes say nothing, since they go where it is wrong.
        Otherwise they are a fair test of it, and it has no anchors.
        """
        counts, is_anchored = tally_strokes(paint, len(homes), n_classes), homes >= 0
        if is_accepted:
            table, classes = np.eye(n_classes)[homes] * is_anchored[:, None], homes
            agreement = ((counts * table).sum() + _ACCEPTED) / (counts.sum() + _ACCEPTED)
            most = _OUTVOTED * agreement
        else:
            shares, is_anchored = counts / np.maximum(counts.sum(axis=0), 1e-9), np.zeros_like(is_anchored)
            n_painted = np.count_nonzero(counts.sum(axis=0))
            # How well its classes tell the painted ones apart, from 0 by chance to 1.
            agreement = max(shares.max(axis=1).sum() - 1, 0) / (n_painted - 1) if n_painted > 1 else 1.0
            table = shares + 0.02 * shares.any(axis=0)
            table /= table.sum(axis=1, keepdims=True)
            classes, most = table.argmax(axis=1), _OUTVOTED
        votes = _VOTE * agreement**2 * table.max(axis=1, keepdims=True) * table
        limits = np.where(corrected_classes(paint, classes), most, np.inf)
        votes *= np.minimum(limits / np.maximum(np.ptp(votes, axis=1), 1e-9), 1)[:, None]
        return cls(votes, classes, is_anchored)

    def weigh(self, anchors: Anchors, paint: Paint) -> tuple[np.ndarray, np.ndarray]:
        """The (N,) weights of the anchors, in strokes, and the (S, K) votes that go with them.

        A class of which the strokes overrule much is probably wrong elsewhere too, so all of it counts for less.
        """
        if not self.is_anchored.any():
            return np.zeros(len(anchors.starts)), self.votes
        is_overruled, count = anchors.are_overruled(paint, self.classes[anchors.starts]), len(self.classes)
        sizes = np.maximum(np.bincount(anchors.starts, minlength=count), 1)
        standing = np.maximum(1 - np.bincount(anchors.starts, is_overruled, count) / sizes, 0.01)
        totals = self.is_anchored * _ANCHORED * np.sqrt(max(paint.n_strokes, 1)) / count * standing**_ANCHOR_FALL
        weights = (totals / sizes)[anchors.starts] * np.where(is_overruled, 0.02, 1)
        return weights, self.votes * standing[:, None] ** _VOTE_FALL
