"""A second `mmseg segment` on a 256² file, as a whole process, against importing the libraries that it cannot avoid."""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from scipy import ndimage

PEER = "import numba, scipy.ndimage, tifffile"
TARGET = 3


def seconds(*command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    repeats = parser.parse_args().repeats
    random = np.random.default_rng(0)
    truth = np.digitize(ndimage.gaussian_filter(random.normal(size=(256, 256)), 8), [-0.02, 0.02])
    with TemporaryDirectory() as folder:
        image = Path(folder, "image.tif")
        tifffile.imwrite(image, (1000 + 500 * truth + random.normal(0, 150, truth.shape)).astype(np.uint16))
        command = (Path(sys.executable).with_name("mmseg"), "segment", image, "-o")
        first = seconds(*command, Path(folder, "first"))
        # A new folder each time, or the file would be skipped as done.
        pairs = [
            (seconds(*command, Path(folder, str(run))), seconds(sys.executable, "-c", PEER)) for run in range(repeats)
        ]
    ours, peer = (statistics.median(times) for times in zip(*pairs, strict=True))
    print(f"first run, which compiles what is not cached: {first:.2f} s")
    print(f"mmseg segment: {ours:.2f} s; {PEER}: {peer:.2f} s (medians of {repeats})")
    print(f"ratio: {ours / peer:.2f}, target {TARGET} at most")
    return ours / peer > TARGET


if __name__ == "__main__":
    sys.exit(main())
