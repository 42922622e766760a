"""Speed and memory, as ratios to peers in the same run. Each time is the median of several, after a warm-up."""

import argparse
import os
import subprocess
import sys
import time
import tracemalloc
import warnings
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import phantoms
import tifffile
from scipy import ndimage
from sklearn.mixture import GaussianMixture

from napari_mmseg import iterate, segment

REPEATS = 5


def median_time(work, repeats=REPEATS, clock=time.perf_counter):
    times = []
    for _ in range(repeats + 1):
        start = clock()
        work()
        times.append(clock() - start)
    return np.median(times[1:])


def blobs(shape, classes=4):
    """A phantom whose regions are tiled from a small one, which is quicker to draw."""
    rng = np.random.default_rng(0)
    small = phantoms.regions(
        rng, (512, 512) if len(shape) == 2 else (64, 64, 64), classes, 24 if len(shape) == 2 else 12
    )
    truth = np.pad(small, [(0, max(0, size - had)) for size, had in zip(shape, small.shape, strict=True)], "wrap")
    return phantoms.add_noise(rng, truth[*map(slice, shape)], gap=3).image


def sklearn_iteration(image):
    """The difference between fits of 9 iterations and of 1 leaves out the set-up and the final labelling."""
    pixels = image.reshape(-1, 1)
    means = np.quantile(pixels[::97], np.linspace(0.04, 0.96, 12), axis=0)
    start = {"init_params": "random_from_data", "means_init": means, "random_state": 0}  # the time depends on the draw

    def fit(iterations):
        with warnings.catch_warnings(action="ignore"):
            GaussianMixture(12, max_iter=iterations, tol=0, **start).fit(pixels)

    return (median_time(lambda: fit(9), 3) - median_time(lambda: fit(1), 3)) / 8


def iteration(_):
    image, ticks = blobs((1024, 1024)), []
    states = iterate(image, "mm-paper", n_classes=12)
    for _ in islice(states, 40):
        ticks.append(time.perf_counter())
    ours = np.median(np.diff(ticks))
    local = next(states).local_weights
    spare = local.copy()
    copy = median_time(lambda: np.copyto(spare, local))
    print(f"one iteration, 12 classes, 1024²: {ours * 1e3:.1f} ms, {ours / copy:.1f} copies of π")
    for dtype in "float32", "float64":  # it turns integer pixels into float64
        peer = sklearn_iteration(image.astype(dtype))
        print(f"  GaussianMixture on the same pixels as {dtype}: {peer * 1e3:.0f} ms, {peer / ours:.1f} times as long")


def whole_run(_):
    image = blobs((2048, 2048))
    ours, peer = median_time(lambda: segment(image).labels), sklearn_iteration(image)
    print(f"default, 2048², {segment(image).n_classes} classes: {ours:.2f} s")
    print(f"  which is {ours / peer:.2f} GaussianMixture iterations with 12 components")


def volume(_):
    """In CPU time, since the peer has one thread. The three take turns."""
    image = blobs((256, 256, 256))
    works = (
        lambda: ndimage.gaussian_filter(image, 1) > 0,
        lambda: segment(image).labels,
        lambda: np.asarray(segment(image, tiled=True).labels),
    )
    times = [[median_time(work, 1, time.process_time) for work in works] for _ in range(REPEATS)]
    peer, whole, tiled = np.median(times, axis=0)
    print(f"default, 256³: {whole:.2f} s of CPU, {whole / peer:.2f} times SciPy's Gaussian blur and a threshold")
    print(f"  in tiles: {tiled:.2f} s, {tiled / peer:.2f} times")
    tracemalloc.start()
    segment(image).labels.max()
    print(f"  {tracemalloc.get_traced_memory()[1] / image.size:.0f} bytes a voxel")
    tracemalloc.stop()


def atropos(arguments):
    if not arguments.atropos:
        return print("Atropos: skipped, for want of --atropos")
    cases = {"128³ phantom": (blobs((128, 128, 128)), None, 4)}
    if arguments.mri:
        truth = tifffile.imread(arguments.mri.replace(".image.", ".truth."))
        cases["MRI"] = tifffile.imread(arguments.mri), truth > 0, truth.max()
    for name, (image, mask, count) in cases.items():
        ours = median_time(lambda image=image, mask=mask: segment(image, mask=mask).labels)
        with TemporaryDirectory() as folder:
            path = Path(folder, "case.npz")
            np.savez(path, image=image, mask=np.ones(image.shape) if mask is None else mask, count=count)
            peer = float(subprocess.check_output([arguments.atropos, Path(__file__).with_name("atropos.py"), path]))
        print(f"default, {name}: {ours:.2f} s; Atropos told the count: {peer:.2f} s, {peer / ours:.1f} times as long")
    return None


def scaling(_):
    measured = []
    for side in 1024, 3238:
        image = blobs((side, side))
        seconds = median_time(lambda image=image: segment(image).labels, 3)
        tracemalloc.start()
        classes = segment(image).labels.max()
        measured.append((seconds, tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
        print(f"default, {side}², {classes} classes: {seconds:.2f} s, {measured[-1][1] / image.size:.0f} bytes a pixel")
    print("  10 times the pixels: {:.1f} times the time, {:.1f} times the memory".format(*np.divide(*measured[::-1])))


def slider(_):
    from napari_mmseg.analysis.soft_maps import sketched_labels  # which the other checkout may lack

    result = segment(blobs((2048, 2048)))
    table, labels = np.arange(256, dtype=np.uint8), result.labels
    top, peer = result.hierarchy.max_classes, median_time(lambda: table[labels])
    for name, draw in ("sketch", sketched_labels), ("labels", lambda level: level.labels):
        ours = median_time(lambda draw=draw: draw(result.with_classes(top)))
        print(f"slider, 2048², {name} of {top} classes: {ours * 1e3:.0f} ms, {ours / peer:.1f} NumPy table look-ups")


def time_a_run():
    """Seconds to the first state and to the labels, for one warm run on 512²."""
    image = blobs((512, 512))
    segment(image).labels.max()
    start, states = time.perf_counter(), iterate(image)
    state, first = next(states), time.perf_counter() - start
    for state in states:  # noqa: B007
        pass
    state.labels.max()
    return first, time.perf_counter() - start


def first_state(arguments):
    """Each run has a process of its own, and the two checkouts take turns."""
    script = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import speed; print(*speed.time_a_run())"
    checkouts = [Path(__file__).parents[1], *([arguments.against] if arguments.against else [])]

    def run(checkout):
        environment = os.environ | {"PYTHONPATH": str(Path(checkout, "src"))}
        return np.array(subprocess.check_output([sys.executable, "-c", script], env=environment).split(), float)

    times = np.median([[run(checkout) for checkout in checkouts] for _ in range(2 * REPEATS + 1)], axis=0)
    for checkout, (first, whole) in zip(checkouts, times, strict=True):
        print(f"512², {checkout}: {whole:.3f} s, ratio {whole / times[-1, 1]:.2f}, first state at {first / whole:.0%}")


PARTS = {part.__name__: part for part in (iteration, first_state, whole_run, volume, atropos, scaling, slider)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"of: {', '.join(PARTS)}")
    parser.add_argument("--atropos", metavar="PYTHON", help="the interpreter of an environment that has antspyx")
    parser.add_argument("--against", metavar="CHECKOUT", help="another version, to time a whole run beside")
    parser.add_argument("--mri", metavar="NAME.image.tif", help="a volume, beside a NAME.truth.tif that is 0 outside")
    arguments = parser.parse_args()
    for name in arguments.parts:
        PARTS[name](arguments)
