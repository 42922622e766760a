"""Prompt SAM at many points of an image, and collect the masks that it offers.

A prompt costs a pass of the decoder, which normally attends to the whole embedding. Here it gets only a window a few
objects wide, which is up to 25 times cheaper. A prompt whose object overflows its window is repeated in a wider one.
"""

import math
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np
import scipy

from napari_mmseg.outlining import sam

# SAM sees a typical object at least this many pixels wide, even if the image then needs several tiles.
_LEAST_DIAMETER = 24
# At this zoom a mask has one logit for each pixel of the image, so a greater zoom would add no detail.
_MAX_ZOOM = sam.CELL
# Neighbouring tiles share at least this part of their side, so that an object lies wholly within one of them.
_OVERLAP = 0.2
# The first window is this many typical diameters wide and at least this many tokens. The second is this much wider.
_WINDOW_DIAMETERS, _LEAST_WINDOW, _WIDENING = 4, 12, 3
# A tile repeats at most this many prompts in the wider window, since each costs as much as nine others.
_MAX_REPEATS = 60
# The windows of one batch hold about this many tokens.
_BATCH_TOKENS = 2500
# A mask with a lower score than this is not worth the time that it takes to cut out.
_LEAST_SCORE = 0.4
# A mask whose score and stability both exceed this is trusted, and the optional prompts inside it are skipped.
_TRUSTED = 0.8
# A mask of more than this many typical areas may be a clump, so it needs this higher score to be trusted.
_CLUMP_AREAS, _TRUSTED_CLUMP = 3, 0.9


class Candidate(NamedTuple):
    """One connected mask that SAM offered."""

    region: tuple[slice, slice]  # a box around the mask, in the image's pixels
    mask: np.ndarray  # the mask within that box
    score: float  # SAM's estimate of the mask's intersection over union
    stability: float  # the ratio of the mask's areas at the logits 1 and −1, which is near 1 where its edge is sharp


def zoom_for(shape: tuple[int, ...], diameter: float) -> float:
    """Return the factor by which an image is enlarged for SAM, given its objects' typical diameter in pixels."""
    return min(_MAX_ZOOM, max(sam.SIDE / max(shape), _LEAST_DIAMETER / diameter))


def find_candidates(picture: np.ndarray, seeds: np.ndarray, optional: np.ndarray, diameter: float) -> list[Candidate]:
    """Return the masks that SAM offers at some points. Many of them overlap.

    Parameters
    ----------
    picture : (3, Y, X) array
        The image, between 0 and 1.
    seeds : (N, 2) array of int
        Pixels that are all prompted.
    optional : (M, 2) array of int
        Pixels that are prompted afterwards and in this order, unless a trusted mask covers them by then.
    diameter : float
        The objects' typical diameter in pixels.
    """
    zoom = zoom_for(picture.shape[1:], diameter)
    points = np.vstack([seeds, optional])
    is_seed = np.arange(len(points)) < len(seeds)
    rows, columns = (_spans(size, round(sam.SIDE / zoom)) for size in picture.shape[1:])
    # A point belongs to the tile whose centre is nearest.
    homes = [
        np.abs(along[:, None] - [(span.start + span.stop) / 2 for span in spans]).argmin(axis=1)
        for along, spans in zip(points.T, (rows, columns), strict=True)
    ]
    candidates: list[Candidate] = []
    for row, column in product(range(len(rows)), range(len(columns))):
        if (here := (homes[0] == row) & (homes[1] == column)).any():
            tile = _Tile(picture, (rows[row], columns[column]), zoom, diameter)
            candidates += tile.candidates(points[here] - tile.origin, is_seed[here])
    return candidates


def _spans(size: int, side: int) -> list[slice]:
    """Cover an axis evenly with the fewest overlapping spans that are at most `side` long."""
    count = max(1, math.ceil((size - _OVERLAP * side) / ((1 - _OVERLAP) * side) - 1e-9))
    length = math.ceil((size + (count - 1) * _OVERLAP * side) / count)
    return [slice(start, start + length) for start in np.linspace(0, size - length, count).round().astype(int).tolist()]


class _Tile:
    """A part of the image with its embedding. Points are in the tile's own pixels."""

    def __init__(self, picture: np.ndarray, region: tuple[slice, slice], zoom: float, diameter: float) -> None:
        part = picture[:, *region]
        self.origin, self.shape = np.array([span.start for span in region]), np.array(part.shape[1:])
        self.is_open_before, self.is_open_after = self.origin > 0, self.origin + self.shape < picture.shape[1:]
        height, width = np.clip(np.round(self.shape * zoom / 32).astype(int) * 32, 32, sam.SIDE).tolist()
        self.embedding = sam.Embedding(part, (height, width))
        self.n_tokens = np.array([height, width]) // sam.TOKEN
        self.cells_per_pixel = np.array([height, width]) / sam.CELL / self.shape
        self.window = max(_LEAST_WINDOW, int(_WINDOW_DIAMETERS * diameter * zoom / sam.TOKEN))
        self.typical_area = np.pi * diameter**2 / 4
        self.covered = np.zeros(part.shape[1:], bool)

    def candidates(self, points: np.ndarray, is_seed: np.ndarray) -> list[Candidate]:
        # The points are filtered lazily, so that each batch profits from the masks of those before it.
        due = (point for point, seed in zip(points, is_seed, strict=True) if seed or not self.covered[*point])
        found, overflowing = self._prompt(due, self.window)
        due = (point for point in overflowing if not self.covered[*point])
        return found + self._prompt(islice(due, _MAX_REPEATS), _WIDENING * self.window)[0]

    def _prompt(self, points: Iterator[np.ndarray], side: int) -> tuple[list[Candidate], list[np.ndarray]]:
        """Return the candidates in windows of `side` tokens, and the points whose best mask overflowed its window."""
        window = np.minimum(side, self.n_tokens)
        found, overflowing = [], []
        while batch := list(islice(points, max(1, _BATCH_TOKENS // window.prod()))):
            positions = (np.array(batch) + 0.5) * self.cells_per_pixel * sam.CELL
            corners = np.clip(np.round(positions / sam.TOKEN - window / 2).astype(int), 0, self.n_tokens - window)
            masks = self.embedding.decode(positions[:, None], np.array([sam.INSIDE]), corners, tuple(window))
            for point, corner, logits, scores in zip(batch, corners, masks.logits, masks.scores, strict=True):
                offers, overflows = self._offers(point, corner, logits, scores)
                found += offers
                if overflows:
                    overflowing.append(point)
        return found, overflowing

    def _offers(
        self, point: np.ndarray, corner: np.ndarray, logits: np.ndarray, scores: np.ndarray
    ) -> tuple[list[Candidate], bool]:
        """Return one prompt's candidates, and whether the best of the masks at its point overflows the window."""
        first_cell = corner * (sam.TOKEN // sam.CELL)
        cell = ((point + 0.5) * self.cells_per_pixel).astype(int) - first_cell
        # A mask may end at the image's own border. At any other side of the window, it has been cut off.
        is_open_before = self.is_open_before | (corner > 0)
        is_open_after = self.is_open_after | (
            corner + np.array(logits.shape[1:]) * sam.CELL // sam.TOKEN < self.n_tokens
        )
        usable = [k for k in np.argsort(-scores) if scores[k] >= _LEAST_SCORE and logits[k][*cell] > 0]
        offers, overflows = [], False
        for k in usable:
            pieces = scipy.ndimage.label(logits[k] > 0)[0]
            piece = pieces == pieces[*cell]
            low, high = np.array([np.flatnonzero(piece.any(axis=axis))[[0, -1]] for axis in (1, 0)]).T
            if (is_open_before & (low == 0)).any() or (is_open_after & (high + 1 == piece.shape)).any():
                overflows |= k == usable[0]
                continue
            low, high = np.maximum(low - 2, 0), high + 3
            box = np.s_[low[0] : high[0], low[1] : high[1]]
            offers.append(self._candidate(logits[k][box], piece[box], first_cell + low, float(scores[k])))
            if scores[k] == scores.max():
                self._cover_if_trusted(offers[-1])
        return offers, overflows

    def _candidate(self, logits: np.ndarray, piece: np.ndarray, first_cell: np.ndarray, score: float) -> Candidate:
        """Interpolate one piece of a mask to the image's pixels."""
        near = scipy.ndimage.maximum_filter(piece, 3)
        stability = np.count_nonzero(logits[piece] > 1) / np.count_nonzero(logits[near] > -1)
        values = np.where(piece, logits, -np.abs(logits))
        region = []
        for axis, (first, scale) in enumerate(zip(first_cell, self.cells_per_pixel, strict=True)):
            count = values.shape[axis]
            pixels = np.arange(int(first / scale), min(math.ceil((first + count) / scale), self.shape[axis]))
            places = np.clip((pixels + 0.5) * scale - 0.5 - first, 0, count - 1)
            lower = places.astype(int)
            fractions = np.expand_dims((places - lower).astype(np.float32), 1 - axis)
            upper = np.minimum(lower + 1, count - 1)
            values = values.take(lower, axis) * (1 - fractions) + values.take(upper, axis) * fractions
            region.append(slice(self.origin[axis] + pixels[0], self.origin[axis] + pixels[-1] + 1))
        return Candidate((region[0], region[1]), values > 0, score, stability)

    def _cover_if_trusted(self, candidate: Candidate) -> None:
        is_large = np.count_nonzero(candidate.mask) > _CLUMP_AREAS * self.typical_area
        if candidate.stability > _TRUSTED and candidate.score > (_TRUSTED_CLUMP if is_large else _TRUSTED):
            spans = zip(candidate.region, self.origin, strict=True)
            self.covered[*(slice(span.start - first, span.stop - first) for span, first in spans)] |= candidate.mask
