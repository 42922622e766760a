"""The layers that we put in the viewer, as views of the document."""

import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Labels, Layer
from napari.utils.events import Event
from qtpy.QtCore import QObject, QTimer, Signal

from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.work import NO_IMAGE
from napari_mmseg.gui.kinds import (
    BRUSHED,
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
from napari_mmseg.gui.napari_layers import move

if TYPE_CHECKING:
    from napari_mmseg.gui.session import Session

_BUSY_SECONDS = 0.02  # after this long on layers, the event loop gets a turn

# The id of an image and the key of a kind. Layers that all images share have `NO_IMAGE`, since new ones are slow.
Slot = tuple[str, str]


@dataclass(eq=False)
class _Owned:
    layer: Layer
    name: str
    content: Content
    given: Any  # what the layer's data was set to
    is_touched: bool = False  # napari has reported painting that has yet to be collected

    @property
    def pixels(self) -> np.ndarray:
        return self.content.source.placement.gathered(self.given)

    @property
    def is_renamed(self) -> bool:
        return self.layer.name != self.name

    @property
    def is_edited(self) -> bool:
        """Whether the layer holds something that the document does not."""
        if self.layer.data is not self.given:
            return True
        is_copy = self.content.on_edit is not None
        return is_copy and not np.array_equal(self.pixels, self.content.data)


class Outputs(QObject):
    """Changes wait their turn, a few per pass of the event loop, and a newer one replaces one that still waits.

    A layer that the user has renamed is not given other data. It becomes theirs, and a new one takes its place.
    """

    changed = Signal()  # a layer came or went, or was shown or hidden
    caught_up = Signal()

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._viewer, self._mirror, self._attempt = session.viewer, session.mirror, session.attempt
        self._keys = {
            "Control-Z": session.undo,
            "Control-Shift-Z": session.redo,
        }  # of the layers that can be painted on
        self.is_outlined = False
        self._image = NO_IMAGE
        self._owned: dict[Slot, _Owned] = {}
        self._waiting: dict[Slot, Content] = {}
        self._latest: dict[Slot, Content] = {}
        self._leaving: list[Layer] = []
        self._deleted: set[Slot] = set()  # by the user, so they stay away until asked for
        self._timer = QTimer(self, singleShot=True)
        # In two steps, so that the event loop gets a whole turn between the dock's own update and the layers'.
        self._turn = QTimer(self, singleShot=True, interval=2)
        self._timer.timeout.connect(lambda: self._turn.isActive() or self._turn.start())
        self._turn.timeout.connect(self._catch_up)

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._leaving) or any(owned.is_touched for owned in self._owned.values())

    def has(self, key: str) -> bool:
        return self._slot(key) in self._latest

    def layer(self, key: str) -> Layer | None:
        owned = self._owned.get(self._slot(key))
        return owned and owned.layer

    def is_shown(self, key: str) -> bool:
        layer = self.layer(key)
        return layer is not None and layer.visible

    def owns(self, layer: Layer) -> bool:
        return layer in self._leaving or any(owned.layer is layer for owned in self._owned.values())

    def put(self, key: str, content: Content) -> None:
        slot = self._slot(key, content.source.layer.id)
        self._latest[slot] = content
        if slot not in self._deleted and (key not in ON_REQUEST or slot in self._owned):
            self._waiting[slot] = content
            self._timer.start()

    def drop(self, key: str, image: str | None = None) -> None:
        slot = self._slot(key, image)
        self._waiting.pop(slot, None)
        self._latest.pop(slot, None)
        self._deleted.discard(slot)
        if (owned := self._owned.get(slot)) is None:
            return
        if owned.is_renamed or owned.is_edited:
            self._give_away(slot)
            return
        del self._owned[slot]
        self._leaving.append(owned.layer)
        self._timer.start()
        if owned.layer.visible and kind_of(key).fills and (labels := self.layer("labels")) is not None:
            labels.visible = True
        self.changed.emit()

    def keep_images(self, key: str, images: Collection[str]) -> None:
        """Drop the layers of one kind that belong to any other image."""
        for image in {image for image, own in (*self._latest, *self._owned) if own == key} - set(images):
            self.drop(key, image)

    def drop_shared(self, but: Collection[str] = ()) -> None:
        """Drop the layers that are made from a result. An outline in the making is not."""
        for key in {key for image, key in (*self._latest, *self._owned) if image == NO_IMAGE} - {*but, "outline"}:
            self.drop(key)

    def turn_to(self, image: str) -> None:
        """Show the labels and strokes of one image. The maps' layers go on to it, and are hidden."""
        if image == self._image:
            return
        self.drop_shared(but=LIVE)
        self._image, self._deleted = image, set()
        for contents in (self._waiting, self._latest):
            for key in LIVE:
                contents.pop((NO_IMAGE, key), None)
        for (owner, key), owned in self._owned.items():
            owned.layer.visible = owner == image != NO_IMAGE and kind_of(key).shown

    def start_run(self, image: str) -> None:
        self.turn_to(image)
        self._deleted.clear()
        if not any(self.is_shown(key) for _, key in self._latest if kind_of(key).fills):
            self.show("labels", True)

    def follow(self, source: LayerSource) -> None:
        """Move an image's layers at once when it moves, since napari warns while their units differ."""
        for (_, key), owned in self._owned.items():
            old, kind = owned.content, kind_of(key)
            if old.source.has_pixels_of(source) and _is_alike(old.source, source):
                owned.content = replace(old, source=source)
                move(owned.layer, old.transform(kind), owned.content.transform(kind))

    def show(self, key: str, visible: bool) -> None:
        slot = self._slot(key)
        if visible and slot in self._latest:
            self._deleted.discard(slot)
            if slot in self._waiting or slot not in self._owned:
                self._apply(slot, self._waiting.pop(slot, self._latest[slot]))
        if (layer := self.layer(key)) is None:
            return
        layer.visible = visible
        if visible and kind_of(key).fills:
            for _, other in list(self._latest):
                if other != key and kind_of(other).fills and self.is_shown(other):
                    self.show(other, False)

    def hurry(self, key: str) -> None:
        """Make a waiting change to a layer now, and not in its turn."""
        if (slot := self._slot(key)) in self._waiting:
            self._apply(slot, self._waiting.pop(slot))

    def outline(self, is_outlined: bool) -> None:
        """Draw the labels as their borders alone, from now on."""
        self.is_outlined = is_outlined
        for (_, key), owned in self._owned.items():
            if key == "labels":
                outline(owned.layer, owned.content, is_outlined)

    def collect(self, thorough: bool = False) -> None:
        """Hand on what the user has painted. Only a `thorough` look sees changes that napari did not report."""
        for slot, owned in list(self._owned.items()):
            if thorough or owned.is_touched:
                self._collect(slot, owned)

    def forget(self, layer: Layer) -> Slot | None:
        """Note that the user has deleted a layer, and return its slot if it was one of ours."""
        slot = next((slot for slot, owned in self._owned.items() if owned.layer is layer), None)
        if slot is not None:
            self._collect(slot, self._owned.pop(slot))
            self._deleted.add(slot)
            self._waiting.pop(slot, None)
            self.changed.emit()
        return slot

    def release(self, image: str) -> list[Layer]:
        """Give up the labels and objects of an image that the user has deleted, and return their layers."""
        slots = [(image, key) for key in ("labels", "objects") if (image, key) in self._owned]
        # Labels that cannot be painted on are those of an iteration, and not the result.
        released = [self._owned.pop(slot).layer for slot in slots if self._owned[slot].content.on_edit is not None]
        for layer in released:
            self._unbind(layer)
        return released

    def start_over(self) -> None:
        self.cancel()
        self._image, self._owned, self._latest, self._deleted = NO_IMAGE, {}, {}, set()

    def cancel(self) -> None:
        self._waiting.clear()
        self._leaving.clear()

    def _slot(self, key: str, image: str | None = None) -> Slot:
        return (image or self._image) if kind_of(key).persistent else NO_IMAGE, key

    def _collect(self, slot: Slot, owned: _Owned) -> None:
        owned.is_touched, content = False, owned.content
        data = owned.layer.data
        if isinstance(data, np.ndarray) and content.on_edit is not None and data.shape == owned.given.shape:
            owned.given = data  # napari replaces the array when it converts its type.
        if content.on_edit is not None and data is owned.given and owned.is_edited:
            self._latest[slot] = owned.content = replace(content, data=owned.pixels.copy())
            self._waiting.pop(slot, None)
            self._attempt(partial(content.on_edit, content.data, owned.content.data))

    def _catch_up(self) -> None:
        start = time.perf_counter()
        self.collect()
        while (self._waiting or self._leaving) and time.perf_counter() - start < _BUSY_SECONDS:
            if self._leaving:
                self._remove(self._leaving.pop())
            else:
                slot = next(iter(self._waiting))
                self._apply(slot, self._waiting.pop(slot))
        if self.busy:
            self._timer.start()
        else:
            self.caught_up.emit()

    def _apply(self, slot: Slot, content: Content) -> None:
        kind, owned = kind_of(slot[1]), self._owned.get(slot)
        visible = owned.layer.visible if owned else kind.shown and slot[0] in (self._image, NO_IMAGE)
        if owned is None:
            # Objects that come with a first result can reach the screen before its labels do.
            self._add(slot, content, visible and not (slot[1] == "labels" and self.is_shown("objects")))
        elif _is_unchanged(kind, owned.content, content):
            self._restyle(owned, kind, content)
        elif owned.is_edited or (owned.is_renamed and slot[1] not in BRUSHED):
            self._give_away(slot)
            self._add(slot, content, visible)
        elif not _can_hold(owned, content):
            self._remove(self._owned.pop(slot).layer)
            self._add(slot, content, visible)
        else:
            refill(owned.layer, kind, content)
            owned.given = owned.layer.data
            if content.source.layer.id != owned.content.source.layer.id:
                self._hand_on(owned, kind, content)
            self._restyle(owned, kind, content)
            owned.is_touched = False

    def _hand_on(self, owned: _Owned, kind: Kind, content: Content) -> None:
        """Give a shared layer to another image."""
        layers = self._viewer.layers
        owned.layer.name = content.title(kind)
        owned.name = owned.layer.name
        if self._mirror.layer(content.source.layer.id) is not None:
            layers.move(layers.index(owned.layer), self._place(kind, content))

    def _restyle(self, owned: _Owned, kind: Kind, content: Content) -> None:
        if isinstance(owned.layer, Labels) and content.colours != owned.content.colours:
            owned.layer.colormap = label_colours(content.colours)
        if isinstance(owned.layer, Labels):
            owned.layer.editable = content.on_edit is not None
        move(owned.layer, owned.content.transform(kind), content.transform(kind))
        owned.content = content

    def _add(self, slot: Slot, content: Content, visible: bool) -> None:
        key, kind, layers = slot[1], kind_of(slot[1]), self._viewer.layers
        # Closing the viewer removes the image first, and adding a layer after that would abort the process.
        if self._mirror.layer(content.source.layer.id) is None:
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
        self._owned[slot] = _Owned(layer, layer.name, content, layer.data)
        layer.events.visible.connect(self._announce)
        if kind.persistent:
            layer.events.paint.connect(self._on_painted)
            layer.brush_size = max(3, min(content.source.shape[-2:]) // 80) if key in BRUSHED else layer.brush_size
            for shortcut, action in self._keys.items():
                layer.bind_key(shortcut, lambda _, action=action: action(), overwrite=True)
        if visible:
            self.show(key, True)
        self.changed.emit()

    def _place(self, kind: Kind, content: Content) -> int:
        """Maps go just over the image, so that edges and labels stay on top. Strokes and examples stay above those."""
        layers, image = self._viewer.layers, content.source.layer.id
        if kind is kind_of("outline"):
            return len(layers)
        if kind.shown or kind.persistent or not kind.fills:
            brushed = (self._owned[image, key].layer for key in BRUSHED if (image, key) in self._owned)
            return min(map(layers.index, brushed), default=len(layers))
        return 1 + max(layers.index(layer) for key in content.source.layer_ids if (layer := self._mirror.layer(key)))

    def _remove(self, layer: Layer) -> None:
        if layer in self._viewer.layers:
            self._viewer.layers.remove(layer)

    def _give_away(self, slot: Slot) -> None:
        owned = self._owned.pop(slot)
        if not owned.is_renamed:
            owned.layer.name = f"{owned.name} (edited)"
        if isinstance(owned.layer, Labels):
            self._unbind(owned.layer)
            self._mirror.look_again()
        owned.layer.visible = False
        self.changed.emit()

    def _unbind(self, layer: Labels) -> None:
        unmark(layer)
        layer.keymap.clear()

    def _on_painted(self, event: Event) -> None:
        for owned in self._owned.values():
            owned.is_touched |= owned.layer is event.source
        self._timer.start()

    def _announce(self) -> None:
        self.changed.emit()


def _is_alike(old: LayerSource, new: LayerSource) -> bool:
    """Tell whether arrays on two sources get the same axes in the viewer."""
    layouts = [(each.layer.ndim, each.placement.channel_axis, each.placement.n_channels) for each in (old, new)]
    return layouts[0] == layouts[1]


def _is_unchanged(kind: Kind, old: Content, new: Content) -> bool:
    """Equal labels are not written again, which would cut short a stroke that is under way."""
    if not (old.source.has_pixels_of(new.source) and _is_alike(old.source, new.source)):
        return False
    can_compare = kind.persistent and not (old.is_lazy or new.is_lazy)
    return old.data is new.data or (can_compare and np.array_equal(old.data, new.data))


def _can_hold(owned: _Owned, content: Content) -> bool:
    if content.keywords is not None:
        return False
    is_pyramid = isinstance(content.data, list) and len(content.data) > 1
    return _is_alike(owned.content.source, content.source) and owned.layer.multiscale == is_pyramid
