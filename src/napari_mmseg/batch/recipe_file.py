"""A saved recipe: one versioned JSON file, with its models and its drawn mask inside."""

import base64
import json
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from os import PathLike
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from napari_mmseg.batch.corrections import Correction
from napari_mmseg.batch.recipe import Export, Recipe
from napari_mmseg.batch.selection import Channels, MaskShape, MaskStep, Objects
from napari_mmseg.core.limits import memory_limit
from napari_mmseg.core.settings import Settings
from napari_mmseg.exports.picture import Display
from napari_mmseg.files.atomic import atomic_path
from napari_mmseg.files.models import model_from_plain, plain_model
from napari_mmseg.files.records import check_keys, parse_json, to_plain

VERSION = 1
MAX_BYTES = 1 << 28
_DAMAGE = (KeyError, ValueError, TypeError, AttributeError, IndexError, OverflowError, zlib.error)
_UNKNOWN_KEY = ("unexpected_keyword_argument", "extra_forbidden")  # pydantic's errors for a dataclass and a model
_FIELDS: dict[str, Any] = {
    "axes": str | None,
    "series": int | None,
    "spacing": tuple[float, ...] | None,
    "unit": str | None,
    "slices": int | None,
    "channels": Channels,
    "objects": Objects | None,
    "thickness": bool,
}


def save_recipe(recipe: Recipe, path: str | PathLike[str]) -> None:
    """To exactly this path, atomically."""
    text = as_document("recipe", VERSION, plain_recipe(recipe))
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def load_recipe(path: str | PathLike[str]) -> Recipe:
    if Path(path).stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is not a recipe: it is far too large.")
    with from_document(Path(path).read_bytes(), "recipe", VERSION, path) as stored:
        return recipe_from_plain(stored)


def plain_recipe(recipe: Recipe) -> dict[str, Any]:
    return {name: to_plain(getattr(recipe, name)) for name in _FIELDS} | {
        "settings": recipe.settings.overrides() | {"preset": recipe.settings.preset, "threads": None},
        "objects": recipe.objects and _plain_objects(recipe.objects),
        "size_unit": recipe.size_unit,
        "pattern": recipe.pattern,
        # Only the name is kept, so that the next plate never gets the conditions of this one.
        "plate_map": recipe.plate_map and Path(recipe.plate_map).name,
        "exports": list(recipe.exports),
        "display": to_plain(recipe.display),
        "drawn": _packed(recipe.drawn),
        "within": [
            to_plain(step) | {"model": plain_model(step.model), "of": _plain_objects(step.of)} for step in recipe.within
        ],
        "model": recipe.fitted and plain_model(recipe.fitted),
        "corrections": [
            {"image": each.image, "labels": _packed(each.labels), "objects": _packed(each.objects)}
            for each in recipe.corrections
        ],
    }


def recipe_from_plain(stored: dict[str, Any]) -> Recipe:
    check_keys(stored, {"format", "version", *_keys_of(Recipe), *_FIELDS})
    for name, kind in (("within", MaskStep), ("corrections", Correction)):
        for number, each in enumerate(stored[name]):
            check_keys(each, _keys_of(kind), f"{name}.{number}.")
    steps = tuple(
        MaskStep(
            model_from_plain(step["model"], "in a mask step"),
            checked(Objects, step["of"], "of"),
            checked(MaskShape, step["shape"], "shape"),
            checked(Channels, step["channels"], "channels"),
        )
        for step in stored["within"]
    )
    return Recipe(
        Settings(**stored["settings"]),
        drawn=None if (drawn := _unpacked(stored["drawn"])) is None else drawn != 0,
        corrections=tuple(
            Correction(checked(str, each["image"]), _unpacked(each["labels"]), _unpacked(each["objects"]))
            for each in stored["corrections"]
        ),
        within=steps,
        size_unit=checked(str | None, stored.get("size_unit"), "size_unit"),
        pattern=checked(str | None, stored.get("pattern"), "pattern"),
        exports=checked(tuple[Export, ...], stored.get("exports", ()), "exports"),
        display=checked(tuple[Display, ...], stored.get("display", ()), "display"),
        plate_map=PureWindowsPath(checked(str | None, stored.get("plate_map"), "plate_map") or "").name or None,
        model=None if stored["model"] is None else model_from_plain(stored["model"], "in it"),
        **{name: checked(kind, stored[name], name) for name, kind in _FIELDS.items()},
    )


def checked(kind: Any, value: Any, name: str = "") -> Any:
    """Return the value as this type, with no unknown key at any depth. `name` is its own key, for the message."""
    try:
        return TypeAdapter(kind).validate_python(value, extra="forbid")
    except ValidationError as error:
        # A misspelt key explains why the right one is missing, so it is reported first.
        problem = min(_of_own_kind(error.errors()), key=lambda each: each["type"] not in _UNKNOWN_KEY)
    keys = [name] if name else []
    for key in problem["loc"]:  # pydantic puts the names of a union's types among the keys.
        if (isinstance(value, dict) and key in value) or (isinstance(value, list) and key in range(len(value))):
            keys.append(str(key))
            value = value[key]  # type: ignore[index]
    place = ".".join(keys)
    if problem["type"] in _UNKNOWN_KEY:
        raise ValueError(f"it has the unknown key “{place}”")
    if problem["type"] == "missing":
        raise ValueError(f"it lacks “{'.'.join([*keys, str(problem['loc'][-1])])}”")
    if problem["type"] == "value_error":
        raise ValueError(f"“{place}” is not valid. {problem['ctx']['error']}")
    raise ValueError(f"the value {str(value)[:40]}{f' of “{place}”' * bool(place)} is not valid")


def _of_own_kind(problems: list[Any]) -> list[Any]:
    """Leave out why an assay's step is none of the other kinds of step, all of which pydantic tries."""
    kinds = [each for each in problems if each["type"] == "literal_error" and each["loc"][-1:] == ("kind",)]
    others = [each["loc"][:-1] for each in kinds]
    return [each for each in problems if all(each["loc"][: len(other)] != other for other in others)] or kinds


def _keys_of(kind: Any) -> list[str]:
    return [each.name for each in fields(kind)]


def _plain_objects(objects: Objects) -> dict[str, Any]:
    """Leave out newer fields that are unused, since a batch compares these values with those in its earlier records."""
    unused = [name for name in ("sam_size", "assay", "track", "max_step") if not getattr(objects, name)]
    return {name: value for name, value in to_plain(objects).items() if name not in unused}


def _packed(labels: np.ndarray | None) -> dict[str, Any] | None:
    """A mask or labels, which compress to little."""
    if labels is None:
        return None
    values = labels.astype(f"<u{np.min_scalar_type(int(labels.max())).itemsize}")
    text = base64.b64encode(zlib.compress(values.tobytes())).decode()
    return {"shape": list(labels.shape), "bytes": values.itemsize, "values": text}


def _unpacked(stored: dict[str, Any] | None) -> np.ndarray | None:
    if stored is None:
        return None
    check_keys(stored, ("shape", "bytes", "values"))
    shape, dtype = checked(tuple[int, ...], stored["shape"]), np.dtype(f"<u{int(stored['bytes'])}")
    size = math.prod(shape) * dtype.itemsize
    if not 0 < size <= memory_limit():
        raise ValueError(f"an array of shape {shape} is empty or does not fit in memory")
    values = zlib.decompressobj().decompress(base64.b64decode(stored["values"]), size)
    return np.frombuffer(values, dtype).reshape(shape).copy()


def as_document(kind: str, version: int, content: dict[str, Any]) -> str:
    head = {"format": f"napari-mmseg {kind}", "version": version}
    return json.dumps(head | content, allow_nan=False, indent=1) + "\n"


@contextmanager
def from_document(text: bytes, kind: str, version: int, path: str | PathLike[str]) -> Iterator[dict[str, Any]]:
    """Yield the JSON values of a file up to this version. What goes wrong while they are read counts as damage."""
    try:
        stored = parse_json(text)
    except ValueError as error:
        raise ValueError(f"{path} is not a {kind}, or it is damaged: {error}.") from None
    if not isinstance(stored, dict) or stored.get("format") != f"napari-mmseg {kind}":
        raise ValueError(f"{path} is not a napari-mmseg {kind}.")
    if isinstance(stored.get("version"), int) and stored["version"] > version:
        raise ValueError(f"{path} is from a newer napari-mmseg. Upgrade to open it.")
    try:
        if stored["version"] not in range(1, version + 1):
            raise ValueError(f"the value {stored['version']!r:.40} of “version” is not valid")
        yield stored
    except _DAMAGE as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"The {kind} {path} is damaged: {problem}.") from None
