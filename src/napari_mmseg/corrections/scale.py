"""The scale of values: a power transform that makes all classes vary about equally (Box and Cox, 1964).

The classes share one covariance, but real ones do not. Fluorescent objects vary far more than their dark background, so
on a linear scale the brightest of them decide the split, and dim ones fall to the background. An exponent below 1
compresses the bright end, and one above 1 the dark end. The exponent is chosen before any fit. It varies continuously
with the image, so that similar images get similar classes. C is the number of channels.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from napari_mmseg.core.image import Image
from napari_mmseg.core.kmeans import bisecting_kmeans, nearest
from napari_mmseg.core.limits import MOST_STAINS
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.corrections.base import Correction
from napari_mmseg.corrections.survey import Survey

_TAIL = 0.001  # the share of the pixels at each end that does not count towards the range
_OFFSET = 0.1  # of the range. It is added before the power is taken, which would otherwise stretch the darkest noise.
_EXPONENTS = np.linspace(0, 1.5, 7)
_LEAST_EXPONENT = 0.3  # Nearer to the logarithm, a glow in the background would outweigh sparse objects.
_USUAL_EXPONENT, _PULL = 0.8, 0.1  # Any other exponent costs this many nats times its squared distance from the usual.
_SOFTNESS = 0.05  # nats by which an exponent may fall short of the best, and still sway the choice
_CLUSTER_COUNTS = (2, 3, 4)
_BLUR_STEPS, _QUANTILES = 2, 2048
_PIECE = 1 << 16  # pixels that are transformed at once, and stay in the processor's cache meanwhile


@dataclass(frozen=True, eq=False)
class Scale(Correction):
    """Raise each channel to a power, measured from a little below its darkest values."""

    name = "scale"
    activity = "choosing the scale of values"

    exponent: Annotated[float, Field(gt=0, le=3)]
    black: Annotated[np.ndarray, "C"]  # the low end of the range, below which the scale goes on as a straight line
    offset: Annotated[np.ndarray, "C"]  # how far below `black` the power is measured from
    pivot: Annotated[np.ndarray, "C"]  # the median. Values near it stay as they are, so the channels keep their units.

    @classmethod
    def estimate(cls, survey: Survey) -> Self | None:
        """Choose the exponent under which both the histogram's peaks and the noise have the most even width."""
        # The spectra of mixed pixels combine linearly, and their brightness says little about their classes.
        if len(survey.points) > MOST_STAINS:
            return None
        black, median, white = np.quantile(survey.points, [_TAIL, 0.5, 1 - _TAIL], axis=1)
        if not (white > black).any():
            return None
        offset = _OFFSET * np.where(white > black, white - black, (white - black).max())
        grid = survey.grid
        levels = ((survey.values - black[:, None]) / offset[:, None]).mean(axis=0).clip(-1e6, 1e6) * grid.inside
        levels = levels[None].astype(np.float32)
        blurred = diffuse(grid, levels, _BLUR_STEPS)[0]
        quantiles = blurred[grid.ranked(blurred, _QUANTILES)].astype(np.float64)

        scores = -_PULL * np.square(_EXPONENTS - _USUAL_EXPONENT)
        for index, exponent in enumerate(_EXPONENTS.tolist()):
            # Both terms are log-likelihoods per pixel, and each needs the Jacobian to be compared across exponents.
            log_jacobian = (exponent - 1) * np.log1p(np.maximum(quantiles, 0)).mean()
            scores[index] += _peak_likelihood(quantiles, exponent) + log_jacobian
            scores[index] += _step_likelihood(grid, levels, exponent) + log_jacobian
        exponent = float(np.average(_EXPONENTS, weights=np.exp((scores - scores.max()) / _SOFTNESS)))
        exponent = max(exponent, _LEAST_EXPONENT)
        return cls(exponent, black, offset, median)

    def apply(self, channels: np.ndarray, image: Image) -> None:
        for plane, black, offset, pivot in zip(channels, self.black, self.offset, self.pivot, strict=True):
            at_pivot = 1 + (pivot - black) / offset
            slope = offset * at_pivot ** (1 - self.exponent)
            intercept = pivot - slope * (at_pivot**self.exponent - 1) / self.exponent
            for piece in np.array_split(plane, min(plane.size // _PIECE + 1, len(plane))):
                piece -= piece.dtype.type(black)
                piece /= piece.dtype.type(offset)
                _box_cox(piece, self.exponent)
                piece *= piece.dtype.type(slope)
                piece += piece.dtype.type(intercept)

    def inverted(self, values: np.ndarray) -> np.ndarray:
        """Return the (C, N) values that `apply` would turn into these."""
        black, offset, pivot = self.black[:, None], self.offset[:, None], self.pivot[:, None]
        at_pivot = 1 + (pivot - black) / offset
        levels = (values - pivot) / (offset * at_pivot ** (1 - self.exponent))
        levels += (at_pivot**self.exponent - 1) / self.exponent
        above_black = (1 + self.exponent * np.maximum(levels, 0)) ** (1 / self.exponent) - 1
        return black + offset * (above_black + np.minimum(levels, 0))

    def describe(self) -> str:
        return f"exponent {self.exponent:.2f}"


def _box_cox(levels: np.ndarray, exponent: float) -> None:
    """Replace each level x by ((1 + x)^exponent − 1) / exponent, and leave negative levels as they are."""
    powers = np.maximum(levels, 0)
    np.minimum(levels, 0, out=levels)
    powers += 1  # NumPy has vector instructions for log and exp on more processors than for log1p and expm1.
    np.log(powers, out=powers)
    if exponent:
        powers *= exponent
        np.exp(powers, out=powers)
        powers -= 1
        powers /= exponent
    levels += powers


def _peak_likelihood(quantiles: np.ndarray, exponent: float) -> float:
    """Return the log-likelihood of the transformed levels as a few clusters with one shared variance."""
    points = quantiles[:, None].copy()
    _box_cox(points, exponent)
    likelihoods = []
    for count in _CLUSTER_COUNTS:
        centres = bisecting_kmeans(points, count)
        clusters = nearest(points, centres)
        shares = np.bincount(clusters)[clusters] / len(points)
        likelihoods.append(np.log(shares).mean() - np.log((points - centres[clusters]).var() + 1e-12) / 2)
    return float(np.mean(likelihoods))


def _step_likelihood(grid: Grid, levels: np.ndarray, exponent: float) -> float:
    """Return the log-likelihood of the steps between neighbours' transformed levels, as one Laplace distribution."""
    transformed = levels.copy()
    _box_cox(transformed, exponent)
    total = sum(np.abs(grid.steps(transformed, d)).sum(dtype=np.float64) for d in grid.finest)
    return float(-np.log(total / grid.n_sites + 1e-12))
