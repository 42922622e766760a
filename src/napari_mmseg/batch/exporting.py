"""A recipe's exports: a figure, GeoJSON, a ROI set, and the label image of tracks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.analysis.tracks import track_labels
from napari_mmseg.batch.recipe import Measured, Recipe
from napari_mmseg.batch.selection import MeasuredObjects, Objects
from napari_mmseg.cells.steps import Positive
from napari_mmseg.core.image import Layout
from napari_mmseg.core.state import Steps
from napari_mmseg.exports.figure import class_groups, draw_figure
from napari_mmseg.exports.groups import OBJECT_COLOUR, Group
from napari_mmseg.exports.picture import Picture
from napari_mmseg.exports.shapes import check_roi_size, geojson_steps, roi_steps
from napari_mmseg.files.read import ImageFile
from napari_mmseg.scale.export import object_steps

_FILES = {"figure": "figure.png", "geojson": "objects.geojson", "rois": "rois.zip", "tracks": "tracks.tif"}
_POSITIVE_COLOUR = "#ff2b2b"
_SET_COLOURS = ("#00c8ff", "#ffffff", "#ff8c1a", "#b4f05a", "#c9c2ff")


def export_paths(recipe: Recipe, folder: Path, name: str) -> dict[str, Path]:
    """Return the files that the exports go to. Their keys differ from those of any table or set."""
    kinds = [*recipe.exports, *["tracks"] * bool(recipe.objects and recipe.objects.track)]
    return {_FILES[kind]: folder / f"{name}.{_FILES[kind]}" for kind in kinds}


def check_exports(recipe: Recipe, layout: Layout, image: ImageFile) -> None:
    """Refuse before the fit what would be refused after it."""
    if recipe.objects and recipe.objects.track and layout.time_axis is None:
        raise ValueError(f"Only a time-lapse can be tracked, and this is {image.outline}. If it is one, give --axes.")
    if "rois" in recipe.exports:
        check_roi_size(layout.shape, image.calibration.axes)


def export_steps(recipe: Recipe, paths: Mapping[str, Path], measured: Measured, image: ImageFile) -> Steps[None]:
    state, axes = measured.result, image.calibration.axes
    wanted = {kind: paths[file] for kind, file in _FILES.items() if file in paths}
    if "tracks" in wanted:
        labels = track_labels(measured.objects, measured.tables["objects"], state.image.time_axis or 0)
        yield from object_steps(wanted["tracks"], labels, image.calibration)
    if not recipe.exports:
        return
    if recipe.objects is None:
        groups = class_groups(state)
    else:
        found = MeasuredObjects(measured.objects, measured.tables["objects"], {}, measured.sets)
        groups = object_groups(recipe.objects.in_words(state.model), recipe.objects, found, axes, state.image.time_axis)
    if "figure" in wanted:
        picture = Picture.of(image)
        draw_figure(wanted["figure"], picture, groups, picture.plane(), recipe.display)
    for kind, steps in (("geojson", geojson_steps), ("rois", roi_steps)):
        if kind in wanted:
            yield from steps(wanted[kind], groups, image.calibration)


def object_groups(name: str, options: Objects, found: MeasuredObjects, axes: str, time_axis: int | None) -> list[Group]:
    """Return the objects, with those of the first threshold's positive call apart, and then the assay's sets."""
    along = "T" if time_axis is None else axes[time_axis]
    if along not in "TZ":
        raise ValueError(f"Objects that were found slice by slice along {along.lower()} cannot be exported.")
    tables: list[tuple[str, str, Mapping[str, Any]]] = [(name, OBJECT_COLOUR, found.table)]
    if call := next((step.name for step in options.assay.steps if isinstance(step, Positive)), None):
        is_positive = np.array(found.table[call], float) == 1
        tables = [
            (title, colour, {heading: np.asarray(column)[rows] for heading, column in found.table.items()})
            for title, colour, rows in (
                (f"{name}, {call}", _POSITIVE_COLOUR, is_positive),
                (name, OBJECT_COLOUR, ~is_positive),
            )
        ]
    return [Group(title, colour, found.objects, table, along) for title, colour, table in tables] + [
        Group(title, _SET_COLOURS[place % len(_SET_COLOURS)], each.objects, each.table, along)
        for place, (title, each) in enumerate(found.sets.items())
    ]
