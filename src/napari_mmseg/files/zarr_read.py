"""OME-Zarr in, versions 0.1 to 0.6, and plain Zarr arrays."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_mmseg.files.calibration import Calibration, in_one_unit, unit_symbol
from napari_mmseg.files.stored import UNKNOWN, Refusal, Stored, decoding, lazy_array, pick_series

_LETTERS = {name: name[0].upper() for name in ("t", "time", "z", "c", "channel", "y", "x")} | {"band": "C"}
# An array may leave this many pixels blank. Of the rest, it must store one chunk in so many.
_BLANK_PIXELS, _SPARSEST = 2**30, 1000


@dataclass(frozen=True)
class ZarrLayout:
    """What labels need in order to line up with an OME-Zarr image at every level."""

    zarr_format: int
    axes: str
    shapes: tuple[tuple[int, ...], ...]
    multiscale: dict[str, Any]  # the image's entry in `multiscales`


def read_stored(path: Path, series: int | None, keep_indices: bool = False) -> Stored:
    images = list(_images(zarr.open(path.resolve(), mode="r")))
    image = images[pick_series(len(images), series)]
    if isinstance(image, zarr.Array):
        names = getattr(image.metadata, "dimension_names", None) or image.attrs.get("_ARRAY_DIMENSIONS")
        axes = "".join(map(_letter, names)) if isinstance(names, list | tuple) else UNKNOWN * image.ndim
        no_data = image.attrs.get("_FillValue", image.attrs.get("nodata"))
        no_data = no_data if isinstance(no_data, int | float) else None
        return Stored(_lazy(image, axes, path), axes, Calibration(""), no_data=no_data)
    metadata = _ome_metadata(image)
    multiscale = _before_0_6(metadata["multiscales"][0])
    arrays: list[Any] = [image[dataset["path"]] for dataset in multiscale["datasets"]]
    described = [axis if isinstance(axis, dict) else {"name": axis} for axis in multiscale.get("axes", "tczyx")]
    axes = "".join(_letter(axis.get("type")).replace(UNKNOWN, _letter(axis["name"])) for axis in described)
    layout = ZarrLayout(image.metadata.zarr_format, axes, tuple(array.shape for array in arrays), multiscale)
    return Stored(
        data=_lazy(arrays[0], axes, path),
        axes=axes,
        calibration=_calibration(layout, [axis.get("unit") for axis in described]),
        channel_names=tuple(str(channel.get("label", "")) for channel in metadata.get("omero", {}).get("channels", ())),
        levels=tuple(lazy_array(array, axes, array.chunks) for array in arrays[1:]),
    )


def _images(node: Any) -> Iterator[Any]:
    """The images of a store, which may be a plate or a converted file with several series."""
    if isinstance(node, zarr.Array) or "multiscales" in _ome_metadata(node):
        yield node
    else:
        for _, member in sorted(node.members(), key=lambda named: (len(named[0]), named[0])):
            yield from _images(member)


def _ome_metadata(group: Any) -> dict[str, Any]:
    return dict(group.attrs.get("ome", group.attrs))


def _before_0_6(multiscale: dict[str, Any]) -> dict[str, Any]:
    """From version 0.6 on, the axes are those of the coordinate system that the levels are mapped to."""
    if "coordinateSystems" not in multiscale:
        return multiscale
    transforms = [dataset["coordinateTransformations"][0] for dataset in multiscale["datasets"]]
    output = transforms[0]["output"]
    name = output if isinstance(output, str) else output["name"]
    datasets = []
    for dataset, transform in zip(multiscale["datasets"], transforms, strict=True):
        steps = [step for step in transform.get("transformations", [transform]) if step["type"] != "identity"]
        plain = [{"type": step["type"], step["type"]: step[step["type"]]} for step in steps]
        datasets.append({"path": dataset["path"], "coordinateTransformations": plain})
    (axes,) = (system["axes"] for system in multiscale["coordinateSystems"] if system["name"] == name)
    return {"axes": axes, "datasets": datasets}


def _letter(name: object) -> str:
    return _LETTERS.get(str(name).lower(), UNKNOWN)


def _lazy(array: Any, axes: str, path: Path) -> Any:
    folder = path.resolve() / array.path
    lazy = lazy_array(_ZarrArray(array, folder), axes, array.chunks)
    # Chunks that are absent read as zeros, so a bare header could ask for days of work.
    files = (file for file in folder.rglob("[!.]*") if file.is_file() and file.name != "zarr.json")
    n_pixels, per_file = math.prod(array.shape), math.prod(array.shards or array.chunks)
    fewest = max(1, (n_pixels - _BLANK_PIXELS) // (per_file * _SPARSEST))
    if len(list(islice(files, fewest))) < fewest:
        raise Refusal(
            f"The Zarr array has the shape {array.shape} in its header, but holds no data for nearly all of it."
        )
    return lazy


class _ZarrArray:
    """Zarr reads a folder that is not there, as on a worker without the drive, as an image of zeros."""

    def __init__(self, array: Any, folder: Path) -> None:
        self.array, self.folder = array, folder
        self.shape, self.ndim, self.dtype = array.shape, array.ndim, array.dtype.newbyteorder("=")

    @decoding()
    def __getitem__(self, region: Any) -> np.ndarray:
        values = np.asarray(self.array[region], self.dtype)
        if not self.folder.is_dir():
            raise Refusal(f"The image {self.folder} is gone, or a worker cannot see it.")
        return values


def _calibration(layout: ZarrLayout, units: list[str | None]) -> Calibration:
    scale, shift = np.ones(len(units)), np.zeros(len(units))
    owners = (layout.multiscale["datasets"][0], layout.multiscale)
    transforms = [transform for owner in owners for transform in owner.get("coordinateTransformations") or ()]
    if not transforms:
        return Calibration("")
    for transform in transforms:
        scale = scale * transform.get("scale", 1)
        shift = shift * transform.get("scale", 1) + transform.get("translation", 0)
    position = {letter: axis for axis, letter in enumerate(layout.axes) if letter in "TZYX"}
    steps, unit = in_one_unit({key: (scale[axis], units[axis]) for key, axis in position.items() if key != "T"})
    origin = {key: float(shift[position[key]] / scale[position[key]] * step) for key, step in steps.items()}
    time_unit = unit_symbol(units[position["T"]]) if "T" in position else None
    if time_unit:
        steps["T"] = float(scale[position["T"]])
    return Calibration("", steps, unit, time_unit, origin, zarr_layout=layout)
