"""What ten times the images, or the objects, cost: CPU time without start-up, and the process's peak memory."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from scipy import ndimage

from napari_mmseg import Settings, segment
from napari_mmseg.batch import Job, Objects, segment_files

MOST = 12


def nuclei(per_side, pitch, seed=0):
    """Two channels of discs on a jittered grid, some of which touch."""
    random = np.random.default_rng(seed)
    centres = (np.indices((per_side, per_side)) + 0.5 + random.uniform(-0.22, 0.22, (2, per_side, per_side))) * pitch
    away = np.ones((per_side * pitch,) * 2, bool)
    away[tuple(centres.astype(int))] = False
    light = ndimage.gaussian_filter(1.0 * (ndimage.distance_transform_edt(away) < 0.33 * pitch), 1)
    return random.poisson([20 + 200 * light, 50 + 30 * light]).astype(np.uint16)


def batch(n_images, per_side, pitch, is_shared):
    """Seconds and MiB. A first small batch loads the kernels."""
    job = Job(Settings(threads=1), channels=(1,), objects=Objects("bright"), shared=is_shared)
    with TemporaryDirectory() as name:
        for folder, count, shape in (
            (Path(name, "first"), 2, (6, 32)),
            (Path(name, "all"), n_images, (per_side, pitch)),
        ):
            folder.mkdir()
            for seed in range(count):
                tifffile.imwrite(folder / f"{seed}.tif", nuclei(*shape, seed), imagej=True, metadata={"axes": "CYX"})
            start = time.process_time()
            assert {outcome.status for outcome in segment_files([folder], folder / "out", job)} == {"done"}
        return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def objects(per_side, pitch):
    """Seconds to find and measure them, and their number."""
    for shape in ((6, 32), (per_side, pitch)):
        result, seconds = segment(nuclei(*shape), channel_axis=0, n_classes=2, threads=1), []
        for _ in range(3):
            start = time.process_time()
            found, _ = Objects(2).measure(result)
            seconds.append(time.process_time() - start)
    return min(seconds), int(found.max())


def alone(work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=12)
    count = parser.parse_args().images
    for name, is_shared in (("classes in each image", False), ("one shared model", True)):
        (few, low), (many, high) = (alone(batch, n, 8, 32, is_shared) for n in (count, 10 * count))
        print(
            f"{name}: {count} images {few:.1f} s, {low:.0f} MiB; {10 * count} images {many:.1f} s, {high:.0f} MiB",
            end="",
        )
        print(f"; {many / few:.1f} times (at most {MOST})", flush=True)
    for name, sizes in (("a larger image", ((19, 32), (60, 32))), ("the same image size", ((19, 101), (60, 32)))):
        (few, low), (many, high) = (alone(objects, *size) for size in sizes)
        print(
            f"{name}: {low} objects {few:.2f} s; {high} objects {many:.2f} s; {many / few:.1f} times (at most {MOST})"
        )


if __name__ == "__main__":
    main()
