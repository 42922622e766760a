"""HDF5, with the axis tags of ilastik and VIGRA. Each dataset of two or more axes is a series."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_mmseg.files.axes import letter_of
from napari_mmseg.files.calibration import Calibration, Scale
from napari_mmseg.files.place import ItkGrid, affine_of
from napari_mmseg.files.stored import (
    Refusal,
    Stored,
    array_of,
    decoding,
    fewest_chunks,
    pick_series,
    rescaled,
    upright,
)


def read_stored(path: Path, series: int | None) -> Stored:
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visititems(lambda name, item: names.append(name) if _is_image(item) else None)
        dataset = file[names[pick_series(len(names), series, names)]]
        _check_stored(dataset)
        tags = json.loads(dataset.attrs.get("axistags", "{}")).get("axes", ())
        words = [tag["key"] for tag in tags] if len(tags) == dataset.ndim else [axis.label for axis in dataset.dims]
        axes = "".join(map(letter_of, words))
        source = _Dataset(path.resolve(), dataset.name, dataset.shape, dataset.dtype.newbyteorder("="))
        pieces = dataset.chunks or [1] * (dataset.ndim - 1) + [dataset.shape[-1]]
        no_data, slope, intercept = (
            np.ravel(dataset.attrs.get(name, absent))[0]
            for name, absent in (("_FillValue", None), ("scale_factor", 1), ("add_offset", 0))
        )
        calibration = replace(_calibration(dataset.attrs, tags), itk_grid=_itk_grid(dataset))
        stored = Stored(array_of(source, axes, pieces), axes, calibration, no_data=no_data)
    return upright(rescaled(stored, slope, intercept))


def _is_image(item: Any) -> bool:
    return isinstance(item, h5py.Dataset) and item.dtype.kind in "biuf" and sum(n > 1 for n in item.shape or ()) > 1


def _check_stored(dataset: Any) -> None:
    """What was never written, or lies in another file that is not there, reads as zeros."""
    if dataset.is_virtual or dataset.external:
        raise Refusal(f"The dataset {dataset.name} only points to other files. Open those, or repack it with h5repack.")
    if dataset.chunks:
        is_stored = dataset.id.get_num_chunks() >= fewest_chunks(dataset.shape, dataset.chunks)
    else:
        is_stored = dataset.id.get_storage_size() >= math.prod(dataset.shape) * dataset.dtype.itemsize
    if not is_stored:
        raise Refusal(
            f"The dataset {dataset.name} has the shape {dataset.shape}, but holds no data for all or nearly all of it."
        )


def _calibration(attributes: Any, tags: list[dict[str, Any]]) -> Calibration:
    """ilastik's resolutions with their units, or else the sizes of Fiji's HDF5 plugin, which end with X."""
    units = json.loads(attributes.get("axis_units", "{}")) if tags else {}
    scales = {
        letter_of(tag["key"]): Scale(tag["resolution"], units.get(tag["key"])) for tag in tags if tag.get("resolution")
    }
    sizes = [float(str(size)) for size in np.ravel(attributes.get("element_size_um", ()))]
    if "X" not in scales:
        scales |= {letter: Scale(size, "µm") for letter, size in zip("XYZ", sizes[::-1], strict=False)}
    return Calibration.stated(scales)


def _itk_grid(dataset: Any) -> ItkGrid | None:
    """ITK reads only the HDF5 files that it has written."""
    if dataset.name != "/ITKImage/0/VoxelData":
        return None
    shape, directions, steps, origin = (
        dataset.parent[name][()] for name in ("Dimension", "Directions", "Spacing", "Origin")
    )
    return ItkGrid(tuple(shape[:3].tolist()), affine_of(directions * steps[:, None], origin))


@dataclass(frozen=True)
class _Dataset:
    """Holds no open file, so that it can be sent to the workers of a cluster."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @decoding()
    def __getitem__(self, region: Any) -> np.ndarray:
        with h5py.File(self.path, "r") as file:
            return np.asarray(file[self.name][region], self.dtype)
