"""Objects against reference objects, with nothing set but their classes, or from three examples.

The classes are those that lie mostly on the reference objects. The examples are three reference objects, drawn at
random, with three short strokes on the background.

F1 counts an object as found at an intersection over union above 0.5. The miscount is |found − true| / true, and
the area is the median size of the matched objects over their true size. Each is a mean over a set's images.
"""

import argparse
from pathlib import Path

import numpy as np
import tifffile
from labelled import FOLDER_HELP, by_group, print_row, real_cases, stroke

from napari_mmseg import find_objects, find_similar


def score(found, truth):
    table = np.zeros((found.max() + 1, int(truth.max()) + 1))
    np.add.at(table, (found, truth), 1)
    sizes, true_sizes, shared = table.sum(axis=1)[1:], table.sum(axis=0)[1:], table[1:, 1:]
    rows, columns = np.nonzero(shared > (sizes[:, None] + true_sizes - shared) / 2)
    n_true = np.count_nonzero(true_sizes)
    area = np.median(sizes[rows] / true_sizes[columns]) if len(rows) else np.nan
    return 2 * len(rows) / (len(sizes) + n_true), abs(len(sizes) / n_true - 1), area


def unaided(case, truth):
    result = case.segment()
    classes = [result.labels == label for label in range(1, result.n_classes + 1)]
    chosen = [label for label, own in enumerate(classes, 1) if 2 * np.sum(own & (truth > 0)) > own.sum()]
    likest = 1 + np.argmax([np.sum(own & (truth > 0)) / np.sum(own | (truth > 0)) for own in classes])
    return find_objects(result, chosen if 1 < len(chosen) < result.n_classes else int(likest))


def from_examples(case, truth, features):
    rng = np.random.default_rng(0)
    examples = truth * np.isin(truth, rng.permutation(np.unique(truth)[1:])[:3])
    background = np.any([stroke(truth == 0, rng) for _ in range(3)], axis=0)
    return find_similar(case.image, examples, background, case.channel_axis, features)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+", help=f"{FOLDER_HELP}, and SET/NAME.objects.tif")
    parser.add_argument("--examples", choices=["auto", "deep"], help="learn from examples, with these features")
    arguments = parser.parse_args()
    cases, rows = [], []
    for folder in arguments.folders:
        for case in real_cases(folder):
            if (path := folder / case.group / f"{case.name}.objects.tif").exists():
                truth = tifffile.imread(path)
                found = from_examples(case, truth, arguments.examples) if arguments.examples else unaided(case, truth)
                cases.append(case)
                rows.append(score(found, truth))
    for name, column in zip(("F1", "miscount", "area"), np.transpose(rows), strict=True):
        print_row(name, by_group(cases, column))


if __name__ == "__main__":
    main()
