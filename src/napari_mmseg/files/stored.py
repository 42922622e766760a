"""What a format's reader hands over: the samples as they are stored, and what the file says of them."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from napari_mmseg.core.limits import check_size, format_size, memory_limit
from napari_mmseg.files.calibration import Calibration, Scale

UNKNOWN = "?"
MAX_DEFLATE_RATIO = 1032
_MAX_LOADED = 2**28  # bytes; larger files are read piece by piece
# An array may leave this many values blank. Of the rest, it must store one in so many.
_BLANK_VALUES, _SPARSEST = 2**30, 1000
_MOST_NAMES = 8
_MIN_CHUNK = 2**21  # values; smaller chunks cost dask more in book-keeping than they save in reading


class Refusal(ValueError):
    """A reader's own message for users, as against a decoder's error."""


class UnknownAxes(Refusal):
    def __init__(self, problem: str, suggestions: Sequence[str]) -> None:
        super().__init__(f"{problem} Say what the axes are with {' or '.join(f'--axes {s}' for s in suggestions)}.")
        self.suggestions = list(suggestions)


class SeveralSeries(Refusal):
    def __init__(self, count: int, names: Sequence[str] = ()) -> None:
        listed = ", ".join(f"{number} is {name}" for number, name in enumerate(names[:_MOST_NAMES]))
        choices = f"from 0 to {count - 1}" + (f": {listed}" if any(names) else "")
        super().__init__(f"The file holds {count} images (series). Pick one with --series, {choices}.")
        self.count = count


@dataclass(frozen=True, eq=False)
class Stored:
    data: Any  # NumPy or dask
    axes: str  # per axis a letter of TZCYX, S for the samples of a colour, or UNKNOWN
    calibration: Calibration  # its own `axes` are not settled yet
    colour: Literal["plain", "rgb", "cmyk", "lab", "inverted"] = "plain"
    palette: np.ndarray | None = None  # (entries, 3)
    alpha: int | None = None  # an index along S
    alpha_is_a_guess: bool = False  # its writer calls any fourth channel alpha
    no_data: float | None = None
    valid: Any = None  # a mask that is stored beside the data; it has no S, and its C may have length 1
    channel_names: tuple[str, ...] = ()
    levels: tuple[Any, ...] = ()  # coarser copies of `data`
    unnamed: tuple[Scale | None, ...] = ()  # if given, per axis: the scale that it takes along once it has a letter
    is_labels: bool = False  # the file says that its values are ids


@contextmanager
def decoding() -> Iterator[None]:
    """Each decoder has its own error for a damaged file, down to IndexError and struct.error."""
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise Refusal(f"The file cannot be read: {reason}.") from error


def pick_series(count: int, series: int | None, names: Sequence[str] = ()) -> int:
    if count == 0:
        raise Refusal("The file holds no image.")
    if series is None and count > 1:
        raise SeveralSeries(count, names)
    if not 0 <= (series or 0) < count:
        raise Refusal(f"There is no series {series}: the file's are numbered from 0 to {count - 1}.")
    return series or 0


def check_claim(shape: tuple[int, ...], claimed_bytes: float, most_bytes: float) -> None:
    """Refuse a header that promises more than its file can hold."""
    if claimed_bytes > most_bytes or min(shape, default=0) < 0:
        raise Refusal(f"The file is cut short or damaged: it is too small for the shape {shape} in its header.")


def fewest_chunks(shape: Sequence[int], chunk: Sequence[int]) -> int:
    """How many an array must store. The others read as zeros, so a bare header could ask for days of work."""
    return max(1, (math.prod(shape) - _BLANK_VALUES) // (math.prod(chunk) * _SPARSEST))


def check_piece(n_bytes: int, remedy: str = "Save it as a tiled TIFF or a chunked Zarr") -> None:
    """Refuse data that can only be decoded in one piece, if that is too large."""
    if n_bytes > memory_limit() // 2:
        raise Refusal(
            f"The file must be decoded {format_size(n_bytes)} at a time, too much for the memory limit of "
            f"{format_size(memory_limit())}. {remedy}, or raise --memory."
        )


def is_small(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    return math.prod(shape) * dtype.itemsize <= min(_MAX_LOADED, memory_limit() // 4)


def array_of(source: Any, axes: str, pieces: Sequence[int] | None = None) -> Any:
    """In memory if it is small, and otherwise lazy. Unless `pieces` says more, the source is read a plane at a time."""
    shape = tuple(source.shape)
    if is_small(shape, source.dtype):
        return source[(slice(None),) * len(shape)]
    planes = [size if letter in "YXS" else 1 for size, letter in zip(shape, axes, strict=True)]
    return lazy_array(source, axes, pieces or planes)


def lazy_array(source: Any, axes: str, pieces: Sequence[int]) -> Any:
    """A dask array over anything that can be sliced, and that is stored in pieces of this shape."""
    import dask.array

    shape, dtype = tuple(source.shape), np.dtype(source.dtype)
    check_size(tuple(size for size, letter in zip(shape, axes, strict=True) if letter not in "CS"), None)
    chunks = [max(1, min(piece, size)) for piece, size in zip(pieces, shape, strict=True)]
    check_piece(math.prod(chunks) * dtype.itemsize)
    while math.prod(chunks) < _MIN_CHUNK and (short := [a for a in range(len(shape)) if chunks[a] < shape[a]]):
        axis = min(short, key=lambda a: (axes[a] in "TC", chunks[a]))
        chunks[axis] = min(2 * chunks[axis], shape[axis])
    return dask.array.from_array(source, tuple(chunks), name=False, meta=np.empty(0, dtype))


@dataclass(frozen=True)
class RawArray:
    """Samples that lie in a file as they would in memory. It holds no open file, so it can be sent to a cluster."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    stored_dtype: np.dtype

    @property
    def dtype(self) -> np.dtype:
        return self.stored_dtype.newbyteorder("=")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @decoding()
    def __getitem__(self, region: Any) -> np.ndarray:
        return np.array(np.memmap(self.path, self.stored_dtype, "r", self.offset, self.shape)[region], self.dtype)


def raw_array(path: Path, offset: int, shape: tuple[int, ...], dtype: Any, axes: str) -> Any:
    """NumPy or dask, once it is clear that the file holds it all."""
    source = RawArray(path.resolve(), offset, shape, np.dtype(dtype))
    check_claim(shape, offset + math.prod(shape) * source.dtype.itemsize, path.stat().st_size)
    sides = {"X": 2048, "C": shape[-1] if axes.endswith("C") else 1, "S": max(shape)}
    return array_of(source, axes, [sides.get(letter, 1) for letter in axes])


def rescaled(stored: Stored, slope: Any, intercept: Any) -> Stored:
    """With a linear value calibration applied. Each number may instead be one per channel or sample."""
    if np.all(np.equal(slope, 1)) and not np.any(intercept):
        return stored
    dtype = np.promote_types(stored.data.dtype, np.float32)
    along = [-1 if letter in "CS" else 1 for letter in stored.axes]
    slope, intercept = (np.asarray(x, dtype).reshape(along if np.size(x) > 1 else ()) for x in (slope, intercept))
    return _with_values(stored, lambda data: data.astype(dtype) * slope + intercept)


def looked_up(stored: Stored, table: np.ndarray) -> Stored:
    """With a value calibration applied that has an entry for each stored number."""
    take = partial(np.take, table)
    return _with_values(stored, lambda data: take(data) if isinstance(data, np.ndarray) else data.map_blocks(take))


def _with_values(stored: Stored, values: Callable[[Any], Any]) -> Stored:
    """The no-data value is one of the stored numbers, so it becomes NaN."""

    def convert(data: Any) -> Any:
        return values(data) if stored.no_data is None else np.where(data == stored.no_data, np.nan, values(data))

    return replace(stored, data=convert(stored.data), levels=tuple(map(convert, stored.levels)), no_data=None)


def upright(stored: Stored) -> Stored:
    """With the axes in the order TZCYXS, if all have a letter, so that viewers show planes of Y and X."""
    if UNKNOWN in stored.axes or len(set(stored.axes)) < len(stored.axes):
        return stored
    axes = "".join(letter for letter in "TZCYXS" if letter in stored.axes)
    return replace(stored, data=stored.data.transpose([stored.axes.index(letter) for letter in axes]), axes=axes)
