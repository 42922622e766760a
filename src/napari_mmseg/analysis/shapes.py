"""The local thickness of classes. A pixel's is the diameter of the largest ball in its class that covers it."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from napari_mmseg.analysis.depths import depths
from napari_mmseg.analysis.frames_in_blocks import frames_of, steps_of, workspace_for
from napari_mmseg.analysis.units import heading_of
from napari_mmseg.core.regions import cells_in, shape_of, widened
from napari_mmseg.core.state import State, Steps
from napari_mmseg.kernels.balls import SLACK, SMALL, covering_radii, outermost_balls, raise_by_small_balls
from napari_mmseg.kernels.compiled import exact_kernel
from napari_mmseg.methods.base import outcome
from napari_mmseg.scale.checkpoint import Checkpoint
from napari_mmseg.scale.fields import Field, whole
from napari_mmseg.scale.passes import Block, Columns, Made, Pass, Workspace
from napari_mmseg.scale.state import TiledState

_ROUNDING = 1e-4  # keeps a thickness of exactly 2 or 4 pixels out of the range below
_RANGES = 80  # Each spans a factor of √2, so these are enough for any image.
_PIXEL_BYTES = 32
_HALO = int(SMALL + SLACK)


def local_thickness(region: np.ndarray, steps: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return the diameter of the largest disc or ball that lies in the region and covers each pixel, and 0 outside.

    The image's edge is no wall.
    """
    if region.all():
        return np.full(region.shape, np.nan, np.float32)
    finest, labels = float(np.min(steps)), np.ascontiguousarray(region, bool).view(np.uint8)
    relative_steps = np.divide(steps, finest)
    depth, sent = outcome(_balls(Workspace("thickness"), labels, relative_steps))
    return 2 * finest * _radii(relative_steps, sent.blocks[0], labels, whole(depth), sent.mail(0))


def thickness_table(state: State, unit: str | None = None) -> dict[str, list]:
    """Per frame and class, the share of its pixels in each range of local thickness. For pores, that is their size.

    The ranges are the same for all images of one pixel size.
    """
    return outcome(measuring_thickness(state, unit))


def measuring_thickness(state: State, unit: str | None, checkpoint: Checkpoint | None = None) -> Steps[dict[str, list]]:
    """Yield the progress, and return `thickness_table`. A result in tiles resumes from the checkpoint."""
    if isinstance(state, TiledState):
        yield from state.keep_labels(checkpoint)
    image, finest, rows = state.image, float(steps_of(state.image).min()), []
    space = workspace_for(image, state, "measuring thickness", _PIXEL_BYTES, checkpoint)
    for frame in frames_of(image, state):
        counts, sums = yield from _histograms(
            frame.part_of(space, 3 + len(frame.shape)), frame.labels, steps_of(image) / finest
        )
        for label, name in enumerate(state.model.names, 1):
            for index in np.flatnonzero(counts[label]).tolist():
                low, pixels = finest * 2 ** (index / 2), int(counts[label, index])
                mean, share = finest * float(sums[label, index]) / pixels, pixels / float(counts[label].sum())
                rows.append((frame.number, label, name, low, low * math.sqrt(2), mean, pixels, share))
    lengths = (heading_of(heading, unit) for heading in ("thickness from", "thickness to", "mean thickness"))
    headings = ("frame", "label", "name", *lengths, "pixels", "share of class")
    table = {heading: [row[column] for row in rows] for column, heading in enumerate(headings)}
    return {heading: column for heading, column in table.items() if heading != "frame" or image.time_axis is not None}


def with_mean_thickness(table: dict[str, list], thickness: dict[str, list]) -> dict[str, list]:
    """A table of classes or frames, with the mean over each row's pixels as a further column."""
    heading = next(name for name in thickness if name.startswith("mean thickness"))
    keys = [name for name in ("frame", "label") if name in table]
    sums: dict[tuple, np.ndarray] = {}
    for mean, pixels, *key in zip(*(thickness[name] for name in (heading, "pixels", *keys)), strict=True):
        sums[tuple(key)] = sums.get(tuple(key), 0) + np.array([mean * pixels, pixels])
    rows = zip(*(table[name] for name in keys), strict=True)
    return table | {heading: [float(np.divide(*sums[key])) if key in sums else None for key in rows]}


def _histograms(space: Workspace, labels: Field, steps: np.ndarray) -> Steps[np.ndarray]:
    """Return for each label and range of thickness the number of pixels, and the sum of their thickness."""
    labels = yield from space.stored("reading the labels", labels, _PIXEL_BYTES)
    depth, sent = yield from _balls(space, labels, steps)
    inputs = [(labels, _HALO), (depth, _HALO)]
    done = yield from space.run("filling balls", partial(_count, steps), inputs, sent.piece, mail=sent)
    histograms = np.zeros((2, 256, _RANGES))
    for notes in done.notes("histograms"):
        histograms[:, : notes[""].shape[1]] += notes[""]
    return histograms


def _balls(space: Workspace, labels: Field, steps: np.ndarray) -> Steps[tuple[Field, Pass]]:
    """Return the depths, and the pass that sends each ball to all the blocks that it reaches, however large it is."""
    depth = yield from depths(space, labels, steps, within_chords=True)
    piece = space.piece(labels.shape, _HALO, _PIXEL_BYTES)
    sent = yield from space.run("finding balls", partial(_send, steps, piece), [(depth, 0), (labels, 0)], piece)
    return depth, sent


def _send(steps: np.ndarray, piece: tuple[int, ...], block: Block, depth: np.ndarray, labels: np.ndarray) -> Made:
    if np.isinf(depth.flat[0]):  # The frame has only one label, so nothing limits a ball.
        return Made()
    balls, ndim, notes = outermost_balls(_as_volume(depth), _as_volume(labels), _volume_steps(steps)), len(steps), {}
    centres, reaches = balls[:, 3 - ndim : 3], balls[:, 3] + SLACK
    reached = widened(block.core, np.ceil(reaches.max(initial=0) / steps).astype(int), block.frame_shape)
    for number, other in cells_in(reached, block.frame_shape, piece):
        if number == block.number:
            notes[f"{number}/balls"] = balls
            continue
        # The other block gets the centres as counted from its own corner, which keeps them exact as float32.
        shift = np.array([part.start for part in other]) - block.corner()
        squares = np.zeros(len(balls), np.float32)
        for along, first, side, step in zip(centres.T, shift.tolist(), shape_of(other), steps.tolist(), strict=True):
            squares += np.square((along - along.clip(first, first + side - 1)) * step)
        if len(sent := balls[squares <= np.square(reaches + 0.01)]):
            sent[:, 3 - ndim : 3] -= shift
            notes[f"{number}/balls"] = sent
    return Made(notes=notes)


def _radii(
    steps: np.ndarray, block: Block, labels: np.ndarray, depth: np.ndarray, mail: Iterable[Columns]
) -> np.ndarray:
    """Return the radius of the largest ball over each pixel of a block, whose arrays have the halo of small balls."""
    inner, volume, steps = block.inner(_HALO), _as_volume(labels), _volume_steps(steps)
    if np.isinf(depth.flat[0]):
        return np.zeros(shape_of(inner), np.float32)
    balls = np.concatenate([notes["balls"] for notes in mail])
    balls[:, 3 - labels.ndim : 3] += [part.start for part in inner]
    radii = covering_radii(volume, balls, steps)
    raise_by_small_balls(radii, _as_volume(depth), volume, steps)
    return radii.reshape(labels.shape)[inner]


def _count(steps: np.ndarray, block: Block, labels: np.ndarray, depth: np.ndarray, mail: Iterable[Columns]) -> Made:
    radii, labels = _radii(steps, block, labels, depth, mail), labels[block.inner(_HALO)]
    return Made(notes={"histograms": _tally(labels.ravel(), radii.ravel(), int(labels.max()) + 1)})


def _as_volume(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values).reshape(-1, *values.shape[-2:])


def _volume_steps(steps: np.ndarray) -> np.ndarray:
    return np.array([1.0, *steps])[-3:]


@exact_kernel
def _tally(labels: np.ndarray, radii: np.ndarray, n_labels: int) -> np.ndarray:
    histograms, start = np.zeros((2, n_labels, _RANGES)), 0
    for stop in range(1, len(labels) + 1):
        if stop == len(labels) or radii[stop] != radii[start] or labels[stop] != labels[start]:
            thickness = 2 * radii[start]
            if thickness > 0:
                index = int(2 * np.log2(thickness) + _ROUNDING)
                histograms[0, labels[start], index] += stop - start
                histograms[1, labels[start], index] += (stop - start) * thickness
            start = stop
    return histograms
