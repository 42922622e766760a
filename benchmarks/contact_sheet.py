"""Draw each image beside its `default` labels: scikit-image's samples, or those of a labelled folder."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from labelled import FOLDER_HELP, Case, real_cases
from matplotlib.colors import ListedColormap
from skimage import data

SAMPLES = "coins", "cell", "immunohistochemistry", "retina"
PAIRS_PER_ROW = 5


def sample_cases():
    images = {name: getattr(data, name)() for name in SAMPLES}
    return [Case("", name, image, None, -1 if image.ndim == 3 else None) for name, image in images.items()]


def draw(case, left, right):
    result, image = case.segment(), case.image
    labels = result.labels
    if labels.ndim == 3:
        image, labels = image[len(image) // 2], labels[len(labels) // 2]
    left.imshow(image.mean(axis=-1) if image.ndim == 3 and image.shape[-1] != 3 else image, cmap="gray")
    left.set_title(case.name, fontsize=9)
    colours = ListedColormap(["black", *result.model.colours])
    right.imshow(labels, cmap=colours, vmin=0, vmax=result.n_classes, interpolation="nearest")
    right.set_title(f"{result.n_classes} classes{'' if result.shading is None else ', shading'}", fontsize=9)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("--folder", help=FOLDER_HELP)
    arguments = parser.parse_args()
    cases = real_cases(arguments.folder) if arguments.folder else sample_cases()
    columns = min(PAIRS_PER_ROW, int(np.ceil(np.sqrt(len(cases)))))
    rows = -(-len(cases) // columns)
    figure, axes = plt.subplots(rows, 2 * columns, figsize=(4.4 * columns, 2.2 * rows), layout="constrained")
    for axis in axes.flat:
        axis.set_axis_off()
    for case, pair in zip(cases, axes.reshape(-1, 2), strict=False):
        draw(case, *pair)
    figure.savefig(arguments.output, dpi=100)


if __name__ == "__main__":
    main()
