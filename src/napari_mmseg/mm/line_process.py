"""The line process of the mean field: ⟨u⟩, the weight of the link between two neighbours.

After eq. 9 of the paper, ⟨u⟩ = (ν + 1) / (ν + Δπ²/β²), where Δπ is the step in π across the link. So a link is weak
where the local weights change, and smoothing stops at a border between classes. `update_links` computes that, with
three departures from the paper:

- ⟨u⟩ is divided by its highest value, so it runs from 0 to 1. It is then νβ² / (νβ² + Δπ²).
- All classes share one ⟨u⟩, for which Δπ² is half the sum of their squared steps.
- νβ² is not fitted. It is `Smoothing.line_scale` times the link's image weight, which is low where the image itself
  has a step. A border that lies on an edge of the image therefore holds, and one that does not can still move.

The image weights have the same form, with the step in the features in place of that in π. They also guide the blur
that starts ⟨z⟩. Strokes, the suggestions and `texture` use them as ⟨u⟩ directly.
"""

from functools import partial

import numpy as np

from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Grid, Planes
from napari_mmseg.kernels.compiled import kernel
from napari_mmseg.kernels.fast_math import maximum, minimum
from napari_mmseg.kernels.lanes import WIDTH, load, spread, store
from napari_mmseg.mm.relaxation import WHOLE, has_moved_nearby
from napari_mmseg.mm.steps import TINY

BLUR_STEPS = 2  # which give σ = 0.9 pixels, so that a step in the features is more edge than noise
FREEDOM = 2.0  # ν of the image weights
FULL_LINK = WHOLE  # Links are bytes. The weakest is 1, since 0 means that there is no link.
_SCALE = 2.0  # νβ² of the image weights, in medians of the squared step
_LINKS = 1 << 18


def edge_scale(planes: Planes, floor: np.ndarray) -> float:
    """Return νβ² of the image weights, for a sample's features and the (F, F) least covariance of their noise."""
    squares = np.square(planes.grid.differences(diffuse(planes.grid, planes.values, BLUR_STEPS), _LINKS)).sum(axis=0)
    return _SCALE * max(float(np.median(squares)) if len(squares) else 0.0, float(np.trace(floor)) / 16)


def weighted_grid(planes: Planes, scale: float) -> Grid:
    """Return the grid with the image weights on its links: (ν + 1) / (ν(1 + Δ²/scale)), up to 1.

    A scale of 0 leaves all links at full weight.
    """
    grid = planes.grid
    if not scale:
        return grid
    links = grid.planes(len(grid.axes), np.uint8)
    for part, wide, core, (values, spare) in grid.stretches(BLUR_STEPS + 1, len(planes.values)):
        values[...], weights = planes.values[:, wide], part.planes(len(links), np.uint8)
        blurred = diffuse(part, values, BLUR_STEPS, spare)
        part.over_bands(partial(_weigh, blurred, part.links, part.strides, np.float32(1 / scale), weights))
        links[:, wide][:, core] = weights[:, core]
    return grid.with_links(links, FULL_LINK)


def update_links(weighted: Grid, local: np.ndarray, line_scale: float, moved: np.ndarray, links: np.ndarray) -> None:
    """Write ⟨u⟩ to `links`, from π as (J, sites) bytes and the image weights, near the sites that have `moved`."""
    scale = np.float32(line_scale / weighted.full_link)
    weighted.over_bands(partial(_update_links, local, weighted.links, weighted.strides, scale, moved, links))


def edge_strength(grid: Grid) -> np.ndarray:
    """Return 1 − ⟨u⟩ of each site's weakest link, as a flat float32 plane."""
    weakest = np.full(grid.inside.shape, grid.full_link - 1, np.uint8)
    for link, stride in zip(grid.links, grid.strides, strict=True):
        lowered = link - np.uint8(1)  # A missing link is 0, which wraps round to the highest value.
        np.minimum(weakest, lowered, out=weakest)
        np.minimum(weakest[stride:], lowered[:-stride], out=weakest[stride:])
    return (grid.full_link - 1 - weakest) * np.float32(1 / grid.full_link)


@kernel
def _weigh(
    planes: np.ndarray, links: np.ndarray, strides: np.ndarray, sharpness: float, out: np.ndarray, start: int, stop: int
) -> None:
    for d, stride in enumerate(strides):
        for at in range(start, stop, WIDTH):
            square = spread(0)
            for f in range(len(planes)):
                step = load(planes, (f, at + stride)) - load(planes, (f, at))
                square += step * step
            u = minimum((FREEDOM + 1) / FREEDOM / (1 + sharpness * square), spread(1))
            store(out, (d, at), load(links, (d, at)) * (1.5 + (FULL_LINK - 1) * u))


@kernel
def _update_links(
    local: np.ndarray,
    image_weights: np.ndarray,
    strides: np.ndarray,
    scale: float,
    moved: np.ndarray,
    links: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for at in range(start, stop, WIDTH):
        if not has_moved_nearby(moved, at // WIDTH + 1, strides):
            continue
        for d in range(len(strides)):
            squares = spread(0)
            for j in range(len(local)):
                step = load(local, (j, at + strides[d])) - load(local, (j, at))
                squares += step * step
            weight = load(image_weights, (d, at))
            u = scale * weight / maximum(scale * weight + squares * np.float32(0.5 / WHOLE**2), TINY)
            store(links, (d, at), minimum(weight, 1) * (1.5 + (FULL_LINK - 1) * u))
