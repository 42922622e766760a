"""Specks, fibres and drawn marks: sites that would take over a fit, since they hold much of some feature's variance.

A few cells on a dark ground stand out just as they do. But a flaw is small beside what else the image shows.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.corrections.artefacts import grown, is_drawing

_POINTS = 8192
_MUCH = 0.03  # of the variance
_FAR_HIGHER = 2.5
_SMALL = 1 / 20  # its core, beside the edges elsewhere
_SPECKS, _FIBRES, _MARKS = 0.01, 0.05, 0.3  # the most of the sites that each can cover
_LEAST_MARK = 8  # sites
_SOFT = 4  # steps to each sharp one, that lettering can give a mark
_BLUR_STEPS, _EDGE = 10, 0.5  # σ = 2, and the least slope of an edge after it, in deviations of the noise
_ROUNDING = 1e-3  # features have a total variance of 1


class Flaw(NamedTuple):
    sites: np.ndarray  # a flat mask
    extent: np.ndarray  # the same, with the sites that it spoils
    is_sure: bool  # or else it may be the specimen, since few edges show elsewhere


def find_flaws(grid: Grid, features: np.ndarray, floors: np.ndarray) -> list[Flaw]:
    """The marks, or else the specks, at the ends of (F, sites) features, whose noise is at least the (F,) `floors`."""
    sites = grid.subsample(grid.inside, _POINTS)
    heights = (features - np.median(features[:, sites], axis=1, keepdims=True)) * grid.inside
    ends = [signed for plane in heights for signed in (plane, -plane)]
    is_small = partial(_is_small, grid, heights, floors)
    if not is_drawing(grid, features):
        tops = ((end, *_mark(grid, end)) for end in ends)
        marks = [top for end, top, is_ruled in tops if _matters(end, top) and (is_ruled or is_small(end, top))]
        if marks:
            return [Flaw(top, _around(grid, top), True) for top in marks]
    flaws = []
    for end in ends:
        for share in _SPECKS, _FIBRES:
            if _matters(end, found := _specks(grid, end, float(np.quantile(end[sites], 1 - share)) + _ROUNDING)):
                is_sure = is_small(end, found)
                flaws += [Flaw(found, found, is_sure)] * (is_sure or share == _SPECKS)
                break
    return flaws


def _matters(heights: np.ndarray, found: np.ndarray) -> bool:
    return bool(found.any() and np.square(heights[found]).sum() > _MUCH * np.square(heights).sum(dtype=float))


def _mark(grid: Grid, heights: np.ndarray) -> tuple[np.ndarray, bool]:
    """The pieces of the highest value that have no flanks, and whether most are ruled, as a bar or a box is."""
    peak = heights.max()
    top = heights > peak - _ROUNDING
    if not _LEAST_MARK <= np.count_nonzero(top) <= _MARKS * grid.n_sites:
        return np.zeros_like(top), False
    pieces, is_low = _pieces(grid, top), heights < peak / _FAR_HIGHER
    sizes = np.bincount(pieces)
    soft, sharp, longest = np.zeros((3, len(sizes)))  # steps across each piece's border, and sharp ones in one line
    for axis, linked, stride in zip(grid.axes, grid.links, grid.strides, strict=True):
        ends = np.flatnonzero((top[:-stride] != top[stride:]) & (linked[:-stride] > 0))
        owners, is_sharp = pieces[ends] + pieces[ends + stride], is_low[ends] | is_low[ends + stride]
        np.add.at(soft, owners, ~is_sharp)
        np.add.at(sharp, owners, is_sharp)
        lines, counts = np.unique(
            (owners * np.int64(grid.shape[axis]) + grid.unravel(ends)[axis])[is_sharp], return_counts=True
        )
        np.maximum.at(longest, lines // grid.shape[axis], counts)
    is_flush = (soft <= _SOFT * sharp) & (sharp > 0)
    is_ruled = is_flush & (longest >= np.maximum(sizes ** (1 - 1 / max(len(grid.axes), 1)), _LEAST_MARK))
    is_within = soft + sharp == 0  # it fills a tile of the sample
    found = top & (is_flush | is_within)[pieces] & (sizes[is_flush].sum() >= _LEAST_MARK)
    return found, 2 * sizes[is_ruled].sum() > sizes[is_flush].sum()


def _specks(grid: Grid, heights: np.ndarray, usual: float) -> np.ndarray:
    """The pieces above the usual height that are far higher than all the others."""
    if heights.max() <= _FAR_HIGHER * usual:
        return np.zeros(len(heights), bool)
    pieces = _pieces(grid, heights > usual)
    sites, peaks = np.flatnonzero(pieces), np.full(pieces.max() + 1, usual)
    np.maximum.at(peaks, pieces[sites], heights[sites])
    falling = np.sort(peaks)[::-1]
    gaps = np.flatnonzero(falling[:-1] > _FAR_HIGHER * falling[1:])
    return (peaks >= (falling[gaps[0]] if len(gaps) else np.inf))[pieces]


def _is_small(grid: Grid, features: np.ndarray, floors: np.ndarray, heights: np.ndarray, suspect: np.ndarray) -> bool:
    """Is its core, beside the sites away from it where some feature is too steep for its noise or for a glow?"""
    steps = np.sort(np.abs(grid.differences(features, _POINTS)), axis=1)
    variances = np.square(steps[:, : steps.shape[1] * 9 // 10]).sum(axis=1) / max(steps.shape[1], 1)  # less the edges
    is_away = (~_around(grid, suspect)).view(np.uint8)
    away = grid.with_links(grid.within(is_away).links * is_away)
    blurred, squares = diffuse(away, features, _BLUR_STEPS), np.zeros_like(features)
    for linked, stride in zip(away.links, away.strides, strict=True):
        squares[:, :-stride] += np.square(blurred[:, stride:] - blurred[:, :-stride]) * linked[:-stride]
    limits = _EDGE**2 * np.maximum(variances, np.square(floors)) + _ROUNDING**4
    core = np.count_nonzero(heights[suspect] > heights.max() / _FAR_HIGHER)
    return bool(core < _SMALL * np.count_nonzero((squares > limits[:, None]).any(axis=0)))


def _around(grid: Grid, marked: np.ndarray) -> np.ndarray:
    return grid.flat(grown(grid.shaped(marked), grid.axes)[None], bool)[0]


def _pieces(grid: Grid, marked: np.ndarray) -> np.ndarray:
    """Flat numbers from 1 for the connected pieces of a flat mask."""
    pieces, shaped = np.zeros(len(marked), np.int32), grid.shaped(marked)
    structure = np.zeros((3,) * shaped.ndim, bool)
    structure[*(slice(None) if axis in grid.axes else 1 for axis in range(shaped.ndim))] = True
    grid.shaped(pieces)[...] = scipy.ndimage.label(shaped, structure)[0]
    return pieces
