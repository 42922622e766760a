"""The pixels that corrections and classes are estimated on. C is the number of channels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_mmseg.core.image import Raster
from napari_mmseg.core.projection import Projection, project, standardising
from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.core.sites.noise import is_drawing, noise_reach, repeat_factor, rounding_errors
from napari_mmseg.core.sites.overview import Overview
from napari_mmseg.core.sites.sample import Sample, draw_sample
from napari_mmseg.corrections.hot_pixels import find_hot_pixels

_MOST_VALUES = 1 << 20  # that statistics are taken from; this is all of a sample with up to four channels


@dataclass(frozen=True, eq=False)
class Survey:
    """Two bounded views of an image: an overview that spans all of it, and a sample that keeps neighbours together."""

    overview: Overview
    sample: Sample
    reach: int  # the distance in pixels at which the noise is independent, and so the distance between neighbours
    rounding: np.ndarray  # (C,) the standard deviation that rounding to the file's levels added

    @classmethod
    def of(cls, raster: Raster, overview: Overview, threads: int | None, reach: int | None = None) -> "Survey":
        """Draw the sample, and measure the reach of the noise on it unless `reach` is given."""
        survey = cls._drawn(raster, overview, threads, reach or 1, step=1)
        if reach is not None:
            return survey
        # An image that was enlarged by repeating its pixels is sampled at its original resolution.
        step = repeat_factor(survey.grid, survey.brightness)
        if step > 1:
            survey = cls._drawn(raster, overview, threads, step, step)
        reach = step * noise_reach(survey.grid, survey.brightness)
        return survey if reach == step else cls._drawn(raster, overview, threads, reach, step)

    @classmethod
    def _drawn(cls, raster: Raster, overview: Overview, threads: int | None, reach: int, step: int) -> "Survey":
        sample = draw_sample(raster, overview, threads, step, reach // step)
        adjacent = cls(overview, sample, sample.step, np.zeros(0))
        grid, values = adjacent.grid, adjacent.values
        rounding = np.zeros(len(values)) if is_drawing(grid, values) else rounding_errors(adjacent.points)
        hot = grid.shaped(find_hot_pixels(grid, values))
        if hot.any() and (sample.image.inside & ~hot).any():
            sample = sample.without(hot)
        return cls(overview, sample, reach, rounding)

    @cached_property
    def grid(self) -> Grid:
        """The grid of the sample's sites."""
        image = self.sample.image
        return Grid(image.inside, image.couplings, threads=1, reach=max(self.reach // self.sample.step, 1))

    @cached_property
    def values(self) -> np.ndarray:
        """The sample's channels as (C, sites) flat planes."""
        channels = self.sample.image.channels
        return self.grid.flat(channels, np.result_type(channels.dtype.newbyteorder("="), np.float32).type)

    @cached_property
    def points(self) -> np.ndarray:
        """The (C, N) float64 values of the sample's sites, or of a part of them if there are many channels."""
        sites = self.grid.subsample(self.grid.inside, _MOST_VALUES // min(len(self.values), 64))
        return self.values[:, sites].astype(np.float64)

    @cached_property
    def principal_axes(self) -> Projection:
        """The projection on the principal axes of the standardised channels."""
        return standardising(self.points)

    @cached_property
    def brightness(self) -> np.ndarray:
        """The sample's first principal component, as a flat float32 plane."""
        return project(self.sample.image.channels, self.principal_axes.leading(1), self.grid)[0]
