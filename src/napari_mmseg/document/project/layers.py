"""Layers in a project. An image that is as its file has it is kept as a path, and any other layer is kept whole."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.batch.recipe_file import checked, plain_recipe, recipe_from_plain
from napari_mmseg.core.limits import memory_limit
from napari_mmseg.document.geometry import Transform
from napari_mmseg.document.layers import Layer, LayerData, LayerKind, Made, Origin
from napari_mmseg.document.opening import read_layers, sample_layers
from napari_mmseg.document.project.archive import Arrays
from napari_mmseg.document.provenance import same_values
from napari_mmseg.samples import SAMPLES

# These become arguments of napari's layers, so a file may give no others.
_Numbers = list[float]
_TRANSFORM: dict[str, Any] = {
    **dict.fromkeys(("scale", "translate"), _Numbers),
    **dict.fromkeys(("rotate", "shear", "affine"), list[_Numbers]),
    **dict.fromkeys(("units", "axis_labels"), list[str]),
}
_STYLE: dict[str, Any] = {
    "height": int,  # the place in the viewer's list, from the bottom
    "visible": bool,
    "opacity": float,
    "blending": str,
    "contrast_limits": _Numbers,
    "gamma": float,
    "colormap": str,
}
_ITEMS: dict[str, Any] = {
    **dict.fromkeys(("shape_type", "symbol"), list[str]),
    **dict.fromkeys(("size", "edge_width"), _Numbers),
    **dict.fromkeys(("face_color", "edge_color", "border_color"), list[_Numbers]),
    "features": dict[str, list[bool | int | float | str | None]],
}
Reader = Callable[..., list[LayerData]]


class ImageLost(OSError):
    """Not a `ValueError`, which would be taken for damage to the project."""


class LayerPlaces:
    """Numbers the layers that a project needs: the open ones, and then any earlier ones that results were made from."""

    def __init__(self, open_layers: list[Layer]) -> None:
        self.layers, self.n_open = open_layers, len(open_layers)

    def place(self, layer: Layer) -> int:
        for place, known in enumerate(self.layers):
            if known.id == layer.id and known.data is layer.data:
                return place
        self.layers.append(layer)
        return len(self.layers) - 1


def plain_layers(places: LayerPlaces, folder: Path, arrays: Arrays) -> list[dict[str, Any]]:
    read = cache(read_layers)
    return [
        {
            "id": layer.id,
            "is open": place < places.n_open,
            "kind": layer.kind,
            "name": layer.name,
            "rgb": layer.rgb,
            "group": layer.group,
            "transform": plain_transform(layer.transform),
            "style": dict(layer.style),
            "items": dict(layer.items),
            "made": layer.made and {"masking": plain_recipe(layer.made.masking), "image": layer.made.image},
        }
        | _content(layer, folder, arrays, read)
        for place, layer in enumerate(places.layers)
    ]


def layers_from(plain: list[dict[str, Any]], folder: Path, arrays: Arrays) -> list[Layer]:
    read, layers = cache(read_layers), []
    for each in plain:
        data, origin = _content_from(each, folder, arrays, read)
        made = each["made"] and Made(recipe_from_plain(each["made"]["masking"]), checked(str, each["made"]["image"]))
        layer = Layer(
            checked(LayerKind, each["kind"]), checked(str, each["name"]), data, transform_from(each["transform"])
        )
        layer = replace(
            layer,
            rgb=checked(bool, each["rgb"]),
            items=_checked_values(_ITEMS, each["items"]),
            style=_checked_values(_STYLE, each["style"]),
            origin=origin,
            group=checked(str | None, each["group"]),
            made=made,
            id=checked(str, each["id"]),
        )
        if layer.has_pixels and layer.pixels.ndim - layer.rgb != layer.ndim:
            raise ImageLost(f"The image {layer.name} no longer has the {layer.ndim} axes that the project needs.")
        layers.append(layer)
    return layers


def plain_transform(transform: Transform) -> dict[str, Any]:
    return transform.keywords() | {"units": [unit if unit.isidentifier() else "pixel" for unit in transform.units]}


def transform_from(plain: dict[str, Any]) -> Transform:
    values = _checked_values(_TRANSFORM, plain)
    if not all(unit.isidentifier() for unit in values["units"]):  # napari would evaluate anything longer.
        raise ValueError("a unit is not valid")
    return Transform.of(len(values["scale"]), **values)


def _checked_values(kinds: dict[str, Any], plain: dict[str, Any]) -> dict[str, Any]:
    return {name: checked(kinds[name], value) for name, value in plain.items()}


def _content(layer: Layer, folder: Path, arrays: Arrays, read: Reader) -> dict[str, Any]:
    if layer.kind == "shapes":
        return {"shapes": [np.asarray(shape).tolist() for shape in layer.data]}
    origin, data = layer.origin, layer.pixels
    if origin in SAMPLES and same_values(sample_layers(str(origin))[0][0], data):
        return {"sample": origin}
    if isinstance(origin, Origin):
        with suppress(ValueError, OSError):
            for place, found in enumerate(Layer.of(*each) for each in read(origin.path, *origin.options.values())):
                is_same_part = isinstance(found.origin, Origin) and found.origin.index == origin.index
                if is_same_part and same_values(found.pixels, data):
                    return {"file": {"paths": _paths(origin.path, folder), "layer": place} | origin.options}
    if data.nbytes > memory_limit() / 4:
        raise ValueError(
            f"“{layer.name}” is too large to keep in a project. Open it with the reader mmseg, or close it."
        )
    return {"array": arrays.keep(data)}


def _paths(path: str, folder: Path) -> list[str]:
    with suppress(ValueError):  # On Windows there is no relative path to another drive.
        return [Path(os.path.relpath(path, folder.absolute())).as_posix(), path]
    return [path]


def _content_from(plain: dict[str, Any], folder: Path, arrays: Arrays, read: Reader) -> tuple[Any, Origin | str | None]:
    if "shapes" in plain:
        return [np.array(shape, float) for shape in plain["shapes"]], None
    if "array" in plain:
        return arrays[plain["array"]], None
    layer = Layer.of(
        *(sample_layers(plain["sample"])[0] if "sample" in plain else _from_file(plain["file"], folder, read))
    )
    return layer.data, layer.origin


def _from_file(file: dict[str, Any], folder: Path, read: Reader) -> LayerData:
    """Beside the project as it was, or else where it was."""
    paths = [os.path.normpath(folder.absolute() / path) for path in checked(list[str], file["paths"])]
    axes, series, place = checked(str | None, file["axes"]), checked(int | None, file["series"]), int(file["layer"])
    if (path := next((path for path in paths if Path(path).exists()), None)) is None:
        raise ImageLost(f"The project needs the image {paths[0]}. Put it there, and open the project again.")
    try:
        return read(path, axes, series, checked(str | None, file.get("pattern")))[place]
    except (ValueError, IndexError) as error:
        raise ImageLost(f"The project's image {path} cannot be read as it was: {error}") from error
