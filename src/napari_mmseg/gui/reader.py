"""napari's readers for images and projects."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import napari
from napari.utils.notifications import show_info

from napari_mmseg.document.layers import ORIGIN, Origin
from napari_mmseg.document.opening import open_layers
from napari_mmseg.document.project.archive import ENDING
from napari_mmseg.files.file_sets import group_files
from napari_mmseg.files.formats import files_of, images_in, is_image, slices_in
from napari_mmseg.files.names import AUTO
from napari_mmseg.files.stored import Refusal
from napari_mmseg.gui.slice_cache import fit_cache_to_limit


def get_reader(path: str | list[str]) -> Callable[[Any], list[Any]] | None:
    """For an image, a folder of slices or channels, or a list of the files of either."""
    if isinstance(path, str):
        return _read if is_image(Path(path)) or _slices(Path(path)) or _has_channels(Path(path)) else None
    folder, files = Path(path[0]).parent, list(map(Path, path))
    sets = group_files(files, AUTO)[0]
    if len(sets) == 1 and len(files) > 1:
        return lambda paths: _read(str(sets[0].files[0]))
    slices = files_of(folder) if is_image(folder) else _slices(folder) or images_in(folder) * _has_channels(folder)
    return (lambda paths: _read(str(folder))) if set(slices) == set(files) else None


def get_project_reader(path: str | list[str]) -> Callable[[Any], list[tuple[None]]] | None:
    return _open_project if isinstance(path, str) and path.endswith(ENDING) and Path(path).is_file() else None


def _read(path: str) -> list[Any]:
    """napari reads each of several dropped files in turn, and the first has brought the others' channels already."""
    fit_cache_to_limit()
    viewer, notices = napari.current_viewer(), list[str]()
    shown = [_channel(layer.metadata) for layer in viewer.layers] if viewer else []
    layers = [
        layer
        for layer in open_layers(Path(path), notify=notices.append)
        if (channel := _channel(layer[1].get("metadata", {}))) is None or channel not in shown
    ]
    for notice in notices if layers else ():
        show_info(notice)
    return layers or [(None,)]


def _channel(metadata: dict[str, Any]) -> tuple | None:
    """Identify a layer that holds a channel of joined files."""
    origin = metadata.get(ORIGIN)
    is_joined = isinstance(origin, Origin) and "pattern" in origin.options
    return (origin.path, origin.options, origin.index) if origin and is_joined else None


def _has_channels(folder: Path) -> bool:
    return folder.is_dir() and any(len(each.files) > 1 for each in group_files(images_in(folder), AUTO)[0])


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
