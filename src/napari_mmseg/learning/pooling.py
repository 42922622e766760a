"""Pool class probabilities over whole regions, by diffusion between pixels that lie 2, 4, 8, … pixels apart.

Each doubling of that distance is an octave. The diffusion stops at the image's edges, by the weights ⟨u⟩, and where the
probabilities differ strongly (Perona and Malik, 1990). A patch of weak evidence therefore takes the class of the region
around it, while a thin line of strong evidence survives.
"""

import numpy as np

from napari_mmseg.core.sites.diffusion import step_variances
from napari_mmseg.core.sites.grid import Grid, reaches
from napari_mmseg.kernels.compiled import kernel
from napari_mmseg.kernels.lanes import WIDTH, load, spread, store
from napari_mmseg.mm.steps import scratch

# The octaves are limited, because each one doubles the margin that a tile needs.
MAX_OCTAVES = 5
# Each octave takes this many steps of diffusion.
_STEPS_PER_OCTAVE = 4
# The flow between two pixels is divided by (1 + c d²)², where c is this and d is the distance of their probabilities.
_CONTRAST = 6.0


def pooled_variances(octaves: int, axis_factors: np.ndarray) -> np.ndarray:
    """Return the variance of the pooling along each axis where nothing stops it, in squared pixels."""
    squared_distances = sum(4**octave for octave in range(1, octaves + 1))
    zoom = max(axis_factors.max(), 1)  # Longer steps spread further, whereas shorter ones are taken at a lower rate.
    return zoom**2 * step_variances(axis_factors / zoom) * _STEPS_PER_OCTAVE * squared_distances


def pool(grid: Grid, planes: np.ndarray, octaves: int, axis_factors: np.ndarray) -> None:
    """Pool (K, sites) flat planes in place, between pixels that are up to 2 ** `octaves` apart.

    `axis_factors` comes from `Bank.axis_factors`. Nothing is pooled along an axis whose factor is 0.
    """
    if not octaves or not grid.axes:
        return
    axis_factors = axis_factors[list(grid.axes)]
    # The grid's own padding covers only adjacent pixels, so the planes are copied to buffers with a wider margin.
    margin = int((reaches(2**octaves, axis_factors) * grid.strides).max())
    source, target = (grid.planes(len(planes), margin=margin) for _ in range(2))
    _copy(grid, planes, source[:, margin:])
    links = np.pad(grid.links, ((0, 0), (margin, margin)))
    link_lengths = np.ones(len(grid.axes), int)

    def step(strides: np.ndarray, rates: np.ndarray, source: np.ndarray, target: np.ndarray) -> None:
        grid.over_bands(lambda start, stop: _flow(source, links, strides, rates, target, start + margin, stop + margin))

    for octave in range(1, octaves + 1):
        distances = reaches(2**octave, axis_factors)
        for axis_links, stride, length, distance in zip(links, grid.strides, link_lengths, distances, strict=True):
            _lengthen_links(axis_links, stride, length, distance)
        link_lengths = distances
        # Where a distance was rounded up to whole pixels, a lower rate keeps the physical spread the same on all axes.
        rates = np.square(2**octave * axis_factors / distances).clip(max=1)
        rates = (rates / (1 + 2 * rates.sum()) / grid.full_link).astype(np.float32)
        for _ in range(_STEPS_PER_OCTAVE):
            step(distances * grid.strides, rates, source, target)
            source, target = target, source
    _copy(grid, source[:, margin:], planes)


def _copy(grid: Grid, source: np.ndarray, target: np.ndarray) -> None:
    grid.over_bands(lambda start, stop: np.copyto(target[:, start:stop], source[:, start:stop]))


def _lengthen_links(links: np.ndarray, stride: int, length: int, new_length: int) -> None:
    """Make one axis's links span `new_length` pixels, in place. A long link is as weak as the weakest along it."""
    while length < new_length:
        extension = min(length, new_length - length)
        shift = extension * stride
        links[:-shift] = np.minimum(links[:-shift], links[shift:])
        length += extension


@kernel
def _flow(
    planes: np.ndarray,
    links: np.ndarray,
    strides: np.ndarray,
    rates: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write one step of diffusion to `out`, for the sites start to stop. Neighbours lie `strides` sites apart."""
    weights = scratch(2 * len(strides))  # Each axis has the weight of the neighbour ahead, and of the one behind.
    for at in range(start, stop, WIDTH):
        kept = spread(1)
        for d, stride in enumerate(strides):
            squares_ahead, squares_behind = spread(0), spread(0)
            for k in range(len(planes)):
                here = load(planes, (k, at))
                forth = load(planes, (k, at + stride)) - here
                back = load(planes, (k, at - stride)) - here
                squares_ahead = squares_ahead + forth * forth
                squares_behind = squares_behind + back * back
            damping_ahead, damping_behind = 1 + _CONTRAST * squares_ahead, 1 + _CONTRAST * squares_behind
            ahead = rates[d] * load(links, (d, at)) / (damping_ahead * damping_ahead)
            behind = rates[d] * load(links, (d, at - stride)) / (damping_behind * damping_behind)
            store(weights, 2 * d, ahead)
            store(weights, 2 * d + 1, behind)
            kept -= ahead + behind
        for k in range(len(planes)):
            mixed = kept * load(planes, (k, at))
            for d, stride in enumerate(strides):
                mixed += load(weights, 2 * d) * load(planes, (k, at + stride))
                mixed += load(weights, 2 * d + 1) * load(planes, (k, at - stride))
            store(out, (k, at), mixed)
