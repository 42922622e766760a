"""A class or an object as a closed surface of triangles."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
import skimage

from napari_mmseg.analysis.classes import measured_axes
from napari_mmseg.core.image import Image, Layout
from napari_mmseg.core.limits import format_size, memory_limit
from napari_mmseg.core.mesh import Mesh
from napari_mmseg.core.regions import Region, cover, grown
from napari_mmseg.core.state import State, Steps
from napari_mmseg.methods.base import outcome
from napari_mmseg.volumes.blocks import Blocks, Frame, checked_labels
from napari_mmseg.volumes.occupancy import Extent, Occupancy, Select, extent_steps, occupancy_steps

USABLE_TRIANGLES = 1_000_000  # what viewers and slicers handle with ease; an STL file of them has 50 MB
_TRIANGLE_BYTES = 120  # at the peak, while the blocks' vertices are welded
_MARCHED_CELLS = 2**19  # per block; marching cubes is slow enough for larger blocks to delay a stop


def class_mesh(state: State, label: int | Sequence[int], step: int | None = None, frame: int = 0) -> Mesh:
    """Return the surface of a class of a volume. It is closed, also where the class meets the edge of the image.

    Parameters
    ----------
    state : State
        The result, in memory or in tiles.
    label : int or sequence of int
        The class, or several that count as one.
    step : int, optional
        The side of the cells that the mesh is made on, in voxels along the finest axis. The default is the smallest
        step that gives at most about a million triangles. `Mesh.step` says which that was.
    frame : int
        The frame of a time-lapse, from 0.

    Returns
    -------
    Mesh
        The surface, which `write_mesh` saves.

    Raises
    ------
    ValueError
        If the image is 2-D, the class has no voxel, or the mesh at this step would not fit in memory.

    Examples
    --------
    >>> write_mesh("pores.stl", class_mesh(result, 1), file.calibration)
    """
    return outcome(class_mesh_steps(state, label, step, frame))


def object_mesh(state: State, objects: Any, number: int, step: int | None = None, frame: int = 0) -> Mesh:
    """Return the closed surface of one object of a volume.

    Parameters
    ----------
    state : State
        The result, which gives the axes and the spacing.
    objects : array of int
        A label image of the result's shape, such as that of `find_objects`. It may be a dask or Zarr array.
    number : int
        The object's number in `objects`.
    step, frame
        As for `class_mesh`.

    Returns
    -------
    Mesh
        The surface, which `write_mesh` saves.

    Raises
    ------
    ValueError
        If the image is 2-D, there is no such object, or the mesh at this step would not fit in memory.

    Examples
    --------
    >>> grain = object_mesh(result, find_objects(result, 2), 17)
    """
    return outcome(object_mesh_steps(state, objects, number, step, frame))


def class_mesh_steps(state: State, label: int | Sequence[int], step: int | None = None, frame: int = 0) -> Steps[Mesh]:
    """Yield the progress of `class_mesh`, and return its mesh."""
    labels, blocks = checked_labels(state, label), Blocks(state)
    check_mesh(state.image, step, frame)
    yield from blocks.prepare()
    volume = blocks.frames()[frame]
    names = " or ".join(state.model.names[each - 1] for each in labels)
    return (yield from _mesh_steps(blocks, volume, labels, step, f"No voxel belongs to {names}, so it has no surface."))


def object_mesh_steps(state: State, objects: Any, number: int, step: int | None = None, frame: int = 0) -> Steps[Mesh]:
    """Yield the progress of `object_mesh`, and return its mesh."""
    if tuple(objects.shape) != state.image.shape:
        raise ValueError(f"The objects have shape {objects.shape}, but the result has {state.image.shape}.")
    if not isinstance(number, int | np.integer) or number < 1:
        raise ValueError(f"Objects are numbered from 1, so there is no object {number!r}.")
    check_mesh(state.image, step, frame)
    blocks = Blocks(state)
    volume = blocks.frames(objects)[frame]
    return (yield from _mesh_steps(blocks, volume, [int(number)], step, f"There is no object {number}."))


def check_mesh(layout: Image | Layout, step: int | None, frame: int) -> None:
    """Refuse a mesh that could not be made of any class of this image."""
    n_frames = 1 if layout.time_axis is None else layout.shape[layout.time_axis]
    if len(measured_axes(layout)) < 3:
        raise ValueError("A mesh needs a volume, and this image is 2-D.")
    if step is not None and (not isinstance(step, int | np.integer) or step < 1):
        raise ValueError(f"A mesh's step must be a whole number of voxels from 1, not {step!r}.")
    if not isinstance(frame, int | np.integer) or not 0 <= frame < n_frames:
        raise ValueError(f"There is no frame {frame!r}. The image has {n_frames}, counted from 0.")


def _mesh_steps(blocks: Blocks, volume: Frame, labels: list[int], step: int | None, if_empty: str) -> Steps[Mesh]:
    axes = measured_axes(volume.image)
    spacing = tuple(volume.image.spacing[axis] for axis in axes)
    select = _selector(volume, labels)
    if (extent := (yield from extent_steps(blocks, select, volume.shape))) is None:
        raise ValueError(if_empty)

    def steps_for(step: int) -> tuple[int, ...]:
        """Cells are as near to cubes as the voxels allow, and no longer than what is to be enclosed."""
        sides = (max(round(step * min(spacing) / each), 1) for each in spacing)
        return tuple(min(side, part.stop - part.start) for side, part in zip(sides, extent.box, strict=True))

    step = _chosen_step(extent, steps_for, step)
    occupancy = yield from occupancy_steps(blocks, select, extent, steps_for(step))
    points, faces = yield from _marching_steps(blocks, occupancy)
    return Mesh(occupancy.to_voxels(points) * spacing, faces, step, tuple(axes), spacing)


def _selector(volume: Frame, labels: list[int]) -> Select:
    def select(region: Region) -> np.ndarray:
        block = volume.read(region)
        chosen = block == labels[0]
        for label in labels[1:]:
            chosen |= block == label
        return chosen

    return select


def _chosen_step(extent: Extent, steps_for: Callable[[int], tuple[int, ...]], wanted: int | None) -> int:
    limit = memory_limit()
    fitting = max(limit / 2 / _TRIANGLE_BYTES, 100)
    most = min(USABLE_TRIANGLES, fitting) if wanted is None else fitting
    least = next(step for step in count(wanted or 1) if extent.triangles(steps_for(step)) <= most)
    if wanted is not None and least > wanted:
        raise ValueError(
            f"At step {wanted} the mesh would have about {extent.triangles(steps_for(wanted)) / 1e6:,.1f} million "
            f"triangles, too many for the memory limit of {format_size(limit)}. Use a step of {least} or more."
        )
    return int(least)


def _marching_steps(blocks: Blocks, occupancy: Occupancy) -> Steps[tuple[np.ndarray, np.ndarray]]:
    """Return the vertices, as indices into the cells, and the faces. Blocks share their last plane with the next."""
    vertices: list[np.ndarray] = []
    faces: list[np.ndarray] = []

    def march(region: Region) -> tuple[np.ndarray, np.ndarray] | None:
        cells = occupancy.cells[tuple(slice(part.start, part.stop + 1) for part in region)]
        if not cells.min() < occupancy.level < cells.max():
            return None
        points, triangles, *_ = skimage.measure.marching_cubes(cells, occupancy.level, gradient_direction="ascent")
        return points.astype(np.float64) + [part.start for part in region], triangles

    def keep(_: Region, marched: tuple[np.ndarray, np.ndarray] | None) -> None:
        if marched is not None:
            vertices.append(marched[0])
            faces.append(marched[1])

    cubes = tuple(size - 1 for size in occupancy.cells.shape)
    regions = cover(cubes, grown((1, 1, 1), cubes, min(_MARCHED_CELLS, blocks.block_pixels)))
    yield from blocks.run("making the mesh", march, regions, keep)
    return _welded(vertices, faces, occupancy.cells.shape)


def _welded(
    vertices: list[np.ndarray], faces: list[np.ndarray], shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Join the blocks' meshes, so that a vertex on a seam is there once.

    A vertex lies between two cells, or amid eight. That place names it exactly, however its coordinates were rounded.
    """
    doubled = [2 * size for size in shape]
    places = [np.ravel_multi_index((np.floor(own) + np.ceil(own)).astype(np.int64).T, doubled) for own in vertices]
    _, firsts, numbers = np.unique(np.concatenate(places), return_index=True, return_inverse=True)
    by_block = np.split(numbers.astype(np.int32), np.cumsum([len(own) for own in vertices[:-1]], dtype=int))
    return np.concatenate(vertices)[firsts], np.concatenate(
        [new[own] for new, own in zip(by_block, faces, strict=True)]
    )
