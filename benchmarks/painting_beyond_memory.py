"""Strokes on a volume that does not fit in memory, on generated 16-bit Zarr volumes with two textures.

apply   a taught model on 256³ through `mmseg segment`, under a limit of 1 GiB and in memory
stroke  from a further stroke to the relabelled slice, on a large volume and on 256³
"""

import argparse
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import zarr
from beyond_memory import CHUNK, labels_of, start_segmenting, truth_in

from napari_mmseg import SparseLabels, segment, steering
from napari_mmseg.core.limits import MEMORY_VARIABLE
from napari_mmseg.core.regions import cover, shape_of, whole_of
from napari_mmseg.kernels.compiled import map_on_threads
from napari_mmseg.kernels.separable import gaussian
from napari_mmseg.methods.base import finish, outcome
from napari_mmseg.scale.looking import look_at, within_memory
from napari_mmseg.scale.state import TiledState

SMALL = (256, 256, 256)


def generate(path, shape):
    """One phase is dark. The other two are equally bright, and differ only in their grain."""
    volume = zarr.create_array(path, shape=shape, chunks=CHUNK, dtype="u2", dimension_names=list("zyx"))

    def fill(region):
        noise = np.random.default_rng([part.start for part in region]).standard_normal(shape_of(region), np.float32)
        phases = [500 + 100 * noise, 1500 + 150 * noise, 1500 + 1000 * gaussian(noise, (1, 1, 1))]
        volume[region] = np.choose(truth_in(region, SMALL) - 1, phases).round().clip(0).astype(np.uint16)

    map_on_threads(fill, cover(shape, CHUNK), None)
    return volume


def paintings(shape, plane, count):
    """Yield the strokes after each further one. All lie in one slice, and the first three paint one phase each."""
    truth, strokes = truth_in((slice(plane, plane + 1), *whole_of(SMALL[1:])), SMALL)[0], SparseLabels(shape)
    rng = np.random.default_rng(0)
    for label in np.resize([1, 2, 3], count):
        row, column = rng.choice(np.argwhere(truth[:-3, :-40] == label))
        box = np.s_[row : row + 3, column : column + 40]
        strokes[plane, *box] = np.where(truth[box] == label, label, strokes[plane, *box])
        yield SparseLabels.of(strokes)


def measured_run(volume, output, *options):
    """Return the labels, the CPU seconds and the peak GiB of a command."""
    process = start_segmenting(volume, output, *options)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 2**30
    return labels_of(process, output), usage.ru_utime + usage.ru_stime, peak


def teach(folder):
    *_, strokes = paintings((96, 256, 256), 48, 12)
    crop = generate(folder / "volume.zarr", SMALL)[:96]
    segment(crop, strokes=strokes, features="filters").model.save(folder / "model.json")


def apply(folder):
    # A child starts with its parent's peak memory, so the parent must not do the teaching.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(teach, folder).result()
    volume, model = folder / "volume.zarr", ("--model", folder / "model.json")
    measured_run(volume, folder / "compiling", *model, "--memory", "1GiB")
    tiled, tiled_cpu, peak = measured_run(volume, folder / "tiled", *model, "--memory", "1GiB")
    whole, whole_cpu, whole_peak = measured_run(volume, folder / "whole", *model, "--memory", "12GiB")
    print(f"in memory: {whole_cpu:.1f} s of CPU, peak {whole_peak:.2f} GiB")
    print(
        f"under 1 GiB: {tiled_cpu:.1f} s of CPU, {tiled_cpu / whole_cpu:.2f} times (at most 2.5), peak {peak:.2f} GiB"
    )
    print(f"{np.count_nonzero(whole[:] != tiled[:]):,} of {whole.size:,} labels differ")
    return tiled_cpu <= 2.5 * whole_cpu and peak <= 1


def stroke_times(volume, limit, side):
    """Return the CPU seconds of a further stroke, until a slice's view has its new labels."""
    os.environ[MEMORY_VARIABLE], plane = limit, volume.shape[0] // 2
    view = (slice(plane, plane + 1), *(slice(0, min(side, size)) for size in volume.shape[1:]))
    result, seconds = segment(volume, n_classes=2, features="filters"), []
    for strokes in list(paintings(volume.shape, plane, 14))[5:]:
        start = time.process_time()
        steps = steering.refine(result, strokes, first=view)
        shown = next(steps)
        if isinstance(shown, TiledState):
            view = within_memory(shown, view)
            outcome(look_at(shown, view)).labels  # noqa: B018
        seconds.append(time.process_time() - start)
        result = finish([shown, *steps])
    where = "in tiles" if isinstance(result, TiledState) else "in memory"
    further = float(np.median(seconds[1:]))
    print(f"{volume.shape} {where}, view {shape_of(view)[1:]}: CPU first {seconds[0]:.2f} s, then {further:.2f} s")
    return further


def stroke(folder, gib):
    small, side = generate(folder / "small.zarr", SMALL), round((gib * 2**29) ** (1 / 3))
    large = generate(folder / "large.zarr", (side,) * 3)
    stroke_times(small, "1GiB", 256)  # This loads the kernels.
    in_memory, in_tiles = stroke_times(small, "12GiB", 256), stroke_times(small, "1GiB", 256)
    same_view, whole_slice = stroke_times(large, "1GiB", 256), stroke_times(large, "1GiB", side)
    for name, seconds in ("the same view", same_view), ("its whole slice", whole_slice):
        print(f"large, {name}: {seconds / in_memory:.2f} times 256³ in memory, {seconds / in_tiles:.2f} times in tiles")
    return whole_slice <= 2 * min(in_memory, in_tiles)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=("apply", "stroke"))
    parser.add_argument("--gib", type=float, default=4, help="the size of the large volume")
    parser.add_argument("--scratch", help="where the volumes go until the end of the run")
    arguments = parser.parse_args()
    with TemporaryDirectory(dir=arguments.scratch) as folder:
        return not (apply(Path(folder)) if arguments.check == "apply" else stroke(Path(folder), arguments.gib))


if __name__ == "__main__":
    sys.exit(main())
