"""What one block holds of each object, in a form in which the parts from several blocks add up to the object.

Objects are handled as runs of pixels along the last axis. There are far fewer runs than pixels, so ids of any size are
quick to sort.
"""

import itertools
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from napari_mmseg.analysis.hulls import hull_runs
from napari_mmseg.kernels.compiled import exact_kernel
from napari_mmseg.scale.passes import Columns

_DIRECTIONS = 1 << 15
_MOST_LEVELS = 1 << 16  # in a histogram. It is exact for any 16-bit image.


class Ragged(NamedTuple):
    """Some rows for each part, one part after another."""

    rows: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, each: list[np.ndarray]) -> "Ragged":
        return cls(np.concatenate(each), np.array([len(rows) for rows in each]))

    def each(self) -> list[np.ndarray]:
        return np.split(self.rows, np.cumsum(self.lengths)[:-1])

    def regrouped(self, order: np.ndarray, firsts: np.ndarray) -> "Ragged":
        """Put the parts in this order, and then join each of the `firsts` with those up to the next."""
        starts, lengths = (np.cumsum(self.lengths) - self.lengths)[order], self.lengths[order]
        return Ragged(self.rows[_ranges(starts, lengths)], np.add.reduceat(lengths, firsts))


class Runs(NamedTuple):
    """Runs of one id along the last axis of an array."""

    starts: np.ndarray  # (runs, axes)
    lengths: np.ndarray
    ids: np.ndarray

    @classmethod
    def of(cls, objects: np.ndarray) -> "Runs":
        """Return the runs of all ids but 0, in the order of the ids."""
        flat = objects.ravel().view(np.uint8) if objects.dtype == bool else objects.ravel()
        is_first = np.empty(flat.size, bool)
        np.not_equal(flat[1:], flat[:-1], out=is_first[1:])
        is_first[:: objects.shape[-1]] = True
        firsts = np.flatnonzero(is_first)
        lengths, ids = np.diff(firsts, append=flat.size), flat[firsts]
        order = np.flatnonzero(ids)
        order = order[np.argsort(ids[order], kind="stable")]
        return cls(np.transpose(np.unravel_index(firsts[order], objects.shape)), lengths[order], ids[order])

    @property
    def firsts(self) -> np.ndarray:
        """The first run of each id."""
        return _firsts(self.ids)

    def only(self, chosen: np.ndarray) -> "Runs":
        return Runs(self.starts[chosen], self.lengths[chosen], self.ids[chosen])


@dataclass(frozen=True, eq=False)
class Parts:
    ids: np.ndarray  # of each part's object
    sums: Columns  # what adds up over an object's parts
    runs: Ragged  # Each row is a run's first pixel in the frame, and its length.
    channels: list[Ragged]  # the finite values, or rows of a value and its count in a histogram

    @classmethod
    def of(cls, runs: Runs, corner: np.ndarray, boundaries: np.ndarray, rim: np.ndarray, channels: np.ndarray) -> Self:
        """`runs`, `rim` and `channels` are those of a block that starts at `corner`. `boundaries` is for each run."""
        firsts, lengths = runs.firsts, runs.lengths
        pixels = _ranges(np.ravel_multi_index(tuple(runs.starts.T), rim.shape), lengths)
        sizes = np.add.reduceat(lengths, firsts)
        first_pixels = np.cumsum(sizes) - sizes
        middles = (runs.starts + corner).astype(np.float64)
        middles[:, -1] += (lengths - 1) / 2
        positions = middles * lengths[:, None]
        products = np.stack([np.add.reduceat(positions * each[:, None], firsts) for each in middles.T], axis=1)
        products[:, -1, -1] += np.add.reduceat((lengths.astype(np.float64) ** 3 - lengths) / 12, firsts)
        sums = {
            "pixels": sizes,
            "positions": np.add.reduceat(positions, firsts),
            "products": products,
            "boundary": np.add.reduceat(boundaries, firsts),
            "rim": np.logical_or.reduceat(rim.ravel()[pixels], first_pixels).astype(np.int64),
        }
        values = [_finite(Ragged(channel.ravel()[pixels], sizes)) for channel in channels]
        placed = np.c_[runs.starts + corner, lengths].astype(np.int32)
        return cls(runs.ids[firsts], sums, Ragged(placed, np.diff(firsts, append=len(lengths))), values)

    @classmethod
    def from_notes(cls, notes: Columns) -> Self:
        def ragged(name: str) -> Ragged:
            return Ragged(notes[f"rows {name}"], notes[f"lengths {name}"])

        sums = {name.removeprefix("sum "): column for name, column in notes.items() if name.startswith("sum ")}
        n_channels = sum(name.startswith("rows ") for name in notes) - 1
        return cls(notes["ids"], sums, ragged("runs"), [ragged(str(channel)) for channel in range(n_channels)])

    def as_notes(self) -> Columns:
        notes = {"ids": self.ids} | {f"sum {name}": column for name, column in self.sums.items()}
        for name, (rows, lengths) in (("runs", self.runs), *enumerate(self.channels)):
            notes |= {f"rows {name}": rows, f"lengths {name}": lengths}
        return notes

    def merged(self) -> Self:
        """Return one part for each id, in the order of the ids."""
        if (self.ids[1:] > self.ids[:-1]).all():
            return self
        order = np.argsort(self.ids, kind="stable")
        firsts = _firsts(self.ids[order])
        sums = {name: np.add.reduceat(column[order], firsts) for name, column in self.sums.items()}
        channels = [channel.regrouped(order, firsts) for channel in self.channels]
        return type(self)(self.ids[order][firsts], sums, self.runs.regrouped(order, firsts), channels)

    def condensed(self) -> Self:
        """Return the parts with only the runs that their hulls need, and with histograms in place of their values."""
        channels = [Ragged.of([_histogram(rows) for rows in channel.each()]) for channel in self.channels]
        return replace(self, runs=Ragged.of([hull_runs(runs) for runs in self.runs.each()]), channels=channels)


def boundary_sizes(runs: Runs, objects: np.ndarray, corner: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return each run's share of its object's perimeter or surface, by Crofton's formula.

    The runs are those of a block that starts at `corner` in `objects`, which also holds the pixels around the block.
    """
    ways, weights = _crofton_weights(tuple(steps.tolist()))
    padded = np.pad(objects.astype(np.int64 if objects.itemsize > 4 else np.int32, order="C"), 1)
    strides = np.array(padded.strides) // padded.itemsize
    return _crossings(padded.ravel(), (runs.starts + corner + 1) @ strides, runs.lengths, ways @ strides, weights)


@lru_cache(16)
def _crofton_weights(steps: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the 4 or 13 directions to a pixel's neighbours, and the boundary that leaving an object in each counts."""
    ways = np.array([way for way in itertools.product((-1, 0, 1), repeat=len(steps)) if way > (0,) * len(steps)])
    lengths = np.linalg.norm(ways * steps, axis=1)
    # Each direction stands for those that are nearest to it.
    around = np.random.default_rng(0).normal(size=(_DIRECTIONS, len(steps)))
    shares = np.bincount(np.abs(around @ (ways * steps).T / lengths).argmax(axis=1), minlength=len(ways)) / len(around)
    # A line enters an object as often as it leaves, so each leaving counts twice.
    return ways, 2 * (np.pi / 2 if len(steps) == 2 else 2) * shares * np.prod(steps) / lengths


@exact_kernel
def _crossings(
    objects: np.ndarray, starts: np.ndarray, lengths: np.ndarray, shifts: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    sizes = np.zeros(len(starts))
    for run in range(len(starts)):
        own = objects[starts[run]]
        for way in range(len(shifts)):
            leaving = 0
            for other in objects[starts[run] + shifts[way] : starts[run] + shifts[way] + lengths[run]]:
                leaving += other != own
            sizes[run] += leaving * weights[way]
    return sizes


def _firsts(ids: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.append(True, ids[1:] != ids[:-1])[: len(ids)])


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the indices of these ranges, end to end."""
    indices = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    indices += np.arange(len(indices))
    return indices


def _finite(channel: Ragged) -> Ragged:
    values, lengths = channel
    if (is_finite := np.isfinite(values)).all():
        return channel
    return Ragged(values[is_finite], np.add.reduceat(is_finite, np.cumsum(lengths) - lengths, dtype=np.int64))


def _histogram(rows: np.ndarray) -> np.ndarray:
    """Return rising values with their counts, from single values or from such rows.

    Where there are too many, neighbouring values give way to their mean. The least and the greatest stay as they are.
    """
    if rows.ndim == 1:
        values, counts = (each.astype(np.float64) for each in np.unique(rows, return_counts=True))
    else:
        values, places = np.unique(rows[:, 0], return_inverse=True)
        counts = np.bincount(places, rows[:, 1]).astype(np.float64)
    if len(values) > _MOST_LEVELS:
        # Bins get equal counts, so that none grows wide however often histograms are joined.
        bins = (np.cumsum(counts) - counts) * (_MOST_LEVELS / 2) // counts.sum()
        firsts = np.union1d(_firsts(bins), [1, len(values) - 1])
        sums, counts = np.add.reduceat(values * counts, firsts), np.add.reduceat(counts, firsts)
        values = np.r_[values[0], (sums / counts)[1:-1], values[-1]]
    return np.c_[values, counts]
