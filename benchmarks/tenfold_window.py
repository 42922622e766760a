"""What ten times the pixels cost by clicks in the window: CPU seconds on the nuclei of `tenfold.py`.

xvfb-run -s '-screen 0 1600x1000x24' python benchmarks/tenfold_window.py

The seconds include napari's drawing, which is done on the CPU under Xvfb.
"""

import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from scaling import nuclei
from studies import new_user
from tenfold import PITCH, compare_sizes


def steps_of(user, folder, middle):
    """Return the steps in their order. Each is a name, the tab to open first, and a function without arguments."""

    def press(text):
        return partial(user.press, text)

    def save(text, name):
        return partial(user.press_and_name_file, text, folder / name)

    def split():
        user.click_cell(user.panels.classes.table, 1, 2)
        user.press("Split")

    def paint(label, row):
        user.viewer.scene.camera.center, user.viewer.scene.camera.zoom = (middle, middle), 1
        user.paint(label, np.add(middle, (row, -20)), np.add(middle, (row, 20)))

    return [
        ("open the file", None, partial(user.open, folder / "image.tif")),
        ("run", None, user.run),
        ("add every map", None, user.add_maps),
        ("move the count slider", "Classes", partial(user.drag, user.panels.count.slider, 3)),
        ("undo", None, press("Undo")),
        ("split a class", None, split),
        ("undo again", None, press("Undo")),
        ("suggestions", None, partial(user.open_tab, "Pick")),
        ("first stroke", "Paint", partial(paint, 1, -30)),
        ("further stroke", None, partial(paint, 2, 30)),
        ("where next", None, press("Where next?")),
        ("find objects", "Objects", press("Find objects")),
        ("leave touching ones whole", None, press("Split touching")),
        ("save the object table", None, save("Save table…", "objects.csv")),
        ("save labels", "Save", save("Labels…", "labels.tif")),
        ("save an overlay", None, save("Overlay…", "overlay.png")),
        ("save a figure", None, save("Figure…", "figure.png")),
        ("save for QuPath", None, save("For QuPath…", "objects.geojson")),
        ("save the project", None, save("Save project…", "study.mmseg")),
        ("profiles", None, partial(user.open_tab, "Explore")),
        ("thickness", None, partial(user.choose, user.panels.profiles.which, "Thickness or pore size")),
        ("connectivity", None, press("Connectivity")),
        ("partial volumes", None, press("Partial volumes")),
        ("inspect", None, press("Inspect")),
    ]


def measured(per_side):
    user, image, seconds = new_user(), nuclei(per_side, PITCH)[0], {}
    user.patience = 600
    with TemporaryDirectory() as name:
        tifffile.imwrite(Path(name, "image.tif"), image)
        for step, tab, work in steps_of(user, Path(name), len(image) // 2):
            if tab:
                user.open_tab(tab)
            start = time.process_time()
            work()
            user.follow()
            seconds[step] = time.process_time() - start
            assert not user.panels.run.status.is_problem, f"{step}: {user.status}"
        user.viewer.close()
    return seconds


if __name__ == "__main__":
    compare_sizes(measured, __doc__)
