"""Pixels or voxels as one flat, padded run of sites, which suits the kernels in any number of dimensions."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from napari_mmseg.kernels.compiled import map_on_threads
from napari_mmseg.kernels.lanes import WIDTH

R = TypeVar("R")

# Bands do not depend on the thread count, so neither do the sums over them.
_BAND = 1 << 16
_STRETCH, _HALOS = 1 << 18, 12  # the least length of a stretch, in sites and as a multiple of its overlap
_CACHE_LINE = 16  # in float32
_GOLDEN = 0.618034


class Grid:
    """The layout of an image's pixels as flat planes, and the links between neighbours.

    Site n's neighbours along direction d are n ± strides[d]. Padding at both ends of a plane makes them safe to read.
    With a `reach` above 1, neighbours are that many pixels apart along the finest axes.
    """

    def __init__(
        self, inside: np.ndarray, couplings: tuple[float, ...], threads: int | None = None, reach: int = 1
    ) -> None:
        self.shape = inside.shape
        self.threads = threads
        self.n_sites = int(np.count_nonzero(inside))
        self.axes = tuple(axis for axis, coupling in enumerate(couplings) if coupling > 0 and self.shape[axis] > 1)
        self.couplings = np.array([couplings[axis] for axis in self.axes], float)
        self._steps = np.array([math.prod(self.shape[axis + 1 :]) for axis in self.axes], np.int64)
        self._start = _whole_lines(reach * int(self._steps.max(initial=0)))
        self._stop = self._start + inside.size
        # An odd number of cache lines keeps the planes of an array from evicting each other.
        self._length = _whole_lines(self._stop + self._start + WIDTH) | _CACHE_LINE

        self.inside = self.planes(1, np.uint8)[0]
        self.shaped(self.inside)[...] = inside
        gaps = reaches(reach, self.couplings)
        self.strides, self.full_link = self._steps * gaps, 1
        self.links = self.planes(len(self.axes), np.uint8)  # 1 where a site and its next neighbour are both inside
        for link, axis, gap in zip(self.shaped(self.links), self.axes, gaps, strict=True):
            along = np.moveaxis(self.shaped(self.inside), axis, 0)
            np.bitwise_and(along[:-gap], along[gap:], out=np.moveaxis(link, axis, 0)[:-gap])

    @cached_property
    def n_edges(self) -> np.ndarray:
        """The number of links in each direction."""
        return np.array([np.count_nonzero(link) for link in self.links], float)

    def with_links(self, links: np.ndarray, full_link: int = 1) -> "Grid":
        """Return the same layout with other (directions, sites) uint8 links, which weigh from 0 to `full_link`."""
        grid = copy.copy(self)
        grid.links, grid.full_link = links, full_link
        return grid

    def within(self, labels: np.ndarray) -> "Grid":
        """Return the same layout without the links between sites whose flat labels differ."""
        links = self.links.copy()
        for link, stride in zip(links, self.strides, strict=True):
            link[:-stride] *= labels[:-stride] == labels[stride:]
        return self.with_links(links, self.full_link)

    def stretches(self, margin: int, count: int) -> Iterator[tuple["Grid", slice, slice, np.ndarray]]:
        """Cut the sites into overlapping stretches, so that work on many planes stays in the processor's cache.

        Each stretch overlaps its neighbours by `margin` links. For each one, this yields:

        - a grid for the stretch and its overlap, on which `shaped` and `flat` do not work;
        - the slice of this grid's flat planes that it covers;
        - the slice of its own planes that lies between the overlaps;
        - (2, count, sites) scratch planes. They are reused and not cleared, since fresh memory is slow.
        """
        halo = _whole_lines(margin * int(self.strides.max(initial=0)))
        length = max(_STRETCH, _HALOS * halo)
        longest = min(length + 2 * (halo + self._start + _CACHE_LINE) + WIDTH, self._length)
        work = _aligned_zeros(2 * count * longest, np.float32)
        for start in range(self._start, self._stop, length):
            stop, part = min(start + length, self._stop), copy.copy(self)
            first, last = max(start - halo, self._start), min(stop + halo, self._stop)
            wide = slice(first - self._start, min(_whole_lines(last + self._start + WIDTH) | _CACHE_LINE, self._length))
            part._stop, part._length = last - wide.start, wide.stop - wide.start
            part.inside, part.links = self.inside[wide], np.ascontiguousarray(self.links[:, wide])
            planes = work[: 2 * count * part._length].reshape(2, count, -1)
            yield part, wide, slice(start - wide.start, stop - wide.start), planes

    def planes(self, count: int, dtype: type = np.float32, margin: int = 0) -> np.ndarray:
        """Allocate (count, padded sites) zeros that start on a cache line. `margin` adds padding at both ends."""
        length = self._length + 2 * margin
        return _aligned_zeros(count * length, dtype).reshape(count, length)

    def shaped(self, flat: np.ndarray) -> np.ndarray:
        """Return a view of flat planes in which the last axis has the image's shape."""
        return flat[..., self._start : self._stop].reshape(*flat.shape[:-1], *self.shape)

    def flat(self, shaped: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        """Copy (count, *shape) planes to the flat, padded layout, with 0 outside the mask."""
        planes = self.planes(len(shaped), dtype)
        np.copyto(self.shaped(planes), shaped, where=self.shaped(self.inside).view(bool), casting="unsafe")
        return planes

    def subsample(self, marked: np.ndarray, count: int) -> np.ndarray:
        """Return at most `count` of the sites at which a flat plane is not 0, spread evenly."""
        sites = np.flatnonzero(marked)
        return sites if len(sites) <= count else sites[_scattered(count, len(sites))]

    def unravel(self, sites: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.unravel_index(sites - self._start, self.shape)

    @cached_property
    def finest(self) -> list[int]:
        """The directions in which neighbours are closest, or nearly so. There are none if no site has a neighbour."""
        couplings = self.couplings * (self.n_edges > 0)
        return np.flatnonzero(couplings > 0.75 * couplings.max(initial=0)).tolist()

    def ranked(self, plane: np.ndarray, count: int) -> np.ndarray:
        """Return at most `count` sites, at even steps from the lowest value of a flat plane to the highest.

        Unlike `subsample`, this picks the same pixels when the image is flipped or transposed, unless their values tie.
        """
        sites = np.flatnonzero(self.inside)
        if len(sites) <= count:
            return sites
        ranks = (np.arange(count) + 0.5) * len(sites) / count
        return sites[np.argsort(plane[sites])[ranks.astype(int)]]

    def neighbours(self, sites: np.ndarray) -> np.ndarray:
        """Return the sites that are linked to any of these."""
        found = [sites[:0]]
        for linked, stride in zip(self.links, self.strides, strict=True):
            found += [sites[linked[sites] > 0] + stride, sites[linked[sites - stride] > 0] - stride]
        return np.unique(np.concatenate(found))

    def steps(self, planes: np.ndarray, d: int) -> np.ndarray:
        """Return the difference of flat planes across every link in direction `d`, and 0 where there is no link."""
        stride = self.strides[d]
        return (planes[:, stride:] - planes[:, :-stride]) * (self.links[d, :-stride] > 0)

    def differences(self, planes: np.ndarray, count: int) -> np.ndarray:
        """Return (planes, links) float64 differences across at most `count` links in each of the finest directions."""
        found = [np.zeros((len(planes), 0))]
        for d in self.finest:
            sites = self.subsample(self.links[d], count)
            found.append(np.subtract(planes[:, sites + self.strides[d]], planes[:, sites], dtype=np.float64))
        return np.hstack(found)

    def gradients(self, plane: np.ndarray) -> np.ndarray:
        """Return a flat plane's (directions, N) forward differences, at the N sites that have all of them."""
        sites = np.flatnonzero(self.links.all(axis=0) & (self.inside > 0))
        return (plane[sites + self.strides[:, None]] - plane[sites]) * self.couplings[:, None].astype(plane.dtype)

    def slopes(self, planes: np.ndarray, sites: np.ndarray) -> np.ndarray:
        """Return the length of the flat planes' gradient at these sites, by central differences."""
        squares = np.zeros(len(sites))
        for linked, stride, coupling in zip(self.links, self.strides, self.couplings, strict=True):
            ahead, behind = sites + stride * linked[sites], sites - stride * linked[sites - stride]
            squares += np.square(coupling * (planes[:, ahead] - planes[:, behind]) / 2).sum(axis=0)
        return np.sqrt(squares)

    def over_bands(self, work: Callable[[int, int], R]) -> list[R]:
        """Call `work(start, stop)` for each band of sites, in parallel. It may overrun the last by one vector."""
        starts = range(self._start, self._stop, _BAND)
        return map_on_threads(lambda start: work(start, min(start + _BAND, self._stop)), starts, self.threads)


@dataclass(frozen=True, eq=False)
class Planes:
    """F values at each site of a grid."""

    grid: Grid
    values: np.ndarray  # (F, sites) flat planes of the grid, 0 outside


def reaches(reach: int, couplings: tuple[float, ...] | np.ndarray) -> np.ndarray:
    """Convert a distance in pixels of the finest axis to whole pixels along each axis, at least 1."""
    return np.maximum(np.round(reach * np.asarray(couplings)), 1).astype(np.int64)


def _scattered(count: int, length: int) -> np.ndarray:
    """Pick one index from each of `count` equal parts, irregularly, so as not to alias with a pattern in the image."""
    numbers = np.arange(count)
    return ((numbers + numbers * _GOLDEN % 1) * length / count).astype(np.int64)


def _aligned_zeros(count: int, dtype: type) -> np.ndarray:
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    skip = -raw.ctypes.data % 64
    return raw[skip : skip + size].view(dtype)


def _whole_lines(length: int) -> int:
    return -(-length // _CACHE_LINE) * _CACHE_LINE
