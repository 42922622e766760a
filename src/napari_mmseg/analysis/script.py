"""A Python script that grows by a line with each step that led to a result."""

import base64
import textwrap
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_mmseg.core.sparse_labels import SparseLabels


class Code(str):
    """Source text. Any other string is written as a literal, so users' text cannot become code."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Script:
    """A part may be a function, for lines that take time to work out and are seldom asked for."""

    parts: tuple["str | Callable[[], Script]", ...] = ()
    imports: frozenset[str] = frozenset()

    def then(self, part: "str | Callable[[], Script]", *imports: str) -> "Script":
        return Script((*self.parts, part), self.imports | set(imports))

    def then_call(self, function: Callable, *arguments: Any, **keywords: Any) -> "Script":
        """`result = function(result, ...)`"""
        line = f"result = {call(function.__name__, Code('result'), *arguments, **keywords)}"
        return self.then(line, import_of(function))

    def then_states(self, states: str, stopped_at: int | None, *imports: str) -> "Script":
        """The last of an iterator's states, or the one at which the user stopped it, counted from 1."""
        if stopped_at is None:
            return self.then(f"*_, result = {states}", *imports)
        line = f"result = next(islice({states}, {stopped_at - 1}, None))"
        return self.then(line, "from itertools import islice", *imports)

    def text(self) -> str:
        whole = self._resolved()
        imports = sorted(whole.imports, key=lambda line: (line.startswith("from"), line))
        return "\n".join([*imports, "", *map(str, whole.parts), ""])

    def _resolved(self) -> "Script":
        pieces = [Script((part,)) if isinstance(part, str) else part()._resolved() for part in self.parts]
        parts = tuple(part for piece in pieces for part in piece.parts)
        return Script(parts, self.imports.union(*(piece.imports for piece in pieces)))


def call(function: str, *arguments: Any, **keywords: Any) -> Code:
    """Keywords that are None are left out."""
    given = [*map(repr, arguments), *(f"{name}={value!r}" for name, value in keywords.items() if value is not None)]
    return Code(f"{function}({', '.join(given)})")


def import_of(function: Callable) -> str:
    return f"from {function.__module__} import {function.__name__}"


def subscript(index: tuple) -> str:
    """As in `[2, :, 10:20]`, or nothing where that selects everything."""
    if all(part == slice(None) for part in index):
        return ""
    parts = (f"{part.start or ''}:{part.stop or ''}" if isinstance(part, slice) else repr(part) for part in index)
    return f"[{', '.join(parts)}]"


def embedded(name: str, values: np.ndarray) -> Script:
    """Lines that set `name` to a mask, strokes or objects, which compress to little."""
    dtype = np.min_scalar_type(int(values.max(initial=0)))
    packed = base64.b64encode(zlib.compress(values.astype(dtype).tobytes())).decode()
    rows = textwrap.indent("\n".join(repr(packed[start : start + 100]) for start in range(0, len(packed), 100)), "    ")
    line = f"{name} = np.frombuffer(zlib.decompress(base64.b64decode(\n{rows}\n)), np.{dtype}).reshape{values.shape}"
    return Script().then(line, "import base64", "import numpy as np", "import zlib")


def embedded_strokes(name: str, strokes: SparseLabels) -> Script:
    """Lines that set `name` to strokes. The gaps between painted pixels compress better than their indices."""
    gaps, values = embedded("gaps", np.diff(strokes.pixels, prepend=0)), embedded("values", strokes.values)
    line = f"{name} = SparseLabels({strokes.shape}, gaps.cumsum(), values)"
    return Script(gaps.parts + values.parts, gaps.imports).then(line, "from napari_mmseg import SparseLabels")
