"""What ten times the pixels cost, feature by feature: CPU seconds on drawn nuclei of 0.26 and 2.6 million pixels.

The meshes, shares and maps are timed by `outputs.py`, and objects in blocks by `measuring_in_blocks.py`.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from beyond_memory import PROGRAMS
from scaling import nuclei

import napari_mmseg as mmseg
from napari_mmseg import steering
from napari_mmseg.analysis.shapes import thickness_table
from napari_mmseg.methods.base import finish

PITCH, PER_SIDE = 32, (16, 51)


def python_features(image, folder):
    """Return each feature as a function without arguments."""
    result = mmseg.segment(image, n_classes=2)
    objects, colours = mmseg.find_objects(result, 2), np.stack([image, image.T, image[::-1]], axis=-1)
    strokes = np.zeros(image.shape, np.uint8)
    strokes[:40, :40] = result.labels[:40, :40] + (np.arange(40) > 30)
    learnt, examples = finish(steering.refine(result, strokes)), objects * (objects <= 3)
    file = mmseg.read_image(folder / "image.tif")
    return {
        "segment": lambda: mmseg.segment(image).labels,
        "segment in tiles": lambda: mmseg.segment(image, tiled=True).labels.compute(),
        "texture": lambda: mmseg.segment(image, "texture").labels,
        "photo": lambda: mmseg.segment(colours, "photo", channel_axis=-1).labels,
        "suggest": lambda: [each.labels for each in mmseg.suggest(image)],
        "apply a model": lambda: result.model.apply(image).labels,
        "split a class": lambda: steering.split(result, 2).labels,
        "first strokes": lambda: finish(steering.refine(result, strokes)).labels,
        "further stroke": lambda: finish(steering.refine(learnt, strokes)).labels,
        "apply a learnt model": lambda: learnt.model.apply(image).labels,
        "next stroke": lambda: steering.next_stroke(learnt),
        "class table": lambda: mmseg.class_table(result),
        "find objects": lambda: mmseg.find_objects(result, 2),
        "object table": lambda: mmseg.object_table(result, objects),
        "thickness": lambda: thickness_table(result),
        "find similar": lambda: mmseg.find_similar(image, examples, (strokes == 1) & (objects == 0)),
        "write labels": lambda: mmseg.write_labels(folder / "labels.tif", result.labels, file.calibration),
    }


def commands(folder):
    def command(*options):
        arguments = [PROGRAMS / "mmseg", "segment", folder / "image.tif", "-o", folder / str(time.time_ns()), *options]
        return lambda: subprocess.run(arguments, check=True, capture_output=True)

    return {
        "mmseg segment": command(),
        "mmseg segment, measuring": command("--objects", "bright", "--thickness"),
        "mmseg segment, with maps": command("--posterior", "--overlay"),
    }


def cpu_seconds(work):
    """Those of child processes count too."""
    start = sum(os.times()[2:4]) + time.process_time()
    work()
    return sum(os.times()[2:4]) + time.process_time() - start


def measured(per_side):
    image = nuclei(per_side, PITCH)[0]
    with TemporaryDirectory() as name:
        tifffile.imwrite(Path(name, "image.tif"), image)
        features = python_features(image, Path(name)) | commands(Path(name))
        return {feature: cpu_seconds(work) for feature, work in features.items()}


def compare_sizes(measure, description):
    """Print the seconds that `measure` gives for each feature on the small and the large image, and their ratio."""
    argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    measure(6)  # This loads the kernels.
    small, large = map(measure, PER_SIDE)
    for feature in small:
        print(f"{feature:26} {small[feature]:7.3f} {large[feature]:7.3f} {large[feature] / small[feature]:5.1f} times")


if __name__ == "__main__":
    compare_sizes(measured, __doc__)
