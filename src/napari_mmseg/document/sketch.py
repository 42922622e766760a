"""An outline in the making. It enters the document only when the user keeps it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from napari_mmseg.core.regions import Region, shape_of
from napari_mmseg.document.marks import Marks
from napari_mmseg.document.source import LayerSource
from napari_mmseg.outlining import Outliner

_MOST_PIXELS = 8192**2
# An embedding serves a closer view too, until that view has less than this share of its pixels.
_CLOSER = 0.5

Point = tuple[int, int]  # a row and a column of the plane


@dataclass(frozen=True, eq=False)
class Plane:
    """The part of one slice that was on screen, with its embedding."""

    source: LayerSource

    def __post_init__(self) -> None:
        if len(self.axes) != 2:
            raise ValueError("Outlining works on one slice. Choose the 2-D view of two spatial axes.")
        if math.prod(self.source.shape) > _MOST_PIXELS:
            raise ValueError("Too many pixels are on screen to outline in. Zoom in on the object.")

    @property
    def axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.source.shape) if size > 1]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.source.shape[axis] for axis in self.axes)

    @property
    def is_embedded(self) -> bool:
        return "outliner" in vars(self)

    @cached_property
    def outliner(self) -> Outliner:
        """This is slow the first time."""
        image, channel_axis = np.asarray(self.source.image()), self.source.axes["channel_axis"]
        channels = image if channel_axis is None else np.moveaxis(image, channel_axis, 0)
        return Outliner(channels.reshape(-1, *self.shape), channel_axis=0)

    def serves(self, seen: LayerSource) -> bool:
        own = self.source
        is_near = own.covers(seen.region) and _size(seen.region) > _CLOSER * _size(own.region)
        return is_near and _pixels_of(own) == _pixels_of(seen)

    def point_at(self, world: Sequence[float]) -> Point:
        if (pixel := self.source.pixel_at(world)) is None:
            raise ValueError("Click on the image, within the view in which this outline was begun.")
        return pixel[self.axes[0]], pixel[self.axes[1]]

    def nearest_point(self, world: Sequence[float]) -> Point:
        """For the corner of a box, which may lie off the image."""
        pixel = self.source.layer.transform.to_pixel(world) - [part.start for part in self.source.region]
        if (channel_axis := self.source.placement.channel_axis) is not None:
            pixel = np.delete(pixel, channel_axis)
        row, column = np.clip(pixel[self.axes], 0, np.subtract(self.shape, 1)).tolist()
        return row, column


@dataclass(frozen=True, eq=False)
class Sketch:
    plane: Plane
    inside: tuple[Point, ...] = ()
    outside: tuple[Point, ...] = ()
    box: tuple[int, int, int, int] | None = None  # top, left, bottom and right, as for `Outliner`
    mask: np.ndarray | None = None  # None until `outlined`

    @property
    def is_begun(self) -> bool:
        return bool(self.inside or self.box)

    def clicked(self, point: Point, is_inside: bool) -> Self:
        if is_inside:
            return replace(self, inside=(*self.inside, point))
        if not self.is_begun:
            raise ValueError("Click inside the object first.")
        return replace(self, outside=(*self.outside, point))

    def boxed(self, corner: Point, opposite: Point) -> Self:
        (top, bottom), (left, right) = np.sort([corner, opposite], axis=0).T.tolist()
        return replace(self, box=(top, left, bottom + 1, right + 1))

    def outlined(self) -> Self:
        """Return the sketch with the mask of its clicks. This embeds the plane if need be."""
        outliner = self.plane.outliner
        return replace(self, mask=outliner.outline(self.inside, self.outside, self.box) if self.is_begun else None)

    def marks(self) -> Marks:
        """Return the outlined pixels as marks of 1 on the image's layer."""
        if self.mask is None or not self.mask.any():
            raise ValueError("There is no outline yet. Click on an object.")
        pixels = np.flatnonzero(self.mask)
        return Marks(self.plane.source.to_layer(pixels), np.ones(len(pixels), np.uint8))


def _pixels_of(source: LayerSource) -> list:
    return [source.layer.transform, *((each.key, id(each.layer.data)) for each in source.channels)]


def _size(region: Region) -> int:
    return math.prod(shape_of(region))
