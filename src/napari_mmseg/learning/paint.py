"""The painted pixels as rows to learn from. A stroke is a connected piece of one class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from napari_mmseg.learning.taught import Prepared

_MOST_ROWS = 4096


class Paint(NamedTuple):
    """N painted pixels: all of them, or a sample in which every stroke has a part."""

    pixels: np.ndarray  # (N,) flat indices
    codes: np.ndarray  # (B, N) their features
    classes: np.ndarray  # (N,) from 0
    starts: np.ndarray  # (N,) the class, from 0, that the unaided result gave them
    is_inner: np.ndarray  # (N,) away from that class's rim
    strokes: np.ndarray  # (N,) the number of their stroke
    weights: np.ndarray  # (N,) the rows of a stroke add up to the root of its size

    @classmethod
    def of(cls, strokes: np.ndarray, axes: Sequence[int], seed: int) -> "Paint":
        """From a label image with these spatial axes. `on` adds what the image has there."""
        pixels = np.flatnonzero(strokes)
        pieces = _pieces(strokes, pixels, axes)
        weights, classes = np.bincount(pieces)[pieces] ** -0.5, strokes.flat[pixels].astype(int) - 1
        paint = cls(
            pixels, np.zeros((0, len(pixels)), np.uint8), classes, np.zeros_like(classes), classes >= 0, pieces, weights
        )
        if len(pixels) <= _MOST_ROWS:
            return paint
        chances = np.minimum(_MOST_ROWS * weights / weights.sum(), 1)
        return paint._replace(weights=weights / chances).without(
            np.random.default_rng(seed).random(len(pixels)) > chances
        )

    def on(self, starts: np.ndarray) -> "Paint":
        """With an image's unaided labels."""
        return self._replace(starts=starts.flat[self.pixels].astype(int) - 1)

    def of_prepared(self, prepared: Prepared) -> "Paint":
        """With all that is known of an image."""
        codes = prepared.codes.values.reshape(len(prepared.codes.values), -1)[:, self.pixels]
        return self.on(prepared.starts)._replace(codes=codes, is_inner=prepared.is_inner.flat[self.pixels])

    @classmethod
    def joined(cls, parts: Sequence["Paint"]) -> "Paint":
        """Of several images."""
        firsts = np.cumsum([0, *(part.n_strokes for part in parts)])
        renumbered = (part._replace(strokes=part.strokes + first) for part, first in zip(parts, firsts, strict=False))
        return cls(*(np.concatenate(columns, axis=-1) for columns in zip(*renumbered, strict=True)))

    def without(self, is_dropped: np.ndarray) -> "Paint":
        left = Paint(*(column[..., ~is_dropped] for column in self))
        return left._replace(strokes=np.unique(left.strokes, return_inverse=True)[1])

    @property
    def n_strokes(self) -> int:
        return int(self.strokes.max(initial=-1)) + 1

    @property
    def n_painted(self) -> float:
        """The pixels that the rows stand for."""
        return float(np.square(np.bincount(self.strokes, self.weights)).sum())

    @property
    def shares(self) -> np.ndarray:
        """(N,) each row's part of its stroke."""
        return 1 / np.bincount(self.strokes)[self.strokes]


def _pieces(strokes: np.ndarray, pixels: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """A number from 0 per painted pixel. The work grows with the paint, and not with the image."""
    values, places = strokes.flat[pixels], np.array(np.unravel_index(pixels, strokes.shape))
    pairs = [np.zeros((2, 0), int)]
    for offset in np.ndindex(*(3 if axis in axes else 1 for axis in range(strokes.ndim))):
        step = np.array(offset) - np.isin(range(strokes.ndim), axes)
        if tuple(step) > (0,) * strokes.ndim:
            beside = np.ravel_multi_index(tuple(places + step[:, None]), strokes.shape, mode="clip")
            joined = np.flatnonzero(strokes.flat[beside] == values)
            pairs.append(np.array([joined, np.searchsorted(pixels, beside[joined])]))
    links = np.hstack(pairs)
    graph = scipy.sparse.coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(len(pixels),) * 2)
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1].astype(int)
