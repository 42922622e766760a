"""PNG, JPEG, GIF, BMP and WebP."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageSequence

from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.place import ItkGrid
from napari_mmseg.files.readers.electron import from_jeol_notes, jeol_notes
from napari_mmseg.files.stored import MAX_DEFLATE_RATIO, Stored, check_claim, check_piece, pick_series

# By EXIF orientation: whether to mirror left and right, and then how many quarter turns to the left.
_UPRIGHT = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}
_PNG_BIT_DEPTH = 24  # its place in the file
_MAX_PIXELS_PER_BYTE = {"PNG": 8 * MAX_DEFLATE_RATIO, "JPEG": 1024, "BMP": 256, "GIF": 4096}


def read_stored(path: Path, series: int | None) -> Stored:
    pick_series(1, series)
    with _own_size_limit(), Image.open(path) as picture:
        shape = (picture.height, picture.width)
        if picture.format in _MAX_PIXELS_PER_BYTE:
            check_claim(shape, shape[0] * shape[1], path.stat().st_size * _MAX_PIXELS_PER_BYTE[picture.format])
        # The further images in a camera's MPO file are previews and depth maps.
        n_frames = 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)
        check_piece(n_frames * shape[0] * shape[1] * 4)
        if n_frames > 1:
            data = np.stack([np.asarray(frame.convert("RGBA")) for frame in ImageSequence.Iterator(picture)])
            return Stored(data, "TYXS", Calibration(""), "rgb", alpha=3)
        palette = _palette(picture) if picture.mode == "P" else None
        data = _samples(picture, path) if palette is None else np.array(picture)
        mirror, turns = _UPRIGHT.get(picture.getexif().get(ExifTags.Base.Orientation, 1), (False, 0))
        grid = ItkGrid.along_axes(picture.size, _itk_steps(picture, path))

    def upright(plane: np.ndarray) -> np.ndarray:
        return np.rot90(plane[:, ::-1] if mirror else plane, turns)

    data = upright(data)
    n_samples = data.shape[2] if data.ndim > 2 else 1
    stored = Stored(
        data,
        "YXS"[: data.ndim],
        Calibration(""),
        "rgb" if n_samples > 2 else "plain",
        alpha=n_samples - 1 if n_samples % 2 == 0 else None,
    )
    if palette is not None:
        stored = replace(stored, palette=palette[:, :3], valid=(palette[:, 3] != 0)[data])
    scan = from_jeol_notes(path, data.shape[1])
    stored = stored if scan is None else scan.applied_to(stored)
    return replace(stored, calibration=replace(stored.calibration, itk_grid=grid.turned(upright)))


def files_of(path: Path, series: int | None) -> list[Path]:
    return [path, *jeol_notes(path)]


def _itk_steps(picture: Image.Image, path: Path) -> list[float]:
    """ITK takes a JPEG's size in print for its pixel size, and a PNG's from the chunk sCAL, which Pillow skips."""
    if picture.format == "PNG":
        with path.open("rb") as file:
            before, mark, after = file.read(2**12).partition(b"IDAT")[0].partition(b"sCAL")
        stated = re.fullmatch(rb"(\.?\d[\d.eE+-]*)\0(\.?\d[\d.eE+-]*)", after[1 : int.from_bytes(before[-4:])])
        return list(map(float, stated.groups())) if mark and stated else []
    to_mm, density = {1: 25.4, 2: 10}.get(picture.info.get("jfif_unit", 0)), picture.info.get("jfif_density", (0, 0))
    return [to_mm / dots for dots in density] if to_mm and all(density) else []


def _palette(picture: Image.Image) -> np.ndarray:
    """(256, 4) RGBA."""
    picture.load()
    swatch = picture.crop((0, 0, 256, 1))
    swatch.frombytes(bytes(range(256)))
    return np.array(swatch.convert("RGBA"))[0]


def _samples(picture: Image.Image, path: Path) -> np.ndarray:
    """Grey or RGB, and then alpha if there is any."""
    if picture.format == "PNG" and (stored := path.read_bytes())[_PNG_BIT_DEPTH] == 16:
        # Pillow would cut 16-bit colour down to 8 bits.
        return imagecodecs.png_decode(stored)
    if picture.has_transparency_data:
        return np.array(picture.convert("RGBA"))
    return np.array(picture.convert("RGB") if len(picture.getbands()) > 1 else picture)


@contextmanager
def _own_size_limit() -> Iterator[None]:
    """Pillow's fixed limit refuses real scans that fit in memory."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = limit
