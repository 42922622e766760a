"""Specks and fibres: debris that is so much brighter or darker than the specimen that it would take over the fit.

A few cells on an empty background stand out in the same way, so a piece counts as debris only if the image shows a
specimen elsewhere. Cells with a rare stain, such as mitotic nuclei, stand out in one channel only. To keep them, a
piece counts as debris only if it stands out in every channel.

A height is a pixel's distance above the median, or below it for dark debris.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from napari_mmseg.core.exclusion import Artefact
from napari_mmseg.core.image import Image
from napari_mmseg.core.limits import MOST_STAINS
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.core.sites.noise import excess_kurtosis, is_featureless
from napari_mmseg.corrections.flat_areas import connected_pieces

_MOST_DEBRIS = 0.05  # of the pixels
_SPECK_HEIGHT, _FIBRE_HEIGHT = 4.0, 1.8  # the least, as multiples of the highest of all other pieces
_SPECK_AREA, _FIBRE_AREA = 0.05, 1.0  # the most, as multiples of the area of the specimen's edges
_FIBRE_ASPECT = 15  # the least length of a fibre, over its width
_SMALLEST = 3  # pixels. Smaller pieces are hot pixels.
_EDGE_BLUR_STEPS, _EDGE_SLOPE = 10, 0.5  # an edge has this slope after a blur of σ = 2, in deviations of the noise
_TWO_CLASSES = -1.4  # an excess kurtosis, which is −1.2 for a ramp and −2 for two sharp peaks
_WIDEST_FLANK = 16  # pixels
# A flank is the blurred slope around a piece. Over two pixels, it must fall by the first of these shares of the
# specimen's height next to the piece, and it ends where it falls by less than the second.
_STEEPEST_FALL, _GENTLEST_FALL = 0.15, 0.03
_POINTS = 1 << 16


def find_specks(image: Image) -> Iterator[Artefact]:
    """Yield the bright and the dark debris. A spectral image is searched in the mean of its bands."""
    is_spectral = image.n_channels > MOST_STAINS
    planes = dict(enumerate([image.intensity] if is_spectral else image.channels))
    values = {channel: plane[image.inside] for channel, plane in planes.items()}
    used = [channel for channel in planes if values[channel].min() < values[channel].max()]
    for sign in (1, -1) if used else ():
        mask, bounds = image.inside, np.full((2, image.n_channels), [[-np.inf], [np.inf]])
        for channel in used:
            found = _debris_in(planes[channel], values[channel], sign, image)
            if found is None:
                break
            mask = mask & found.mask
            if not is_spectral:
                bounds[0 if sign > 0 else 1, channel] = found.limit
        if found is not None and mask.any():
            yield Artefact(found.kind, mask, *bounds)


class _Debris(NamedTuple):
    kind: str
    mask: np.ndarray
    limit: float  # a value, or a height, that the debris and its flanks exceed


def _debris_in(plane: np.ndarray, values: np.ndarray, sign: int, image: Image) -> _Debris | None:
    """Return the debris of one channel, given its `values` inside the mask. `sign` is −1 for dark debris."""
    some = values[:: len(values) // _POINTS | 1].astype(np.float64)
    median, usual = np.quantile(some, [0.5, 1 - _MOST_DEBRIS if sign > 0 else _MOST_DEBRIS])
    extreme = float(values.max() if sign > 0 else values.min())
    if usual == median or (extreme - median) / (usual - median) < _FIBRE_HEIGHT:
        return None
    with np.errstate(invalid="ignore", over="ignore"):  # Pixels outside the mask may be NaN or infinite.
        heights = np.where(image.inside, (plane - median) / (usual - median), 0).clip(-1e6, 1e6)
    found = _debris(heights.astype(np.float32), image)
    return None if found is None else found._replace(limit=median + (usual - median) * found.limit)


def _debris(heights: np.ndarray, image: Image) -> _Debris | None:
    """Return the debris in a map of heights, in which all but the highest few pixels are below 1."""
    pieces = connected_pieces(heights > 1, image)
    is_high = pieces > 0
    peaks = np.ones(pieces.max() + 1, np.float32)
    np.maximum.at(peaks, pieces[is_high], heights[is_high])
    peaks[np.bincount(pieces[is_high], minlength=len(peaks)) < _SMALLEST] = 1
    rising = np.sort(peaks)
    # A gap in the peaks may part the specimen from the debris. The lowest is tried first, as it takes in the most.
    for gap in np.flatnonzero(rising[1:] > _FIBRE_HEIGHT * rising[:-1]):
        top = float(rising[gap])
        cores = connected_pieces((peaks > top)[pieces] & (heights > top), image)
        sizes = np.bincount(cores.ravel())[1:]
        sizes[sizes < _SMALLEST] = 0
        is_fibre = _is_fibre(cores, sizes, image)
        if not sizes.any() or (not is_fibre and rising[gap + 1] < _SPECK_HEIGHT * top):
            continue
        mask = _with_flanks(np.append(False, sizes > 0)[cores], heights / top, image)
        # A piece's area is measured against its own peak. Against the highest peak, cells would add no area, and would
        # be left out together with a brighter speck.
        is_near_peak = _SPECK_HEIGHT * heights[mask] > peaks[pieces[mask]]
        area = np.count_nonzero(is_near_peak & (heights[mask] > top))
        if area < (_FIBRE_AREA if is_fibre else _SPECK_AREA) * _edge_area(heights, image.inside & ~mask, image):
            return _Debris("a fibre" if is_fibre else "specks", mask, top / 2)
    return None


def _is_fibre(cores: np.ndarray, sizes: np.ndarray, image: Image) -> bool:
    """Tell whether the largest of the numbered pieces holds most of their pixels, and is long and thin."""
    if 2 * sizes.max(initial=0) <= sizes.sum():
        return False
    length = np.linalg.norm(np.ptp(np.nonzero(cores == sizes.argmax() + 1), axis=1))
    return bool(sizes.max() < length * (length / _FIBRE_ASPECT) ** (len(image.spatial_axes) - 1))


def _with_flanks(core: np.ndarray, heights: np.ndarray, image: Image) -> np.ndarray:
    """Grow the core by as many rings of pixels as are higher than the surroundings. The specimen's top height is 1."""
    grid = Grid(image.inside, image.couplings, threads=1)
    mask, values = grid.flat(core[None], bool)[0], grid.flat(heights[None])[0]
    reached, rings = mask.copy(), [np.flatnonzero(mask)]
    while len(rings) <= _WIDEST_FLANK and len(rings[-1]):
        ring = grid.neighbours(rings[-1])
        rings.append(ring[~reached[ring]])
        reached[ring] = True
    rings = [ring for ring in rings[1:] if len(ring)]
    # The lower quartile passes over the objects that a ring crosses.
    levels = [np.quantile(values[ring], 0.25) for ring in rings]
    least_fall = _STEEPEST_FALL
    for ring, level, further in zip(rings, levels, levels[2:], strict=False):
        if level - further < least_fall:
            break
        mask[ring], least_fall = True, _GENTLEST_FALL
    return grid.shaped(mask)


def _edge_area(heights: np.ndarray, inside: np.ndarray, image: Image) -> int:
    """Count the pixels inside that lie on an edge.

    There are none if those pixels show only noise. Two faint classes have no clear edges, so then all pixels count.
    """
    grid = Grid(inside, image.couplings, threads=1)
    plane = grid.flat(heights[None])
    steps = np.abs(grid.differences(plane, _POINTS))
    if not steps.size or is_featureless(grid, plane[0]):
        return 0
    blurred = diffuse(grid, plane, _EDGE_BLUR_STEPS)[0]
    if excess_kurtosis(blurred[grid.inside.view(bool)]) < _TWO_CLASSES:
        return grid.n_sites
    noise = np.sqrt(np.mean(np.square(steps[steps <= np.quantile(steps, 0.9)])))
    return int(np.count_nonzero(np.linalg.norm(grid.gradients(blurred), axis=0) > _EDGE_SLOPE * noise))
