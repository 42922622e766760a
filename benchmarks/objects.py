"""Objects with nothing set but their class, against reference objects.

F1 counts an object as found at an intersection over union above 0.5. The miscount is |found − true| / true, and
the area is the median size of the matched objects over their true size. Each is a mean over a set's images.
"""

import argparse
from pathlib import Path

import numpy as np
import tifffile
from labelled import FOLDER_HELP, by_group, print_row, real_cases

from napari_mmseg.analysis.objects import find_objects


def score(found, truth):
    table = np.zeros((found.max() + 1, int(truth.max()) + 1))
    np.add.at(table, (found, truth), 1)
    sizes, true_sizes, shared = table.sum(axis=1)[1:], table.sum(axis=0)[1:], table[1:, 1:]
    rows, columns = np.nonzero(shared > (sizes[:, None] + true_sizes - shared) / 2)
    n_true = np.count_nonzero(true_sizes)
    area = np.median(sizes[rows] / true_sizes[columns]) if len(rows) else np.nan
    return 2 * len(rows) / (len(sizes) + n_true), abs(len(sizes) / n_true - 1), area


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+", help=f"{FOLDER_HELP}, and SET/NAME.objects.tif")
    cases, rows = [], []
    for folder in parser.parse_args().folders:
        for case in real_cases(folder):
            if (path := folder / case.group / f"{case.name}.objects.tif").exists():
                result, truth = case.segment(), tifffile.imread(path)
                classes = (result.labels == label for label in range(1, result.n_classes + 1))
                likest = np.argmax([np.sum(own & (truth > 0)) / np.sum(own | (truth > 0)) for own in classes])
                cases.append(case)
                rows.append(score(find_objects(result, int(likest) + 1), truth))
    for name, column in zip(("F1", "miscount", "area"), np.transpose(rows), strict=True):
        print_row(name, by_group(cases, column))


if __name__ == "__main__":
    main()
