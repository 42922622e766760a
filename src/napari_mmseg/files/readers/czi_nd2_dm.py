"""Zeiss CZI, Nikon ND2 and Gatan DM3 and DM4, through OpenReadout. Each scene or stage position is a series."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import openreadout

from napari_mmseg.files.calibration import Calibration, Scale
from napari_mmseg.files.stored import Refusal, Stored, array_of, check_claim, check_piece, is_small, pick_series

_MOST_PIXELS_PER_BYTE = 2**16  # Zstandard on a blank image


def read_stored(path: Path, series: int | None) -> Stored:
    file = openreadout.File(path.resolve(), keep_open=False)
    _check_whole(file)
    number = pick_series(len(file.images), series, [image.get("name", "") for image in file.images])
    image: Any = file.images[number]
    if image.get("extra", {}).get("absent_channels"):
        raise Refusal("Some of this series' channels were not recorded. Pick another with --series.")
    axes, shape, dtype = file.dims(number), file.shape(number), file.dtype(number)
    check_claim(shape, math.prod(shape), _MOST_PIXELS_PER_BYTE * file.info["size_bytes"])
    if "mosaic" not in image:
        check_piece(math.prod(shape[3:]) * dtype.itemsize)
    coarser = file.pyramid(number)[1:] if len(file.levels(number)) > 1 else ()
    scales = {letter: Scale(image["physical_size"].get(letter.lower()), "µm") for letter in "ZYX"}
    return Stored(
        data=file.read_image(number) if is_small(shape, dtype) else file.to_dask(number),
        axes=axes,
        calibration=Calibration.stated((scales if _is_calibrated(file) else {}) | {"T": Scale(_interval(image), "s")}),
        colour="rgb" if "S" in axes else "plain",
        valid=_scanned(file, image, shape[:5]) if "mosaic" in image else None,
        channel_names=tuple(channel.get("name", "") for channel in image["channels"]),
        levels=tuple(level for level in coarser if level.shape[:3] == shape[:3]),
    )


def _is_calibrated(file: openreadout.File) -> bool:
    """An ND2 from an objective without a calibration has a pixel size all the same."""
    picture = file.vendor.get("ImageMetadataSeqLV|0!", {}) if file.format == "nd2" else {}
    return bool(picture.get("SLxPictureMetadata", {}).get("bCalibrated", True))


def _check_whole(file: openreadout.File) -> None:
    """OpenReadout would rescue what there is, and read the rest as zeros."""
    errors = [finding["message"] for finding in file.check()["findings"] if finding["severity"] == "error"]
    if errors:
        raise Refusal(f"The file is cut short or damaged: {errors[0].rstrip('.')}.")


def _interval(image: Any) -> float | None:
    """As stated, or else that of the time stamps if they are even."""
    gaps = np.diff(image.get("extra", {}).get("time_stamps_s", ()))
    is_even = len(gaps) == image["size_t"] - 1 > 0 and np.allclose(gaps, gaps.mean(), rtol=0.01)
    return image.get("time_increment_s") or (float(gaps.mean()) if is_even else None)


def _scanned(file: openreadout.File, image: Any, shape: tuple[int, ...]) -> Any:
    """False between the tiles of a mosaic, where OpenReadout gives zeros."""
    entries: Any = file.entries()
    blocks = [
        entry["details"] for entry in entries if (entry["kind"], entry.get("image")) == ("subblock", image["index"])
    ]
    boxes = {
        tuple((block["dims"][axis]["start"], block["dims"][axis]["size"]) for axis in "YX")
        for block in blocks
        if block["scale"] == 1
    }
    if not boxes:
        return None
    starts, sizes = np.moveaxis(np.array(list(boxes)), -1, 0)
    starts -= starts.min(axis=0)
    return np.broadcast_to(array_of(_Tiles(starts, starts + sizes, shape[3:]), "YX", (2048, 2048)), shape)


@dataclass(frozen=True, eq=False)
class _Tiles:
    """A plane that is true under any tile."""

    starts: np.ndarray  # (tiles, 2)
    ends: np.ndarray
    shape: tuple[int, ...]
    dtype = np.dtype(bool)
    ndim = 2

    def __getitem__(self, region: tuple[Any, ...]) -> np.ndarray:
        places = [np.arange(size)[part] for size, part in zip(self.shape, region, strict=True)]
        rows, columns = (
            (self.starts[:, [axis]] <= np.ravel(at)) & (np.ravel(at) < self.ends[:, [axis]])
            for axis, at in enumerate(places)
        )
        covered = np.zeros((rows.shape[1], columns.shape[1]), bool)
        for tile in np.flatnonzero(rows.any(axis=1) & columns.any(axis=1)):
            covered[rows[tile]] |= columns[tile]
        return covered.reshape(np.shape(places[0]) + np.shape(places[1]))
