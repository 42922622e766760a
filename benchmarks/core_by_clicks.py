"""A rock core beyond memory, by clicks in the real window under a limit of 1 GiB.

xvfb-run -s '-screen 0 1600x1000x24' python benchmarks/core_by_clicks.py FOLDER

The clay is painted on three slices in two planes. Then all tiles are labelled, and the porosity, the grains and a mesh
are saved. FOLDER gets the generated core, these outputs and a screenshot of each step.
"""

import argparse
import os
import resource
import time
from pathlib import Path

import numpy as np
import zarr
from beyond_memory import CHUNK
from scipy import ndimage
from studies import new_user, rows_of

from napari_mmseg.core.limits import MEMORY_VARIABLE
from napari_mmseg.core.regions import cover, shape_of
from napari_mmseg.kernels.compiled import map_on_threads
from napari_mmseg.kernels.separable import gaussian

PORE, GRAIN, CLAY = 1, 2, 3
PITCH = 32  # Each cube of this side holds one grain, which touches its neighbours.
HOURS = 4 * 3600


def truth_in(region):
    z, y, x = np.ix_(*(np.arange(part.start, part.stop, dtype=np.float32) for part in region))
    squares = sum((at % PITCH - (PITCH - 1) / 2) ** 2 for at in (z, y, x))
    radius = 17.5 + np.sin(z // PITCH * 1.7 + y // PITCH * 2.9 + x // PITCH * 4.3)
    has_clay = np.sin(z / 41) + np.sin(y / 37) + np.sin(x / 47) > 0.7
    return np.where(squares < radius**2, GRAIN, np.where(has_clay, CLAY, PORE)).astype(np.uint8)


def generate(path, side):
    """Write the core, and return the true share of each phase. The clay is grainy, and its brightness lies between."""
    volume = zarr.create_array(path, shape=(side,) * 3, chunks=CHUNK, dtype="f4", dimension_names=list("zyx"))

    def fill(region):
        noise = np.random.default_rng([part.start for part in region]).standard_normal(shape_of(region), np.float32)
        truth, clay = truth_in(region), 950 + 1000 * gaussian(noise, (1, 1, 1))
        volume[region] = (np.choose(truth - 1, [500, 1500, clay]) + 120 * noise).round()
        return np.bincount(truth.ravel(), minlength=4)[1:]

    return np.sum(map_on_threads(fill, cover(volume.shape, CHUNK), None), axis=0) / volume.size


def paint_the_clay(user, axis, first, side):
    """Show the next slice with a wide patch of clay near its middle, and draw a short stroke there."""
    middle = slice(side // 2 - 100, side // 2 + 100)
    for index in range(first, side):
        region = [slice(index, index + 1) if other == axis else middle for other in range(3)]
        depth = ndimage.distance_transform_edt(np.pad(truth_in(region).squeeze() == CLAY, 1))[1:-1, 1:-1]
        if depth.max() > 8:
            break
    place = np.insert(np.add(np.unravel_index(depth.argmax(), depth.shape), middle.start), axis, index)
    user.viewer.dims.order = (axis, *(other for other in range(3) if other != axis))
    user.viewer.dims.set_point(axis, index)
    user.viewer.scene.camera.center, user.viewer.scene.camera.zoom = (side / 2, side / 2), 2.5
    user.pause_for(0.5)
    user.follow()
    user.paint(CLAY, np.subtract(place, (0, 0, 3)), np.add(place, (0, 0, 3)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--side", type=int, default=1024, help="1024 makes 4 GiB")
    arguments = parser.parse_args()
    folder, side = arguments.folder, arguments.side
    shares = generate(folder / "core.zarr", side)
    os.environ[MEMORY_VARIABLE] = "1GiB"
    user, clock = new_user(), [time.process_time()]
    user.patience = HOURS

    def done(step):
        user.pause_for(0.5)
        user.viewer.screenshot(str(folder / f"{len(clock)} {step}.png"), canvas_only=False, flash=False)
        clock.append(time.process_time())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{step}: {clock[-1] - clock[-2]:.0f} s of CPU, peak {peak:.2f} GiB so far. {user.status}", flush=True)

    user.open(folder / "core.zarr")
    done("open")
    user.set(n_classes=2)
    user.press("Run", settle=False)
    user.wait_until(lambda: user.layer("labels") is not None and "%" in user.status)
    user.press("Stop")
    done("run")
    user.open_tab("Paint")
    for axis, first in (0, side // 4), (0, 3 * side // 4), (1, side // 2):
        paint_the_clay(user, axis, first, side)
        done("stroke")
    user.press("Label all")
    user.open_tab("Classes")
    done("label all")
    print(f"pore, grain and clay: {np.round(user.display.view.frame.table['share'], 4)}, truly {shares.round(4)}")
    user.open_tab("Objects")
    user.choose_classes(GRAIN)
    user.press("Find objects")
    user.press_and_name_file("Save table…", folder / "grains.csv")
    done("grains")
    sizes = [int(row["pixels"]) for row in rows_of(folder / "grains.csv")]
    count = (side // PITCH) ** 3
    print(f"{len(sizes)} grains of {np.mean(sizes):.0f} voxels, truly {count} of {shares[1] * side**3 / count:.0f}")
    user.open_tab("Explore")
    user.press("Connectivity")
    done("connectivity")
    user.press_and_name_file("Mesh…", folder / "pores.stl")
    user.press("Surface")
    done("mesh")


if __name__ == "__main__":
    main()
