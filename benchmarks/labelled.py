"""Images whose true classes are known, and the mean agreement with them."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

from napari_mmseg import scores, segment

STROKE_LENGTH, STROKE_DIRECTIONS = 40, 8
FOLDER_HELP = "holds SET/NAME.image.tif, SET/NAME.truth.tif (0 = not labelled) and SET/set.json (channel_axis, masked)"


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    image: np.ndarray
    truth: np.ndarray
    channel_axis: int | None = None  # the last, if any
    is_masked: bool = False

    @property
    def mask(self):
        return self.truth > 0 if self.is_masked else None

    @property
    def n_classes(self):
        return len(np.unique(self.truth[self.truth > 0]))

    def segment(self, **settings):
        return segment(self.image, channel_axis=self.channel_axis, mask=self.mask, **settings)

    def error(self, labels):
        """The share of wrong pixels, for labels that are numbered as the truth is."""
        return float(np.mean(labels[self.truth > 0] != self.truth[self.truth > 0]))

    def ari(self, labels):
        return scores.adjusted_rand_index(scores.overlap(labels[self.truth > 0], self.truth[self.truth > 0]))


def real_cases(folder):
    cases = []
    for path in sorted(Path(folder).glob("*/*.image.tif")):
        name, facts = path.name.removesuffix(".image.tif"), json.loads((path.parent / "set.json").read_text())
        image, truth = tifffile.imread(path), tifffile.imread(path.with_name(f"{name}.truth.tif"))
        cases.append(Case(path.parent.name, name, image, truth, facts["channel_axis"], facts["masked"]))
    if not cases:
        raise SystemExit(f"There are no labelled images in {folder}.")
    return cases


def phantom_cases(families, seeds):
    drawn = ((family, seed, draw(np.random.default_rng(seed))) for family, draw in families.items() for seed in seeds)
    return [Case(family, str(seed), made.image, made.truth, made.channel_axis) for family, seed, made in drawn]


def stroke(members, rng):
    """Through a random member, cut to the members, in the direction that leaves it longest."""
    inner = ndimage.binary_erosion(members)
    centres = np.argwhere(inner if inner.any() else members)
    row, column = centres[rng.integers(len(centres))]
    rows, columns = np.ogrid[-row : members.shape[0] - row, -column : members.shape[1] - column]
    lines = []
    for angle in np.linspace(0, np.pi, STROKE_DIRECTIONS, endpoint=False):
        along, across = rows * np.sin(angle) + columns * np.cos(angle), rows * np.cos(angle) - columns * np.sin(angle)
        pieces = ndimage.label((abs(along) < STROKE_LENGTH / 2) & (abs(across) < 1.5) & members)[0]
        lines.append(pieces == pieces[row, column])
    return max(lines, key=np.count_nonzero)


def taught(case, strokes_per_class=4, seed=0, **settings):
    """Return the result of random strokes on every true class, and the true class that each of its labels means."""
    rng, strokes = np.random.default_rng(seed), np.zeros_like(case.truth)
    for label in np.repeat(np.unique(case.truth[case.truth > 0]), strokes_per_class):
        strokes[stroke(case.truth == label, rng)] = label
    result, meanings = case.segment(strokes=strokes, n_classes=case.n_classes, **settings), np.zeros(256, int)
    meanings[result.labels[strokes > 0]] = strokes[strokes > 0]
    meanings[0] = 0
    return result, meanings


def best_meanings(result, case):
    """Return the true class that each label means, under the pairing that makes the most pixels right."""
    table, meanings = np.zeros((256, case.truth.max() + 1)), np.zeros(256, int)
    np.add.at(table, (result.labels, case.truth), 1)
    labels, classes = linear_sum_assignment(table[1 : result.n_classes + 1, 1:], maximize=True)
    meanings[labels + 1] = classes + 1
    return meanings


def carried(model, cases):
    """Yield each case with the model's result on it, except those that the model refuses."""
    for case in cases:
        with suppress(ValueError):
            yield case, model.apply(case.image, case.channel_axis, mask=case.mask)


def by_group(cases, values):
    """The mean of each group, and the mean of those."""
    groups = defaultdict(list)
    for case, value in zip(cases, values, strict=True):
        groups[case.group].append(value)
    means = {group: float(np.nanmean(found)) for group, found in groups.items()}
    return means | {"mean": float(np.mean(list(means.values())))}


def print_row(name, means):
    print(f"{name:24}", *(f"{group[:9]} {value:.3f}" for group, value in means.items()), sep="  ", flush=True)
