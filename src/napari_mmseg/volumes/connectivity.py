"""The share of each class that connects opposite faces of the specimen. For pores, that is the connected porosity."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from napari_mmseg.analysis.classes import named_axes
from napari_mmseg.core.regions import Region
from napari_mmseg.core.state import State, Steps
from napari_mmseg.kernels.tally import relabel
from napari_mmseg.methods.base import outcome
from napari_mmseg.volumes.blocks import Blocks, Frame, checked_labels, class_rows, over_frames, shares
from napari_mmseg.volumes.clusters import NEVER, BlockClusters, Clusters, block_clusters

# Under a mask, a face is the part of the specimen's surface that lies within this share of its length from its end.
# The very last plane alone would be a sliver of a cylinder's side, or a corner of an end that was cut at a slant.
_FACE_DEPTH = 0.05


def connectivity_table(state: State, together: Sequence[int] = ()) -> dict[str, list]:
    """Measure how much of each class connects opposite faces of the image, or of its mask.

    Voxels are connected if they share a face. Under a mask, a path must leave the mask within the first and the last
    5% of the mask's length along the axis.

    Parameters
    ----------
    state : State
        The result, in memory or in tiles.
    together : sequence of int
        Labels that count as one class, such as those of air and brine. They share the row of the lowest.

    Returns
    -------
    dict of str to list
        Columns with one row per class, and in a time-lapse per frame: label, name and share, and two for each axis.
        "connected along z" is the fraction of the class that lies in clusters which reach both faces. "connected share
        along z" is the same voxels' share of all labelled ones, which for pores is the connected porosity.

    Raises
    ------
    ValueError
        If the result lacks one of the labels in `together`.

    Examples
    --------
    >>> connected_porosity = connectivity_table(result)["connected share along z"][0]
    """
    return outcome(connectivity_steps(state, together))


def connectivity_steps(state: State, together: Sequence[int] = ()) -> Steps[dict[str, list]]:
    """Yield the progress of `connectivity_table`, and return its table."""
    joined = checked_labels(state, together) if len(together) else []
    lookup = np.arange(state.n_classes + 1)
    lookup[joined] = joined[:1]
    blocks, axis_of = Blocks(state), dict(zip(named_axes(state.image)[::-1], (2, 1, 0), strict=False))
    yield from blocks.prepare()
    frames, measured = blocks.frames(), []
    for frame in frames:
        steps = _frame_steps(blocks, frame, lookup if joined else None)
        pixels, connected = yield from over_frames(steps, frame.number, len(frames))
        columns = {"share": shares(pixels, pixels.sum())}
        for heading, whole in (("connected along", pixels), ("connected share along", pixels.sum())):
            columns |= {f"{heading} {name}": shares(connected[axis_of[name]], whole) for name in sorted(axis_of)[::-1]}
        measured.append(columns)
    table = class_rows(state, measured)
    name = " + ".join(state.model.names[label - 1] for label in joined)
    table["name"] = [name if label in joined else own for label, own in zip(table["label"], table["name"], strict=True)]
    rows = [row for row, label in enumerate(table["label"]) if label not in joined[1:]]
    return {heading: [column[row] for row in rows] for heading, column in table.items()}


def _frame_steps(blocks: Blocks, frame: Frame, lookup: np.ndarray | None) -> Steps[tuple[np.ndarray, np.ndarray]]:
    """Return the voxels of each class, and as (3, classes) those of them that connect the faces along each axis."""

    def find(region: Region) -> BlockClusters:
        labels = frame.read(region)
        corner = tuple(part.start for part in region)
        return block_clusters(labels if lookup is None else relabel(labels, lookup), corner)

    seams, n_classes = _Seams(frame.shape), blocks.state.n_classes
    yield from blocks.run("finding connected paths", find, frame.regions(blocks.block_pixels), seams.add)
    clusters = seams.joined()
    is_inside = clusters.labels > 0
    first = clusters.entries[is_inside].min(axis=0, initial=NEVER).astype(np.int64)
    last = clusters.exits[is_inside].max(axis=0, initial=-NEVER).astype(np.int64)
    depth = _FACE_DEPTH * (last - first)
    connects = (clusters.entries <= first + depth) & (clusters.exits >= last - depth)
    connected = [np.bincount(clusters.labels, clusters.sizes * along, n_classes + 1)[1:] for along in connects.T]
    return seams.pixels[1 : n_classes + 1], np.array(connected)


class _Face(NamedTuple):
    """The last plane of a block, which waits for the next block along that axis."""

    clusters: Clusters
    first_number: int  # of the block's first cluster, among those of all blocks
    plane: np.ndarray


class _Seams:
    """Joins the clusters of neighbouring blocks, which must come in the order of `cover`."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.pixels = np.zeros(256, np.int64)
        self._shape, self._count = shape, 0
        self._parts: list[Clusters] = []
        self._links = [np.zeros((2, 0), np.int64)]
        self._waiting: dict[tuple[int, ...], _Face] = {}  # by the axis and the corner of the block that comes next

    def add(self, region: Region, block: BlockClusters) -> None:
        corner, own = [part.start for part in region], block.clusters
        for axis, (part, (first, last)) in enumerate(zip(region, block.faces, strict=True)):
            if part.start == 0:
                own.entries[first, axis] = 0
            else:
                self._join(self._waiting.pop((axis, *corner)), _Face(own, self._count, first), axis, part.start)
            if part.stop == self._shape[axis]:
                own.exits[last, axis] = part.stop - 1
            else:
                self._waiting[axis, *corner[:axis], part.stop, *corner[axis + 1 :]] = _Face(own, self._count, last)
        self._parts.append(own)
        self._count += len(own.labels)
        self.pixels += block.pixels

    def joined(self) -> Clusters:
        """Return the clusters of the whole volume."""
        parts = Clusters(*map(np.concatenate, zip(*self._parts, strict=True)))
        links = np.concatenate(self._links, axis=1)
        graph = scipy.sparse.coo_array((np.ones(links.shape[1], bool), tuple(links)), (self._count, self._count))
        count, numbers = scipy.sparse.csgraph.connected_components(graph, directed=False)
        labels = np.zeros(count, np.uint8)
        labels[numbers] = parts.labels
        entries, exits = (np.full((count, 3), none, np.int32) for none in (NEVER, -NEVER))
        np.minimum.at(entries, numbers, parts.entries)
        np.maximum.at(exits, numbers, parts.exits)
        return Clusters(labels, np.bincount(numbers, parts.sizes), entries, exits)

    def _join(self, before: _Face, after: _Face, axis: int, index: int) -> None:
        """Link the clusters that meet at a seam, and note where the outside lies across it. `index` is of `after`."""
        count = len(after.clusters.labels)
        pairs = before.plane.astype(np.int64) * count + after.plane
        # Neighbouring voxels mostly repeat a pair, and dropping those first leaves little to sort.
        earlier, later = np.divmod(np.unique(pairs[np.diff(pairs, prepend=-1) != 0]), count)
        labels_before, labels_after = before.clusters.labels[earlier], after.clusters.labels[later]
        is_same = labels_before == labels_after
        self._links.append(np.array([earlier[is_same] + before.first_number, later[is_same] + after.first_number]))
        # These are the first plane of one block and the last of the other, so they outdo any entry or exit within.
        after.clusters.entries[later[labels_before == 0], axis] = index
        before.clusters.exits[earlier[labels_after == 0], axis] = index - 1
