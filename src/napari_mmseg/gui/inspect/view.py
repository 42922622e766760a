"""The Inspect view: the labels, π, ⟨u⟩ and ω with one camera, and the reasons for a clicked pixel's class."""

from collections.abc import Callable
from typing import NamedTuple

from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QGridLayout, QHeaderView, QLabel, QStackedLayout, QWidget

from napari_mmseg.analysis.candidates import Candidate, candidates_at, reason
from napari_mmseg.core.model import Model
from napari_mmseg.document.axes import counted
from napari_mmseg.gui import legend
from napari_mmseg.gui.inspect import pictures
from napari_mmseg.gui.inspect.class_tiles import ClassTiles
from napari_mmseg.gui.inspect.map_view import MapView, Painter
from napari_mmseg.gui.inspect.plane import Camera, Plane
from napari_mmseg.gui.overlay import Overlay
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.table import Table
from napari_mmseg.gui.views import View
from napari_mmseg.gui.widgets import Note, column, enable, row, tick

_HINT = "Click a pixel to see why it got its class. Scroll to zoom, and drag to move."
_TILES_SENTENCE = "Each tile is the π of one class, and it fades as that class's ω falls."
_MOST_CANDIDATES = 3


class _Map(NamedTuple):
    title: str
    symbol: str
    painter: Callable[[View, Plane], Painter | None]
    scale: Callable[[Model], legend.Scale]


_MAPS = {
    "labels": _Map("Labels", "labels", pictures.labels_over_image, legend.class_scale),
    "local_weights": _Map("Local weights π", "π", pictures.local_weights, legend.local_weight_scale),
    "edge_strength": _Map("Edge weights ⟨u⟩", "⟨u⟩", pictures.edges, lambda _: legend.edge_scale()),
    "global_weights": _Map("Global weights ω", "ω", pictures.global_weights, legend.global_weight_scale),
}


class InspectView(Overlay):
    """It lies over the canvas, and follows whatever the display shows."""

    def __init__(self, session: Session, canvas: QWidget) -> None:
        super().__init__(session, canvas)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)  # or a click would paint on the canvas
        self.setCursor(Qt.CursorShape.ArrowCursor)
        self.camera = Camera(self)
        self._view: View | None = None
        self._marked: tuple[int, int] | None = None
        self.maps = {key: MapView(self.camera) for key in _MAPS}
        self.legends = {key: legend.Legend() for key in _MAPS}
        self.tiles, self._tiles_legend = ClassTiles(self.camera), legend.Legend()
        self.per_class = tick("π of each class", "Show one small map for each class, in place of the four.")
        self.heading, self.reason = Note(), Note(_HINT)
        self.table = Table()
        self.table.setFixedHeight(20 * _MOST_CANDIDATES + 26)
        self.table.setSelectionMode(Table.SelectionMode.NoSelection)
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self._pages = QStackedLayout()
        self._pages.addWidget(self._four_maps())
        self._pages.addWidget(tiles_page := QWidget())
        column(self.tiles, self._tiles_legend, parent=tiles_page).setStretchFactor(self.tiles, 1)
        top = row(self.heading, self.per_class)
        top.setStretchFactor(self.heading, 1)
        column(top, self._pages, self.reason, self.table, parent=self, margin=4).setStretchFactor(self._pages, 1)

        for map_view in self.maps.values():
            map_view.picked.connect(self._mark)
        self.tiles.picked.connect(self._mark)
        self.per_class.toggled.connect(self._show)
        session.display.shown.connect(self._follow)
        for event in (session.viewer.dims.events.point, session.viewer.dims.events.order):
            event.connect(self._follow)

    def showEvent(self, event: QEvent) -> None:
        super().showEvent(event)
        self._follow()

    def hideEvent(self, event: QEvent) -> None:
        self._view = None  # It may hold much memory.
        for view in (*self.maps.values(), *(tile.map for tile in self.tiles.tiles)):
            view.show_map(None)

    def _four_maps(self) -> QWidget:
        page = QWidget()
        grid = QGridLayout(page)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(2)
        grid.setHorizontalSpacing(14)
        for number, (key, each) in enumerate(_MAPS.items()):
            top, left = 3 * (number // 2), number % 2
            grid.addWidget(QLabel(each.title, objectName="title"), top, left)
            grid.addWidget(self.maps[key], top + 1, left)
            grid.addWidget(self.legends[key], top + 2, left, Qt.AlignmentFlag.AlignTop)
            grid.setRowStretch(top + 1, 1)
            grid.setColumnStretch(left, 1)
        return page

    def _follow(self) -> None:
        """A view that has only its labels so far is passed over, so that the maps always belong together."""
        view, before = self.session.display.view, self._view
        if not self.isVisible() or view is None:
            return
        if view.maps is not None or (view.is_whole and not view.is_of_tiles) or before is None:
            self._view = view
        if before is not None and not view.source.has_pixels_of(before.source):
            self._marked = None
        self._show()

    def _show(self) -> None:
        if (view := self._view) is None:
            return
        model, plane = view.frame.model, Plane.in_viewer(view.source, self.session.viewer.dims)
        if view.maps is None:
            plane, why_not = None, "…"
        else:
            why_not = (
                "" if plane else "Labelling this slice…" if view.is_of_tiles else "The preview is of another slice."
            )
        if plane is None or self.camera.plane is None or plane.axes != self.camera.plane.axes:
            self._marked = None
        self.camera.show(plane)
        self.heading.setText(f"Iteration {view.frame.iteration}: {counted(len(model.classes), 'class')}")
        has_tiles = plane is not None and view.maps is not None and view.maps.local_weights is not None
        enable(self.per_class, "" if has_tiles else why_not or "This preset has no π.")
        self._pages.setCurrentIndex(int(has_tiles and self.per_class.isChecked()))
        if plane is not None and self._pages.currentIndex():
            self.tiles.show_classes(view, plane)
            self._tiles_legend.explain(legend.local_weight_scale(model), _TILES_SENTENCE)
        for key, each in _MAPS.items():
            painter = None if plane is None else each.painter(view, plane)
            self.maps[key].show_map(painter, why_not or f"This preset has no {each.symbol}.")
            self.legends[key].explain(painter and each.scale(model), legend.SENTENCES[key] if painter else "")
        self._explain()

    def _mark(self, row: int, column: int) -> None:
        self._marked = row, column
        self._explain()

    def _explain(self) -> None:
        for map_view in (*self.maps.values(), *(tile.map for tile in self.tiles.tiles)):
            map_view.marked = self._marked
            map_view.update()
        view, plane, candidates, text = self._view, self.camera.plane, [], _HINT
        if view is not None and view.maps is not None and plane is not None and self._marked is not None:
            pixel, names = plane.pixel(*self._marked), view.frame.model.names
            candidates = candidates_at(view.maps, view.frame.model, pixel)
            if candidates:
                text = reason(candidates, names)
            else:
                text = "This preset has no posterior." if view.maps.at(pixel).label else "It is masked or left out."
            if view.frame.pictures["labels"][pixel] != view.maps.at(pixel).label:
                text = f"You changed its label by hand. {text}"
            text = f"Pixel {', '.join(map(str, view.source.in_whole(pixel)))}: {text}"
        self.reason.setText(text)
        self.table.setVisible(self._marked is not None)
        self.table.set_columns(_columns(candidates[:_MOST_CANDIDATES], view.frame.model.names if view else ()), False)


def _columns(candidates: list[Candidate], names: tuple[str, ...]) -> dict[str, list]:
    def rounded(term: str) -> list[float | None]:
        values = (getattr(candidate, term) for candidate in candidates)
        return [None if value is None else float(f"{value:.3g}") for value in values]

    return {
        "class": [names[candidate.label - 1] for candidate in candidates],
        "likelihood": rounded("likelihood"),
        "× π": rounded("local_weight"),
        "× ω": rounded("global_weight"),
        "∝ posterior": rounded("posterior"),
    }
