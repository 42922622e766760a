"""What a format's reader hands over: the samples as they are stored, and what the file says of them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from napari_mmseg.files.calibration import Calibration
from napari_mmseg.scale.limits import check_size, format_size, memory_limit

UNKNOWN = "?"
MAX_DEFLATE_RATIO = 1032
_MAX_LOADED = 2**28  # bytes; larger files are read piece by piece
_MIN_CHUNK = 2**21  # values; smaller chunks cost dask more in book-keeping than they save in reading


class Refusal(ValueError):
    """A reader's own message for users, as against a decoder's error."""


class UnknownAxes(Refusal):
    def __init__(self, problem: str, suggestions: Sequence[str]) -> None:
        super().__init__(f"{problem} Say what the axes are with {' or '.join(f'--axes {s}' for s in suggestions)}.")
        self.suggestions = list(suggestions)


class SeveralSeries(Refusal):
    def __init__(self, count: int) -> None:
        super().__init__(f"The file holds {count} images (series). Pick one with --series, from 0 to {count - 1}.")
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
    valid: Any = None  # a mask that is stored beside the data, without S
    channel_names: tuple[str, ...] = ()
    levels: tuple[Any, ...] = ()  # coarser copies of `data`


@contextmanager
def decoding() -> Iterator[None]:
    """Each decoder has its own error for a damaged file, down to IndexError and struct.error."""
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        raise Refusal(f"The file cannot be read: {str(error).rstrip('.') or type(error).__name__}.") from error


def pick_series(count: int, series: int | None) -> int:
    if count == 0:
        raise Refusal("The file holds no image.")
    if series is None and count > 1:
        raise SeveralSeries(count)
    if not 0 <= (series or 0) < count:
        raise Refusal(f"There is no series {series}: the file's are numbered from 0 to {count - 1}.")
    return series or 0


def check_claim(shape: tuple[int, ...], claimed_bytes: float, most_bytes: float) -> None:
    """Refuse a header that promises more than its file can hold."""
    if claimed_bytes > most_bytes or min(shape, default=0) < 0:
        raise Refusal(f"The file is cut short or damaged: it is too small for the shape {shape} in its header.")


def check_piece(n_bytes: int, remedy: str = "Save it as a tiled TIFF or a chunked Zarr") -> None:
    """Refuse data that can only be decoded in one piece, if that is too large."""
    if n_bytes > memory_limit() // 2:
        raise Refusal(
            f"The file must be decoded {format_size(n_bytes)} at a time, too much for the memory limit of "
            f"{format_size(memory_limit())}. {remedy}, or raise --memory."
        )


def is_small(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    return math.prod(shape) * dtype.itemsize <= min(_MAX_LOADED, memory_limit() // 4)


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
