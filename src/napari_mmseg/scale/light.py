"""Uneven light over an image that is never in memory at once. It is found on an overview, and removed from regions."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from napari_mmseg.features.shading import Shading, positions_of
from napari_mmseg.fitters import fitter_for
from napari_mmseg.image import Image
from napari_mmseg.model import Model
from napari_mmseg.scale.limits import bytes_per_pixel, memory_limit
from napari_mmseg.scale.regions import Region, grown
from napari_mmseg.scale.source import Source
from napari_mmseg.scale.workers import run_all
from napari_mmseg.settings import Settings

_PIXELS = 2**20
_FRAMES = 4

Lattice = list[np.ndarray]  # indices along each axis
Picked = tuple[Region, np.ndarray, np.ndarray]  # a place in the overview, its channels, and where it is inside


class Overview:
    """Evenly spaced pixels, and not the means of blocks, which would mix the classes."""

    def __init__(self, source: Source, settings: Settings) -> None:
        layout = source.layout
        pixels = min(_PIXELS, memory_limit() / 2 / bytes_per_pixel(layout.n_channels, source.dtype, settings))
        start = [_FRAMES if axis == layout.time_axis else 2 for axis in range(len(source.shape))]
        shape = grown(start, source.shape, pixels, source.spatial_axes)
        steps = np.divide(source.shape, shape)
        self.lattice = [((np.arange(size) + 0.5) * step).astype(int) for size, step in zip(shape, steps, strict=True)]
        channels, spacing = np.zeros((layout.n_channels, *shape), source.dtype), tuple(steps * layout.spacing)
        self.image = Image(channels, np.zeros(shape, bool), spacing, layout.time_axis)

    def put(self, picked: Picked) -> None:
        place, channels, inside = picked
        self.image.channels[:, *place], self.image.inside[place] = channels, inside

    def read(self, source: Source, threads: int) -> Iterator[float]:
        """For when no survey fills it. Yields the fraction done."""
        blocks = source.blocks((1,) * len(source.shape))
        for done, picked in enumerate(run_all(partial(_read_block, source, self.lattice), blocks, threads), 1):
            self.put(picked)
            yield done / len(blocks)

    def shading(self, settings: Settings) -> Shading | None:
        if not self.image.inside.any():
            return None
        states = fitter_for(settings.preset).fit(self.image, settings, None)
        return deque(states, maxlen=1)[0].fitted.gaussians().shading


def pick(lattice: Lattice, image: Image, block: Region) -> Picked:
    """The overview's pixels among those of one block."""
    ends = [np.searchsorted(along, (part.start, part.stop)) for along, part in zip(lattice, block, strict=True)]
    place = tuple(slice(*pair) for pair in ends)
    index = np.ix_(*(along[kept] - part.start for along, kept, part in zip(lattice, place, block, strict=True)))
    return place, image.channels[:, *index], image.inside[index]


def field_over(shading: Shading, source: Source, region: Region) -> np.ndarray:
    return shading.field(positions_of(source.shape, tuple(source.spatial_axes), region))


def evened(image: Image, shading: Shading | None, source: Source, region: Region) -> Image:
    """`image` holds this region of the source."""
    if shading is None:
        return image
    channels = image.channels.astype(np.promote_types(image.channels.dtype, np.float32))
    with np.errstate(invalid="ignore", over="ignore"):  # of the values that are left out
        shading.remove(channels, field_over(shading, source, region))
    return replace(image, channels=channels)


def with_shading(model: Model, shading: Shading | None) -> Model:
    return model if model.mixture is None else replace(model, mixture=replace(model.mixture, shading=shading))


def _read_block(source: Source, lattice: Lattice, block: Region) -> Picked:
    return pick(lattice, source.read(block), block)
