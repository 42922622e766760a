"""Folders with one file per channel, by clicks."""

import numpy as np
import pytest
from qtpy.QtWidgets import QApplication
from studies import rows_of, save_channels

from napari_mmseg import load_project
from napari_mmseg.cli import main
from napari_mmseg.document.recipes import recipe_of


@pytest.fixture
def plate(tmp_path):
    for seed, (well, count) in enumerate({"A01": 7, "A02": 5, "B01": 3}.items()):
        save_channels(tmp_path / "plate", well + "_{}", count, seed)
    return tmp_path / "plate"


def names(user):
    return [layer.name for layer in user.viewer.layers]


def figures(path):
    return [list(row.values()) for row in rows_of(path)]


def find_nuclei(user, second):
    user.untick(second)
    user.run()
    user.open_tab("Objects")
    user.press("Find objects")


def test_dropped_channel_files_are_one_image_in_the_window_a_script_a_project_and_a_batch(user, plate, tmp_path):
    user.viewer.open([str(plate / f"A01_{each}.tif") for each in ("signal", "dapi")], plugin="napari-mmseg")
    assert names(user) == ["A01 dapi", "A01 signal"]
    user.press("Channels, axes and mask")
    find_nuclei(user, "signal")
    user.press_and_name_file("Save table…", tmp_path / "window.csv")
    user.open_tab("Save")
    user.press("Copy as Python")
    exec(QApplication.clipboard().text(), script := {})
    assert sorted(script["table"]["mean signal"]) == [10 + 100 * n for n in range(1, 8)]
    user.press_and_name_file("Save project…", tmp_path / "study.mmseg")
    project = load_project(tmp_path / "study.mmseg")
    np.testing.assert_array_equal(project.result.labels, user.state.labels)
    assert len(project.recipe.apply(plate / "B01_dapi.tif").tables["objects"]["mean signal"]) == 3
    user.press_and_name_file("Save recipe…", tmp_path / "recipe.json")
    batch = user.run_folder(plate, out := tmp_path / "out")
    assert [row["result"] for row in rows_of(out / "objects.csv")] == ["A01"] * 7 + ["A02"] * 5 + ["B01"] * 3
    assert figures(out / "A01.objects.csv") == figures(tmp_path / "window.csv")
    assert main(["segment", str(plate), "-o", str(tmp_path / "cli"), "--recipe", str(tmp_path / "recipe.json")]) == 0
    assert (tmp_path / "cli" / "objects.csv").read_bytes() == (out / "objects.csv").read_bytes()
    user.click_cell(batch.table, [each.name for each in batch.outcomes].index("B01"), twice=True)
    assert {"B01 dapi", "B01 signal"} <= set(names(user))


def test_a_plate_map_goes_from_the_batch_dock_into_the_tables_and_the_recipe(user, plate, tmp_path):
    (plate / "layout.csv").write_text(",1,2\nA,control,control\nB,drug,\n")
    user.open(plate / "A01_dapi.tif")
    user.press("Channels, axes and mask")
    find_nuclei(user, "signal")
    batch = user.run_folder(plate, tmp_path / "out")
    user.type_into(batch.plate_map, "layout.csv")
    user.press("Run batch", within=batch)
    user.wait_until(lambda: not batch.busy)
    rows = rows_of(tmp_path / "out" / "images.csv")
    assert [(row["condition"], row["objects"]) for row in rows] == [("control", "7"), ("control", "5"), ("drug", "3")]
    assert recipe_of(user.work).plate_map == "layout.csv"


def test_a_dropped_folder_of_fields_is_not_taken_for_a_volume(user, plate):
    user.open(plate)
    assert [layer.name for layer in user.viewer.layers if layer.visible] == ["A01 dapi", "A01 signal"]
    assert [layer.data.ndim for layer in user.viewer.layers] == [2] * 6


def test_a_typed_pattern_joins_unclear_names_and_goes_into_the_batch(user, tmp_path):
    for seed, name in enumerate("ab"):
        save_channels(tmp_path / "in", name + "_{}", 3, seed, ("c1", "c2"))
    user.open(tmp_path / "in" / "a_c1.tif")
    assert names(user) == ["a_c1"]
    user.press("Channels, axes and mask")
    user.type_into(user.panels.file_names.field, "*_{channel}")
    user.settle()
    assert user.panels.image.summary.text().endswith("2 channels: c1, c2")
    find_nuclei(user, "c2")
    user.run_folder(tmp_path / "in", tmp_path / "out")
    assert [row["result"] for row in rows_of(tmp_path / "out" / "objects.csv") if row["mean c2"]] == list("aaabbb")
