"""Class probabilities, pooled over whole regions: diffusion whose neighbours lie ever further apart. K classes.

It stops at an edge of the image, by ⟨u⟩, and where the probabilities differ much (Perona and Malik, 1990). So patches
of weak evidence go with their region, and a thin line of strong evidence stays.
"""

import numpy as np

from napari_mmseg.core.sites.grid import Grid, reaches
from napari_mmseg.kernels.compiled import kernel
from napari_mmseg.kernels.lanes import WIDTH, load, spread, store
from napari_mmseg.mm.steps import scratch

MOST_DOUBLINGS = 5
_STEPS = 4  # at each distance
_CONTRAST = 6.0  # the flow between two sites is a quarter once their squared difference is 1 over this


def pooled_variance(doublings: int) -> float:
    """Of the blur where nothing stops it, in pixels of the finest axis."""
    return sum(0.4 * _STEPS * 4**count for count in range(1, doublings + 1))


def pool(grid: Grid, planes: np.ndarray, doublings: int, widths: np.ndarray) -> None:
    """In place, on (K, sites) flat planes. Neighbours are 2, 4, … 2 ** `doublings` pixels apart.

    `widths` has, per axis of the image, the pixels that span one of the finest axis, or 0 to pool nothing along it.
    """
    if not doublings or not grid.axes:
        return
    # The grid's own padding covers only the next neighbour.
    widths = widths[list(grid.axes)]
    margin = int((reaches(2**doublings, widths) * grid.strides).max())
    source, target = (grid.planes(len(planes), margin=margin) for _ in range(2))
    links, spans = np.pad(grid.links, ((0, 0), (margin, margin))), np.ones(len(grid.axes), int)
    _copy(grid, planes, source[:, margin:])

    def step(strides: np.ndarray, rates: np.ndarray, source: np.ndarray, target: np.ndarray) -> None:
        grid.over_bands(lambda start, stop: _flow(source, links, strides, rates, target, start + margin, stop + margin))

    for count in range(1, doublings + 1):
        gaps = reaches(2**count, widths)
        for link, stride, span, gap in zip(links, grid.strides, spans, gaps, strict=True):
            _lengthen(link, stride, span, gap)
        rates, spans = np.square(2**count * widths / gaps).clip(max=1), gaps
        rates = (rates / (1 + 2 * rates.sum()) / grid.full_link).astype(np.float32)
        for _ in range(_STEPS):
            step(gaps * grid.strides, rates, source, target)
            source, target = target, source
    _copy(grid, source[:, margin:], planes)


def _copy(grid: Grid, source: np.ndarray, target: np.ndarray) -> None:
    grid.over_bands(lambda start, stop: np.copyto(target[:, start:stop], source[:, start:stop]))


def _lengthen(links: np.ndarray, stride: int, span: int, gap: int) -> None:
    """In place, from `span` pixels to `gap`. A long link is as weak as the weakest on its way."""
    while further := min(span, gap - span):
        links[: -further * stride] = np.minimum(links[: -further * stride], links[further * stride :])
        span += further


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
    weights = scratch(2 * len(strides))
    for at in range(start, stop, WIDTH):
        kept = spread(1)
        for d, stride in enumerate(strides):
            ahead, behind = spread(0), spread(0)
            for k in range(len(planes)):
                here = load(planes, (k, at))
                forth, back = load(planes, (k, at + stride)) - here, load(planes, (k, at - stride)) - here
                ahead, behind = ahead + forth * forth, behind + back * back
            ahead, behind = 1 + _CONTRAST * ahead, 1 + _CONTRAST * behind
            ahead = rates[d] * load(links, (d, at)) / (ahead * ahead)
            behind = rates[d] * load(links, (d, at - stride)) / (behind * behind)
            store(weights, 2 * d, ahead)
            store(weights, 2 * d + 1, behind)
            kept -= ahead + behind
        for k in range(len(planes)):
            mixed = kept * load(planes, (k, at))
            for d, stride in enumerate(strides):
                mixed += load(weights, 2 * d) * load(planes, (k, at + stride))
                mixed += load(weights, 2 * d + 1) * load(planes, (k, at - stride))
            store(out, (k, at), mixed)
