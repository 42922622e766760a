"""Save a result's labels, with progress, whether or not they fit in memory."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np

from napari_mmseg.core.state import State
from napari_mmseg.files.atomic import atomic_path
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.tiff_write import rgb_of
from napari_mmseg.files.write import label_format, write_labels
from napari_mmseg.files.zarr_write import create_store
from napari_mmseg.scale.checkpoint import Checkpoint
from napari_mmseg.scale.state import TiledState


def export_labels(
    path: str | PathLike[str], state: State, calibration: Calibration, checkpoint: Checkpoint | None = None
) -> Iterator[float]:
    """Write the labels, and yield the fraction done. Nothing appears at `path` unless this runs to its end.

    With a `checkpoint`, a later call goes on from the tiles that this one finished.
    """
    if not isinstance(state, TiledState):
        write_labels(path, state.labels, calibration, state.model.colours, state.model.names)
        yield 1.0
        return
    is_zarr = label_format(path) == ".zarr"
    with atomic_path(path) as temporary:
        yield from (_to_zarr if is_zarr else _through_zarr)(temporary, state, calibration, checkpoint)


def _to_zarr(path: Path, state: TiledState, calibration: Calibration, checkpoint: Checkpoint | None) -> Iterator[float]:
    colours, tile = rgb_of(state.model.colours), state.maps.tiler.tile
    store = create_store(path, state.image.shape, np.uint8, tile, calibration, colours, state.model.names)
    yield from state.label_all(store, checkpoint)
    store.fill_coarser_levels()


def _through_zarr(
    path: Path, state: TiledState, calibration: Calibration, checkpoint: Checkpoint | None
) -> Iterator[float]:
    """Label into a temporary Zarr first, since TIFF and NIfTI cannot be written one tile at a time."""
    import dask.array
    import zarr

    tile = state.maps.tiler.tile
    scratch = zarr.create_array(path.with_name(f"{path.name}.tiles"), shape=state.image.shape, chunks=tile, dtype="u1")
    yield from state.label_all(scratch, checkpoint)
    write_labels(path, dask.array.from_array(scratch, tile, name=False), calibration, state.model.colours)
