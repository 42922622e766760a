"""The balls that fit inside the labels of a volume, and the largest of them that covers each pixel.

Arrays have three axes; a plane is a volume of one slice. A ball is a float32 row of z, y and x in pixels, its radius
and its label. `steps` is the pixel size per axis, in the unit of the radii.
"""

import numpy as np

from napari_mmseg.kernels.compiled import exact_kernel, inner_kernel, kernel

SLACK = 0.5  # how far a ball may be off the grid, in units of the finest step
# Most balls are no larger than this radius. They are quicker to draw all at once than to sort out.
SMALL = 2.49
_LEAF = 512  # pixels in the smallest box that the volume is divided into
_LEVELS = 64  # more than the times that any volume can be halved
_NONE, _DEEPER = -1, -2  # in place of a host


@exact_kernel
def limit_to_half_chords(limits: np.ndarray, labels: np.ndarray, step: float) -> None:
    """Lower the limit in the middle of each run of one label along the middle axis to half of the run's length.

    Depth runs to the centre of the first pixel outside, which in the middle of an odd run is half a pixel too far.
    A run that reaches the edge of the array has no length.
    """
    starts = np.empty(labels.shape[2], np.int64)
    for outer in range(labels.shape[0]):
        starts[:] = 0
        for stop in range(1, labels.shape[1]):
            for line in range(labels.shape[2]):
                if labels[outer, stop, line] != labels[outer, stop - 1, line]:
                    length, middle = stop - starts[line], (stop + starts[line]) // 2
                    if starts[line] > 0 and length % 2:
                        limits[outer, middle, line] = min(limits[outer, middle, line], length * step / 2)
                    starts[line] = stop


def outermost_balls(depth: np.ndarray, labels: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return the balls that are not `SMALL` and do not lie in another. A pixel's depth is the radius of its ball.

    Each pixel gets a *host*, a ball that holds its own. It tries the hosts of its neighbours, and settles the deeper
    neighbours first if those fail. Only then does it become a host itself.
    """
    # NumPy's large arrays are quicker to fill than numba's. Memory is taken only for the rows that get used.
    balls, waiting = np.empty((depth.size, 5), np.float32), np.empty((depth.size, 3), np.int32)
    return balls[: _find_hosts(depth, labels, steps, np.full(depth.shape, _NONE, np.int32), balls, waiting)].copy()


@exact_kernel
def _find_hosts(
    depth: np.ndarray, labels: np.ndarray, steps: np.ndarray, hosts: np.ndarray, balls: np.ndarray, waiting: np.ndarray
) -> int:
    """Fill `balls` with the hosts, and return their number."""
    planes, rows, columns = depth.shape
    count = 0
    for z0 in range(planes):
        for y0 in range(rows):
            for x0 in range(columns):
                if depth[z0, y0, x0] <= SMALL or hosts[z0, y0, x0] >= 0:
                    continue
                before = hosts[z0, y0, max(x0 - 1, 0)]
                if before >= 0 and _holds(balls, before, z0, y0, x0, depth, labels, steps):
                    hosts[z0, y0, x0] = before
                    continue
                waiting[0, 0], waiting[0, 1], waiting[0, 2], n_waiting = z0, y0, x0, 1
                while n_waiting:
                    z, y, x = waiting[n_waiting - 1, 0], waiting[n_waiting - 1, 1], waiting[n_waiting - 1, 2]
                    host = _host_or_deeper(balls, hosts, z, y, x, depth, labels, steps, waiting, n_waiting)
                    if host == _DEEPER:
                        n_waiting += 1
                        continue
                    if host == _NONE:
                        balls[count, 0], balls[count, 1], balls[count, 2] = z, y, x
                        balls[count, 3], balls[count, 4] = depth[z, y, x], labels[z, y, x]
                        host, count = count, count + 1
                    hosts[z, y, x], n_waiting = host, n_waiting - 1
    return count


@inner_kernel
def _host_or_deeper(
    balls: np.ndarray,
    hosts: np.ndarray,
    z: int,
    y: int,
    x: int,
    depth: np.ndarray,
    labels: np.ndarray,
    steps: np.ndarray,
    waiting: np.ndarray,
    place: int,
) -> int:
    """Return a neighbour's host that holds this pixel's ball, or put its deepest unsettled neighbour in `waiting`."""
    outcome, tried, deepest = _NONE, -1, depth[z, y, x]
    for k in range(max(z - 1, 0), min(z + 2, depth.shape[0])):
        for j in range(max(y - 1, 0), min(y + 2, depth.shape[1])):
            for i in range(max(x - 1, 0), min(x + 2, depth.shape[2])):
                host = hosts[k, j, i]
                if host >= 0:
                    if host != tried and _holds(balls, host, z, y, x, depth, labels, steps):
                        return host
                    tried = host
                elif depth[k, j, i] > deepest and labels[k, j, i] == labels[z, y, x]:
                    outcome, deepest = _DEEPER, depth[k, j, i]
                    waiting[place, 0], waiting[place, 1], waiting[place, 2] = k, j, i
    return outcome


@inner_kernel
def _holds(
    balls: np.ndarray, host: int, z: int, y: int, x: int, depth: np.ndarray, labels: np.ndarray, steps: np.ndarray
) -> bool:
    room = np.float64(balls[host, 3]) - depth[z, y, x]
    dz, dy, dx = (balls[host, 0] - z) * steps[0], (balls[host, 1] - y) * steps[1], (balls[host, 2] - x) * steps[2]
    return (room >= 0) & (balls[host, 4] == labels[z, y, x]) & (dz * dz + dy * dy + dx * dx <= (room + SLACK) ** 2)


@kernel
def raise_by_small_balls(radii: np.ndarray, depth: np.ndarray, labels: np.ndarray, steps: np.ndarray) -> None:
    """Raise each pixel's radius to that of the largest `SMALL` ball of its label that covers it."""
    planes, rows, columns = depth.shape
    most = ((SMALL + SLACK) / steps).astype(np.int64)
    for z in range(planes):
        for y in range(rows):
            if radii[z, y].min() >= SMALL:
                continue
            for k in range(max(z - most[0], 0), min(z + most[0] + 1, planes)):
                for j in range(max(y - most[1], 0), min(y + most[1] + 1, rows)):
                    for shift in range(-most[2], most[2] + 1):
                        square = ((k - z) * steps[0]) ** 2 + ((j - y) * steps[1]) ** 2 + (shift * steps[2]) ** 2
                        least = np.float32(np.sqrt(square) - SLACK - 1e-6)
                        if least <= SMALL and abs(shift) < columns:
                            here, there, length = max(-shift, 0), max(shift, 0), columns - abs(shift)
                            own, theirs = labels[z, y, here:], labels[k, j, there:]
                            _raise_row(radii[z, y, here:], depth[k, j, there:], own, theirs, length, least)


@inner_kernel
def _raise_row(
    radii: np.ndarray, depth: np.ndarray, own: np.ndarray, theirs: np.ndarray, length: int, least: float
) -> None:
    for n in range(length):
        covers = (depth[n] >= least) & (depth[n] <= np.float32(SMALL)) & (own[n] == theirs[n])
        radii[n] = max(radii[n], depth[n] if covers else np.float32(0))


def covering_radii(labels: np.ndarray, balls: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return for each pixel the radius of the largest ball of its label that covers it. The balls may lie outside."""
    radii, lists = np.empty(labels.shape, np.float32), np.empty((5, 6 * len(balls)), np.float32)
    lists[:, : len(balls)] = balls.T
    _fill_with_balls(radii, labels, lists, len(balls), steps)
    return radii


@kernel
def _fill_with_balls(radii: np.ndarray, labels: np.ndarray, lists: np.ndarray, count: int, steps: np.ndarray) -> None:
    """The balls are the first `count` columns of `lists`, whose other columns are working space.

    The volume is halved again and again. A box keeps only the balls that reach it and are larger than its *floor*, the
    largest ball that holds all of it. A large ball therefore costs only where its surface decides something.
    """
    leaf = np.array((1, 16, 32) if labels.shape[0] == 1 else (8, 8, 8))
    offsets = np.empty((3, _LEAF), np.float32)
    for n, (k, j, i) in enumerate(np.ndindex(leaf[0], leaf[1], leaf[2])):
        offsets[0, n], offsets[1, n], offsets[2, n] = k * steps[0], j * steps[1], i * steps[2]
    # Each box that waits has its two corners, and the range of `lists` that holds the balls of the box around it.
    boxes, floors = np.zeros((_LEVELS, 8), np.int64), np.zeros(_LEVELS, np.float32)
    reaching, own, best = np.empty(count, np.float32), np.zeros(_LEAF, np.float32), np.empty(_LEAF, np.float32)
    boxes[0, 3], boxes[0, 4], boxes[0, 5] = labels.shape
    boxes[0, 7], n_boxes = count, 1
    while n_boxes:
        n_boxes -= 1
        box, first = boxes[n_boxes], boxes[n_boxes, 7]
        if lists.shape[1] < 2 * first - box[6]:
            lists = np.concatenate((lists, lists), axis=1)
        stop, floor = _reaching(lists, reaching, box, floors[n_boxes], steps)
        axis, longest = -1, 0.0
        for each in range(3):
            if box[3 + each] - box[each] > leaf[each] and (box[3 + each] - box[each]) * steps[each] > longest:
                axis, longest = each, (box[3 + each] - box[each]) * steps[each]
        if stop == first:
            radii[box[0] : box[3], box[1] : box[4], box[2] : box[5]] = floor
        elif axis < 0:
            best[:] = floor
            _cover_leaf(radii, labels, lists[:, first:stop], box, steps, leaf, offsets, own, best)
        else:
            box[6], box[7], floors[n_boxes], floors[n_boxes + 1] = first, stop, floor, floor
            for n in range(8):
                boxes[n_boxes + 1, n] = box[n]
            middle = box[axis] + (box[3 + axis] - box[axis] + leaf[axis]) // (2 * leaf[axis]) * leaf[axis]
            box[axis], boxes[n_boxes + 1, 3 + axis] = middle, middle
            n_boxes += 2


@inner_kernel
def _reaching(
    lists: np.ndarray, reaching: np.ndarray, box: np.ndarray, floor: float, steps: np.ndarray
) -> tuple[int, float]:
    """Append to `lists` the balls that matter in a box. Return where they end, and the box's floor."""
    single, zero, first, stop = np.float32, np.float32(0), box[6], box[7]
    mz, my = single((box[0] + box[3] - 1) / 2), single((box[1] + box[4] - 1) / 2)
    mx = single((box[2] + box[5] - 1) / 2)
    sz, sy, sx = single(steps[0]), single(steps[1]), single(steps[2])
    hz, hy, hx = single(mz - box[0]) * sz, single(my - box[1]) * sy, single(mx - box[2]) * sx
    zs, ys, xs, radii = lists[0, first:stop], lists[1, first:stop], lists[2, first:stop], lists[3, first:stop]
    for n in range(len(radii)):
        dz, dy, dx = abs(zs[n] - mz) * sz, abs(ys[n] - my) * sy, abs(xs[n] - mx) * sx
        nearest = max(dz - hz, zero) ** 2 + max(dy - hy, zero) ** 2 + max(dx - hx, zero) ** 2
        reaching[n] = radii[n] if nearest <= (radii[n] + single(SLACK + 0.01)) ** 2 else zero
        # Well inside a ball, all pixels have its label.
        holds = (dz + hz) ** 2 + (dy + hy) ** 2 + (dx + hx) ** 2 < (radii[n] - single(SLACK)) ** 2
        floor = max(floor, radii[n] if holds else zero)  # type: ignore[assignment]
    for n in range(len(radii)):
        for row in range(5):
            lists[row, stop] = lists[row, first + n]
        stop += reaching[n] > floor
    return stop, floor


@inner_kernel
def _cover_leaf(
    radii: np.ndarray,
    labels: np.ndarray,
    balls: np.ndarray,
    box: np.ndarray,
    steps: np.ndarray,
    leaf: np.ndarray,
    offsets: np.ndarray,
    own: np.ndarray,
    best: np.ndarray,
) -> None:
    """Try each ball on all the pixels of a leaf, in a loop that is vectorised. Here a ball is a column."""
    for k in range(box[3] - box[0]):
        for j in range(box[4] - box[1]):
            for i in range(box[5] - box[2]):
                own[(k * leaf[1] + j) * leaf[2] + i] = labels[box[0] + k, box[1] + j, box[2] + i]
    for ball in range(balls.shape[1]):
        z, y = np.float32((balls[0, ball] - box[0]) * steps[0]), np.float32((balls[1, ball] - box[1]) * steps[1])
        x, radius, label = np.float32((balls[2, ball] - box[2]) * steps[2]), balls[3, ball], balls[4, ball]
        reach = np.float32((radius + SLACK) ** 2 * (1 + 1e-6))  # Rounding must not lose a pixel on the surface.
        for n in range(len(best)):
            dz, dy, dx = offsets[0, n] - z, offsets[1, n] - y, offsets[2, n] - x
            covers = (dz * dz + dy * dy + dx * dx <= reach) & (own[n] == label)
            best[n] = max(best[n], radius if covers else np.float32(0))
    for k in range(box[3] - box[0]):
        for j in range(box[4] - box[1]):
            for i in range(box[5] - box[2]):
                radii[box[0] + k, box[1] + j, box[2] + i] = best[(k * leaf[1] + j) * leaf[2] + i]
