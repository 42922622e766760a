"""Draw a stratified sample of points from labels that are read block by block, in two passes."""

from collections.abc import Callable, Sequence

import numpy as np

from napari_mmseg.core.regions import Region, relative, widened
from napari_mmseg.core.state import Progress, Steps
from napari_mmseg.kernels.separable import dilation, erosion
from napari_mmseg.spot_check.estimation import PRIOR_COUNT, PointSample

# A pixel is near a border if another class lies within this many pixels of the finest axis.
_BORDER_WIDTH = 2
# A border stratum gets this many times the points that its size alone would give it, as its answers vary more.
_BORDER_EFFORT = 2.0


def check_count(n_points: int) -> None:
    if not isinstance(n_points, int | np.integer) or n_points < 1:
        raise ValueError(f"n_points must be a whole number from 1 up, not {n_points!r}.")


def strata_in(
    region: Region, read: Callable[[Region], np.ndarray], shape: tuple[int, ...], couplings: Sequence[float]
) -> np.ndarray:
    """Return the stratum of each pixel in a region of the labels that `read` gives. It is negative without a label."""
    radii = np.round(_BORDER_WIDTH * np.array(couplings)).astype(int)
    wide = widened(region, radii, shape)
    labels, core = read(wide), relative(region, wide)
    is_near_border = dilation(labels, radii, core) != erosion(labels, radii, core)
    return 2 * labels[core].astype(np.int16) - 2 + is_near_border


def stratum_sizes(strata: np.ndarray, n_classes: int) -> np.ndarray:
    return np.bincount(strata.ravel() + 2, minlength=2 * n_classes + 2)[2:]


def drawn(
    per_block: Sequence[np.ndarray],
    regions: Sequence[Region],
    strata_of_block: Callable[[int], np.ndarray],
    n_points: int,
    seed: int,
) -> Steps[PointSample]:
    """Draw the points, given the `stratum_sizes` of each block. Only the blocks that get a point are read again."""
    rng, ends = np.random.default_rng(seed), np.cumsum(per_block, axis=0)
    sizes = ends[-1]
    if not sizes.any():
        raise ValueError("The result has no labelled pixel to check.")

    # Each point is drawn as a rank within its stratum, and is then looked up in the block that holds that rank.
    strata = rng.permutation(np.repeat(np.arange(len(sizes)), _allocated(sizes, n_points)))
    ranks = np.zeros(len(strata), np.int64)
    for stratum in np.unique(strata):
        ranks[strata == stratum] = rng.choice(sizes[stratum], np.count_nonzero(strata == stratum), replace=False)
    block_of_point = (ends[:, strata] <= ranks).sum(axis=0)
    ranks -= (ends - per_block)[block_of_point, strata]
    points, numbers = np.zeros((len(strata), len(regions[0])), np.int64), np.unique(block_of_point).tolist()
    for done, number in enumerate(numbers):
        yield Progress("drawing the points", done / len(numbers))
        own, in_block = np.flatnonzero(block_of_point == number), strata_of_block(number)
        members = {stratum: np.flatnonzero(in_block == stratum) for stratum in np.unique(strata[own])}
        local = np.unravel_index([members[strata[point]][ranks[point]] for point in own], in_block.shape)
        points[own] = np.transpose(local) + [part.start for part in regions[number]]
    return PointSample(points, strata, sizes / sizes.sum(), seed)


def _allocated(sizes: np.ndarray, n_points: int) -> np.ndarray:
    """Share out the points one by one, each to the stratum where it lowers the variance of a share most."""
    spreads, counts = sizes * np.resize([1, _BORDER_EFFORT], len(sizes)), np.zeros(len(sizes), int)
    for _ in range(min(n_points, sizes.sum())):
        gains = np.square(spreads) / ((counts + PRIOR_COUNT) * (counts + 1 + PRIOR_COUNT))
        counts[np.where(counts < sizes, gains, -1).argmax()] += 1
    return counts
