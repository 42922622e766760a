"""What ten times the images, or the objects, cost: CPU time without start-up, and the process's peak memory."""

import argparse
import resource
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from scipy import ndimage

from napari_mmseg import Assay, Positive, Ratio, Ring, Settings, segment, track_objects, write_geojson, write_rois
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


def plate(n_images, per_side, n_frames):
    """Seconds and objects for a plate with one file per channel, a plate map, an assay, tracks and every export."""
    assay = Assay([Ring(width=3), Ratio("mean gfp", "ring mean gfp"), Positive("ratio", 1.3)])
    found = Objects("bright", assay=assay, track=True)
    exports = ("figure", "geojson", "rois")
    job = Job(Settings(threads=1), channels=("dapi",), objects=found, plate_map="map.csv", exports=exports)
    with TemporaryDirectory() as name:
        for folder, count, side in ((Path(name, "first"), 2, 6), (Path(name, "all"), n_images, per_side)):
            folder.mkdir()
            wells = [f"{chr(ord('A') + seed // 24 % 16)}{seed % 24 + 1:02d}" for seed in range(count)]
            (folder / "map.csv").write_text("well,dose\n" + "".join(f"{well},{well[1:]}\n" for well in set(wells)))
            for seed, well in enumerate(wells):
                for channel, plane in zip(("dapi", "gfp"), nuclei(side, 32, seed), strict=True):
                    frames = np.stack([np.roll(plane, 2 * frame, axis=1) for frame in range(n_frames)])
                    path = folder / f"{well}_s{seed}_{channel}.tif"
                    tifffile.imwrite(path, frames, imagej=True, metadata={"axes": "TYX"})
            start = time.process_time()
            assert {outcome.status for outcome in segment_files([folder], folder / "out", job)} == {"done"}
        return time.process_time() - start, (folder / "out" / "objects.csv").read_bytes().count(b"\n") - 1


def tracks_and_outlines(per_side):
    """Seconds to link 10 frames, and to write one as GeoJSON and as ROIs. A batch hides these behind segmenting."""
    labels = ndimage.label(nuclei(per_side, 32)[0] > 120)[0]
    film = np.stack([np.roll(labels, 2 * frame, axis=1) for frame in range(10)])
    with TemporaryDirectory() as name:
        works = {
            "tracks": partial(track_objects, film),
            "GeoJSON": partial(write_geojson, Path(name, "a.geojson"), labels),
            "ROIs": partial(write_rois, Path(name, "a.zip"), labels),
        }
        return {
            what: min(timeit.repeat(work, timer=time.process_time, repeat=4, number=1)) for what, work in works.items()
        }


def with_everything(count):
    for name, sizes in (("images", ((count, 4, 3), (10 * count, 4, 3))), ("objects", ((1, 19, 3), (1, 60, 3)))):
        (few, low), (many, high) = (alone(plate, *size) for size in sizes)
        print(f"a plate with more {name}: {low} objects {few:.1f} s; {high} objects {many:.1f} s", end="")
        print(f"; {many / few:.1f} times (at most {MOST})", flush=True)
    few, many = (alone(tracks_and_outlines, per_side) for per_side in (19, 60))
    for what in few:
        print(
            f"{what} alone: {few[what]:.3f} s; {many[what]:.3f} s; {many[what] / few[what]:.1f} times (at most {MOST})"
        )


def alone(work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=12)
    parser.add_argument("--plate", action="store_true", help="only the plate, its tracks and its exports")
    arguments = parser.parse_args()
    with_everything(count := arguments.images)
    if arguments.plate:
        return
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
