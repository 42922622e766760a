"""The painted pixels, as weighted training samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from napari_mmseg.core.sparse_labels import SparseLabels

# More painted pixels than this are subsampled, so that training takes a bounded time.
_MAX_SAMPLES = 4096
# The random numbers of the subsampling repeat after this many pixels. It is a prime, and so no multiple of a row.
_N_DRAWS = 65521


class PixelSamples(NamedTuple):
    """What lies at N pixels of an image. The last axis of every field has one entry per pixel."""

    quantised_features: np.ndarray
    base_labels: np.ndarray  # They count from 1, and are 0 outside the mask.
    is_interior: np.ndarray

    @classmethod
    def none(cls, n_features: int) -> "PixelSamples":
        return cls(np.zeros((n_features, 0), np.uint8), np.zeros(0, np.uint8), np.zeros(0, bool))

    def taken(self, places: np.ndarray) -> "PixelSamples":
        return PixelSamples(*(array[..., places] for array in self))

    def joined(self, other: "PixelSamples") -> "PixelSamples":
        return PixelSamples(*(np.concatenate(pair, axis=-1) for pair in zip(self, other, strict=True)))


class TrainingPixels(NamedTuple):
    """N painted pixels. Every field is an array whose last axis has one entry per pixel."""

    flat_indices: np.ndarray
    quantised_features: np.ndarray  # The shape is (B, N).
    classes: np.ndarray  # Each pixel was painted as this output class, counted from 0.
    base_classes: np.ndarray  # Each pixel lies in this base class, counted from 0.
    is_interior: np.ndarray  # True means that the pixel is far from the border of its base class.
    stroke_ids: np.ndarray  # The strokes are numbered from 0, without gaps.
    # The weights in a stroke add up to the square root of its size, so that a large stroke cannot drown a small one.
    weights: np.ndarray

    @classmethod
    def from_strokes(cls, strokes: SparseLabels, spatial_axes: Sequence[int], seed: int) -> "TrainingPixels":
        """Collect the pixels of some strokes. `with_samples` then fills in what lies under them."""
        count, stroke_ids = len(strokes.pixels), _connected_components(strokes, spatial_axes)
        pixels = cls(
            strokes.pixels,
            quantised_features=np.zeros((0, count), np.uint8),
            classes=strokes.values.astype(int) - 1,
            base_classes=np.zeros(count, int),
            is_interior=np.ones(count, bool),
            stroke_ids=stroke_ids,
            weights=np.bincount(stroke_ids)[stroke_ids] ** -0.5,
        )
        return pixels if count <= _MAX_SAMPLES else pixels._subsample(seed)

    @classmethod
    def concatenate(cls, parts: Sequence["TrainingPixels"]) -> "TrainingPixels":
        """Join the pixels of several images, and give their strokes distinct numbers."""
        renumbered, first_id = [], 0
        for part in parts:
            renumbered.append(part._replace(stroke_ids=part.stroke_ids + first_id))
            first_id += part.n_strokes
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*renumbered, strict=True)))

    def with_samples(self, samples: PixelSamples) -> "TrainingPixels":
        """Return a copy with what lies under the painted pixels. Those outside the mask are dropped."""
        filled = self._replace(
            quantised_features=samples.quantised_features,
            base_classes=samples.base_labels.astype(int) - 1,
            is_interior=samples.is_interior,
        )
        return filled.without(samples.base_labels == 0)

    def without(self, is_dropped: np.ndarray) -> "TrainingPixels":
        """Return a copy that lacks some pixels, with the remaining strokes numbered anew."""
        kept = TrainingPixels(*(array[..., ~is_dropped] for array in self))
        _, stroke_ids = np.unique(kept.stroke_ids, return_inverse=True)
        return kept._replace(stroke_ids=stroke_ids)

    def fraction_per_stroke(self, is_counted: np.ndarray) -> np.ndarray:
        """Return, for each stroke, the fraction of its pixels at which the (N,) `is_counted` is True."""
        return np.bincount(self.stroke_ids, self.stroke_fractions * is_counted)

    @property
    def stroke_fractions(self) -> np.ndarray:
        """The (N,) fraction of its stroke that each pixel makes up."""
        return 1 / np.bincount(self.stroke_ids)[self.stroke_ids]

    @property
    def n_strokes(self) -> int:
        return int(self.stroke_ids.max(initial=-1)) + 1

    @property
    def n_painted(self) -> float:
        """The number of painted pixels before any subsampling, as estimated from the weights."""
        return float(np.square(np.bincount(self.stroke_ids, self.weights)).sum())

    def _subsample(self, seed: int) -> "TrainingPixels":
        """Draw pixels in proportion to their weights, and raise the weights so that each stroke keeps its total."""
        chances = np.minimum(_MAX_SAMPLES * self.weights / self.weights.sum(), 1)
        # A pixel always draws the same number, so a further stroke needs no new features under the earlier ones.
        draws = np.random.default_rng(seed).random(_N_DRAWS)[self.flat_indices % _N_DRAWS]
        is_dropped = draws > chances
        return self._replace(weights=self.weights / chances).without(is_dropped)


def _connected_components(strokes: SparseLabels, spatial_axes: Sequence[int]) -> np.ndarray:
    """Return the number of each painted pixel's stroke. Diagonal neighbours are connected, but frames are not.

    A graph of the painted pixels is used instead of `ndimage.label`, whose time would grow with the whole image.
    """
    flat_indices, coordinates = strokes.pixels, np.array(strokes.coordinates)
    is_spatial = np.isin(range(strokes.ndim), spatial_axes)
    pairs = [np.zeros((2, 0), int)]
    for index in np.ndindex(*np.where(is_spatial, 3, 1)):
        step = np.array(index) - is_spatial
        if tuple(step) > (0,) * strokes.ndim:  # The graph is undirected, so one of two opposite steps is enough.
            neighbours = np.ravel_multi_index(tuple(coordinates + step[:, None]), strokes.shape, mode="clip")
            joined = np.flatnonzero(strokes.at(neighbours) == strokes.values)
            pairs.append(np.array([joined, np.searchsorted(flat_indices, neighbours[joined])]))
    edges, count = np.hstack(pairs), len(flat_indices)
    graph = scipy.sparse.coo_array((np.ones(edges.shape[1], bool), tuple(edges)), shape=(count, count))
    _, stroke_ids = scipy.sparse.csgraph.connected_components(graph, directed=False)
    return stroke_ids.astype(int)
