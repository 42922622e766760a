"""Tables that open right in a spreadsheet."""

import csv
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from os import PathLike
from typing import Any

import numpy as np

from napari_mmseg.files.atomic import atomic_path

_FORMULA_STARTS = ("=", "+", "-", "@")
_ROWS_AT_ONCE = 4096


def write_csv(path: str | PathLike[str], columns: Mapping[str, Sequence[Any] | np.ndarray]) -> None:
    """Write columns of equal length, atomically. None and NaN become empty cells.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    texts = (column for column in columns.values() if not _holds_numbers(column))
    plain = all(as_cell(value).isascii() for value in chain(columns, *texts))
    # Excel garbles "µm" unless the file starts with a byte order mark.
    encoding = "ascii" if plain else "utf-8-sig"
    with atomic_path(path) as temporary, temporary.open("w", encoding=encoding, errors="replace", newline="") as file:
        csv.writer(file).writerows(map(as_cell, row) for row in chain([columns], _rows(columns.values())))


def as_cell(value: Any) -> str:
    if isinstance(value, str):
        runs = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))
        return "'" + value if runs else value
    return "" if value is None or value != value else str(value)


def _holds_numbers(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "biuf"


def _rows(columns: Collection[Any]) -> Iterator[tuple]:
    """Yield the rows with only a few in memory at a time, since a column may be a long array on disk."""
    for start in range(0, max(map(len, columns), default=0), _ROWS_AT_ONCE):
        parts = [column[start : start + _ROWS_AT_ONCE] for column in columns]
        yield from zip(*(part.tolist() if _holds_numbers(part) else part for part in parts), strict=True)
