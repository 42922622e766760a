"""A CSV file that gives wells or images their conditions, read as spreadsheets save it."""

import csv
import io
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from napari_mmseg.files.formats import image_name
from napari_mmseg.files.names import well_name
from napari_mmseg.files.paths import composed
from napari_mmseg.files.text import decoded

_MAX_BYTES = 1 << 24
_DELIMITERS = "\t;,"
_KEYS = {
    **dict.fromkeys(("well", "wells", "wellid", "wellname", "wellposition"), "well"),
    **dict.fromkeys(("file", "filename", "image", "imagename", "result"), "file"),
    **{"field": "field", "site": "field", "plate": "plate", "row": "row", "column": "column", "col": "column"},
}
_NARROWING = ("plate", "field")  # Where both the map and the names have these, they must agree too.
_FORMS = "It needs a column named well or file, or else the grid of a plate, with 1, 2, … on top and A, B, … beside it."

Row = dict[str, str]


@dataclass(frozen=True)
class PlateMap:
    name: str
    key: str  # "well" or "file"
    rows: dict[str, list[Row]]  # by the well, or by the file's name in lower case and without its ending

    def row_of(self, names: list[str], said: Row) -> Row | None:
        """Return the columns for an image with any of these names, whose file's name says this much of it."""
        keys = [said.get("well", "")] if self.key == "well" else list(map(_file_key, names))
        rows = [
            {heading: cell for heading, cell in row.items() if heading not in said or heading not in _NARROWING}
            for key in dict.fromkeys(keys)
            for row in self.rows.get(key, ())
            if all(_is_same(row[each], said[each]) for each in _NARROWING if row.get(each) and each in said)
        ]
        if any(row != rows[0] for row in rows):
            raise ValueError(f"The plate map {self.name} has rows that differ for {names[0]}. Keep one of them.")
        return rows[0] if rows else None


def read_plate_map(path: Path) -> PlateMap:
    """Read a list with a row per well or per image, or a grid in the shape of the plate."""
    try:
        cells = _cells(path)
        key, rows = _from_grid(cells) or _from_list(cells)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"The plate map {path} cannot be read. {error}") from error
    keyed = defaultdict(list)
    for row in rows:
        given = row.pop(key)
        name = well_name(given) if key == "well" else _file_key(PureWindowsPath(given).name)
        if not name:
            raise ValueError(f"The plate map {path} has a row whose {key} is “{given}”. That is not valid.")
        keyed[name].append(row)
    return PlateMap(path.name, key, dict(keyed))


def _cells(path: Path) -> list[list[str]]:
    """Return the rows that are not empty, without the columns that are."""
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError("It is far too large.")
    text = decoded(path.read_bytes())
    if "\0" in text:
        raise ValueError("It is not text. In Excel, save it as CSV.")
    lines = io.StringIO(text, newline=None).readlines()
    stated = lines.pop(0)[4] if lines and lines[0].lower().startswith("sep=") and len(lines[0]) > 4 else ""
    # Excel pads every row to the same width, so the delimiter is in all of them, which a decimal comma is not.
    delimiter = stated or max(_DELIMITERS, key=lambda each: sum(each in line for line in lines))
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
    rows = [row for row in rows if any(row)]
    used = sorted({place for row in rows for place, cell in enumerate(row) if cell})
    if len(used) * len(rows) > _MAX_BYTES:
        raise ValueError("It has far too many cells.")
    return [[row[place] if place < len(row) else "" for place in used] for row in rows]


def _from_grid(cells: list[list[str]]) -> tuple[str, list[Row]] | None:
    """Several grids may follow one another. The text in a grid's corner names its column."""
    rows: dict[str, Row] = {}
    headings: list[str] = []
    numbers: list[str] = []
    for first, *rest in cells:
        is_numbered = any(rest) and all(cell.isdecimal() for cell in rest if cell)
        if is_numbered and not well_name(f"{first}1") and not well_name(first):
            headings, numbers = [*headings, first or "condition"], rest
        elif numbers and well_name(f"{first}1"):
            for number, cell in zip(numbers, rest, strict=True):
                if number and cell:
                    rows.setdefault(first + number, {"well": first + number})[headings[-1]] = cell
        elif any(_key(cell) in ("well", "file", "row") for cell in (first, *rest)):
            return None
    if rows and len(set(headings)) < len(headings):
        raise ValueError("It has several grids. Give each a name of its own, in its top left cell.")
    return ("well", list(rows.values())) if rows else None


def _from_list(cells: list[list[str]]) -> tuple[str, list[Row]]:
    """Any lines above the headings are a title."""
    for place, line in enumerate(cells):
        headings = [_key(cell) or f"column {number}" for number, cell in enumerate(line, 1)]
        if not ({"well", "file"} & set(headings) or {"row", "column"} <= set(headings)):
            continue
        if len(set(headings)) < len(headings):
            raise ValueError(f"It has two columns named {max(headings, key=headings.count)}.")
        used = [number for number in range(len(line)) if any(row[number] for row in cells[place:])]
        rows = [{headings[number]: row[number] for number in used} for row in cells[place + 1 :]]
        for row in rows if "row" in headings and "column" in headings else ():
            letter, number = row.pop("row"), row.pop("column")
            row.setdefault("well", f"r{letter:0>2}c{number:0>2}" if letter.isdecimal() else letter + number)
        return "file" if "file" in headings else "well", rows
    raise ValueError(_FORMS)


def _key(heading: str) -> str:
    """Return our own name for a column that identifies an image, and any other heading as it is."""
    plain = "".join(filter(str.isalnum, heading)).lower().removeprefix("metadata")
    return _KEYS.get(plain, heading)


def _file_key(name: str) -> str:
    return composed(image_name(name)).casefold()


def _is_same(first: str, second: str) -> bool:
    """A spreadsheet drops the leading zeros of a number."""
    return first.lstrip("0").casefold() == second.lstrip("0").casefold()
