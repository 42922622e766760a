"""What is segmented of an image: the meaning of its axes, its channels and its mask."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.core.regions import Region
from napari_mmseg.document.axes import Role, guess_roles
from napari_mmseg.document.layers import Layer
from napari_mmseg.document.source import Channel, ChannelKey, LayerSource


@dataclass(frozen=True)
class Choices:
    """What the user has said about an image. None leaves it to a guess."""

    roles: tuple[Role, ...] | None = None
    channels: tuple[ChannelKey, ...] | None = None
    mask: str | None = None  # the id of a layer


@dataclass(frozen=True, eq=False)
class Inputs:
    """The choices for one image, worked out against the layers that are open."""

    layer: Layer
    choices: Choices
    layers: Mapping[str, Layer]

    @property
    def roles(self) -> tuple[Role, ...]:
        layer = self.layer
        return self.choices.roles or guess_roles(
            layer.shape, layer.transform.axis_labels, layer.transform.scale, layer.rgb
        )

    @property
    def spatial_axes(self) -> list[int]:
        return [axis for axis, role in enumerate(self.roles) if role is Role.SPACE]

    @property
    def mask(self) -> Layer | None:
        return self.layers.get(self.choices.mask or "")

    def can_mask(self, layer: Layer) -> bool:
        """A mask's file opens as an image, so an image of another file counts too, if it has these pixels."""
        if layer.kind != "image":
            return layer.kind in ("labels", "shapes")
        return not layer.rgb and not self.layer.belongs_with(layer) and layer.shape == self.layer.shape[-layer.ndim :]

    @cached_property
    def offered(self) -> list[Channel]:
        """The image's channels or, if it has no channel axis, those of every layer that lies on the same pixels."""
        layers = [self.layer] if Role.CHANNEL in self.roles else filter(self._can_join, self.layers.values())
        return [channel for layer in layers for channel in _own_channels(layer, self.roles)]

    @property
    def channels(self) -> list[Channel]:
        """The channels that are segmented, in their order."""
        if self.choices.channels is None:
            return [channel for channel in self.offered if self.layer.belongs_with(channel.layer)]
        offered = {channel.key: channel for channel in self.offered}
        return [offered[key] for key in self.choices.channels if key in offered]

    @property
    def recorded(self) -> list[Channel]:
        """The channels that are measured: those that are segmented, and the others of the same file."""
        segmented = self.channels
        return [each for each in self.offered if each in segmented or self.layer.belongs_with(each.layer)]

    def whole(self) -> LayerSource:
        """Return the image with all its recorded channels and no mask."""
        return LayerSource.of(self.layer, self.roles, self.recorded)

    def source(self, region: Region | None = None) -> LayerSource:
        """Return what a run would read. A mask that steps made for another image is made again for this one."""
        made = None if self.mask is None else self.mask.made
        if made is not None and all(made.image != channel.layer.id for channel in self.recorded):
            return self.masked_by(made.masking, region)
        source = LayerSource.of(self.layer, self.roles, self.channels, self.mask, region).among(self.recorded)
        return replace(source, masking=None if made is None else made.masking)

    def masked_by(self, masking: Recipe, region: Region | None = None) -> LayerSource:
        """Return the source with the mask that a recipe makes, in place of the chosen one."""
        source = LayerSource.of(self.layer, self.roles, self.channels, None, region).among(self.recorded)
        whole, axis = self.whole(), source.placement.channel_axis

        @cache
        def read() -> np.ndarray:
            inside = whole.mask_by(masking)[whole.part_of_labels(source.region)]
            return inside if axis is None else np.expand_dims(inside, axis)

        return replace(source, chosen_mask=read, masking=masking)

    def _can_join(self, other: Layer) -> bool:
        if other.id == self.layer.id:
            return True
        is_alike = other.kind == "image" and not other.rgb and other.shape == self.layer.shape
        return is_alike and np.array_equal(other.transform.to_world(), self.layer.transform.to_world())


def _own_channels(layer: Layer, roles: tuple[Role, ...]) -> list[Channel]:
    if layer.rgb and layer.is_grey_rgb:
        return [Channel(layer, 0, layer.name)]
    if layer.rgb:
        return [Channel(layer, index, name) for index, name in enumerate(("red", "green", "blue"))]
    if Role.CHANNEL not in roles:
        return [Channel(layer, None, layer.name)]
    return [Channel(layer, index, f"channel {index + 1}") for index in range(layer.shape[roles.index(Role.CHANNEL)])]
