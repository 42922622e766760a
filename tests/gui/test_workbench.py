import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QApplication, QColorDialog, QLabel

from napari_mmseg import segment
from napari_mmseg.analysis.timeline import Timeline
from napari_mmseg.gui import display
from napari_mmseg.gui.samples import nuclei


def opacities(layer):
    return layer.colormap.colors[1:4, 3].round(2).tolist()


def test_the_count_slider_relabels_as_it_moves_and_refines_on_release(done):
    found, slider = done.work.result, done.panels.count.slider
    assert slider.mark == 3
    for count in (5, 2):
        done.drag(slider, count, release=False)
        done.settle()
        np.testing.assert_array_equal(done.state.labels, found.state.with_classes(count).labels)
    done.drag(slider, 2)
    assert done.state.iteration > found.state.iteration
    assert done.layer("labels").data.max() == 2
    done.press("Undo")
    assert done.work.result is found
    done.press("Redo")
    done.press("Found")
    assert done.work.result is found


def test_every_layer_follows_the_timeline(done):
    keys = ("labels", "local_weights", "edge_strength", "global_weights", "uncertainty")
    done.add_maps()
    final = {key: done.layer(key).data.copy() for key in keys}
    timeline = done.panels.history.timeline
    done.drag(timeline, 0)
    assert done.display.view.frame.iteration == 1
    assert not any((done.layer(key).data == final[key]).all() for key in keys)
    assert done.panels.classes.model.rowCount() == done.state.history.n_classes[0] > 3
    assert done.panels.classes.model.columns["area (px²)"][0] == (done.layer("labels").data == 1).sum()
    done.press("Replay")
    done.wait_until(lambda: timeline.value() == timeline.maximum())
    done.settle()
    for key in keys:
        np.testing.assert_array_equal(done.layer(key).data, final[key])


def test_the_timeline_keeps_to_its_cap(user, image, monkeypatch):
    monkeypatch.setattr(display, "Timeline", lambda: Timeline(cap=200 * image.size))
    user.viewer.add_image(image)
    user.choose_preset("mm-paper")
    user.run()
    assert 3 < len(user.display.frames) < user.state.iteration - 1
    assert sum(state.nbytes for state in user.display.frames) <= 200 * image.size


def test_the_readout_gives_the_values_under_the_cursor(done):
    done.point_at((36, 48))
    state, (y, x) = done.state, np.rint(done.viewer.cursor.position).astype(int)
    expected = f"Class 3 · posterior {state.posterior[2, y, x]:.2f} · π {state.local_weights[2, y, x]:.2f}"
    assert done.panels.readout.line.text() == f"{expected} · ⟨u⟩ {1 - state.edge_strength[y, x]:.2f}"


def test_rows_highlight_hide_merge_and_split_with_undo(done, truth):
    table, labels = done.panels.classes.table, done.state.labels
    done.add_maps()
    done.click_cell(table, 2, 2)
    assert opacities(done.layer("labels")) in (
        [0, pytest.approx(0.12), 1],
        [pytest.approx(0.12), 0, 1],
    )  # One is the background.
    brightness = done.layer("local_weights").data[..., :3].max(axis=-1)
    assert brightness[truth == 3].mean() > 3 * brightness[truth != 3].mean()
    done.click_cell(table, 1, 2)
    done.press("Merge")
    np.testing.assert_array_equal(done.layer("labels").data, np.minimum(labels, 2))
    done.click_cell(table, 1, 2)
    done.press("Split")
    assert (done.layer("labels").data == truth).mean() > 0.99
    done.click_cell(table, 2, 0, x=10)
    assert opacities(done.layer("labels"))[2] == 0
    for _ in range(3):
        done.press("Undo")
    assert opacities(done.layer("labels"))[2] > 0
    np.testing.assert_array_equal(done.layer("labels").data, labels)


def test_names_stay_text_and_colours_can_be_changed(done, tmp_path, monkeypatch):
    done.rename(1, "=1+1")
    done.rename(3, "<b>x</b>")
    done.point_at((36, 48))
    labels = [label for label in done.dock.findChildren(QLabel) if "<b>x</b>" in label.text()]
    assert labels
    assert all(label.textFormat() == Qt.TextFormat.PlainText for label in labels)
    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor("#00ff00"))
    done.click_cell(done.panels.classes.table, 1, 0, twice=True, x=35)
    np.testing.assert_array_equal(done.layer("labels").get_color(2)[:3], [0, 1, 0])
    done.open_tab("Save")
    done.press_and_name_file("Class table…", tmp_path / "table")
    rows = (tmp_path / "table.csv").read_text("utf-8-sig").splitlines()
    assert [row.split(",")[1] for row in rows] == ["name", "'=1+1", "Class 2", "<b>x</b>"]


def test_names_follow_their_pixels_into_the_next_run(done, truth):
    done.rename(3, "grain")
    done.set(n_classes=4)
    done.run()
    heir = np.bincount(done.state.labels[truth == 3]).argmax()  # the fourth class may take a part of it
    assert [name == "grain" for name in done.state.model.names] == [label == heir for label in range(1, 5)]
    assert copied_result(done)["result"].model.names == done.state.model.names


def test_densities_and_extra_layers(user, image):
    user.viewer.add_image(np.stack([image, image[::-1, ::-1]]))
    user.run()
    user.open_tab("Explore")
    panel, count = user.panels.profiles.densities, user.state.n_classes
    assert len(panel.plot.plotItem.items) == 1 + count
    user.choose(panel.second, "channel 2")
    assert len(panel.plot.plotItem.items) == count + len(user.state.model.component_class)
    user.press("Maps per class")
    np.testing.assert_array_equal(user.layer("posterior_stack").data[1:, 1], user.state.posterior)
    user.choose_preset("texture")
    user.run()
    np.testing.assert_allclose(user.layer("posterior_stack").data[1:, 1], user.state.posterior, atol=1e-6)
    user.press("Maps per class")
    assert user.layer("posterior_stack") is None
    before = len(user.viewer.layers)
    user.press("Add features")
    assert len(user.viewer.layers) > before
    assert user.panels.image.picker.count() == 1


def test_a_click_on_the_sweep_shows_that_result(user, image):
    user.viewer.add_image(image[::2, ::2])
    user.choose_preset("mm-paper")
    user.set(max_iterations=20)
    user.run()
    user.open_tab("Explore")
    user.press("Sweep ε × K")
    plot = user.panels.sweep.plot
    assert len(plot.points) == 20
    point = max(plot.points, key=lambda point: point.n_classes)
    assert point.n_classes != user.state.n_classes
    user.click_plot(plot, *plot.position(point))
    assert user.state.n_classes == point.n_classes
    assert user.work.settings == point.settings == user.state.settings


def test_two_runs_and_a_reference_are_compared(done, truth):
    three = done.state.labels
    done.open_tab("Compare")
    done.press("Keep a copy")
    done.set(n_classes=2)
    done.run()
    different = done.layer("difference").data
    lost = np.bincount(three[different > 0]).argmax()
    assert (different == (three == lost)).mean() > 0.99
    assert f"{different.mean():.2%} of the pixels differ" in done.panels.compare.scores.text()
    done.choose(done.panels.compare.reference, "The result before")
    done.settle()
    np.testing.assert_array_equal(done.layer("difference").data, different)

    done.viewer.add_labels(np.array([0, 7, 5, 6])[truth], name="truth")
    done.choose(done.panels.compare.reference, "truth")
    done.set(n_classes=0)
    done.run()
    assert done.panels.compare.comparison.adjusted_rand_index > 0.98
    assert done.panels.compare.table.content.columns["matched with"] == ["Class 2", "Class 3", "Class 1"]
    done.open_tab("Classes")
    assert [layer.name for layer in done.viewer.layers if layer.visible] == ["rock", "rock labels", "truth"]


def copied_result(user):
    user.open_tab("Save")
    user.press("Copy as Python")
    names = {}
    exec(QApplication.clipboard().text(), names)
    return names


def test_the_copied_script_repeats_every_step(user, image):
    user.viewer.add_image(np.stack([image, image[::-1], -image]), name='it\'s "rock"', scale=(1, 0.5, 0.5))
    user.panels.inputs.channel_list.item(2).setCheckState(Qt.CheckState.Unchecked)
    user.viewer.add_shapes([[[2, 2], [2, 45], [33, 45], [33, 2]]], name="mask")
    user.choose(user.panels.inputs.mask, "mask")
    user.set(smoothness=2)
    user.run()
    user.drag(user.panels.count.slider, 4)
    for row in (0, 1):
        user.click_cell(user.panels.classes.table, row, 2)
    user.press("Merge")
    user.rename(1, "'); raise SystemExit #")
    user.open_tab("Paint")
    user.click_cell(user.panels.strokes.brushes, 0)
    user.layer("strokes").paint((36, 48), user.layer("strokes").selected_label)
    user.follow()
    user.open_tab("Objects")
    user.press("Find objects")
    names = copied_result(user)
    np.testing.assert_array_equal(names["result"].labels, user.state.labels)
    np.testing.assert_array_equal(names["objects"], user.layer("objects").data)
    assert names["result"].model.names == user.state.model.names


def test_the_script_of_a_stopped_run_on_a_sample_needs_no_viewer(user):
    ((data, style, _),) = nuclei()
    user.viewer.add_image(data, **style)
    user.choose_preset("mm-paper")
    user.press("Run", settle=False)
    user.wait_until(lambda: user.session.has_news)
    user.press("Stop")
    np.testing.assert_array_equal(copied_result(user)["result"].labels, user.state.labels)
    assert "viewer" not in QApplication.clipboard().text()
    assert not np.array_equal(
        user.state.labels, segment(data, "mm-paper", max_iterations=user.state.iteration + 3).labels
    )
