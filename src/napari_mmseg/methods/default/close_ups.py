"""Close-ups: tiles at full resolution, around the pixels of the overview that are least like any class."""

from itertools import product

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.sites.grid import Planes
from napari_mmseg.core.sites.sample import sample_around, tile_shape
from napari_mmseg.methods.default.preparation import Specimen

_OUTLYING_VALUES = 8  # distinct feature vectors, far from every class, whose surroundings are read
_PIXELS_PER_VALUE = 3  # The farthest pixel alone may be only noise.


def close_ups(specimen: Specimen, planes: Planes, means: np.ndarray, reach: int) -> Image:
    """Return the tiles as the frames of one image. `planes` has the overview's features, and `means` the classes'."""
    raster, lattice = specimen.raster, specimen.overview.lattice
    indices = np.transpose(planes.grid.unravel(_outlying_sites(planes, means)))
    pixels = indices * [part.step for part in lattice] + [part.start for part in lattice]
    # A pixel may lie at the side of its tile, so all the tiles within half a tile of it are read.
    halves = tile_shape(np.array(raster.shape), raster.couplings, reach) // 2
    around = np.concatenate([pixels + shift for shift in product(*zip(-halves, halves, strict=True))])
    around = around.clip(0, np.subtract(raster.shape, 1))
    return sample_around(raster, around.T, len(around), reach, specimen.settings.threads).image


def _outlying_sites(planes: Planes, means: np.ndarray) -> np.ndarray:
    """Return sites whose features are far from every mean.

    A farthest-first traversal keeps their values apart from each other too. Otherwise one kind of outlier, such as the
    pixels on an edge, could supply all of them.
    """
    sites = np.flatnonzero(planes.grid.inside)
    values = planes.values[:, sites]

    def distances_to(point: np.ndarray) -> np.ndarray:
        return np.square(values - point.astype(np.float32)[:, None]).sum(axis=0)

    gaps = distances_to(means[0])
    for mean in means[1:]:
        np.minimum(gaps, distances_to(mean), out=gaps)
    chosen, count = [], min(_PIXELS_PER_VALUE, len(sites))
    for _ in range(_OUTLYING_VALUES):
        distances = distances_to(values[:, gaps.argmax()])
        chosen.append(sites[np.argpartition(distances, count - 1)[:count]])
        np.minimum(gaps, distances, out=gaps)
    return np.concatenate(chosen)
