"""The result against an earlier one, or against a reference."""

from functools import partial

import numpy as np
from napari.layers import Labels
from qtpy.QtWidgets import QLabel

from napari_mmseg.analysis.comparison import Comparison, compare
from napari_mmseg.gui.kinds import Content, label_colours
from napari_mmseg.gui.masks import resampler
from napari_mmseg.gui.result import Result
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.table import Table
from napari_mmseg.gui.widgets import LayerPicker, Note, Panel, column, row, tick, wrapped

_HINT = "Run again to see what changes, or choose a Labels layer as the reference."
_SCORES_TIP = "Rand index, ARI and Dice are 1 for a perfect match. VI, the variation of information, is then 0."


class ComparePanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.reference = LayerPicker(session.viewer, (Labels,), none="The result before")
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
        self._task = session.new_task()
        for signal in (self.reference.picked, self.zero.toggled, session.changed):
            signal.connect(self.guarded(self._update))

    def showEvent(self, event: object) -> None:
        self.guarded(self._update)()

    def hideEvent(self, event: object) -> None:
        if self.isHidden():
            self._task.cancel()
            self.session.outputs.show("difference", False)

    def _keep(self) -> None:
        if (result := self.session.settled) is None:
            return
        state, placement = result.state_in_memory("to compare"), result.source.placement
        copy = Labels(
            placement.spread(state.labels.copy()),
            name=f"{result.source.name} copy of labels",
            colormap=label_colours(state.model.colours),
            opacity=0.45,
            visible=False,
            **placement.keywords(),
        )
        self.session.viewer.layers.append(copy)
        self.reference.setCurrentText(copy.name)

    def _update(self) -> None:
        result, layer = self.session.settled, self.reference.layer
        self._task.cancel()
        self.comparison = None
        self.table.hide()
        self.zero.setVisible(layer is not None)
        earlier = self._earlier(result) if result and layer is None else None
        self.scores.setText(_HINT if result and layer is None and earlier is None else "")
        if layer is None and earlier is None:
            self.session.outputs.drop("difference")
        if result is None or (layer is None and earlier is None) or not self.isVisible():
            return
        result = self.session.as_painted()
        state, source = result.state_in_memory("to compare"), result.source
        if earlier is not None:
            before = earlier.state
            self._task.call(lambda: compare(state.labels, before.labels, False), partial(self._show, result))
            return
        read, zero_is_class = resampler(layer, source.layer, source.region), self.zero.isChecked() or None

        def work() -> Comparison:
            reference = np.broadcast_to(np.asarray(source.on_labels(read())), source.shape)
            return compare(state.labels, reference, zero_is_class)

        self._task.call(work, partial(self._show, result))

    def _earlier(self, result: Result) -> Result | None:
        """The latest other labelling of the same pixels."""
        for other in reversed(self.session.past):
            if (
                other.source.has_pixels_of(result.source)
                and other.labelling is not result.labelling
                and not other.tiles
            ):
                return other
        return None

    def _show(self, result: Result, comparison: Comparison) -> None:
        self.comparison, names = comparison, result.state.model.names
        self.scores.setText(
            f"{comparison.share_different:.2%} of the pixels differ, shown in pink.\n"
            f"Rand index {comparison.rand_index:.3f} · ARI {comparison.adjusted_rand_index:.3f} · "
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
