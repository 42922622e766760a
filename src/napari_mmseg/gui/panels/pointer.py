"""A ring on the place where the next stroke would help most."""

import numpy as np
from napari.layers import Points

from napari_mmseg.gui.geometry import visible_region
from napari_mmseg.gui.kinds import marked
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.source import LayerSource
from napari_mmseg.gui.widgets import Panel, column
from napari_mmseg.steering import next_stroke

_TIP = "Ring the patch that the result is least sure of, and go to it. A stroke there teaches most."
_RING = 44  # screen pixels across


class Pointer(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        column(self.button("Where next?", _TIP, self._look), parent=self)
        self.layer: Points | None = None
        self._task = session.new_task()
        session.changed.connect(self._put_away)

    def _look(self) -> None:
        if (result := self.session.settled) is not None:
            state = result.state_in_memory("for strokes")
            self._task.call(lambda: [next_stroke(state)], lambda found: self._point(result.source, found[0]))

    def _point(self, source: LayerSource, pixel: tuple[int, ...] | None) -> None:
        viewer = self.session.viewer
        if pixel is None:
            self.session.say("The result is sure of every pixel. Paint wherever you see a mistake.")
            return
        if source.layer not in viewer.layers:
            return
        seen = visible_region(source.layer, viewer)
        index = source.in_layer(pixel, seen)
        world = np.array(source.layer.data_to_world(index))
        axes = range(viewer.dims.ndim - len(world), viewer.dims.ndim)
        viewer.dims.set_point(axes, world)
        shown = [axes.index(axis) for axis in viewer.dims.displayed if axis in axes]
        if not all(seen[axis].start <= index[axis] < seen[axis].stop for axis in shown):
            viewer.scene.camera.center = tuple(world[shown])
        self._remove()
        size = _RING / viewer.scene.camera.zoom / abs(source.layer.scale[-1])
        style = {"face_color": "transparent", "border_color": "white", "border_width": 0.09, "size": size}
        place = source.placement.over(source.layer, [0] * len(index), None).keywords()
        self.layer, selected = (
            marked(Points([index], name="next stroke", **style, **place)),
            viewer.layers.selection.active,
        )
        viewer.layers.append(self.layer)
        viewer.layers.selection.active = selected
        self.session.say("The result is least sure inside the ring. Paint the right class there.")

    def _put_away(self) -> None:
        self._task.cancel()
        self._remove()

    def _remove(self) -> None:
        if self.layer is not None and self.layer in self.session.viewer.layers:
            self.session.viewer.layers.remove(self.layer)
        self.layer = None
