"""Whether uncertainty is the chance that a label is wrong, with the count of classes given."""

import argparse

import numpy as np
from labelled import FOLDER_HELP, by_group, phantom_cases, real_cases
from phantoms import FAMILIES
from scipy.optimize import linear_sum_assignment

from napari_mmseg.analysis.soft_maps import uncertainty

SEEDS = (101, 102, 103)
BINS = (0, 0.01, 0.05, 0.15, 0.3, 1)


def doubts_and_errors(case):
    """Per labelled pixel, under the best pairing of classes."""
    result, known = case.segment(n_classes=case.n_classes), case.truth > 0
    labels, truth = result.labels[known], np.unique(case.truth[known], return_inverse=True)[1]
    table = np.zeros((result.n_classes + 1, case.n_classes))
    np.add.at(table, (labels, truth), 1)
    paired = np.full(len(table), -1)
    rows, paired[rows] = linear_sum_assignment(table, maximize=True)
    return uncertainty(result)[known], paired[labels] != truth


def report(name, cases):
    runs = [doubts_and_errors(case) for case in cases]
    doubt, error = (by_group(cases, [run[part].mean() for run in runs]) for part in (0, 1))
    print(name)
    for group in doubt:
        print(f"  {group:20} uncertainty {doubt[group]:6.2%}   wrong {error[group]:6.2%}")
    # Each image counts alike, whatever its size.
    shares, doubts, errors = (
        sum(np.histogram(run[0], BINS, weights=weigh(run))[0] / len(run[0]) for run in runs)
        for weigh in (lambda _: None, lambda run: run[0].astype(float), lambda run: run[1].astype(float))
    )
    for low, high, share, said, wrong in zip(BINS, BINS[1:], shares, doubts, errors, strict=False):
        held = f"{low:.0%} to {high:.0%}: {share / len(runs):5.1%} of pixels"
        print(f"  {held}, said {said / share:5.1%}, wrong {wrong / share:5.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", help=FOLDER_HELP)
    folders = parser.parse_args().folders
    report("phantoms", phantom_cases(FAMILIES, SEEDS))
    for folder in folders:
        report(folder, real_cases(folder))
