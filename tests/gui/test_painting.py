import re
import time

import numpy as np
import pytest
from qtpy.QtWidgets import QApplication

from napari_mmseg import steering
from napari_mmseg.core.palette import class_colour

ROWS, COLUMNS = np.indices((96, 128))
NUCLEI = 1 + (np.hypot(ROWS % 32 - 16, COLUMNS % 32 - 16) < 10)


def nuclei(dim=35, seed=2):
    """The last column of them is nearer to the background than to the rest."""
    return 40 + (NUCLEI == 2) * np.where(COLUMNS < 96, 160, dim) + np.random.default_rng(seed).normal(0, 5, ROWS.shape)


def labels(user):
    return user.layer("labels").data


def scripted(user):
    user.open_tab("Save")
    user.press("Copy as Python")
    exec(QApplication.clipboard().text(), names := {})
    return names["result"].labels


@pytest.fixture
def painter(user):
    """With the dim nuclei missed."""
    user.viewer.add_image(nuclei(), name="dapi")
    user.set(n_classes=2)
    user.run()
    assert (labels(user)[:, 96:] == 1).all()
    user.open_tab("Paint")
    return user


def test_the_result_follows_a_stroke_and_every_way_of_taking_it_back(painter):
    user, before = painter, painter.state.labels
    user.paint(2, (16, 107), (16, 117))
    strokes = user.layer("strokes")
    assert (labels(user) == NUCLEI).mean() > 0.99
    assert float(re.search(r"([\d.]+)% of the pixels changed", user.status)[1]) == pytest.approx(7.4, abs=0.5)
    assert (strokes.mode, user.viewer.layers.selection.active) == ("paint", strokes)
    assert (strokes.get_color(2) == user.layer("labels").get_color(2)).all()

    for take_back, bring_back in [
        (user.press_undo_key, lambda: user.press("Redo")),
        (lambda: user.press("Undo"), user.session.redo),
    ]:
        take_back()
        user.follow()
        assert not strokes.data.any()
        assert (labels(user) == before).mean() > 0.999
        bring_back()
        user.follow()
        assert strokes.data[16, 112] == 2
        assert (labels(user) == NUCLEI).mean() > 0.99
    user.press("Clear")
    user.follow()
    assert (labels(user) == before).mean() > 0.999


def test_a_stroke_made_while_the_last_is_being_learnt_is_not_lost(painter):
    painter.click_cell(painter.panels.strokes.brushes, 1)
    strokes = painter.layer("strokes")
    strokes.paint((16, 112), 2)
    painter.wait_until(lambda: painter.session.job is not None)
    strokes.paint((80, 16), 3)
    painter.follow()
    assert (labels(painter)[16, 112], labels(painter)[80, 16]) == (2, 3)


def test_with_live_off_strokes_wait_and_outlive_an_undo(painter):
    user, before = painter, painter.state
    user.press("Live")
    user.paint(2, (16, 107), (16, 117))
    assert user.state is before
    user.open_tab("Classes")
    user.rename(1, "glass")
    user.open_tab("Paint")
    user.press("Undo")
    assert user.layer("strokes").data[16, 112] == 2
    user.press("Apply strokes")
    assert (labels(user) == NUCLEI).mean() > 0.99


def test_the_part_on_screen_comes_first(painter, monkeypatch):
    user, shown, asked, refine = painter, [], [], steering.run_refinement

    def watched(*arguments, **keywords):
        asked.append(keywords["first"])
        for state in refine(*arguments, **keywords):
            yield state
            while not shown:  # or on so small an image, the whole would overtake it
                time.sleep(0.01)

    monkeypatch.setattr(steering, "run_refinement", watched)
    camera = user.viewer.scene.camera
    camera.center, camera.zoom = (24, 112), 3 * camera.zoom
    user.click_cell(user.panels.strokes.brushes, 1)
    user.display.shown.connect(lambda: (view := user.display.view) and shown.append(view.frame.pictures["labels"]))
    layers = list(user.viewer.layers)
    user.stroke((16, 107), (16, 117))
    user.follow()
    assert asked[0][0].stop < 64
    assert (shown[0][16, 112], shown[0][80, 112], labels(user)[80, 112]) == (2, 1, 2)
    assert list(user.viewer.layers) == layers


def test_painting_before_any_run(user, image, truth):
    user.viewer.add_image(image)
    user.press("Paint first")
    user.paint(1, (36, 40), (36, 56))
    assert user.work.result is None
    user.paint(2, (10, 5), (10, 30))
    strokes = user.layer("strokes")
    # The classes keep the numbers and colours of their brushes, though the first is the brightest.
    assert (labels(user) == np.array([0, 2, 3, 1])[truth]).mean() > 0.98
    assert (strokes.data[36, 48], strokes.data[10, 20], strokes.selected_label) == (1, 2, 2)
    assert user.state.model.colours[:2] == (class_colour(0), class_colour(1))
    assert user.panels.strokes.brushes.currentRow() == 1
    user.paint(2, (10, 65), (10, 90))
    assert labels(user)[10, 80] == 2
    np.testing.assert_array_equal(scripted(user), labels(user))


def test_strokes_keep_to_their_classes_through_a_new_run_a_merge_and_the_slider(user, image, truth):
    user.viewer.add_image(image)
    user.set(n_classes=2)
    user.run()
    user.open_tab("Paint")
    user.paint(3, (10, 65), (10, 90))
    user.paint(1, (10, 5), (10, 30))
    user.paint(2, (36, 40), (36, 56))
    assert (labels(user) == np.array([0, 1, 3, 2])[truth]).mean() > 0.98
    strokes = user.layer("strokes")

    as_painted = strokes.data.copy()

    def painted():
        """The layer is never rewritten, and shows each stroke in the colour of its class."""
        np.testing.assert_array_equal(strokes.data, as_painted)
        classes = user.work.stroke_labels()[[10, 10, 36], [20, 80, 48]].tolist()
        for brush, label in zip((1, 3, 2), classes, strict=True):
            assert (strokes.get_color(brush)[:3] == user.layer("labels").get_color(label)[:3]).all()
        return classes

    user.set(n_classes=0)
    user.run()
    assert painted() == [1, 2, 3]
    assert not user.state.keeps_ids  # a new run does not use the strokes unasked
    user.open_tab("Classes")
    user.drag(user.panels.count.slider, 1, release=False)
    user.drag(user.panels.count.slider, 3)
    assert painted() == [1, 2, 3]
    for row in (0, 1):
        user.click_cell(user.panels.classes.table, row, 2)
    user.press("Merge")
    assert painted() == [1, 1, 2]
    user.press("Undo")
    assert painted() == [1, 2, 3]


@pytest.mark.parametrize("scale", [1, 0.25])
def test_strokes_that_are_saved_and_loaded_pin_the_same_classes(user, tmp_path, scale):
    """The first brush that is taken is not that of class 1, and napari saves no pixel size."""
    user.viewer.add_image(nuclei(), scale=(scale, scale))
    user.set(n_classes=2)
    user.run()
    user.open_tab("Paint")
    user.paint(2, (16, 107), (16, 117))
    user.paint(1, (32, 100), (32, 120))
    taught = labels(user).copy()
    user.layer("strokes").save(str(tmp_path / "strokes.tif"))
    user.press("Clear")
    user.follow()
    user.run()
    (loaded,) = user.viewer.open(tmp_path / "strokes.tif", plugin="napari")
    kept = loaded.data.copy()
    user.choose(user.panels.strokes.own, "strokes")
    user.press("Apply strokes")
    np.testing.assert_array_equal(labels(user), taught)
    user.press("Clear")
    np.testing.assert_array_equal(loaded.data, kept)


def test_strokes_on_two_images_train_one_model(painter):
    user = painter
    user.paint(2, (16, 107), (16, 117))
    first, other = user.layer("strokes"), nuclei(seed=3)
    other[:, 32:64] += 150 * (NUCLEI == 2)[:, 32:64]
    user.viewer.add_image(other, name="next")
    user.paint(3, (16, 43), (16, 53))
    assert user.layer("strokes") is not first
    assert not first.visible
    expected = np.where((COLUMNS // 32 == 1) & (NUCLEI == 2), 3, NUCLEI)
    assert (labels(user) == expected).mean() > 0.98  # the dim ones were painted on the first image alone
    np.testing.assert_array_equal(scripted(user), labels(user))

    user.open_tab("Paint")
    user.choose(user.panels.image.picker, "dapi")
    user.paint(1, (32, 100), (32, 120))
    assert user.layer("strokes") is first
    assert (user.state.model.apply(other).labels == expected).mean() > 0.97


@pytest.mark.parametrize("role", ["Space", "Time, or slice by slice"])
def test_strokes_on_several_slices(user, role):
    user.viewer.add_image(
        np.stack([nuclei(seed=seed) + 150 * (seed > 3) * (NUCLEI == 2) * (COLUMNS < 32) for seed in range(6)])
    )
    user.choose(user.panels.inputs.role_boxes[0], role)
    user.set(n_classes=2)
    user.run()
    user.open_tab("Paint")
    for z, label, column in [(1, 2, 112), (5, 3, 16)]:
        user.viewer.dims.set_current_step(0, z)
        user.paint(label, (z, 16, column - 5), (z, 16, column + 5))
    assert labels(user)[[3, 5, 1], 80, [112, 16, 16]].tolist() == [2, 3, 2]


def test_the_pointer_goes_to_the_slice_in_doubt_and_leaves_the_brush_in_hand(user):
    frames = np.stack([nuclei(160, seed) for seed in range(5)])
    frames[4, 58:72, 57:71] = 120  # halfway between the classes
    frames += np.random.default_rng(9).normal(0, 20, frames.shape)
    user.viewer.add_image(frames, scale=(1, 0.5, 0.5), translate=(0, 20, 0))
    user.choose(user.panels.inputs.role_boxes[0], "Time, or slice by slice")
    user.set(n_classes=2)
    user.run()
    user.open_tab("Paint")
    user.click_cell(user.panels.strokes.brushes, 0)
    user.press("Where next?")
    ring = user.panels.strokes.pointer.layer
    frame, row, column = steering.next_stroke(user.state)
    assert frame == user.viewer.dims.current_step[0] == 4
    assert ring.data_to_world(ring.data[0]) == pytest.approx((4, 20 + row / 2, column / 2))
    assert user.viewer.layers.selection.active is user.layer("strokes")
    user.stroke((4, 66, 60), (4, 66, 68))
    user.follow()
    assert labels(user)[4, 66, 64] == 1
    assert ring not in user.viewer.layers


def test_the_background_is_untinted_until_it_is_ticked_and_labels_can_be_outlines(painter):
    def opacities():
        painter.settle()
        return [painter.layer("labels").get_color(label)[3] for label in (1, 2)]

    assert opacities() == [0, 1]
    painter.paint(2, (16, 107), (16, 117))
    assert opacities() == [0, 1]
    painter.open_tab("Classes")
    painter.click_cell(painter.panels.classes.table, 0, 0, x=10)
    assert opacities() == [1, 1]

    painter.press("Outlines")
    painter.viewer.layers.remove(painter.layer("labels"))
    painter.run()
    assert painter.layer("labels").contour == 2
    painter.press("Outlines")
    assert (painter.layer("labels").contour, painter.layer("labels").opacity) == (0, 0.45)


def test_other_features_are_learnt_at_once_and_a_refusal_keeps_the_strokes(painter, monkeypatch, tmp_path):
    user, box = painter, painter.field("features")
    user.paint(2, (16, 107), (16, 117))
    user.choose(box, "values")
    user.follow()
    assert user.state.model.features.bank.name == "intensities"
    np.testing.assert_array_equal(scripted(user), labels(user))
    user.open_tab("Paint")
    monkeypatch.setenv("MMSEG_DEEP_WEIGHTS", str(tmp_path))
    box.setCurrentText("deep")
    user.follow()
    assert user.panels.run.status.is_problem
    assert user.layer("strokes").data[16, 112] == 2
    assert user.state.settings.features == "values"
