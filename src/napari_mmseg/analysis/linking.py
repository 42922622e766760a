"""Link the objects of a time-lapse from their centres and diameters.

Each frame takes three kinds of linear assignment (Jaqaman et al. 2008), which laptrack solves: the objects of the last
frame go on, tracks that were lost lately are taken up again, and the objects that are left over are tried as the second
daughters of a division. laptrack's own second stage is not used. It takes a new object's nearest neighbour for its
mother, though the mother lay midway between the daughters, and its time grows with the square of the number of tracks.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from napari_mmseg.core.state import Progress, Steps

MOST_MISSED_FRAMES = 2
_TILE = 300  # laptrack compares all pairs, so it gets at most this many objects at a time.
_REACH_IN_DIAMETERS, _REACH_IN_STEPS = 1.5, 5
_DRIFT_SAMPLE, _DRIFT_NEIGHBOURS, _FEWEST_FOR_DRIFT = 200, 8, 6
# A second daughter may lie this many of its mother's diameters from where it is expected, besides the usual motion.
_SISTER_SLACK = 1.25
_SISTER_RATIO = 1.6  # of the daughters' diameters, at most
_SHRUNK = 0.92  # of the mother's diameter
_USUAL_STEPS = 2  # A random walk stays within this many median steps 94% of the time.


class Links(NamedTuple):
    """For each object, its track and that track's parent. Tracks count from 1, and 0 is no parent."""

    tracks: np.ndarray
    parents: np.ndarray


def linking(frames: np.ndarray, centres: np.ndarray, diameters: np.ndarray, max_step: float | None) -> Steps[Links]:
    """`centres` has a row per object. A division ends the mother's track, and starts one for each daughter."""
    order = np.lexsort((*centres.T[::-1], frames))  # The tracks must not depend on how the objects are numbered.
    starts = np.searchsorted(frames[order], np.arange(frames.max(initial=-1) + 2))
    by_frame = np.split(order, starts[1:-1])
    linker = _Linker(centres.astype(float), diameters.astype(float), max_step)
    for frame in range(1, len(by_frame)):
        yield Progress("tracking", frame / len(by_frame))
        earlier = by_frame[max(frame - 1 - MOST_MISSED_FRAMES, 0) : frame - 1]
        linker.link(by_frame[frame - 1], by_frame[frame], earlier[::-1])
    tracks, parents, count = np.zeros(len(frames), np.int64), np.zeros(len(frames), np.int64), 0
    for rows in by_frame:
        before = linker.previous[rows]
        is_linked = before >= 0
        goes_on = is_linked & (linker.n_next[before] == 1)
        tracks[rows] = np.where(goes_on, tracks[before], count + np.cumsum(~goes_on))
        parents[rows] = np.where(goes_on, parents[before], tracks[before] * is_linked)
        count += int(np.count_nonzero(~goes_on))
    return Links(tracks, parents)


class _Linker:
    """Objects are named by their rows."""

    def __init__(self, centres: np.ndarray, diameters: np.ndarray, max_step: float | None) -> None:
        self.centres, self.diameters, self.max_step = centres, diameters, max_step
        self.previous, self.n_next = np.full(len(centres), -1), np.zeros(len(centres), int)
        self._velocities = np.zeros_like(centres)
        self._drift = np.zeros(
            centres.shape[1]
        )  # of the whole field since the first frame; `centres` are kept without it
        self._products = np.zeros(2)  # the sums of the regression of each step on the step before

    def link(self, last: np.ndarray, now: np.ndarray, earlier: list[np.ndarray]) -> None:
        """Link the objects of a frame to those of the last frame, and to those of the frames before, latest first."""
        if not len(now):
            return
        size = float(np.median(self.diameters[now]))
        persistence = np.clip(self._products[0] / max(self._products[1], 1e-300), 0, 1)
        expected = self._ahead(last, persistence)
        self._drift += _drift(expected, self.centres[now] - self._drift, size)
        self.centres[now] -= self._drift
        step = _median_distance(expected, self.centres[now])
        reach = self.max_step or max(_REACH_IN_DIAMETERS * size, _REACH_IN_STEPS * step)
        sources, targets = self._pairs(last, expected, now, reach)
        self._connect(sources, targets)
        for missed, rows in enumerate(earlier, 1):
            lost = rows[self.n_next[rows] == 0]
            ahead = self._ahead(lost, persistence * (missed + 1))
            self._connect(*self._pairs(lost, ahead, now, self.max_step or max(size, _REACH_IN_STEPS * step)))
        divide = partial(self._divide, now, persistence, _SISTER_SLACK * size + _REACH_IN_STEPS * step / 2)
        divide(sources, targets, 0)
        # Daughters part faster than cells move, so a mother may have found neither within reach.
        ended = last[self.n_next[last] == 0]
        divide(*self._pairs(ended, self._ahead(ended, persistence), now, 2 * reach), 0)
        # The weakest evidence comes last, so that it takes no daughter from a clearer division.
        is_single = self.n_next[sources] == 1
        divide(sources[is_single], targets[is_single], _USUAL_STEPS * step)
        sources, targets = (rows[self.n_next[sources] == 1] for rows in (sources, targets))
        self._velocities[targets] = self.centres[targets] - self.centres[sources]
        self._products += [np.vdot(self._velocities[rows], self._velocities[sources]) for rows in (targets, sources)]

    def _ahead(self, rows: np.ndarray, n_steps: float) -> np.ndarray:
        return self.centres[rows] + n_steps * self._velocities[rows]

    def _pairs(
        self, sources: np.ndarray, expected: np.ndarray, now: np.ndarray, reach: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Pair sources that are expected at these places with objects that have no link yet."""
        free = now[self.previous[now] < 0]
        first, second = assigned(np.column_stack([expected, self.diameters[sources]]), self._features(free), reach)
        return sources[first], free[second]

    def _divide(
        self, now: np.ndarray, persistence: float, reach: float, mothers: np.ndarray, firsts: np.ndarray, leeway: float
    ) -> None:
        """Look for a second daughter opposite each first one and of its size, and link the pairs that are found.

        An object has not divided, whatever has appeared beside it, unless it has shrunk or made way. It has made way
        if the pair's middle lies much nearer to where it was expected than it does itself, or within `leeway`.
        """
        free, expected = np.setdiff1d(now[self.previous[now] < 0], firsts), self._ahead(mothers, persistence)
        opposite = 2 * expected - self.centres[firsts]
        tried, found = assigned(np.column_stack([opposite, self.diameters[firsts]]), self._features(free), reach)
        mothers, firsts, seconds = mothers[tried], firsts[tried], free[found]
        middles = (self.centres[firsts] + self.centres[seconds]) / 2
        as_pair, alone = (np.linalg.norm(at - expected[tried], axis=1) for at in (middles, self.centres[firsts]))
        is_alike = np.abs(np.log(self.diameters[seconds] / self.diameters[firsts])) < np.log(_SISTER_RATIO)
        has_shrunk = self.diameters[firsts] < _SHRUNK * self.diameters[mothers]
        is_division = is_alike & (has_shrunk | (as_pair < np.maximum(alone / 2, leeway)))
        self.previous[firsts[is_division]] = self.previous[seconds[is_division]] = mothers[is_division]
        self.n_next[mothers[is_division]] = 2

    def _features(self, rows: np.ndarray) -> np.ndarray:
        """A change of diameter costs as much as a move of the same length."""
        return np.column_stack([self.centres[rows], self.diameters[rows]])

    def _connect(self, sources: np.ndarray, targets: np.ndarray) -> None:
        self.previous[targets] = sources
        self.n_next[sources] += 1


def assigned(first: np.ndarray, second: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the pairs with the least sum of squared distances. No pair is further apart than `reach`."""
    if not (len(first) and len(second)):
        return np.zeros(0, int), np.zeros(0, int)
    from laptrack import LapTrack  # It takes seconds to import.

    # laptrack adds a fixed small number to each cost, so the costs are given in units of the reach.
    first, second = first / reach, second / reach
    tracker = LapTrack(cutoff=1, track_start_cost=0.5, track_end_cost=0.5, gap_closing_cutoff=False)
    wanted = np.flatnonzero(scipy.spatial.KDTree(second).query(first, distance_upper_bound=1)[0] < 1)
    # laptrack also charges each link the lowest cost among all pairs. A pair of equal points far away makes that 0.
    far = np.minimum(first.min(axis=0), second.min(axis=0)) - 2
    sources: dict[int, int] = {}
    for core, rows, columns in _tiles(first, second, wanted, wanted, np.arange(len(second))):
        own, points = set(core.tolist()), [np.vstack([each, far]) for each in (first[rows], second[columns])]
        for (_, row), (_, column) in tracker.predict(points).edges:
            if row < len(rows) and rows[row] in own:
                sources.setdefault(columns[column], rows[row])
    return np.array(list(sources.values()), int), np.array(list(sources), int)


def _tiles(
    first: np.ndarray, second: np.ndarray, core: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield small groups of the first points, each with the points of both sets that may compete for its partners."""
    if not len(core):
        return
    low, high = first[core].min(axis=0), first[core].max(axis=0)
    rows = rows[((first[rows] > low - 2) & (first[rows] < high + 2)).all(axis=1)]
    columns = columns[((second[columns] > low - 2) & (second[columns] < high + 2)).all(axis=1)]
    if len(core) <= _TILE or (high - low).max() < 4:
        yield core, rows, columns
        return
    for half in np.array_split(core[np.argsort(first[core, np.argmax(high - low)], kind="stable")], 2):
        yield from _tiles(first, second, half, rows, columns)


def _drift(before: np.ndarray, after: np.ndarray, size: float) -> np.ndarray | float:
    """Return the shift that most of the objects share, as when the stage has moved, or 0 if there is none."""
    if min(len(before), len(after)) < _FEWEST_FOR_DRIFT:
        return 0
    sample = before[:: len(before) // _DRIFT_SAMPLE + 1]
    nearest = scipy.spatial.KDTree(after).query(sample, min(_DRIFT_NEIGHBOURS, len(after)))[1]
    shifts = (after[nearest] - sample[:, None]).reshape(-1, after.shape[1])
    tree = scipy.spatial.KDTree(shifts)
    votes = tree.query_ball_point(shifts, size / 2, return_length=True)
    # On a regular grid, a shift by one spacing gets as many votes as none.
    if votes.max() < max(len(sample) / 2, 1.25 * len(tree.query_ball_point(np.zeros(after.shape[1]), size / 2))):
        return 0
    return np.median(shifts[tree.query_ball_point(shifts[votes.argmax()], size / 2)], axis=0)


def _median_distance(before: np.ndarray, after: np.ndarray) -> float:
    """Return the typical distance from an object to its nearest in the other frame, seen from the frame with fewer."""
    fewer, more = sorted((before, after), key=len)
    return float(np.median(scipy.spatial.KDTree(more).query(fewer)[0])) if len(fewer) else 0.0
