"""From one image to a folder's tables, by clicks."""

import shutil

import numpy as np
import pytest
import tifffile
from gui.driving import User
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication
from scipy import ndimage
from studies import core, rows_of, save_stained, stained

from napari_mmseg.analysis.shapes import local_thickness
from napari_mmseg.batch import load_recipe
from napari_mmseg.cli import main
from napari_mmseg.files.read import read_labels

COUNTS = {"a": 7, "b": 3, "c": 12, "d": 5}


@pytest.fixture
def stains(tmp_path):
    for seed, (name, count) in enumerate(COUNTS.items()):
        order = ("GFP", "DAPI") if name == "b" else ("DAPI", "GFP")
        save_stained(tmp_path / "stains" / f"{name}.ome.tif", count, seed, order)
    return tmp_path / "stains"


@pytest.fixture
def slices(tmp_path):
    """The phases of each slice in the folder `rock`. The core wanders and narrows."""
    (tmp_path / "rock").mkdir()
    made = [core(seed, radius) for seed, radius in enumerate((70, 58, 64))]
    for number, (image, _) in enumerate(made):
        tifffile.imwrite(tmp_path / "rock" / f"{number}.tif", image)
    return [phases for _, phases in made]


def find_nuclei(user, path):
    user.open(path)
    user.press("Channels, axes and mask")
    user.untick("GFP")
    user.run()
    user.rename(2, "nuclei")
    user.open_tab("Objects")
    user.press("Find objects")


def mask_the_core(user, path):
    user.open(path)
    user.run()
    user.drag(user.panels.count.slider, 2)
    user.rename(2, "core")
    user.open_tab("Objects")
    user.choose_classes(user.state.model.names.index("core") + 1)
    user.press("Look within")
    user.choose(user.panels.objects.within.shape, "Its convex hull")
    user.press("Use as mask")
    user.run()
    user.open_tab("Classes")
    user.drag(user.panels.count.slider, 2)
    user.rename(1, "pore")
    user.open_tab("Paint")


def paint_phase(user, label, region, count=2):
    """Short strokes where the region is widest."""
    depth = local_thickness(region, (1, 1)) * ndimage.binary_erosion(region, iterations=5)
    for _ in range(count):
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        user.paint(label, (y - 2, x - 2), (y + 2, x + 2))
        depth[max(y - 25, 0) : y + 25, max(x - 25, 0) : x + 25] = 0


def figures(rows):
    return [[value for name, value in row.items() if name not in ("file", "result")] for row in rows]


def counts_in(folder):
    return [int(row["objects"]) for row in rows_of(folder / "summary.csv") if row["objects"]]


def test_count_the_nuclei_of_a_folder_and_measure_a_second_channel(user, stains, tmp_path):
    find_nuclei(user, stains / "a.ome.tif")
    user.type_into(user.panels.pixel_size.field, "0.5 um")
    user.settle()
    assert user.panels.objects.summary.text().startswith("7 objects")
    assert user.layer("objects").scale.tolist() == [0.5, 0.5]
    user.press_and_name_file("Save table…", tmp_path / "window.csv")
    user.open_tab("Save")
    user.press_and_name_file("Class table…", tmp_path / "classes.csv")
    user.press_and_name_file("Save recipe…", tmp_path / "recipe.json")
    user.run_folder(stains, out := tmp_path / "out")

    every = rows_of(out / "objects.csv")
    for name, count in COUNTS.items():
        own = [row for row in every if row["result"] == name]
        assert sorted(float(row["mean GFP"]) for row in own) == [10 + 100 * n for n in range(1, count + 1)]
        assert [float(row["area (µm²)"]) for row in own] == pytest.approx([np.pi * 5.5**2] * count, rel=0.07)
    assert (out / "a.objects.csv").read_bytes() == (tmp_path / "window.csv").read_bytes()
    in_window = figures(rows_of(tmp_path / "classes.csv"))
    assert [row[: len(in_window[0])] for row in figures(rows_of(out / "a.classes.csv"))] == in_window
    assert main(["segment", str(stains), "-o", str(tmp_path / "cli"), "--recipe", str(tmp_path / "recipe.json")]) == 0
    assert (tmp_path / "cli" / "objects.csv").read_bytes() == (out / "objects.csv").read_bytes()


def test_mask_a_core_teach_it_the_clay_and_get_porosity_and_pore_sizes(user, slices, tmp_path):
    mask_the_core(user, tmp_path / "rock" / "0.tif")
    paint_phase(user, 3, slices[0] == 3)
    paint_phase(user, 2, slices[0] == 2)
    user.open_tab("Explore")
    user.choose(user.panels.profiles.which, "Thickness or pore size")
    user.settle()
    user.press_and_name_file("Save table…", tmp_path / "window.csv")
    user.run_folder(tmp_path / "rock", out := tmp_path / "out")

    for number, phases in enumerate(slices):
        pore, _, clay = rows_of(out / f"{number}.classes.csv")
        assert float(pore["share"]) == pytest.approx(np.mean(phases[phases > 0] == 1), abs=0.01)
        assert float(clay["share"]) == pytest.approx(np.mean(phases[phases > 0] == 3), abs=0.05)
        size = local_thickness(phases == 1, (1, 1))[phases == 1].mean()
        assert float(pore["mean thickness"]) == pytest.approx(size, rel=0.08)
    assert np.array_equal(read_labels(out / "0.labels.tif"), user.layer("labels").data)
    assert figures(rows_of(out / "0.thickness.csv")) == figures(rows_of(tmp_path / "window.csv"))


def test_close_midway_move_the_folder_reopen_the_project_and_finish(user, slices, tmp_path, make_napari_viewer):
    mask_the_core(user, tmp_path / "rock" / "0.tif")
    paint_phase(user, 3, slices[0] == 3)
    labels, strokes, names = user.state.labels, user.layer("strokes").data.copy(), user.state.model.names
    window = user.dock.window()
    window.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose, False)  # the fixture closes it again
    with user.answering("Cancel"):
        assert not window.close()
    with user.answering("Save", tmp_path / "rock" / "study.mmseg"):
        assert window.close()

    shutil.move(tmp_path / "rock", moved := tmp_path / "moved")
    again = User(make_napari_viewer(show=True))
    again.viewer.window.resize(1366, 740)
    again.press("Settings")
    again.press_and_name_file("Open project…", moved / "study.mmseg")
    again.press("Settings")
    assert again.state.model.names == names
    assert np.array_equal(again.layer("labels").data, labels)
    assert np.array_equal(again.layer("strokes").data, strokes)
    assert again.panels.inputs.mask.currentText() == "0 core mask"
    assert not again.document.is_unsaved
    again.open_tab("Paint")
    paint_phase(again, 2, slices[0] == 2)
    assert again.document.is_unsaved
    assert np.mean(again.state.labels == slices[0]) > 0.93
    again.run_folder(moved, tmp_path / "out")
    porosities = [float(row["share"]) for row in rows_of(tmp_path / "out" / "summary.csv") if row["name"] == "pore"]
    assert porosities == pytest.approx([np.mean(phases[phases > 0] == 1) for phases in slices], abs=0.01)


def test_clicks_split_join_and_delete_objects_and_the_batch_keeps_that(user, stains, tmp_path):
    find_nuclei(user, stains / "a.ome.tif")
    user.press("Edit")

    def count_after(tool, *pixels):
        user.press(tool)
        for pixel in pixels:
            user.click(pixel)
        return len(user.panels.objects.table.content.columns["object"])

    assert count_after("Split", (24, 20)) == 8
    assert count_after("Join", (24, 60), (24, 100)) == 7
    assert count_after("Delete", (64, 20), (64, 60)) == 5
    user.press_undo_key()
    assert user.panels.objects.summary.text().startswith("6 objects")
    user.run_folder(stains, tmp_path / "out")
    assert counts_in(tmp_path / "out") == [6, 3, 12, 5]
    assert np.array_equal(read_labels(tmp_path / "out" / "a.objects.tif"), user.layer("objects").data)


def test_a_column_is_plotted_and_colours_and_filters_the_objects(user, stains, tmp_path):
    find_nuclei(user, stains / "a.ome.tif")
    user.press("Plot and filter")
    plot = user.panels.objects.plot
    user.choose(plot.which, "mean GFP")
    user.press("Colour by it")
    user.press("Channels, axes and mask")
    user.pause_for(0.05)
    assert user.dock.verticalScrollBar().maximum() == 0
    table = user.panels.objects.table.content.columns
    greens = [user.layer("objects").get_color(table["object"][row])[1] for row in np.argsort(table["mean GFP"])]
    assert (np.diff(greens) > 0).all()
    assert plot.plot.plotItem.items[0].opts["height"].sum() == 7
    user.type_into(plot.low, 300)
    user.settle()
    assert len(np.unique(user.layer("objects").data)) - 1 == 5
    user.open_tab("Explore")
    user.choose(user.panels.profiles.which, "Spectrum")
    user.settle()
    assert user.panels.profiles.plot.table["channel name"] == ["DAPI", "GFP"] * 2
    user.open_tab("Save")
    user.press("Copy as Python")
    exec(QApplication.clipboard().text(), names := {})
    assert names["table"] == user.panels.objects.table.content.columns
    user.run_folder(stains, tmp_path / "out", "Find them in each image")
    assert counts_in(tmp_path / "out") == [5, 1, 10, 3]


def test_the_worst_image_is_listed_first_corrected_and_run_again(user, stains, tmp_path):
    planes = stained(5, 3)
    planes[0, 90:] += 330  # a haze, which passes for nuclei
    tifffile.imwrite(stains / "d.ome.tif", planes, metadata={"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}})
    find_nuclei(user, stains / "a.ome.tif")
    batch = user.run_folder(stains, out := tmp_path / "out")
    assert [batch.table.content.columns[name][0] for name in ("file", "status")] == ["d.ome.tif", "look"]
    assert counts_in(out)[3] > 5

    user.click_cell(batch.table, 0)
    user.press("Open", within=batch)
    user.follow()
    assert np.array_equal(user.layer("objects").data, read_labels(out / "d.objects.tif"))
    user.open_tab("Paint")
    user.paint(3, (95, 10), (120, 150))
    user.paint(2, (20, 16), (26, 24))
    user.open_tab("Save")
    user.press("A whole folder…")
    user.press("Run again", within=batch)
    user.wait_until(lambda: not batch.busy)
    assert counts_in(out) == list(COUNTS.values())


def test_a_recipe_and_a_result_take_their_mask_steps_to_the_next_image(user, slices, tmp_path):
    mask_the_core(user, tmp_path / "rock" / "0.tif")
    user.open_tab("Save")
    user.press_and_name_file("Save recipe…", tmp_path / "recipe.json")
    user.open(tmp_path / "rock" / "1.tif")
    user.press("Apply to the chosen image")
    assert np.mean((user.state.labels > 0) == (slices[1] > 0)) > 0.99
    user.open(tmp_path / "rock" / "2.tif")
    user.press_and_name_file("Run a recipe…", tmp_path / "recipe.json")
    assert np.array_equal(
        user.state.labels, load_recipe(tmp_path / "recipe.json").apply(tmp_path / "rock/2.tif").result.labels
    )


@pytest.mark.parametrize("kind", ["colour", "green", "unnamed", "volume", "slices", "frames"])
def test_the_batch_and_a_reopened_project_give_the_windows_objects_for_any_kind_of_image(user, tmp_path, kind):
    (folder := tmp_path / "in").mkdir()
    planes = np.stack([stained(5)[0] // 3 + np.random.default_rng(n).integers(9, size=(128, 160)) for n in range(5)])
    planes = planes.astype(np.uint8)
    if kind in ("colour", "green"):
        tifffile.imwrite(folder / "a.tif", np.stack([planes[0] // 2, planes[0], planes[0] // 3], axis=-1))
    elif kind == "unnamed":
        tifffile.imwrite(folder / "a.tif", stained(5), imagej=True, metadata={"axes": "CYX"})
    else:
        metadata = {"axes": "TYX" if kind == "frames" else "ZYX", "spacing": 3, "unit": "um"}
        tifffile.imwrite(folder / "a.tif", planes, imagej=True, resolution=(2, 2), metadata=metadata)
    user.open(folder / "a.tif")
    user.press("Channels, axes and mask")
    for channel in {"green": ("red", "blue"), "unnamed": ("channel 2",)}.get(kind, ()):
        user.untick(channel)
    if kind == "slices":
        user.choose(user.panels.inputs.role_boxes[0], "Time, or slice by slice")
        user.type_into(user.panels.pixel_size.field, "2 x 3 nm")
    user.run()
    user.open_tab("Objects")
    user.press("Find objects")
    objects = user.layer("objects").data.copy()
    assert objects.max() == (25 if kind in ("slices", "frames") else 5)
    user.press_and_name_file("Save table…", tmp_path / "window.csv")
    user.open_tab("Save")
    user.press_and_name_file("Save project…", tmp_path / "a.mmseg")
    user.viewer.layers.clear()
    user.open(tmp_path / "a.mmseg")
    user.follow()
    assert np.array_equal(user.layer("objects").data, objects), user.status
    user.run_folder(folder, out := tmp_path / "out")
    assert figures(rows_of(out / "a.objects.csv")) == figures(rows_of(tmp_path / "window.csv"))


def test_a_saved_model_takes_its_channels_by_name(user, stains, tmp_path):
    user.open(stains / "a.ome.tif")
    user.run()
    user.open_tab("Save")
    user.press_and_name_file("Save model…", tmp_path / "model.json")
    user.open(stains / "b.ome.tif")
    user.press_and_name_file("Apply a saved model…", tmp_path / "model.json")
    assert np.array_equal(user.state.image.channels, stained(3, 1))


@pytest.mark.parametrize("typed", ["0,5 um", "5", "0 um", "1 x 2 x 3 um", "2 apples"])
def test_a_bad_pixel_size_is_refused(done, typed):
    done.press("Channels, axes and mask")
    done.type_into(done.panels.pixel_size.field, typed)
    assert done.panels.run.status.is_problem
    assert done.viewer.layers["rock"].scale.tolist() == [1, 1]


@pytest.mark.parametrize("classes", ["Those of the current result", "Find them in each image"])
def test_a_folder_keeps_the_windows_mask(user, image, tmp_path, classes):
    tifffile.imwrite(tmp_path / "a.tif", image)
    user.viewer.add_image(image, name="rock")
    user.viewer.add_labels((np.indices(image.shape)[1] > 24).astype(np.uint8), name="core")
    user.press("Channels, axes and mask")
    user.choose(user.panels.inputs.mask, "core")
    user.run()
    user.run_folder(tmp_path, tmp_path / "out", classes)
    assert np.array_equal(tifffile.imread(tmp_path / "out" / "a.labels.tif"), user.state.labels)
