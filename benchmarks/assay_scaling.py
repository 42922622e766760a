"""What ten times the objects cost with every kind of step in the assay: CPU seconds on drawn nuclei with foci."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from scaling import MOST, nuclei
from scipy import ndimage

from napari_mmseg import Assay, Cells, Positive, Ratio, Ring, Settings, Spots, segment
from napari_mmseg.batch import Job, Objects, segment_files

STEPS = [
    Ring(width=3, gap=1),
    Cells(channel=3),
    Spots(diameter=4, channel=2),
    Ratio("net mean channel 2", "ring net mean channel 3"),
    Positive("spots count", 3),
]
OBJECTS = Objects("bright", assay=Assay(STEPS, subtract_background=True, stains="H-DAB"))
SIZES = {
    "a larger image": ((19, 32), (60, 32)),
    "the same image size": ((19, 101), (60, 32)),
    "a large image": ((60, 20), (190, 20)),
}


def drawn(per_side, pitch):
    """Nuclei, about three foci in each, and cytoplasm."""
    dna, random = nuclei(per_side, pitch)[0], np.random.default_rng(0)
    is_nucleus = dna > 120
    points = is_nucleus & (random.random(dna.shape) < 3 * per_side**2 / is_nucleus.sum())
    foci, actin = ndimage.gaussian_filter(2000.0 * points, 1.2), 80 * ndimage.maximum_filter(is_nucleus, pitch // 4)
    return np.stack([dna, *random.poisson([20 + foci, 20 + actin])]).astype(np.uint16)


def least_seconds(work):
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def costs(per_side, pitch):
    """Return the numbers of objects and spots, and the seconds of the assay alone and of a whole batch."""
    image, job = drawn(per_side, pitch), Job(Settings(threads=1), channels=(1,), objects=OBJECTS)
    result = segment(image[0], threads=1).with_recorded(image)
    found = OBJECTS.measure_all(result)
    assay = least_seconds(lambda: OBJECTS.assay.measure(result, found.objects))
    with TemporaryDirectory() as name:
        tifffile.imwrite(path := Path(name, "well.tif"), image, imagej=True, metadata={"axes": "CYX"})

        def batch():
            (outcome,) = segment_files([path], Path(name, str(time.time_ns())), job)
            assert outcome.status == "done", outcome.message

        return len(found.table["object"]), sum(found.table["spots count"]), assay, least_seconds(batch)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    for name, sizes in SIZES.items():
        few, many = (costs(*size) for size in sizes)
        print(f"{name}: from {few[0]} to {many[0]} objects, and from {few[1]} to {many[1]} spots")
        for what, low, high in zip(("the assay", "a batch"), few[2:], many[2:], strict=True):
            print(f"  {what}: {low:.2f} s and {high:.2f} s; {high / low:.1f} times (at most {MOST})", flush=True)


if __name__ == "__main__":
    main()
