"""Ways in which the window could lose what a user has done."""

import numpy as np
import pytest
from gui.driving import User
from qtpy.QtCore import Qt
from studies import save_stained, stained

from napari_mmseg.document.project.recovery import abandoned
from napari_mmseg.gui import project


def names(user):
    return [layer.name for layer in user.viewer.layers]


def save(user, path):
    user.open_tab("Save")
    user.press_and_name_file("Save project…", path)


@pytest.fixture
def counter(user):
    """With eight nuclei found, of which the border cuts off two."""
    user.viewer.add_image(stained(8)[0][:, 15:], name="dapi")
    user.run()
    user.open_tab("Objects")
    user.press("Find objects")
    assert user.panels.objects.summary.text().startswith("8 objects")
    return user


def test_deleting_the_strokes_layer_keeps_the_strokes_and_can_be_undone(done):
    done.open_tab("Paint")
    done.paint(4, (5, 5), (5, 20))
    strokes = done.layer("strokes").data.copy()
    done.viewer.layers.remove("rock strokes")
    assert "kept" in done.status
    done.press("Undo")
    np.testing.assert_array_equal(done.layer("strokes").data, strokes)
    done.viewer.layers.remove("rock strokes")
    done.paint(3, (36, 40), (36, 56))
    assert done.layer("strokes").data[5, 10] == done.state.labels[5, 10] == 4


def test_deleted_objects_stay_deleted_when_drop_at_border_is_ticked_and_unticked(counter):
    counter.press("Edit")
    counter.press("Delete")
    counter.click((64, 85))
    edited = counter.layer("objects").data.copy()
    counter.press("Drop at border")
    assert counter.panels.objects.summary.text().startswith("5 of 7 objects")
    counter.press("Drop at border")
    np.testing.assert_array_equal(counter.layer("objects").data, edited)
    assert names(counter) == ["dapi", "dapi labels", "dapi objects"]
    counter.press("Forget edits")
    assert counter.panels.objects.summary.text().startswith("8 objects")


def test_a_filter_and_a_picked_preset_stay_with_their_image(counter):
    user = counter
    user.press("Plot and filter")
    user.choose(user.panels.objects.plot.which, "mean")
    user.type_into(user.panels.objects.plot.low, 9000)
    user.press("Plot and filter")
    assert user.panels.objects.summary.text() == "0 of 8 objects. Dropped: 8 by mean."
    user.open_tab("Pick")
    user.pick("shades")
    user.viewer.add_image(stained(5)[0], name="next")
    assert user.panels.image.preset.currentText() == "Brightness and colour"
    user.run()
    user.open_tab("Objects")
    user.press("Find objects")
    assert user.panels.objects.summary.text().startswith("5 objects")
    user.choose(user.panels.image.picker, "dapi")
    user.press("Show its result")
    assert user.state.settings.preset == user.panels.image.preset.currentData() == "shades"


def test_a_preview_keeps_its_taught_classes_and_names_on_the_next_slice(user, image):
    user.viewer.add_image(np.stack([image + z for z in range(6)]), name="rock")
    user.viewer.dims.set_point(0, 2)
    user.press("Preview here")
    user.open_tab("Paint")
    user.paint(4, (2, 5, 5), (2, 5, 20))
    user.open_tab("Classes")
    user.rename(4, "crack")
    for z in (3, 2):
        user.viewer.dims.set_point(0, z)
        user.wait_until(lambda z=z: user.work.result.source.region[0].start == z)
        user.settle()
        assert user.state.model.names[3] == "crack"
        assert user.layer("strokes").data.any() == (z == 2)


@pytest.mark.parametrize("z", [1, 4])
def test_a_stroke_beside_a_preview_does_not_land_on_its_slice(user, image, z):
    user.viewer.add_image(np.stack([image] * 5))
    user.viewer.dims.set_point(0, 2)
    for _ in range(2):
        user.press(user.panels.run.preview.text())
    user.open_tab("Paint")
    user.viewer.dims.set_point(0, z)
    user.paint(2, (z, 60, 10), (z, 60, 20))
    assert not user.work.own.strokes
    assert "does not cover this slice" in user.status


def test_points_and_shapes_come_back_whole_and_other_layers_are_named(done, tmp_path):
    features = {"kind": ["=a", "b"], "size": [1.5, 2.5]}
    done.viewer.add_points([[3, 4], [5, 6]], name="spots", size=[3, 7], face_color=["red", "blue"], features=features)
    done.viewer.add_shapes([[[1, 1], [9, 9]]], shape_type="line", edge_color="green", edge_width=3, name="ruler")
    done.viewer.add_vectors(np.ones((1, 2, 2)), name="flow")
    save(done, tmp_path / "a.mmseg")
    assert "cannot hold “flow”;" in done.status
    with done.answering("OK"):
        done.open(tmp_path / "a.mmseg")
    spots, ruler = done.viewer.layers["spots"], done.viewer.layers["ruler"]
    assert (spots.data.tolist(), spots.size.tolist()) == ([[3, 4], [5, 6]], [3, 7])
    assert spots.features.to_dict("list") == features
    assert spots.face_color.tolist() == [[1, 0, 0, 1], [0, 0, 1, 1]]
    assert (ruler.shape_type, ruler.edge_width) == (["line"], [3])
    done.session.collect()
    assert not done.document.is_unsaved


def test_one_undo_list_takes_back_masks_points_settings_names_and_the_pixel_size(done):
    mask = done.viewer.add_labels(np.zeros((72, 96), np.uint8), name="mask")
    points, shapes = done.viewer.add_points(name="spots"), done.viewer.add_shapes(name="roi")
    done.press("Channels, axes and mask")

    def seen():
        done.settle()
        drawn = int(mask.data.sum()), len(points.data), len(shapes.data), done.layer("labels").scale.tolist()
        return drawn, done.field("smoothness").value(), done.state.model.names, done.panels.inputs.mask.currentText()

    history = [seen()]
    for change in (
        lambda: mask.paint((30, 30), 1),
        lambda: points.add([4, 4]),
        lambda: shapes.add_rectangles([[[1, 1], [9, 9]]]),
        lambda: done.set(smoothness=3),
        lambda: done.rename(1, "pore"),
        lambda: done.choose(done.panels.inputs.mask, "roi"),
        lambda: done.type_into(done.panels.pixel_size.field, "2 um"),
    ):
        change()
        history.append(seen())
        assert history[-1] != history[-2]
        assert done.document.is_unsaved
    for button, expected in [*(("Undo", each) for each in history[-2::-1]), *(("Redo", each) for each in history[1:])]:
        done.press(button)
        assert seen() == expected


def test_a_deleted_image_clears_the_dock_and_undo_brings_all_of_it_back(done):
    done.rename(3, "grain")
    done.open_tab("Paint")
    done.paint(4, (5, 5), (5, 20))
    done.open_tab("Explore")
    image, labels = done.viewer.layers["rock"], done.layer("labels").data.copy()
    done.viewer.layers.remove(image)
    done.settle()
    assert names(done) == ["rock labels"]
    assert not done.dock.tabs.isVisible()
    assert (done.panels.classes.model.rowCount(), len(done.panels.history.plot.history)) == (0, 0)
    assert done.panels.profiles.densities.plot.densities is None
    done.press("Undo")
    assert names(done) == ["rock", "rock labels", "rock strokes"]
    assert done.viewer.layers["rock"] is image
    assert done.panels.classes.model.columns["name"][2] == "grain"
    np.testing.assert_array_equal(done.layer("labels").data, labels)


def test_unsaved_work_is_offered_after_a_crash_and_not_after_a_clean_close(done, make_napari_viewer, monkeypatch):
    monkeypatch.setattr(project, "COPY_DELAY_SECONDS", 0.01)
    done.rename(3, "grain")
    copy = done.session.project._recovery
    done.wait_until(copy.path.exists)
    done.pause_for(0.2)
    copy.release()  # as the death of the process would
    again = User(make_napari_viewer(show=True))
    again.press("Recover")
    assert again.state.model.names[2] == "grain"
    assert again.document.is_unsaved
    assert not again.panels.recovery.isVisible()
    window = again.dock.window()
    window.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose, False)  # the fixture closes it again
    with again.answering("Discard"):
        assert window.close()
    assert not list(abandoned())


def test_moving_on_before_the_first_preview_has_arrived_leaves_the_run_to_undo(user, image):
    user.viewer.add_image(np.stack([image + z for z in range(6)]))
    user.run()
    whole = user.state
    user.press("Preview here", settle=False)
    user.session.control.paused = True
    user.viewer.dims.set_point(0, 5)
    user.wait_until(lambda: user.work.result.source.region[0] == slice(5, 6))
    user.press("Undo")
    assert user.state is whole


def test_the_order_of_the_layers_does_not_change_that_of_the_channels(user, tmp_path):
    save_stained(tmp_path / "a.ome.tif", 5)
    user.open(tmp_path / "a.ome.tif")
    user.viewer.layers.move(1, 0)
    user.run()
    save(user, tmp_path / "a.mmseg")
    with user.answering("OK"):
        user.open(tmp_path / "a.mmseg")
    assert names(user)[:2] == ["a GFP", "a DAPI"]
    assert user.work.inputs.source().channel_names == ("DAPI", "GFP")


def test_painting_counts_after_napari_has_converted_the_layers_type(done):
    layer = done.layer("labels")
    layer.data = layer.data.astype(np.int32)
    layer.paint((5, 5), 3)
    done.follow()
    assert done.work.own.painted().state.labels[5, 5] == 3


def test_a_renamed_layer_is_kept_through_a_merge(done):
    labels, before = done.layer("labels"), done.state.labels
    labels.name = "keep me"
    for row in (0, 1):
        done.click_cell(done.panels.classes.table, row, 2)
    done.press("Merge")
    np.testing.assert_array_equal(labels.data, before)
    assert "keep me" in [layer.name for layer in done.work.layers.values()]


def test_objects_that_are_deleted_faster_than_they_are_measured_all_stay_deleted(counter):
    counter.press("Edit")
    counter.press("Delete")
    for pixel in ((24, 45), (24, 85), (64, 85)):
        counter.panels.objects.tools._edit(counter.session.objects.on_screen, pixel)
    counter.settle()
    assert counter.panels.objects.summary.text().startswith("5 objects")


def test_undo_cancels_a_run_and_nothing_more_and_a_redone_stroke_is_learnt(done):
    done.rename(1, "pore")
    done.press("Run", settle=False)
    done.session.control.paused = True
    done.press("Undo")
    assert (done.status, done.state.model.names[0]) == ("Cancelled the run.", "pore")
    done.open_tab("Paint")
    done.click_cell(done.panels.strokes.brushes, 3)
    done.layer("strokes").paint((5, 5), 4)
    done.wait_until(lambda: done.session.job is not None)
    done.session.undo()
    done.press("Redo")
    assert done.state.labels[5, 5] == 4


def test_naparis_own_undo_on_a_mask_is_a_step_back_in_the_same_list(done):
    mask = done.viewer.add_labels(np.zeros((72, 96), np.uint8), name="mask")
    for pixel in ((20, 20), (50, 50)):
        mask.paint(pixel, 1)
        done.settle()
    mask.undo()
    done.press("Undo")
    assert not mask.data.any()
