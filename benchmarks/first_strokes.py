"""From the first strokes to the labels of a whole image, beside scikit-image's basic features and a random forest.

Both sides compute their features, train, and label every pixel on all cores. The forest has 100 trees, as in ilastik.
Ours is timed twice: with strokes on a result of two classes, and with strokes before any run, which adds the fit
without strokes. Two classes differ only in texture, so our side needs its whole bank of filters.
"""

import argparse
from functools import partial

import numpy as np
from further_stroke import timed
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from napari_mmseg import segment
from napari_mmseg.methods.base import finish
from napari_mmseg.steering import in_stroke_order, refine

SHAPES = {"1024²": (1024, 1024), "128³": (128, 128, 128)}


def textured(shape, seed=0):
    """Return an image and its truth. One class is dark, and two are equally bright but of fine and coarse grain."""
    rng = np.random.default_rng(seed)
    coarse_field = ndimage.gaussian_filter(rng.normal(size=[size // 4 for size in shape]), 3)
    field = ndimage.zoom(coarse_field.astype(np.float32), 4, order=1)
    truth = 1 + np.digitize(field, np.quantile(field, [0.3, 0.65])).astype(np.uint8)
    fine, noise = rng.standard_normal((2, *shape), np.float32)
    coarse = ndimage.gaussian_filter(fine, 1.2)
    image = np.choose(truth - 1, [500, 1500 + 150 * fine, 1500 + 150 * coarse / coarse.std()]) + 60 * noise
    return image.round().astype(np.uint16), truth


def strokes_on(truth, per_class=3, seed=0):
    """Return strokes of up to 3 × 40 pixels, each within one slice."""
    rng, strokes = np.random.default_rng(seed), np.zeros_like(truth)
    for label in np.repeat(np.unique(truth), per_class):
        *plane, row, column = np.unravel_index(rng.choice(np.flatnonzero(truth == label)), truth.shape)
        box = (*plane, slice(row, row + 3), slice(max(column - 20, 0), column + 20))
        strokes[box][truth[box] == label] = label
    return strokes


def forest_labels(image, strokes):
    bank = multiscale_basic_features(image.astype(np.float32)).reshape(image.size, -1)
    painted = np.flatnonzero(strokes)
    forest = RandomForestClassifier(100, random_state=0, n_jobs=-1).fit(bank[painted], strokes.flat[painted])
    return forest.predict(bank).reshape(image.shape)


def before_any_run(image, strokes):
    return in_stroke_order(segment(image, strokes=strokes, features="filters")).labels


def on_a_result(result, strokes):
    return finish(refine(result, strokes)).labels


def main():
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    print(f"{'medians of three':22} clock    CPU  right   the forest's clock and CPU over these (at least 3)")
    for name, shape in SHAPES.items():
        image, truth = textured(shape)
        strokes, result = strokes_on(truth), segment(image, n_classes=2, features="filters")
        before_any_run(image, strokes)  # This loads the kernels.
        sides = {
            "forest": partial(forest_labels, image, strokes),
            "on a result": partial(on_a_result, result, strokes),
            "before any run": partial(before_any_run, image, strokes),
        }
        seconds = {}
        for side, work in sides.items():
            labels, times = zip(*(timed(work) for _ in range(3)), strict=True)
            clock, cpu = seconds[side] = np.median(times, axis=0)
            ratios = np.round(seconds["forest"] / seconds[side], 1)
            print(
                f"{name:6}{side:15} {clock:6.2f} {cpu:6.2f} {np.mean(labels[0] == truth):6.1%}   {ratios}", flush=True
            )


if __name__ == "__main__":
    main()
