"""A first look at an image: which pixels to fit on, how to weigh its channels, and what its noise is like."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.moments import deviations
from napari_mmseg.core.state import Progress
from napari_mmseg.features.flicker import Flicker, estimate_flicker
from napari_mmseg.features.noise import noise_reach, rounding_errors
from napari_mmseg.features.planes import GridFeatures
from napari_mmseg.features.projection import Projection, balancing, project
from napari_mmseg.features.values import Values
from napari_mmseg.sites.artefacts import find_fill, find_hot_pixels, find_outliers, find_padding, is_drawing
from napari_mmseg.sites.grid import Grid
from napari_mmseg.sites.overview import Overview, overview_of
from napari_mmseg.sites.sample import Sample, draw_sample

_POINTS = 1 << 14
_OUTLIER_ROUNDS = 3
_BLOCK_ERROR = 5 * 12**0.5  # five levels, in deviations of rounding
_MIN_VARIANCE = 1e-6  # features have a total variance of 1


@dataclass(frozen=True, eq=False)
class Survey:
    overview: Image  # without the padding
    fill: np.ndarray | None  # (C,) the value of the padding
    sample: Sample  # without padding, hot pixels or outliers
    features: GridFeatures
    floor: np.ndarray  # (F, F) the covariance that rounding adds, below which no class can shrink
    outliers: tuple[np.ndarray, ...] = ()  # (C, N) values of each group that was left out of the sample


def survey(
    raster: Raster, threads: int | None, features: GridFeatures | None = None
) -> Generator[Progress, None, Survey]:
    """Of the pixels as they are, outliers included. Unless features are given, they are the channels, balanced."""
    return (yield from Surveyor.of(raster, threads)).survey(features, keeps_outliers=True)


@dataclass(frozen=True, eq=False)
class Surveyor:
    """It has read the overview, and can draw samples without another pass."""

    raster: Raster
    threads: int | None
    overview: Overview
    fill: np.ndarray | None
    content: np.ndarray  # the overview's pixels, less the padding

    @classmethod
    def of(cls, raster: Raster, threads: int | None) -> Generator[Progress, None, "Surveyor"]:
        overview = yield from overview_of(raster, threads)
        fill, content = find_fill(overview.image), overview.image.inside
        return cls(
            raster, threads, overview, fill, content if fill is None else content & ~find_padding(overview.image, fill)
        )

    def flicker(self) -> Flicker | None:
        return estimate_flicker(replace(self.overview.image, inside=self.content))

    def survey(
        self, features: GridFeatures | None, flicker: Flicker | None = None, keeps_outliers: bool = False
    ) -> Survey:
        """With these features, or else with the channels under steady light, balanced."""
        flicker = getattr(features, "flicker", flicker)
        look = self._look(1 if features is None else features.neighbour_distance, flicker, features, keeps_outliers)
        if features is None:
            first = Projection(look.projection.offset, look.projection.matrix[:1])
            if (reach := noise_reach(look.grid, project(look.grid.shaped(look.values), first, look.grid)[0])) > 1:
                look = self._look(reach, flicker, None, keeps_outliers)
            features = Values(look.projection, reach, None, self.fill, flicker)
        floor = rounding_floor(look.grid, look.values, features)
        overview = replace(self.overview.image, inside=self.content)
        overview = features.steadied(overview) if isinstance(features, Values) else overview
        return Survey(overview, self.fill, look.sample, features, floor, look.outliers)

    def _look(
        self, reach: int, flicker: Flicker | None, features: GridFeatures | None, keeps_outliers: bool
    ) -> "_Look":
        sample = draw_sample(self.raster, self.overview, self.content, reach, self.threads)
        image, dtype = sample.image, np.result_type(sample.image.channels.dtype.newbyteorder("="), np.float32).type
        channels = flicker.removed(image.channels, image.frames) if flicker else image.channels
        grid = Grid(image.inside, image.couplings, threads=1)
        values = grid.flat(channels, dtype)

        def leave_out(unwanted: np.ndarray) -> None:
            nonlocal sample, grid
            if unwanted.any() and (sample.image.inside & ~unwanted).any():
                sample = sample.without(unwanted)
                grid = Grid(sample.image.inside, image.couplings, threads=1)

        if self.fill is not None:
            leave_out(find_padding(image, self.fill))
        leave_out(grid.shaped(find_hot_pixels(grid, values)))
        projection = balanced(grid, values) if features is None else features.projection
        groups: list[np.ndarray] = []
        for _ in range(0 if keeps_outliers else _OUTLIER_ROUNDS):  # a strong one hides the weaker
            if not (found := find_outliers(grid, project(channels, projection, grid))):
                break
            groups += found
            leave_out(grid.shaped(np.any(found, axis=0)))
            projection = balanced(grid, values) if features is None else projection
        return _Look(sample, grid, values, projection, tuple(values[:, group] for group in groups))


class _Look(NamedTuple):
    sample: Sample
    grid: Grid
    values: np.ndarray  # (C, sites) flat channels
    projection: Projection
    outliers: tuple[np.ndarray, ...]


def _points(grid: Grid, values: np.ndarray) -> np.ndarray:
    return values[:, grid.some(grid.inside, _POINTS)].astype(np.float64)


def rounding_floor(grid: Grid, values: np.ndarray, features: GridFeatures) -> np.ndarray:
    """The (F, F) covariance that the rounding of flat channels adds to their features."""
    rounding = features.projection.matrix * rounding_errors(_points(grid, values))
    rounding *= not is_drawing(grid, values)
    return rounding @ rounding.T + _MIN_VARIANCE * np.eye(len(rounding))


def balanced(grid: Grid, values: np.ndarray) -> Projection:
    """JPEG leaves whole blocks a few levels off in colour, which would pass for structure without any noise."""
    points = _points(grid, values)
    errors = np.minimum(_BLOCK_ERROR * rounding_errors(points), deviations(points, axis=1) / 2)
    return balancing(points, grid.differences(values, _POINTS), errors)
