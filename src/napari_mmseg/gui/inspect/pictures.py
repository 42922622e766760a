"""Colour the maps of a view. Each function returns what draws one map, or None if the view lacks that map."""

import numpy as np

from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.files.tiff_write import rgb_of
from napari_mmseg.gui.inspect.map_view import Painter
from napari_mmseg.gui.inspect.plane import Plane, Window
from napari_mmseg.gui.views import View, weight_colours

_TINT = 0.55
_SHOWN_QUANTILES = (0.005, 0.995)


def labels_over_image(view: View, plane: Plane) -> Painter | None:
    if view.intensity is None:
        return None
    labels, values, colours = (
        plane.of(view.frame.pictures["labels"]),
        plane.of(view.intensity),
        view.frame.model.colours,
    )
    few = (slice(None, None, max(labels.shape) // 128 + 1),) * 2
    shown = values[few][(labels[few] > 0) & np.isfinite(values[few])]
    low, high = np.quantile(shown.astype(float), _SHOWN_QUANTILES) if len(shown) else (0, 1)

    def paint(window: Window) -> np.ndarray:
        grey = np.clip(np.nan_to_num((window.sample(values) - low) / (high - low or 1)), 0, 1)
        tint = _lookup(list(colours))[window.sample(labels)]
        return (_TINT * tint + (1 - _TINT) * 255 * grey[..., None]).astype(np.uint8)

    return paint


def local_weights(view: View, plane: Plane) -> Painter | None:
    blend = view.frame.pictures.get("local_weights")
    return None if blend is None else lambda window: window.sample(plane.of(blend))[..., :3]


def edges(view: View, plane: Plane) -> Painter | None:
    if (percent := view.frame.pictures.get("edge_strength")) is None:
        return None
    return lambda window: np.repeat((window.highest(plane.of(percent)) * 2.55).astype(np.uint8)[..., None], 3, axis=2)


def global_weights(view: View, plane: Plane) -> Painter | None:
    """The borders are drawn too, since classes with equal ω would otherwise run together."""
    labels, colours = plane.of(view.frame.pictures["labels"]), _lookup(weight_colours(view.frame.model))

    def paint(window: Window) -> np.ndarray:
        seen = window.sample(labels)
        picture, is_border = colours[seen], np.zeros(seen.shape, bool)
        is_border[1:] = seen[1:] != seen[:-1]
        is_border[:, 1:] |= seen[:, 1:] != seen[:, :-1]
        picture[is_border] = picture[is_border] * 0.7
        return picture

    return paint


def class_weight(view: View, plane: Plane, index: int) -> Painter | None:
    """Draw π of the class with this index, from black to the class's colour."""
    if (maps := view.maps) is None or maps.local_weights is None:
        return None
    planes = [plane.of(maps.local_weights[j], maps.steps) for j in np.flatnonzero(maps.component_class == index)]
    steps, colour = (maps.steps[plane.axes[0]], maps.steps[plane.axes[1]]), rgb_of([view.frame.model.colours[index]])[0]
    return lambda window: (np.sum([window.sample(each, steps) for each in planes], axis=0)[..., None] * colour).astype(
        np.uint8
    )


def _lookup(colours: list[str]) -> np.ndarray:
    """Return the (256, 3) colours of the labels. They are black for 0, and for classes that were painted by hand."""
    lookup = np.zeros((MAX_CLASSES + 1, 3), np.uint8)
    lookup[1 : len(colours) + 1] = rgb_of(colours)
    return lookup
