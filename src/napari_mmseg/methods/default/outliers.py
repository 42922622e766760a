"""One pass over a whole image, for the pixels whose blurred residual is far beyond what is usual in their class."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.mahalanobis import whitening_of
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.regions import Region, grown, relative, subdivide
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.state import Progress
from napari_mmseg.corrections.artefacts import find_padding
from napari_mmseg.features.grid_features import GridFeatures
from napari_mmseg.methods.descent import Level
from napari_mmseg.methods.fitting import Fit
from napari_mmseg.methods.residual import covariance, residual_planes
from napari_mmseg.mm.mean_field import MeanField

BLUR_STEPS = 3
_KEPT, _POINTS = 2048, 8192
_PIECE_PIXELS, _PIECE_VALUES = 2**20, 2**24
_FAR = 4.0  # standard deviations beyond the usual residual
_LEAST_SCALE = 0.25  # of the pooled variance


@dataclass(frozen=True, eq=False)
class Outliers:
    """A priority sample, which favours the farthest and does not depend on the order of reading."""

    pixels: np.ndarray  # (axes, N) indices
    points: np.ndarray  # (N, F) their features
    excesses: np.ndarray  # (N,) their squared distances, over the limit
    priorities: np.ndarray  # (N,) those over a uniform number
    n_pixels: int  # that were looked at

    @classmethod
    def joined(cls, parts: Sequence["Outliers"]) -> "Outliers":
        priorities = np.concatenate([part.priorities for part in parts])
        kept = np.argpartition(-priorities, _KEPT)[:_KEPT] if len(priorities) > _KEPT else np.arange(len(priorities))
        kept = kept[np.argsort(-priorities[kept])]
        return cls(
            np.hstack([part.pixels for part in parts])[:, kept],
            np.vstack([part.points for part in parts])[kept].astype(np.float64),
            np.concatenate([part.excesses for part in parts])[kept],
            priorities[kept],
            sum(part.n_pixels for part in parts),
        )

    @property
    def stand_for(self) -> np.ndarray:
        """(N,) how many outliers of the image each of these does."""
        return np.maximum((self.priorities[-1] if len(self.priorities) == _KEPT else 0) / self.excesses, 1)


@dataclass(frozen=True, eq=False)
class _Test:
    features: GridFeatures
    fill: np.ndarray | None
    mixture: Mixture
    smoothing: Smoothing
    whitening: np.ndarray  # (F, F) of the blurred residual
    limits: np.ndarray  # on its squared length, by label from 0
    threads: int | None


def find_outliers(
    raster: Raster, fill: np.ndarray | None, fit: Fit, level: Level, smoothing: Smoothing
) -> Generator[Progress, None, Outliers]:
    """`fill` is the value of the padding, which is passed over."""
    grid, mixture, threads = fit.grid, level.mixture, fit.settings.threads
    usual = diffuse(grid, residual_planes(fit.planes.values, level.labels, mixture.means), BLUR_STEPS)
    whitening = whitening_of(covariance(usual, grid.n_sites) + fit.floor).astype(np.float32)
    sites = grid.subsample(level.labels, _POINTS)
    seen, own = _distances(usual[:, sites], whitening), level.labels[sites]
    # By the median, which a class that is hidden in another does not raise.
    medians = [np.median(seen[own == label]) if label in own else 0 for label in range(1, len(mixture) + 1)]
    scales = np.maximum(np.array(medians) / (len(whitening) - 0.55), _LEAST_SCALE)
    limits = (np.sqrt(len(whitening)) + _FAR) ** 2 * np.append(np.inf, scales)
    # The blocks of an image that is not in memory run side by side, each on one thread.
    own_threads = threads if isinstance(raster, Image) else 1
    test = _Test(fit.labeller.features, fill, mixture, replace(smoothing, edge_scale=0), whitening, limits, own_threads)
    piece = grown((1,) * len(raster.shape), raster.shape, min(_PIECE_PIXELS, _PIECE_VALUES / raster.n_channels))
    blocks, found = raster.blocks(piece), list[Outliers]()
    for done, part in enumerate(raster.each(partial(_in_block, raster, test, piece), blocks, threads), 1):
        found = [Outliers.joined([*found, part])]
        yield Progress("looking for rare classes", done / len(blocks))
    return found[0]


def _in_block(raster: Raster, test: _Test, piece: tuple[int, ...], block: Region) -> Outliers:
    image = raster.read(block)
    pieces = subdivide(block, piece)
    return Outliers.joined([_in_piece(image.read(relative(part, block)), test, part, raster.shape) for part in pieces])


def _in_piece(image: Image, test: _Test, region: Region, shape: tuple[int, ...]) -> Outliers:
    planes = test.features.project(image, test.threads)
    grid, labels = planes.grid, MeanField(planes, test.smoothing).seed(test.mixture)
    residual = residual_planes(planes.values, labels, test.mixture.means)
    distances = _distances(diffuse(grid, residual, BLUR_STEPS, grid.planes(len(residual))), test.whitening)
    far = np.flatnonzero(distances > np.float32(test.limits.min()))
    far = far[distances[far] > test.limits[labels[far]]]
    if test.fill is not None:
        far = far[~find_padding(image, test.fill)[grid.unravel(far)]]
    pixels = np.add(grid.unravel(far), [[part.start] for part in region])
    excesses = np.minimum(distances[far] / test.limits[labels[far]], 100)
    priorities = excesses / _uniform(np.asarray(np.ravel_multi_index(pixels, shape)))
    return Outliers.joined([Outliers(pixels, planes.values[:, far].T, excesses, priorities, grid.n_sites)])


def _uniform(indices: np.ndarray) -> np.ndarray:
    """A number in (0, 1] for each index, by Fibonacci hashing."""
    return (((indices + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(11)) + 1) / 2.0**53


def _distances(planes: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """The squared length of each whitened column."""
    if len(planes) == 1:
        return np.square(white := whitening[0] * planes[0], out=white)
    return np.einsum("fn,fn->n", white := whitening @ planes, white)
