"""A first look at an image: which pixels to trust, how to weigh its channels, and what its noise is like."""

from dataclasses import dataclass

import numpy as np

from napari_mmseg.features.artefacts import find_hot_pixels, find_padding
from napari_mmseg.features.intensity import balancing, project
from napari_mmseg.features.noise import noise_reach, rounding_variances
from napari_mmseg.image import Image
from napari_mmseg.model import Projection
from napari_mmseg.selection.sample import Sample, draw_sample

_POINTS = 1 << 14
_MIN_VARIANCE = 1e-6  # features have a total variance of 1


@dataclass(frozen=True, eq=False)
class Survey:
    content: np.ndarray  # the image's pixels, less its padding
    sample: Sample  # of the content, less its hot pixels
    projection: Projection
    reach: int  # how many pixels apart the noise is independent
    floor: np.ndarray  # (F, F) the covariance that rounding adds, below which no class can shrink


def survey(image: Image, projection: Projection | None = None, reach: int | None = None) -> Survey:
    """What is given is kept."""
    padding = find_padding(image.channels, image.inside, image.spatial_axes)
    content = image.inside if padding is None else image.inside & ~padding
    sample = draw_sample(image.intensity, content, image.couplings, reach or 1)
    grid, values = sample.grid(), sample.take(image.channels)
    flat = grid.flat(values, np.result_type(values.dtype.newbyteorder("="), np.float32).type)
    sample = sample.without(grid.shaped(find_hot_pixels(grid, flat)))
    grid = sample.grid()
    points = flat[:, grid.some(grid.inside, _POINTS)].astype(np.float64)
    if projection is None:
        projection = balancing(points, grid.differences(flat, _POINTS))
    if reach is None:
        first = Projection(projection.offset, projection.matrix[:1])
        if (reach := noise_reach(grid, project(values, first, grid)[0])) > 1:
            return survey(image, None, reach)
    rounding = projection.matrix * np.sqrt(rounding_variances(points))
    return Survey(content, sample, projection, reach, rounding @ rounding.T + _MIN_VARIANCE * np.eye(len(rounding)))
