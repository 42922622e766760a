"""Save a result's labels, with progress, whether or not they fit in memory."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.core.state import Progress, State
from napari_mmseg.files.atomic import atomic_path
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.pieces import Fractions, reported
from napari_mmseg.files.tiff_write import rgb_of
from napari_mmseg.files.write import label_format, write_labels_reporting
from napari_mmseg.files.zarr_write import create_store
from napari_mmseg.scale.checkpoint import Checkpoint
from napari_mmseg.scale.state import TiledState

_LABELLING, _WRITING = "labelling", "writing the labels"
_LABELLING_SHARE = 0.95  # of the time that saving a result in tiles takes, about; the rest is for writing the file


def export_labels(
    path: str | PathLike[str], state: State, calibration: Calibration, checkpoint: Checkpoint | None = None
) -> Iterator[float]:
    """Write the labels, and yield the fraction done. Nothing appears at `path` unless this runs to its end.

    With a `checkpoint`, a later call goes on from the tiles that this one finished.
    """
    is_labelled = not isinstance(state, TiledState) or state.maps.kept is not None
    share = 0 if is_labelled else _LABELLING_SHARE
    for step in label_steps(path, state, calibration, checkpoint):
        yield share * step.fraction if step.activity == _LABELLING else share + (1 - share) * step.fraction
    yield 1.0


def label_steps(
    path: str | PathLike[str], state: State, calibration: Calibration, checkpoint: Checkpoint | None = None
) -> Iterator[Progress]:
    """Do what `export_labels` does, and yield the progress of each of its stages."""
    is_zarr = label_format(path) == ".zarr"
    if not isinstance(state, TiledState) or state.maps.kept is not None:
        yield from _write(path, state.labels, state, calibration)
        return
    yield Progress(_LABELLING, 0)
    with atomic_path(path) as temporary:
        yield from (_to_zarr if is_zarr else _through_zarr)(temporary, state, calibration, checkpoint)


def object_steps(path: str | PathLike[str], objects: Any, calibration: Calibration) -> Iterator[Progress]:
    """Write a label image of objects, which may be lazy, and yield the progress."""
    write = partial(write_labels_reporting, path, objects, calibration, (), ())
    return as_progress("writing the objects", reported(write))


def as_progress(activity: str, fractions: Fractions) -> Iterator[Progress]:
    with closing(fractions):  # A writer must have ended before its folder is removed.
        yield from (Progress(activity, done) for done in fractions)


def _write(path: str | PathLike[str], labels: Any, state: State, calibration: Calibration) -> Iterator[Progress]:
    write = partial(write_labels_reporting, path, labels, calibration, state.model.colours, state.model.names)
    return as_progress(_WRITING, reported(write))


def _to_zarr(
    path: Path, state: TiledState, calibration: Calibration, checkpoint: Checkpoint | None
) -> Iterator[Progress]:
    colours, tile = rgb_of(state.model.colours), state.maps.tiler.tile
    store = create_store(path, state.image.shape, np.uint8, tile, calibration, colours, state.model.names)
    yield from (Progress(_LABELLING, done) for done in state.label_all(store, checkpoint))
    yield from as_progress(_WRITING, store.fill_coarser_levels())


def _through_zarr(
    path: Path, state: TiledState, calibration: Calibration, checkpoint: Checkpoint | None
) -> Iterator[Progress]:
    """Label into a temporary Zarr first, since TIFF and NIfTI cannot be written one tile at a time."""
    import dask.array
    import zarr

    tile = state.maps.tiler.tile
    scratch = zarr.create_array(path.with_name(f"{path.name}.tiles"), shape=state.image.shape, chunks=tile, dtype="u1")
    yield from (Progress(_LABELLING, done) for done in state.label_all(scratch, checkpoint))
    yield from _write(path, dask.array.from_array(scratch, tile, name=False), state, calibration)
