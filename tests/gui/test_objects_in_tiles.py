"""The Objects tab and the plot of thickness on an image beyond memory, by clicks."""

import csv
import threading

import dask.array
import numpy as np
import pytest
from analysis.grain_pack import PITCH, grains, scanned, small_blocks
from qtpy.QtCore import Qt

from napari_mmseg import read_image
from napari_mmseg.document import objects as document_objects
from napari_mmseg.document.project.archive import Arrays
from napari_mmseg.document.project.objects import objects_from, plain_objects
from napari_mmseg.document.scripts import script_of
from napari_mmseg.scale import passes

SHAPE = (32, 64, 80)
COUNT = 2 * 4 * 5


@pytest.fixture
def core(user, monkeypatch):
    monkeypatch.setenv("MMSEG_MEMORY", "16MiB")
    user.viewer.add_image(dask.array.from_array(scanned(grains(SHAPE)), 32), name="core", scale=(2, 2, 2))
    user.run()
    assert user.work.result.is_tiled
    user.open_tab("Objects")
    user.choose_classes(user.state.n_classes)
    with small_blocks():
        yield user


def test_a_threshold_works_and_the_rest_of_an_assay_says_why_not(core):
    core.press("Assay")
    core.press("Find objects")
    assert "too large" in core.button("Ring").toolTip()
    core.press("Positive")
    assay = core.panels.objects.assay
    core.type_into(assay.editors[type(assay.step)].threshold, 0)
    core.settle()
    assert assay.note.text() == f"positive: {COUNT} of {COUNT} objects, or 100.0%."


def test_grains_are_found_listed_filtered_and_saved(core, tmp_path, monkeypatch):
    user, panel = core, core.panels.objects
    user.press("Find objects")
    assert panel.summary.text().startswith(f"{COUNT} objects")
    layer = user.layer("objects")
    assert layer.visible
    assert isinstance(layer.data, dask.array.Array)
    assert not layer.editable

    panel.table.sortByColumn(list(panel.table.content.columns).index("z"), Qt.SortOrder.DescendingOrder)
    user.click_cell(panel.table, 0)
    assert user.viewer.dims.point[0] == pytest.approx(2 * 1.5 * PITCH, abs=4)
    assert (
        layer.get_value(
            user.viewer.scene.camera.center * np.array([0, 1, 1]) + (user.viewer.dims.point[0], 0, 0), world=True
        )
        == layer.selected_label
    )

    # From here on nothing is found or measured again.
    monkeypatch.setattr(passes, "_files", None)
    user.press("Plot and filter")
    user.choose(panel.plot.which, "x")
    assert len(panel.plot.plot.values) == COUNT
    user.type_into(panel.plot.high, 2 * 2 * PITCH)
    user.settle()
    assert panel.summary.text().startswith(f"16 of {COUNT} objects")
    user.press_and_name_file("Save table…", tmp_path / "grains.csv")
    user.press_and_name_file("Save objects…", tmp_path / "grains.tif")
    with (tmp_path / "grains.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    saved = np.asarray(read_image(tmp_path / "grains.tif").data)
    np.testing.assert_array_equal(saved, user.layer("objects").data)
    assert [int(row["pixels"]) for row in rows] == np.unique(saved, return_counts=True)[1][1:].tolist()
    assert len(rows) == 16
    user.press("Edit")
    assert not panel.tools.isEnabled()
    assert "too large" in panel.tools.why_not()


def test_the_search_shows_its_progress_stops_within_a_block_and_starts_again(core, monkeypatch):
    user, work, may_go_on, blocks = core, passes._files, threading.Event(), []

    def held_up(*given):
        blocks.append(given)
        if len(blocks) > 20:
            may_go_on.wait(60)
        return work(*given)

    monkeypatch.setattr(passes, "_files", held_up)
    user.press("Find objects", settle=False)
    user.wait_until(lambda: len(blocks) > 20 and user.panels.chores.isVisible())
    assert user.status.startswith("Finding objects: ")
    assert user.panels.objects.summary.text() == "Finding objects…"
    task = user.session.chores.latest.task
    user.press("Stop finding objects")
    may_go_on.set()
    task.wait()
    assert (user.status, user.layer("objects")) == ("Stopped finding objects.", None)
    assert user.panels.objects.summary.text().startswith("Choose the classes")
    user.open_tab("Save")
    user.open_tab("Objects")
    assert len(blocks) < 30
    user.press("Find objects")
    assert user.status == f"Found {COUNT} objects."
    user.press("Split touching")
    assert user.status == "Found 1 object."


def test_a_very_large_plane_gets_a_layer_with_levels(core, monkeypatch):
    monkeypatch.setattr(document_objects, "_LARGEST_PLANE", 40)
    core.press("Find objects")
    fine, coarse = core.layer("objects").data
    np.testing.assert_array_equal(coarse, fine[:, ::4, ::4])
    assert fine.max() == COUNT


def test_thickness_is_plotted(core):
    core.open_tab("Explore")
    core.choose(core.panels.profiles.which, "Thickness or pore size")
    core.settle()
    table = core.panels.profiles.plot.table
    assert sum(table["pixels"]) == np.prod(SHAPE)
    grains = np.equal(table["label"], core.state.n_classes) * table["pixels"]
    assert np.average(table["mean thickness"], weights=grains) == pytest.approx(2 * 1.1 * PITCH, rel=0.15)


def test_the_script_and_the_project_keep_the_options(core):
    core.press("Fill holes")
    core.press("Find objects")
    own, arrays = core.work.own, Arrays()
    assert "fill_holes=True" in script_of(own).text()
    restored = objects_from(plain_objects(own.objects, arrays), SHAPE, arrays)
    assert (restored.options.fill_holes, restored.is_wanted, restored.found) == (True, True, None)
