"""napari with the plugin docked."""

from pathlib import Path

import napari
from qtpy.QtCore import QTimer

from napari_mmseg.document.layers import LayerData
from napari_mmseg.gui.dock import SegmentDock
from napari_mmseg.gui.slice_cache import fit_cache_to_limit

_LAYOUT_MS = 100  # the canvas has its final size only once the dock is laid out


def open_viewer(layers: list[LayerData]) -> tuple[napari.Viewer, SegmentDock]:
    viewer = napari.Viewer()
    fit_cache_to_limit()
    for data, style, kind in layers:
        getattr(viewer, f"add_{kind}")(data, **style)
    _, dock = viewer.window.add_plugin_dock_widget("napari-mmseg", "Segment")
    QTimer.singleShot(_LAYOUT_MS, viewer.reset_view)
    return viewer, dock


def show(layers: list[LayerData], project: Path | None = None) -> None:
    """Returns when the user closes the window."""
    _, dock = open_viewer(layers)
    if project is not None:
        dock.session.project.open(project)
    napari.run()
