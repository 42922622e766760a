"""Brush strokes that pin pixels to classes."""

import numpy as np
from napari.layers import Labels
from qtpy.QtWidgets import QLabel, QListWidget, QListWidgetItem, QSizePolicy

from napari_mmseg.analysis.comparison import successors
from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.core.tally import relabel
from napari_mmseg.gui import commands
from napari_mmseg.gui.kinds import label_colours, marked
from napari_mmseg.gui.masks import resampler
from napari_mmseg.gui.result import Result
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.source import Source
from napari_mmseg.gui.widgets import LayerPicker, Note, Panel, column, row, swatch, wrapped

_HINT = (
    "Where the result is wrong, choose the right class and paint a short stroke on the image. "
    "To join two whole classes, use Merge under Classes."
)
_OWN_TIP = "In a Labels layer of your own, each value means the class with that number, and a higher one a new class."
_NEW_COLOURS = ("#ffffff", "#ffd9a0", "#b0ffe0", "#ffc0f0")  # until the class exists and has one of its own


class StrokesPanel(Panel):
    """A stroke's value names a brush, and a brush follows its class by its track, since labels get reordered."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.brushes = QListWidget(minimumHeight=60)
        self.brushes.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.apply = self.button("Apply strokes", "Go on fitting, with the painted pixels held.", self._apply)
        self.apply.setObjectName("main")
        self.erase = self.button("Erase", "Rub out strokes with the mouse.", self._erase)
        self.clear = self.button("Clear", "Remove all strokes.", self._clear)
        self.undo = self.button("Undo", "Back to the result before.", session.undo)
        hint = Note(_HINT)
        self.own = LayerPicker(session.viewer, (Labels,), none="The brushes above")
        self.own.setToolTip(wrapped(_OWN_TIP))
        buttons = row(self.apply, self.erase, self.clear, self.undo)
        column(hint, self.brushes, row(QLabel("Strokes from"), self.own), buttons, parent=self, margin=4)
        self.layer: Labels | None = None
        self._source: Source | None = None
        self._painted = np.zeros(0, np.uint8)  # the layer's data, without a repeated channel axis
        self._tracks: dict[int, int | None] = {}  # by brush; None for a class that does not exist yet
        self._bound_to: Result | None = None
        self._applied_to: Result | None = None
        self.brushes.itemClicked.connect(self.guarded(self._take_brush))
        session.changed.connect(self._update)

    def _update(self) -> None:
        result = self.session.settled
        self.setEnabled(result is not None)
        self.undo.setEnabled(bool(self.session.past))
        if result is None or result is self._bound_to:
            return
        previous, self._bound_to = self._bound_to, result
        self.brushes.clear()
        for name, colour in zip(result.state.model.names, result.state.model.colours, strict=True):
            self.brushes.addItem(QListWidgetItem(swatch(colour), name))
        self.brushes.addItem(QListWidgetItem(swatch(_NEW_COLOURS[0]), "A class that was missed"))
        if self._fits(result):
            if previous is None or previous.run is not result.run:
                heirs = _heirs(previous, result) if previous and self._fits(previous) else {}
                self._tracks = {brush: heirs.get(track) for brush, track in self._tracks.items()}
            elif previous is self._applied_to and self.session.past[-1:] == [previous]:
                self._follow_pins(result)
            self._colour_layer(result)

    def _fits(self, result: Result) -> bool:
        source, mine = result.source, self._source
        if mine is None or result.tiles is not None or self.layer not in self.session.viewer.layers:
            return False
        return mine.layer is source.layer and mine.shape == source.shape and mine.placement.matches(source.placement)

    def _follow_pins(self, result: Result) -> None:
        """Each brush now belongs to the class that its pixels were pinned to."""
        where = np.flatnonzero(self._painted)
        brushes, labels = self._painted.ravel()[where], result.state.labels.ravel()[where]
        for brush in np.unique(brushes[labels > 0]).tolist():
            label = int(np.bincount(labels[brushes == brush])[1:].argmax())
            self._tracks[brush] = result.state.model.classes[label].track

    def _colour_layer(self, result: Result) -> None:
        known: dict[int | None, str] = {tag.track: tag.colour for tag in result.state.model.classes}
        colours = [
            known.get(self._tracks.get(brush), _NEW_COLOURS[(brush - 1) % len(_NEW_COLOURS)])
            for brush in range(1, max(self._tracks, default=1) + 1)
        ]
        if self.layer is not None:
            self.layer.colormap = label_colours(colours)

    def _ready_layer(self, result: Result) -> Labels:
        source, layers = result.source, self.session.viewer.layers
        result.state_in_memory("for strokes")
        if self.layer is None or not self._fits(result):
            self._source, self._painted, self._tracks = source, np.zeros(source.shape, np.uint8), {}
            self.layer = Labels(
                source.placement.spread(self._painted),
                name=f"{source.name} strokes",
                opacity=1.0,
                **source.placement.keywords(),
            )
            self.layer.brush_size = max(3, min(source.shape[-2:]) // 80)
            layers.append(marked(self.layer))
        self.layer.visible = True
        layers.selection.active = self.layer
        return self.layer

    def _take_brush(self) -> None:
        if (result := self.session.settled) is None:
            return
        layer, classes, number = self._ready_layer(result), result.state.model.classes, self.brushes.currentRow()
        track = classes[number].track if number < len(classes) else None
        brush = next((brush for brush, bound in self._tracks.items() if bound == track and track is not None), None)
        if brush is None:
            brush = max([*self._tracks, int(self._painted.max())]) + 1
            if brush > MAX_CLASSES:
                raise ValueError("All brushes are in use. Clear the strokes to go on.")
            self._tracks[brush] = track
            self._colour_layer(result)
        layer.selected_label, layer.mode = brush, "paint"
        self.own.setCurrentIndex(0)

    def _erase(self) -> None:
        if result := self.session.settled:
            self._ready_layer(result).mode = "erase"

    def _clear(self) -> None:
        if self.layer is not None:
            # This way, napari's own undo brings them back.
            self.layer.data_setitem(np.nonzero(self.layer.data), 0)
            self._tracks = {brush: track for brush, track in self._tracks.items() if track is not None}

    def _apply(self) -> None:
        result = self.session.settled
        if result is not None and self.own.layer is not None:
            source = result.source
            values = source.on_labels(resampler(self.own.layer, source.layer, source.region)())
            commands.refine(self.session, result, np.broadcast_to(values, source.shape))
            return
        if result is None or self.layer is None or not self._fits(result) or not self._painted.any():
            raise ValueError("There are no strokes yet. Choose a class in the list, and paint on the image.")
        labels: dict[int | None, int] = {tag.track: label for label, tag in enumerate(result.state.model.classes, 1)}
        lookup, unused = np.zeros(MAX_CLASSES + 1, np.uint8), iter(range(len(labels) + 1, MAX_CLASSES + 1))
        for brush in np.unique(self._painted[self._painted > 0]).tolist():
            lookup[brush] = labels.get(self._tracks.get(brush)) or next(unused, 0)
        self._applied_to, self.layer.mode = result, "pan_zoom"
        commands.refine(self.session, result, relabel(self._painted, lookup))


def _heirs(before: Result, after: Result) -> dict[int | None, int]:
    """Tracks mean nothing from one run to the next, so a class is followed by the pixels that it had."""
    old, new = before.state.model.classes, after.state.model.classes
    pairs = successors(before.state.labels, after.state.labels)
    return {old[label - 1].track: new[heir - 1].track for label, heir in pairs.items()}
