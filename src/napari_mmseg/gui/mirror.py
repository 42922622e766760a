"""Keeps the user's layers in the viewer and their records in the document alike, in both directions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import takewhile

from napari import layers
from napari.components import ViewerModel
from napari.utils.events import Event
from qtpy.QtCore import QObject, QTimer

from napari_mmseg.document.commands import layers as commands
from napari_mmseg.document.document import Document
from napari_mmseg.document.geometry import Transform
from napari_mmseg.document.layers import Layer
from napari_mmseg.gui import napari_layers
from napari_mmseg.gui.kinds import is_ours

_EVENTS = ("data", "paint", "name", "scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")


@dataclass(eq=False)
class _Link:
    layer: layers.Layer
    record: Layer  # what the layer held when the two were last alike
    transform: Transform  # the same as the record's, as napari spells it
    is_open: bool = False
    events: frozenset[str] = frozenset()  # those that the layer has sent since


class Mirror(QObject):
    """A deleted layer is held for as long as Undo can bring it back, so that it returns with all its properties."""

    def __init__(self, viewer: ViewerModel, document: Document, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer, self._document = viewer, document
        self._links: dict[str, _Link] = {}
        self._is_writing = False
        # napari sends its paint event before it changes the data, so a layer is read a moment later.
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self.collect)
        viewer.layers.events.inserted.connect(self._add_new)

    @property
    def busy(self) -> bool:
        return self._soon.isActive()

    def layer(self, layer_id: str) -> layers.Layer | None:
        link = self._links.get(layer_id)
        return link.layer if link is not None and link.is_open else None

    def id_of(self, layer: layers.Layer | None) -> str | None:
        return next((key for key, link in self._links.items() if link.is_open and link.layer is layer), None)

    def look_again(self) -> None:
        """One of our layers has become the user's."""
        self._soon.start()

    def collect(self, thorough: bool = False) -> None:
        """Tell the document what the user has changed. Only a `thorough` look sees what napari's own undo did."""
        self._add_new()
        for link in list(self._links.values()):
            if link.is_open and (thorough or link.events):
                self._read(link)

    def collect_styles(self) -> None:
        placed = ((self.id_of(layer), height, layer) for height, layer in enumerate(self._viewer.layers))
        styles = {key: napari_layers.style_of(layer) | {"height": height} for key, height, layer in placed if key}
        commands.restyle_layers(self._document, styles)

    def note_removed(self, layer_id: str, leaving: Iterable[layers.Layer]) -> None:
        """The user has deleted a layer. `leaving` are layers of ours that become the user's in the same step."""
        link = self._links[layer_id]
        if link.events:
            self._read(link)
        link.is_open = False
        commands.remove_layer(self._document, layer_id, [self._link_open(layer) for layer in leaving])

    def prepared(self, records: Iterable[Layer]) -> dict[str, _Link]:
        """Make the layers of a project, so that any failure comes before the open ones are closed."""
        return {record.id: self._link(napari_layers.layer_of(record), record) for record in records}

    def start_over(self, links: dict[str, _Link]) -> None:
        """Close every layer. The prepared ones open when the document gets their records."""
        self._links = links
        self._viewer.layers.clear()

    def update(self) -> None:
        """Make the viewer show the document's layers."""
        records = self._document.work.layers
        self._is_writing, was_writing = True, self._is_writing
        try:
            for key, link in list(self._links.items()):
                if link.is_open and key not in records:
                    link.is_open = False
                    self._viewer.layers.remove(link.layer)
            below = None
            for record in sorted(records.values(), key=lambda record: record.style.get("height", math.inf)):
                below = self._write(record, below)
        finally:
            self._is_writing = was_writing
        if len(self._links) > len(records):
            steps = self._document.past + self._document.future
            needed = set(records).union(*(step.work.layers for step in steps))
            self._links = {key: link for key, link in self._links.items() if link.is_open or key in needed}

    def _write(self, record: Layer, below: layers.Layer | None) -> layers.Layer:
        """Bring one layer up to date, or open it just above `below`."""
        is_new = record.id not in self._links
        if is_new:
            self._links[record.id] = self._link(napari_layers.layer_of(record), record)
        link, viewer_layers = self._links[record.id], self._viewer.layers
        if record.kind != "image" and (record.data is not link.record.data or record.items is not link.record.items):
            napari_layers.write_content(link.layer, record)
        if record.transform != link.record.transform:
            napari_layers.move(link.layer, link.record.transform, record.transform)
            link.transform = napari_layers.transform_of(link.layer)
        link.record = record
        if not link.is_open:
            link.is_open, selected = True, list(viewer_layers.selection)
            place = len(viewer_layers) if is_new else 0 if below is None else viewer_layers.index(below) + 1
            viewer_layers.insert(place, link.layer)
            if is_new:
                viewer_layers.selection = selected
        return link.layer

    def _read(self, link: _Link) -> None:
        layer, record, document = link.layer, link.record, self._document
        was_painted, link.events = "paint" in link.events, frozenset()
        if layer.name != record.name:
            commands.update_layer(document, record.id, name=layer.name)
        is_by_reference = layer.data is record.data
        if (was_painted and is_by_reference) or not napari_layers.has_content_of(layer, record):
            now = replace(napari_layers.record_of(layer), id=record.id)
            if now.ndim != record.ndim or (record.kind == "image" and now.shape != record.shape):
                # Nothing that was done to the old pixels fits the new ones, so they count as another layer.
                del self._links[record.id]
                commands.remove_layer(document, record.id)
                self._add_new()
                return
            link.record = replace(link.record, data=now.data, items=now.items)
            if record.kind == "image":
                commands.update_layer(document, record.id, data=now.data)
            elif was_painted or not self._follow_undo(link):
                commands.draw_on_layer(document, link.record)
        if (transform := napari_layers.transform_of(layer)) != link.transform:
            link.transform, link.record = transform, replace(link.record, transform=transform)
            commands.move_layer(document, record.id, transform)

    def _follow_undo(self, link: _Link) -> bool:
        """If napari's own undo has taken back the last drawing steps, undo them in the document too."""
        title = commands.drawing_title(link.record)
        drawn = takewhile(
            lambda step: step.title == title and link.record.id in step.work.layers, self._document.past[::-1]
        )
        for count, step in enumerate(drawn, 1):
            if napari_layers.has_content_of(link.layer, earlier := step.work.layers[link.record.id]):
                link.record = earlier
                self._document.undo(count)
                return True
        return False

    def _add_new(self) -> None:
        for layer in [] if self._is_writing else list(self._viewer.layers):
            if isinstance(layer, tuple(napari_layers.TYPES.values())) and not is_ours(layer) and not self.id_of(layer):
                commands.add_layer(self._document, self._link_open(layer))

    def _link_open(self, layer: layers.Layer) -> Layer:
        """Link a layer that is in the viewer, and return its record."""
        record = napari_layers.record_of(layer)
        self._links[record.id] = replace(self._link(layer, record), is_open=True)
        return record

    def _link(self, layer: layers.Layer, record: Layer) -> _Link:
        for name in _EVENTS:
            if name in layer.events.emitters:
                layer.events[name].connect(self._on_event)
        return _Link(layer, record, napari_layers.transform_of(layer))

    def _on_event(self, event: Event) -> None:
        # A shape or point that is still being dragged sends an action such as "changing".
        is_under_way = str(getattr(event, "action", "")).endswith("ing")
        if not (self._is_writing or is_under_way) and (key := self.id_of(event.source)):
            self._links[key].events |= {event.type}
            self._soon.start()
