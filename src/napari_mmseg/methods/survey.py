"""A first look at an image: which pixels to fit on, how to weigh its channels, and what its noise is like."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.moments import deviations
from napari_mmseg.core.projection import Projection, balancing, project
from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.core.sites.noise import noise_reach, rounding_errors
from napari_mmseg.core.sites.overview import Overview, overview_of
from napari_mmseg.core.sites.sample import Sample, draw_sample
from napari_mmseg.core.state import Progress
from napari_mmseg.corrections.artefacts import find_fill, find_hot_pixels, find_padding, is_drawing
from napari_mmseg.corrections.flaws import Flaw, find_flaws
from napari_mmseg.corrections.flicker import Flicker, estimate_flicker
from napari_mmseg.features.grid_features import GridFeatures
from napari_mmseg.features.values import Values

Flaws = Literal["all", "sure", "none"]

_POINTS = 1 << 14
_FLAW_ROUNDS = 4
_BLOCK_ERROR = 5 * 12**0.5  # five levels, in deviations of rounding
_GRAIN = 2 * 12**0.5  # two levels: JPEG smooths the noise away, but leaves steps between its blocks
_MIN_VARIANCE = 1e-6  # features have a total variance of 1


@dataclass(frozen=True, eq=False)
class Survey:
    overview: Image  # without the padding
    fill: np.ndarray | None  # (C,) the value of the padding
    sample: Sample  # without padding, hot pixels or flaws
    features: GridFeatures
    floor: np.ndarray  # (F, F) the covariance that rounding adds, below which no class can shrink
    flaws: tuple[np.ndarray, ...]  # (C, N) values of each that was left out of the sample
    n_doubtful: int  # of their sites, that may be the specimen


def survey(
    raster: Raster, threads: int | None, features: GridFeatures | None = None
) -> Generator[Progress, None, Survey]:
    """Of the pixels as they are, flaws included. Unless features are given, they are the channels, balanced."""
    return (yield from Surveyor.of(raster, threads)).survey(features, without="none")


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

    def survey(self, features: GridFeatures | None, flicker: Flicker | None = None, without: Flaws = "all") -> Survey:
        """With these features, or else with the channels under steady light, balanced."""
        if isinstance(features, Values):
            flicker = features.flicker
        look = self._look(1 if features is None else features.neighbour_distance, flicker, features, without)
        if features is None:
            first = Projection(look.projection.offset, look.projection.matrix[:1])
            if (reach := noise_reach(look.grid, project(look.grid.shaped(look.values), first, look.grid)[0])) > 1:
                look = self._look(reach, flicker, None, without)
            features = Values(look.projection, reach, None, self.fill, flicker)
        floor = rounding_floor(look.grid, look.values, features)
        overview = replace(self.overview.image, inside=self.content)
        overview = features.steadied(overview) if isinstance(features, Values) else overview
        flaws = tuple(look.values[:, flaw.sites] for flaw in look.flaws)
        n_doubtful = sum(int(flaw.sites.sum()) for flaw in look.flaws if not flaw.is_sure)
        return Survey(overview, self.fill, look.sample, features, floor, flaws, n_doubtful)

    def _look(self, reach: int, flicker: Flicker | None, features: GridFeatures | None, without: Flaws) -> "_Look":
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
        flaws = list[Flaw]()
        for _ in range(0 if without == "none" else _FLAW_ROUNDS):  # a strong one hides the weaker
            floors = _GRAIN * np.linalg.norm(projection.matrix * rounding_errors(_points(grid, values)), axis=1)
            found = find_flaws(grid, project(channels, projection, grid), floors)
            if not (found := [flaw for flaw in found if flaw.is_sure or without == "all"]):
                break
            flaws += found
            leave_out(grid.shaped(np.any([flaw.extent for flaw in found], axis=0)))
            projection = balanced(grid, values) if features is None else projection
        return _Look(sample, grid, values, projection, flaws)


class _Look(NamedTuple):
    sample: Sample
    grid: Grid
    values: np.ndarray  # (C, sites) flat channels
    projection: Projection
    flaws: list[Flaw]


def _points(grid: Grid, values: np.ndarray) -> np.ndarray:
    return values[:, grid.subsample(grid.inside, _POINTS)].astype(np.float64)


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
