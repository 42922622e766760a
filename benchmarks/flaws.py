"""Does `default` give a real image the same labels with a flaw on it, and does it take a few cells for a flaw?"""

import argparse
from dataclasses import replace
from itertools import groupby, islice

import numpy as np
from labelled import FOLDER_HELP, by_group, print_row, real_cases
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

SIDE, PER_SET, SPARSE = 400, 5, 0.03


def covered(shape, box=None, text=None):
    """From 0 to 1, for a box and a caption, whose places count from the far corner."""
    sheet = Image.new("L", shape[::-1])
    pen, corner = ImageDraw.Draw(sheet), np.array(sheet.size)
    if box:
        pen.rectangle((np.tile(corner, 2) + box).tolist(), 255)
    if text:
        pen.text((corner - (200, 24)).tolist(), text, 255, ImageFont.load_default(15))
    return np.asarray(sheet) / 255


def specks(shape, rng, count):
    field = np.zeros(shape)
    field[*(rng.integers(0, size, count) for size in shape)] = np.geomspace(600, 5000, count)
    return ndimage.gaussian_filter(25 * field, 2) / 5000


def fibre(shape, _):
    return np.exp(-np.square(np.hypot(*np.indices(shape)) - 0.7 * min(shape)) / 4)


def label(shape):
    return covered(shape, (-70, -18, -10, -14), "15 kV  x5000  20 um")


def bar(shape):
    return covered(shape, (-SIDE, -30, 0, 0))


FLAWS = {  # layers of a cover and its value
    "a scale bar and text": lambda shape, _: [(label(shape), 255)],
    "a black data bar": lambda shape, _: [(bar(shape), 0), (label(shape), 255)],
    "a white data bar": lambda shape, _: [(bar(shape), 255), (label(shape), 0)],
    "a hot column": lambda shape, _: [(covered(shape, (-77, -SIDE, -77, 0)), 4095)],
    "a box of no data": lambda shape, _: [(covered(shape, (-200, -200, -160, -170)), -9999)],
    "two specks": lambda shape, rng: [(specks(shape, rng, 2), 5000)],
    "eight specks": lambda shape, rng: [(specks(shape, rng, 8), 5000)],
    "a bright fibre": lambda shape, rng: [(fibre(shape, rng), 1000)],
}


def cropped(case, corner, side):
    where = tuple(slice(start, start + side) for start in corner)
    return replace(case, image=case.image[where], truth=case.truth[where])


def flawed(case, layers):
    image, truth = case.image.astype(float), case.truth
    for cover, value in layers:
        truth = truth * (ndimage.maximum_filter(cover, 5) < 1e-3)
        image += (cover if case.channel_axis is None else cover[..., None]) * (value - image)
    return replace(case, image=image.round(), truth=truth)


def sparse_crops(case, rng):
    """Those that are nearly all background."""
    ground = np.bincount(case.truth.ravel()).argmax()
    for _ in range(400):
        side = min(rng.integers(96, SIDE), *case.truth.shape)
        crop = cropped(case, rng.integers(np.subtract(case.truth.shape, side - 1)), side)
        if 40 < np.count_nonzero(crop.truth != ground) < SPARSE * side**2:
            yield crop


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help=FOLDER_HELP)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, cases = np.random.default_rng(arguments.seed), real_cases(arguments.folder)
    cases = [case for case in cases if case.truth.ndim == 2 and case.image.dtype == np.uint8]
    chosen = [case for _, own in groupby(cases, lambda case: case.group) for case in islice(own, PER_SET)]
    middles = (cropped(case, np.maximum(np.subtract(case.truth.shape, SIDE) // 2, 0), SIDE) for case in chosen)
    clean = [replace(case, truth=case.segment().labels) for case in middles]
    for name, draw in FLAWS.items():
        spoilt = (flawed(case, draw(case.truth.shape, rng)) for case in clean)
        scores = np.array([case.ari(case.segment().labels) for case in spoilt])
        print(
            f"{name:24} ARI with the clean answer {scores.mean():.2f}, over 0.8 in {sum(scores > 0.8)} of {len(scores)}"
        )
    crops = [crop for case in cases for crop in islice(sparse_crops(case, rng), 6)]
    results = [crop.segment() for crop in crops]
    n_excluding = sum(result.excluded is not None for result in results)
    print(f"{len(crops)} sparse crops, {n_excluding} with something left out")
    print_row("  ARI", by_group(crops, [crop.ari(result.labels) for crop, result in zip(crops, results, strict=True)]))


if __name__ == "__main__":
    main()
