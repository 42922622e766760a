"""Soft edges. A blurred edge between two classes passes through the values of any class between them.

That class would be drawn as a false line along the edge, so such an edge is sharpened. It is told from a real thin
layer of the middle class by its slope: one tall step is steeper than two short ones.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from napari_mmseg.core.sites.grid import Planes
from napari_mmseg.kernels.compiled import kernel

_BORDERS = 1 << 13  # per direction
# An edge's sharpness is the share of its rise over three links that the middle link has.
_SOFT = 0.8  # Edges count as soft if their median sharpness is at most this.
_STEEPER = 1.3  # how much steeper a skipping edge is than any edge between classes that are adjacent in value
_CLEAR = 2.5  # how much steeper it must be than the noise
_MOST_SPAN = 6


@dataclass(frozen=True)
class SoftEdges:
    slope: Annotated[float, Field(gt=0)]  # of the features, per site, above which an edge skips a class
    span: Annotated[int, Field(ge=1, le=_MOST_SPAN)]  # sites from the middle of an edge to its ends

    def sharpened(self, planes: Planes) -> Planes:
        """Return the features with each site on a skipping edge set to the value at the nearer end of the edge."""
        grid, out = planes.grid, planes.grid.planes(len(planes.values))
        out[...] = planes.values
        arguments = planes.values, grid.links, grid.strides, grid.couplings, self.slope, self.span, out
        grid.over_bands(lambda start, stop: _sharpen(*arguments, start, stop))
        return Planes(grid, out)


def measure_soft_edges(planes: Planes, labels: np.ndarray, means: np.ndarray) -> SoftEdges | None:
    """Measure the edges between a sample's flat labels, given the (K, F) class means.

    Return None if the edges are sharp, are no steeper than the noise, or never skip a class.
    """
    grid, gaps = planes.grid, np.linalg.norm(means[:, None] - means, axis=2)
    has_sites = np.bincount(labels, minlength=len(means) + 1)[1:] > 0
    # An edge between two classes skips a third if that lies well inside the sphere that has the two at its poles.
    skips = (gaps[:, None] ** 2 + gaps[None] ** 2 < 0.75 * gaps[..., None] ** 2).any(axis=2)
    skips &= np.outer(has_sites, has_sites)
    if not skips.any() or not grid.n_edges.any():
        return None
    sites, first, second, sharpness = _borders(planes, labels)
    is_direct = ~skips[first, second]
    if not is_direct.any() or np.median(sharpness) > _SOFT:
        return None

    heights, slopes = gaps[first, second][is_direct], grid.slopes(planes.values, sites[is_direct])
    # The false lines along skipping edges have borders too, which seem narrow. A high quantile passes over them.
    width = float(np.quantile(heights / np.maximum(slopes, 1e-12), 1 - 1 / max(int(has_sites.sum()), 2)))
    slope = _STEEPER * np.quantile(heights, 0.95) / width
    noise_slope = np.median(grid.slopes(planes.values, grid.subsample(labels, _BORDERS)))
    if slope < _CLEAR * noise_slope or slope * width > gaps[skips].max():
        return None
    return SoftEdges(float(slope), int(np.clip(round(0.7 * width), 1, _MOST_SPAN)))


def _borders(planes: Planes, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return some sites just before a border, the class indices on its two sides, and its sharpness."""
    grid, values, found = planes.grid, planes.values, []
    for linked, stride in zip(grid.links, grid.strides, strict=True):
        sites = grid.subsample((labels[:-stride] != labels[stride:]) & linked[:-stride].view(bool), _BORDERS)
        before, after = sites - stride * linked[sites - stride], sites + stride * (1 + linked[sites + stride])
        step, wide_step = values[:, sites + stride] - values[:, sites], values[:, after] - values[:, before]
        sharpness = (step * wide_step).sum(axis=0) / np.maximum(np.square(wide_step).sum(axis=0), 1e-12)
        found.append((sites, labels[sites] - 1, labels[sites + stride] - 1, sharpness))
    return tuple(map(np.concatenate, zip(*found, strict=True)))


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
        if 0 < place < length:  # Otherwise the site is on the flank of a thin line.
            for f in range(len(values)):
                out[f, n] = values[f, ahead if 2 * place > length else behind]
