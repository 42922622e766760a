"""The layers that a run reads, as arguments for the core. Nothing here loads a lazy array."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.core.regions import Region
from napari_mmseg.core.source import open_source
from napari_mmseg.core.state import State
from napari_mmseg.document.axes import Role, axis_with
from napari_mmseg.document.geometry import Placement, Transform
from napari_mmseg.document.layers import Layer, Origin
from napari_mmseg.document.masks import resampler

ChannelKey = tuple[str, int | None]  # the id of a layer, and an index along its colour or channel axis


@dataclass(frozen=True)
class Channel:
    layer: Layer
    index: int | None
    name: str

    @property
    def key(self) -> ChannelKey:
        return self.layer.id, self.index


@dataclass(frozen=True, eq=False)
class Piece:
    """`layer.pixels[index]` is one channel, or all of them if it is the only piece."""

    layer: Layer
    index: tuple


@dataclass(frozen=True, eq=False)
class LayerSource:
    """It keeps the layers as they were for the run, whatever becomes of them later."""

    layer: Layer
    name: str
    region: Region  # per axis of the layer
    pieces: tuple[Piece, ...]
    channel_names: tuple[str, ...]
    chosen_mask: Callable[[], Any] | None  # each mask gives its values over the region of the layer
    transparency: Callable[[], Any] | None
    axes: dict[str, Any]  # channel_axis, time_axis and spacing, for the stacked pieces
    unit: str | None
    placement: Placement
    roles: tuple[Role, ...]
    channels: tuple[Channel, ...]
    masking: Recipe | None = None  # the steps that made the chosen mask
    whole: "LayerSource | None" = None  # with every channel of the image, where only some are segmented

    @classmethod
    def of(
        cls,
        layer: Layer,
        roles: Sequence[Role],
        channels: Sequence[Channel],
        mask: Layer | None = None,
        region: Region | None = None,
    ) -> "LayerSource":
        if not channels:
            raise ValueError("No channel is ticked. Tick one under “Channels, axes and mask”.")
        shape = layer.shape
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
        has_alpha = layer.rgb and layer.pixels.shape[-1] == 4
        spacing, unit = layer.transform.pixel_size(spatial)
        n_channels = 1 if channel_axis is None else shape[channel_axis]
        stem = _shared_stem(channels)
        return cls(
            layer=layer,
            name=stem or layer.name,
            region=region,
            pieces=pieces,
            channel_names=tuple(channel.name.removeprefix(f"{stem} ") for channel in channels),
            chosen_mask=None if mask is None else resampler(mask, layer, region),
            transparency=(lambda: layer.pixels[(*index, 3)]) if has_alpha else None,
            axes={
                "channel_axis": stacked_axis,
                "time_axis": time_axis,
                "spacing": spacing if set(spacing) != {1} else None,
            },
            unit=unit,
            placement=Placement(layer.transform.starting_at([part.start for part in region]), channel_axis, n_channels),
            roles=tuple(roles),
            channels=tuple(channels),
        )

    def among(self, recorded: Sequence[Channel]) -> "LayerSource":
        """Measured in all these channels, of which it has some."""
        if tuple(recorded) == self.channels:
            return self
        whole = LayerSource.of(self.layer, self.roles, recorded, None, self.region)
        names = tuple(whole.channel_names[recorded.index(channel)] for channel in self.channels)
        return replace(self, name=whole.name, channel_names=names, whole=whole)

    def part(self, region: Region) -> "LayerSource":
        """Return where a region of the labels lies, for arrays that show only that region. It has no mask."""
        first = self.in_layer([part.start for part in region], self.region)
        last = self.in_layer([part.stop - 1 for part in region], self.region)
        in_layer = tuple(slice(start, end + 1) for start, end in zip(first, last, strict=True))
        return replace(LayerSource.of(self.layer, self.roles, self.channels, None, in_layer), name=self.name)

    def moved(self, transform: Transform) -> "LayerSource":
        """Return the source with another transform for its layer, such as one with another pixel size."""
        now = LayerSource.of(replace(self.layer, transform=transform), self.roles, self.channels, None, self.region)
        whole = self.whole and self.whole.moved(transform)
        return replace(self, layer=now.layer, axes=now.axes, unit=now.unit, placement=now.placement, whole=whole)

    def measured(self, state: State) -> tuple[State, tuple[str, ...]]:
        """A result that is measured in every channel of the image, and their names. It may read the image."""
        state = state.with_axis_names(self.axis_names)
        if self.whole is None or not isinstance(state.image.inside, np.ndarray):
            return state, self.channel_names
        return state.with_recorded(self.whole._planes), self.whole.channel_names

    def wavelengths(self, state: State) -> tuple[list[float], str | None]:
        """Return those of the channels that `measured` gives, where their file states them, and their unit."""
        source = self if self.whole is None or not isinstance(state.image.inside, np.ndarray) else self.whole
        found, unit = [], None
        for piece in source.pieces:
            if isinstance(origin := piece.layer.origin, Origin) and origin.calibration.wavelengths:
                bands = (origin.index or piece.index)[0]  # The bands are the first axis of a cube.
                found += np.ravel(np.array(origin.calibration.wavelengths)[bands]).tolist()
                unit = origin.calibration.wavelength_unit
        return found, unit

    @cached_property
    def _planes(self) -> np.ndarray:
        return np.moveaxis(np.asarray(self.image()), self.axes["channel_axis"], 0)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the labels."""
        return self._without_channels([part.stop - part.start for part in self.region])

    @property
    def axis_names(self) -> tuple[str, ...]:
        """The layer's name for each axis of the labels."""
        return self._without_channels(self.layer.transform.axis_labels)

    @property
    def ndim(self) -> int:
        """2 if objects have areas, and 3 if they have volumes."""
        sides = zip(self.region, self.roles, strict=True)
        return max(2, sum(role is Role.SPACE and part.stop - part.start > 1 for part, role in sides))

    @property
    def is_part(self) -> bool:
        return any(part.stop - part.start < size for part, size in zip(self.region, self.layer.shape, strict=True))

    @property
    def layer_ids(self) -> set[str]:
        return {self.layer.id, *(piece.layer.id for piece in self.pieces)}

    def has_pixels_of(self, other: "LayerSource") -> bool:
        return (self.layer.id, self.region, self.shape) == (other.layer.id, other.region, other.shape)

    def overlaps(self, other: "LayerSource") -> bool:
        is_alike = (self.layer.id, self.placement.channel_axis) == (other.layer.id, other.placement.channel_axis)
        parts = zip(self.region, other.region, strict=False)
        return is_alike and all(mine.start < theirs.stop and theirs.start < mine.stop for mine, theirs in parts)

    def covers(self, region: Region) -> bool:
        return len(region) == len(self.region) and all(
            mine.start <= other.start and other.stop <= mine.stop
            for mine, other in zip(self.region, region, strict=True)
        )

    @property
    def table_unit(self) -> str | None:
        return self.unit or ("px" if self.axes["spacing"] is None else None)

    def image(self) -> Any:
        arrays = [piece.layer.pixels[piece.index] for piece in self.pieces]
        return arrays[0] if len(arrays) == 1 else np.stack(arrays)

    def mask(self) -> Any:
        combined = None
        for read in filter(None, (self.chosen_mask, self.transparency)):
            values = self.on_labels(read())
            inside = (values != 0) & (values == values) if values.dtype.kind == "f" else values != 0
            combined = inside if combined is None else combined & inside
        return None if combined is None else np.broadcast_to(combined, self.shape)

    def mask_by(self, masking: Recipe) -> np.ndarray:
        """Return the mask that a batch would make, for a source with all the channels and pixels of its image."""
        opened = open_source(self.image(), mask=replace(self, chosen_mask=None).mask(), **self.axes)
        opened = replace(opened, axis_names=self.axis_names)
        return np.array(masking.masked(opened, self.channel_names, self.table_unit).mask, bool)

    def on_labels(self, values: Any) -> Any:
        """Values over the region of the layer, without the channel axis. A mark on one channel counts for all."""
        axis = self.placement.channel_axis
        return values if axis is None else values.max(axis=axis)

    def pixel_at(self, world: Sequence[float]) -> tuple[int, ...] | None:
        """An index into the labels, or None off them."""
        pixel = self.layer.transform.to_pixel(world) - [part.start for part in self.region]
        index = self._without_channels(pixel.tolist())
        return index if all(0 <= at < size for at, size in zip(index, self.shape, strict=True)) else None

    def nearest_pixel(self, world: Sequence[float]) -> tuple[int, ...]:
        """As `pixel_at`, but a point off the labels gives the index that is nearest to it."""
        pixel = self.layer.transform.to_pixel(world) - [part.start for part in self.region]
        return tuple(np.clip(self._without_channels(pixel.tolist()), 0, np.subtract(self.shape, 1)).tolist())

    def in_whole(self, pixel: Sequence[int]) -> list[int]:
        """An index into the labels as one into those of the whole image."""
        return [at + part.start for at, part in zip(pixel, self._without_channels(self.region), strict=True)]

    def in_layer(self, pixel: Sequence[int], seen: Region) -> list[int]:
        """An index into the labels as one into the layer, on the channel of the region `seen`."""
        index = self.in_whole(pixel)
        if (axis := self.placement.channel_axis) is not None:
            index.insert(axis, seen[axis].start)
        return index

    def to_layer(self, pixels: np.ndarray) -> np.ndarray:
        """Turn flat indices into the labels into flat indices into the whole layer, on its first channel."""
        if self.shape == self.layer.shape:
            return pixels
        indices = list(np.unravel_index(pixels, self.shape))
        if self.placement.channel_axis is not None:
            indices.insert(self.placement.channel_axis, np.zeros_like(pixels))
        shifted = [index + part.start for index, part in zip(indices, self.region, strict=True)]
        return np.ravel_multi_index(shifted, self.layer.shape)

    def from_layer(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `to_layer`. Return which pixels lie on the labels, and the flat indices of those that do."""
        if self.shape == self.layer.shape:
            return np.ones(len(pixels), bool), pixels
        in_layer = zip(np.unravel_index(pixels, self.layer.shape), self.region, strict=True)
        indices = np.array(self._without_channels([index - part.start for index, part in in_layer]))
        is_inside = np.asarray(((indices >= 0) & (indices < np.array(self.shape)[:, None])).all(axis=0))
        return is_inside, np.ravel_multi_index(tuple(indices[:, is_inside]), self.shape)

    def labels_layer(self, title: str, labels: np.ndarray) -> Layer:
        """Return a hidden Labels layer that holds an array of the source's shape."""
        data, transform = self.placement.spread(labels), self.placement.spread_transform()
        return Layer("labels", f"{self.name} {title}", data, transform, style={"visible": False})

    def part_of_labels(self, region: Region) -> Region:
        """A region of the layer as one of the labels. Along an axis where it misses them, it is all of them."""
        parts = []
        for mine, other in zip(self.region, region, strict=True):
            start, stop = max(mine.start, other.start) - mine.start, min(mine.stop, other.stop) - mine.start
            parts.append(slice(start, stop) if start < stop else slice(0, mine.stop - mine.start))
        return self._without_channels(parts)

    def _without_channels(self, values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(value for axis, value in enumerate(values) if axis != self.placement.channel_axis)


def _shared_stem(channels: Sequence[Channel]) -> str:
    """The name of the file whose channels these layers are, or nothing."""
    origin = channels[0].layer.origin
    if len(channels) == 1 or not isinstance(origin, Origin):
        return ""
    return origin.name if all(channel.name.startswith(f"{origin.name} ") for channel in channels) else ""


def _pieces(
    channels: Sequence[Channel], index: tuple, channel_axis: int | None
) -> tuple[tuple[Piece, ...], int | None]:
    """The pieces, and the channel axis of their stack."""
    axis = len(index) if channel_axis is None else channel_axis

    def piece(layer: Layer, chosen: Any) -> Piece:
        return Piece(layer, index if chosen is None else (*index[:axis], chosen, *index[axis + 1 :]))

    layer = channels[0].layer
    if len(channels) == 1:
        return (piece(layer, channels[0].index),), None
    if any(channel.layer is not layer for channel in channels):
        return tuple(piece(channel.layer, channel.index) for channel in channels), 0
    everything = [channel.index for channel in channels] == list(range(layer.pixels.shape[axis]))
    return (piece(layer, slice(None) if everything else [channel.index for channel in channels]),), axis
