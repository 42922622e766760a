"""A project that is dropped on napari, or chosen under File > Open."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari

from napari_mmseg.gui.project.archive import ENDING


def get_reader(path: str | list[str]) -> Callable[[Any], list[tuple[None]]] | None:
    return _open if isinstance(path, str) and path.endswith(ENDING) and Path(path).is_file() else None


def _open(path: str) -> list[tuple[None]]:
    """The dock adds the layers, so napari is given none."""
    if (viewer := napari.current_viewer()) is None:
        raise ValueError("A project opens only in a napari window.")
    _, dock = viewer.window.add_plugin_dock_widget("napari-mmseg", "Segment")
    dock.project.open(Path(path))
    return [(None,)]
