"""napari's readers for images and projects."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import napari
from napari.utils.notifications import show_info

from napari_mmseg.document.layers import LayerData
from napari_mmseg.document.opening import read_layers
from napari_mmseg.document.project.archive import ENDING
from napari_mmseg.files.formats import files_of, is_image, slices_in
from napari_mmseg.files.stored import Refusal


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    """For an image, a folder of numbered slices, or a list of all the slices in a folder."""
    if isinstance(path, str):
        return _read if is_image(Path(path)) or _slices(Path(path)) else None
    folder = Path(path[0]).parent
    slices = files_of(folder) if is_image(folder) else _slices(folder)
    return (lambda paths: _read(str(folder))) if set(slices) == set(map(Path, path)) else None


def get_project_reader(path: str | list[str]) -> Callable[[Any], list[tuple[None]]] | None:
    return _open_project if isinstance(path, str) and path.endswith(ENDING) and Path(path).is_file() else None


def _read(path: str) -> list[LayerData]:
    return read_layers(path, notify=show_info)


def _slices(folder: Path) -> list[Path]:
    with suppress(Refusal, OSError):
        return slices_in(folder)
    return []


def _open_project(path: str) -> list[tuple[None]]:
    """The dock adds the layers, so napari is given none."""
    if (viewer := napari.current_viewer()) is None:
        raise ValueError("A project opens only in a napari window.")
    _, dock = viewer.window.add_plugin_dock_widget("napari-mmseg", "Segment")
    dock.session.project.open(Path(path))
    return [(None,)]
