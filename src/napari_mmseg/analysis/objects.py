"""Classes as separate objects."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from napari_mmseg.analysis.classes import pixel_measure, specimen_labels
from napari_mmseg.analysis.clumps import filled, split_clumps
from napari_mmseg.analysis.components import components, totals
from napari_mmseg.analysis.frames_in_blocks import Frame, frames_of, planes_of, steps_of, workspace_for
from napari_mmseg.analysis.measurements import object_table
from napari_mmseg.analysis.outlines import Outlines, Scene, as_labelled, enclosed, redrawn
from napari_mmseg.analysis.painting import unpainted
from napari_mmseg.analysis.regions import DropBorder, rim_of
from napari_mmseg.analysis.sampling import sample_around
from napari_mmseg.analysis.specks import specks_among
from napari_mmseg.analysis.stored_objects import StoredObjects, stored_frame
from napari_mmseg.analysis.units import in_range
from napari_mmseg.core.image import Image
from napari_mmseg.core.regions import cover
from napari_mmseg.core.state import State, Steps
from napari_mmseg.features.values import Values
from napari_mmseg.methods.base import outcome
from napari_mmseg.scale.checkpoint import Checkpoint
from napari_mmseg.scale.fields import Derived, Field
from napari_mmseg.scale.passes import Workspace
from napari_mmseg.scale.state import TiledState

__all__ = ["Pieces", "find_objects", "find_pieces", "finding_pieces", "object_table", "within_limits"]

_OF_THE_CLASS = 0.4  # At least this share of a redrawn object must lie in its class.
_PIXEL_BYTES = 64  # the memory that a frame in one piece needs


class Pieces(NamedTuple):
    """Objects before any limits."""

    objects: Any  # numbered from 1: a uint32 array, or `StoredObjects` for a result in tiles
    is_speck: np.ndarray  # for each of those numbers


def find_objects(
    state: State,
    label: int | Sequence[int],
    split_touching: bool = True,
    fill_holes: bool = False,
    min_size: float = 0,
    max_size: float | None = None,
    drop_border: DropBorder = False,
    *,
    splitting: float = 0.5,
    exact: bool = False,
    return_dropped: bool = False,
) -> Any:
    """Divide one or more classes into separate objects. Each frame of a time-lapse has objects of its own.

    Parameters
    ----------
    state : State
        The result.
    label : int or sequence of int
        The label of the class, from 1, or those of several classes that count as one.
    split_touching : bool
        Cut clumps of touching objects apart.
    fill_holes : bool
        Fill the holes that one object encloses. A gap amid several objects stays empty.
    min_size : float
        The least area or volume to keep, in the units of the image's spacing. If it is above 0, it alone decides
        what is too small, and no piece is dropped as a speck.
    max_size : float, optional
        The greatest area or volume to keep.
    drop_border : bool or "sides"
        Drop objects that touch the border of the image or of its mask. With "sides", the first and last slice of a
        volume are no border.
    splitting : float
        How readily touching objects are cut, from 0 to 1.
    exact : bool
        Use the class's pixels as they are. By default, specks are dropped and each object is redrawn at its own edge.
        Labels painted by hand, and classes that were not fitted on plain values, such as those learnt from strokes,
        keep their borders either way.
    return_dropped : bool
        Also return how many objects were dropped, and why.

    Returns
    -------
    numpy.ndarray
        A uint32 label image in which the objects are numbered from 1. For a result in tiles it is a dask array, whose
        values lie in temporary files.
    dict of str to int
        Only with `return_dropped`: the counts under "specks", "too small", "too large" and "on the border".

    Raises
    ------
    ValueError
        If there is no such class, or an option is out of range.

    Examples
    --------
    >>> objects = find_objects(result, label=2, min_size=20)
    """
    _check_limits(min_size, max_size, drop_border)
    pieces = find_pieces(state, np.atleast_1d(label).tolist(), split_touching, fill_holes, splitting, exact)
    objects, dropped = within_limits(pieces, state.image, min_size, max_size, drop_border)
    objects = objects.lazy() if isinstance(objects, StoredObjects) else objects
    return (objects, dropped) if return_dropped else objects


def find_pieces(
    state: State, labels: Sequence[int], split_touching: bool, fill_holes: bool, splitting: float, exact: bool
) -> Pieces:
    """Return the objects of `find_objects` before its limits. Without any label there are none."""
    return outcome(finding_pieces(state, labels, split_touching, fill_holes, splitting, exact))


def finding_pieces(
    state: State,
    labels: Sequence[int],
    split_touching: bool,
    fill_holes: bool,
    splitting: float,
    exact: bool,
    checkpoint: Checkpoint | None = None,
) -> Steps[Pieces]:
    """As `find_pieces`, but yield the progress.

    A result in tiles resumes from the checkpoint. Its objects then lie in that folder, and go when it is removed.
    """
    if unknown := [label for label in labels if not 1 <= label <= state.n_classes]:
        raise ValueError(f"The result has classes 1 to {state.n_classes}, not {unknown[0]}.")
    if not 0 <= splitting <= 1:
        raise ValueError(f"splitting must be from 0 to 1, not {splitting:g}.")
    image, before = state.image, unpainted(state)
    redraws = not exact and isinstance(before.fitted.features, Values) and max(labels, default=0) <= before.n_classes
    asides = set(range(1, state.n_classes + 1)) - {*labels, *specimen_labels(state.model)}
    search = _Search(
        list(labels), [] if exact else sorted(asides), redraws, split_touching, fill_holes, splitting, exact
    )
    if isinstance(state, TiledState):
        yield from state.keep_labels(checkpoint)
    space = workspace_for(image, state, "finding objects", _PIXEL_BYTES, checkpoint, search, image.axis_names)
    objects = None if isinstance(state, TiledState) else np.zeros(image.shape, np.uint32)
    stored, is_speck, count = [], [], 0
    for frame in frames_of(image, state):
        own = frame.part_of(space, search.count_passes(len(frame.shape)))
        numbers, specks = yield from search.in_frame(own, frame, steps_of(image))
        if objects is None:
            stored.append((yield from stored_frame(own, frame, numbers, len(specks))))
        elif numbers is not None:
            _write(numbers, count, objects[frame.index], space)
        is_speck.append(specks)
        count += len(specks)
    return Pieces(StoredObjects.of(image, stored) if objects is None else objects, np.concatenate(is_speck))


def within_limits(
    pieces: Pieces, image: Image, min_size: float, max_size: float | None, drop_border: DropBorder
) -> tuple[Any, dict[str, int]]:
    """Return the objects that pass these options of `find_objects`, numbered from 1, and the counts of the others."""
    _check_limits(min_size, max_size, drop_border)
    objects, count = pieces.objects, len(pieces.is_speck)
    if isinstance(objects, StoredObjects):
        pixels, is_on_border = map(objects.column, ("pixels", "on_sides" if drop_border == "sides" else "on_border"))
    else:
        pixels, is_on_border = np.bincount(objects.ravel(), minlength=count + 1)[1:], np.zeros(count, bool)
        for plane, inside in planes_of(image, objects, image.inside) if drop_border else ():
            touching = plane[rim_of(image, drop_border == "sides")(inside)]
            is_on_border[touching[touching > 0] - 1] = True
    sizes = pixels * pixel_measure(image, None)[1]
    reasons = {
        "specks": pieces.is_speck & (min_size == 0),
        "too small": ~in_range(sizes, min_size, None),
        "too large": ~in_range(sizes, None, max_size),
        "on the border": is_on_border & bool(drop_border),
    }
    kept, dropped = pixels > 0, {}
    for reason, applies in reasons.items():
        dropped[reason] = int(np.count_nonzero(kept & applies))
        kept &= ~applies
    return renumbered(objects, np.append(0, np.cumsum(kept) * kept)), dropped


def renumbered(objects: Any, lookup: np.ndarray) -> Any:
    """Return the objects, in memory or stored, with `lookup[n]` for each number n."""
    return objects.through(lookup) if isinstance(objects, StoredObjects) else lookup.astype(np.uint32)[objects]


def _check_limits(min_size: float, max_size: float | None, drop_border: DropBorder) -> None:
    if max_size is not None and max_size < min_size:
        raise ValueError(f"The largest size, {max_size:g}, is below the smallest, {min_size:g}.")
    if drop_border not in (False, True, "sides"):
        raise ValueError(f'drop_border must be False, True or "sides", not {drop_border!r}.')


class _Search(NamedTuple):
    """All that decides the objects of a frame, besides its pixels and labels."""

    labels: list[int]
    asides: list[int]  # the labels of artefacts, which are part of an object that encloses them
    redraws: bool
    split_touching: bool
    fill_holes: bool
    splitting: float
    exact: bool

    def count_passes(self, ndim: int) -> int:
        """Return about how many passes a frame takes, for the progress."""
        return 7 + 5 * self.redraws + (5 + ndim) * self.split_touching + self.fill_holes + bool(self.asides)

    def in_frame(self, space: Workspace, frame: Frame, steps: np.ndarray) -> Steps[tuple[Field | None, np.ndarray]]:
        """Return the pieces, numbered from 1 by their first pixels, and which of them are specks."""
        scene = yield from self._scene(space, frame, steps / steps.min())
        if scene is None:
            return None, np.zeros(0, bool)
        outlines = yield from self._outlines(space, scene, frame.is_painted)
        if self.split_touching:
            pieces = yield from split_clumps(space, outlines, scene, self.splitting)
        else:
            pieces = (yield from components(space, "numbering", outlines.region)).numbers
        fields = {"class": outlines.is_class, "labelled": scene.region}
        fields |= {} if frame.is_painted is None else {"painted": frame.is_painted}
        sizes, firsts, sums, _ = yield from totals(space, "counting", pieces, int(pieces.table.max()), fields)
        kept = np.flatnonzero((sums["class"] >= _OF_THE_CLASS * sizes) & (sums["labelled"] > 0))
        kept, lookup = kept[np.argsort(firsts[kept])], np.zeros(len(sizes), np.uint32)
        lookup[kept] = np.arange(1, len(kept) + 1)
        numbers: Field = pieces.through(lookup)
        specks = np.zeros(len(kept), bool)
        if not self.exact:
            specks = yield from specks_among(space, numbers, sizes[kept], outlines, scene)
            specks &= sums.get("painted", np.zeros(len(sizes)))[kept] == 0
        if self.fill_holes:
            numbers = yield from filled(space, numbers, Derived(partial(np.less, 0), scene.labels))
        return numbers, specks

    def _scene(self, space: Workspace, frame: Frame, steps: np.ndarray) -> Steps[Scene | None]:
        """Give the chosen classes one label. Return None if the frame has none of them."""
        if not self.labels:
            return None
        label, lookup = self.labels[0], np.arange(256, dtype=np.uint8)
        lookup[self.labels] = label
        labels = yield from space.stored("reading the labels", Derived(lookup.__getitem__, frame.labels), 16)
        region = Derived(partial(np.equal, label), labels)
        if (sample := (yield from sample_around(space, region))) is None:
            return None
        if self.asides:
            is_aside = Derived(partial(np.isin, test_elements=self.asides), labels)
            taken = yield from enclosed(space, is_aside, region)
            labels = Derived(lambda own, aside, taken: np.where(taken, label, own * ~aside), labels, is_aside, taken)
        return Scene(labels, label, frame.channels, frame.image.n_channels, steps, sample)

    def _outlines(self, space: Workspace, scene: Scene, is_painted: Field | None) -> Steps[Outlines]:
        outlines = (yield from redrawn(space, scene)) if self.redraws and min(scene.labels.shape) > 1 else None
        if outlines is None:
            return (yield from as_labelled(space, scene))
        if is_painted is None:
            return outlines
        return replace(outlines, region=Derived(np.where, is_painted, scene.region, outlines.region))


def _write(numbers: Field, offset: int, plane: np.ndarray, space: Workspace) -> None:
    """Put a frame's objects into its plane of the result, with their numbers raised by `offset`."""
    for block in cover(plane.shape, space.piece(plane.shape, 0, _PIXEL_BYTES)):
        own = numbers[block]
        np.add(own, offset, out=plane[block], where=own > 0)
