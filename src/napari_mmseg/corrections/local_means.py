"""Classes whose means drift from place to place, as dim objects do beside bright ones. L classes, F features.

The drift is taken out of the features, so that a border lies halfway between what is on its two sides.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Planes, reaches
from napari_mmseg.kernels.compiled import kernel
from napari_mmseg.kernels.fast_math import minimum
from napari_mmseg.kernels.lanes import WIDTH, if_above, load, spread, store
from napari_mmseg.kernels.separable import gaussian

_SIGMA, _CELL = 6.0, 4  # in sites: the window of a local mean, and the pitch at which it is measured
HALO = 24  # sites
_PRIOR = 0.03  # the share of a window that a class must hold for its own mean there to count as much as its usual one
_ROUNDS = 2
_BLUR_STEPS = 2
_FARTHEST = 0.5  # of the least gap between classes: the most that a site draws its class's mean


@dataclass(frozen=True, eq=False)
class LocalMeans:
    means: Annotated[np.ndarray, "L F"]  # over the whole image
    whitening: Annotated[np.ndarray, "F F"]  # of the scatter about them
    # The Gaussians that give the first labels. They reach further than `means` do, to the objects that are dim.
    first_means: Annotated[np.ndarray, "L F"]
    first_whitening: Annotated[np.ndarray, "L F F"]

    def __post_init__(self) -> None:
        if not 1 < len(self.means) < 256:
            raise ValueError("its local means are not valid")

    def removed(self, planes: Planes, image: Image, reach: int) -> Planes:
        """`reach` is the pixels from one site to the next."""
        grid, means = planes.grid, self.means.astype(np.float32)
        cells, gaps = _Cells(image, reach), np.linalg.norm(means[:, None] - means, axis=2)
        limit = _FARTHEST * float(np.sort(gaps, axis=1)[:, 1].min())
        blurred, labels = diffuse(grid, planes.values, _BLUR_STEPS), grid.planes(1, np.uint8)[0]
        even, gaussians = grid.planes(len(blurred)), _gaussians(self.first_means, self.first_whitening)
        for done in range(1, _ROUNDS + 1):
            _label(blurred, even, grid.inside, *gaussians, labels)
            sums = cells.sums(grid.shaped(planes.values), grid.shaped(labels), means, limit)
            cells.spread(_drift(sums, cells.sigmas), grid.shaped(even))
            gaussians = _gaussians(means, np.tile(self.whitening, (len(means), 1, 1))) if done < _ROUNDS else gaussians
        np.subtract(planes.values, even, out=even)
        even *= grid.inside
        return Planes(grid, even)


def _gaussians(means: np.ndarray, whitening: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(part.astype(np.float32) for part in (means, whitening, -2 * np.linalg.slogdet(whitening)[1]))


def _drift(sums: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """(F, *cells), from each class's (L, 1 + F, *cells) share and summed residual: the mean over the classes nearby."""
    drift, present = np.zeros_like(sums[0, 1:]), np.zeros_like(sums[0, 0])
    for own in sums:
        near = gaussian(own, np.append(0, sigmas))
        drift += near[1:] / (near[0] + _PRIOR)
        present += near[0] / (near[0] + _PRIOR)
    return drift / np.maximum(present, 2)


class _Cells:
    """Blocks of pixels, laid out from the corner of the whole image, so that its tiles have the same ones."""

    def __init__(self, image: Image, reach: int) -> None:
        self.edges = reaches(_CELL * reach, image.couplings)
        self.sigmas = _SIGMA * reach * np.array(image.couplings) / self.edges
        self.pixels = [
            np.arange(size) + at % edge for size, at, edge in zip(image.shape, image.corner, self.edges, strict=True)
        ]
        self.shape = tuple(int(line[-1] // edge) + 1 for line, edge in zip(self.pixels, self.edges, strict=True))

    def sums(self, values: np.ndarray, labels: np.ndarray, means: np.ndarray, limit: float) -> np.ndarray:
        """(L, 1 + F, *cells): each class's sites and residuals, over the size of a cell."""
        *outer, inner = (line // edge for line, edge in zip(self.pixels, self.edges, strict=True))
        rows = np.ravel_multi_index(np.ix_(*outer), self.shape[:-1]).ravel() * self.shape[-1]
        sums = np.zeros((len(means), 1 + len(values), math.prod(self.shape)), np.float32)
        _add_up(values.reshape(len(values), -1), labels.ravel(), rows, inner, means, limit, sums)
        return sums.reshape(*sums.shape[:2], *self.shape) / np.float32(self.edges.prod())

    def spread(self, values: np.ndarray, out: np.ndarray) -> None:
        """(F, *cells) values to the pixels, by linear interpolation."""
        for axis in reversed(np.flatnonzero(self.edges > 1)):
            places = np.clip((self.pixels[axis] + 0.5) / self.edges[axis] - 0.5, 0, self.shape[axis] - 1)
            lines = np.ascontiguousarray(values).reshape(math.prod(values.shape[: axis + 1]), self.shape[axis], -1)
            wide = np.empty((len(lines), len(places), lines.shape[2]), np.float32)
            _interpolate(lines, places, wide)
            values = wide.reshape(*values.shape[: axis + 1], len(places), *values.shape[axis + 2 :])
        out[...] = values


@kernel
def _interpolate(lines: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    for outer in range(len(lines)):
        for at, place in enumerate(places):
            before, part = int(place), np.float32(place - int(place))
            after = min(before + 1, lines.shape[1] - 1)
            for n in range(lines.shape[2]):
                out[outer, at, n] = lines[outer, before, n] + part * (lines[outer, after, n] - lines[outer, before, n])


@kernel
def _label(
    values: np.ndarray,
    drift: np.ndarray,
    inside: np.ndarray,
    means: np.ndarray,
    whitening: np.ndarray,
    costs: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Writes the likeliest Gaussian for the values less the drift, from 1."""
    for at in range(0, len(labels) - WIDTH + 1, WIDTH):
        lowest, best = spread(1e30), spread(1)
        for j in range(len(means)):
            cost = spread(costs[j])
            for f in range(len(values)):
                white = spread(0)
                for g in range(len(values)):
                    white += whitening[j, f, g] * (load(values, (g, at)) - load(drift, (g, at)) - means[j, g])
                cost += white * white
            lowest, best = minimum(lowest, cost), if_above(lowest, cost, j + 1, best)
        store(labels, at, best * load(inside, at))


@kernel
def _add_up(
    values: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    means: np.ndarray,
    limit: float,
    sums: np.ndarray,
) -> None:
    n = 0
    for row in rows:
        for column in columns:
            if labels[n]:
                j = np.int64(labels[n]) - 1
                sums[j, 0, row + column] += 1
                for f in range(len(values)):
                    sums[j, 1 + f, row + column] += min(max(values[f, n] - means[j, f], -limit), limit)
            n += 1
