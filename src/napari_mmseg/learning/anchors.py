"""A sample of the unaided result's pixels, and what the strokes say about it. N anchors, B features."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.features.bank import Codes, decoded
from napari_mmseg.learning.paint import Paint
from napari_mmseg.learning.peaks import Peak, inner_pixels

_ANCHORS = 600
_SURVEYED = 2048  # pixels per class, whose levels are looked at
_NEAR = 10  # a stroke overrules an anchor if it is more like it than all but this many anchors are
_FINE = 1.5  # σ up to which a stroke holds many independent samples of a feature
_APART = 6.0  # standard deviations between two classes that levels tell apart beyond doubt
_ALIKE = 0.75  # standard deviations
_SLIP = 0.25  # of the way to the painted class; a halo has less
_MEANT = 50  # pixels of further strokes; fewer may be fragments of the first
_MOST_PARTS = 64


class _Part(NamedTuple):
    """The rows of one stroke that lie in one class of the result, which is not the stroke's."""

    rows: np.ndarray
    start: int
    painted: int
    is_attached: bool  # to a part of the stroke that lies in its own class


class _Survey(NamedTuple):
    """A larger sample of one class, away from its rim."""

    levels: np.ndarray  # (levels, pixels)
    centre: np.ndarray  # (B,)
    spread: np.ndarray  # (B,)


@dataclass(frozen=True, eq=False)
class Anchors:
    codes: np.ndarray  # (B, N)
    starts: np.ndarray  # (N,) their class in the result, from 0
    pixels: np.ndarray  # (N,) flat indices
    radii: np.ndarray  # (N,) the squared distance within which each has a few others
    deviations: np.ndarray  # (B,) of the codes over the image, at least 1
    scales: np.ndarray  # (B,) which make distances of differences in the codes
    fine: np.ndarray  # the indices of the fine features
    levels: np.ndarray  # the indices of the colour axes themselves, lightly blurred
    is_sharp: np.ndarray  # per level: is it the less blurred of its axis?
    surveyed: dict[int, _Survey]  # per class of the result
    _peaks: dict[tuple[int, bytes], Peak | None] = field(default_factory=dict)  # under the earlier strokes

    @classmethod
    def of(cls, codes: Codes, starts: np.ndarray, couplings: tuple[float, ...], seed: int) -> "Anchors":
        """As many from each class of a label image."""
        rng, values = np.random.default_rng(seed), codes.values.reshape(len(codes.values), -1)
        is_inner = inner_pixels(starts, couplings).ravel()
        fine, levels = np.flatnonzero(codes.scales <= _FINE), codes.levels
        drawn, surveyed = [], {}
        for index in range(int(starts.max())):
            if len(members := np.flatnonzero(starts == index + 1)):
                inner = members[is_inner[members]]
                drawn.append(rng.choice(members, max(_ANCHORS // int(starts.max()), 30)))
                seen = values[:, rng.choice(inner if len(inner) > len(members) / 4 else members, _SURVEYED)]
                surveyed[index] = _Survey(decoded(seen[levels]), *_centre_and_spread(decoded(seen)))
        pixels, deviations = np.concatenate(drawn), values[:, rng.choice(np.flatnonzero(starts), 4096)].std(axis=1) + 1
        chosen, scales = values[:, pixels], codes.emphases / deviations
        radii = np.partition(_squared_distances(chosen, chosen, scales), _NEAR, axis=1)[:, _NEAR]
        classes = starts.flat[pixels].astype(int) - 1
        return cls(
            chosen, classes, pixels, radii, deviations, scales, fine, levels, codes.scales[levels] < _FINE, surveyed
        )

    def sift(self, paint: Paint, homes: np.ndarray) -> tuple[Paint, np.ndarray]:
        """The paint without its slips, which are pinned and no more, and the classes that the result's now stand for.

        A slip lies where the result is beyond doubt. It either ran on from its own class, or lies on pixels that are in
        every way like the rest. A second stroke of the latter kind shows that the first was meant, and so gives the
        whole class away, unless another stroke confirms it.
        """
        is_slip, blurred = np.zeros(len(paint.classes), bool), self.levels[~self.is_sharp]
        strays = defaultdict[tuple[int, int], list[np.ndarray]](list)
        for part in self._parts(paint, homes):
            _, centre, spread = self.surveyed[part.start]
            gaps = (np.median(decoded(paint.codes[:, part.rows]), axis=1) - centre) / spread
            ways = [
                np.linalg.norm(((other.centre - centre) / spread)[blurred])
                for index, other in self.surveyed.items()
                if homes[index] == part.painted
            ]
            if ways and min(ways) > _APART and np.linalg.norm(gaps[blurred]) < _SLIP * min(ways):
                noise = 3 / np.sqrt(len(part.rows))
                is_slip[part.rows] = part.is_attached or np.abs(gaps[self.fine]).max() < _ALIKE + noise
                strays[part.start, part.painted] += [part.rows] * (not part.is_attached)
        homes = homes.copy()
        for (start, painted), parts in strays.items():
            if sum(sorted(map(len, parts))[:-1]) >= _MEANT:
                rows = np.concatenate(parts)
                if is_slip[rows].all() and not (paint.classes == homes[start]).any():
                    homes[start] = painted
                is_slip[rows] = False
        return paint.without(is_slip), homes

    def peaks(self, paint: Paint, homes: np.ndarray) -> dict[Peak, int]:
        """Those that strokes lie on, each with the class that it was painted as. One that has two is no class's."""
        peaks: dict[Peak, int] = {}
        levels, shares = paint.codes[self.levels], paint.shares
        for part in self._parts(paint, homes):
            codes = levels[:, part.rows]
            if len(homes) + len(peaks) == MAX_CLASSES or any(
                peak.start == part.start and peak.holds(codes).mean() > 0.5 for peak in peaks
            ):
                continue
            if (key := (part.start, codes.tobytes())) not in self._peaks:
                surveyed = self.surveyed[part.start].levels
                self._peaks[key] = Peak.under(part.start, *_centre_and_spread(decoded(codes)), surveyed, self.is_sharp)
            if peak := self._peaks[key]:
                is_against = (paint.starts == part.start) & (paint.classes != part.painted) & peak.holds(levels)
                if np.bincount(paint.strokes, shares * is_against).max() < 0.5:
                    peaks[peak] = part.painted
        return peaks

    def are_overruled(self, paint: Paint, classes: np.ndarray) -> np.ndarray:
        """Per anchor, given its class: is one of the pixels that are most like it painted as another?"""
        some = slice(None, None, max(len(paint.classes) // 512, 1))
        is_near = _squared_distances(self.codes, paint.codes[:, some], self.scales) < self.radii[:, None]
        return (is_near & (classes[:, None] != paint.classes[some])).any(axis=1)

    def _parts(self, paint: Paint, homes: np.ndarray) -> Iterator[_Part]:
        """The largest."""
        is_wrong, keys = homes[paint.starts] != paint.classes, paint.strokes * len(homes) + paint.starts
        at_home = np.bincount(paint.strokes, paint.shares * ~is_wrong)
        found, sizes = np.unique(keys[is_wrong], return_counts=True)
        for key in found[np.argsort(-sizes, kind="stable")[:_MOST_PARTS]].tolist():
            (stroke, start), rows = divmod(key, len(homes)), np.flatnonzero(keys == key)
            if start in self.surveyed:  # it is not one of the peaks
                yield _Part(rows, start, int(paint.classes[rows[0]]), bool(at_home[stroke] > _SLIP))


def _centre_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per row: the median, and the standard deviation by the quartiles, which is at least one code."""
    low, centre, high = np.quantile(values, [0.25, 0.5, 0.75], axis=1)
    return centre, np.maximum((high - low) / 1.35, decoded(np.array(129)) * np.hypot(1, centre))


def _squared_distances(first: np.ndarray, second: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """(N, M) between (B, N) and (B, M) codes."""
    a, b = (((codes.T - 128.0) * scales).astype(np.float32) for codes in (first, second))
    return np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T
