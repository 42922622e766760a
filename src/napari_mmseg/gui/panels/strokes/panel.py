"""Brush strokes that teach the classes, which the result follows as they are painted."""

from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QSizePolicy

from napari_mmseg.document.commands import painting
from napari_mmseg.document.commands.fits import carry_to_chosen
from napari_mmseg.document.commands.inputs import set_option
from napari_mmseg.gui.panels.strokes.pointer import Pointer
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.setting_field import SettingField
from napari_mmseg.gui.stroke_follower import LIVE, label_palette
from napari_mmseg.gui.widgets import WAIT, LayerPicker, Note, Panel, column, enable, form, row, swatch, tick

_HINT = "Where the result is wrong, choose the right class and paint a short stroke on the image."
_FIRST_HINT = "Paint a short stroke on each kind of thing. The result appears once two classes are painted."
_ELSEWHERE_HINT = "Choose a class to carry this result to the image at the top. The strokes on both train one model."
_ZOOM_HINT = "Zoom in to paint. Of a view this wide, only the middle takes strokes."
_OWN_TIP = (
    "Apply strokes first copies the strokes of this Labels layer, such as one that you saved. "
    "Each value means the class with that number, and a higher one a new class."
)
_NO_STROKES = "There are no strokes yet. Choose a class in the list, and paint on the image."


class StrokesPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.hint, self.brushes = Note(), QListWidget(minimumHeight=60)
        self.brushes.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.live = tick("Live", "Follow each stroke at once. Off, the strokes wait for Apply strokes.")
        self.apply = self.button("Apply strokes", "Teach the result with all the strokes as they are.", self._apply)
        self.erase = self.button("Erase", "Rub out strokes with the mouse.", lambda: session.strokes.take_brush(None))
        self.clear = self.button("Clear", "Remove all strokes from this image.", self._clear)
        self.pointer = Pointer(session)
        self.features = SettingField(self, "features", lambda name: painting.set_features(self.document, name))
        self.own = LayerPicker(["labels"], "The brushes above", _OWN_TIP)
        column(
            self.hint,
            self.brushes,
            row(self.pointer, self.erase, self.clear, self.live),
            form(self.features.row, ("Strokes from", row(self.own, self.apply))),
            parent=self,
            margin=4,
        ).setStretchFactor(self.brushes, 1)
        self._wanted: int | None = None  # the brush to take once the result has reached the chosen image
        self.brushes.itemClicked.connect(self.guarded(lambda: self._take_brush(self.brushes.currentRow() + 1)))
        session.viewport.settled.connect(self._show_hint)
        self.live.toggled.connect(self.guarded(lambda: set_option(self.document, LIVE, self.live.isChecked())))

    def why_not(self) -> str:
        job = self.session.job
        return WAIT if job is not None and not job.learns else ""

    def refresh(self) -> None:
        work, own = self.work, self.work.own
        self.live.setChecked(LIVE.of(work))
        self.own.offer(work, self.own.layer_id)
        self.features.show(own.settings)
        for button in (self.erase, self.clear):
            enable(button, _NO_STROKES if not own.strokes else "")
        if self.differs_from_last_call(own.strokes, own.result):
            self._list_brushes()
        layer = self.session.outputs.layer("strokes")
        is_in_hand = layer is not None and layer.mode == "paint" and not self._is_elsewhere
        labels = own.strokes.labels_of_brushes(own.model) if is_in_hand else None
        self.brushes.setCurrentRow(-1 if labels is None or layer is None else int(labels[layer.selected_label]) - 1)
        self._show_hint()
        if self._wanted is not None and self.session.job is None:
            wanted, self._wanted = self._wanted, None
            if not self._is_elsewhere:
                self.session.strokes.take_brush(wanted)

    def showEvent(self, event: QShowEvent) -> None:
        self.session.display.inspect(False)
        self._on_change()

    def hideEvent(self, event: QHideEvent) -> None:
        if (layer := self.session.outputs.layer("strokes")) is not None:
            layer.mode = "pan_zoom"

    @property
    def _is_elsewhere(self) -> bool:
        return self.work.result is not None and not self.work.is_chosen_current

    def _show_hint(self) -> None:
        hint = _FIRST_HINT if self.work.result is None else _ELSEWHERE_HINT if self._is_elsewhere else _HINT
        self.hint.setText(_ZOOM_HINT if self.session.strokes.is_cut_short else hint)

    def _list_brushes(self) -> None:
        """The classes, then those that are painted and do not exist yet, then one more."""
        own, model = self.work.own, self.work.own.model
        names = [] if model is None else list(model.names)
        painted = set(own.strokes.labels_of_brushes(model)[own.strokes.brushes].tolist())
        labels = range(len(names) + 1, max([*painted, len(names) or 2]) + 1)
        names += [f"{'New class' if model else 'Class'} {label}" for label in labels]
        if painted >= set(labels):  # A number that is skipped would have to close up when the classes are learnt.
            names.append("A class that was missed" if model else "Another class")
        self.brushes.clear()
        for name, colour in zip(names, label_palette(model), strict=False):
            self.brushes.addItem(QListWidgetItem(swatch(colour), name))

    def _take_brush(self, label: int) -> None:
        there, result = self.work.of(self.work.chosen).result, self.work.result
        if self._is_elsewhere and there is not None and result is not None and there.lineage is not result.lineage:
            raise ValueError("That image has classes of its own. Press “Show its result” to paint on them.")
        if self._is_elsewhere:
            self.session.start(carry_to_chosen(self.work))
            self._wanted = label
        else:
            self.session.strokes.take_brush(label)

    def _clear(self) -> None:
        painting.clear_strokes(self.document)

    def _apply(self) -> None:
        if (layer_id := self.own.layer_id) is not None:
            painting.copy_strokes(self.document, self.work.layers[layer_id])
            self.own.setCurrentIndex(0)
            if (layer := self.session.mirror.layer(layer_id)) is not None:
                layer.visible = False
        if not self.work.own.strokes and not self.work.own.has_new_strokes:
            raise ValueError(_NO_STROKES)
        self.session.strokes.teach(is_follow_up=layer_id is not None)
