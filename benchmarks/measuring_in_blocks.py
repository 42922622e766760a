"""Objects and thickness on generated sandstone: in blocks against in memory, at two sizes, and on a cluster.

agreement  `mmseg segment --objects --thickness` in memory, and under `--memory 1GiB`
scaling    the CPU time for ten times the pixels, of one large object and of many small ones
scipy      3-D thickness against SciPy's distance transforms of the same classes
cluster    on local threads, and on two worker processes of which one is killed while the objects are found
"""

import argparse
import csv
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
import zarr
from beyond_memory import CHUNK, PROGRAMS, start_segmenting
from scipy import ndimage

from napari_mmseg import find_objects, segment
from napari_mmseg.analysis.shapes import thickness_table
from napari_mmseg.core.regions import cover, relative, shape_of, whole_of, widened

PITCH = 22  # pixels between the centres of neighbouring grains
LEVELS, NOISE, BLUR = (1000, 2000), 120, 0.8
MEASURE = ("--n-classes", "2", "--objects", "2", "--thickness")


def grains_in(region, shape):
    """Balls of several sizes on a jittered lattice. They all touch, and leave one network of pores."""
    rng, cells = np.random.default_rng(0), np.indices([size // PITCH + 1 for size in shape]).reshape(len(shape), -1).T
    centres = PITCH * (cells + 0.3 + rng.uniform(-0.1, 0.1, cells.shape)) - [part.start for part in region]
    radii, solid = PITCH * rng.uniform(0.5, 0.62, len(cells)), np.zeros(shape_of(region), bool)
    is_near = ((centres > -PITCH) & (centres < np.add(solid.shape, PITCH))).all(axis=1)
    for centre, radius in zip(centres[is_near], radii[is_near], strict=True):
        box = tuple(
            slice(*np.clip([int(at - radius), int(at + radius) + 2], 0, size))
            for at, size in zip(centre, solid.shape, strict=True)
        )
        solid[box] |= sum((line - at) ** 2 for line, at in zip(np.ogrid[box], centre, strict=True)) <= radius**2
    return solid


def ball_in(region, shape):
    return sum((line - shape[0] / 2 + 0.3) ** 2 for line in np.ogrid[region]) < (0.4 * shape[0]) ** 2


def scanned(solid_in, region, shape):
    wide = widened(region, [4] * len(shape), shape)
    light = ndimage.gaussian_filter(solid_in(wide, shape).astype(np.float32), BLUR)[relative(region, wide)]
    noise = np.random.default_rng([part.start for part in region]).standard_normal(light.shape, np.float32)
    return (LEVELS[0] + (LEVELS[1] - LEVELS[0]) * light + NOISE * noise).astype(np.uint16)


def generate(path, side):
    shape = (side,) * 3
    volume = zarr.create_array(path, shape=shape, chunks=CHUNK, dtype="u2", dimension_names=list("zyx"))
    for region in cover(shape, CHUNK):
        volume[region] = scanned(grains_in, region, shape)
    return path


def finished(process):
    """Return a run's CPU seconds and its peak memory in GiB."""
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit("mmseg failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 2**30


def column(path, heading):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return np.array([float(row[heading]) for row in csv.DictReader(file)])


def agreement(folder, side):
    volume, outputs = generate(folder / "volume.zarr", side), [folder / "whole", folder / "blocks"]
    for output, limit in zip(outputs, ("16GiB", "1GiB"), strict=True):
        seconds, peak = finished(start_segmenting(volume, output, *MEASURE, "--memory", limit))
        print(f"{side}³ under {limit}: {seconds:.0f} s of CPU, peak {peak:.2f} GiB")
    sizes = [column(output / "volume.objects.csv", "pixels") for output in outputs]
    thickness = [column(output / "volume.classes.csv", "mean thickness") for output in outputs]
    print(f"{len(sizes[0])} objects in memory, and {len(sizes[1])} in blocks (target: the same)")
    if len(sizes[0]) != len(sizes[1]):
        return False
    errors = [np.abs(found / expected - 1).max() for expected, found in (sizes, thickness)]
    print(f"sizes differ by {errors[0]:.3%} at most, and the classes' mean thickness by {errors[1]:.3%} (target 1%)")
    n_others = np.count_nonzero(np.not_equal(*(tifffile.imread(output / "volume.objects.tif") for output in outputs)))
    print(f"{n_others} voxels have another object's number")
    return max(errors) <= 0.01 and peak <= 1


def cpu_seconds(work, repeats=3):
    """The least of a few runs, so that compiling and other programs do not count."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def result_of(solid_in, side, ndim):
    shape = (side,) * ndim
    return segment(scanned(solid_in, whole_of(shape), shape), n_classes=2)


def scaling(folder, pixels):
    ratios = []
    for ndim in (2, 3):
        sides = [round((factor * pixels) ** (1 / ndim)) for factor in (1, 10)]
        for name, solid_in in (("one large object", ball_in), ("many small objects", grains_in)):
            results = [result_of(solid_in, side, ndim) for side in sides]
            for what, work in (("find_objects", partial(find_objects, label=2)), ("thickness", thickness_table)):
                small, large = (cpu_seconds(partial(work, result)) for result in results)
                ratios.append(large / small * 10 / (sides[1] / sides[0]) ** ndim)
                print(
                    f"{what}, {ndim}-D, {name}, sides {sides}: {small:.2f} s and {large:.2f} s, {ratios[-1]:.1f} times"
                )
    print(f"at most {max(ratios):.1f} times the CPU for ten times the pixels (target 12)")
    return max(ratios) <= 12


def against_scipy(folder):
    ratios = []
    for name, solid_in in (("one large object", ball_in), ("many small objects", grains_in)):
        for side in (100, 215):
            result = result_of(solid_in, side, 3)
            ours = cpu_seconds(partial(thickness_table, result))
            theirs = sum(cpu_seconds(partial(ndimage.distance_transform_edt, result.labels == n)) for n in (1, 2))
            ratios.append(ours / theirs)
            print(f"{name}, {side}³: thickness {ours:.2f} s, SciPy {theirs:.2f} s, {ratios[-1]:.2f} times (target 1.5)")
    return max(ratios) <= 1.5


def cluster(folder, side):
    volume, options = generate(folder / "volume.zarr", side), (*MEASURE, "--memory", "1GiB")
    finished(start_segmenting(volume, folder / "local", "--tiled", *options))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    own_ports = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    worker = (PROGRAMS / "dask", "worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", *own_ports)
    with ExitStack() as running:
        for command in ((PROGRAMS / "dask", "scheduler", "--host", address, *own_ports), worker, worker):
            victim = running.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=folder))
            running.callback(victim.kill)
        process = start_segmenting(volume, folder / "cluster", "--scheduler", address, *options)
        while process.poll() is None and not any(folder.glob("cluster/.mmseg/*/finding objects/*/* the relief/0.done")):
            time.sleep(0.05)
        victim.kill()
        if process.poll() is not None:
            sys.exit("mmseg ended before a worker could be killed")
        finished(process)
    tables = [f"volume.{kind}.csv" for kind in ("objects", "thickness", "classes")]
    same = all((folder / "local" / name).read_bytes() == (folder / "cluster" / name).read_bytes() for name in tables)
    count = len(column(folder / "cluster" / tables[0], "pixels"))
    print(f"{side}³, {count} objects: a worker was killed midway; the tables equal those from threads: {same}")
    return same


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=("agreement", "scaling", "scipy", "cluster"))
    parser.add_argument("--side", type=int, default=320, help="of the volume, for agreement and cluster")
    parser.add_argument("--pixels", type=float, default=1e6, help="of the smaller images, for scaling")
    parser.add_argument("--scratch", help="where the volumes go until the end of the run")
    arguments = parser.parse_args()
    checks = {
        "agreement": partial(agreement, side=arguments.side),
        "scaling": partial(scaling, pixels=arguments.pixels),
        "scipy": against_scipy,
        "cluster": partial(cluster, side=arguments.side),
    }
    with TemporaryDirectory(dir=arguments.scratch) as folder:
        return not checks[arguments.check](Path(folder))


if __name__ == "__main__":
    sys.exit(main())
