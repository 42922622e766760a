"""How many links and divisions `track_objects` gets right, on drawn films of cells that move, grow and divide."""

import argparse
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, spatial

from napari_mmseg import find_objects, read_image, segment, track_objects
from napari_mmseg.batch import Objects

LEAST = {"links": 0.99, "divisions": 0.8}
RADIUS = 7.0


@dataclass(frozen=True)
class Kind:
    cover: float = 0.08  # the share of the first frame that the cells cover
    step: float = 2.0  # pixels along each axis
    persistence: float = 0.0
    jolt: float = 0.0  # of the stage, in pixels
    missed: float = 0.0  # the chance that a cell is absent from a frame
    parting: tuple = (0.8, 1.5)  # how far each daughter lands from its mother, in the mother's radii
    is_segmented: bool = False
    shape: tuple = (320, 320)


KINDS = {
    "sparse": Kind(cover=0.03),
    "plain": Kind(),
    "crowded": Kind(cover=0.25, step=1.5),
    "fast and directed": Kind(step=5, persistence=0.85),
    "stage jolts": Kind(jolt=10),
    "2% missed": Kind(missed=0.02),
    "daughters far apart": Kind(parting=(1.5, 3)),
    "volume": Kind(cover=0.03, shape=(60, 130, 130)),
    "segmented from noise": Kind(is_segmented=True),
}


def film(kind, seed, n_frames=25):
    """Return labels that number each cell for its whole life, and each daughter's mother. Cells enter and leave."""
    random, ndim = np.random.default_rng(seed), len(kind.shape)
    margin, halving = 30, 0.5 ** (1 / ndim)
    extent = np.add(kind.shape, 2 * margin)
    count = round(kind.cover * extent.prod() / (np.pi * RADIUS**2 if ndim == 2 else 4 / 3 * np.pi * RADIUS**3))
    places, adults = random.uniform(0, extent, (count, ndim)) - margin, RADIUS * random.uniform(0.8, 1.2, count)
    radii, moves, ids = adults.copy(), random.normal(0, kind.step, (count, ndim)), np.arange(1, count + 1)
    frames, mothers = np.zeros((n_frames, *kind.shape), np.int32), {}
    for number, frame in enumerate(frames):
        for _ in range(2 if number else 20):
            push_apart(places, radii)
        shift = random.normal(0, kind.jolt, ndim)
        for place, radius, cell in zip(places + shift, radii * random.normal(1, 0.02, len(radii)), ids, strict=True):
            if random.random() >= kind.missed:
                draw(frame, place, radius, cell)
        kicks = random.normal(0, kind.step * (1 - kind.persistence**2) ** 0.5, places.shape)
        moves = kind.persistence * moves + kicks
        places, radii = places + moves, np.minimum(radii * 1.04, adults)
        rows = np.flatnonzero((radii == adults) & (random.random(len(radii)) < 0.025))
        axes = random.normal(size=(len(rows), ndim))
        axes *= (radii[rows] * random.uniform(*kind.parting, len(rows)) / np.linalg.norm(axes, axis=1))[:, None]
        daughters = ids.max() + 1 + np.arange(2 * len(rows)).reshape(2, -1)
        mothers |= {
            int(daughter): int(ids[row]) for pair in daughters for daughter, row in zip(pair, rows, strict=True)
        }
        sizes = radii[rows] * halving * random.uniform(0.9, 1.1, (2, len(rows)))
        places, radii, ids = (
            np.vstack([places, places[rows] - axes]),
            np.append(radii, sizes[1]),
            np.append(ids, daughters[1]),
        )
        moves, adults = np.vstack([moves, moves[rows]]), np.append(adults, adults[rows])
        places[rows], radii[rows], ids[rows] = places[rows] + axes, sizes[0], daughters[0]
    return frames, mothers


def push_apart(places, radii):
    first, second = spatial.KDTree(places).query_pairs(2 * radii.max() + 1, output_type="ndarray").T
    offsets = places[second] - places[first]
    distances = np.linalg.norm(offsets, axis=1)
    pushes = offsets * (np.maximum(radii[first] + radii[second] + 1 - distances, 0) / distances / 2)[:, None]
    np.add.at(places, second, pushes)
    np.add.at(places, first, -pushes)


def draw(frame, place, radius, cell):
    low, high = (np.clip(np.ceil(place + side * radius), 0, frame.shape).astype(int) for side in (-1, 1))
    box = tuple(map(slice, low, high))
    frame[box][sum((along - at) ** 2 for along, at in zip(np.ogrid[box], place, strict=True)) < radius**2] = cell


def objects_of(truth, kind, seed):
    """Return what the tracker is given. Its numbers say nothing of the cells."""
    random = np.random.default_rng(seed)
    if not kind.is_segmented:
        return np.stack([np.append(0, 1 + random.permutation(truth.max()))[frame] for frame in truth])
    light = random.poisson(30 + 120 * ndimage.gaussian_filter(1.0 * (truth > 0), (0, 1, 1)))
    return find_objects(segment(light.astype(np.uint16), time_axis=0, n_classes=2), 2)


def events(rows):
    """Return the links and divisions of rows of frame, cell, track and parent track, in terms of frames and cells.

    A cell that has been out of view for three frames counts as a new one. A division counts only if its mother and
    both daughters are in view at the time.
    """
    last, links, daughters = {}, set(), {}
    for frame, cell, track, parent in sorted(rows):
        if track in last and frame - last[track][0] <= 3:
            links.add((last[track], (frame, cell)))
        elif track not in last and parent in last and frame - last[parent][0] <= 3:
            daughters.setdefault(last[parent], set()).add((frame, cell))
        last[track] = frame, cell
    pairs = {mother: pair for mother, pair in daughters.items() if [at for at, _ in pair] == [mother[0] + 1] * 2}
    # Otherwise the first daughter to appear can only be seen as its mother going on.
    links |= {(mother, min(pair)) for mother, pair in daughters.items() if mother not in pairs}
    return {"links": links, "divisions": {(mother, *sorted(pair)) for mother, pair in pairs.items()}}


def tally(kind, seed):
    """Count the true events, the found ones, and those that are both. A division needs its frame and both daughters."""
    truth, mothers = film(kind, seed)
    objects = objects_of(truth, kind, seed)
    table, cells = track_objects(objects), {}
    for frame, (found, true) in enumerate(zip(objects, truth, strict=True)):
        overlaps = Counter(zip(found[found * true > 0].tolist(), true[found * true > 0].tolist(), strict=True))
        cells |= {(frame, each): cell for (each, cell), _ in reversed(overlaps.most_common())}
    columns = zip(table["frame"], table["object"], table["track"], table["parent track"], strict=True)
    found = events((frame, cells.get((frame, each), -each), track, parent) for frame, each, track, parent in columns)
    present = ((frame, int(cell)) for frame, labels in enumerate(truth) for cell in np.unique(labels[labels > 0]))
    true = events((frame, cell, cell, mothers.get(cell, 0)) for frame, cell in present)
    return np.array([[len(true[what]), len(found[what]), len(true[what] & found[what])] for what in LEAST])


def in_words(counts):
    return "; ".join(
        f"{what}: {both / true:.1%} of {true} found, {both / max(found, 1):.1%} of the found are true"
        for what, (true, found, both) in zip(LEAST, counts, strict=True)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seeds", type=int, nargs=2, default=(2000, 2010), help="from, and up to; 0 to 2 were tuned on"
    )
    parser.add_argument("--film", help="a real time-lapse of bright cells, whose tracks are listed")
    arguments = parser.parse_args()
    total = 0
    for name, kind in KINDS.items():
        counts = sum(tally(kind, seed) for seed in range(*arguments.seeds))
        total += 0 if kind.is_segmented else counts
        print(f"{name}: {in_words(counts)}", flush=True)
    print(f"all from true outlines: {in_words(total)} (at least {LEAST['links']:.0%} and {LEAST['divisions']:.0%})")
    if arguments.film:
        image = read_image(arguments.film)
        _, table = Objects("bright", track=True).measure(segment(image.data, **image.arguments))
        for track, parent in sorted(set(zip(table["track"], table["parent track"], strict=True))):
            frames = np.compress(np.equal(table["track"], track), table["frame"])
            print(f"track {track}, parent {parent}: frames {frames.min()} to {frames.max()}")


if __name__ == "__main__":
    main()
