"""Three cell assays on CellProfiler's example images, by clicks in the real window, and then as batches.

xvfb-run -s '-screen 0 1600x1000x24' python benchmarks/assays.py FOLDER

FOLDER holds mitosis (D03f00d0.tif to d2), translocation (A01_dapi.tif, A01_signal.tif and the same for A12) and
foci (hoechst.tif, h2ax.tif).
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication
from studies import new_user, rows_of, same_figures

# isort: split
from gui.assays import add, click_examples, columns, find_nuclei  # `studies` puts the tests on the path.


def mitosis(user, folder):
    find_nuclei(user, folder / "D03f00d0.tif", ["d1", "d2"])
    add(user, "Positive", "mitotic")
    print(f"mitosis, at the suggested threshold: {user.panels.objects.assay.note.text()}")
    # The examples are two bright nuclei and two dark ones, from well within each group.
    table = columns(user)
    ranked = np.transpose([table["y (px)"], table["x (px)"]])[np.argsort(table["mean d1"])]
    click_examples(user, ranked[[-3, -8]], ranked[[50, 200]])
    print(f"mitosis, from four examples: {user.panels.objects.assay.note.text()}")
    return ["% mitotic"]


def translocation(user, folder):
    find_nuclei(user, folder / "A01_dapi.tif", ["signal"])
    print(f"translocation, A01 at the default splitting: {user.panels.objects.summary.text()}")
    for _ in range(5):  # from 0.5 to 0.75
        QTest.keyClick(user.panels.objects.splitting, Qt.Key.Key_Right)
    user.settle()
    add(user, "Ring")
    add(user, "Ratio")
    print(f"translocation, A01: {user.panels.objects.assay.note.text()}")
    user.choose(user.panels.objects.assay.which, "1. ring")
    return ["median ratio"]


def foci(user, folder):
    find_nuclei(user, folder / "hoechst.tif", ["h2ax"])
    user.type_into(user.panels.objects.smallest, 5000)  # The edge of an eighth nucleus reaches into the image.
    user.settle()
    add(user, "Spots", "foci")
    print(f"foci in each nucleus: {columns(user)['foci count']}")
    return ["foci per object"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--keep", type=Path, help="a new folder for the results and screenshots")
    options = parser.parse_args()
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    with TemporaryDirectory() as name:
        work = options.keep or Path(name, "work")
        work.mkdir()
        for assay in (mitosis, translocation, foci):
            user, name = new_user(), assay.__name__
            headings = ["objects", *assay(user, options.folder / name)]
            user.follow()
            user.viewer.screenshot(work / f"{name}.png", canvas_only=False, flash=False)
            user.press_and_name_file("Save table…", work / f"{name}.csv")
            user.run_folder(options.folder / name, out := work / name)
            for row in (row for row in rows_of(out / "summary.csv") if row["objects"]):
                print(f"  batch, {row['result']}:", ", ".join(f"{each} {float(row[each]):.4g}" for each in headings))
            print(f"  equal to the window: {same_figures(min(out.glob('*.objects.csv')), work / f'{name}.csv')}")
            user.viewer.close()


if __name__ == "__main__":
    main()
