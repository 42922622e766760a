"""The layers that we put in the viewer. One that the user has edited is theirs, and is never written to again."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import CyclicLabelColormap
from qtpy.QtCore import QObject, QTimer, Signal

from napari_mmseg.gui.source import Source

_MARK = "mmseg_output"
_BUSY_SECONDS = 0.02  # after this long on layers, the event loop gets a turn


@dataclass(frozen=True)
class Kind:
    title: str
    layer_type: type[Layer]
    style: dict[str, Any] = field(default_factory=dict)
    shown: bool = False  # when it is first added
    fills: bool = True  # it covers the image, so only one such is shown at a time
    keepsake: bool = False  # it can be painted on, and stays when another image is segmented
    per_class: bool = False


_PERCENT = {"contrast_limits": (0, 100), "rgb": False}
_STACK = {"contrast_limits": (0, 1), "rgb": False, "colormap": "viridis"}
KINDS = {
    "labels": Kind("labels", Labels, {"opacity": 0.45}, shown=True, keepsake=True),
    "objects": Kind("objects", Labels, {"opacity": 0.6}, shown=True, keepsake=True),
    "local_weights": Kind("local weights", Image, {"rgb": True, "contrast_limits": (0, 255)}),
    "global_weights": Kind("global weights", Labels, {"opacity": 1.0}),
    "edge_strength": Kind("edges", Image, _PERCENT | {"blending": "additive"}, fills=False),
    "uncertainty": Kind("uncertainty", Image, _PERCENT | {"colormap": "inferno", "contrast_limits": (0, 50)}),
    "shading": Kind("shading", Image, {"rgb": False}),
    "difference": Kind("difference", Labels, {"opacity": 0.9}, shown=True, fills=False),
    "posterior_stack": Kind("posterior per class", Image, _STACK, shown=True, per_class=True),
    "local_weights_stack": Kind("local weights per class", Image, _STACK, per_class=True),
}


def marked(layer: Layer) -> Layer:
    layer.metadata[_MARK] = str(layer.unique_id)
    return layer


def is_ours(layer: Layer) -> bool:
    """A duplicate has the same metadata, but is the user's."""
    return layer.metadata.get(_MARK) == str(layer.unique_id)


def kind_of(key: str) -> Kind:
    """Any other key is the name of a feature."""
    return KINDS.get(key) or Kind(key, Image, {"rgb": False})


@dataclass(frozen=True, eq=False)
class Content:
    source: Source
    data: Any  # an array, or a list of lazy ones from fine to coarse
    colours: Sequence[Any] | None = None  # of labels 1, 2, …


@dataclass(eq=False)
class _Owned:
    layer: Layer
    name: str
    content: Content
    given: Any  # what the layer's data was set to

    @property
    def is_edited(self) -> bool:
        if self.layer.data is not self.given:
            return True
        paintable = isinstance(self.layer, Labels) and self.layer.editable and isinstance(self.given, np.ndarray)
        return paintable and not np.array_equal(self.given, self.content.source.placement.spread(self.content.data))


class Outputs(QObject):
    """Changes wait their turn, a few per pass of the event loop, and a newer one replaces one that still waits."""

    changed = Signal()  # a layer came or went, or was shown or hidden
    caught_up = Signal()

    def __init__(self, viewer: ViewerModel, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self._image: Image | None = None
        self._owned: dict[tuple[Image | None, str], _Owned] = {}
        self._waiting: dict[str, Content] = {}
        self._latest: dict[str, Content] = {}
        self._deleted: set[str] = set()  # by the user, so they stay away until asked for
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._catch_up)

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def has(self, key: str) -> bool:
        return key in self._latest

    def layer(self, key: str) -> Layer | None:
        owned = self._owned.get((self._image, key))
        return owned and owned.layer

    def edited(self, key: str) -> Any:
        """The labels as the user has painted them, or None if they have not."""
        owned = self._owned.get((self._image, key))
        if owned is None or not owned.is_edited or owned.layer.data is not owned.given:
            return None
        return owned.content.source.placement.gathered(owned.given).copy()

    def put(self, key: str, content: Content) -> None:
        self.turn_to(content.source.layer)
        self._latest[key] = content
        if key not in self._deleted:
            self._waiting[key] = content
            self._timer.start()

    def turn_to(self, image: Image) -> None:
        if image is self._image:
            return
        for key in [key for key in self._latest if not kind_of(key).keepsake]:
            self.drop(key)
        for owned in self._owned.values():
            owned.layer.visible = False
        self._image, self._waiting, self._latest, self._deleted = image, {}, {}, set()
        if (labels := self.layer("labels")) is not None:
            labels.visible = True

    def start_run(self, image: Image) -> None:
        """A layer that the user has given a name is one that they want to keep."""
        self.turn_to(image)
        self._deleted.clear()
        for (owner, key), owned in list(self._owned.items()):
            if owner is image and owned.layer.name != owned.name:
                self._give_away(key)
        if not any(self._is_shown(key) for key in self._latest):
            self.show("labels", True)

    def drop(self, key: str) -> None:
        self._waiting.pop(key, None)
        self._latest.pop(key, None)
        owned = self._owned.get((self._image, key))
        if owned is None:
            return
        if owned.is_edited or owned.layer.name != owned.name:
            self._give_away(key)
            return
        del self._owned[self._image, key]
        was_shown = owned.layer.visible and kind_of(key).fills
        self._viewer.layers.remove(owned.layer)
        if was_shown:
            self.show("labels", True)
        self.changed.emit()

    def keep_only(self, keys: Sequence[str]) -> None:
        for key in [key for key in self._latest if key not in keys]:
            self.drop(key)

    def show(self, key: str, visible: bool) -> None:
        if visible and key in self._latest:
            self._deleted.discard(key)
            if key in self._waiting or self.layer(key) is None:
                self._apply(key, self._waiting.pop(key, self._latest[key]))
        if (layer := self.layer(key)) is None:
            return
        layer.visible = visible
        if visible and kind_of(key).fills:
            for other in self._latest:
                if other != key and kind_of(other).fills and self._is_shown(other):
                    self.show(other, False)

    def forget(self, layer: Layer) -> None:
        """The layer was removed from the viewer."""
        for (image, key), owned in list(self._owned.items()):
            if owned.layer is layer:
                del self._owned[image, key]
                if image is self._image:
                    self._deleted.add(key)
                    self._waiting.pop(key, None)
                self.changed.emit()

    def cancel(self) -> None:
        self._waiting.clear()

    def _is_shown(self, key: str) -> bool:
        layer = self.layer(key)
        return layer is not None and layer.visible

    def _catch_up(self) -> None:
        start = time.perf_counter()
        while self._waiting and time.perf_counter() - start < _BUSY_SECONDS:
            key = next(iter(self._waiting))
            self._apply(key, self._waiting.pop(key))
        if self._waiting:
            self._timer.start()
        else:
            self.caught_up.emit()

    def _apply(self, key: str, content: Content) -> None:
        kind, owned = kind_of(key), self._owned.get((self._image, key))
        if owned is not None and _is_unchanged(kind, owned.content, content):
            self._recolour(owned, content)
            return
        data, is_array = _layer_data(kind, content), isinstance(content.data, np.ndarray)
        if owned is not None and owned.is_edited:
            self._give_away(key)
        elif owned is not None and not _can_hold(owned, content):
            del self._owned[self._image, key]
            self._viewer.layers.remove(owned.layer)
        elif owned is not None:
            owned.layer.data = data
            owned.given = owned.layer.data
            if content.source is not owned.content.source:
                owned.layer.translate = content.source.placement.keywords(kind.per_class)["translate"]
            self._recolour(owned, content)
            if isinstance(owned.layer, Labels):
                owned.layer.editable = kind.keepsake and is_array
            elif "contrast_limits" not in kind.style:
                owned.layer.contrast_limits_range = owned.layer.contrast_limits = _range_of(content.data)
            return
        # Closing the viewer removes the image first, and adding a layer after that would abort the process.
        if content.source.layer in self._viewer.layers:
            self._add(key, content, data, visible=kind.shown if owned is None else owned.layer.visible or kind.shown)

    def _recolour(self, owned: _Owned, content: Content) -> None:
        if content.colours is not None and content.colours != owned.content.colours:
            owned.layer.colormap = label_colours(content.colours)
        owned.content = content

    def _add(self, key: str, content: Content, data: Any, visible: bool) -> None:
        kind, source, layers = kind_of(key), content.source, self._viewer.layers
        style = kind.style | source.placement.keywords(kind.per_class) | {"multiscale": isinstance(data, list)}
        if content.colours is not None:
            style["colormap"] = label_colours(content.colours)
        if kind.layer_type is Image and "contrast_limits" not in style:
            style["contrast_limits"] = _range_of(content.data)
        layer = marked(kind.layer_type(data, name=f"{source.name} {kind.title}", visible=visible, **style))
        if isinstance(layer, Labels):
            layer.editable = kind.keepsake and isinstance(data, np.ndarray)
        selected = list(layers.selection)
        # Maps go just over the image, so that edges and the user's strokes stay on top.
        layers.insert(layers.index(source.layer) + 1 if not kind.shown and kind.fills else len(layers), layer)
        layers.selection = selected
        self._owned[self._image, key] = _Owned(layer, layer.name, content, layer.data)
        layer.events.visible.connect(self._announce)
        if visible:
            self.show(key, True)
        self.changed.emit()

    def _give_away(self, key: str) -> None:
        owned = self._owned.pop((self._image, key))
        if owned.layer.name == owned.name:
            owned.layer.name = f"{owned.name} (edited)"
        if isinstance(owned.layer, Labels):
            owned.layer.metadata.pop(_MARK, None)
        owned.layer.visible = False
        self.changed.emit()

    def _announce(self) -> None:
        self.changed.emit()


def _layer_data(kind: Kind, content: Content) -> Any:
    spread = content.source.placement.spread
    if isinstance(content.data, list):
        levels = [spread(level) for level in content.data]
        return levels if len(levels) > 1 else levels[0]
    # The user may paint on the layer, and must not paint on the result.
    return spread(content.data.copy() if kind.keepsake else content.data, kind.per_class)


def _is_unchanged(kind: Kind, old: Content, new: Content) -> bool:
    """Renaming a class gives equal labels anew, and must not cost the user what they have painted."""
    paintable = kind.keepsake and isinstance(old.data, np.ndarray) and isinstance(new.data, np.ndarray)
    return old.source is new.source and (old.data is new.data or (paintable and np.array_equal(old.data, new.data)))


def _can_hold(owned: _Owned, content: Content) -> bool:
    is_pyramid = isinstance(content.data, list) and len(content.data) > 1
    is_alike = owned.content.source.placement.matches(content.source.placement, but="translate")
    return is_alike and owned.layer.multiscale == is_pyramid


def _range_of(values: np.ndarray) -> tuple[float, float]:
    """napari would guess it from one slice, and not at all while a layer is hidden."""
    low, high = float(values.min()), float(values.max())
    return low, high if high > low else low + 1


def label_colours(colours: Sequence[Any]) -> CyclicLabelColormap:
    """Not a `DirectLabelColormap`, which napari draws with a parallel kernel that can abort the process."""
    return CyclicLabelColormap(colors=["#00000000", *colours])
