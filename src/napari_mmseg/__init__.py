"""Segment an image into its classes, with no training, threshold or class count to give."""

from importlib import import_module
from typing import TYPE_CHECKING

from napari_mmseg.api import iterate, load_model, segment, suggest
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.state import State

# The modules of these functions are slow to import, so each is imported when its function is first used.
_LAZY_MODULES = {
    "Outliner": "outlining",
    "class_table": "analysis.classes",
    "find_objects": "analysis.objects",
    "find_similar": "similar.learning",
    "load_project": "document.project.api",
    "object_table": "analysis.objects",
    "read_image": "files.read",
    "result_of_objects": "analysis.imported",
    "write_labels": "files.write",
}

if TYPE_CHECKING:
    from napari_mmseg.analysis.classes import class_table
    from napari_mmseg.analysis.imported import result_of_objects
    from napari_mmseg.analysis.objects import find_objects, object_table
    from napari_mmseg.document.project.api import load_project
    from napari_mmseg.files.read import read_image
    from napari_mmseg.files.write import write_labels
    from napari_mmseg.outlining import Outliner
    from napari_mmseg.similar.learning import find_similar
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Model",
    "Outliner",
    "Settings",
    "State",
    "class_table",
    "find_objects",
    "find_similar",
    "iterate",
    "load_model",
    "load_project",
    "object_table",
    "read_image",
    "result_of_objects",
    "segment",
    "suggest",
    "write_labels",
]
