"""π of every class as small maps, each of which fades as its ω falls."""

import math

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QResizeEvent
from qtpy.QtWidgets import QGridLayout, QWidget
from superqt import QElidingLabel

from napari_mmseg.gui.inspect.map_view import MapView
from napari_mmseg.gui.inspect.pictures import class_weight
from napari_mmseg.gui.inspect.plane import Camera, Plane
from napari_mmseg.gui.views import View
from napari_mmseg.gui.widgets import column

_MOST_TILES = 30


class Tile(QWidget):
    def __init__(self, camera: Camera) -> None:
        super().__init__()
        self.map, self.caption = MapView(camera), QElidingLabel()
        self.caption.setTextFormat(Qt.TextFormat.PlainText)
        self.caption.setElideMode(Qt.TextElideMode.ElideMiddle)
        layout = column(self.caption, self.map, parent=self)
        layout.setStretchFactor(self.map, 1)
        layout.setSpacing(1)


class ClassTiles(QWidget):
    picked = Signal(int, int)

    def __init__(self, camera: Camera) -> None:
        super().__init__()
        self._camera, self._grid = camera, QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(4)
        self.tiles: list[Tile] = []
        self._arranged = (0, 0)  # the numbers of tiles and of columns

    def show_classes(self, view: View, plane: Plane) -> None:
        """During a fit, a pruned class keeps its place, so that the others hold still."""
        model, weights = view.frame.model, view.frame.model.global_weights
        indices = {tag.class_id: index for index, tag in enumerate(model.classes)}
        earlier = view.frame.history.iterations[0].weights if len(view.frame.history) and not view.is_whole else ()
        class_ids = list(dict.fromkeys([*earlier, *indices]))[:_MOST_TILES]
        self._arrange(len(class_ids))
        for tile, class_id in zip(self.tiles, class_ids, strict=False):
            if (index := indices.get(class_id)) is None:
                tile.caption.setText("pruned: ω 0")
                tile.map.show_map(None)
            else:
                tile.caption.setText(f"{model.names[index]}: ω {weights[index]:.2f}")
                tile.map.show_map(class_weight(view, plane, index), opacity=float(weights[index] / weights.max()))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange(self._arranged[0])

    def _arrange(self, count: int) -> None:
        """Use the number of columns that makes the maps largest."""
        while len(self.tiles) < count:
            self.tiles.append(Tile(self._camera))
            self.tiles[-1].map.picked.connect(self.picked)
        plane = self._camera.plane
        height, width = (1, 1) if plane is None else np.multiply(plane.shape, plane.pixel_size)

        def scale(n_columns: int) -> float:
            return min(self.width() / n_columns / width, (self.height() / math.ceil(count / n_columns) - 20) / height)

        n_columns = max(range(1, count + 1), key=scale, default=1)
        if (count, n_columns) == self._arranged:
            return
        self._arranged = count, n_columns
        for tile in self.tiles:
            self._grid.removeWidget(tile)
        for number, tile in enumerate(self.tiles[:count]):
            self._grid.addWidget(tile, *divmod(number, n_columns))
        for number, tile in enumerate(self.tiles):
            tile.setVisible(number < count)
            self._grid.setColumnStretch(number, int(number < n_columns))
