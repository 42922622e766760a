"""A first look at an image: which pixels to fit on, how to weigh its channels, and what its noise is like."""

from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np

from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.state import Progress
from napari_mmseg.features.noise import noise_reach, rounding_variances
from napari_mmseg.features.planes import GridFeatures
from napari_mmseg.features.projection import Projection, balancing, project
from napari_mmseg.features.values import Values
from napari_mmseg.sites.artefacts import find_fill, find_hot_pixels, find_padding
from napari_mmseg.sites.grid import Grid
from napari_mmseg.sites.overview import overview_of
from napari_mmseg.sites.sample import Sample, draw_sample

_POINTS = 1 << 14
_MIN_VARIANCE = 1e-6  # features have a total variance of 1


@dataclass(frozen=True, eq=False)
class Survey:
    overview: Image  # without the padding
    fill: np.ndarray | None  # (C,) the value of the padding
    sample: Sample  # without padding or hot pixels
    features: GridFeatures
    floor: np.ndarray  # (F, F) the covariance that rounding adds, below which no class can shrink


def survey(
    raster: Raster, threads: int | None, features: GridFeatures | None = None
) -> Generator[Progress, None, Survey]:
    """Unless features are given, they are the channels, balanced."""
    overview = yield from overview_of(raster, threads)
    fill, content = find_fill(overview.image), overview.image.inside
    if fill is not None:
        content = content & ~find_padding(overview.image, fill)

    def look(reach: int) -> tuple[Sample, Grid, np.ndarray]:
        sample = draw_sample(raster, overview, content, reach, threads)
        if fill is not None and (sample.image.inside & ~(padding := find_padding(sample.image, fill))).any():
            sample = sample.without(padding)
        channels, grid = sample.image.channels, Grid(sample.image.inside, sample.image.couplings, threads)
        values = grid.flat(channels, np.result_type(channels.dtype.newbyteorder("="), np.float32).type)
        if (hot := find_hot_pixels(grid, values)).any():
            sample = sample.without(grid.shaped(hot))
            grid = Grid(sample.image.inside, sample.image.couplings, threads)
        return sample, grid, values

    sample, grid, values = look(1 if features is None else features.neighbour_distance)
    if features is None:
        projection = _balanced(grid, values)
        first = project(sample.image.channels, Projection(projection.offset, projection.matrix[:1]), grid)[0]
        if (reach := noise_reach(grid, first)) > 1:
            sample, grid, values = look(reach)
            projection = _balanced(grid, values)
        features = Values(projection, reach)
    rounding = features.projection.matrix * np.sqrt(rounding_variances(_points(grid, values)))
    floor = rounding @ rounding.T + _MIN_VARIANCE * np.eye(len(rounding))
    return Survey(replace(overview.image, inside=content), fill, sample, features, floor)


def _points(grid: Grid, values: np.ndarray) -> np.ndarray:
    return values[:, grid.some(grid.inside, _POINTS)].astype(np.float64)


def _balanced(grid: Grid, values: np.ndarray) -> Projection:
    return balancing(_points(grid, values), grid.differences(values, _POINTS))
