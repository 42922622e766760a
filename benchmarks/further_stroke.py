"""How long one more stroke takes to relabel a 1024² image, or a 512² view of it, beside a forest as in ilastik.

Both sides have their features ready, and use all cores. The forest has 100 trees on scikit-image's basic features, and
is fitted again and predicts every pixel. The image is the middle of scikit-image's retina, which is in colour.
"""

import argparse
import resource
import time

import numpy as np
from scipy import ndimage
from skimage import data
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from napari_mmseg import segment, steering
from napari_mmseg.methods.base import finish

SIDE, LENGTH, WIDTH = 1024, 40, 3
VIEW = np.s_[256:768, 256:768]


def paintings(classes, count, seed=0):
    """The strokes after each further one. A stroke takes the class that lies under its middle."""
    rng, strokes = np.random.default_rng(seed), np.zeros(classes.shape, np.uint8)
    for number in range(count):
        label = number % classes.max() + 1
        row, column = rng.choice(np.argwhere(classes == label))
        box = np.s_[row : row + WIDTH, max(column - LENGTH // 2, 0) : column + LENGTH // 2]
        strokes = strokes.copy()
        strokes[box][classes[box] == label] = label
        yield strokes


def timed(work):
    """The outcome, and the seconds on the clock and on the processor."""
    start = np.array([time.perf_counter(), time.process_time()])
    return work(), np.array([time.perf_counter(), time.process_time()]) - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--classes", type=int, default=3)
    parser.add_argument("--features", default="filters")
    arguments = parser.parse_args()
    image = data.retina()[193 : 193 + SIDE, 193 : 193 + SIDE]
    # Classes of local contrast, which the unaided result does not have.
    green = image[..., 1].astype(float)
    detail = ndimage.gaussian_filter(green, 2) - ndimage.gaussian_filter(green, 16)
    classes = 1 + np.digitize(detail, np.quantile(detail, np.linspace(0, 1, arguments.classes + 1)[1:-1]))
    first, *further = list(paintings(classes, 17))[9:]

    start = segment(image, channel_axis=-1, n_classes=arguments.classes, features=arguments.features)
    state, ready = timed(lambda: finish(steering.refine(start, first)))
    for strokes in further:
        finish(steering.refine(state, strokes))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # before the forest has any memory

    bank = multiscale_basic_features(image.astype(np.float32), sigma_max=16, channel_axis=-1)
    bank, ours, in_view, theirs = np.ascontiguousarray(bank.reshape(SIDE * SIDE, -1), np.float32), [], [], []
    for strokes in further:
        painted, forest = np.flatnonzero(strokes), RandomForestClassifier(100, random_state=0, n_jobs=-1)
        ours.append(timed(lambda: finish(steering.refine(state, strokes)).labels)[1])  # noqa: B023
        in_view.append(timed(lambda: next(steering.refine(state, strokes, first=VIEW)).labels)[1])  # noqa: B023
        theirs.append(timed(lambda: forest.fit(bank[painted], strokes.flat[painted]).predict(bank))[1])  # noqa: B023
    ours, in_view, theirs = (np.median(times, axis=0) for times in (ours, in_view, theirs))
    rows = {"first stroke, with the features": ready, "further stroke": ours, "its view": in_view, "forest": theirs}
    rows |= {"ratio": theirs / ours, "ratio in view (at least 20)": theirs / in_view}
    print(f"{'seconds':32}  clock    CPU")
    for name, (clock, cpu) in rows.items():
        print(f"{name:32} {clock:6.2f} {cpu:6.2f}")
    print(f"peak memory                      {peak:6.2f} GiB")


if __name__ == "__main__":
    main()
