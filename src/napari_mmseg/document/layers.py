"""The record of a user's layer: an image, or labels, shapes or points that may serve as a mask."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal, Self
from uuid import uuid4

import dask.array as da
import numpy as np

from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.document.geometry import Transform
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.samples import is_grey

ORIGIN = "mmseg_origin"  # the key of `Layer.origin` in a napari layer's metadata

LayerKind = Literal["image", "labels", "shapes", "points"]
LayerData = tuple[Any, dict[str, Any], Any]  # the data, keyword arguments and kind, as napari's readers return them


@dataclass(frozen=True, eq=False)
class Origin:
    """The layer holds `layer_data(read_image(path, **options))[index]`."""

    path: str
    options: dict[str, Any]
    index: tuple
    calibration: Calibration
    name: str  # of the image, which the names of its channels' layers start with


@dataclass(frozen=True, eq=False)
class Made:
    """The steps that made a mask, so that they can be taken on any other image."""

    masking: Recipe  # only its drawn mask and its steps count
    image: str  # the id of a layer of the image that the mask was made for


@dataclass(frozen=True, eq=False)
class Layer:
    """A record never changes. Another with the same `id` takes its place."""

    kind: LayerKind
    name: str
    data: Any  # an array; a list of arrays for the levels of a pyramid, or for shapes
    transform: Transform
    rgb: bool = False
    items: Mapping[str, Any] = field(default_factory=dict)  # napari's properties that have a value per shape or point
    style: Mapping[str, Any] = field(default_factory=dict)  # those that only say how the layer is drawn
    origin: Origin | str | None = None  # a file that our reader opened, or the name of a sample
    path: str | None = None  # a file that another reader opened
    group: str | None = None  # shared by the layers that another reader or sample gave at once
    made: Made | None = None
    id: str = field(default_factory=lambda: uuid4().hex)

    @classmethod
    def of(cls, data: Any, keywords: Mapping[str, Any], kind: LayerKind = "image") -> Self:
        """Make the record of an image or labels from what a reader returns."""
        style, rgb = dict(keywords), bool(keywords.get("rgb"))
        placing = {each.name: style.pop(each.name) for each in fields(Transform) if each.name in style}
        transform = Transform.of((data[0] if isinstance(data, list) else data).ndim - rgb, **placing)
        name, origin = style.pop("name"), style.pop("metadata", {}).get(ORIGIN)
        style = {key: value for key, value in style.items() if key not in ("rgb", "multiscale")}
        return cls(kind, name, data, transform, rgb, style=style, origin=origin)

    @property
    def has_pixels(self) -> bool:
        return self.kind in ("image", "labels")

    @property
    def is_pyramid(self) -> bool:
        return self.has_pixels and isinstance(self.data, list)

    @cached_property
    def pixels(self) -> Any:
        """The finest level, still lazy if it was."""
        data = self.data[0] if self.is_pyramid else self.data
        if isinstance(data, np.ndarray | da.Array):
            return data
        # Indexing Zarr or HDF5 would read it.
        return da.from_array(data, getattr(data, "chunks", None) or "auto", name=False)

    @property
    def ndim(self) -> int:
        return self.transform.ndim

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the pixels, without the colour axis of an RGB image."""
        return tuple(int(size) for size in self.pixels.shape[: self.ndim])

    @cached_property
    def is_grey_rgb(self) -> bool:
        """Whether this is an RGB image whose three colours are equal."""
        # A few pixels are enough to clear nearly every colour image.
        few = self.pixels[(slice(None, None, 16),) * self.ndim]
        return self.rgb and all(is_grey(part[..., :3], None, None) for part in (few, self.pixels))

    def belongs_with(self, other: "Layer") -> bool:
        """Tell whether two layers are channels of one file or sample."""
        if isinstance(self.origin, Origin) and isinstance(other.origin, Origin):
            return (self.origin.path, self.origin.options) == (other.origin.path, other.origin.options)
        is_blended = "additive" in (self.style.get("blending"), other.style.get("blending"))
        return self.id == other.id or (self.group is not None and self.group == other.group and is_blended)
