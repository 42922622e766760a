"""Borders where the image changes fastest. A likelihood cannot tell a halo from a dim object."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.core.state import State
from napari_mmseg.corrections.soft_edges import measure_soft_edges
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.fitting import Fit
from napari_mmseg.methods.mixture import polish

_SHRINKAGES = (1.0, 0.75, 0.5, 0.2)
_TIE = 0.01  # so that a tie goes to the pooled covariance
_BLUR_STEPS = 3
_LOOK = 4  # links to either side of a border
_BORDERS = 1 << 13  # per direction


def place_borders(fit: Fit) -> Iterator[State]:
    """With one covariance, dim objects fall to the background. With their own, classes take in halos. Edges decide."""
    fit.log.activity = "placing the borders"
    yield from polish(fit)
    if len(fit.mixture) == 1 or fit.mixture.shrinkage < 1:
        return
    slopes, smoothing = Slopes(fit.grid, fit.planes.values), fit.field.smoothing
    tried: list[tuple[float, Mixture, np.ndarray]] = []
    for shrinkage in _SHRINKAGES:
        if tried:
            if fit.log.spare < 1:
                break
            fit.field.mixture = replace(fit.mixture, shrinkage=shrinkage)
            yield from polish(fit)
        labels = fit.field.labels()
        tried.append((slopes.nearness(labels) + _TIE * shrinkage, fit.mixture, labels))
    _, mixture, labels = max(tried, key=lambda trial: trial[0])
    if mixture is not fit.mixture:
        fit.start(mixture, smoothing, labels)
        fit.log.event = "back to the best borders"


def sharpen_soft_edges(fit: Fit) -> Stage[Fit]:
    """The fit, or where blurred edges would get a line of another class, one that goes on with them sharpened."""
    labels, mixture = fit.field.labels(), fit.mixture
    if fit.log.spare < 1 or (edges := measure_soft_edges(fit.planes, labels, mixture.means)) is None:
        return fit
    sharp = fit.with_features(replace(fit.template.feature_set(), soft_edges=edges))
    sharp.start(mixture, fit.field.smoothing)
    fit.log.event = "with soft edges sharpened"
    yield from polish(sharp)
    return sharp


class Slopes:
    """The size of the blurred features' step across each link."""

    def __init__(self, grid: Grid, features: np.ndarray) -> None:
        self.grid, self._slopes = grid, grid.planes(len(grid.axes))
        blurred = diffuse(grid, features, _BLUR_STEPS)
        for slopes, linked, stride in zip(self._slopes, grid.links, grid.strides, strict=True):
            steps = blurred[:, stride:] - blurred[:, :-stride]
            slopes[:-stride] = np.sqrt(np.einsum("fn,fn->n", steps, steps)) * linked[:-stride]

    def steepness(self, labels: np.ndarray) -> float:
        """The median slope across a border."""
        found = np.concatenate([[], *(slopes[borders] for slopes, borders, _, _ in self._borders(labels))])
        return float(np.median(found)) if len(found) else 0.0

    def nearness(self, labels: np.ndarray) -> float:
        """From 0 to 1: the slope across a border over the steepest nearby, on average."""
        ratios = [np.zeros(0)]
        for slopes, borders, linked, stride in self._borders(labels):
            steepest = slopes[borders]
            for ahead in (True, False):
                at = borders
                for _ in range(_LOOK):
                    at = at + stride * linked[at] if ahead else at - stride * linked[at - stride]
                    steepest = np.maximum(steepest, slopes[at])
            ratios.append(slopes[borders] / np.maximum(steepest, 1e-12))
        pooled = np.concatenate(ratios)
        return float(pooled.mean()) if len(pooled) else 0.0

    def _borders(self, labels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, int]]:
        """Per direction: the slopes, some sites before a border, the links and the stride."""
        for slopes, linked, stride in zip(self._slopes, self.grid.links, self.grid.strides, strict=True):
            is_border = (labels[:-stride] != labels[stride:]) & linked[:-stride].view(bool)
            yield slopes, self.grid.subsample(is_border, _BORDERS), linked, stride
