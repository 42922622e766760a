"""Peaks in the histogram of a class, which a stroke has claimed for another. L levels: the blurred colour axes.

A dim nucleus that went to the background is such a peak. Moving all of it takes one stroke, and changes nothing else.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from napari_mmseg.features.bank import Codes, decoded
from napari_mmseg.kernels.separable import dilation, erosion, gaussian

RIM = 3  # pixels from another class, within which a level is a blend of the two
REACH = 4 * RIM
_APART = 4.0  # standard deviations of the stroke
_VALLEY = 0.4  # the most that the density may be between two peaks, over that of the lower


@dataclass(frozen=True, eq=False)
class Peak:
    start: Annotated[int, Field(ge=0)]  # the index of the class that it is taken from
    direction: Annotated[np.ndarray, "L"]
    threshold: float  # on the levels along the direction

    @classmethod
    def under(
        cls, start: int, centre: np.ndarray, spread: np.ndarray, levels: np.ndarray, is_sharp: np.ndarray
    ) -> "Peak | None":
        """That of a stroke with this (L,) centre and spread, if a valley parts it from the class's (L, N) levels.

        The levels that are `is_sharp` keep outlines best, and are taken where the noise allows.
        """
        for is_used, least in (is_sharp, 2 * _APART), (~is_sharp, _APART):
            precisions = is_used / np.square(spread)
            distances = np.square(levels.T - centre) @ precisions
            rest = np.median(levels[:, distances >= np.quantile(distances, 0.6)], axis=1)
            direction = (centre - rest) * precisions
            if (length := direction @ (centre - rest)) < least**2:
                continue
            places = (levels.T - rest) @ direction / length
            at_rest, between, at_peak = (np.count_nonzero(np.abs(places - place) < 0.15) for place in (0, 0.5, 1))
            if between + 2 < _VALLEY * min(at_rest, at_peak):
                return cls(start, direction / length, float((centre + rest) @ direction / length / 2))
        return None

    def holds(self, levels: np.ndarray) -> np.ndarray:
        """For (L, ...) codes."""
        tables = (self.direction[:, None] * decoded(np.arange(256))).astype(np.float32)
        places = np.zeros(levels.shape[1:], np.float32)
        for table, codes in zip(tables, levels, strict=True):
            places += table.take(codes)
        return places > self.threshold


def inner_pixels(labels: np.ndarray, couplings: tuple[float, ...]) -> np.ndarray:
    """True away from the rims of the classes."""
    values, radii = labels.astype(np.float32), np.round(RIM * np.array(couplings)).astype(int)
    return dilation(values, radii) == erosion(values, radii)


def with_peaks(
    labels: np.ndarray,
    is_inner: np.ndarray,
    n_classes: int,
    peaks: tuple[Peak, ...],
    codes: Codes,
    couplings: tuple[float, ...],
) -> np.ndarray:
    """The labels, with peak p as label `n_classes` + 1 + p. A rim goes with the pixels behind it, so nothing swells."""
    found, levels = labels.copy(), codes.values[codes.levels]
    for label, peak in enumerate(peaks, n_classes + 1):
        members = labels == peak.start + 1
        sides = np.where(peak.holds(levels), np.float32(1), np.float32(-1)) * (members & is_inner)
        found[members & (np.where(is_inner, sides, gaussian(sides, RIM * np.array(couplings))) > 0)] = label
    return found
