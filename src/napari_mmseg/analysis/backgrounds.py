"""The brightness that a frame would have without its objects.

It looks three objects far, which would be too wide a halo. It is smooth, though, so it is found on a coarse grid.
"""

from functools import partial

import numpy as np

from napari_mmseg.analysis.blurs import FURTHEST, blurred, reach_of
from napari_mmseg.analysis.sampling import Sample
from napari_mmseg.core.state import Steps
from napari_mmseg.kernels.boxes import box_maximum, box_mean, box_minimum, cell_means
from napari_mmseg.scale.fields import Derived, Enlarged, Field
from napari_mmseg.scale.passes import CELL_SIDES, Block, Made, Workspace

_CELLS_PER_RADIUS = 3
_WIDEST_RADIUS = 5  # cells. Objects beyond this size get the background of objects of this size.
_CROWDED = 0.2  # With less than this share of clear background around it, a place lies within a clump.
_PIXEL_BYTES = 24


def background_of(
    space: Workspace,
    signal: Field,
    smooth: Field,
    region: Field,
    usable: Field,
    sample: Sample,
    radius: float,
    blur: float,
    steps: np.ndarray,
) -> Steps[Field]:
    """Return an opening three objects wide. Within a wider clump, it is no higher than the usual background.

    `smooth` is the signal after a blur of the width `blur`, and `radius` is that of a typical object.
    """
    ndim, shape = len(steps), signal.shape
    # The cells' sides are powers of two, so that no cell lies in two blocks.
    sides = 2 ** np.rint(np.log2(radius / _CELLS_PER_RADIUS / steps)).clip(0, np.log2(CELL_SIDES[ndim])).astype(int)
    radius = min(radius, _WIDEST_RADIUS * CELL_SIDES[ndim])
    margin = (min(radius / 2, FURTHEST[ndim]) / steps).astype(int)
    clear = Derived(lambda region, usable: usable & ~box_maximum(region, margin), region, usable, halo=margin)
    piece = space.piece(shape, margin, _PIXEL_BYTES)
    done = yield from space.run("the background", partial(_shrunk, sides), [(signal, 0), (clear, 0)], piece, sides)
    means, clear_shares = done.maps

    # Taking the means of cells has done a part of the blur.
    sigmas = np.sqrt((((radius / 3) ** 2 + blur**2) / steps**2 - (sides**2 - 1) / 12).clip(0)) / sides
    radii = (3 * radius / steps / sides).astype(int)

    def opening(means: np.ndarray) -> np.ndarray:
        return box_mean(box_maximum(box_minimum(blurred(means, sigmas), radii), radii), radii // 2)

    opened = Derived(opening, means, halo=reach_of(sigmas) + 2 * radii + radii // 2)
    level = yield from space.stored("the background's level", opened, _PIXEL_BYTES)
    values, is_clear, around = sample.of(smooth), sample.of(clear), sample.of(usable) & ~sample.of(region)
    raised = values - sample.of(Enlarged(level, tuple(sides), shape))
    offset, usual = np.median(raised[is_clear if is_clear.any() else around]), np.median(values[around])

    def lowered(level: np.ndarray, clear_shares: np.ndarray) -> np.ndarray:
        is_crowded = box_mean(clear_shares, radii) < _CROWDED
        return np.where(is_crowded, np.minimum(level + offset, usual), level + offset)

    coarse = yield from space.stored("clumps", Derived(lowered, level, clear_shares, halo=radii), _PIXEL_BYTES)
    return Enlarged(coarse, tuple(sides), shape)


def _shrunk(sides: np.ndarray, block: Block, *fields: np.ndarray) -> Made:
    return Made([cell_means(values, sides) for values in fields])
