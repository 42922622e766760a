"""Light that changes from frame to frame, as by bleaching or an unsteady lamp.

T is the number of frames, C that of channels, and N that of the points taken from a frame.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.kmeans import bisecting_kmeans, nearest
from napari_mmseg.core.projection import project_points, standardising
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.core.sites.noise import entropy
from napari_mmseg.corrections.base import Correction
from napari_mmseg.corrections.survey import Survey

_POINTS, _LEAST_POINTS = 1 << 17, 256  # in all, and per frame
_BLUR_STEPS, _CLUSTERS, _ROUNDS, _BINS_PER_DEVIATION = 3, 3, 4, 24
_GAIN_RANGE = (0.1, 10.0)
_LEAST_BENEFIT = 0.03  # nats by which the correction must make the frames' histograms more alike
# Frames of different scenes may really differ in their classes. So unless consecutive frames correlate this well, the
# correction must leave no more than this share of the difference between the histograms.
_SAME_SCENE, _MOST_LEFT = 0.5, 0.15


@dataclass(frozen=True, eq=False)
class Flicker(Correction):
    """The model is: seen = offset + gain × (the value under the light of the first frame)."""

    name = "flicker"
    activity = "evening out the frames"
    is_lighting = True

    gains: Annotated[np.ndarray, "T C"]
    offsets: Annotated[np.ndarray, "T C"]

    @classmethod
    def estimate(cls, survey: Survey) -> Self | None:
        return cls.of_overview(survey.overview.image)

    @classmethod
    def of_overview(cls, overview: Image) -> Self | None:
        """Return the flicker of a time-lapse, if evening out its frames makes their histograms alike."""
        if overview.time_axis is None or overview.shape[overview.time_axis] < 2:
            return None
        values = overview.channels[:, overview.inside].astype(float)
        origin, unit = values[:, 0], float(np.ptp(values, axis=1).max()) or 1.0
        with np.errstate(invalid="ignore", over="ignore"):  # Pixels outside the mask may be NaN or infinite.
            scaled = (overview.channels - origin.reshape(-1, *[1] * len(overview.shape))) / unit
        times, frames, correlation = _frame_points(replace(overview, channels=scaled))
        if len(frames) < 2 or not np.ptp(np.hstack(frames), axis=1).any():
            return None
        gains, offsets = _matched_by_moments(frames)
        for _ in range(_ROUNDS):
            gains, offsets = _matched_by_class(frames, gains, offsets)

        before, after = _unlikeness(frames), _unlikeness(_evened(frames, gains, offsets))
        channel = (before - after).argmax()
        is_light = correlation > _SAME_SCENE or after[channel] < _MOST_LEFT * before[channel]
        if not is_light or before[channel] - after[channel] < _LEAST_BENEFIT:
            return None
        offsets = unit * offsets + origin * (1 - gains)
        # The frames that the overview skipped get interpolated values.
        every = np.arange(times.max() + 1)
        return cls(*(np.array([np.interp(every, times, line) for line in table.T]).T for table in (gains, offsets)))

    def apply(self, channels: np.ndarray, image: Image) -> None:
        if image.frames is not None:
            for plane, gains, offsets in zip(channels, self.gains.T, self.offsets.T, strict=True):
                plane -= offsets.astype(plane.dtype).take(image.frames, mode="clip")
                plane /= gains.astype(plane.dtype).take(image.frames, mode="clip")


def _matched_by_moments(frames: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the (T, C) gains and offsets that give every frame the mean and spread of the first."""
    means, spreads = np.array([x.mean(axis=1) for x in frames]), np.array([x.std(axis=1) for x in frames])
    gains = np.divide(spreads, spreads[0], out=np.ones_like(spreads), where=spreads * spreads[0] > 0)
    gains = np.clip(gains, *_GAIN_RANGE)
    return gains, means - gains * means[0]


def _frame_points(overview: Image) -> tuple[np.ndarray, list[np.ndarray], float]:
    """Return the frames that have pixels, their (C, N) blurred values, and the median correlation between them."""
    grid, axis = Grid(overview.inside, overview.couplings, threads=1), overview.time_axis
    assert axis is not None and overview.frames is not None
    blurred = grid.shaped(diffuse(grid, grid.flat(overview.channels), _BLUR_STEPS))
    values, inside = np.moveaxis(blurred, axis + 1, 0), np.moveaxis(overview.inside, axis, 0)
    step = max(inside[0].size // max(_POINTS // len(inside), _LEAST_POINTS), 1) | 1
    values, inside = values.reshape(*values.shape[:2], -1)[..., ::step], inside.reshape(len(inside), -1)[:, ::step]
    held = np.flatnonzero(inside.any(axis=1))
    correlations = []
    for now, then in zip(held[1:], held, strict=False):
        a, b = (values[t].mean(axis=0)[inside[now] & inside[then]] for t in (now, then))
        correlations.append(np.corrcoef(a, b)[0, 1] if len(a) and a.std() * b.std() > 0 else 0.0)
    points = [values[t][:, inside[t]].astype(float) for t in held]
    return overview.frames.ravel()[held], points, float(np.median(correlations or [0]))


def _unlikeness(frames: list[np.ndarray]) -> np.ndarray:
    """Return the Jensen–Shannon divergence between the frames' histograms in each channel, in nats."""
    sizes, found = [x.shape[1] for x in frames], []
    for lines in zip(*frames, strict=True):
        pooled = np.concatenate(lines)
        width = pooled.std() / _BINS_PER_DEVIATION or 1.0
        found.append(entropy(pooled / width) - np.average([entropy(x / width) for x in lines], weights=sizes))
    return np.array(found)


def _evened(frames: list[np.ndarray], gains: np.ndarray, offsets: np.ndarray) -> list[np.ndarray]:
    return [(x - offset[:, None]) / gain[:, None] for x, gain, offset in zip(frames, gains, offsets, strict=True)]


def _matched_by_class(
    frames: list[np.ndarray], gains: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Regress each frame on the means of clusters, so that a class that grows is not taken for light."""
    even = np.hstack(_evened(frames, gains, offsets))
    points = np.ascontiguousarray(project_points(even, standardising(even)).T)
    clusters = nearest(points, bisecting_kmeans(points[:: len(points) // 8192 + 1], _CLUSTERS))
    centres = np.array([np.bincount(clusters, channel) for channel in even]) / np.maximum(np.bincount(clusters), 1)
    gains, offsets = gains.copy(), offsets.copy()
    for t, own in enumerate(np.split(clusters, np.cumsum([x.shape[1] for x in frames[:-1]]))):
        level = centres[:, own].mean(axis=1)
        expected = centres[:, own] - level[:, None]
        power = np.square(expected).mean(axis=1)
        has_contrast = power > 1e-6 * even.var(axis=1)
        slopes = (expected * frames[t]).mean(axis=1) / np.where(has_contrast, power, 1)
        gains[t] = np.clip(np.where(has_contrast, slopes, gains[t]), *_GAIN_RANGE)
        offsets[t] = frames[t].mean(axis=1) - gains[t] * level
    return gains / gains[0], offsets - gains / gains[0] * offsets[0]
