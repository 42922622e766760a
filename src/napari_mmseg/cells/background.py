"""The level that a channel has where there are no cells, as a quadratic surface over a frame.

What lies between the objects may be mostly cytoplasm, so the surface follows the darkest parts and not the average.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from napari_mmseg.kernels.boxes import cell_means

_BLOCK_SIDES = {2: 8, 3: 4}  # pixels, by the number of axes. The means of blocks have little noise.
_FEWEST_BLOCKS, _MOST_BLOCKS = 40, 4000
_ROWS_AT_ONCE = 16
_BELOW = 0.005  # the share of the blocks that lie below the lower envelope
_CUT = 6  # A block is background if it lies above the envelope by at most this many times its noise.


@dataclass(frozen=True, eq=False)
class Surface:
    shape: tuple[int, ...]
    terms: list[tuple[int, ...]]  # for each term, the axes whose coordinates are multiplied
    coefficients: np.ndarray

    def at(self, pixels: Sequence[np.ndarray]) -> np.ndarray:
        """Return the level at coordinates in pixels, with one array per axis. The arrays may broadcast."""
        values = _term_values(self.terms, pixels, self.shape)
        return np.asarray(sum(weight * value for weight, value in zip(self.coefficients, values, strict=True)))

    def subtract_from(self, frame: np.ndarray) -> None:
        """Subtract the surface in place, a few rows at a time, since its terms would each take a frame of float64."""
        rows, *others = np.ix_(*map(np.arange, self.shape))
        for first in range(0, len(frame), _ROWS_AT_ONCE):
            frame[first : first + _ROWS_AT_ONCE] -= self.at([rows[first : first + _ROWS_AT_ONCE], *others])


def fit_background(values: np.ndarray, is_clear: np.ndarray, is_bright: bool = False) -> Surface:
    """Fit the pixels that are clear of objects. A bright background, as in transmitted light, is the upper envelope."""
    is_clear = is_clear & np.isfinite(values)
    sides = [side := _BLOCK_SIDES[values.ndim]] * values.ndim
    blocks = np.argwhere(cell_means(is_clear, sides) > 0.999)
    if len(blocks) < _FEWEST_BLOCKS:
        return Surface(values.shape, [()], np.array([np.median(values[is_clear]) if is_clear.any() else np.nan]))
    sign = -1 if is_bright else 1
    levels = sign * cell_means(np.where(is_clear, values, 0), sides)[*blocks.T].astype(float)
    axes = [axis for axis in range(values.ndim) if len(np.unique(blocks[:, axis])) > 3]
    terms = [term for degree in range(3) for term in combinations_with_replacement(axes, degree)]
    design = np.transpose(_term_values(terms, list((blocks * side + (side - 1) / 2).T), values.shape))
    every = len(blocks) // _MOST_BLOCKS + 1
    residuals = levels - design @ _envelope(design[::every], levels[::every])
    # The envelope touches only the darkest blocks, so it lies below the background by a few times their noise.
    order = np.argsort(residuals)
    darkest = blocks[order[: _FEWEST_BLOCKS // 2]] * side
    noise = np.median([values[*(slice(at, at + side) for at in corner)].std(dtype=float) for corner in darkest])
    kept = order[: max(np.sum(residuals <= _CUT * noise / side ** (values.ndim / 2)), 2 * len(terms))]
    return Surface(values.shape, terms, sign * np.linalg.lstsq(design[kept], levels[kept])[0])


def _envelope(design: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the coefficients of a quantile regression, by iteratively reweighted least squares."""
    weights, least = np.ones(len(levels)), 1e-4 * np.ptp(levels) or 1
    for _ in range(40):
        weighted = design.T * weights
        coefficients = np.linalg.lstsq(weighted @ design, weighted @ levels)[0]
        residuals = levels - design @ coefficients
        weights = np.where(residuals > 0, _BELOW, 1 - _BELOW) / np.maximum(np.abs(residuals), least)
    return coefficients


def _term_values(
    terms: list[tuple[int, ...]], pixels: Sequence[np.ndarray], shape: tuple[int, ...]
) -> list[np.ndarray]:
    centred = [2 * at / size - 1 for at, size in zip(pixels, shape, strict=True)]
    values = []
    for term in terms:
        value = np.ones(np.shape(centred[0]))
        for axis in term:
            value = value * centred[axis]
        values.append(value)
    return values
