"""Objects as polygons that run along the edges of their pixels, so that filling them gives the same pixels again."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import scipy
import skimage

from napari_mmseg.core.regions import cover
from napari_mmseg.exports.groups import Group, Plane
from napari_mmseg.kernels.compiled import exact_kernel

_TILE = 2048

# Its outer ring comes first, and then its holes. A ring is (n, 2) corners as x and y, and does not repeat its first.
Polygon = list[np.ndarray]


def polygons_of(group: Group, plane: Plane) -> Iterator[tuple[int, list[Polygon]]]:
    """Yield the number and the parts of each object in a plane. Only a tile or a large object is in memory at once."""
    boxes: dict[int, list[int]] = {}
    wanted = group.rows_in(plane)
    for rows, columns in cover(plane.shape_in(group.objects), (_TILE, _TILE)):
        numbers, ranks = _ranked(plane.read(group.objects, rows, columns))
        for number, (down, across) in zip(numbers.tolist(), scipy.ndimage.find_objects(ranks), strict=True):
            if wanted is None or number in wanted:
                box = [rows.start + down.start, columns.start + across.start]
                box += [-rows.start - down.stop, -columns.start - across.stop]  # negated, so that `min` joins boxes
                boxes[number] = list(map(min, box, boxes.get(number, box)))
    by_tile = defaultdict(list)
    for number, box in sorted(boxes.items()):
        by_tile[box[0] // _TILE, box[1] // _TILE].append(number)
    for own in by_tile.values():
        top, left, bottom, right = np.abs(np.min([boxes[number] for number in own], axis=0)).tolist()
        labels = plane.read(group.objects, slice(top, bottom), slice(left, right))
        yield from _traced(np.where(np.isin(labels, own), labels, 0), (left, top))


def _ranked(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of the objects, and the label image with their ranks from 1, since a number may be huge."""
    inside, ranks = labels != 0, np.zeros(labels.shape, np.int32)
    numbers, places = np.unique(labels[inside].astype(np.int64), return_inverse=True)
    ranks[inside] = places + 1
    return numbers, ranks


def _traced(labels: np.ndarray, corner: tuple[int, int]) -> Iterator[tuple[int, list[Polygon]]]:
    numbers, ranks = _ranked(labels)
    parts = np.pad(skimage.measure.label(ranks, connectivity=1).astype(np.int32), 1)
    corners, ends = _rings(parts)
    rings = np.split(corners, ends[:-1])
    polygons: dict[int, dict[int, Polygon]] = defaultdict(lambda: defaultdict(list))
    for ring in rings:
        x, y = ring[0]  # A ring starts at the top left corner of one of its part's pixels, or on its top edge.
        polygons[ranks[y - 1, x - 1]][parts[y, x]].append(ring[1:] + np.subtract(corner, 1))
    for rank in sorted(polygons):
        yield int(numbers[rank - 1]), list(polygons[rank].values())


@exact_kernel
def _rings(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Walk around each 4-connected part and each of its holes, with the part on the right hand.

    Return the rings one after another, and where each ends. A ring is the pixel that it started from, and then its
    corners. The scan meets a part's outer ring before its holes.
    """
    is_walked = np.zeros(parts.shape, np.bool_)  # the top edge of each pixel
    points, ends = [(0, 0)][:0], [0][:0]
    for top in range(1, parts.shape[0] - 1):
        for left in range(1, parts.shape[1] - 1):
            part = parts[top, left]
            if part == 0 or parts[top - 1, left] == part or is_walked[top, left]:
                continue
            points.append((left, top))
            x, y, dx, dy = left, top, 1, 0
            while not (dx == 1 and is_walked[y, x]):
                if dx == 1:
                    is_walked[y, x] = True
                x, y = x + dx, y + dy
                # Turning left first keeps apart two holes that meet at a corner, so no ring ever touches itself.
                if parts[y + (dy - dx - 1) // 2, x + (dx + dy - 1) // 2] == part:
                    dx, dy = dy, -dx
                elif parts[y + (dy + dx - 1) // 2, x + (dx - dy - 1) // 2] != part:
                    dx, dy = -dy, dx
                else:
                    continue
                points.append((x, y))
            ends.append(len(points))
    return np.array(points), np.array(ends)
