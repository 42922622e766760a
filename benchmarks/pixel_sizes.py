"""A taught model on its own image at other pixel sizes, with the sizes given and without them.

Each set's first image gets four strokes per class. The image and its truth are then resampled, and the score is the
mean intersection over union. Resampling adds no new noise, unlike a real change of objective.
"""

import argparse
from dataclasses import replace
from itertools import groupby

import numpy as np
from labelled import FOLDER_HELP, by_group, real_cases, taught
from skimage.transform import rescale
from strokes import mean_iou, middles

ZOOMS = (0.5, 0.7, 1, 2, 4)


def resampled(case, zoom):
    image = rescale(case.image.astype(np.float32), zoom, order=3, channel_axis=case.channel_axis, preserve_range=True)
    return replace(case, image=image, truth=rescale(case.truth, zoom, order=0, anti_aliasing=False))


def scores(case):
    """Return, for each zoom, the score with the pixel size and without it."""
    result, meanings = taught(case, spacing=(3, 3), features="filters")
    found = []
    for zoom in ZOOMS:
        other = resampled(case, zoom)
        for spacing in (3 / zoom,) * 2, None:
            labels = result.model.apply(other.image, other.channel_axis, mask=other.mask, spacing=spacing).labels
            found.append(mean_iou(other.truth, meanings[labels]))
    return np.reshape(found, (-1, 2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", help=FOLDER_HELP)
    for folder in parser.parse_args().folders:
        cases = [next(members) for _, members in groupby(middles(real_cases(folder)), lambda case: case.group)]
        found = np.array([scores(case) for case in cases])
        for zoom, (given, unknown) in zip(ZOOMS, found.transpose(1, 2, 0), strict=True):
            given, unknown = (by_group(cases, each)["mean"] for each in (given, unknown))
            print(f"{folder}: pixels {1 / zoom:.2f} times the size: {given:.3f} with the size, {unknown:.3f} without")
