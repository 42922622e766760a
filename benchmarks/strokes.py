"""What one short brush stroke per true class adds to `default`.

A stroke is straight, 3 pixels wide and at most 30 long. It is centred on a random pixel of the class, is cut to the
class, and of 8 directions takes the one that leaves it longest. It knows nothing of the unaided result.
"""

import argparse

import numpy as np
from labelled import FOLDER_HELP, by_group, print_row, real_cases
from scipy import ndimage

LENGTH, DIRECTIONS = 30, 8


def stroke(members, rng):
    """In a volume it lies in one slice."""
    inner = ndimage.binary_erosion(members)
    centres = np.argwhere(inner if inner.any() else members)
    *plane, row, column = centres[rng.integers(len(centres))]
    rows, columns = np.ogrid[-row : members.shape[-2] - row, -column : members.shape[-1] - column]
    lines = []
    for angle in np.linspace(0, np.pi, DIRECTIONS, endpoint=False):
        along, across = rows * np.sin(angle) + columns * np.cos(angle), rows * np.cos(angle) - columns * np.sin(angle)
        pieces = ndimage.label((abs(along) < LENGTH / 2) & (abs(across) < 1.5) & members[*plane])[0]
        lines.append(pieces == pieces[row, column])
    painted = np.zeros_like(members)
    painted[*plane] = max(lines, key=np.count_nonzero)
    return painted


def simulated_strokes(truth, seed):
    rng = np.random.default_rng(seed)
    return sum(stroke(truth == label, rng) * label for label in np.unique(truth[truth > 0]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", help=FOLDER_HELP)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    cases = real_cases(arguments.folder)
    print_row("unaided", by_group(cases, [case.ari(case.segment().labels) for case in cases]))
    for seed in arguments.seeds:
        scores = [case.ari(case.segment(strokes=simulated_strokes(case.truth, seed)).labels) for case in cases]
        print_row(f"strokes, seed {seed}", by_group(cases, scores))


if __name__ == "__main__":
    main()
