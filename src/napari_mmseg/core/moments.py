"""The size, mean and spread of each label in every channel. K labels, C channels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.kernels.compiled import exact_kernel

_PIECE = 1 << 20  # values converted to float64 at a time


@dataclass(frozen=True, eq=False)
class LabelMoments:
    """The statistics of each label from 1. Adding those of an image's parts gives those of the whole."""

    pixels: np.ndarray  # (K,)
    counts: np.ndarray  # (C, K) the pixels whose value is finite, which alone enter the means and squares
    means: np.ndarray  # (C, K); 0 where the count is 0
    squares: np.ndarray  # (C, K) summed squares about the means

    def __add__(self, other: "LabelMoments") -> "LabelMoments":
        counts = self.counts + other.counts
        shift, pull = other.means - self.means, other.counts / np.maximum(counts, 1)
        squares = self.squares + other.squares + shift**2 * self.counts * pull
        return LabelMoments(self.pixels + other.pixels, counts, self.means + shift * pull, squares)

    def columns(self, channel_names: Sequence[str] | None = None) -> dict[str, list]:
        """Return table columns of the mean and standard deviation per channel, with NaN where no value is finite."""
        counts = np.where(self.counts > 0, self.counts, np.nan)
        means, spreads = np.where(self.counts > 0, self.means, np.nan), np.sqrt(self.squares / counts)
        columns = {}
        for suffix, mean, spread in zip(channel_suffixes(len(means), channel_names), means, spreads, strict=True):
            columns["mean" + suffix], columns["sd" + suffix] = mean.tolist(), spread.tolist()
        return columns


def deviations(values: np.ndarray, axis: int) -> np.ndarray:
    """Return standard deviations, even of values whose squares would overflow."""
    units = np.abs(values).max(axis=axis, keepdims=True)
    return (values / np.where(units > 0, units, 1)).std(axis=axis) * units.squeeze(axis)


def label_moments(labels: np.ndarray, channels: np.ndarray, n_labels: int) -> LabelMoments:
    """Measure (C, *shape) channels under the labels from 1 to `n_labels`. Label 0 is left out."""
    if labels.min() < 0 or labels.max() > n_labels:
        raise ValueError(f"The labels must lie between 0 and {n_labels}.")
    axis = int(np.argmax(labels.shape))
    n_pieces = min(labels.shape[axis], math.ceil(channels.size / _PIECE))
    pieces = zip(np.array_split(labels, n_pieces, axis), np.array_split(channels, n_pieces, axis + 1), strict=True)
    return reduce(add, (_piece_moments(*piece, n_labels) for piece in pieces))


def frame_moments(labels: np.ndarray, image: Image, n_labels: int) -> list[LabelMoments]:
    """Measure the labels in each frame. An image without a time axis has one frame."""
    axis = image.time_axis
    if axis is None:
        return [label_moments(labels, image.recorded, n_labels)]
    frames = zip(np.moveaxis(labels, axis, 0), np.moveaxis(image.recorded, axis + 1, 0), strict=True)
    return [label_moments(*frame, n_labels) for frame in frames]


def _piece_moments(labels: np.ndarray, channels: np.ndarray, n_labels: int) -> LabelMoments:
    pixels = np.zeros(n_labels + 1, np.int64)
    counts = np.zeros((len(channels), n_labels + 1), np.int64)
    means, squares = np.zeros((2, len(channels), n_labels + 1))
    values = channels.astype(np.float64, order="C").reshape(len(channels), -1)
    _measure(labels.astype(np.uint32).ravel(), values, pixels, counts, means, squares)
    return LabelMoments(pixels[1:], counts[:, 1:], means[:, 1:], squares[:, 1:])


@exact_kernel
def _measure(
    labels: np.ndarray,
    values: np.ndarray,
    pixels: np.ndarray,
    counts: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Sums are taken about the first value of each label, so that a large offset costs no precision."""
    firsts = np.zeros(len(pixels))
    for label in labels:
        pixels[label] += 1
    for channel in range(len(values)):
        row, finite, sums, summed_squares = values[channel], counts[channel], means[channel], squares[channel]
        for n in range(len(labels)):
            label = labels[n]
            if not math.isfinite(row[n]):
                continue
            if finite[label] == 0:
                firsts[label] = row[n]
            offset = row[n] - firsts[label]
            finite[label] += 1
            sums[label] += offset
            summed_squares[label] += offset * offset
        for label in range(len(pixels)):
            if finite[label]:
                summed_squares[label] = max(summed_squares[label] - sums[label] ** 2 / finite[label], 0.0)
                sums[label] = firsts[label] + sums[label] / finite[label]


def channel_suffixes(n_channels: int, names: Sequence[str] | None) -> list[str]:
    """Return what follows a heading such as "mean" for each channel."""
    if n_channels == 1:
        return [""]
    if names is not None and len(set(names)) == n_channels:
        return [f" {name}" for name in names]
    return [f" channel {number}" for number in range(1, n_channels + 1)]
