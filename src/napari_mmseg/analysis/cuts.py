"""Test the cuts that a watershed proposes, and keep those that follow a neck or a seam.

A *neck* is narrower than the lobes on both sides, and the outline turns inwards at each of its ends. Deep notches make
up for a lack of narrowing. An even rod has neither. A ring, a bent worm or a nucleus with a hole fails the second test,
since one end of any cut lies on a convex side.

A *seam* is darker than both lobes along most of its length, which a dark spot is not.

Each cut between two lobes is surveyed once, over all the blocks that it runs through. The lobes are then joined on the
graph of those surveys. `steps` is the pixel size per axis, in units of the finest.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, partial

import numpy as np

from napari_mmseg.analysis.basins import Basins
from napari_mmseg.analysis.blurs import FURTHEST
from napari_mmseg.core.state import Steps
from napari_mmseg.kernels.compiled import exact_kernel
from napari_mmseg.scale.fields import Field, Renumbered, block_numbers
from napari_mmseg.scale.passes import Block, Columns, Made, Workspace, addressed, concatenated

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
_PIXEL_BYTES = 56  # This allows for a noisy class, in which nearly every pixel lies at a cut.


class Ground(IntEnum):
    """What a pixel is. From `PINHOLE` up it counts as solid."""

    OUTSIDE = 0
    HOLE = 1
    PINHOLE = 2
    OBJECT = 3


@dataclass(frozen=True, eq=False)
class Terrain:
    """What cuts are judged by."""

    ground: Field
    depth: Field  # float16, the distance from the outline of what is solid
    contrast: Field  # float16, over the background, which is 0
    grain: float  # the standard deviation of the contrast within an object
    steps: np.ndarray


def merged_lobes(space: Workspace, lobes: Basins, terrain: Terrain, strictness: float) -> Steps[Renumbered]:
    """Join the lobes that no neck or seam parts. The numbers that are left have gaps."""
    shape, steps = terrain.ground.shape, terrain.steps
    halo = np.ceil(_notch_radii(lobes.peaks.max(), len(shape)) / steps).astype(int) + 2
    piece = space.piece(shape, halo // 4, _PIXEL_BYTES)  # Only one byte of a pixel is read with that halo.
    homes = block_numbers(np.array(np.unravel_index(lobes.homes, shape)), shape, piece)
    inputs = [(lobes.numbers, 1), (terrain.depth, 1), (terrain.contrast, 1), (terrain.ground, halo)]
    sent = yield from space.run("tracing cuts", partial(_trace, lobes.peaks, homes, halo, steps), inputs, piece)
    done = yield from space.run("judging cuts", _survey, [], piece, mail=sent)
    cuts, own = concatenated(done.notes("cut ")), concatenated(done.notes("lobe "))
    if not cuts:
        return lobes.numbers
    # The order of the cuts decides between equal ones, so it must not depend on the blocks.
    cuts = _rows(cuts, np.argsort(cuts["pair"]))
    sizes, levels = (np.bincount(own["number"], own[name], len(homes)) for name in ("size", "level"))
    owners = _owners(cuts, lobes.peaks, sizes, levels, terrain.grain, strictness)
    return lobes.numbers.through(owners.astype(np.int32))


def _owners(
    cuts: Columns, peaks: np.ndarray, sizes: np.ndarray, levels: np.ndarray, grain: float, strictness: float
) -> np.ndarray:
    """Return for each lobe the deepest one of its object.

    In each round a lobe joins only one deeper neighbour, so a scrap between two objects cannot fuse them.
    """
    owner, level_sums = np.arange(len(peaks)), sizes * levels
    while True:
        first, second = (owner[lobe] for lobe in np.divmod(cuts["pair"], 1 << 32))
        cuts, keys = _rows(cuts, first != second), _pairs(first, second)[first != second]
        # Where lobes have joined, several surveyed cuts together make one.
        keys, whole = np.unique(keys, return_inverse=True)
        pairs = np.array(np.divmod(keys, 1 << 32))
        pairs = np.where(peaks[pairs[0]] < peaks[pairs[1]], pairs, pairs[::-1])  # The shallower lobe comes first.
        dimmer = (level_sums / np.maximum(sizes, 1))[pairs].min(axis=0)
        evidence = np.maximum(_necks(cuts, whole, peaks[pairs[0]]), _seams(cuts, whole, dimmer, grain))
        weakest_first = np.argsort(evidence, kind="stable")
        weakest_first = weakest_first[evidence[weakest_first] < strictness]
        if not len(weakest_first):
            return owner
        joining, places = np.unique(pairs[0, weakest_first], return_index=True)
        target = np.arange(len(owner))
        target[joining] = pairs[1, weakest_first[places]]
        while not np.array_equal(target, target[target]):
            target = target[target]
        owner = target[owner]
        sizes, level_sums = (np.bincount(target, each, len(owner)) for each in (sizes, level_sums))


def _necks(cuts: Columns, whole: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Return each whole cut's evidence of a neck, which is enough from 1 up. `peaks` is of its shallower lobe."""
    saddles = np.zeros(len(peaks), np.float32)
    np.maximum.at(saddles, whole, cuts["saddle"])
    narrowing = (peaks - saddles) / (_GRID + _NECK * peaks)
    # Every hole is a notch, so ends on holes must not outvote a smooth outer outline.
    notches = np.minimum(
        _quantiles(whole, cuts["notch"], cuts["ends"], _CONVEX_END, len(peaks)),
        _quantiles(whole, cuts["outer notch"], cuts["outer ends"], _CONVEX_END, len(peaks)),
    )
    # Ovals that lie side by side have deep notches, but are hardly narrower between them.
    beyond_grid = notches - _GRID_NOTCH / np.maximum(_NOTCH_RADIUS * peaks, 1)
    narrowing += np.nan_to_num(beyond_grid.clip(0), posinf=0) / _DEEP_NOTCH
    # Below the default strictness, the evidence falls to 0 only for an outline that is as convex as a disc.
    bulge = _NOTCH_RADIUS / (2 * np.pi)
    return np.minimum(narrowing, np.maximum(notches / _NOTCH, (notches + bulge) / (_NOTCH + bulge)))


def _seams(cuts: Columns, whole: np.ndarray, levels: np.ndarray, grain: float) -> np.ndarray:
    """Return each whole cut's evidence of a seam, which is enough from 1 up. `levels` is of its dimmer lobe."""
    dips = levels - _quantiles(whole, cuts["contrast"], cuts["pixels"], _BRIGHT, len(levels))
    return dips / (_SEAM * np.abs(levels) + _GRAINS * grain + 1e-9)


def _trace(
    peaks: np.ndarray,
    homes: np.ndarray,
    halo: np.ndarray,
    steps: np.ndarray,
    block: Block,
    lobes: np.ndarray,
    depth: np.ndarray,
    contrast: np.ndarray,
    ground: np.ndarray,
) -> Made:
    """Send what a block holds of each lobe and cut to the home block of that lobe, or of the cut's later lobe."""
    inner, volume = block.inner(1), np.ascontiguousarray(lobes).reshape(-1, *lobes.shape[-2:])
    # The kernels take a plane as a volume of one slice.
    lift = 3 - lobes.ndim, 0
    first, stop = np.pad([part.start for part in inner], lift), np.pad([part.stop for part in inner], lift).clip(1)
    pixels, pairs = _faces(volume, first, stop)
    ways, shift = (
        np.pad(_directions(lobes.ndim) / steps, ((0, 0), lift)),
        np.pad(block.corner(1) - block.corner(halo), lift),
    )
    ground = np.ascontiguousarray(ground).reshape(-1, *ground.shape[-2:])
    radii = _notch_radii(np.sqrt(peaks[pairs >> 32] * peaks[pairs & 0xFFFFFFFF]), lobes.ndim)
    beside, excess = _surroundings(ground, pixels, volume.shape, shift, radii, ways)
    # A pixel's centre lies half a pixel inside the outline, which alone would raise the share by this much.
    excess -= 0.5 + 0.5 / radii / (np.pi if lobes.ndim == 2 else 2)
    traces = {"pair": pairs, "depth": depth.ravel()[pixels], "contrast": contrast.ravel()[pixels]}
    notes = addressed(traces | {"beside": beside, "excess": excess}, homes[pairs & 0xFFFFFFFF])
    histogram = _histogram(lobes[inner], contrast[inner])
    return Made(notes=notes | addressed(histogram, homes[histogram["lobe"]]))


def _histogram(lobes: np.ndarray, contrast: np.ndarray) -> Columns:
    """Count the pixels of each lobe by their float16 contrast, in bins that the last three bits do not tell apart."""
    inside = lobes > 0
    keys, counts = np.unique(
        lobes[inside].astype(np.int64) << 16 | contrast[inside].view(np.uint16) & 0xFFF8, return_counts=True
    )
    levels = (keys | 4).astype(np.uint16).view(np.float16)
    return {"lobe": (keys >> 16).astype(np.int32), "level": levels, "count": counts.astype(np.int32)}


def _survey(block: Block, mail: Iterable[Columns]) -> Made:
    """Sum up the lobes and the cuts that are at home in a block."""
    got = concatenated(mail)
    notes: Columns = {}
    if "lobe" in got:
        numbers, lobes = np.unique(got["lobe"], return_inverse=True)
        levels = _quantiles(lobes, got["level"], got["count"], _BRIGHT, len(numbers))
        notes |= {"lobe number": numbers, "lobe size": np.bincount(lobes, got["count"]), "lobe level": levels}
    if "pair" in got:
        pairs, cuts = np.unique(got["pair"], return_inverse=True)
        saddles = np.zeros(len(pairs), np.float32)
        np.maximum.at(saddles, cuts, got["depth"].astype(np.float32))
        notes |= {"cut pair": pairs, "cut saddle": saddles}
        for name, counted, values, weights, quantile in (
            ("contrast", "pixels", got["contrast"], np.ones(len(cuts), bool), _BRIGHT),
            ("notch", "ends", got["excess"], got["beside"] < Ground.PINHOLE, _CONVEX_END),
            ("outer notch", "outer ends", got["excess"], got["beside"] == Ground.OUTSIDE, _CONVEX_END),
        ):
            notes[f"cut {name}"] = _quantiles(cuts, values, weights, quantile, len(pairs))
            notes[f"cut {counted}"] = np.bincount(cuts, weights).astype(np.int32)
    return Made(notes=notes)


def _notch_radii(depths: np.ndarray, ndim: int) -> np.ndarray:
    return np.clip(_NOTCH_RADIUS * depths, _LEAST_RADIUS, FURTHEST[ndim])


def _pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return one key for each pair of lobes, whichever way round they are."""
    return np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)


def _rows(table: Columns, rows: np.ndarray) -> Columns:
    return {name: column[rows] for name, column in table.items()}


@exact_kernel
def _faces(lobes: np.ndarray, first: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return both pixels at each face between lobes, as flat indices with their pairs. The first lies in a box."""
    planes, rows, columns = lobes.shape
    pixels, pairs, count = np.empty(6 * columns, np.int64), np.empty(6 * columns, np.int64), 0
    flat, strides = lobes.ravel(), (rows * columns, columns, 1)
    for z in range(first[0], stop[0]):
        for y in range(first[1], stop[1]):
            if len(pixels) < count + 6 * columns:
                pixels, pairs = np.concatenate((pixels, pixels)), np.concatenate((pairs, pairs))
            for axis in range(3):
                start, has_next = (z * rows + y) * columns, (z + 1 < planes, y + 1 < rows, True)[axis]
                for here in range(start + first[2], start + min(stop[2], columns - (axis == 2)) * has_next):
                    own, other = flat[here], flat[here + strides[axis]]
                    if own != other and own and other:
                        pixels[count], pixels[count + 1] = here, here + strides[axis]
                        pairs[count] = pairs[count + 1] = np.int64(min(own, other)) << 32 | max(own, other)
                        count += 2
    return pixels[:count], pairs[:count]


@exact_kernel
def _surroundings(
    ground: np.ndarray,
    pixels: np.ndarray,
    shape: tuple[int, ...],
    shift: np.ndarray,
    radii: np.ndarray,
    ways: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest ground that each pixel touches, even by a corner, and the share of solid around it.

    The pixels are flat indices for an array of this `shape` that starts at `shift` in `ground`. The share is taken on
    a circle or sphere, and only on an outline, where a flat side has a half. Beyond the edge of the image, the ground
    is that of the nearest pixel.
    """
    planes, rows, columns = ground.shape
    beside, shares = np.full(len(pixels), Ground.OBJECT.value, np.uint8), np.zeros(len(pixels), np.float32)
    for n in range(len(pixels)):
        row, x = pixels[n] // shape[2], pixels[n] % shape[2] + shift[2]
        z, y = row // shape[1] + shift[0], row % shape[1] + shift[1]
        for k in range(max(z - 1, 0), min(z + 2, planes)):
            for j in range(max(y - 1, 0), min(y + 2, rows)):
                for i in range(max(x - 1, 0), min(x + 2, columns)):
                    beside[n] = min(beside[n], ground[k, j, i])
        solid = 0
        for way in range(len(ways) if beside[n] < Ground.PINHOLE.value else 0):
            k = min(max(z + int(np.rint(radii[n] * ways[way, 0])), 0), planes - 1)
            j = min(max(y + int(np.rint(radii[n] * ways[way, 1])), 0), rows - 1)
            i = min(max(x + int(np.rint(radii[n] * ways[way, 2])), 0), columns - 1)
            solid += ground[k, j, i] >= Ground.PINHOLE.value
        shares[n] = solid / len(ways)
    return beside, shares


@cache
def _directions(ndim: int) -> np.ndarray:
    """Return unit vectors that are spread evenly."""
    places = (np.arange(_SAMPLES * (ndim - 1)) + 0.5) / (_SAMPLES * (ndim - 1))
    if ndim == 2:
        return np.c_[np.cos(2 * np.pi * places), np.sin(2 * np.pi * places)]
    heights, angles = 2 * places - 1, np.pi * (3 - np.sqrt(5)) * np.arange(len(places))
    return np.c_[heights, np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(angles), np.sin(angles)]]


def _quantiles(groups: np.ndarray, values: np.ndarray, weights: np.ndarray, quantile: float, count: int) -> np.ndarray:
    """Return a quantile in each of `count` groups, of values that count `weights` times. An empty group gets inf."""
    groups, values, weights = groups[weights > 0], values[weights > 0].astype(np.float32), weights[weights > 0]
    # Floats are ordered as their bits are once the negative ones are inverted, so a single sort does for both keys.
    bits = values.view(np.int32).astype(np.int64)
    order = np.argsort((groups.astype(np.int64) << 32) + np.where(bits < 0, bits ^ 0x7FFFFFFF, bits))
    sizes = np.bincount(groups, weights, count)
    places = np.cumsum(sizes) - sizes + np.rint(quantile * np.maximum(sizes - 1, 0))
    ordered = np.append(values[order], np.float32(np.inf))
    return np.where(sizes > 0, ordered[np.searchsorted(np.cumsum(weights[order]), places, side="right")], np.inf)
