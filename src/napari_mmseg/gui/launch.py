"""napari with the plugin docked."""

import napari

from napari_mmseg.gui.dock import SegmentDock
from napari_mmseg.gui.reader import LayerData


def open_viewer(layers: list[LayerData]) -> tuple[napari.Viewer, SegmentDock]:
    viewer = napari.Viewer()
    for data, style, kind in layers:
        getattr(viewer, f"add_{kind}")(data, **style)
    _, dock = viewer.window.add_plugin_dock_widget("napari-mmseg", "Segment")
    viewer.reset_view()
    return viewer, dock


def show(layers: list[LayerData]) -> None:
    """Returns when the user closes the window."""
    open_viewer(layers)
    napari.run()
