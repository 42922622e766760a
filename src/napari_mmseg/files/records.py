"""Frozen dataclasses as plain JSON values, and back, checked against their annotations.

An array is annotated with the names of its axes, as in `Annotated[np.ndarray, "J F"]`, followed by `int` if it holds
whole numbers. Axes with one name have one length throughout a record, and "D..." is any number of axes D.
A field is stored under its own name, unless its metadata gives another as "stored_as". A field marked "optional" is
left out while it has its default, so that records which do not use it keep the digests that batches have stored.
"""

import json
from collections import Counter
from collections.abc import Collection
from dataclasses import MISSING, Field, fields, is_dataclass
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from napari_mmseg.files.text import decoded


def to_plain(value: Any) -> Any:
    if is_dataclass(value):
        items = ((field, getattr(value, field.name)) for field in fields(value))
        return {_key(field): to_plain(item) for field, item in items if not _is_left_out(field, item)}
    if isinstance(value, tuple):
        return [to_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def from_plain(kind: Any, stored: Any, lengths: dict[str, int], name: str = "") -> Any:
    """A value of this type. `lengths` has the axes that are known, and gains those that are met."""
    if get_origin(kind) in (Union, UnionType):
        (kind,) = set(get_args(kind)) - {NoneType}
        return None if stored is None else from_plain(kind, stored, lengths, name)
    if get_origin(kind) is tuple:
        return tuple(from_plain(get_args(kind)[0], item, lengths, name) for item in stored)
    if get_origin(kind) is Annotated and get_args(kind)[0] is np.ndarray:
        return _array(stored, lengths, name, *get_args(kind)[1:])
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind, include_extras=True)
        # A field with a default is left out of the files that are older than it.
        present = [field for field in fields(kind) if field.default is MISSING or _key(field) in stored]
        keys = {field.name: _key(field) for field in present}
        return kind(**{name: from_plain(hints[name], stored[key], lengths, key) for name, key in keys.items()})
    try:
        return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False)).validate_python(stored)
    except ValidationError:
        raise ValueError(f"its {name} is not valid") from None


def parse_json(text: bytes) -> Any:
    """Return the values of a file that may have been edited by hand. An error names the line or the key."""
    try:
        return json.loads(decoded(text), object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON at line {error.lineno}, column {error.colno}") from None
    except RecursionError:
        raise ValueError("it is not valid JSON") from None


def check_keys(stored: dict[str, Any], known: Collection[str], place: str = "") -> None:
    """Refuse a key that would otherwise be ignored. `place` holds the keys that lead to `stored`, as in "objects."."""
    for key in stored:
        if key not in known:
            hint = "".join(f", where “{near}” may be meant" for near in get_close_matches(key, known, 1))
            raise ValueError(f"it has the unknown key “{place}{key}”{hint}")


def check_keys_like(stored: Any, written: Any, place: str = "") -> None:
    """Refuse a key at any depth that is not there when what was read is written again."""
    if isinstance(stored, dict) and isinstance(written, dict):
        check_keys(stored, written, place)
        for key, value in stored.items():
            check_keys_like(value, written[key], f"{place}{key}.")
    elif isinstance(stored, list) and isinstance(written, list) and stored and isinstance(stored[0], dict):
        for number, pair in enumerate(zip(stored, written, strict=False)):
            check_keys_like(*pair, f"{place}{number}.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        raise ValueError(f"it has the key “{Counter(key for key, _ in pairs).most_common(1)[0][0]}” twice")
    return values


def _key(field: Field) -> str:
    return field.metadata.get("stored_as", field.name)


def _is_left_out(field: Field, value: Any) -> bool:
    return "optional" in field.metadata and value == field.default


def _array(stored: Any, lengths: dict[str, int], name: str, axes: str, dtype: type = float) -> np.ndarray:
    array = np.array(stored, float)
    names = [axes.removesuffix("...")] * max(array.ndim, 1) if axes.endswith("...") else axes.split()
    if array.size == 0:  # JSON cannot say how many axes follow an empty one
        array = array.reshape(*array.shape, *[0] * (len(names) - array.ndim))
    fits = array.ndim == len(names) and all(
        size == (int(axis) if axis.isdigit() else lengths.setdefault(axis, size))
        for axis, size in zip(names, array.shape, strict=True)
    )
    if not fits or not np.isfinite(array).all() or (dtype is int and (np.abs(array) > 2**53).any() | (array % 1).any()):
        raise ValueError(f"its {name} are not valid")
    return array.astype(dtype)
