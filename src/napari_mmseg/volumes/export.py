"""Save a result's maps and its overlay, block by block."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np

from napari_mmseg.core.heap import release_free_memory
from napari_mmseg.core.regions import cover, grown
from napari_mmseg.core.state import Progress, State, Steps
from napari_mmseg.files import nifti_write, tiff_write, zarr_write
from napari_mmseg.files.atomic import atomic_path
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.pieces import Report, reported, slab_bytes
from napari_mmseg.files.write import NIFTI, TIFF, ending_of, map_format
from napari_mmseg.methods.base import outcome
from napari_mmseg.scale.export import as_progress
from napari_mmseg.scale.state import TiledState
from napari_mmseg.volumes.maps import (
    BlockMaps,
    MapKind,
    fraction_maps,
    overlay_map_steps,
    posterior_maps,
    unshaded_maps,
)
from napari_mmseg.volumes.partial_volumes import Unmixing, unmixing_steps

_CHUNK_PIXELS = 2**19
_SUBJECTS = {"posterior": "the posterior", "fractions": "the fractions", "unshaded": "the unshaded image"}


def write_maps(path: str | PathLike[str], state: State, calibration: Calibration, kind: MapKind = "posterior") -> None:
    """Write float32 maps of a result as TIFF, NIfTI or OME-Zarr. A file that is there is replaced atomically.

    Parameters
    ----------
    path : str or path-like
        The file to write. Its ending chooses the format: .tif, .tiff, .nii, .nii.gz or .zarr.
    state : State
        The result, in memory or in tiles.
    calibration : Calibration
        The axes and pixel size, as `ImageFile.calibration` has them.
    kind : {"posterior", "fractions", "unshaded"}
        Each class's probability, the maps of `partial_volume_maps`, or the image that `remove_shading` returns.

    Raises
    ------
    ValueError
        If the ending or the kind is unknown, the preset has no posterior, or `path` is a folder that holds other data.

    Examples
    --------
    >>> write_maps("core.fractions.nii.gz", result, file.calibration, "fractions")
    """
    outcome(map_steps(path, state, calibration, kind))


def write_overlay(path: str | PathLike[str], state: State, calibration: Calibration, opacity: float = 0.4) -> None:
    """Write the classes' colours over the image in grey. A file that is there is replaced atomically.

    Parameters
    ----------
    path : str or path-like
        The file to write: .tif or .tiff, or .png for one plane that fits in memory.
    state : State
        The result, in memory or in tiles.
    calibration : Calibration
        The axes and pixel size, as `ImageFile.calibration` has them.
    opacity : float
        How strong the colours are, from 0 to 1.

    Raises
    ------
    ValueError
        If the ending is unknown or cannot hold this image, or the opacity is out of range.

    Examples
    --------
    >>> write_overlay("cells.overlay.png", result, file.calibration)
    """
    outcome(overlay_steps(path, state, calibration, opacity))


def map_steps(
    path: str | PathLike[str], state: State, calibration: Calibration, kind: MapKind, unmixing: Unmixing | None = None
) -> Steps[None]:
    """Yield the progress of `write_maps`. `unmixing` saves a pass for the fractions, if it has been measured."""
    ending = map_format(path)
    if kind not in get_args(MapKind):
        raise ValueError(f"The kind of map must be one of {', '.join(get_args(MapKind))}, not {kind!r}.")
    if kind == "fractions":
        maps = fraction_maps(unmixing or (yield from unmixing_steps(state)))
    else:
        maps = posterior_maps(state) if kind == "posterior" else unshaded_maps(state)
    with atomic_path(path) as temporary:
        if ending == ".zarr":
            yield from _to_zarr(temporary, state, maps, calibration, _SUBJECTS[kind])
            return
        if ending in NIFTI:
            write = partial(nifti_write.write_channels, calibration=calibration)
        else:
            colours = tiff_write.rgb_of(maps.colours)
            write = partial(tiff_write.write_channels, calibration=calibration, colours=colours, names=maps.names)
        yield from _in_file_order(temporary, state, maps, calibration, _SUBJECTS[kind], write)


def overlay_steps(
    path: str | PathLike[str], state: State, calibration: Calibration, opacity: float = 0.4
) -> Steps[None]:
    """Yield the progress of `write_overlay`."""
    is_png = ending_of(path, (*TIFF, ".png")) == ".png"
    if is_png and sum(size > 1 for size in state.image.shape) > 2:
        raise ValueError("A PNG holds one plane. Save the overlay of a stack as .tif.")
    if is_png and isinstance(state, TiledState) and math.prod(state.image.shape) > slab_bytes():
        raise ValueError("A PNG is written in one piece, and this image is too large for that. Save it as .tif.")
    if not 0 <= opacity <= 1:
        raise ValueError(f"The opacity must be from 0 to 1, not {opacity}.")
    maps = yield from overlay_map_steps(state, opacity)
    write = _write_png if is_png else partial(tiff_write.write_rgb, calibration=calibration)
    with atomic_path(path) as temporary:
        yield from _in_file_order(temporary, state, maps, calibration, "the overlay", write)


def _to_zarr(path: Path, state: State, maps: BlockMaps, calibration: Calibration, subject: str) -> Iterator[Progress]:
    shape, chunks = (maps.count, *state.image.shape), (1, *_chunks_within(maps.piece, state))
    store = zarr_write.create_map_store(path, shape, chunks, calibration, maps.colours, maps.names)
    yield from _fill(store, state, maps, subject)
    yield from as_progress(f"writing {subject}", store.fill_coarser_levels())


def _in_file_order(
    path: Path, state: State, maps: BlockMaps, calibration: Calibration, subject: str, write: Callable[..., None]
) -> Iterator[Progress]:
    """Gather the blocks, on disk if the result is in tiles, since these formats are written plane by plane."""
    shape = (maps.count, *state.image.shape)
    whole: Any
    if isinstance(state, TiledState):
        import dask.array
        import zarr

        chunks = (1, *_flat_chunks(state, maps, calibration))
        scratch = zarr.create_array(path.with_name(f"{path.name}.blocks"), shape=shape, chunks=chunks, dtype=maps.dtype)
        yield from _fill(scratch, state, maps, subject)
        whole = dask.array.from_array(scratch, chunks, name=False)
    else:
        yield from _fill(whole := np.empty(shape, maps.dtype), state, maps, subject)
    yield from as_progress(f"writing {subject}", reported(lambda report: write(path, whole, report=report)))


def _fill(target: Any, state: State, maps: BlockMaps, subject: str) -> Iterator[Progress]:
    regions = cover(state.image.shape, maps.piece)
    release_free_memory()
    yield Progress(f"computing {subject}", 0)
    for done, values in enumerate(maps.run(maps.compute, regions, maps.threads), 1):
        target[slice(None), *regions[done - 1]] = values
        yield Progress(f"computing {subject}", done / len(regions))


def _chunks_within(piece: tuple[int, ...], state: State) -> tuple[int, ...]:
    return grown((1,) * len(piece), piece, _CHUNK_PIXELS, state.image.spatial_axes)


def _flat_chunks(state: State, maps: BlockMaps, calibration: Calibration) -> tuple[int, ...]:
    """Return chunks that are no deeper than a slab of planes, so that writing the file reads each about once."""
    chunks, shape = list(maps.piece), state.image.shape
    if (axis := calibration.axes.find("Z")) >= 0:
        plane = math.prod(size for size, letter in zip(shape, calibration.axes, strict=True) if letter in "YX")
        while chunks[axis] > 1 and chunks[axis] * plane * maps.count * np.dtype(maps.dtype).itemsize > slab_bytes():
            chunks[axis] //= 2
    return _chunks_within(tuple(chunks), state)


def _write_png(path: Path, rgb: Any, report: Report) -> None:
    from PIL import Image

    flat = [size for size in rgb.shape[1:] if size > 1]
    Image.fromarray(np.moveaxis(np.asarray(rgb).reshape(3, *[1, 1, *flat][-2:]), 0, -1)).save(path)
