"""`mmseg view`."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

_BINDINGS = ("PyQt6", "PyQt5", "PySide6")
_INSTALL = 'pip install ".[pyqt6]"'


def view(
    image: Annotated[
        Path | None, typer.Argument(help="The image, folder of slices or project to open; a sample if there is none.")
    ] = None,
    axes: Annotated[str | None, typer.Option(help="What each axis is, such as ZYX, TYX or YXC.")] = None,
    series: Annotated[int | None, typer.Option(help="Which image, from 0, of a file that holds several.")] = None,
    pattern: Annotated[
        str, typer.Option(help='How the files of the channels are named, such as "{well}_{channel}".')
    ] = "auto",
) -> None:
    """Open napari with the plugin docked."""
    if not any(find_spec(binding) for binding in _BINDINGS):
        raise ValueError(f"The window needs Qt, which is not installed. In the napari-mmseg folder, run: {_INSTALL}")
    # Qt would abort the process.
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise ValueError("There is no screen to open a window on. Use mmseg segment, or connect with ssh -X.")
    from napari_mmseg.document.opening import open_layers, sample_layers
    from napari_mmseg.document.project.archive import ENDING
    from napari_mmseg.gui.launch import show

    if image is not None and image.suffix == ENDING and image.is_file():
        show([], image)
    else:
        show(sample_layers("nuclei") if image is None else open_layers(image, axes, series, pattern, print))
