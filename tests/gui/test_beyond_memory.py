"""Painting on images that get their results in tiles."""

import dask.array as da
import numpy as np
import pytest
import zarr
from napari.utils import resize_dask_cache
from qtpy.QtWidgets import QApplication

from napari_mmseg import api, load_project
from napari_mmseg.document import work
from napari_mmseg.features import bank
from napari_mmseg.files.read import read_labels
from napari_mmseg.gui import stroke_follower, viewport
from napari_mmseg.scale import looking

SHAPE = (90, 96, 120)


@pytest.fixture
def truth():
    """A dark half, and a bright one that holds a slightly brighter ball."""
    z, y, x = np.indices(SHAPE)
    return np.where((z - 45) ** 2 + (y - 48) ** 2 + (x - 90) ** 2 < 22**2, 3, 1 + (x >= 60)).astype(np.uint8)


@pytest.fixture
def opened(user, truth, tmp_path, monkeypatch):
    for module in api, work:  # A real limit that is this low would leave no room for a tile.
        monkeypatch.setattr(module, "memory_limit", lambda: 2**20)
    volume = np.array([0, 50, 150, 180])[truth] + np.random.default_rng(0).normal(0, 6, SHAPE)
    zarr.create_array(tmp_path / "core.zarr", data=volume.astype("u1"), chunks=(32,) * 3, dimension_names=list("zyx"))
    user.open(tmp_path / "core.zarr")
    user.viewer.dims.set_point(0, 45)
    return user


@pytest.fixture
def taught(opened):
    """Two classes were found, and the ball was then painted as a third."""
    opened.set(n_classes=2)
    opened.run()
    opened.open_tab("Paint")
    opened.paint(3, (45, 48, 80), (45, 48, 100))
    return opened


def go_to(user, axis, index):
    user.viewer.dims.order = (axis, *(other for other in range(3) if other != axis))
    user.viewer.dims.set_point(axis, index)
    user.follow()


def assert_shows(user, truth, region):
    layer = user.layer("labels")
    assert list(layer.translate) == [part.start or 0 for part in region]
    assert np.mean(layer.data == truth[region]) > 0.98


def test_strokes_on_three_slices_in_two_planes_teach_a_volume(taught, truth, tmp_path):
    user = taught
    assert "as a draft" in user.status
    assert_shows(user, truth, np.s_[45:46, :, :])
    assert not user.layer("labels").editable
    go_to(user, 0, 55)
    assert_shows(user, truth, np.s_[55:56, :, :])
    assert not user.layer("strokes").data.any()
    user.paint(2, (55, 8, 70), (55, 8, 110))
    go_to(user, 1, 40)
    user.paint(3, (38, 40, 90), (52, 40, 90))
    assert_shows(user, truth, np.s_[:, 40:41, :])
    strokes = user.work.stroke_labels()
    assert [strokes[45, 48, 90], strokes[55, 8, 90], strokes[50, 40, 90]] == [3, 2, 3]
    go_to(user, 0, 45)
    assert np.array_equal(user.layer("strokes").data[0], strokes[45])

    user.press("Label all")
    assert "All tiles are labelled" in user.status
    labels = np.asarray(user.layer("labels").data)
    assert np.mean(labels == truth) > 0.99
    assert user.display.view.frame.table["pixels"] == np.bincount(labels.ravel())[1:].tolist()
    user.open_tab("Save")
    user.press_and_name_file("Strokes…", tmp_path / "strokes.tif")
    assert np.array_equal(read_labels(tmp_path / "strokes.tif"), strokes)


def test_the_labels_of_tiles_stay_out_of_naparis_cache(taught):
    cache = resize_dask_cache().cache
    before = set(cache.data)
    taught.press("Label all")
    assert not isinstance(taught.layer("labels").data, np.ndarray)
    assert set(cache.data) <= before


def test_naparis_cache_keeps_within_a_memory_limit(user, tmp_path, monkeypatch):
    monkeypatch.setenv("MMSEG_MEMORY", "64MiB")
    zarr.create_array(tmp_path / "core.zarr", shape=(256, 512, 512), dtype="u1", dimension_names=list("zyx"))[:] = 1
    user.open(tmp_path / "core.zarr")
    assert resize_dask_cache().cache.available_bytes == 2**25


def test_painting_can_come_before_any_run(opened, truth):
    opened.press("Paint first")
    assert opened.layer("strokes").data.shape == (1, *SHAPE[1:])
    opened.stroke((45, 20, 10), (45, 70, 10))
    opened.follow()
    opened.paint(2, (45, 8, 70), (45, 8, 110))
    opened.paint(3, (45, 48, 80), (45, 48, 100))
    assert opened.work.result.is_tiled
    assert_shows(opened, truth, np.s_[45:46, :, :])


def test_the_maps_follow_the_slice_even_when_all_tiles_are_labelled(taught):
    taught.press("Edges")
    taught.press("Label all")
    assert taught.layer("strokes").mode == "pan_zoom"
    go_to(taught, 0, 30)
    assert list(taught.layer("edge_strength").translate) == [30, 0, 0]
    assert taught.layer("edge_strength").data.max() > 10
    assert taught.layer("labels").data.shape == SHAPE
    taught.press("Inspect")
    go_to(taught, 2, 90)
    assert taught.panels.maps.inspect_view.camera.plane.shape == SHAPE[:2]
    assert taught.display.view.maps.at((45, 48, 0)).local_weights.argmax() == 2


def test_undo_and_merging_relabel_the_view(taught, truth):
    taught.press("Undo")
    assert taught.state.n_classes == 2
    assert np.mean(np.asarray(taught.layer("labels").data) == np.minimum(truth, 2)) > 0.99
    taught.press("Redo")
    assert_shows(taught, truth, np.s_[45:46, :, :])
    taught.press("Label all")
    taught.open_tab("Classes")
    for row in 1, 2:
        taught.click_cell(taught.panels.classes.table, row, 2)
    taught.press("Merge")
    assert_shows(taught, np.minimum(truth, 2), np.s_[45:46, :, :])
    taught.open_tab("Explore")
    assert taught.panels.profiles.densities.plot.densities is not None
    assert np.unique(taught.state.labelled_sample.labels).tolist() == [1, 2]


def test_a_project_and_a_script_give_the_labels_again_and_teaching_goes_on(taught, truth, tmp_path):
    taught.paint(3, (45, 10, 10), (45, 10, 11))  # The model alone would not give these pixels that class.
    labels = taught.state.labels.compute()
    assert labels[45, 10, 10] == 3
    taught.open_tab("Save")
    taught.press("Copy as Python")
    exec(QApplication.clipboard().text(), names := {})
    assert np.array_equal(names["result"].labels.compute(), labels)
    taught.press_and_name_file("Save project…", tmp_path / "a.mmseg")
    project = load_project(tmp_path / "a.mmseg")
    assert np.array_equal(project.result.labels.compute(), labels)
    assert project.strokes[45, 48, 90] == 3
    with taught.answering(tmp_path / "a.mmseg", "OK"):
        taught.press("Open project…")
    taught.viewer.dims.set_point(0, 45)
    taught.open_tab("Paint")
    taught.paint(1, (45, 6, 10), (45, 14, 10))
    assert_shows(taught, truth, np.s_[45:46, :, :])


@pytest.mark.parametrize("n_levels", [1, 2])
def test_a_slide_is_painted_and_labelled_where_it_is_looked_at(user, monkeypatch, n_levels):
    monkeypatch.setenv("MMSEG_MEMORY", "100MiB")
    monkeypatch.setattr(stroke_follower, "_MOST_PIXELS", 700**2)
    monkeypatch.setattr(looking, "_MOST_PIXELS", 700**2)
    monkeypatch.setattr(viewport, "_GRID", 64)
    truth = (1 + np.indices((1500, 1600))[1] // 50 % 2).astype(np.uint8)
    slide = (80 * truth + np.random.default_rng(0).normal(0, 8, truth.shape)).astype("u1")
    levels = [da.from_array(slide[::step, ::step], 256) for step in (1, 8)]
    user.viewer.add_image(levels if n_levels > 1 else levels[0], contrast_limits=(0, 255))

    def look_at(centre, zoom=3):
        user.viewer.scene.camera.center, user.viewer.scene.camera.zoom = centre, zoom
        user.pause_for(0.3)
        user.follow()

    look_at((200, 200))
    user.press("Paint first")
    user.stroke((180, 225), (220, 225))
    look_at((1300, 1400))
    user.paint(2, (1280, 1375), (1320, 1375))
    strokes, layer = user.work.stroke_labels(), user.layer("labels")
    assert [strokes[200, 225], strokes[1300, 1375]] == [1, 2]
    top, left = map(int, layer.translate)
    assert top < 1300 < top + layer.data.shape[0] < top + 700
    assert np.mean(layer.data == truth[top:, left:][tuple(map(slice, layer.data.shape))]) > 0.99

    look_at((750, 800), zoom=0.4)
    assert user.panels.strokes.hint.text().startswith("Zoom in")
    look_at((150, 150), zoom=1.4)
    assert not user.panels.strokes.hint.text().startswith("Zoom in")
    assert [list(user.layer(key).translate) for key in ("labels", "strokes")] == [[0, 0]] * 2


def test_a_new_run_keeps_the_classes_of_the_strokes_and_their_names(taught, truth):
    taught.paint(1, (45, 20, 10), (45, 70, 10))
    taught.open_tab("Classes")
    taught.rename(1, "pore")
    taught.run()
    taught.open_tab("Paint")
    taught.paint(2, (45, 8, 70), (45, 8, 110))
    assert taught.state.model.names == ("pore", "Class 2", "Class 3")
    assert_shows(taught, truth, np.s_[45:46, :, :])


def test_a_change_of_slice_moves_the_layer_at_once_and_keeps_a_stroke_that_is_under_way(taught):
    layer = taught.layer("strokes")
    layer.data[0, 5, 100:110] = 2  # napari paints so while the button is down, and reports it on release.
    taught.viewer.dims.set_point(0, 50)
    assert list(layer.translate) == [50, 0, 0]
    taught.follow()
    assert taught.layer("strokes") is layer
    assert taught.work.stroke_labels()[45, 5, 105] == 2


@pytest.mark.parametrize("scale", [(2, 2, 2), (2, 0.5, 0.5)])
def test_the_result_follows_a_new_pixel_size(taught, scale):
    taught.viewer.layers["core"].scale = scale
    taught.follow()
    taught.viewer.dims.set_point(0, 90)
    taught.viewer.reset_view()
    taught.follow()
    taught.paint(2, (45, 8, 70), (45, 8, 110))
    assert taught.work.stroke_labels()[45, 8, 90] == 2
    assert list(taught.layer("labels").scale) == list(scale)
    taught.press("Label all")
    assert sum(taught.display.view.frame.table["volume"]) == pytest.approx(np.prod(SHAPE) * np.prod(scale))


def test_edits_by_hand_become_a_layer_when_strokes_need_tiles(user, truth, monkeypatch):
    user.viewer.add_image(50.0 * truth[45] + np.random.default_rng(0).normal(0, 6, SHAPE[1:]), name="rock")
    user.run()
    user.layer("labels").paint((10, 10), 2)
    user.settle()
    monkeypatch.setattr(bank, "memory_limit", lambda: 1)
    user.open_tab("Paint")
    user.paint(1, (20, 20), (60, 20))
    assert user.work.result.is_tiled
    assert "your edits" in user.status
    assert user.viewer.layers["rock labels (edited)"].data[10, 10] == 2
