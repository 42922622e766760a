"""k-means and Ward's merges, from which the mixtures start. Points are (N, F) arrays of float64."""

import numpy as np

from napari_mmseg.kernels.compiled import kernel

_ROUNDS = 50


def kmeans(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` centres by rising first feature, from a random start. There are fewer if fewer points differ."""
    points = np.ascontiguousarray(points, np.float64)
    centres = lloyd(points, _spread_seeds(points, count, rng))
    return centres[np.argsort(centres[:, 0], kind="stable")]


def bisecting_kmeans(points: np.ndarray, count: int) -> np.ndarray:
    """Return centres as `kmeans` does, but with no random choice. The start halves the widest cluster repeatedly."""
    points = np.ascontiguousarray(points, np.float64)
    clusters, scatters = [points], [_principal_scatter(points)[0]]
    while len(clusters) < count and max(scatters) > 0:
        widest = int(np.argmax(scatters))
        parts = halves(clusters[widest])
        if not all(map(len, parts)):  # The points differ only by rounding errors.
            scatters[widest] = 0
            continue
        clusters[widest : widest + 1] = parts
        scatters[widest : widest + 1] = [_principal_scatter(part)[0] for part in parts]
    centres = lloyd(points, np.array([cluster.mean(axis=0) for cluster in clusters]))
    return centres[np.argsort(centres[:, 0], kind="stable")]


def halves(points: np.ndarray) -> list[np.ndarray]:
    """Cut the points in two at their mean, across their principal axis."""
    is_beyond = (points - points.mean(axis=0)) @ _principal_scatter(points)[1] > 0
    return [points[~is_beyond], points[is_beyond]]


def _principal_scatter(points: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the sum of squares along the principal axis, and that axis."""
    centred = points - points.mean(axis=0)
    scatters, axes = np.linalg.eigh(centred.T @ centred)
    return float(scatters[-1]), axes[:, -1]


def lloyd(points: np.ndarray, centres: np.ndarray, rounds: int = _ROUNDS) -> np.ndarray:
    """Move each centre to the mean of its points, until none moves. A centre without points stays."""
    return _iterate(points, np.ascontiguousarray(centres), rounds)


@kernel
def _iterate(points: np.ndarray, centres: np.ndarray, rounds: int) -> np.ndarray:
    centres, previous = centres.copy(), np.full(len(points), -1)
    for _ in range(rounds):
        labels = nearest(points, centres)
        sums, counts, changes = np.zeros(centres.shape), np.zeros(len(centres)), 0
        for n, label in enumerate(labels):
            changes += label != previous[n]
            counts[label] += 1
            for f in range(points.shape[1]):
                sums[label, f] += points[n, f]
        if changes == 0:
            break
        for j in range(len(centres)):
            for f in range(points.shape[1] if counts[j] else 0):
                centres[j, f] = sums[j, f] / counts[j]
        previous = labels
    return centres


@kernel
def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index of each point's nearest centre."""
    labels = np.zeros(len(points), np.int64)
    for n in range(len(points)):
        best = 1e300
        for j in range(len(centres)):
            distance = 0.0
            for f in range(points.shape[1]):
                distance += (points[n, f] - centres[j, f]) ** 2
            if distance < best:
                best, labels[n] = distance, j
    return labels


def _spread_seeds(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw starting centres by k-means++."""
    seeds = [points[rng.integers(len(points))]]
    distances = ((points - seeds[0]) ** 2).sum(axis=1)
    while len(seeds) < count and distances.any():
        seeds.append(points[rng.choice(len(points), p=distances / distances.sum())])
        distances = np.minimum(distances, ((points - seeds[-1]) ** 2).sum(axis=1))
    return np.array(seeds)


def ward_merges(means: np.ndarray, sizes: np.ndarray) -> list[tuple[int, int]]:
    """Merge clusters by Ward's rule until one is left. Return each merge as the larger and the smaller cluster."""
    means, sizes, alive, merges = means.copy(), sizes + 1e-9, np.arange(len(means)), []
    while len(alive) > 1:
        kept, gone = alive[list(cheapest_merge(means[alive], sizes[alive]))]
        means[kept] = np.average(means[[kept, gone]], axis=0, weights=sizes[[kept, gone]])
        sizes[kept] += sizes[gone]
        alive = alive[alive != gone]
        merges.append((int(kept), int(gone)))
    return merges


def cheapest_merge(means: np.ndarray, sizes: np.ndarray, power: float = 1) -> tuple[int, int]:
    """Return the larger and the smaller of the two clusters whose union adds least variance (Ward's rule).

    With a `power` under 1, their sizes count less and their distance more.
    """
    weights = (np.outer(sizes, sizes) / np.add.outer(sizes, sizes)) ** power
    costs = ((means[:, None] - means) ** 2).sum(axis=2) * weights
    np.fill_diagonal(costs, np.inf)
    first, second = divmod(int(costs.argmin()), len(sizes))
    return (first, second) if sizes[first] >= sizes[second] else (second, first)
