"""The ways to get objects other than from a class: examples, outlines, and a layer from another tool."""

from qtpy.QtGui import QHideEvent

from napari_mmseg.document.commands import examples
from napari_mmseg.document.commands.inputs import set_option
from napari_mmseg.document.commands.objects import import_objects
from napari_mmseg.gui.panels.objects.outline import OutlinePanel
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import WAIT, Fold, LayerPicker, Note, Panel, column, enable, row, tick
from napari_mmseg.outlining import why_unavailable

_FIRST_HINT = "Paint over about three whole objects, and put a few strokes on what you do not want."
_LATER_HINT = "Each further example, and each object that you delete, split or join, now teaches the rest."
_EXAMPLE_TIP = "Paint over one whole object. Press this again before an example that touches another."
_FIND_TIP = "Learn the class, size and splitting of the examples. This replaces the classes, which Undo brings back."
_DEEP_TIP = "Have the network SAM 2.1 outline each object. It is slower, and better on touching or textured objects."


class ObjectSourcesPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.examples, self.outline, self.layer = ExamplesPanel(session), OutlinePanel(session), LayerPanel(session)
        folded = {"From examples": self.examples, "Click to outline": self.outline, "From a layer": self.layer}
        self.folds = [Fold(title, panel) for title, panel in folded.items()]
        folds = row(*self.folds, None)
        folds.setSpacing(14)
        column(folds, *folded.values(), None, parent=self, margin=4)
        session.examples_wanted.connect(lambda: self.folds[0].setChecked(True))

    def why_not(self) -> str:
        return WAIT if self.session.job is not None and not self.session.job.learns else ""

    def refresh(self) -> None:
        """A result in tiles has none of these sources, and its own panel needs the room."""
        self.setVisible(self.work.result is None or not self.work.result.is_tiled)


class ExamplesPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        take_brush, self.hint = session.examples.take_brush, Note(faint=True)
        self.example = self.button("Example", _EXAMPLE_TIP, lambda: take_brush(True))
        self.background = self.button("Background", "Paint strokes on what is no object.", lambda: take_brush(False))
        self.erase = self.button("Erase", "Rub out examples with the mouse.", lambda: take_brush(None))
        self.clear = self.button("Clear", "Remove all examples.", lambda: examples.clear_examples(self.document))
        self.find = self.button("Find similar", _FIND_TIP, session.examples.learn)
        self.find.setObjectName("main")
        self.deep = tick("With SAM", _DEEP_TIP)
        column(
            self.hint,
            row(self.example, self.background, self.erase, self.clear),
            row(self.find, self.deep),
            parent=self,
        )
        self.deep.toggled.connect(self.guarded(lambda: set_option(self.document, examples.DEEP, self.deep.isChecked())))

    def refresh(self) -> None:
        objects, is_deep = self.work.own.objects, examples.DEEP.of(self.work)
        self.hint.setText(_LATER_HINT if objects.follows_examples else _FIRST_HINT)
        self.deep.setChecked(is_deep)
        enable(self.deep, "" if is_deep else why_unavailable())
        for button in (self.erase, self.clear):
            enable(button, "" if objects.examples else "There is no example yet.")

    def hideEvent(self, event: QHideEvent) -> None:
        if (layer := self.session.outputs.layer("examples")) is not None:
            layer.mode = "pan_zoom"


class LayerPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.which = LayerPicker(["labels"], tip="A Labels layer in which each object has its own number.")
        self.take = self.button("Measure", "Measure and edit a copy of this layer's objects.", self._take)
        column(row(self.which, self.take), parent=self)

    def refresh(self) -> None:
        self.which.offer(self.work, self.which.layer_id)
        enable(self.take, "" if self.which.layer_id else "There is no Labels layer. Open one first.")

    def _take(self) -> None:
        layer_id = self.which.layer_id
        assert layer_id is not None
        self.session.start(import_objects(self.work, self.work.layers[layer_id]))
        if (layer := self.session.mirror.layer(layer_id)) is not None:
            layer.visible = False
