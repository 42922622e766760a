"""Tables that open right in a spreadsheet."""

import csv
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from napari_mmseg.files.atomic import atomic_path

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: str | PathLike[str], columns: Mapping[str, Sequence[Any]]) -> None:
    """Write columns of equal length, atomically. None and NaN become empty cells.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    rows = [[as_cell(value) for value in row] for row in (columns, *zip(*columns.values(), strict=True))]
    plain = all(cell.isascii() for row in rows for cell in row)
    # Excel garbles "µm" unless the file starts with a byte order mark.
    encoding = "ascii" if plain else "utf-8-sig"
    with atomic_path(path) as temporary, temporary.open("w", encoding=encoding, errors="replace", newline="") as file:
        csv.writer(file).writerows(rows)


def as_cell(value: Any) -> str:
    if isinstance(value, str):
        runs = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))
        return "'" + value if runs else value
    return "" if value is None or value != value else str(value)
