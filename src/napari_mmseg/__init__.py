"""Segment an image into its classes, with no training, threshold or class count to give."""

from importlib import import_module
from typing import TYPE_CHECKING

from napari_mmseg.api import iterate, load_model, segment, suggest
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sparse_labels import SparseLabels
from napari_mmseg.core.state import State

# The modules of these functions are slow to import, so each is imported when its function is first used.
_LAZY_MODULES = {
    "Assay": "cells.assay",
    "Cells": "cells.steps",
    "Display": "exports.picture",
    "Mesh": "core.mesh",
    "Outliner": "outlining",
    "Positive": "cells.steps",
    "Ratio": "cells.steps",
    "Ring": "cells.steps",
    "SpotCheck": "spot_check.check",
    "Spots": "cells.steps",
    "class_mesh": "volumes.mesh",
    "class_table": "analysis.classes",
    "connectivity_table": "volumes.connectivity",
    "find_objects": "analysis.objects",
    "find_similar": "similar.learning",
    "load_project": "document.project.api",
    "object_mesh": "volumes.mesh",
    "object_table": "analysis.objects",
    "partial_volume_maps": "volumes.partial_volumes",
    "partial_volume_table": "volumes.partial_volumes",
    "read_image": "files.read",
    "remove_shading": "volumes.lighting",
    "result_of_objects": "analysis.imported",
    "separate_stains": "cells.stains",
    "slice_table": "volumes.slices",
    "track_objects": "analysis.tracks",
    "write_figure": "exports.figure",
    "write_geojson": "exports.shapes",
    "write_labels": "files.write",
    "write_maps": "volumes.export",
    "write_mesh": "files.mesh_write",
    "write_overlay": "volumes.export",
    "write_rois": "exports.shapes",
}

if TYPE_CHECKING:
    from napari_mmseg.analysis.classes import class_table
    from napari_mmseg.analysis.imported import result_of_objects
    from napari_mmseg.analysis.objects import find_objects, object_table
    from napari_mmseg.analysis.tracks import track_objects
    from napari_mmseg.cells.assay import Assay
    from napari_mmseg.cells.stains import separate_stains
    from napari_mmseg.cells.steps import Cells, Positive, Ratio, Ring, Spots
    from napari_mmseg.core.mesh import Mesh
    from napari_mmseg.document.project.api import load_project
    from napari_mmseg.exports.figure import write_figure
    from napari_mmseg.exports.picture import Display
    from napari_mmseg.exports.shapes import write_geojson, write_rois
    from napari_mmseg.files.mesh_write import write_mesh
    from napari_mmseg.files.read import read_image
    from napari_mmseg.files.write import write_labels
    from napari_mmseg.outlining import Outliner
    from napari_mmseg.similar.learning import find_similar
    from napari_mmseg.spot_check.check import SpotCheck
    from napari_mmseg.volumes.connectivity import connectivity_table
    from napari_mmseg.volumes.export import write_maps, write_overlay
    from napari_mmseg.volumes.lighting import remove_shading
    from napari_mmseg.volumes.mesh import class_mesh, object_mesh
    from napari_mmseg.volumes.partial_volumes import partial_volume_maps, partial_volume_table
    from napari_mmseg.volumes.slices import slice_table
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Assay",
    "Cells",
    "Display",
    "Mesh",
    "Model",
    "Outliner",
    "Positive",
    "Ratio",
    "Ring",
    "Settings",
    "SparseLabels",
    "SpotCheck",
    "Spots",
    "State",
    "class_mesh",
    "class_table",
    "connectivity_table",
    "find_objects",
    "find_similar",
    "iterate",
    "load_model",
    "load_project",
    "object_mesh",
    "object_table",
    "partial_volume_maps",
    "partial_volume_table",
    "read_image",
    "remove_shading",
    "result_of_objects",
    "segment",
    "separate_stains",
    "slice_table",
    "suggest",
    "track_objects",
    "write_figure",
    "write_geojson",
    "write_labels",
    "write_maps",
    "write_mesh",
    "write_overlay",
    "write_rois",
]
