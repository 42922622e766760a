"""Which well and which condition each image of a batch has, from its file's name and from a plate map."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.files.file_sets import FileSet
from napari_mmseg.files.formats import image_name
from napari_mmseg.files.names import name_columns
from napari_mmseg.files.plate_map import Row, read_plate_map

# These columns tell the repeats of one condition apart.
_NOT_A_CONDITION = re.compile(r"(well|field|site|plate|rep(eat|licate)?|note|comment)s?", re.IGNORECASE)


def plate_map_path(recipe: Recipe, images: Iterable[FileSet]) -> Path | None:
    """A relative path is first looked for beside the images, so that each plate can bring its own map."""
    if recipe.plate_map is None:
        return None
    folders = {each.files[0].absolute().parent for each in images}
    found = {folder / recipe.plate_map for folder in folders if (folder / recipe.plate_map).is_file()}
    if len(found) > 1:
        raise ValueError(f"Several of the folders have a plate map {recipe.plate_map}. Run them one by one.")
    if not (path := found.pop() if found else Path(recipe.plate_map)).is_file():
        raise ValueError(f"There is no plate map {path}. Put it beside the images, or give --plate-map.")
    return path


def image_columns(
    images: Mapping[str, FileSet], pattern: str | None, path: Path | None
) -> tuple[dict[str, Row], set[str]]:
    """Return the columns of each image by the name of its result, and the names that the plate map lacks."""
    said = {name: name_columns(image_name(each.files[0]), pattern) for name, each in images.items()}
    if path is None:
        return said, set()
    plate_map = read_plate_map(path)
    rows = {
        name: plate_map.row_of([each.name, *(file.name for file in each.files)], said[name])
        for name, each in images.items()
    }
    if all(row is None for row in rows.values()):
        name, first = next(iter(images.items()))
        well = said[name].get("well")
        hint = f"is of the well {well}" if well else 'names no well. Give --pattern "{well}_*", or the like'
        about_wells = f" {first.files[0].name} {hint}." if plate_map.key == "well" else ""
        raise ValueError(f"The plate map {path} has a row for none of the images.{about_wells}")
    return {name: said[name] | (row or {}) for name, row in rows.items()}, {n for n, r in rows.items() if r is None}


def condition_headings(rows: Iterable[Row]) -> list[str]:
    """Return the columns whose values together make a condition. If there are none, each well is one."""
    headings = dict.fromkeys(heading for row in rows for heading in row)
    return [each for each in headings if not _NOT_A_CONDITION.fullmatch(each)] or ["well"] * ("well" in headings)


def renamed(columns: Mapping[str, Row], taken: Iterable[str]) -> tuple[list[str], dict[str, Row]]:
    """Return the headings of the images' columns, and the columns, under names that a table does not have already."""
    taken, headings = set(taken), dict.fromkeys(heading for row in columns.values() for heading in row)
    names = {heading: f"{heading} of image" if heading in taken else heading for heading in headings}
    return list(names.values()), {name: {names[key]: row[key] for key in row} for name, row in columns.items()}
