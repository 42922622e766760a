"""Brush strokes that teach the classes, which the result follows as they are painted."""

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QTimer
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QSizePolicy

from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.gui import commands
from napari_mmseg.gui.masks import strokes_on
from napari_mmseg.gui.panels.inputs import InputsPanel
from napari_mmseg.gui.panels.pointer import Pointer
from napari_mmseg.gui.panels.settings import SettingsPanel
from napari_mmseg.gui.recipes import source_like
from napari_mmseg.gui.result import Result
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.source import LayerSource
from napari_mmseg.gui.strokes import StrokeLayer, StrokeSet
from napari_mmseg.gui.widgets import LayerPicker, Note, Panel, column, form, row, swatch, tick, wrapped

_HINT = "Where the result is wrong, choose the right class and paint a short stroke on the image."
_FIRST_HINT = "Paint a short stroke on each kind of thing. The result appears once two classes are painted."
_ELSEWHERE_HINT = "Choose a class to carry this result to the image at the top. The strokes on both train one model."
_OWN_TIP = (
    "Apply strokes first copies the strokes of this Labels layer, such as one that you saved. "
    "Each value means the class with that number, and a higher one a new class."
)
_REST_MS = 30  # lets the events of one change come in together
_SHARE_PIXELS = 1 << 16


class StrokesPanel(Panel):
    def __init__(self, session: Session, inputs: InputsPanel, settings: SettingsPanel) -> None:
        super().__init__(session)
        self._inputs, self._settings = inputs, settings
        self.hint, self.brushes = Note(), QListWidget(minimumHeight=60)
        self.brushes.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.live = tick("Live", "Follow each stroke at once. Off, the strokes wait for Apply strokes.", True)
        self.see_through = tick("See-through background", "While you paint, leave the largest class uncoloured.", True)
        self.apply = self.button("Apply strokes", "Teach the result with all the strokes as they are.", self._apply)
        self.erase = self.button("Erase", "Rub out strokes with the mouse.", self._erase)
        self.clear = self.button("Clear", "Remove all strokes from this image.", self._clear)
        self.undo = self.button("Undo", "Back to the result before, without the strokes since.", session.undo)
        self.pointer = Pointer(session)
        self.own = LayerPicker(session.viewer, (Labels,), none="The brushes above")
        self.own.setToolTip(wrapped(_OWN_TIP))
        column(
            self.hint,
            self.brushes,
            row(self.pointer, self.erase, self.clear, self.undo),
            row(self.live, self.see_through, None),
            form(settings.features, ("Strokes from", row(self.own, self.apply))),
            parent=self,
            margin=4,
        ).setStretchFactor(self.brushes, 1)
        self._watched: StrokeLayer | None = None
        self._background: tuple[object, int] | None = None  # a track, and what it was chosen among
        self._wanted: int | None = None  # the brush to take once the result has reached the chosen image
        self._is_due = False  # there is a change that the result has yet to follow
        self._rest = QTimer(self, singleShot=True, interval=_REST_MS)
        self._rest.timeout.connect(self.guarded(self._follow))
        self.brushes.itemClicked.connect(self.guarded(lambda: self._take_brush(self.brushes.currentRow() + 1)))
        self.live.toggled.connect(self._on_change)
        self.see_through.toggled.connect(self._show_through)
        settings.features_changed.connect(self._on_features)
        inputs.picker.picked.connect(self._list_brushes)
        session.viewer.layers.selection.events.active.connect(self._show_through)
        session.changed.connect(self._update)

    @property
    def layer(self) -> Labels | None:
        sheet = self._sheet
        return sheet and sheet.layer

    def begin(self) -> None:
        """Paint on the chosen image, which has not been run."""
        self.session.strokes.begin(self._inputs.source())
        self._take_brush(1)
        self.session.say("")

    def showEvent(self, event: QShowEvent | None) -> None:
        self._show_through()

    def hideEvent(self, event: QHideEvent | None) -> None:
        if self.layer is not None:
            self.layer.mode = "pan_zoom"
        self._show_through()

    @property
    def _set(self) -> StrokeSet:
        return self.session.strokes.current

    @property
    def _sheet(self) -> StrokeLayer | None:
        basis = self._set.basis
        return next(iter(self._set.sheets), None) if basis is None else self._set.sheet_on(basis.source)

    @property
    def _is_elsewhere(self) -> bool:
        """The chosen image is not the result's."""
        basis, chosen = self._set.basis, self._inputs.picker.layer
        return basis is not None and chosen is not None and all(chosen is not own for own in basis.source.layers)

    def _update(self) -> None:
        fit = self.session.fit
        self.setEnabled(fit is None or fit.taught is not None)
        self.undo.setEnabled(bool(self.session.past))
        if fit is not None:
            return
        self._watch(self._sheet)
        self._list_brushes()
        wanted, self._wanted = self._wanted, None
        if wanted is not None and not self._is_elsewhere:
            self.guarded(lambda: self._take_brush(wanted))()
        self._show_through()
        self._on_change()

    def _list_brushes(self) -> None:
        """The classes, then those that are painted and do not exist yet, then one more."""
        basis, layer, colours = self._set.basis, self.layer, self._set.colours()
        names = [] if basis is None else list(basis.state.model.names)
        painted = max([*self._set.values(), len(names) or 2])
        names += [f"{'New class' if basis else 'Class'} {label}" for label in range(len(names) + 1, painted + 1)]
        self.brushes.clear()
        for name, colour in zip(
            [*names, "A class that was missed" if basis else "Another class"], colours, strict=False
        ):
            self.brushes.addItem(QListWidgetItem(swatch(colour), name))
        if layer is not None and layer.mode == "paint" and not self._is_elsewhere:
            self.brushes.setCurrentRow(layer.selected_label - 1)
        self.hint.setText(_FIRST_HINT if basis is None else _ELSEWHERE_HINT if self._is_elsewhere else _HINT)
        self.pointer.setEnabled(basis is not None)

    def _ready_sheet(self) -> StrokeLayer:
        basis = self._set.basis
        if basis is None:
            sheet = self.session.strokes.begin(self._inputs.source())
        else:
            basis.state_in_memory("for strokes")
            sheet = self.session.strokes.sheet(basis.source)
        self._watch(sheet)
        layers = self.session.viewer.layers
        layers.move(layers.index(sheet.layer), len(layers))
        sheet.layer.visible, layers.selection.active = True, sheet.layer
        return sheet

    def _watch(self, sheet: StrokeLayer | None) -> None:
        if sheet is not None and sheet is not self._watched:
            self._watched = sheet
            # napari's own undo only redraws the layer.
            for signal in (sheet.layer.events.paint, sheet.layer.events.set_data):
                signal.connect(self._on_change)

    def _take_brush(self, label: int) -> None:
        if self._is_elsewhere and (result := self.session.settled) is not None:
            source = source_like(self._inputs, result.source, result.state.model)
            commands.carry(self.session, result, source, self._settings.cluster.text().strip())
            self._wanted = label
            return
        layer = self._ready_sheet().layer
        layer.selected_label, layer.mode = label, "paint"
        self._list_brushes()
        self._show_through()

    def _erase(self) -> None:
        self._ready_sheet().layer.mode = "erase"
        self.brushes.setCurrentRow(-1)

    def _clear(self) -> None:
        if self._sheet is not None:
            self._sheet.clear()

    def _on_change(self) -> None:
        self._rest.start()

    def _on_features(self) -> None:
        self._is_due |= bool(self._set.values())
        self._on_change()

    def _follow(self) -> None:
        """A fit under way is left to finish, since the next one reuses its features."""
        if (sheet := self._sheet) is None:
            return
        if not (marks := sheet.read()).equals(sheet.seen):
            sheet.seen, self._is_due = marks, True
            self._list_brushes()
        is_enough = self._set.basis is not None or len(self._set.values()) > 1
        if self._is_due and is_enough and self.live.isChecked() and self.session.fit is None:
            self._teach(sheet)

    def _apply(self) -> None:
        if (own := self.own.layer) is not None:
            sheet = self._ready_sheet()
            source = sheet.source
            values = np.asarray(source.on_labels(strokes_on(own, source.layer, source.region, sheet.layer)))
            if values.min() < 0 or values.max() > MAX_CLASSES:
                raise ValueError(f"The strokes must be whole numbers from 0 (unpainted) to {MAX_CLASSES}.")
            sheet.add(np.broadcast_to(values, source.shape).astype(np.uint8))
            self.own.setCurrentIndex(0)
            own.visible = False
        if not self._set.values():
            raise ValueError("There are no strokes yet. Choose a class in the list, and paint on the image.")
        self._teach(self._sheet or self._ready_sheet())

    def _teach(self, sheet: StrokeLayer) -> None:
        session, basis, settings = self.session, self._set.basis, self._settings.settings()
        taught = {each: each.read() for each in self._set.sheets}
        sheet.seen, self._is_due = taught[sheet], False
        if basis is None:
            commands.run(session, self._chosen_source(sheet), settings, taught={sheet: taught[sheet]})
        else:
            commands.teach(session, basis, taught, settings.features)

    def _chosen_source(self, sheet: StrokeLayer) -> LayerSource:
        """With the channels and the mask as they are now."""
        source = self._inputs.source()
        return source if sheet.lies_on(source) else sheet.source

    def _show_through(self) -> None:
        result, active = self._set.basis, self.session.viewer.layers.selection.active
        is_painting = self.isVisible() and active is not None and active is self.layer
        if result is None or not is_painting or not self.see_through.isChecked():
            self._background = None
        else:
            among, shares = (result.lineage, result.state.n_classes), _shares(result)
            largest = max(shares, key=shares.__getitem__)
            # Between classes of much the same size it stays, or it would change sides with every stroke.
            if (
                not self._background
                or self._background[0] != among
                or shares[largest] > 2 * shares.get(self._background[1], 0)
            ):
                self._background = among, largest
        self.session.show_through(self._background and self._background[1])


def _shares(result: Result) -> dict[int, int]:
    """By track, the count of each class in a sample of the pixels."""
    labels = result.state.labels.ravel()
    some = labels[np.random.default_rng(0).integers(labels.size, size=_SHARE_PIXELS)]
    classes = result.state.model.classes
    return {tag.class_id: int(count) for tag, count in zip(classes, np.bincount(some, minlength=2)[1:], strict=False)}
