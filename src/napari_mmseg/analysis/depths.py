"""Exact distances from an outline, in a frame of any size."""

import math
from functools import partial

import numpy as np

from napari_mmseg.core.state import Steps
from napari_mmseg.kernels.balls import limit_to_half_chords
from napari_mmseg.kernels.distances import add_axis, first_squares
from napari_mmseg.scale.fields import Field
from napari_mmseg.scale.passes import Block, Made, Workspace

_PIXEL_BYTES = 20


def depths(space: Workspace, labels: Field, steps: np.ndarray, within_chords: bool = False) -> Steps[Field]:
    """Return the field of `depth_in`, for `steps` in units of the finest.

    No halo would be wide enough for every cavity. The transform is separable, though, so each axis gets a pass whose
    blocks span the frame along that axis. With `within_chords`, no depth is more than half of the label's width along
    an axis through the pixel, which makes it the radius of a ball that fits.
    """
    maps: list[Field] = []
    for axis in reversed(range(len(steps))):
        piece = space.piece(labels.shape, 0, _PIXEL_BYTES, lines=axis)
        step, work = (
            f"distances, {len(steps) - axis} of {len(steps)}",
            partial(_along, axis, steps[axis], within_chords),
        )
        maps = (yield from space.run(step, work, [(each, 0) for each in (labels, *maps)], piece)).maps
    return maps[0]


def _along(axis: int, step: float, within_chords: bool, block: Block, labels: np.ndarray, *so_far: np.ndarray) -> Made:
    """Take in one more axis. The maps are the squared depths and any limits, and after the last axis the depths."""
    labels = np.ascontiguousarray(labels).view(np.uint8)
    # Nothing else reads the maps of the pass before, so they are changed in place.
    maps = so_far or [first_squares(labels) for _ in range(1 + within_chords)]
    add_axis(maps[0], labels, axis, step)
    if within_chords:
        lines = (math.prod(labels.shape[:axis]), labels.shape[axis], -1)
        limit_to_half_chords(maps[1].reshape(lines), labels.reshape(lines), float(step))
    if axis > 0:
        return Made(maps)
    depth = np.sqrt(maps[0], out=maps[0])
    return Made([np.minimum(depth, maps[-1], out=depth)])
