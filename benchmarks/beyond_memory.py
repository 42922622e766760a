"""The tiled route on generated 16-bit Zarr volumes: memory, agreement with the whole image, and a cluster.

memory     a large volume, through `mmseg segment` with no option
agreement  a small one, whole and in tiles
cluster    a middling one, on local threads and on two worker processes, one of which is killed
"""

import argparse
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
import zarr

from napari_mmseg.core.regions import cover
from napari_mmseg.kernels.compiled import available_cores, map_on_threads

CHUNK = (64, 128, 128)
TILE_SIDE = 128
LEVELS = np.array([0, 500, 1000, 1500, 2200], np.float32)  # by label; the last class is rare
RARE_RADIUS = 12
NOISE = 150
PROGRAMS = Path(sys.executable).parent


def truth_in(region, shape):
    """Three interlocking phases, and one small ball of a fourth."""
    z, y, x = (np.arange(part.start, part.stop, dtype=np.float32) for part in region)
    z, y, x = np.ix_(z, y, x)
    field = np.sin(z / 11) * np.cos(y / 13) + np.sin(y / 17) * np.cos(x / 9) + np.sin(x / 19) * np.cos(z / 15)
    truth = 1 + (field > -0.4).astype(np.uint8) + (field > 0.4)
    if max(shape) > 256:
        truth[sum((at - 0.7 * size) ** 2 for at, size in zip((z, y, x), shape, strict=True)) < RARE_RADIUS**2] = 4
    return truth


def generate(path, shape):
    volume = zarr.create_array(path, shape=shape, chunks=CHUNK, dtype="u2", dimension_names=list("zyx"))

    def fill(region):
        truth = truth_in(region, shape)
        noise = np.random.default_rng([part.start for part in region]).standard_normal(truth.shape, np.float32)
        volume[region] = (LEVELS[truth] + NOISE * noise).round().clip(0).astype(np.uint16)

    map_on_threads(fill, cover(shape, CHUNK), None)
    return volume


def start_segmenting(volume, output, *options):
    return subprocess.Popen([PROGRAMS / "mmseg", "segment", volume, "-o", output, *options])


def labels_of(process, output):
    if process.wait():
        sys.exit("mmseg failed")
    return zarr.open_array(output / "volume.labels.ome.zarr/labels/mmseg/0", mode="r")


def memory(folder, gib):
    shape = (round(128 * gib), 2048, 2048)
    volume = generate(folder / "volume.zarr", shape)
    regions = cover(shape, (128, 256, 256))
    start = time.perf_counter()
    map_on_threads(lambda region: volume[region].max(), regions, None)
    reading, start = time.perf_counter() - start, time.perf_counter()
    process = start_segmenting(folder / "volume.zarr", folder / "out")
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode, taken = status, time.perf_counter() - start
    labels = labels_of(process, folder / "out")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 2**30

    def count(region):
        truth, found = truth_in(region, shape), labels[region]
        return [
            np.count_nonzero(both) for both in (found == truth, truth == 4, (found == 4) & (truth == 4), found == 4)
        ]

    right, rare, rare_found, called_rare = np.sum(map_on_threads(count, regions, None), axis=0)
    print(f"{shape}, {gib} GiB, {available_cores()} cores: peak {peak:.2f} GiB (target 2 at most)")
    print(f"{taken:.0f} s, {taken / reading:.0f} times one read of the volume; {usage.ru_utime:.0f} s of user CPU")
    print(f"{right / volume.size:.3%} of voxels right")
    print(f"rare class: {rare_found} of its {rare} voxels found, and {called_rare - rare_found} others taken for it")
    return peak <= 2 and rare_found > 0.9 * rare


def agreement(folder):
    shape = (256, 256, 256)
    generate(folder / "volume.zarr", shape)
    whole, tiled = (
        labels_of(start_segmenting(folder / "volume.zarr", folder / name, *options), folder / name)[:]
        for name, options in (("whole", ()), ("tiled", ("--tiled",)))
    )
    differs = whole != tiled
    beside_border = np.zeros(shape, bool)
    for axis in range(3):
        beside_border.swapaxes(0, axis)[TILE_SIDE - 2 : TILE_SIDE + 2] = True
    at_borders, elsewhere = differs[beside_border].mean(), differs[~beside_border].mean()
    print(f"{shape}: {1 - differs.mean():.3%} of voxels agree (target 99.5% at least)")
    print(f"they differ on {at_borders:.4%} within 2 voxels of a tile's border, and on {elsewhere:.4%} elsewhere")
    return differs.mean() <= 0.005 and at_borders <= 1.5 * elsewhere + 1e-5


def cluster(folder):
    volume, shape = folder / "volume.zarr", (256, 512, 512)
    generate(volume, shape)
    local = labels_of(start_segmenting(volume, folder / "local", "--tiled"), folder / "local")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    quiet = {"stderr": subprocess.DEVNULL, "cwd": folder}
    own_ports = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    worker = (PROGRAMS / "dask", "worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", *own_ports)
    with ExitStack() as running:
        for command in ((PROGRAMS / "dask", "scheduler", "--host", address, *own_ports), worker, worker):
            victim = running.enter_context(subprocess.Popen(command, **quiet))
            running.callback(victim.kill)
        process = start_segmenting(volume, folder / "cluster", "--scheduler", address)
        n_tiles, written = np.prod(shape) // TILE_SIDE**3, 0
        while process.poll() is None and written < n_tiles / 3:
            time.sleep(0.05)
            written = len(list(folder.glob("cluster/.*/.*/*/labels/mmseg/0/*/*/*")))
        victim.kill()
        labels = labels_of(process, folder / "cluster")
    same = np.array_equal(labels[:], local[:])
    print(f"{shape}: a worker was killed with {written} of {n_tiles} tiles written; same labels as on threads: {same}")
    return same and 0 < written < n_tiles


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=("memory", "agreement", "cluster"))
    parser.add_argument("--gib", type=float, default=4, help="the size of the large volume")
    parser.add_argument("--scratch", help="where the volumes go until the end of the run")
    arguments = parser.parse_args()
    checks = {"memory": partial(memory, gib=arguments.gib), "agreement": agreement, "cluster": cluster}
    with TemporaryDirectory(dir=arguments.scratch) as folder:
        return not checks[arguments.check](Path(folder))


if __name__ == "__main__":
    sys.exit(main())
