"""The viewer's layers in a project. An image that is as its file has it is kept as a path, and the rest whole."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer, Shapes
from napari.utils.colormaps import AVAILABLE_COLORMAPS

from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.batch.recipe_file import checked, plain_recipe, recipe_from_plain
from napari_mmseg.core.limits import memory_limit
from napari_mmseg.gui.geometry import Placement, full_data
from napari_mmseg.gui.mask_steps import made_of
from napari_mmseg.gui.project.archive import Arrays
from napari_mmseg.gui.provenance import same_values
from napari_mmseg.gui.reader import ORIGIN, LayerData, Origin, read_layers
from napari_mmseg.gui.samples import sample_layers
from napari_mmseg.samples import SAMPLES

_KINDS: dict[str, type[Layer]] = {"image": Image, "labels": Labels, "shapes": Shapes}
_Numbers = list[float]
_STYLE: dict[str, Any] = {
    "name": str,
    "visible": bool,
    "opacity": float,
    "blending": str,
    "scale": _Numbers,
    "translate": _Numbers,
    "rotate": list[_Numbers],
    "shear": list[_Numbers],
    "affine": list[_Numbers],
    "units": list[str],
    "axis_labels": list[str],
    "rgb": bool,
    "contrast_limits": _Numbers,
    "gamma": float,
    "colormap": str,
    "shape_type": list[str],
}
Reader = Callable[[str, str | None, int | None], list[LayerData]]


class ImageLost(OSError):
    """Not a `ValueError`, which would be taken for damage to the project."""


@dataclass(frozen=True, eq=False)
class Loaded:
    kind: type[Layer]
    data: Any
    style: dict[str, Any]
    has_changed: bool  # its file has, since the project was saved
    made: tuple[Recipe, int | None] | None  # for a mask: its steps, and the place of its image


def is_kept(layer: Layer) -> bool:
    return isinstance(layer, tuple(_KINDS.values()))


def plain_layers(layers: list[Layer], folder: Path, arrays: Arrays) -> list[dict[str, Any]]:
    read, places = cache(read_layers), {str(layer.unique_id): place for place, layer in enumerate(layers)}
    plain = []
    for layer in layers:
        made = made_of(layer)
        plain.append(
            {
                "kind": next(name for name, kind in _KINDS.items() if isinstance(layer, kind)),
                "style": _style(layer),
                "made": made and {"masking": plain_recipe(made.masking), "image": places.get(made.image)},
            }
            | _content(layer, folder, arrays, read)
        )
    return plain


def load_layers(plain: list[dict[str, Any]], folder: Path, arrays: Arrays) -> list[Loaded]:
    """On any thread."""
    read, loaded = cache(read_layers), []
    for each in plain:
        style = {name: checked(_STYLE[name], value) for name, value in each["style"].items()}
        if not all(unit.isidentifier() for unit in style["units"]):
            raise ValueError("a unit is not valid")
        if style.get("colormap") not in AVAILABLE_COLORMAPS:
            style.pop("colormap", None)
        has_changed = False
        if "sample" in each:
            data, own, _ = sample_layers(each["sample"])[0]
        elif "file" in each:
            data, own, _ = _from_file(each["file"], folder, read)
            has_changed = _digest(data) != each["file"]["digest"]
        else:
            data, own = (
                [np.array(shape, float) for shape in each["shapes"]] if "shapes" in each else arrays[each["array"]],
                {},
            )
        style |= {name: own[name] for name in ("metadata", "multiscale") if name in own}
        style |= {"ndim": len(style["scale"])} if "shapes" in each else {}
        made = each["made"] and (recipe_from_plain(each["made"]["masking"]), checked(int | None, each["made"]["image"]))
        loaded.append(Loaded(_KINDS[each["kind"]], data, style, has_changed, made))
    return loaded


def _style(layer: Layer) -> dict[str, Any]:
    transform = Placement.over(layer, [0] * layer.ndim, None).transform
    style = {name: np.asarray(value).tolist() for name, value in transform.items() if name != "units"}
    style |= {"units": [str(unit) if str(unit).isidentifier() else "pixel" for unit in layer.units]}
    style |= {name: getattr(layer, name) for name in ("name", "visible", "opacity", "blending")}
    if isinstance(layer, Image):
        style |= {"rgb": bool(layer.rgb), "gamma": float(layer.gamma), "colormap": layer.colormap.name}
        limits = [float(limit) for limit in layer.contrast_limits]
        style |= {"contrast_limits": limits} if np.isfinite(limits).all() else {}
    return style | ({"shape_type": list(layer.shape_type)} if isinstance(layer, Shapes) and layer.data else {})


def _content(layer: Layer, folder: Path, arrays: Arrays, read: Reader) -> dict[str, Any]:
    if isinstance(layer, Shapes):
        return {"shapes": [np.asarray(shape).tolist() for shape in layer.data]}
    origin, data = layer.metadata.get(ORIGIN), full_data(layer)
    if isinstance(origin, str) and origin in SAMPLES and same_values(sample_layers(origin)[0][0], data):
        return {"sample": origin}
    if isinstance(origin, Origin):
        with suppress(ValueError, OSError):
            for place, (values, style, _) in enumerate(read(origin.path, *origin.options.values())):
                finest = values[0] if isinstance(values, list) else values
                if style.get("metadata", {}).get(ORIGIN, origin).index == origin.index and same_values(finest, data):
                    paths = [origin.path]
                    with suppress(ValueError):  # on Windows there is no relative path to another drive
                        paths.insert(0, Path(os.path.relpath(origin.path, folder.absolute())).as_posix())
                    return {"file": {"paths": paths, "layer": place, "digest": _digest(values)} | origin.options}
    if data.nbytes > memory_limit() / 4:
        raise ValueError(
            f"“{layer.name}” is too large to keep in a project. Open it with the reader mmseg, or close it."
        )
    return {"array": arrays.keep(data)}


def _from_file(file: dict[str, Any], folder: Path, read: Reader) -> LayerData:
    """Beside the project as it was, or else where it was."""
    paths = [os.path.normpath(folder.absolute() / path) for path in checked(list[str], file["paths"])]
    axes, series, place = checked(str | None, file["axes"]), checked(int | None, file["series"]), int(file["layer"])
    if (path := next((path for path in paths if Path(path).exists()), None)) is None:
        raise ImageLost(f"The project needs the image {paths[0]}. Put it there, and open the project again.")
    try:
        return read(path, axes, series)[place]
    except (ValueError, IndexError) as error:
        raise ImageLost(f"The project's image {path} cannot be read as it was: {error}") from error


def _digest(data: Any) -> str:
    """Of a lazy array, only the shape."""
    data = data[0] if isinstance(data, list) else data
    digest = hashlib.sha256(repr(tuple(map(int, data.shape))).encode())
    if isinstance(data, np.ndarray):
        digest.update(np.ascontiguousarray(data).tobytes())
    return digest.hexdigest()
