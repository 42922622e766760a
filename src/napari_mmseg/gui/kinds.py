"""The kinds of layer that we make, and how each looks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer, Tracks
from napari.utils.colormaps import CyclicLabelColormap, label_colormap

from napari_mmseg.document.geometry import Transform
from napari_mmseg.document.source import LayerSource
from napari_mmseg.gui.napari_layers import arguments_of, forget_history

_MARK = "mmseg_output"


@dataclass(frozen=True)
class Kind:
    title: str
    layer_type: type[Layer]
    style: dict[str, Any] = field(default_factory=dict)
    shown: bool = False  # when it is first added
    fills: bool = True  # it covers the image, so only one such is shown at a time
    persistent: bool = False  # it can be painted on, and stays when another image is segmented
    per_class: bool = False


_OPACITY_OVER_GREY, _OPACITY_OVER_COLOUR = 0.45, 0.6
_PERCENT = {"contrast_limits": (0, 100), "rgb": False}
_STACK = {"contrast_limits": (0, 1), "rgb": False, "colormap": "viridis"}
KINDS = {
    "labels": Kind("labels", Labels, shown=True, persistent=True),
    "objects": Kind("objects", Labels, {"opacity": 0.6}, persistent=True),
    "strokes": Kind("strokes", Labels, {"opacity": 1.0}, shown=True, fills=False, persistent=True),
    "examples": Kind("examples", Labels, {"opacity": 0.6}, shown=True, fills=False, persistent=True),
    "outline": Kind("outline", Labels, {"opacity": 0.9}, shown=True, fills=False),
    "assay": Kind("assay", Labels, {"opacity": 0.55}, shown=True, fills=False),
    "tracks": Kind("tracks", Tracks, {"blending": "translucent", "tail_width": 3}, shown=True, fills=False),
    "local_weights": Kind("local weights", Image, {"rgb": True, "contrast_limits": (0, 255)}),
    "global_weights": Kind("global weights", Labels, {"opacity": 1.0}),
    "edge_strength": Kind("edges", Image, _PERCENT | {"blending": "additive"}, fills=False),
    "uncertainty": Kind("uncertainty", Image, _PERCENT | {"colormap": "inferno", "contrast_limits": (0, 50)}),
    "shading": Kind("shading", Image, {"rgb": False}),
    "excluded": Kind("left out", Labels, {"opacity": 0.7}, shown=True, fills=False),
    "difference": Kind("difference", Labels, {"opacity": 0.9}, shown=True, fills=False),
    "posterior_stack": Kind("posterior per class", Image, _STACK, shown=True, per_class=True),
    "local_weights_stack": Kind("local weights per class", Image, _STACK, per_class=True),
}


MAPS = ("local_weights", "edge_strength", "uncertainty", "shading")  # those that a preset may lack
STACKS = ("posterior_stack", "local_weights_stack")  # plane k is that of label k
ON_REQUEST = ("global_weights", *MAPS)  # they become layers when they are first switched on
LIVE = ("global_weights", "excluded", *MAPS, *STACKS)  # they follow the fit, as the labels do
BRUSHED = ("strokes", "examples")  # the user paints them from nothing
EXCLUDED_COLOUR = "#ff00ff"
POINTER = "next stroke"  # the name of the layer with the ring that “Where next?” draws


def kind_of(key: str) -> Kind:
    """Any other key is the name of a feature."""
    return KINDS.get(key) or Kind(key, Image, {"rgb": False})


@dataclass(frozen=True, eq=False)
class Content:
    source: LayerSource
    data: Any  # an array, or a list of lazy ones from fine to coarse
    colours: Sequence[Any] | None = None  # of labels 1, 2, …
    # This gets the data before and after the user has painted. Without it, the layer cannot be painted on.
    on_edit: Callable[[np.ndarray, np.ndarray], object] | None = None
    keywords: dict[str, Any] | None = None  # for a layer whose data is not pixels. It is made anew for each content.

    @property
    def is_lazy(self) -> bool:
        return not isinstance(self.data, np.ndarray)

    def layer_data(self, kind: Kind) -> Any:
        if self.keywords is not None:
            return self.data
        spread = self.source.placement.spread
        if isinstance(self.data, list):
            levels = [spread(level) for level in self.data]
            return levels if len(levels) > 1 else levels[0]
        # The user may paint on the layer, and must not paint on the result.
        return spread(self.data.copy() if kind.persistent else self.data, kind.per_class)

    def title(self, kind: Kind) -> str:
        return f"{self.source.name} {kind.title}"

    def transform(self, kind: Kind) -> Transform:
        return self.source.placement.spread_transform(kind.per_class)

    def value_range(self) -> tuple[float, float]:
        """napari would guess it from one slice, and not at all while a layer is hidden."""
        low, high = float(self.data.min()), float(self.data.max())
        return low, high if high > low else low + 1


def new_layer(kind: Kind, content: Content, visible: bool) -> Layer:
    data = content.layer_data(kind)
    style = (
        kind.style
        | arguments_of(content.transform(kind))
        | (content.keywords or {"multiscale": isinstance(data, list)})
    )
    if content.colours is not None:
        style["colormap"] = label_colours(content.colours)
    if kind.layer_type is Image and "contrast_limits" not in style:
        style["contrast_limits"] = content.value_range()
    # Our lazy layers get new data again and again, and napari would keep the slices of all the earlier data.
    layer = kind.layer_type(data, name=content.title(kind), visible=visible, cache=False, **style)
    if isinstance(layer, Labels):
        layer.editable = content.on_edit is not None
    return marked(layer)


def outline(layer: Labels, content: Content, is_outlined: bool) -> None:
    """Draw the classes as opaque borders, or else as a wash of colour."""
    wash = _OPACITY_OVER_COLOUR if content.source.layer.rgb else _OPACITY_OVER_GREY
    layer.contour, layer.opacity = (2, 1.0) if is_outlined else (0, wash)


def refill(layer: Layer, kind: Kind, content: Content) -> None:
    layer.data = content.layer_data(kind)
    if content.on_edit is not None:
        forget_history(layer)
    elif kind.layer_type is Image and "contrast_limits" not in kind.style:
        layer.contrast_limits_range = layer.contrast_limits = content.value_range()


def marked(layer: Layer) -> Layer:
    layer.metadata[_MARK] = str(layer.unique_id)
    return layer


def is_ours(layer: Layer) -> bool:
    """A duplicate has the same metadata, but is the user's."""
    return layer.metadata.get(_MARK) == str(layer.unique_id)


def unmark(layer: Layer) -> None:
    layer.metadata.pop(_MARK, None)


def label_colours(colours: Sequence[Any] | None) -> CyclicLabelColormap:
    """Not a `DirectLabelColormap`, which napari draws with a parallel kernel that can abort the process."""
    return label_colormap(49) if colours is None else CyclicLabelColormap(colors=["#00000000", *colours])
