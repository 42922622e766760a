"""The connected clusters of every class in one block, found on runs of equal labels along the last axis."""

from typing import NamedTuple

import numpy as np

from napari_mmseg.kernels.compiled import exact_kernel

NEVER = 2**31 - 1  # the entry of a cluster that has none; its negative is the exit of one that has none


class Clusters(NamedTuple):
    """Sets of voxels of one label that are joined through their faces. Label 0 is the outside of the specimen.

    A cluster's entry along an axis is the lowest index at which one of its voxels comes just after the outside. Its
    exit is the highest index at which one comes just before the outside.
    """

    labels: np.ndarray  # (N,)
    sizes: np.ndarray  # (N,)
    entries: np.ndarray  # (N, 3)
    exits: np.ndarray  # (N, 3)


class BlockClusters(NamedTuple):
    """Only the clusters that may matter: those on the block's faces, and those with an entry and an exit."""

    clusters: Clusters
    faces: list[tuple[np.ndarray, np.ndarray]]  # for each axis, the cluster of each voxel in the first and last plane
    pixels: np.ndarray  # (256,) the voxels of each label in the whole block


def block_clusters(labels: np.ndarray, corner: tuple[int, ...]) -> BlockClusters:
    """Find the clusters in a 3-D block of uint8 labels, whose first voxel has the index `corner`."""
    is_start = np.ones(labels.shape, bool)
    np.not_equal(labels[..., 1:], labels[..., :-1], out=is_start[..., 1:])
    starts = np.append(np.flatnonzero(is_start), labels.size)
    run_labels = labels.ravel()[starts[:-1]]
    entries, exits = (np.full((len(run_labels), 3), none, np.int32) for none in (NEVER, -NEVER))
    sizes, roots = np.diff(starts), np.arange(len(run_labels), dtype=np.int32)
    pixels = np.bincount(run_labels, sizes, 256).astype(np.int64)
    _join_runs(starts, run_labels, np.array(labels.shape), np.array(corner), roots, sizes, entries, exits)

    faces = [roots[_runs_in_plane(starts, labels.shape, axis, at)] for axis in range(3) for at in (0, -1)]
    is_kept = np.zeros(len(roots), bool)
    own = np.flatnonzero(roots == np.arange(len(roots)))
    is_kept[own] = (entries[own] <= exits[own]).any(axis=1)
    for face in faces:
        is_kept[face] = True
    kept, numbers = np.flatnonzero(is_kept), np.cumsum(is_kept, dtype=np.int32) - 1
    clusters = Clusters(run_labels[kept], sizes[kept], entries[kept], exits[kept])
    return BlockClusters(clusters, [(numbers[faces[n]], numbers[faces[n + 1]]) for n in (0, 2, 4)], pixels)


def _runs_in_plane(starts: np.ndarray, shape: tuple[int, ...], axis: int, at: int) -> np.ndarray:
    """Return the run that each voxel of one plane belongs to."""
    lines = [np.arange(size)[[at]] if each == axis else np.arange(size) for each, size in enumerate(shape)]
    return np.searchsorted(starts, np.ravel_multi_index(np.ix_(*lines), shape).ravel(), "right") - 1


@exact_kernel
def _root(roots: np.ndarray, run: int) -> int:
    while roots[run] != run:
        roots[run] = roots[roots[run]]
        run = roots[run]
    return run


@exact_kernel
def _join_runs(
    starts: np.ndarray,
    labels: np.ndarray,
    shape: np.ndarray,
    corner: np.ndarray,
    roots: np.ndarray,
    sizes: np.ndarray,
    entries: np.ndarray,
    exits: np.ndarray,
) -> None:
    """Point each run at the first run of its cluster, and gather the cluster's size, entries and exits there.

    `starts` are flat indices, with the block's size as the last. This is union-find over the runs that overlap.
    """
    for axis, stride in enumerate((shape[1] * shape[2], shape[2], 1)):
        other, line_end, index = 0, 0, 0
        for run in range(len(labels)):
            start, label = starts[run], labels[run]
            if start >= line_end:  # Dividing is slow, and the index along this axis is the same until here.
                line_end, index = (start // stride + 1) * stride, start // stride % shape[axis]
            if index == 0:
                continue
            # The voxels just before this run along the axis lie from `first` up to `stop`.
            first = start - stride
            stop = start if axis == 2 else starts[run + 1] - stride
            while starts[other + 1] <= first:
                other += 1
            neighbour = other
            while starts[neighbour] < stop:
                if labels[neighbour] == label:
                    mine, theirs = _root(roots, run), _root(roots, neighbour)
                    roots[max(mine, theirs)] = min(mine, theirs)
                elif labels[neighbour] == 0:
                    entries[run, axis] = corner[axis] + index
                elif label == 0:
                    exits[neighbour, axis] = corner[axis] + index - 1
                neighbour += 1
    for run in range(len(labels)):
        root = roots[run] = roots[roots[run]]  # Every run points at an earlier one, which is settled by now.
        if root != run:
            sizes[root] += sizes[run]
            for axis in range(3):
                entries[root, axis] = min(entries[root, axis], entries[run, axis])
                exits[root, axis] = max(exits[root, axis], exits[run, axis])
