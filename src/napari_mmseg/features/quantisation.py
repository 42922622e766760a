"""A feature as one byte per pixel: 128 + 36 arsinh((value − centre)/spread)."""

from functools import partial

import numpy as np

from napari_mmseg.kernels.compiled import inner_kernel, kernel, map_on_threads
from napari_mmseg.kernels.fast_math import log, maximum, minimum
from napari_mmseg.kernels.lanes import WIDTH, Lanes, if_above, load, sqrt, store

# A feature's median is quantised to this byte. It is a float, so that subtracting it from bytes cannot wrap around.
CENTRE_BYTE = 128.0
# Near the median, a standard deviation spans this many quantisation steps. A byte then covers ±17 standard deviations.
_STEPS_PER_DEVIATION = 36
# A value is clipped at this many standard deviations, so that its square cannot overflow.
_CLIP_DEVIATIONS = 1e4
# A thread takes this many values at a time.
_CHUNK_VALUES = 1 << 18


def quantise(values: np.ndarray, centre: float, spread: float, out: np.ndarray, threads: int | None) -> None:
    """Write the bytes of some values to the contiguous array `out`."""
    flat = np.ascontiguousarray(values, np.float32).reshape(-1)
    convert = partial(_to_bytes, flat, np.float32(centre), np.float32(spread), out.reshape(-1))
    map_on_threads(convert, range(0, len(flat), _CHUNK_VALUES), threads)


def dequantise(quantised: np.ndarray) -> np.ndarray:
    """Convert quantised features to their distances from the centre, in standard deviations."""
    return np.sinh((quantised - CENTRE_BYTE) / _STEPS_PER_DEVIATION)


@kernel
def _to_bytes(values: np.ndarray, centre: float, spread: float, out: np.ndarray, first: int) -> None:
    """Quantise the chunk that begins at `first`."""
    values, out = values[first : first + _CHUNK_VALUES], out[first : first + _CHUNK_VALUES]
    whole = len(values) - len(values) % WIDTH
    for start in range(0, whole, WIDTH):
        store(out, start, _as_byte((load(values, start) - centre) / spread))
    rest, last_bytes = np.zeros(WIDTH, np.float32), np.empty(WIDTH, np.uint8)
    for n in range(whole, len(values)):
        rest[n - whole] = values[n]
    store(last_bytes, 0, _as_byte((load(rest, 0) - centre) / spread))
    for n in range(whole, len(values)):
        out[n] = last_bytes[n - whole]


@inner_kernel
def _as_byte(deviations: Lanes) -> Lanes:
    size = minimum(maximum(deviations, 0 - deviations), _CLIP_DEVIATIONS)
    steps = _STEPS_PER_DEVIATION * log(size + sqrt(size * size + 1))
    # The half makes the conversion to a byte round to the nearest one.
    return minimum(maximum(CENTRE_BYTE + 0.5 + if_above(deviations, 0, steps, 0 - steps), 0), 255)
