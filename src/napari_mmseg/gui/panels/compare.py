"""The result against an earlier one, or against a reference."""

from dataclasses import replace
from functools import partial

import numpy as np
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QLabel

from napari_mmseg.analysis.comparison import Comparison, compare
from napari_mmseg.document.commands.layers import add_layer
from napari_mmseg.document.masks import resampler
from napari_mmseg.document.result import Result
from napari_mmseg.document.work import ImageWork
from napari_mmseg.gui.kinds import Content, label_colours
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.table import Table
from napari_mmseg.gui.widgets import WAIT, LayerPicker, Note, Panel, column, row, tick, wrapped

_HINT = "Run again to see what changes, or choose a Labels layer as the reference."
_SCORES_TIP = "Rand index, ARI and Dice are 1 for a perfect match. VI, the variation of information, is then 0."


class ComparePanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.reference = LayerPicker(["labels"], "The result before")
        self.keep = self.button(
            "Keep a copy", "Copy these labels to a layer, to compare later results with.", self._keep
        )
        self.zero = tick(
            "0 in the reference is a class", "Otherwise its pixels count as not labelled, and are left out."
        )
        self.scores = Note(_HINT)
        self.scores.setToolTip(wrapped(_SCORES_TIP))
        self.table = Table(height=80)
        self.table.hide()
        column(
            row(QLabel("Against"), self.reference, self.keep),
            self.zero,
            self.scores,
            self.table,
            None,
            parent=self,
            margin=4,
        )
        self.comparison: Comparison | None = None
        self._task = session.new_task(self)
        self._image = ""
        for signal in (self.reference.currentIndexChanged, self.zero.toggled):
            signal.connect(self.guarded(self._compare))

    def why_not(self) -> str:
        return WAIT if self.work.result is None else self.work.result.why_not_in_memory("to compare")

    def refresh(self) -> None:
        """A phantom starts with its true labels as the reference."""
        work, chosen = self.work, self.reference.layer_id
        if work.current != self._image and work.result is not None:
            self._image, truth = work.current, f"{work.result.source.name} truth"
            chosen = next((key for key, layer in work.layers.items() if layer.name == truth), chosen)
        self.reference.offer(work, chosen)
        layer = work.layers.get(self.reference.layer_id or "")
        if self.differs_from_last_call(self.session.settled, work.own.label_edits, layer and layer.data):
            self.session.attempt(self._compare)

    def showEvent(self, event: QShowEvent) -> None:
        self.session.display.inspect(False)
        self.session.attempt(self._compare)

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            self._task.cancel()
            self.session.outputs.show("difference", False)

    def _keep(self) -> None:
        result = self.work.own.painted()
        copy = result.source.labels_layer("copy of labels", result.state.labels.copy())
        add_layer(self.document, replace(copy, style={"visible": False, "opacity": 0.45}))
        if (layer := self.session.mirror.layer(copy.id)) is not None:
            layer.colormap = label_colours(result.state.model.colours)
        self.reference.setCurrentIndex(self.reference.findData(copy.id))

    def _compare(self) -> None:
        result, own, layer = self.session.settled, self.work.own, self.work.layers.get(self.reference.layer_id or "")
        self._task.cancel()
        self.comparison = None
        self.table.hide()
        self.zero.setVisible(layer is not None)
        earlier = self._earlier(result) if result and layer is None else None
        self.scores.setText(_HINT if result and layer is None and earlier is None else "")
        if layer is None and earlier is None:
            self.session.outputs.drop("difference")
        if result is None or result.is_tiled or not self.isVisible():
            return
        source, zero_is_class = result.source, self.zero.isChecked() or None
        if earlier is not None:
            self._task.call(lambda: _compared(own, earlier.painted().state.labels, False), partial(self._show, own))
        elif layer is not None:
            read = resampler(layer, source.layer, source.region)

            def work() -> Comparison:
                return _compared(
                    own, np.broadcast_to(np.asarray(source.on_labels(read())), source.shape), zero_is_class
                )

            self._task.call(work, partial(self._show, own))

    def _earlier(self, result: Result) -> ImageWork | None:
        """Return the latest work with another labelling of the same pixels."""
        for step in reversed(self.document.past):
            own = step.work.of(self.work.current)
            is_other = own.result is not None and own.result.labelling is not result.labelling
            if is_other and own.result and own.result.source.has_pixels_of(result.source) and not own.result.is_tiled:
                return own
        return None

    def _show(self, own: ImageWork, comparison: Comparison) -> None:
        result = own.painted()
        self.comparison, names = comparison, result.state.model.names
        self.scores.setText(
            f"{comparison.share_different:.2%} of the pixels differ, shown in pink.\n"
            f"Rand index {comparison.rand_index:.4f} · ARI {comparison.adjusted_rand_index:.3f} · "
            f"VI {comparison.variation_of_information:.3f} bits"
        )
        self.table.set_columns(
            {
                "reference": [match.truth for match in comparison.matches],
                "matched with": [
                    "nothing" if match.found is None else names[match.found - 1] for match in comparison.matches
                ],
                "Dice": [f"{match.dice:.3f}" for match in comparison.matches],
            }
        )
        self.table.show()
        self.session.outputs.put(
            "difference", Content(result.source, comparison.difference.view(np.uint8), ["#ff2bd6"])
        )
        self.session.outputs.show("difference", True)


def _compared(own: ImageWork, reference: np.ndarray, zero_is_class: bool | None) -> Comparison:
    return compare(own.painted().state.labels, reference, zero_is_class)
