"""The classes as Gaussians over the image's own channel values, to draw on a histogram or a scatter."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_mmseg.core.image import sample_sites
from napari_mmseg.core.state import State

_SAMPLE = 1 << 16
_SAMPLE_VALUES = 1 << 22  # fewer pixels where there are hundreds of channels
_BINS = 96


@dataclass(frozen=True, eq=False)
class Histogram:
    edges: np.ndarray  # (bins + 1,)
    shares: np.ndarray  # (bins,) of the pixels
    fitted: np.ndarray  # (K, bins): the shares that each class's Gaussians predict


@dataclass(frozen=True, eq=False)
class Densities:
    """A sample of the pixels, with the share that each component takes of each."""

    values: np.ndarray  # (C, N)
    labels: np.ndarray  # (N,)
    memberships: np.ndarray  # (J, N)
    component_class: np.ndarray  # (J,) each component's class index

    def histogram(self, channel: int = 0) -> Histogram:
        from scipy.special import ndtr

        values = self.values[channel]
        edges = _bin_edges(values)
        fitted = np.zeros((self.component_class.max() + 1, len(edges) - 1))
        for owner, share, mean, covariance in self._gaussians([channel]):
            spread = max(np.sqrt(covariance[0, 0]), 1e-6 * (edges[1] - edges[0]))
            fitted[owner] += share * np.diff(ndtr((edges - mean[0]) / spread))
        return Histogram(edges, np.histogram(values, edges)[0] / len(values), fitted)

    def ellipses(self, first: int, second: int, deviations: float = 2) -> list[tuple[int, np.ndarray]]:
        """Per component, its label and a closed (2, points) outline in these two channels."""
        angles = np.linspace(0, 2 * np.pi, 65)
        circle = deviations * np.array([np.cos(angles), np.sin(angles)])
        outlines = []
        for owner, _, mean, covariance in self._gaussians([first, second]):
            variances, axes = np.linalg.eigh(covariance)
            outlines.append((owner + 1, mean[:, None] + axes * np.sqrt(np.maximum(variances, 0)) @ circle))
        return outlines

    def _gaussians(self, channels: list[int]) -> list[tuple[int, float, np.ndarray, np.ndarray]]:
        """The class index, share, mean and covariance of each component that has pixels."""
        values, gaussians = self.values[channels], []
        for owner, weights in zip(self.component_class, self.memberships, strict=True):
            if (total := float(weights.sum())) > 1e-6:
                mean = values @ weights / total
                centred = values - mean[:, None]
                gaussians.append((int(owner), total / len(weights), mean, centred * weights @ centred.T / total))
        return gaussians


def class_densities(state: State) -> Densities:
    """Moments are weighted by the posterior, as in the fit, or go by the labels where a preset has none."""
    count = min(_SAMPLE, _SAMPLE_VALUES // len(state.image.channels))
    sites: Any = sample_sites(state.image.inside, seed=0, count=count)
    component_class, posterior = state.model.component_class, state.maps.posterior()
    if posterior is None:
        memberships = state.maps.components[sites] == np.arange(1, len(component_class) + 1)[:, None]
    else:
        memberships = posterior[:, *sites]
    values = state.image.channels[:, *sites].astype(np.float64)
    return Densities(values, state.labels[sites], memberships.astype(np.float64), component_class)


def _bin_edges(values: np.ndarray) -> np.ndarray:
    """Without the few far pixels that would squeeze the rest, and in whole steps for whole numbers."""
    low, high = np.quantile(values, [0.0002, 0.9998], method="nearest")
    if np.array_equal(values, np.round(values)):
        step = np.ceil((high - low + 1) / _BINS)
        return low - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1)
    return np.histogram_bin_edges([], _BINS, (low, high))
