"""Whether the intervals of a spot check hold the true shares, when reference labels answer for the user.

"covered" should be 0.95. "width" is that of an interval, and "plain" is that from a count of as many random points.
"""

import argparse
from itertools import groupby, islice

import numpy as np
from labelled import FOLDER_HELP, by_group, print_row, real_cases

from napari_mmseg import SpotCheck, segment

POINTS, REPEATS = 100, 20


def checked(case):
    """Return the means of covered, width and plain over the classes and the repeats."""
    known = case.truth > 0
    result = segment(case.image, channel_axis=case.channel_axis, mask=known, n_classes=case.n_classes)
    answers, rows = 1 + np.searchsorted(np.unique(case.truth[known]), case.truth), []
    for seed in range(REPEATS):
        check = SpotCheck(result, POINTS, seed)
        table = check.table(answers[*check.points.T])
        for label, low, high in zip(table["label"], table["low"], table["high"], strict=True):
            share = np.mean(answers[known] == label)
            rows.append((low <= share <= high, high - low, 3.92 * np.sqrt(share * (1 - share) / POINTS)))
    return np.mean(rows, axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", help=FOLDER_HELP)
    everything = (case for folder in parser.parse_args().folders for case in real_cases(folder))
    cases = [case for _, members in groupby(everything, lambda case: case.group) for case in islice(members, 2)]
    for name, values in zip(
        ("covered", "width", "plain"), np.transpose([checked(case) for case in cases]), strict=True
    ):
        print_row(name, by_group(cases, values))
