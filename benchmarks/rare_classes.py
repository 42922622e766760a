"""Does `default` give a small disc of a new value a class of its own, and has that class the size of the disc?"""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import groupby, product

import numpy as np
from labelled import FOLDER_HELP, real_cases
from scipy import ndimage

SIZES = [(0, 10), (2000, 40), (6000, 20)]  # the least side of the image, and the radius of the disc
# The disc's value, on a scale on which the image runs from 0 to 1, and the σ of its edge in pixels.
DISCS = [(1.25, 0), (1.5, 0), (1.7, 1.5), (-0.5, 0)]
NOISE = 0.02


def with_disc(case, side, radius, value, blur):
    """Return the case mirrored up to this side, with a disc on it. The truth is 1 on the disc."""
    padding = [(0, max(side - size, 0)) for size in case.truth.shape]
    image = np.pad(np.atleast_3d(case.image), [*padding, (0, 0)], "symmetric").astype(np.float32)
    low, span, reach = image.min(), np.ptp(image), radius + 8
    row, column = int(0.41 * image.shape[0]), int(0.27 * image.shape[1])
    box = np.s_[row - reach : row + reach + 1, column - reach : column + reach + 1]
    disc = np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1]) <= radius
    cover = ndimage.gaussian_filter(disc.astype(float), blur)[..., None]
    values = low + span * np.random.default_rng(0).normal(value, NOISE, image[box].shape)
    image[box] = cover * values + (1 - cover) * image[box]
    truth = np.zeros(image.shape[:2], np.uint8)
    truth[box] = disc
    return replace(case, image=image, truth=truth, channel_axis=-1)


def outcome(case):
    """Compare the size of the class that holds the disc with that of the disc."""
    result, disc = case.segment(), case.truth > 0
    labels = np.asarray(result.labels)
    ratio = np.count_nonzero(labels == np.bincount(labels[disc]).argmax()) / np.count_nonzero(disc)
    if abs(ratio - 1) <= 0.1:
        return "within 10%"
    if 0.5 <= ratio <= 2:
        return "within a factor of 2"
    is_added = any("rare" in step.name and "added" in step.outcome for step in result.history.steps)
    return "a rare class that is further off" if is_added else "in a common class"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help=FOLDER_HELP)
    cases = real_cases(parser.parse_args().folder)
    pictures = [case for case in cases if case.truth.ndim == 2 and np.atleast_3d(case.image).shape[2] <= 4]
    firsts = [next(own) for _, own in groupby(pictures, lambda case: case.group)]
    backgrounds = [case for case in firsts if not case.is_masked]
    for side, radius in SIZES:
        outcomes = Counter(outcome(with_disc(case, side, radius, *disc)) for case, disc in product(backgrounds, DISCS))
        print(f"side {side or 'as it is'}, radius {radius}:", dict(outcomes.most_common()), flush=True)


if __name__ == "__main__":
    main()
