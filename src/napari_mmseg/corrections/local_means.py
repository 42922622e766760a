"""Local means, for classes whose brightness drifts from place to place, as that of dim objects does beside bright ones.

Each class's mean is measured in a window around every site. The average drift of the classes there is subtracted from
the features, which puts a border halfway between the values on its two sides. L is the number of classes, and F that of
features.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from napari_mmseg.core.image import Image
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Planes, reaches
from napari_mmseg.corrections.scale import Scale
from napari_mmseg.kernels.compiled import kernel
from napari_mmseg.kernels.fast_math import minimum
from napari_mmseg.kernels.lanes import WIDTH, if_above, load, spread, store
from napari_mmseg.kernels.separable import gaussian

_SIGMA = 6.0  # of the window, in sites
_CELL = 4  # The means are measured on cells of this many sites a side, and interpolated.
HALO = 24  # sites
_PRIOR = 0.03  # the share of a window that a class must hold for its local mean to count as much as its global one
_BLUR_STEPS = 2


@dataclass(frozen=True, eq=False)
class LocalMeans:
    means: Annotated[np.ndarray, "L F"]  # over the whole image
    whitening: Annotated[np.ndarray, "F F"]  # of the scatter about those means
    # The local means need labels to start from, which these Gaussians give.
    first_means: Annotated[np.ndarray, "L F"]
    first_whitening: Annotated[np.ndarray, "L F F"]
    # A site's residual is clipped at this share of the least gap between two classes, so that outliers pull less.
    # The default is the value of the models that were saved without this field.
    clipping: Annotated[float, Field(gt=0)] = 0.5
    first_scale: Scale | None = None  # the scale of values on which the first Gaussians were fitted

    def __post_init__(self) -> None:
        if not 1 < len(self.means) < 256:
            raise ValueError("its local means are not valid")

    def removed(self, planes: Planes, first_values: np.ndarray, image: Image, reach: int) -> Planes:
        """Return the features less the drift. Neighbouring sites are `reach` pixels apart.

        `first_values` are the flat features under `first_scale`.
        """
        grid, means = planes.grid, self.means.astype(np.float32)
        cells, gaps = _Cells(image, reach), np.linalg.norm(means[:, None] - means, axis=2)
        limit = self.clipping * float(np.sort(gaps, axis=1)[:, 1].min())
        labels, drift = grid.planes(1, np.uint8)[0], grid.planes(len(planes.values))
        # The first round labels the sites as the descent did, and the second by the first round's local means.
        rounds = [
            (first_values, _gaussians(self.first_means, self.first_whitening)),
            (planes.values, _gaussians(means, np.tile(self.whitening, (len(means), 1, 1)))),
        ]
        for values, gaussians in rounds:
            _label(diffuse(grid, values, _BLUR_STEPS), drift, grid.inside, *gaussians, labels)
            sums = cells.sums(grid.shaped(planes.values), grid.shaped(labels), means, limit)
            cells.spread(_drift(sums, cells.sigmas), grid.shaped(drift))
        even = np.subtract(planes.values, drift, out=drift)
        even *= grid.inside
        return Planes(grid, even)


def _gaussians(means: np.ndarray, whitening: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(part.astype(np.float32) for part in (means, whitening, -2 * np.linalg.slogdet(whitening)[1]))


def _drift(sums: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Return the (F, *cells) drift, given each class's share and summed residual as (L, 1 + F, *cells).

    It is the mean residual of the classes nearby. A class that is alone counts half, since the other side of a border
    that might lie there has not moved.
    """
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
        """Return each class's count of sites and summed residual as (L, 1 + F, *cells), over the size of a cell."""
        *outer, inner = (line // edge for line, edge in zip(self.pixels, self.edges, strict=True))
        rows = np.ravel_multi_index(np.ix_(*outer), self.shape[:-1]).ravel() * self.shape[-1]
        sums = np.zeros((len(means), 1 + len(values), math.prod(self.shape)), np.float32)
        _add_up(values.reshape(len(values), -1), labels.ravel(), rows, inner, means, limit, sums)
        return sums.reshape(*sums.shape[:2], *self.shape) / np.float32(self.edges.prod())

    def spread(self, values: np.ndarray, out: np.ndarray) -> None:
        """Interpolate (F, *cells) values linearly to the pixels of `out`."""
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
    """Write the likeliest Gaussian for the values less the drift, counted from 1."""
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
