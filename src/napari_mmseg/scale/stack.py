"""Many images as the frames of one, so that one fit sees them all. Only one is open at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from napari_mmseg.core.appearance import Reading
from napari_mmseg.core.exclusion import Exclusion
from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.regions import Region, cover, shape_of
from napari_mmseg.core.source import Source
from napari_mmseg.corrections.base import Correction, corrected


class Light(NamedTuple):
    """What is taken out of one image before it joins the others."""

    exclusion: Exclusion | None = None
    corrections: tuple[Correction, ...] = ()


class Stack(Raster):
    """Several images as one raster, with the frames as its first axis. Pixels beyond a smaller image are masked out."""

    time_axis = 0

    def __init__(self, sources: Sequence[Source], lights: Sequence[Light], exposures: Sequence[Reading]) -> None:
        """The sources must agree in their channels and spatial axes.

        Each source is corrected by its entry of `lights`, and then by its entry of `exposures`.
        """
        self._exposures = exposures
        self._sources, self._lights, self._frames, sizes = sources, lights, [], []
        for index, source in enumerate(sources):
            n_frames = 1 if source.time_axis is None else source.shape[source.time_axis]
            self._frames += [(index, frame) for frame in range(n_frames)]
            sizes.append([source.shape[axis] for axis in source.spatial_axes])
        self._shape, self._n_channels = (len(self._frames), *np.max(sizes, axis=0).tolist()), source.n_channels
        self.spacing = (1.0, *(source.spacing[axis] for axis in source.spatial_axes))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def n_channels(self) -> int:
        return self._n_channels

    def blocks(self, unit: Sequence[int]) -> list[Region]:
        """Cover the stack frame by frame, so that each image is opened once."""
        return cover(self.shape, (1, *(max(side, _least(len(unit) - 1)) for side in unit[1:])))

    def read(self, region: Region) -> Image:
        parts = [self._read_frame(*frame, region[1:]) for frame in self._frames[region[0]]]
        channels = np.zeros((self.n_channels, *shape_of(region)), np.result_type(*(values for values, _ in parts)))
        inside = np.zeros(shape_of(region), bool)
        for frame, (values, used) in enumerate(parts):
            corner: tuple[Any, ...] = (frame, *map(slice, used.shape))
            channels[:, *corner], inside[corner] = values, used
        return Image(channels, inside, self.spacing, 0, self.place_of(region))

    def _read_frame(self, index: int, frame: int, box: Region) -> tuple[np.ndarray, np.ndarray]:
        """Return the channels and the mask of the part of `box` that lies within one frame."""
        source, light = self._sources[index], self._lights[index]
        region = [
            slice(frame, frame + 1) if axis == source.time_axis else slice(0, 1) for axis in range(len(source.shape))
        ]
        for axis, part in zip(source.spatial_axes, box, strict=True):
            region[axis] = slice(min(part.start, source.shape[axis]), min(part.stop, source.shape[axis]))
        shape = [shape_of(tuple(region))[axis] for axis in source.spatial_axes]
        if 0 in shape:
            return np.zeros((self.n_channels, *shape), source.dtype), np.zeros(shape, bool)
        image = self._exposures[index].of(
            corrected(source.excluding(light.exclusion).read(tuple(region)), light.corrections)
        )
        return image.channels.reshape(self.n_channels, *shape), image.inside.reshape(shape)


def _least(n_axes: int) -> int:
    """Return the side of a block of about a million pixels."""
    return 2 ** (20 // max(n_axes, 1))
