"""Greedy merging: the border that is least likely to be real goes first, and its neighbours are judged again."""

from typing import NamedTuple

import numpy as np

from napari_mmseg.kernels.compiled import exact_kernel

# The log-odds that a border is real are the sum of these weights times the logarithms of their cues.
# benchmarks/photo_weights.py fits them, and docs/photographs.md says on what.
WEIGHTS = {
    "colour step": 0.86,
    "colour surprise": 0.66,
    "colour beside the border": 0.60,
    "texture beside the border": 0.58,
    "colour of the regions": 0.33,
    "texture of the regions": 0.62,
    "border length": -0.26,
    "area": 0.50,
    "constant": -0.22,
}
_LEAST_CONTRAST, _LEAST_DISTANCE = 0.05, 0.01  # keep one cue at zero from outvoting all the others
_UNIT_AREA = 1500.0  # a hundredth of the canvas


class RegionGraph(NamedTuple):
    ends: np.ndarray  # (borders, 2) regions
    lengths: np.ndarray  # (borders,) 0 once a border is gone
    contrasts: np.ndarray  # (borders, 4) the first four cues, as means along the border
    areas: np.ndarray  # (regions,)
    histograms: np.ndarray  # (regions, 2, words) the square roots of the shares of each colour and texture


def merge_all(graph: RegionGraph) -> tuple[np.ndarray, np.ndarray]:
    """Merge a connected graph, in place, down to one region. Return the merged pairs and their rising log-odds."""
    merges, odds = merge_weakest(graph, np.array(list(WEIGHTS.values())), len(graph.areas) - 1)
    return merges, np.maximum.accumulate(odds)


@exact_kernel
def merge_weakest(graph: RegionGraph, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Make `count` merges in place, and return the pairs and their log-odds. The first of a pair absorbs the second."""
    ends, lengths = graph.ends, graph.lengths
    odds, cues = np.full(len(ends), np.inf), np.empty(len(weights))
    for border in range(len(ends)):
        if lengths[border] > 0:
            odds[border] = (describe(graph, border, cues) * weights).sum()
    merges, merged_at = np.empty((count, 2), np.int64), np.empty(count)
    border_to = np.full(len(graph.areas), -1)
    for step in range(count):
        weakest = odds.argmin()
        kept, joined = ends[weakest]
        merges[step], merged_at[step] = ends[weakest], odds[weakest]
        lengths[weakest], odds[weakest] = 0, np.inf
        _pool_regions(graph, kept, joined)
        neighbours = []
        for border in range(len(ends)):
            first, second = ends[border, 0], ends[border, 1]
            holds_first = first in (kept, joined)
            if not (holds_first or second in (kept, joined)) or lengths[border] == 0:
                continue
            neighbour = second if holds_first else first
            if border_to[neighbour] < 0:
                border_to[neighbour], ends[border, 0], ends[border, 1] = border, kept, neighbour
                neighbours.append(neighbour)
            else:
                _pool_borders(graph, border_to[neighbour], border)
                odds[border] = np.inf
        for neighbour in neighbours:
            odds[border_to[neighbour]] = (describe(graph, border_to[neighbour], cues) * weights).sum()
            border_to[neighbour] = -1
    return merges, merged_at


@exact_kernel
def describe(graph: RegionGraph, border: int, cues: np.ndarray) -> np.ndarray:
    """Fill `cues` with one border's log measurements, in the order of WEIGHTS, and return it."""
    first, second = graph.ends[border]
    for kind in range(4):
        cues[kind] = np.log(graph.contrasts[border, kind] + _LEAST_CONTRAST)
    for kind in range(2):
        overlap = 0.0
        for word in range(graph.histograms.shape[2]):
            overlap += graph.histograms[first, kind, word] * graph.histograms[second, kind, word]
        cues[4 + kind] = np.log(1 - overlap + _LEAST_DISTANCE)  # the squared Hellinger distance
    one, other = graph.areas[first], graph.areas[second]
    cues[6] = np.log(graph.lengths[border] / np.sqrt(min(one, other)))
    cues[7] = np.log(one * other / (one + other) / _UNIT_AREA)
    cues[8] = 1
    return cues


@exact_kernel
def _pool_regions(graph: RegionGraph, kept: int, joined: int) -> None:
    share = graph.areas[joined] / (graph.areas[kept] + graph.areas[joined])
    graph.histograms[kept] = np.sqrt((1 - share) * graph.histograms[kept] ** 2 + share * graph.histograms[joined] ** 2)
    graph.areas[kept] += graph.areas[joined]


@exact_kernel
def _pool_borders(graph: RegionGraph, kept: int, joined: int) -> None:
    share = graph.lengths[joined] / (graph.lengths[kept] + graph.lengths[joined])
    for kind in range(graph.contrasts.shape[1]):
        graph.contrasts[kept, kind] += share * (graph.contrasts[joined, kind] - graph.contrasts[kept, kind])
    graph.lengths[kept] += graph.lengths[joined]
    graph.lengths[joined] = 0
