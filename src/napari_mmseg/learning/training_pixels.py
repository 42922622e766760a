"""The painted pixels, as weighted training samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from napari_mmseg.features.bank import QuantisedFeatures

# More painted pixels than this are subsampled, so that training takes a bounded time.
_MAX_SAMPLES = 4096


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
    def from_strokes(cls, strokes: np.ndarray, spatial_axes: Sequence[int], seed: int) -> "TrainingPixels":
        """Collect the pixels of a label image of strokes. `with_features` then fills in what lies under them."""
        flat_indices = np.flatnonzero(strokes)
        count = len(flat_indices)
        stroke_ids = _connected_components(strokes, flat_indices, spatial_axes)
        pixels = cls(
            flat_indices,
            quantised_features=np.zeros((0, count), np.uint8),
            classes=strokes.flat[flat_indices].astype(int) - 1,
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

    def with_base_labels(self, base_labels: np.ndarray) -> "TrainingPixels":
        """Return a copy whose base classes are read from a label image."""
        return self._replace(base_classes=base_labels.flat[self.flat_indices].astype(int) - 1)

    def with_features(
        self, features: QuantisedFeatures, base_labels: np.ndarray, is_interior: np.ndarray
    ) -> "TrainingPixels":
        """Return a copy with the values that these image-shaped arrays have at the painted pixels."""
        return self.with_base_labels(base_labels)._replace(
            quantised_features=features.flattened[:, self.flat_indices],
            is_interior=is_interior.flat[self.flat_indices],
        )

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
        is_dropped = np.random.default_rng(seed).random(len(chances)) > chances
        return self._replace(weights=self.weights / chances).without(is_dropped)


def _connected_components(strokes: np.ndarray, flat_indices: np.ndarray, spatial_axes: Sequence[int]) -> np.ndarray:
    """Return the number of each painted pixel's stroke. Diagonal neighbours are connected, but frames are not.

    A graph of the painted pixels is used instead of `ndimage.label`, whose time would grow with the whole image.
    """
    values = strokes.flat[flat_indices]
    coordinates = np.array(np.unravel_index(flat_indices, strokes.shape))
    is_spatial = np.isin(range(strokes.ndim), spatial_axes)
    pairs = [np.zeros((2, 0), int)]
    for index in np.ndindex(*np.where(is_spatial, 3, 1)):
        step = np.array(index) - is_spatial
        if tuple(step) > (0,) * strokes.ndim:  # The graph is undirected, so one of two opposite steps is enough.
            neighbours = np.ravel_multi_index(tuple(coordinates + step[:, None]), strokes.shape, mode="clip")
            joined = np.flatnonzero(strokes.flat[neighbours] == values)
            pairs.append(np.array([joined, np.searchsorted(flat_indices, neighbours[joined])]))
    edges, count = np.hstack(pairs), len(flat_indices)
    graph = scipy.sparse.coo_array((np.ones(edges.shape[1], bool), tuple(edges)), shape=(count, count))
    _, stroke_ids = scipy.sparse.csgraph.connected_components(graph, directed=False)
    return stroke_ids.astype(int)
