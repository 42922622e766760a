"""A mask layer that remembers the steps that made it, so that they can be taken on any other image."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from napari.layers import Labels, Layer

from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.core.source import open_source
from napari_mmseg.gui.source import LayerSource

_KEY = "mmseg_mask"


@dataclass(frozen=True, eq=False)
class Made:
    masking: Recipe  # only its drawn mask and its steps count
    image: str  # the id of a layer of the image that it was made for
    values: np.ndarray  # of the layer, packed; once the user paints on it, it counts as drawn


def made_of(layer: Layer | None) -> Made | None:
    made = None if layer is None else layer.metadata.get(_KEY)
    is_intact = isinstance(made, Made) and np.array_equal(np.packbits(layer.data), made.values)  # type: ignore[union-attr]
    return made if is_intact else None


def remember(layer: Labels, masking: Recipe, image: Layer) -> None:
    layer.metadata[_KEY] = Made(masking, str(image.unique_id), np.packbits(layer.data))


def mask_by(masking: Recipe, whole: LayerSource) -> np.ndarray:
    """As a batch makes it. `whole` has all the channels and pixels of an image. It is slow."""
    opened = open_source(whole.image(), mask=replace(whole, masks=whole.own_masks).mask(), **whole.axes)
    return np.array(masking.masked(opened, whole.channel_names).mask, bool)


def with_steps(source: LayerSource, whole: LayerSource, layer: Layer, masking: Recipe) -> LayerSource:
    """A source without a mask layer, masked by the steps of one that was made for another image."""

    @cache
    def read() -> np.ndarray:
        inside, axis = mask_by(masking, whole)[whole.part_of_labels(source.region)], source.placement.channel_axis
        return inside if axis is None else np.expand_dims(inside, axis)

    return replace(source, masks=(read, *source.masks), mask_layer=layer, masking=masking)


def masking_of(source: LayerSource) -> Recipe:
    """The image's own transparency is left out, since each file of a batch has that for itself."""
    if source.masking is not None or source.mask_layer is None:
        return source.masking or Recipe()
    if source.is_part:
        raise ValueError("This is a masked preview. Run on the whole image first, so that its mask is whole.")
    return Recipe(drawn=np.asarray(source.on_labels(source.masks[0]())) != 0)
