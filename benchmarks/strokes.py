"""Mean intersection over union (mIoU) as a simulated user paints, on the middles of three images of each set.

The user paints one stroke per class at random, and then ten more, each in the costliest mistake of the last result.
`carried` is the last model on the set's next image. A stroke is straight, 3 pixels wide and at most 40 long.
"""

import argparse
from dataclasses import replace
from itertools import groupby

import numpy as np
from labelled import FOLDER_HELP, by_group, print_row, real_cases, stroke
from scipy import ndimage, optimize
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from napari_mmseg import steering

SIDE, SMALLEST_CLASS, IMAGES = 384, 150, 3
REPORTED = {"first": 0, "+3": 3, "+10": 10}


class PaintedFirst:
    """`segment`, given the strokes and the count."""

    def __init__(self, case, features):
        self.case, self.settings = case, {"features": features, "n_classes": case.n_classes}

    def first_strokes(self, rng):
        truth = self.case.truth
        return sum(stroke(truth == label, rng) * label for label in np.unique(truth[truth > 0]))

    def learn(self, strokes):
        self.result, self.meanings = self.case.segment(strokes=strokes, **self.settings), np.zeros(256, int)
        self.meanings[self.result.labels[strokes > 0]] = strokes[strokes > 0]
        return self.meanings[self.result.labels]

    def carry(self, other):
        return self.meanings[self.result.model.apply(other.image, other.channel_axis, mask=other.mask).labels]


class PaintedOnResult(PaintedFirst):
    """As in the window after Run: no first strokes, and each class of the result stands for a true one."""

    def first_strokes(self, rng):
        self.result, truth = self.case.segment(**self.settings), self.case.truth
        classes = np.unique(truth[truth > 0])
        shares = [np.bincount(self.result.labels[truth == label], minlength=len(classes) + 1)[1:] for label in classes]
        _, found = optimize.linear_sum_assignment([row / row.sum() for row in shares], maximize=True)
        self.meanings, self.brushes = np.zeros((2, 256), int)
        self.meanings[found + 1], self.brushes[classes] = classes, found + 1
        return np.zeros_like(truth)

    def learn(self, strokes):
        if strokes.any():
            *_, self.result = steering.refine(self.result, self.brushes[strokes])
        return self.meanings[self.result.labels]


class Forest(PaintedFirst):
    """100 trees on scikit-image's basic features, as in ilastik."""

    def __init__(self, case, features):
        self.case, self.rows = case, self.rows_of(case)

    @staticmethod
    def rows_of(case):
        bank = multiscale_basic_features(case.image.astype(np.float32), sigma_max=16, channel_axis=case.channel_axis)
        return bank.reshape(case.truth.size, -1)

    def learn(self, strokes):
        painted = np.flatnonzero(strokes)
        self.trees = RandomForestClassifier(random_state=0, n_jobs=-1).fit(self.rows[painted], strokes.flat[painted])
        return self.trees.predict(self.rows).reshape(strokes.shape)

    def carry(self, other):
        return self.trees.predict(self.rows_of(other)).reshape(other.truth.shape)


LEARNERS = {"first": PaintedFirst, "result": PaintedOnResult, "forest": Forest}


def confusion(truth, found):
    """(true, found) counts of the labelled pixels."""
    counts = np.zeros((max(truth.max(), found.max()) + 1,) * 2)
    np.add.at(counts, (truth[truth > 0], found[truth > 0]), 1)
    return counts


def mean_iou(truth, found):
    counts = confusion(truth, found)
    sizes, hits = counts.sum(axis=1), counts.diagonal()
    return np.mean(hits[sizes > 0] / (sizes + counts.sum(axis=0) - hits)[sizes > 0])


def costliest_mistake(truth, found, strokes):
    """The largest missed piece of one class. A wrong pixel costs its share of both classes."""
    sizes, missed = confusion(truth, found).sum(axis=1), np.where((found != truth) & (strokes == 0), truth, 0)
    if not missed.any():
        return None
    prices = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    costs = np.bincount(missed[missed > 0], (prices[truth] + prices[found])[missed > 0])
    pieces = ndimage.label(missed == costs.argmax())[0]
    return pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()


def session(learner, following, rng):
    truth, strokes, curve = learner.case.truth, learner.first_strokes(rng), []
    for _ in range(REPORTED["+10"] + 1):
        found = learner.learn(strokes)
        curve.append(mean_iou(truth, found))
        if (mistake := costliest_mistake(truth, found, strokes)) is not None:
            strokes = np.where(stroke(mistake, rng), truth, strokes)
    return [*(curve[count] for count in REPORTED.values()), mean_iou(following.truth, learner.carry(following))]


def middles(cases):
    """Of the grey and colour pictures, where two classes or more are left."""
    for case in cases:
        if case.truth.ndim == 2 and case.image.size <= 4 * case.truth.size:
            box = tuple(slice(max(size - SIDE, 0) // 2, (size + SIDE) // 2) for size in case.truth.shape)
            truth = case.truth[box] * (np.bincount(case.truth[box].ravel()) >= SMALLEST_CLASS)[case.truth[box]]
            if (middle := replace(case, image=case.image[box], truth=truth)).n_classes > 1:
                yield middle


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", help=FOLDER_HELP)
    parser.add_argument("--paint", choices=LEARNERS, default="first", help="first, on a result, or for a forest")
    parser.add_argument("--features", default="auto")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    args = parser.parse_args()
    everything, cases, rows = (case for folder in args.folders for case in real_cases(folder)), [], []
    for _, members in groupby(middles(everything), lambda case: case.group):
        chosen = list(members)[:IMAGES]
        for number, case in enumerate(chosen):
            learner, following = LEARNERS[args.paint](case, args.features), chosen[(number + 1) % len(chosen)]
            rows.append([session(learner, following, np.random.default_rng([seed, number])) for seed in args.seeds])
            cases.append(case)
    for seed, columns in zip(args.seeds, np.transpose(rows, (1, 2, 0)), strict=True):
        for name, column in zip([*REPORTED, "carried"], columns, strict=True):
            print_row(f"seed {seed}, {name}", by_group(cases, column))


if __name__ == "__main__":
    main()
