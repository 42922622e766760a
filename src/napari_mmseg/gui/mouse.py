"""Lends the clicks on the canvas to one tool at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from napari.layers import Labels

from napari_mmseg.gui.kinds import is_ours

OnDrag = Callable[[Any, Any], Iterator[None]]  # one of napari's `mouse_drag_callbacks`

_PAINTING_MODES = ("paint", "erase", "fill", "polygon")


class Mouse:
    def __init__(self, viewer: Any, complain: Callable[[str], None]) -> None:
        self._viewer, self._complain = viewer, complain
        self._tool: tuple[OnDrag, Callable[[], None]] | None = None
        viewer.mouse_drag_callbacks.append(self._refuse_painting_off_the_layer)

    def lend(self, on_drag: OnDrag, on_release: Callable[[], None], pans: bool = True) -> None:
        """Send the clicks to a tool. `on_release` tells the tool when another tool or a brush takes them."""
        if self._tool is None or self._tool[0] != on_drag:
            self.release()
            self._tool = on_drag, on_release
            self._viewer.mouse_drag_callbacks.append(on_drag)
        if isinstance(layer := self._viewer.layers.selection.active, Labels):
            layer.mode = "pan_zoom"
        self._viewer.scene.camera.mouse_pan = pans

    def release(self, only: OnDrag | None = None) -> None:
        """Take the clicks back from whichever tool has them, or `only` from this one."""
        if self._tool is not None and only in (None, self._tool[0]):
            (on_drag, on_release), self._tool = self._tool, None
            self._viewer.mouse_drag_callbacks.remove(on_drag)
            self._viewer.scene.camera.mouse_pan = True
            on_release()

    def _refuse_painting_off_the_layer(self, viewer: Any, event: Any) -> None:
        """On a slice that a layer does not cover, napari's brush would paint another slice of it, or fail."""
        layer, dims = viewer.layers.selection.active, viewer.dims
        if not (isinstance(layer, Labels) and is_ours(layer) and layer.mode in _PAINTING_MODES):
            return
        here, skipped = np.rint(layer.world_to_data(dims.point)), dims.ndim - layer.ndim
        sliced = (axis for axis in range(layer.ndim) if axis + skipped not in dims.displayed)
        if not all(0 <= here[axis] < layer.data.shape[axis] for axis in sliced):
            layer.mode = "pan_zoom"
            self._complain("The result does not cover this slice. Run or preview here, and choose the brush again.")
