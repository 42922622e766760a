"""The layers that we put in the viewer. One that the user has edited is theirs, and is never written to again."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from qtpy.QtCore import QObject, QTimer, Signal

from napari_mmseg.gui.kinds import (
    LIVE,
    ON_REQUEST,
    Content,
    Kind,
    kind_of,
    label_colours,
    new_layer,
    outline,
    refill,
    unmark,
)
from napari_mmseg.gui.source import LayerSource

_BUSY_SECONDS = 0.02  # after this long on layers, the event loop gets a turn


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
        return paintable and not np.array_equal(self.content.source.placement.gathered(self.given), self.content.data)

    @property
    def is_claimed(self) -> bool:
        """A layer that the user has given a name is one that they want to keep, too."""
        return self.layer.name != self.name or self.is_edited


class Outputs(QObject):
    """Changes wait their turn, a few per pass of the event loop, and a newer one replaces one that still waits."""

    changed = Signal()  # a layer came or went, or was shown or hidden
    caught_up = Signal()

    def __init__(self, viewer: ViewerModel, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self.is_outlined = False
        self._image: Image | None = None
        self._owned: dict[tuple[Image | None, str], _Owned] = {}
        self._waiting: dict[str, Content] = {}
        self._latest: dict[str, Content] = {}
        self._leaving: list[Layer] = []
        self._deleted: set[str] = set()  # by the user, so they stay away until asked for
        self._timer = QTimer(self, singleShot=True)
        # In two steps, so that the event loop gets a whole turn between the dock's own update and the layers'.
        self._turn = QTimer(self, singleShot=True, interval=2)
        self._timer.timeout.connect(lambda: self._turn.isActive() or self._turn.start())
        self._turn.timeout.connect(self._catch_up)

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._leaving)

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

    def edits(self) -> list[np.ndarray]:
        """The values of every layer that the user has painted on, whichever image it is of."""
        painted = (owned for owned in self._owned.values() if owned.layer.data is owned.given and owned.is_edited)
        return [owned.content.source.placement.gathered(owned.given) for owned in painted]

    def is_persistent(self, layer: Layer) -> bool:
        kept = (owned for (_, key), owned in self._owned.items() if kind_of(key).persistent)
        return any(owned.layer is layer and not owned.content.is_lazy for owned in kept)

    def put(self, key: str, content: Content) -> None:
        self.turn_to(content.source.layer)
        self._latest[key] = content
        if key not in self._deleted and (key not in ON_REQUEST or self.layer(key) is not None):
            self._waiting[key] = content
            self._timer.start()

    def follow_scale(self, rescaled: Callable[[LayerSource], LayerSource]) -> None:
        """The layers have been given another pixel size."""
        for contents in (self._waiting, self._latest):
            contents.update({key: replace(each, source=rescaled(each.source)) for key, each in contents.items()})
        for owned in self._owned.values():
            owned.content = replace(owned.content, source=rescaled(owned.content.source))

    def turn_to(self, image: Image) -> None:
        """Labels and objects stay with their image. The maps' layers go on to the next, since new ones are slow."""
        if image is self._image:
            return
        for key in [key for owner, key in self._owned if owner is self._image and not kind_of(key).persistent]:
            if key in LIVE and not self._owned[self._image, key].is_claimed:
                self._owned[image, key] = self._owned.pop((self._image, key))
            else:
                self.drop(key)
        for owned in self._owned.values():
            owned.layer.visible = False
        self._image, self._waiting, self._latest, self._deleted = image, {}, {}, set()
        if (labels := self.layer("labels")) is not None:
            labels.visible = True

    def start_run(self, image: Image) -> None:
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
        if owned.is_claimed:
            self._give_away(key)
            return
        del self._owned[self._image, key]
        was_shown = owned.layer.visible and kind_of(key).fills
        self._leaving.append(owned.layer)
        self._timer.start()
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

    def outline(self, is_outlined: bool) -> None:
        """Draw the labels as their borders alone, from now on."""
        self.is_outlined = is_outlined
        for (_, key), owned in self._owned.items():
            if key == "labels":
                outline(owned.layer, owned.content, is_outlined)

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
        self._leaving.clear()

    def _is_shown(self, key: str) -> bool:
        layer = self.layer(key)
        return layer is not None and layer.visible

    def _catch_up(self) -> None:
        start = time.perf_counter()
        while self.busy and time.perf_counter() - start < _BUSY_SECONDS:
            if self._leaving:
                self._remove(self._leaving.pop())
            else:
                key = next(iter(self._waiting))
                self._apply(key, self._waiting.pop(key))
        if self.busy:
            self._timer.start()
        else:
            self.caught_up.emit()

    def _apply(self, key: str, content: Content) -> None:
        kind, owned = kind_of(key), self._owned.get((self._image, key))
        visible = kind.shown or (owned is not None and owned.layer.visible)
        if owned is None:
            self._add(key, content, visible)
        elif _is_unchanged(kind, owned.content, content):
            self._recolour(owned, content)
        elif owned.is_edited:
            self._give_away(key)
            self._add(key, content, visible)
        elif not _can_hold(owned, content):
            self._remove(self._owned.pop((self._image, key)).layer)
            self._add(key, content, visible)
        else:
            refill(owned.layer, kind, content)
            owned.given = owned.layer.data
            if content.source.layer is not owned.content.source.layer:
                self._hand_on(owned, kind, content)
            self._recolour(owned, content)

    def _hand_on(self, owned: _Owned, kind: Kind, content: Content) -> None:
        layers = self._viewer.layers
        owned.layer.name = content.title(kind)
        owned.name = owned.layer.name
        if content.source.layer in layers:
            layers.move(layers.index(owned.layer), self._place(kind, content))

    def _recolour(self, owned: _Owned, content: Content) -> None:
        if content.colours is not None and content.colours != owned.content.colours:
            owned.layer.colormap = label_colours(content.colours)
        owned.content = content

    def _add(self, key: str, content: Content, visible: bool) -> None:
        kind, layers = kind_of(key), self._viewer.layers
        # Closing the viewer removes the image first, and adding a layer after that would abort the process.
        if content.source.layer not in layers:
            return
        while self._leaving:  # one of them may have this name
            self._remove(self._leaving.pop())
        # In its 3-D view, napari fails to add a flat colour image that is hidden, and then crashes.
        layer = new_layer(kind, content, visible or (self._viewer.dims.ndisplay == 3 and kind.style.get("rgb", False)))
        if key == "labels":
            outline(layer, content, self.is_outlined)
        selected = list(layers.selection)
        layers.insert(self._place(kind, content), layer)
        if layer.visible != visible:
            layer.visible = visible
        layers.selection = selected
        dims = self._viewer.dims
        if kind.per_class and dims.point[dims.ndim - layer.ndim] < 1:
            dims.set_point(dims.ndim - layer.ndim, 1)  # plane 0 is no class
        self._owned[self._image, key] = _Owned(layer, layer.name, content, layer.data)
        layer.events.visible.connect(self._announce)
        if visible:
            self.show(key, True)
        self.changed.emit()

    def _place(self, kind: Kind, content: Content) -> int:
        """Maps go just over the image, so that edges and the user's strokes stay on top."""
        layers = self._viewer.layers
        if kind.shown or not kind.fills:
            return len(layers)
        return 1 + max(index for index, layer in enumerate(layers) if layer in content.source.layers)

    def _remove(self, layer: Layer) -> None:
        if layer in self._viewer.layers:
            self._viewer.layers.remove(layer)

    def _give_away(self, key: str) -> None:
        owned = self._owned.pop((self._image, key))
        if owned.layer.name == owned.name:
            owned.layer.name = f"{owned.name} (edited)"
        if isinstance(owned.layer, Labels):
            unmark(owned.layer)
        owned.layer.visible = False
        self.changed.emit()

    def _announce(self) -> None:
        self.changed.emit()


def _is_unchanged(kind: Kind, old: Content, new: Content) -> bool:
    """Renaming a class gives equal labels anew, and must not cost the user what they have painted."""
    paintable = kind.persistent and not (old.is_lazy or new.is_lazy)
    return old.source is new.source and (old.data is new.data or (paintable and np.array_equal(old.data, new.data)))


def _can_hold(owned: _Owned, content: Content) -> bool:
    is_pyramid = isinstance(content.data, list) and len(content.data) > 1
    is_alike = owned.content.source.placement.matches(content.source.placement, but="translate")
    return is_alike and owned.layer.multiscale == is_pyramid
