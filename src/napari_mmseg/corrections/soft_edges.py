"""A blurred edge between two classes passes through the values of any class between them. Such edges are sharpened.

They are told from a thin layer of the middle class by their slope: one tall step is steeper than two short ones.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from napari_mmseg.core.sites.grid import Planes
from napari_mmseg.kernels.compiled import kernel

_BORDERS = 1 << 13  # per direction
_SOFT = 0.8  # the share of a step over three links that the middle one has. It is 1 for a sharp step.
_STEEPER = 1.3  # than the steepest edge between classes that are next to each other in value
_CLEAR = 2.5  # times the median slope, which is that of the noise
_MOST_SPAN = 6


@dataclass(frozen=True)
class SoftEdges:
    slope: Annotated[float, Field(gt=0)]  # of the features, per site, above which an edge skips a class
    span: Annotated[int, Field(ge=1, le=_MOST_SPAN)]  # sites from the middle of an edge to its ends

    def sharpened(self, planes: Planes) -> Planes:
        """Each site on such an edge takes the value of the nearer end."""
        grid, out = planes.grid, planes.grid.planes(len(planes.values))
        out[...] = planes.values
        arguments = planes.values, grid.links, grid.strides, grid.couplings, self.slope, self.span, out
        grid.over_bands(lambda start, stop: _sharpen(*arguments, start, stop))
        return Planes(grid, out)


def measure_soft_edges(planes: Planes, labels: np.ndarray, means: np.ndarray) -> SoftEdges | None:
    """From a sample's flat labels and (K, F) class means. None where edges are sharp, noisy, or skip no class."""
    grid, gaps = planes.grid, np.linalg.norm(means[:, None] - means, axis=2)
    is_held = np.bincount(labels, minlength=len(means) + 1)[1:] > 0
    # A third class lies between two if it is inside the sphere that has them at its poles.
    skips = (gaps[:, None] ** 2 + gaps[None] ** 2 < 0.75 * gaps[..., None] ** 2).any(axis=2) & np.outer(
        is_held, is_held
    )
    if not skips.any() or not grid.n_edges.any():
        return None
    pairs, sites, shares = [], [], []
    for linked, stride in zip(grid.links, grid.strides, strict=True):
        borders = grid.subsample((labels[:-stride] != labels[stride:]) & linked[:-stride].view(bool), _BORDERS)
        pairs.append([labels[borders] - 1, labels[borders + stride] - 1])
        sites.append(borders)
        before, after = borders - stride * linked[borders - stride], borders + stride * (1 + linked[borders + stride])
        step, wide = (
            planes.values[:, b] - planes.values[:, a] for a, b in ((borders, borders + stride), (before, after))
        )
        shares.append((step * wide).sum(axis=0) / np.maximum(np.square(wide).sum(axis=0), 1e-12))
    first, second = np.hstack(pairs)
    is_direct = ~skips[first, second]
    if not is_direct.any() or np.median(np.concatenate(shares)) > _SOFT:
        return None
    heights, slopes = gaps[first, second][is_direct], _slopes(planes, np.concatenate(sites)[is_direct])
    # The lines of the classes that an edge skips have borders too, which seem sharper.
    width = float(np.quantile(heights / np.maximum(slopes, 1e-12), 1 - 1 / max(is_held.sum(), 2)))
    slope, flat = (
        _STEEPER * np.quantile(heights, 0.95) / width,
        np.median(_slopes(planes, grid.subsample(labels, _BORDERS))),
    )
    if slope < _CLEAR * flat or slope * width > gaps[skips].max():
        return None
    return SoftEdges(float(slope), int(np.clip(round(0.7 * width), 1, _MOST_SPAN)))


def _slopes(planes: Planes, sites: np.ndarray) -> np.ndarray:
    grid, squares = planes.grid, np.zeros(len(sites))
    for linked, stride, coupling in zip(grid.links, grid.strides, grid.couplings, strict=True):
        ahead, behind = sites + stride * linked[sites], sites - stride * linked[sites - stride]
        squares += np.square(coupling * (planes.values[:, ahead] - planes.values[:, behind]) / 2).sum(axis=0)
    return np.sqrt(squares)


@kernel
def _sharpen(
    values: np.ndarray,
    links: np.ndarray,
    strides: np.ndarray,
    couplings: np.ndarray,
    slope: float,
    span: int,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for n in range(start, stop):
        total, steepest, along = 0.0, 0.0, 0
        for d, stride in enumerate(strides):
            ahead, behind, square = n + stride * links[d, n], n - stride * links[d, n - stride], 0.0
            for f in range(len(values)):
                square += (couplings[d] * (values[f, ahead] - values[f, behind]) / 2) ** 2
            total += square
            if square > steepest:
                steepest, along = square, d
        if total <= slope * slope:
            continue
        ahead, behind, stride = n, n, strides[along]
        for _ in range(max(round(span * couplings[along]), 1)):
            ahead, behind = ahead + stride * links[along, ahead], behind - stride * links[along, behind - stride]
        length, place = 0.0, 0.0
        for f in range(len(values)):
            length += (values[f, ahead] - values[f, behind]) ** 2
            place += (values[f, ahead] - values[f, behind]) * (values[f, n] - values[f, behind])
        if 0 < place < length:  # or it is the flank of a thin line
            for f in range(len(values)):
                out[f, n] = values[f, ahead if 2 * place > length else behind]
