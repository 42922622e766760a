"""Bring the parts of each object together from the blocks that it crosses, so that it is measured as one."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_mmseg.analysis.classes import named_axes
from napari_mmseg.analysis.frames_in_blocks import Frame, steps_of
from napari_mmseg.analysis.parts import Parts, Runs, boundary_sizes
from napari_mmseg.analysis.regions import Regions, rim_of
from napari_mmseg.core.state import Steps
from napari_mmseg.scale.fields import Derived, Field
from napari_mmseg.scale.passes import Block, Columns, Made, Workspace, concatenated

_LARGE = 2**17  # pixels. The parts of a larger object are condensed, since together they may not fit in memory.
_WHOLE, _CONDENSED = "whole ", "condensed "


class Roster(NamedTuple):
    """The objects of a frame."""

    ids: np.ndarray  # in rising order
    homes: np.ndarray  # the block that measures each, which is the last that it is in
    is_condensed: np.ndarray


def roster_of(space: Workspace, objects: Field, piece: tuple[int, ...]) -> Steps[Roster]:
    done = yield from space.run("listing", _list, [(objects, 0)], piece)
    parts = concatenated(done.notes("part "))
    ids, rows = np.unique(parts["id"], return_inverse=True)
    homes = np.zeros(len(ids), np.int32)
    np.maximum.at(homes, rows, parts["block"])
    return Roster(ids, homes, (np.bincount(rows) > 1) & (np.bincount(rows, parts["pixels"]) > _LARGE))


def measured(
    space: Workspace,
    frame: Frame,
    objects: Field,
    roster: Roster,
    piece: tuple[int, ...],
    measure: Callable[[Regions], Columns],
) -> Steps[Iterator[Columns]]:
    """Return the tables that `measure` gives for all the objects of a frame, some objects at a time."""
    steps, number = steps_of(frame.image), None if frame.image.time_axis is None else frame.number
    inputs = [(objects, 1), (Derived(rim_of(frame.image), frame.inside, halo=1), 0), (frame.recorded, 0)]
    sent = yield from space.run("reading the image", partial(_send, roster, steps), inputs, piece)
    regions = partial(Regions, steps=steps, axis_names=named_axes(frame.image), frame=number)
    done = yield from space.run("sizes and shapes", partial(_measure, regions, measure), [], piece, mail=sent)
    # A heading may hold any character, so the columns are stored by their places.
    tables = (notes for notes in done.notes("column ") if notes)
    return ({heading: table[str(n)] for n, heading in enumerate(table["headings"].tolist())} for table in tables)


def _list(block: Block, objects: np.ndarray) -> Made:
    runs = Runs.of(objects)
    ids, pixels = runs.ids[runs.firsts], np.add.reduceat(runs.lengths, runs.firsts)
    return Made(notes={"part id": ids, "part pixels": pixels, "part block": np.full(len(ids), block.number, np.int32)})


def _send(
    roster: Roster, steps: np.ndarray, block: Block, objects: np.ndarray, rim: np.ndarray, channels: np.ndarray
) -> Made:
    runs = Runs.of(objects[block.inner(1)])
    notes: Columns = {}
    boundaries = boundary_sizes(runs, objects, block.corner() - block.corner(1), steps)
    rows = np.searchsorted(roster.ids, runs.ids)
    parcels, rim = 2 * roster.homes[rows] + roster.is_condensed[rows], np.ascontiguousarray(rim)
    # The first block always sends itself a parcel, so that a frame without objects still gets its columns.
    for parcel in np.union1d(parcels, np.arange(block.number == 0, dtype=int)).tolist():
        home, is_condensed = divmod(parcel, 2)
        chosen = parcels == parcel
        parts = Parts.of(runs.only(chosen), block.corner(), boundaries[chosen], rim, channels)
        parts, kind = (parts.condensed(), _CONDENSED) if is_condensed else (parts, _WHOLE)
        notes |= {f"{home}/{kind}{name}": column for name, column in parts.as_notes().items()}
    return Made(notes=notes)


def _measure(
    regions: Callable[[Parts], Regions], measure: Callable[[Regions], Columns], block: Block, mail: Iterable[Columns]
) -> Made:
    whole: list[Columns] = []
    condensed: list[Columns] = []
    for notes in mail:
        whole.append(_of_kind(_WHOLE, notes))
        if more := _of_kind(_CONDENSED, notes):
            # These are merged as they come, since an object may have a part in every block.
            condensed = [Parts.from_notes(concatenated([*condensed, more])).merged().condensed().as_notes()]
    kinds = [notes for notes in (concatenated(whole), *condensed) if notes]
    whole.clear()
    table = concatenated(measure(regions(Parts.from_notes(notes).merged())) for notes in kinds)
    columns = {f"column {place}": column for place, column in enumerate(table.values())}
    return Made(notes=columns | {"column headings": np.array(list(table))} if table else {})


def _of_kind(kind: str, notes: Columns) -> Columns:
    return {name.removeprefix(kind): column for name, column in notes.items() if name.startswith(kind)}
