"""⟨u⟩ for the mean field: the Student-t weight of each link, from the step that the features take across it."""

from functools import partial

import numpy as np

from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Grid, Planes
from napari_mmseg.kernels.compiled import kernel
from napari_mmseg.kernels.fast_math import minimum
from napari_mmseg.kernels.lanes import WIDTH, load, spread, store

BLUR_STEPS = 2  # σ = 0.9 pixels, so that a step is more edge than noise
FREEDOM = 2.0  # ν
FULL_LINK = 255  # ⟨u⟩ = 1. The weakest link is 1, and no link is 0.
_SCALE = 2.0  # νβ², in medians of the squared step
_LINKS = 1 << 14


def edge_scale(planes: Planes, floor: np.ndarray) -> float:
    """νβ² for a sample's features. `floor` is the (F, F) covariance of their rounding."""
    squares = np.square(planes.grid.differences(diffuse(planes.grid, planes.values, BLUR_STEPS), _LINKS)).sum(axis=0)
    return _SCALE * max(float(np.median(squares)) if len(squares) else 0.0, float(np.trace(floor)) / 16)


def weighted_grid(planes: Planes, scale: float) -> Grid:
    """The grid with its links weighted by ⟨u⟩ = (ν + 1)/(ν(1 + Δ²/scale)), up to 1. A scale of 0 leaves it alone."""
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


def edge_strength(grid: Grid) -> np.ndarray:
    """Flat float32: 1 − ⟨u⟩ of each site's weakest link."""
    weakest = np.full(grid.inside.shape, grid.full_link - 1, np.uint8)
    for link, stride in zip(grid.links, grid.strides, strict=True):
        lowered = link - np.uint8(1)  # no link wraps round to the top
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
