"""Clicks on the objects in the canvas."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from napari_mmseg.gui.mouse import OnDrag
from napari_mmseg.gui.widgets import CLICK_SLACK, Panel


def object_clicks(panel: Panel, action: Callable[[np.ndarray, tuple[int, ...]], None]) -> OnDrag:
    """Return a mouse callback. For each click on the image, `action` gets the objects on screen and the pixel."""
    session = panel.session

    def click(position: tuple[float, ...]) -> None:
        result, objects = session.correctable, session.objects.on_screen
        if result is None or objects is None or (pixel := result.source.pixel_at(position)) is None:
            return
        if session.viewer.dims.ndisplay == 3:
            raise ValueError("Objects are clicked in the 2-D view.")
        action(objects, pixel)

    def on_mouse(viewer: Any, event: Any) -> Iterator[None]:
        start, position = np.array(event.pos), event.position
        yield
        while event.type == "mouse_move":
            yield
        if np.abs(np.array(event.pos) - start).max() <= CLICK_SLACK:
            panel.guarded(lambda: click(position))()

    return on_mouse
