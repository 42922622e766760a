"""OME-Zarr out: a multiscale group of labels or of maps, filled block by block."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.core.regions import Region, cover, grown
from napari_mmseg.core.workers import run_locally
from napari_mmseg.files.calibration import LENGTHS, TIMES, Calibration
from napari_mmseg.files.pieces import Fractions, Report
from napari_mmseg.files.zarr_layout import ZarrLayout, scales_of
from napari_mmseg.kernels.compiled import available_cores

_LABELS = "mmseg"
_MAPS = "mmseg-maps"
_TOP_SIDE = 256  # levels halve until the image is no larger
_CHUNK_PIXELS = 2**20
_MOST_THREADS = 4  # Each holds the eight chunks that it shrinks to one.
_AXIS_TYPES = {"T": "time", "Z": "space", "Y": "space", "X": "space"}


@dataclass(frozen=True)
class Store:
    levels: list[Any]
    axes: str  # the store's; the labels' own are in `calibration`
    calibration: Calibration

    def __setitem__(self, region: Region, labels: np.ndarray) -> None:
        parts = dict(zip(self.calibration.axes, region, strict=True))
        stored_region = tuple(parts.get(letter, slice(None)) for letter in self.axes)
        self.levels[0][stored_region] = self.calibration.arranged(labels, self.axes)

    def fill_coarser_levels(self) -> Fractions:
        """Yield the fraction done."""
        chunks = [cover(coarse.shape, coarse.chunks) for coarse in self.levels[1:]]
        done, total = 0, sum(map(len, chunks))
        for (fine, coarse), regions in zip(pairwise(self.levels), chunks, strict=True):
            for _ in run_locally(partial(_shrink, fine, coarse), regions, min(available_cores(), _MOST_THREADS)):
                done += 1
                yield done / total


def holds_labels(folder: Path) -> bool:
    """Tell whether a folder is a store of labels that was written here, which may therefore be replaced."""
    return (folder / "labels" / _LABELS).is_dir()


def holds_maps(folder: Path) -> bool:
    """Tell the same of a store of maps."""
    return (folder / _MAPS).is_dir()


def write_labels(
    path: Path, labels: Any, calibration: Calibration, colours: np.ndarray, names: Sequence[str], report: Report
) -> None:
    spatial = [axis for axis, letter in enumerate(calibration.axes) if letter != "T"]
    chunks = grown((1,) * labels.ndim, labels.shape, _CHUNK_PIXELS, spatial)
    store = create_store(path, labels.shape, labels.dtype, chunks, calibration, colours, names)
    regions = cover(labels.shape, grown(chunks, labels.shape, 16 * _CHUNK_PIXELS))
    for done, region in enumerate(regions):
        report(done / len(regions) / 2)
        store[region] = np.asarray(labels[region])
    for fraction in store.fill_coarser_levels():
        report((1 + fraction) / 2)


def create_store(
    path: Path,
    shape: tuple[int, ...],
    dtype: Any,
    chunks: tuple[int, ...],
    calibration: Calibration,
    colours: np.ndarray,
    names: Sequence[str],
) -> Store:
    """The root is an image made of the labels' own arrays, since many viewers open no store without one."""
    import zarr

    layout = _layout(dict(zip(calibration.axes, shape, strict=True)), calibration)
    root = zarr.create_group(path.resolve(), zarr_format=3 if layout.zarr_format == 3 else 2)
    listing = root.create_group("labels")
    group = listing.create_group(_LABELS)
    described = {
        "colors": [{"label-value": label, "rgba": [*rgb, 255]} for label, rgb in enumerate(colours.tolist(), 1)],
        "properties": [{"label-value": label, "name": name} for label, name in enumerate(names, 1)],
        "source": {"image": "../../"},
    }
    _describe(root, {"multiscales": [_multiscale(layout, f"labels/{_LABELS}/")]})
    _describe(listing, {"labels": [_LABELS]})
    _describe(
        group, {"multiscales": [_multiscale(layout, "")], "image-label": {k: v for k, v in described.items() if v}}
    )
    return _store(group, layout, dtype, chunks, calibration)


def create_map_store(
    path: Path,
    shape: tuple[int, ...],
    chunks: tuple[int, ...],
    calibration: Calibration,
    colours: Sequence[str],
    names: Sequence[str],
) -> Store:
    """Create an image of (channels, *shape) float32. With `colours`, its values run from 0 to 1."""
    import zarr

    calibration = calibration.with_channels_first()
    layout = _layout(dict(zip(calibration.axes, shape, strict=True)), calibration)
    root = zarr.create_group(path.resolve(), zarr_format=2)
    metadata: dict[str, Any] = {"multiscales": [_multiscale(layout, f"{_MAPS}/")]}
    channels: list[dict[str, Any]] = [{"label": name} for name in names]
    for channel, colour in zip(channels, colours, strict=False):
        channel |= {"color": colour[1:].upper(), "active": True, "window": {"min": 0, "max": 1, "start": 0, "end": 1}}
    _describe(root, metadata | ({"omero": {"channels": channels}} if channels else {}))
    return _store(root.create_group(_MAPS), layout, np.float32, chunks, calibration)


def _store(group: Any, layout: ZarrLayout, dtype: Any, chunks: tuple[int, ...], calibration: Calibration) -> Store:
    sides = dict(zip(calibration.axes, chunks, strict=True))
    options: dict[str, Any] = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    if layout.zarr_format == 3:
        options = {"dimension_names": [axis["name"] for axis in layout.multiscale["axes"]]}
    levels = [
        group.create_array(
            str(level),
            shape=size,
            dtype=dtype,
            chunks=tuple(min(sides.get(letter, 1), side) for letter, side in zip(layout.axes, size, strict=True)),
            fill_value=0,
            **options,
        )
        for level, size in enumerate(layout.shapes)
    ]
    return Store(levels, layout.axes, calibration)


def _describe(group: Any, metadata: dict[str, Any]) -> None:
    """Version 0.5 goes with Zarr 3, and 0.4 with Zarr 2."""
    if group.metadata.zarr_format == 3:
        group.attrs["ome"] = {"version": "0.5"} | metadata
        return
    for entry in (*metadata.get("multiscales", ()), metadata.get("image-label", {})):
        entry["version"] = "0.4"
    group.attrs.update(metadata)


def _multiscale(layout: ZarrLayout, folder: str) -> dict[str, Any]:
    datasets = [dataset | {"path": f"{folder}{level}"} for level, dataset in enumerate(layout.multiscale["datasets"])]
    kept = {key: layout.multiscale[key] for key in ("axes", "coordinateTransformations") if layout.multiscale.get(key)}
    return kept | {"name": _LABELS, "datasets": datasets}


def _layout(sizes: dict[str, int], calibration: Calibration) -> ZarrLayout:
    """The image's own axes and levels where it has them, with one channel."""
    source: ZarrLayout | None = calibration.zarr_layout
    fits = source and tuple(sizes.get(letter, 1) for letter in source.axes) == _one_channel(
        source.shapes[0], source.axes
    )
    if source and fits and source.multiscale["datasets"][0].get("coordinateTransformations"):
        if len(source.shapes) > 1:
            return replace(source, shapes=tuple(_one_channel(shape, source.axes) for shape in source.shapes))
        described = source.multiscale["axes"]
        steps, _, origin = map(np.array, zip(*scales_of(source.multiscale, described), strict=True))
        axes, zarr_format = source.axes, source.zarr_format
    else:
        axes, zarr_format = (
            source.axes if source and fits else "".join(letter for letter in "TCZYX" if letter in sizes),
            2,
        )
        described = [_axis(letter, calibration) for letter in axes]
        steps = np.array([calibration.steps.get(letter, 1.0) for letter in axes])
        origin = np.array([calibration.origin.get(letter, 0.0) for letter in axes])
    is_space = np.array([letter in "ZYX" for letter in axes])
    shapes, factors = [np.array([sizes.get(letter, 1) for letter in axes])], [np.ones(len(axes), int)]
    while (long := is_space & (shapes[-1] > _TOP_SIDE)).any():
        # A coarse axis waits until the others have caught up with it.
        now = steps * factors[-1]
        halved = is_space & (shapes[-1] > 1) & (now < 2 * now[long].min())
        shapes.append(-(-shapes[-1] // (1 + halved)))
        factors.append(factors[-1] * (1 + halved))
    transforms = [
        [
            {"type": "scale", "scale": (steps * factor).tolist()},
            {"type": "translation", "translation": (origin + steps * (factor - 1) / 2).tolist()},
        ]
        for factor in factors
    ]
    multiscale = {
        "axes": described,
        "datasets": [{"coordinateTransformations": pair} for pair in transforms],
    }
    return ZarrLayout(zarr_format, axes, tuple(tuple(shape.tolist()) for shape in shapes), multiscale)


def _one_channel(shape: tuple[int, ...], axes: str) -> tuple[int, ...]:
    return tuple(1 if letter == "C" else size for size, letter in zip(shape, axes, strict=True))


def _axis(letter: str, calibration: Calibration) -> dict[str, str]:
    axis = {"name": letter.lower(), "type": _AXIS_TYPES.get(letter, "channel")}
    unit = calibration.time_unit if letter == "T" else calibration.unit
    if unit and letter in calibration.steps:
        axis["unit"] = LENGTHS[unit][1][0] if unit in LENGTHS else TIMES[unit][0] if unit in TIMES else unit
    return axis


def _shrink(fine: Any, coarse: Any, region: Region) -> None:
    """Labels cannot be averaged, so each coarse pixel takes the fine one nearest its centre."""
    picks = [
        ((np.arange(part.start, part.stop) + 0.5) * (large / small)).astype(int)
        for part, large, small in zip(region, fine.shape, coarse.shape, strict=True)
    ]
    labels = fine[tuple(slice(pick[0], pick[-1] + 1) for pick in picks)]
    for axis, pick in enumerate(picks):
        labels = labels.take(pick - pick[0], axis)
    coarse[region] = labels
