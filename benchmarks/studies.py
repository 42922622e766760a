"""Three studies on labelled images, by clicks in the real window. Strokes are placed where the reference says.

xvfb-run -s '-screen 0 1600x1000x24' python benchmarks/studies.py FOLDER

FOLDER holds nuclei-fluo and ct-sandstone, with NAME.image.tif, NAME.truth.tif and for the nuclei NAME.objects.tif.
"""

import argparse
import csv
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import napari
import numpy as np
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication
from scipy import ndimage
from skimage.morphology import convex_hull_image

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from gui.driving import User

from napari_mmseg.analysis.shapes import local_thickness

PORE, CLAY, QUARTZ = 1, 2, 3  # in the reference


def new_user():
    user = User(napari.Viewer())
    user.viewer.window.resize(1366, 740)
    user.panels.settings.paced.setChecked(False)
    user.pause_for(0.5)
    return user


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def same_figures(first, second):
    return [list(row.values()) for row in rows_of(first)] == [list(row.values()) for row in rows_of(second)]


def count_nuclei(data, work):
    """The set has one channel, so the second is made up: 100 within the true nuclei, and 0 elsewhere."""
    (folder := work / "nuclei").mkdir()
    counts = {}
    for path in sorted(data.glob("*.image.tif")):
        name, image = path.name.removesuffix(".image.tif"), tifffile.imread(path)
        truth = tifffile.imread(path.with_name(f"{name}.objects.tif"))
        planes, counts[name] = np.stack([image, 100 * (truth > 0)]).astype(image.dtype), int(truth.max())
        tifffile.imwrite(
            folder / f"{name}.ome.tif", planes, metadata={"axes": "CYX", "Channel": {"Name": ["DAPI", "mark"]}}
        )
    user, first = new_user(), next(iter(counts))
    user.open(folder / f"{first}.ome.tif")
    user.press("Channels, axes and mask")
    user.untick("mark")
    user.run()
    user.open_tab("Objects")
    user.press("Find objects")
    user.press_and_name_file("Save table…", work / "nuclei.csv")
    for number, classes in enumerate(("Find them in each image", "Those of the current result")):
        batch = user.run_folder(folder, out := work / f"nuclei-{number}", classes, may_fail=True)
        done = {each.name: counts[each.name] for each in batch.outcomes if each.status == "done"}
        rows = rows_of(out / "objects.csv")
        found = [sum(row["result"] == name for row in rows) for name in done]
        print(
            f"{classes}: {len(rows)} of {sum(done.values())} nuclei in {len(done)} of {len(counts)} images;",
            f"median miscount {np.median(np.abs(np.divide(found, list(done.values())) - 1)):.2f};",
            f"median mark {np.median([float(row['mean mark']) for row in rows]):.0f};",
            f"equal to the window: {same_figures(out / f'{first}.objects.csv', work / 'nuclei.csv')}",
        )
    user.viewer.close()


def paint(user, label, region, count=3):
    depth = ndimage.distance_transform_edt(region)
    for _ in range(count):
        (y, x), reach = np.unravel_index(depth.argmax(), depth.shape), max(int(depth.max()) // 3, 2)
        user.click_cell(user.panels.strokes.brushes, label - 1)
        user.layer("strokes").brush_size = 5
        user.stroke((y, x - reach), (y, x + reach))
        user.follow()
        depth[max(y - 80, 0) : y + 80, max(x - 80, 0) : x + 80] = 0


def measure_rock(data, work):
    """napari is closed midway, and the folder is moved."""
    (folder := work / "rock").mkdir()
    truths = {}
    for path in sorted(data.glob("*.image.tif")):
        name = path.name.removesuffix(".image.tif")
        shutil.copy(path, folder / f"{name}.tif")
        truth = tifffile.imread(path.with_name(f"{name}.truth.tif"))
        truths[name] = truth * convex_hull_image(ndimage.binary_opening(truth >= QUARTZ, iterations=3))
    user, (first, truth) = new_user(), next(iter(truths.items()))

    def label_of(phase):
        return int(np.bincount(user.state.labels[truth == phase])[1:].argmax()) + 1

    user.open(folder / f"{first}.tif")
    user.run()
    user.open_tab("Objects")
    user.choose_classes(label_of(QUARTZ))
    user.press("Look within")
    user.choose(user.panels.objects.within.shape, "Its convex hull")
    user.press("Use as mask")
    user.run()
    user.open_tab("Classes")
    pore, quartz, clay = label_of(PORE), label_of(QUARTZ), user.state.n_classes + 1
    user.rename(pore, "pore")
    user.open_tab("Paint")
    paint(user, clay, truth == CLAY)
    labels = user.state.labels
    with user.answering("Save", folder / "rock.mmseg"):
        user.dock.window().close()

    shutil.move(folder, folder := work / "moved")
    user = new_user()
    user.open(folder / "rock.mmseg")
    user.follow()
    print(f"The project gives the same labels: {np.array_equal(user.state.labels, labels)}")
    user.open_tab("Paint")
    paint(user, pore, truth == PORE)
    paint(user, quartz, truth == QUARTZ)
    user.open_tab("Classes")
    user.rename(clay, "clay")
    user.open_tab("Explore")
    user.choose(user.panels.profiles.which, "Thickness or pore size")
    user.settle()
    user.press_and_name_file("Save table…", work / "pores.csv")
    user.run_folder(folder, out := work / "rock-results")
    for name, own in truths.items():
        rows = {row["name"]: row for row in rows_of(out / f"{name}.classes.csv")}
        size = local_thickness(own == PORE, (1, 1))[own == PORE].mean()
        print(
            f"{name}: porosity {float(rows['pore']['share']):.1%} (reference {np.mean(own[own > 0] == PORE):.1%}),",
            f"clay {float(rows['clay']['share']):.1%} ({np.mean(own[own > 0] == CLAY):.1%}),",
            f"mean pore size {float(rows['pore']['mean thickness']):.1f} px ({size:.1f})",
        )
    print(f"equal to the window: {same_figures(out / f'{first}.thickness.csv', work / 'pores.csv')}")
    user.viewer.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--keep", type=Path, help="a new folder for the images and results")
    options = parser.parse_args()
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    with TemporaryDirectory() as name:
        work = options.keep or Path(name, "work")
        work.mkdir()
        count_nuclei(options.folder / "nuclei-fluo", work)
        measure_rock(options.folder / "ct-sandstone", work)


if __name__ == "__main__":
    main()
