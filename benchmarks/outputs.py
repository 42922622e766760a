"""Meshes, connected shares, slices, partial volumes and maps: their CPU time, and how true the partial volumes are.

python benchmarks/outputs.py speed       # on 100³ and on ten times the voxels, each beside a peer
python benchmarks/outputs.py accuracy    # porosity of drawn phantoms, by counting and by unmixing; volumes of meshes
python benchmarks/outputs.py memory 512  # in tiles under a limit of 1 GiB, on a volume with this side
"""

import os
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import tifffile
import zarr
from scipy import ndimage
from skimage.measure import marching_cubes

import napari_mmseg as mmseg
from napari_mmseg.core.regions import cover
from napari_mmseg.files.calibration import Calibration

CALIBRATION = Calibration("ZYX", dict.fromkeys("ZYX", 1.0), "µm")
PERIOD = 128


def rock(side, rng):
    """Return a noisy volume of pores, clay and grains, which can be repeated without seams."""
    field = ndimage.gaussian_filter(rng.normal(size=(side,) * 3).astype(np.float32), 5, mode="wrap")
    phases = np.digitize(field, np.quantile(field, [0.25, 0.45]))
    return ndimage.gaussian_filter(400.0 + 300 * phases, 0.6, mode="wrap") + rng.normal(0, 30, phases.shape)


def cpu_seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def features(result, folder):
    return {
        "mesh": lambda: mmseg.class_mesh(result, 1),
        "connectivity": lambda: mmseg.connectivity_table(result),
        "slices": lambda: mmseg.slice_table(result),
        "partial-volume table": lambda: mmseg.partial_volume_table(result),
        "fractions as TIFF": lambda: mmseg.write_maps(folder / "f.tif", result, CALIBRATION, "fractions"),
        "posterior as TIFF": lambda: mmseg.write_maps(folder / "p.tif", result, CALIBRATION, "posterior"),
        "unshaded as TIFF": lambda: mmseg.write_maps(folder / "u.tif", result, CALIBRATION, "unshaded"),
        "overlay": lambda: mmseg.write_overlay(folder / "o.tif", result, CALIBRATION),
    }


def peers(result, folder):
    """What a script would call on the whole arrays. For a file, that is writing the finished maps."""
    labels, classes = result.labels, range(1, result.n_classes + 1)

    def written(maps):
        options = {"compression": "zlib", "compressionargs": {"level": 1}, "photometric": "minisblack"}
        return lambda: tifffile.imwrite(folder / "peer.tif", maps, **options)

    return {
        "mesh": ("marching_cubes", lambda: marching_cubes(np.pad(labels == 1, 1), 0.5)),
        "connectivity": ("label per class", lambda: [ndimage.label(labels == label) for label in classes]),
        "slices": ("bincount per slice", lambda: [np.bincount(plane.ravel()) for plane in labels]),
        "partial-volume table": (
            "erosion per class",
            lambda: [ndimage.binary_erosion(labels == label, np.ones((3, 3, 3)), 2) for label in classes],
        ),
        "fractions as TIFF": ("imwrite", written(mmseg.partial_volume_maps(result))),
        "posterior as TIFF": ("imwrite", written(result.posterior)),
        "unshaded as TIFF": ("imwrite", written(mmseg.remove_shading(result))),
        "overlay": ("imwrite", written(tifffile.imread(folder / "o.tif"))),
    }


def speed(folder):
    measured = []
    for side in (100, 215):
        image = (rock(side, np.random.default_rng(0)) * np.linspace(0.85, 1.15, side)).astype(np.uint16)
        result = mmseg.segment(image, n_classes=3)
        ours = features(result, folder) | {"mesh": lambda result=result: mmseg.class_mesh(result, 1, step=1)}
        seconds = {name: cpu_seconds(work) for name, work in ours.items()}
        theirs = {name: (peer, cpu_seconds(work)) for name, (peer, work) in peers(result, folder).items()}
        measured.append({name: (seconds[name], *theirs[name]) for name in ours})
    print(f"{'':22}{'100³':>8}{'215³':>8}{'growth':>8}{'÷ peer':>14}")
    for name, (small, peer, peer_small) in measured[0].items():
        large, _, peer_large = measured[1][name]
        ratios = f"{small / peer_small:7.2f}{large / peer_large:7.2f}"
        print(f"{name:22}{small:8.3f}{large:8.3f}{large / small:8.1f}{ratios}  {peer}")


def phantom(kind, blur, noise, rng, side=64, fine=4):
    """Return a volume that was drawn finer, blurred and averaged, and its true porosity."""
    z, y, x = (axis / fine for axis in np.ogrid[: side * fine, : side * fine, : side * fine])
    pores = (z - 16) ** 2 + (y - 16) ** 2 + (x - 16) ** 2 < 12**2  # a wide pore, which gives the pure value
    if kind == "tubes":
        pores = pores | ((z > 32) & (np.hypot((y + 0.3 * z) % 9 - 4.5, (x + 0.2 * z) % 9 - 4.5) < 1.4))
    else:
        width = 1.0 if kind == "hairline cracks" else 1.6
        pores = pores | ((z > 32) & ((x + 0.3 * y + 0.2 * z) % 12 < width * np.hypot(1, np.hypot(0.3, 0.2))))
    solid = np.where(y > 40, 140.0, 200.0) if kind == "cracks in two solids" else 200.0
    values = np.where(pores, np.float32(50), solid).reshape((side, fine) * 3).mean(axis=(1, 3, 5))
    return ndimage.gaussian_filter(values, blur) + rng.normal(0, noise, values.shape), pores.mean()


def accuracy(_):
    print(f"{'':22}{'blur':>5}{'noise':>6}{'porosity':>9}{'counted':>9}{'unmixed':>9}")
    for kind in ("cracks", "tubes", "cracks in two solids", "hairline cracks"):
        for blur, noise in ((0.5, 5), (0.5, 20), (1.0, 5)):
            image, truth = phantom(kind, blur, noise, np.random.default_rng(0))
            n_classes = 3 if kind == "cracks in two solids" else 2
            table = mmseg.partial_volume_table(mmseg.segment(image, n_classes=n_classes))
            errors = "".join(f"{table[name][0] / truth - 1:+9.1%}" for name in ("share", "partial-volume share"))
            print(f"{kind:22}{blur:5}{noise:6}{truth:9.1%}{errors}")
    result = mmseg.segment(rock(PERIOD, np.random.default_rng(0)), n_classes=2)
    for step in (1, 2, 4, 8, 16):
        share = mmseg.class_mesh(result, 1, step).volume / np.count_nonzero(result.labels == 1)
        print(f"At step {step}, the mesh of a rock's pores holds {share:.0%} of their volume.")


def memory(folder, side="512", *chosen):
    """The tiles are labelled first, and that is not counted."""
    os.environ["MMSEG_MEMORY"] = "1GiB"
    shape, period = (int(side),) * 3, rock(PERIOD, np.random.default_rng(0)).astype(np.uint16)
    volume = zarr.create_array(folder / "rock.zarr", shape=shape, chunks=period.shape, dtype=period.dtype)
    for region in cover(shape, period.shape):
        volume[region] = period[tuple(slice(part.stop - part.start) for part in region)]
    result = mmseg.segment(volume, n_classes=3, tiled=True)
    for _ in result.keep_labels():
        pass
    sizes, process = [], psutil.Process()

    def watch():
        while True:
            sizes.append(process.memory_info().rss)
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    for name, work in features(result, folder).items():
        if not chosen or name in chosen:
            sizes.clear()
            seconds = cpu_seconds(work, 1)
            print(f"{name:22}{seconds:7.1f} s of CPU, peak {max(sizes) / 2**20:.0f} MiB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        {"speed": speed, "accuracy": accuracy, "memory": memory}[sys.argv[1]](Path(temporary), *sys.argv[2:])
