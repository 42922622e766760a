"""The layers that a run reads, as arguments for the core. Nothing here loads a lazy array."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from napari.layers import Image, Layer

from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.core.state import State
from napari_mmseg.files.samples import is_grey
from napari_mmseg.gui.axes import Role, axis_with
from napari_mmseg.gui.geometry import Placement, full_data, grid_shape, pixel_size
from napari_mmseg.gui.masks import resampler
from napari_mmseg.gui.reader import ORIGIN, Origin


@dataclass(frozen=True)
class Channel:
    layer: Image
    index: int | None  # along the layer's colour or channel axis
    name: str


@dataclass(frozen=True, eq=False)
class Piece:
    """`data[index]` is one channel, or all of them if it is the only piece."""

    layer: Image
    data: Any
    index: tuple


@dataclass(frozen=True, eq=False)
class LayerSource:
    """Taken on the main thread; the methods then work on any."""

    layer: Image
    name: str
    region: tuple[slice, ...]  # per axis of the layer
    pieces: tuple[Piece, ...]
    channel_names: tuple[str, ...]
    masks: tuple[Callable[[], Any], ...]
    axes: dict[str, Any]  # channel_axis, time_axis and spacing, for the stacked pieces
    unit: str | None
    placement: Placement
    roles: tuple[Role, ...]
    channels: tuple[Channel, ...]
    mask_layer: Layer | None = None  # the first of `masks` reads it
    masking: Recipe | None = None  # the steps that made that mask
    whole: "LayerSource | None" = None  # with every channel of the image, where only some are segmented

    @classmethod
    def of(
        cls,
        layer: Image,
        roles: Sequence[Role],
        channels: Sequence[Channel],
        mask: Layer | None = None,
        region: tuple[slice, ...] | None = None,
    ) -> "LayerSource":
        if not channels:
            raise ValueError("No channel is ticked. Tick one under “Channels, axes and mask”.")
        shape = grid_shape(layer)
        channel_axis, time_axis = axis_with(Role.CHANNEL, roles), axis_with(Role.TIME, roles)
        spatial = [axis for axis, role in enumerate(roles) if role is Role.SPACE]
        if len(spatial) < 2 or sum(shape[axis] > 1 for axis in spatial) > 3:
            raise ValueError("Two or three axes must be “Space”. Set them under “Channels, axes and mask”.")
        region = tuple(
            slice(0, size) if region is None or axis == channel_axis else region[axis]
            for axis, size in enumerate(shape)
        )
        index = tuple(slice(None) if part == slice(0, size) else part for part, size in zip(region, shape, strict=True))
        pieces, stacked_axis = _pieces(channels, index, channel_axis)
        if time_axis is not None:
            time_axis -= channel_axis is not None and channel_axis < time_axis
            time_axis += stacked_axis is not None and stacked_axis <= time_axis
        masks = [] if mask is None else [resampler(mask, layer, region)]
        if layer.rgb and (colours := full_data(layer)).shape[-1] == 4:
            masks.append(lambda: colours[(*index, 3)])
        spacing, unit = pixel_size(layer, spatial)
        stem = _shared_stem(channels)
        return cls(
            layer=layer,
            name=stem or layer.name,
            region=region,
            pieces=pieces,
            channel_names=tuple(channel.name.removeprefix(f"{stem} ") for channel in channels),
            masks=tuple(masks),
            axes={
                "channel_axis": stacked_axis,
                "time_axis": time_axis,
                "spacing": spacing if set(spacing) != {1} else None,
            },
            unit=unit,
            placement=Placement.over(layer, [part.start for part in region], channel_axis),
            roles=tuple(roles),
            channels=tuple(channels),
            mask_layer=mask,
        )

    def among(self, recorded: Sequence[Channel]) -> "LayerSource":
        """Measured in all these channels, of which it has some."""
        if tuple(recorded) == self.channels:
            return self
        whole = LayerSource.of(self.layer, self.roles, recorded, None, self.region)
        names = tuple(whole.channel_names[recorded.index(channel)] for channel in self.channels)
        return replace(self, name=whole.name, channel_names=names, whole=whole)

    def rescaled(self) -> "LayerSource":
        """With the pixel size that its layer has now."""
        now = LayerSource.of(self.layer, self.roles, self.channels, None, self.region)
        whole = self.whole and self.whole.rescaled()
        return replace(self, axes=now.axes, unit=now.unit, placement=now.placement, whole=whole)

    def measured(self, state: State) -> tuple[State, tuple[str, ...]]:
        """A result that is measured in every channel of the image, and their names. It may read the image."""
        if self.whole is None or not isinstance(state.image.inside, np.ndarray):
            return state, self.channel_names
        return state.with_recorded(self.whole._planes), self.whole.channel_names

    @cached_property
    def _planes(self) -> np.ndarray:
        return np.moveaxis(np.asarray(self.image()), self.axes["channel_axis"], 0)

    @property
    def own_masks(self) -> tuple[Callable[[], Any], ...]:
        """The image's transparency."""
        return self.masks[self.mask_layer is not None :]

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the labels."""
        return self._without_channels([part.stop - part.start for part in self.region])

    @property
    def is_part(self) -> bool:
        return any(
            part.stop - part.start < size for part, size in zip(self.region, grid_shape(self.layer), strict=True)
        )

    @property
    def layers(self) -> list[Image]:
        return [self.layer, *(piece.layer for piece in self.pieces)]

    def has_pixels_of(self, other: "LayerSource") -> bool:
        return self.layer is other.layer and (self.region, self.shape) == (other.region, other.shape)

    def covers(self, region: tuple[slice, ...]) -> bool:
        return len(region) == len(self.region) and all(
            mine.start <= other.start and other.stop <= mine.stop
            for mine, other in zip(self.region, region, strict=True)
        )

    @property
    def table_unit(self) -> str | None:
        return self.unit or ("px" if self.axes["spacing"] is None else None)

    def image(self) -> Any:
        arrays = [piece.data[piece.index] for piece in self.pieces]
        return arrays[0] if len(arrays) == 1 else np.stack(arrays)

    def mask(self) -> Any:
        combined = None
        for read in self.masks:
            inside = self.on_labels(read()) != 0
            combined = inside if combined is None else combined & inside
        return None if combined is None else np.broadcast_to(combined, self.shape)

    def on_labels(self, values: Any) -> Any:
        """Values over the region of the layer, without the channel axis. A mark on one channel counts for all."""
        axis = self.placement.channel_axis
        return values if axis is None else values.max(axis=axis)

    def pixel_at(self, world: Sequence[float]) -> tuple[int, ...] | None:
        """An index into the labels, or None off them."""
        pixel = np.rint(self.layer.world_to_data(world)).astype(int) - [part.start for part in self.region]
        index = self._without_channels(pixel.tolist())
        return index if all(0 <= at < size for at, size in zip(index, self.shape, strict=True)) else None

    def in_layer(self, pixel: Sequence[int], seen: tuple[slice, ...]) -> list[int]:
        """An index into the labels as one into the layer, on the channel of the region `seen`."""
        index = [at + part.start for at, part in zip(pixel, self._without_channels(self.region), strict=True)]
        if (axis := self.placement.channel_axis) is not None:
            index.insert(axis, seen[axis].start)
        return index

    def part_of_labels(self, region: tuple[slice, ...]) -> tuple[slice, ...]:
        """A region of the layer as one of the labels. Along an axis where it misses them, it is all of them."""
        parts = []
        for mine, other in zip(self.region, region, strict=True):
            start, stop = max(mine.start, other.start) - mine.start, min(mine.stop, other.stop) - mine.start
            parts.append(slice(start, stop) if start < stop else slice(0, mine.stop - mine.start))
        return self._without_channels(parts)

    def _without_channels(self, values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(value for axis, value in enumerate(values) if axis != self.placement.channel_axis)


def own_channels(layer: Image, roles: Sequence[Role]) -> list[Channel]:
    if layer.rgb and _is_grey(full_data(layer)):
        return [Channel(layer, 0, layer.name)]
    if layer.rgb:
        return [Channel(layer, index, name) for index, name in enumerate(("red", "green", "blue"))]
    if Role.CHANNEL not in roles:
        return [Channel(layer, None, layer.name)]
    count = grid_shape(layer)[roles.index(Role.CHANNEL)]
    return [Channel(layer, index, f"channel {index + 1}") for index in range(count)]


def _shared_stem(channels: Sequence[Channel]) -> str:
    """The name of the file whose channels these layers are, or nothing."""
    origin = channels[0].layer.metadata.get(ORIGIN)
    if len(channels) == 1 or not isinstance(origin, Origin):
        return ""
    return origin.name if all(channel.name.startswith(f"{origin.name} ") for channel in channels) else ""


def _is_grey(colours: Any) -> bool:
    """A few pixels are enough to clear nearly every colour image."""
    few = colours[(slice(None, None, 16),) * (colours.ndim - 1)]
    return all(is_grey(part[..., :3], None, None) for part in (few, colours))


def _pieces(
    channels: Sequence[Channel], index: tuple, channel_axis: int | None
) -> tuple[tuple[Piece, ...], int | None]:
    """The pieces, and the channel axis of their stack."""
    axis = len(index) if channel_axis is None else channel_axis

    def piece(layer: Image, chosen: Any) -> Piece:
        return Piece(layer, full_data(layer), index if chosen is None else (*index[:axis], chosen, *index[axis + 1 :]))

    layer = channels[0].layer
    if len(channels) == 1:
        return (piece(layer, channels[0].index),), None
    if any(channel.layer is not layer for channel in channels):
        return tuple(piece(channel.layer, channel.index) for channel in channels), 0
    everything = [channel.index for channel in channels] == list(range(full_data(layer).shape[axis]))
    return (piece(layer, slice(None) if everything else [channel.index for channel in channels]),), axis
