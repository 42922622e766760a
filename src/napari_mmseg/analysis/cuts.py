"""Test the cuts that a watershed proposes, and keep those that follow a neck or a seam.

A *neck* is narrower than the lobes on both sides, and the outline turns inwards at each of its ends. Deep notches make
up for a lack of narrowing. An even rod has neither. A ring, a bent worm or a nucleus with a hole fails the second test,
since one end of any cut lies on a convex side.

A *seam* is darker than both lobes along most of its length, which a dark spot is not.

Arrays are one frame. `steps` is the pixel size per axis, in units of the finest.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

_GRID = 0.7  # pixels. The depth of an even rod varies by up to this much with its place on the grid.
_NECK = 0.03  # A neck must also be shallower than its lobe by this share.
_NOTCH = 0.02  # The share of object around the end of a cut must exceed a half by this much.
_NOTCH_RADIUS, _LEAST_RADIUS = 0.6, 3.0  # That share is taken at this part of the lobes' depth, or this many pixels.
_GRID_NOTCH = 0.5  # pixels. The grid alone can raise that share by this much, divided by the radius.
_DEEP_NOTCH = 0.06  # Notches that exceed the grid's by this share need no narrowing.
_CONVEX_END = 0.3  # This quantile over the pixels at a cut's ends stands for its least concave end.
_SEAM, _GRAINS = 0.1, 0.5  # A seam is darker by this share of the contrast, plus this many deviations of the grain.
_BRIGHT = 0.8  # This quantile stands for the contrast of a lobe or a cut, since dark spots do not move it.
_SAMPLES = 48  # on a circle. A sphere has twice as many.


@dataclass(frozen=True, eq=False)
class Terrain:
    """What cuts are judged by."""

    solid: np.ndarray  # the objects, without pinholes
    filled: np.ndarray  # the objects, without any holes
    depth: np.ndarray  # the distance from the outline of `solid`
    contrast: np.ndarray  # over the background, which is 0
    grain: float  # the standard deviation of the contrast within an object
    steps: np.ndarray


def merged_lobes(lobes: np.ndarray, terrain: Terrain, strictness: float) -> np.ndarray:
    """Join the lobes that no neck or seam parts. The numbers that are left have gaps.

    In each round a lobe joins only one deeper neighbour, so a scrap between two objects cannot fuse them.
    """
    here, there = _faces(lobes)
    owner, inside = np.arange(lobes.max() + 1), np.flatnonzero(lobes)
    numbers = lobes.flat[inside]
    peaks, sizes = np.zeros(len(owner)), np.bincount(numbers, minlength=len(owner)).astype(float)
    np.maximum.at(peaks, numbers, terrain.depth.flat[inside])
    level_sums = sizes * _quantiles(numbers, terrain.contrast.flat[inside], _BRIGHT, len(owner))
    while len(here):
        first, second = owner[lobes.flat[here]], owner[lobes.flat[there]]
        is_cut = first != second
        here, there, first, second = here[is_cut], there[is_cut], first[is_cut], second[is_cut]
        keys, cut_of_face = np.unique(
            np.minimum(first, second) * len(owner) + np.maximum(first, second), return_inverse=True
        )
        pairs = np.array(np.divmod(keys, len(owner)))
        pairs = np.where(peaks[pairs[0]] < peaks[pairs[1]], pairs, pairs[::-1])  # The shallower lobe comes first.
        pixels, cuts = np.append(here, there), np.tile(cut_of_face, 2)
        levels = (level_sums / np.maximum(sizes, 1))[pairs].min(axis=0)
        evidence = np.maximum(_necks(pixels, cuts, peaks[pairs], terrain), _seams(pixels, cuts, levels, terrain))
        weakest_first = np.argsort(evidence, kind="stable")
        weakest_first = weakest_first[evidence[weakest_first] < strictness]
        if not len(weakest_first):
            break
        joining, places = np.unique(pairs[0, weakest_first], return_index=True)
        target = np.arange(len(owner))
        target[joining] = pairs[1, weakest_first[places]]
        while not np.array_equal(target, target[target]):
            target = target[target]
        owner = target[owner]
        sizes, level_sums = (np.bincount(target, each, len(owner)) for each in (sizes, level_sums))
    return owner.astype(lobes.dtype)[lobes]


def _necks(pixels: np.ndarray, cuts: np.ndarray, depths: np.ndarray, terrain: Terrain) -> np.ndarray:
    """Return each cut's evidence of a neck, which is enough from 1 up. `depths` are those of its two lobes."""
    peaks, saddles = depths.min(axis=0), np.zeros(depths.shape[1])
    np.maximum.at(saddles, cuts, terrain.depth.flat[pixels])
    narrowing = (peaks - saddles) / (_GRID + _NECK * peaks)
    is_end = _is_on_outline(pixels, terrain.solid)
    radii = np.maximum(_NOTCH_RADIUS * np.sqrt(depths.prod(axis=0))[cuts[is_end]], _LEAST_RADIUS)
    excess = _object_shares(pixels[is_end], radii, terrain) - 0.5
    # Every hole is a notch, so ends on holes must not outvote a smooth outer outline.
    is_outer = _is_on_outline(pixels[is_end], terrain.filled)
    notches = np.minimum(
        _quantiles(cuts[is_end], excess, _CONVEX_END, len(peaks), empty=np.inf),
        _quantiles(cuts[is_end][is_outer], excess[is_outer], _CONVEX_END, len(peaks), empty=np.inf),
    )
    # Ovals that lie side by side have deep notches, but are hardly narrower between them.
    beyond_grid = notches - _GRID_NOTCH / np.maximum(_NOTCH_RADIUS * peaks, 1)
    narrowing += np.nan_to_num(beyond_grid.clip(0), posinf=0) / _DEEP_NOTCH
    # Below the default strictness, the evidence falls to 0 only for an outline that is as convex as a disc.
    bulge = _NOTCH_RADIUS / (2 * np.pi)
    return np.minimum(narrowing, np.maximum(notches / _NOTCH, (notches + bulge) / (_NOTCH + bulge)))


def _seams(pixels: np.ndarray, cuts: np.ndarray, levels: np.ndarray, terrain: Terrain) -> np.ndarray:
    """Return each cut's evidence of a seam, which is enough from 1 up. `levels` is the contrast of its dimmer lobe."""
    dips = levels - _quantiles(cuts, terrain.contrast.flat[pixels], _BRIGHT, len(levels))
    return dips / (_SEAM * np.abs(levels) + _GRAINS * terrain.grain + 1e-9)


def _faces(lobes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices of the two pixels at every face between different lobes."""
    here, there = [], []
    for axis in range(lobes.ndim):
        low, high = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        is_face = (lobes[low] != lobes[high]) & (lobes[low] > 0) & (lobes[high] > 0)
        here.append(np.ravel_multi_index(np.nonzero(is_face), lobes.shape))
        there.append(here[-1] + int(np.prod(lobes.shape[axis + 1 :])))
    return np.concatenate(here), np.concatenate(there)


def _is_on_outline(pixels: np.ndarray, solid: np.ndarray) -> np.ndarray:
    """Tell which pixels touch the background, even by a corner. The image's own edge is no outline."""
    points = np.array(np.unravel_index(pixels, solid.shape)).T
    neighbours = points[:, None] + np.indices((3,) * solid.ndim).reshape(solid.ndim, -1).T - 1
    return np.asarray(~_at(solid, neighbours).all(axis=1))


def _object_shares(pixels: np.ndarray, radii: np.ndarray, terrain: Terrain) -> np.ndarray:
    """Return the share of object on a circle or sphere around each pixel of an outline. A flat side has a half."""
    points = np.array(np.unravel_index(pixels, terrain.solid.shape)).T
    offsets = radii[:, None, None] * _directions(terrain.solid.ndim) / terrain.steps
    shares = _at(terrain.solid, np.rint(points[:, None] + offsets).astype(int)).mean(axis=1)
    # A pixel's centre lies half a pixel inside the outline, which alone would raise the share by this much.
    return shares - 0.5 / radii / (np.pi if terrain.solid.ndim == 2 else 2)


@cache
def _directions(ndim: int) -> np.ndarray:
    """Return unit vectors that are spread evenly."""
    places = (np.arange(_SAMPLES * (ndim - 1)) + 0.5) / (_SAMPLES * (ndim - 1))
    if ndim == 2:
        return np.c_[np.cos(2 * np.pi * places), np.sin(2 * np.pi * places)]
    heights, angles = 2 * places - 1, np.pi * (3 - np.sqrt(5)) * np.arange(len(places))
    return np.c_[heights, np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(angles), np.sin(angles)]]


def _at(values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Look up (..., axes) points, of which those outside the image take the nearest pixel."""
    return values.flat[np.ravel_multi_index(tuple(np.moveaxis(points, -1, 0)), values.shape, mode="clip")]


def _quantiles(groups: np.ndarray, values: np.ndarray, quantile: float, count: int, empty: float = 0) -> np.ndarray:
    """Return a quantile of the values in each of `count` groups."""
    sizes = np.bincount(groups, minlength=count)
    places = np.cumsum(sizes) - sizes + np.rint(quantile * np.maximum(sizes - 1, 0)).astype(int)
    ordered = np.append(values[np.lexsort((values, groups))], 0)
    return np.where(sizes > 0, ordered[places], empty)
