"""What the best of the suggestions scores, and how long they all take beside one `default` run."""

import argparse
import time
from collections import Counter
from dataclasses import replace
from itertools import compress

import numpy as np
from labelled import FOLDER_HELP, by_group, print_row, real_cases

from napari_mmseg import suggest

MOST_TIMES, REPEATS = 12, 5


def offered(case):
    """Each suggestion's labels, by name."""
    results = suggest(case.image, channel_axis=case.channel_axis, mask=case.mask)
    return {result.settings.preset: result.labels for result in results}


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def time_ratio(case):
    """Of the medians. The two sides take turns."""
    times = [(seconds(lambda: offered(case)), seconds(lambda: case.segment().labels)) for _ in range(REPEATS)]
    return np.divide(*np.median(times, axis=0))


def print_scores(cases):
    found = [{name: case.ari(labels) for name, labels in offered(case).items()} for case in cases]
    best, groups = np.array([max(scores.values()) for scores in found]), [case.group for case in cases]
    print_row("default", by_group(cases, [scores["default"] for scores in found]))
    print_row("best suggestion", by_group(cases, best))
    is_odd = np.array([groups[:index].count(group) % 2 == 0 for index, group in enumerate(groups)])
    for name, half in (("  1st, 3rd, … of a set", is_odd), ("  2nd, 4th, …", ~is_odd)):
        print_row(name, by_group(list(compress(cases, half)), best[half]))
    print("best:", dict(Counter(max(scores, key=scores.get) for scores in found).most_common()))


def print_times(cases):
    firsts = list({case.group: case for case in reversed(cases)}.values())[::-1]
    grey = next((case for case in firsts if case.image.ndim == 2 and not case.is_masked), None)
    if grey is not None:  # the fit is on a sample, so on a large image the filters weigh more
        large = np.pad(grey.image, [(0, max(2048 - size, 0)) for size in grey.image.shape], "symmetric")
        firsts.append(replace(grey, group="2048²", image=large))
    offered(firsts[0])  # to compile
    ratios = by_group(firsts, [time_ratio(case) for case in firsts])
    print_row("times one default run", ratios)
    if max(ratios.values()) > MOST_TIMES:
        raise SystemExit(f"That is more than {MOST_TIMES} times.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["scores", "time"], help="time takes the first image of each set")
    parser.add_argument("folder", help=FOLDER_HELP)
    args = parser.parse_args()
    (print_scores if args.what == "scores" else print_times)(real_cases(args.folder))


if __name__ == "__main__":
    main()
