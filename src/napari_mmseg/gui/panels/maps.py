"""One click to Inspect and to each map, and the legend of the map that is shown."""

from functools import partial
from typing import TypeVar

from qtpy.QtCore import QRect, Qt
from qtpy.QtWidgets import QWidget
from superqt import QFlowLayout

from napari_mmseg.gui import legend
from napari_mmseg.gui.canvas_guard import canvas_of, main_window_of
from napari_mmseg.gui.inspect.view import InspectView
from napari_mmseg.gui.overlay import Overlay
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.table import readable
from napari_mmseg.gui.views import View
from napari_mmseg.gui.widgets import Panel, column, switch

T = TypeVar("T", bound=Overlay)

_TITLES = {
    "labels": "Labels",
    "local_weights": "π",
    "edge_strength": "Edges",
    "global_weights": "ω",
    "uncertainty": "Uncertainty",
    "shading": "Shading",
    "excluded": "Left out",
}
_NAMES = {"local_weights": "Local weights. ", "global_weights": "Global weights. "}
_INSPECT_TIP = "See the labels, π, ⟨u⟩ and ω side by side, and click a pixel to see why it got its class."
_LEGEND_WIDTH, _LEGEND_MARGIN = 320, 6


class _CanvasLegend(Overlay):
    def __init__(self, session: Session, canvas: QWidget) -> None:
        super().__init__(session, canvas)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.legend = legend.Legend()
        column(self.legend, parent=self, margin=4)

    def place(self, canvas: QRect) -> QRect:
        """In the lower left corner, since napari has its scale bar on the right."""
        height = self.heightForWidth(_LEGEND_WIDTH)
        return QRect(_LEGEND_MARGIN, canvas.height() - height - _LEGEND_MARGIN, _LEGEND_WIDTH, height)


class MapsPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.inspect = self.button("Inspect", _INSPECT_TIP, self._toggle_inspect, checkable=True)
        self.switches = {
            key: self.button(title, _NAMES.get(key, "") + legend.SENTENCES[key], partial(self._switch, key), True)
            for key, title in _TITLES.items()
        }
        layout = QFlowLayout(self)
        layout.setContentsMargins(0, 2, 0, 0)
        layout.setHorizontalSpacing(3)
        layout.setVerticalSpacing(3)
        for button in (self.inspect, *self.switches.values()):
            layout.addWidget(switch(button))
        self.canvas_legend: _CanvasLegend | None = None
        self.inspect_view: InspectView | None = None
        self._latest = ""  # the map that was last switched on
        for signal in (session.outputs.changed, session.display.shown):
            signal.connect(self._show)
        session.display.inspecting.connect(self._show_inspect)

    def _switch(self, key: str) -> None:
        display = self.session.display
        self._latest, is_wanted = key, display.is_inspecting or self.switches[key].isChecked()
        display.inspect(False)
        self.session.outputs.show(key, is_wanted)
        self._show()

    def _toggle_inspect(self) -> None:
        self.session.display.inspect(self.inspect.isChecked())

    def _show_inspect(self, is_inspecting: bool) -> None:
        if self.inspect_view is None and is_inspecting:
            self.inspect_view = self._on_canvas(InspectView)
        if self.inspect_view is not None:
            self.inspect_view.setVisible(is_inspecting)
        self._show()

    def _show(self) -> None:
        outputs, view, is_inspecting = (
            self.session.outputs,
            self.session.display.view,
            self.session.display.is_inspecting,
        )
        self.setVisible(view is not None)
        self.inspect.setChecked(is_inspecting)
        shown = [key for key in _TITLES if outputs.has(key) and outputs.is_shown(key) and not is_inspecting]
        for key, button in self.switches.items():
            button.setVisible(outputs.has(key))
            button.setChecked(key in shown)
        # The class table is the legend of the labels, and the line under it explains what was left out.
        explained = [key for key in shown if key not in ("labels", "excluded")]
        if self.canvas_legend is None and explained:
            self.canvas_legend = self._on_canvas(_CanvasLegend)
        if self.canvas_legend is None:
            return
        if explained and view is not None:
            key = self._latest if self._latest in explained else explained[0]
            self.canvas_legend.legend.explain(self._scale(key, view), legend.SENTENCES[key])
        self.canvas_legend.setVisible(bool(explained))

    def _on_canvas(self, kind: type[T]) -> T | None:
        """Make an overlay that goes when this panel does. A dock outside a napari window has no canvas."""
        if (canvas := canvas_of(main_window_of(self))) is None:
            return None
        overlay = kind(self.session, canvas)
        self.destroyed.connect(overlay.deleteLater)
        return overlay

    def _scale(self, key: str, view: View) -> legend.Scale:
        """The bar of a plain image layer follows the colours and limits that the user may have given it."""
        if key == "local_weights":
            return legend.local_weight_scale(view.frame.model)
        if key == "global_weights":
            return legend.global_weight_scale(view.frame.model)
        layer = self.session.outputs.layer(key)
        assert layer is not None
        for event in (layer.events.contrast_limits, layer.events.colormap):
            event.connect(self._show)
        low, high = map(float, layer.contrast_limits)
        if key == "edge_strength":
            return legend.edge_scale(layer.colormap, low, high)
        if key == "uncertainty":  # A percentage would be read as the chance of a wrong label, which it is not.
            return legend.ramp(layer.colormap, "sure", "unsure")
        return legend.ramp(layer.colormap, readable(low), readable(high))
