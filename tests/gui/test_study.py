"""From one image to a folder's tables, by clicks."""

import csv

import numpy as np
import pytest
import tifffile


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def run_folder(user, folder, classes="Those of the current result"):
    user.open_tab("Save")
    user.press("A whole folder…")
    dock = next(dock for name, dock in user.viewer.window.dock_widgets.items() if name.startswith("Batch"))
    user.type_into(dock.panel.images, folder)
    user.type_into(dock.panel.results, folder / "out")
    user.choose(dock.panel.classes, classes)
    user.press("Run batch", within=dock)
    user.wait_until(lambda: not dock.session.busy)
    assert not dock.panel.status.is_problem, [dock.panel.status.text(), *dock.panel.outcomes]
    return dock.panel


@pytest.mark.parametrize("classes", ["Those of the current result", "Find them in each image"])
def test_a_folder_keeps_the_windows_mask(user, image, tmp_path, classes):
    tifffile.imwrite(tmp_path / "a.tif", image)
    user.viewer.add_image(image, name="rock")
    user.viewer.add_labels((np.indices(image.shape)[1] > 24).astype(np.uint8), name="core")
    user.press("Channels, axes and mask")
    user.choose(user.dock.inputs.mask, "core")
    user.run()
    run_folder(user, tmp_path, classes)
    assert np.array_equal(tifffile.imread(tmp_path / "out" / "a.labels.tif"), user.state.labels)
