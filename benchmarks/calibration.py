"""The mean uncertainty beside the true share of wrong pixels, with the count of classes given.

found    the classes that `default` finds in the image
taught   after four random strokes on every true class
carried  the taught model of each set's first image, on the set's other images

Volumes are not taught.
"""

import argparse
from itertools import groupby

from labelled import FOLDER_HELP, best_meanings, by_group, carried, phantom_cases, real_cases, taught
from phantoms import FAMILIES

from napari_mmseg.analysis.soft_maps import uncertainty

SEEDS = (101, 102, 103)


def found_results(cases):
    for case in cases:
        result = case.segment(n_classes=case.n_classes)
        yield case, result, best_meanings(result, case)


def taught_results(cases):
    return ((case, *taught(case)) for case in cases if case.truth.ndim == 2)


def carried_results(cases):
    for _, members in groupby((case for case in cases if case.truth.ndim == 2), lambda case: case.group):
        first, *others = members
        result, meanings = taught(first)
        yield from ((case, applied, meanings) for case, applied in carried(result.model, others))


def report(name, results):
    runs = [
        (case, uncertainty(result)[case.truth > 0].mean(), case.error(meanings[result.labels]))
        for case, result, meanings in results
    ]
    cases, doubts, errors = zip(*runs, strict=True)
    doubt, error = by_group(cases, doubts)["mean"], by_group(cases, errors)["mean"]
    print(f"{name}, {len(cases)} images: uncertainty {doubt:.3f}, wrong {error:.1%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", help=FOLDER_HELP)
    folders = parser.parse_args().folders
    report("phantoms, found", found_results(phantom_cases(FAMILIES, SEEDS)))
    for folder in folders:
        for route, results in ("found", found_results), ("taught", taught_results), ("carried", carried_results):
            report(f"{folder}, {route}", results(real_cases(folder)))
