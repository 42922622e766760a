"""OME-Zarr in, versions 0.1 to 0.6, and plain Zarr arrays."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_mmseg.files.axes import letter_of
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.stored import (
    UNKNOWN,
    Refusal,
    Stored,
    decoding,
    fewest_chunks,
    lazy_array,
    pick_series,
    rescaled,
)
from napari_mmseg.files.zarr_layout import ZarrLayout, scales_of


def read_stored(path: Path, series: int | None) -> Stored:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of files that are no part of the store
        images = list(_images(zarr.open(path.resolve(), mode="r")))
    image = images[pick_series(len(images), series, [image.path for image in images])]
    return _plain(image, path) if isinstance(image, zarr.Array) else _multiscale(image, path)


def _plain(array: Any, path: Path) -> Stored:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    axes = "".join(map(letter_of, names)) if isinstance(names, list | tuple) else UNKNOWN * array.ndim
    no_data = array.attrs.get("_FillValue", array.attrs.get("nodata"))
    no_data = no_data if isinstance(no_data, int | float) else None
    stored = Stored(_lazy(array, axes, path), axes, Calibration(""), no_data=no_data)
    return rescaled(stored, array.attrs.get("scale_factor", 1), array.attrs.get("add_offset", 0))


def _multiscale(group: Any, path: Path) -> Stored:
    metadata = _ome_metadata(group)
    multiscale = _before_0_6(metadata["multiscales"][0])
    arrays: list[Any] = [group[dataset["path"]] for dataset in multiscale["datasets"]]
    described = [axis if isinstance(axis, dict) else {"name": axis} for axis in multiscale.get("axes", "tczyx")]
    axes, scales = _letters(described), scales_of(multiscale, described)
    layout = ZarrLayout(group.metadata.zarr_format, axes, tuple(array.shape for array in arrays), multiscale)
    return Stored(
        data=_lazy(arrays[0], axes, path),
        axes=axes,
        calibration=Calibration.stated(dict(zip(axes, scales, strict=False)), zarr_layout=layout),
        channel_names=tuple(str(channel.get("label", "")) for channel in metadata.get("omero", {}).get("channels", ())),
        levels=tuple(_lazy(array, axes, path) for array in arrays[1:] if _holds_data(array, path)),
        unnamed=tuple(scale if letter == UNKNOWN else None for letter, scale in zip(axes, scales, strict=False)),
        is_labels="image-label" in metadata or multiscale["datasets"][0]["path"].startswith("labels/"),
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


def _letters(described: list[dict[str, Any]]) -> str:
    """Axes of the type "space" that have other names than z, y and x are those three in that order."""
    letters = [letter_of(axis.get("type")).replace(UNKNOWN, letter_of(axis["name"])) for axis in described]
    others = [n for n, axis in enumerate(described) if axis.get("type") == "space" and letters[n] not in "ZYX"]
    for n, letter in zip(reversed(others), [free for free in "XYZ" if free not in letters], strict=False):
        letters[n] = letter
    return "".join(letters)


def _lazy(array: Any, axes: str, path: Path) -> Any:
    lazy = lazy_array(_ZarrArray(_as_laid_out(array, path), path.resolve() / array.path), axes, array.chunks)
    if not _holds_data(array, path):
        raise Refusal(
            f"The Zarr array has the shape {array.shape} in its header, but holds no data for all or nearly all of it."
        )
    return lazy


def _as_laid_out(array: Any, path: Path) -> Any:
    """OME-Zarr 0.2 put chunks in nested folders before Zarr 2 had a way to say so."""
    if array.metadata.zarr_format == 3 or not any(part.is_dir() for part in (path / array.path).glob("[0-9]*")):
        return array
    return zarr.Array(zarr.AsyncArray(replace(array.metadata, dimension_separator="/"), array.store_path))


def _holds_data(array: Any, path: Path) -> bool:
    """Only files that Zarr would take for chunks count."""
    folder, first = path / array.path, _as_laid_out(array, path).metadata.encode_chunk_key((0,) * array.ndim)
    key = re.compile(re.escape(first).replace("0", "[0-9]+"))
    chunks = (file for file in folder.rglob("*") if key.fullmatch(file.relative_to(folder).as_posix()))
    fewest = fewest_chunks(array.shape, array.shards or array.chunks)
    return len(list(islice(filter(Path.is_file, chunks), fewest))) == fewest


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
