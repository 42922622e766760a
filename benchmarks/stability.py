"""Does `default` keep its count when an image is cropped, flipped or reseeded, and its quality when it is doubled?"""

import argparse
from dataclasses import replace

from labelled import FOLDER_HELP, by_group, print_row, real_cases
from scipy import ndimage


def cut(case, part):
    where = (part,) * case.truth.ndim
    return replace(case, image=case.image[where], truth=case.truth[where])


def doubled(case, order):
    factors = [2] * case.truth.ndim + [1] * (case.channel_axis is not None)
    image = ndimage.zoom(case.image, factors, order=order, grid_mode=True, mode="nearest")
    return replace(case, image=image, truth=ndimage.zoom(case.truth, 2, order=0, grid_mode=True, mode="nearest"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help=FOLDER_HELP)
    cases = real_cases(parser.parse_args().folder)
    counts, scores = zip(
        *((found.n_classes, case.ari(found.labels)) for case in cases for found in [case.segment()]), strict=True
    )
    changes = {
        "cropped by 3 and 2": lambda case: cut(case, slice(3, -2)).segment(),
        "flipped": lambda case: cut(case, slice(None, None, -1)).segment(),
        "seed 1": lambda case: case.segment(seed=1),
    }
    for name, changed in changes.items():
        moved = [case.name for case, count in zip(cases, counts, strict=True) if changed(case).n_classes != count]
        print(f"{name:24} keeps the count in {1 - len(moved) / len(cases):.0%}; not in {moved}", flush=True)
    print_row("ARI as given", by_group(cases, scores))
    for name, order in ("ARI doubled, nearest", 0), ("ARI doubled, linear", 1):
        larger = (doubled(case, order) for case in cases)
        print_row(name, by_group(cases, [case.ari(case.segment().labels) for case in larger]))


if __name__ == "__main__":
    main()
