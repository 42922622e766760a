"""Tell specks from objects: a speck is small beside the others, and not clearly a thing of its own."""

from functools import partial

import numpy as np

from napari_mmseg.analysis.blurs import spread
from napari_mmseg.analysis.components import totals
from napari_mmseg.analysis.outlines import Outlines, Scene
from napari_mmseg.core.state import Steps
from napari_mmseg.kernels.boxes import box_maximum
from napari_mmseg.scale.fields import Derived, Field
from napari_mmseg.scale.passes import Workspace

_SMALL = 0.3  # A piece under this share of the usual size is a speck, unless it is clear.
_CLEAR_SIDE = 5.5  # A clear piece fills at least a square or cube with this many pixels a side,
_CLEAR_CONTRAST = 5  # and stands out from what is around it by this many standard deviations.
_RESOLVED = 10  # pixels; the side of a square or cube from which a piece says how large objects are
_RING = 3  # pixels; how far the ring of background around a piece reaches


def typical_size(sizes: np.ndarray) -> float:
    """Return that of the piece which holds the median pixel, so that specks do not count, however many there are."""
    return float(np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf"))


def specks_among(
    space: Workspace, pieces: Field, sizes: np.ndarray, outlines: Outlines, scene: Scene
) -> Steps[np.ndarray]:
    """Tell for each piece from 1, of these sizes, whether it is a speck."""
    if not len(sizes):
        return np.zeros(0, bool)
    ndim = len(pieces.shape)
    typical, resolved = typical_size(sizes), sizes[sizes >= _RESOLVED**ndim]
    # Where sizes range widely, as those of pores do, a few large objects must not make specks of the rest.
    is_small = sizes < _SMALL * (min(typical, np.median(resolved)) if len(resolved) else typical)
    may_be_clear = is_small & (sizes >= _CLEAR_SIDE**ndim)
    if not may_be_clear.any():
        return is_small
    return is_small & ~(may_be_clear & (yield from _stand_out(space, pieces, sizes, outlines, scene)))


def _stand_out(
    space: Workspace, pieces: Field, sizes: np.ndarray, outlines: Outlines, scene: Scene
) -> Steps[np.ndarray]:
    """Tell for each piece whether it is well above a ring of background around it. A scrap of a clump has no ring."""
    count, contrast = len(sizes), outlines.contrast
    is_background = Derived(
        lambda labels, region: (labels > 0) & ~box_maximum(region, 1), scene.labels, outlines.region, halo=1
    )
    if not len(background := scene.sample.of(contrast)[scene.sample.of(is_background)]):
        return np.zeros(count, bool)

    def with_rings(pieces: np.ndarray, is_background: np.ndarray) -> np.ndarray:
        """The ring of piece n gets the number count + n."""
        nearest = box_maximum(pieces, _RING)
        return np.where(is_background & (pieces == 0) & (nearest > 0), nearest + count, pieces)

    numbers = Derived(with_rings, pieces, is_background, halo=_RING)
    powers = {"contrast": contrast, "contrast²": Derived(partial(np.square, dtype=np.float32), contrast)}
    found = yield from totals(space, "looking for specks", numbers, 2 * count, powers, _RING + 1)
    ring_sizes = found.sizes[count + 1 :]
    means, squares = (found.sums[name][count + 1 :] / np.maximum(ring_sizes, 1) for name in ("contrast", "contrast²"))
    noise = np.sqrt(np.maximum(squares - means**2, 0) + spread(background.astype(np.float32)) ** 2)
    has_ring = ring_sizes > 4 * sizes ** (1 - 1 / len(pieces.shape))
    return has_ring & (found.sums["contrast"][1 : count + 1] / sizes - means > _CLEAR_CONTRAST * noise)
