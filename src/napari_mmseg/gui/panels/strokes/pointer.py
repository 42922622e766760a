"""A ring on the place where the next stroke would help most."""

import math

from napari.layers import Points
from qtpy.QtCore import QTimer

from napari_mmseg.document.source import LayerSource
from napari_mmseg.gui.kinds import POINTER, marked
from napari_mmseg.gui.napari_layers import arguments_of
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel, column
from napari_mmseg.steering import next_stroke

_TIP = "Ring the patch that the result is least sure of, and go to it. A stroke there teaches most."
_RING = 44  # screen pixels across


class Pointer(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        column(self.button("Where next?", _TIP, self._look), parent=self)
        self.layer: Points | None = None
        self._task = session.new_task(self)

    def why_not(self) -> str:
        return "There is no result yet." if self.work.result is None else ""

    def refresh(self) -> None:
        if self.differs_from_last_call(self.work.result):
            self._task.cancel()
            # This may be called while napari is removing another layer.
            QTimer.singleShot(0, self._remove)

    def _look(self) -> None:
        result = self.work.own.require_result()
        within = self.session.viewport.region_of(result.source, math.inf) if result.is_tiled else None
        self._task.call(lambda: [next_stroke(result.state, within)], lambda found: self._point(result.source, found[0]))

    def _point(self, source: LayerSource, pixel: tuple[int, ...] | None) -> None:
        viewer = self.session.viewer
        if pixel is None:
            where = " in view" * self.work.own.require_result().is_tiled
            self.session.say(f"The result is sure of every pixel{where}. Paint wherever you see a mistake.")
            return
        seen, transform = self.session.visible_region(source.layer.id), source.layer.transform
        index = source.in_layer(pixel, seen)
        world = (transform.to_world() @ [*index, 1])[:-1]
        axes = range(viewer.dims.ndim - len(world), viewer.dims.ndim)
        viewer.dims.set_point(axes, world)
        shown = [axes.index(axis) for axis in viewer.dims.displayed if axis in axes]
        if not all(seen[axis].start <= index[axis] < seen[axis].stop for axis in shown):
            viewer.scene.camera.center = tuple(world[shown])
        self._remove()
        size = _RING / viewer.scene.camera.zoom / abs(transform.scale[-1])
        style = {"face_color": "transparent", "border_color": "white", "border_width": 0.09, "size": size}
        selected = viewer.layers.selection.active
        self.layer = marked(Points([index], name=POINTER, **style, **arguments_of(transform)))
        viewer.layers.append(self.layer)
        viewer.layers.selection.active = selected
        self.session.say("The result is least sure inside the ring. Paint the right class there.")

    def _remove(self) -> None:
        if self.layer is not None and self.layer in self.session.viewer.layers:
            self.session.viewer.layers.remove(self.layer)
        self.layer = None
