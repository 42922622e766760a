"""Objects under the name and colour that they are exported with."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

OBJECT_COLOUR = "#ffd400"


@dataclass(frozen=True, eq=False)
class Group:
    """The objects of a label image that have a row in `table`, or all of them if there is no table."""

    name: str
    colour: str
    objects: Any
    table: Mapping[str, Any] | None = None
    frames_along: str = "T"  # A volume that was taken slice by slice has its frames along Z.

    @cached_property
    def _rows(self) -> dict[int | None, dict[int, int]]:
        table, rows = self.table or {}, dict[int | None, dict[int, int]]()
        frames = np.asarray(table["frame"]).tolist() if "frame" in table else [None] * len(table["object"])
        for row, (frame, number) in enumerate(zip(frames, np.asarray(table["object"]).tolist(), strict=True)):
            rows.setdefault(frame, {})[number] = row
        return rows

    def rows_in(self, plane: "Plane") -> dict[int, int] | None:
        """Return the row of each of the group's objects that may be in a plane, by the object's number."""
        frame = plane.t if self.frames_along == "T" else plane.z
        return None if self.table is None else self._rows.get(frame if "frame" in self.table else None, {})

    def own(self, labels: np.ndarray, plane: "Plane") -> np.ndarray:
        """Return a part of one plane of the label image, with only the group's objects."""
        rows = self.rows_in(plane)
        return labels if rows is None else labels * np.isin(labels, list(rows))


@dataclass(frozen=True)
class Plane:
    """One plane of Y and X in an array whose axes have these letters. It may be lazy, so it is read by regions."""

    axes: str
    z: int = 0
    t: int = 0

    @classmethod
    def all_of(cls, axes: str, shape: tuple[int, ...]) -> Iterator["Plane"]:
        sizes = dict(zip(axes, shape, strict=True))
        return (cls(axes, z, t) for t in range(sizes.get("T", 1)) for z in range(sizes.get("Z", 1)))

    def shape_in(self, array: Any) -> tuple[int, int]:
        return array.shape[self.axes.index("Y")], array.shape[self.axes.index("X")]

    def read(self, array: Any, rows: slice, columns: slice) -> np.ndarray:
        parts: dict[str, Any] = {"Y": rows, "X": columns, "Z": self.z, "T": self.t}
        values = np.asarray(array[tuple(parts.get(letter, 0) for letter in self.axes)])
        return values if self.axes.index("Y") < self.axes.index("X") else values.T
