"""Positive calls from the density of DAB, on the reference nuclei of Ki67 images from DeepLIIF.

FOLDER holds NAME.image.tif, NAME.objects.tif and NAME.truth.tif, in which 3 marks the positive nuclei.
"""

import argparse
from pathlib import Path

import numpy as np
import tifffile

from napari_mmseg import Assay, result_of_objects
from napari_mmseg.analysis.measurements import object_table
from napari_mmseg.cells.thresholds import suggested_threshold


def densities_and_truth(path):
    kinds = ("image", "objects", "truth")
    image, objects, truth = (tifffile.imread(path.with_name(path.name.replace("image", kind))) for kind in kinds)
    table, _ = Assay(stains="H-DAB").measure(result_of_objects(image, objects, channel_axis=-1), objects)
    shares = object_table(result_of_objects(truth == 3, objects), objects)["mean"]
    return np.array(table["mean DAB"]), np.greater(shares, 0.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    images = {path.name: densities_and_truth(path) for path in sorted(parser.parse_args().folder.glob("*.image.tif"))}
    for name, (values, truth) in images.items():
        threshold = suggested_threshold(values)
        own = np.mean((values >= threshold) == truth)
        others = np.concatenate([(each[0] >= threshold) == each[1] for key, each in images.items() if key != name])
        print(
            f"{name}: {len(values)} nuclei, {np.mean(values >= threshold):.1%} positive (reference {truth.mean():.1%})",
            f"from {threshold:g}; right for {own:.1%} here, and {others.mean():.1%} in the other images",
        )


if __name__ == "__main__":
    main()
