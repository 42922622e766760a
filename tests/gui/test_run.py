import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from gui.driving import User
from napari.layers import Image
from napari.utils.theme import get_theme
from qtpy.QtCore import QEvent
from qtpy.QtGui import QOpenGLContext
from qtpy.QtWidgets import QAbstractButton, QApplication

from napari_mmseg import Settings, api, iterate, segment
from napari_mmseg.core.presets import PRESETS
from napari_mmseg.gui.views import weight_colours

LIVE = ("labels", "local_weights", "edge_strength", "global_weights")
SETTINGS = [name for name in Settings.model_fields if name != "preset"]


def pause_early(user, image, preset="mm-paper"):
    user.viewer.add_image(image, name="rock")
    user.choose_preset(preset)
    user.panels.settings.paced.setChecked(True)
    user.press("Run", settle=False)
    user.press("Pause", settle=False)
    user.wait_until(lambda: user.status.startswith("Paused") and not user.session.outputs.busy)
    user.add_maps()
    user.pause_for(0.3)
    return user.display.view.frame.iteration


def workers():
    return [thread for thread in threading.enumerate() if thread.name == "mmseg window"]


def test_the_first_screen_is_picker_preset_and_run(user):
    shown = [button.text() for button in user.dock.findChildren(QAbstractButton) if button.isVisible()]
    assert sorted(shown) == [
        "Examples",
        "Paint first",
        "Preview here",
        "Run",
        "▸ Channels, axes and mask",
        "▸ Settings",
    ]
    assert [name for name in SETTINGS if user.field(name).isVisible()] == ["smoothness"]


def test_run_shows_the_labels_of_the_python_call_and_keeps_the_rest_a_click_away(done, image):
    np.testing.assert_array_equal(done.layer("labels").data, segment(image).labels)
    assert [layer.name for layer in done.viewer.layers] == ["rock", "rock labels"]
    assert done.status == "Found 3 classes."
    done.press("π")
    done.press("Edges")
    assert [layer.name for layer in done.viewer.layers if layer.visible] == ["rock", "rock local weights", "rock edges"]
    assert done.panels.image.picker.count() == 1


def test_a_class_has_one_colour_in_every_layer_and_the_plot(done, truth):
    done.add_maps()
    for label, tag in enumerate(done.state.model.classes, 1):
        rgb = list(bytes.fromhex(tag.colour[1:]))
        np.testing.assert_allclose(done.layer("labels").get_color(label)[:3] * 255, rgb, atol=0.5)
        assert done.panels.history.plot.colours[tag.class_id] == tag.colour
        blend = np.median(done.layer("local_weights").data[truth == label, :3], axis=0)
        distances = [np.linalg.norm(blend - list(bytes.fromhex(other[1:]))) for other in done.state.model.colours]
        assert np.argmin(distances) == label - 1


@pytest.mark.parametrize("preset", ["default", "mm-paper"])
def test_pause_step_resume(user, image, preset):
    iteration = pause_early(user, image, preset)
    before = {key: (user.layer(key).data.copy(), user.layer(key).colormap) for key in LIVE}
    for step in (1, 2):
        user.press("Step", settle=False)
        user.wait_until(lambda step=step: user.display.view.frame.iteration >= iteration + step)
        user.pause_for(0.3)
        assert user.display.view.frame.iteration == iteration + step
    assert len(user.display._timeline.frames) == iteration + 2  # the fit has gone no further than the screen
    # Under default, ⟨u⟩ comes from the image, and holds still.
    changing = [key for key in LIVE if (key, preset) != ("edge_strength", "default")]
    assert all((user.layer(key).data != before[key][0]).any() for key in changing)
    expected = weight_colours(user.display.view.frame.model)[0]
    np.testing.assert_allclose(
        user.layer("global_weights").get_color(1)[:3] * 255, list(bytes.fromhex(expected[1:])), atol=0.5
    )
    user.press("Resume")
    np.testing.assert_array_equal(user.layer("labels").data, segment(image, preset).labels)


def test_all_four_kinds_of_layer_are_live_from_the_first_iteration(user, image):
    user.viewer.add_image(image)
    user.run()
    user.add_maps()
    user.panels.settings.paced.setChecked(True)
    seen = []

    def look():
        if user.session.job is not None:
            seen.append((len(user.display.view.frame.model.classes), [user.layer(key).data.copy() for key in LIVE]))

    user.session.outputs.caught_up.connect(look)
    user.run()
    assert seen[0][0] == Settings().max_classes
    changed = [key for key, first, last in zip(LIVE, seen[0][1], seen[-1][1], strict=True) if (first != last).any()]
    assert changed == list(LIVE)
    assert seen[0][1][LIVE.index("edge_strength")].any()


def test_the_slider_has_every_iteration_and_the_maps_per_class_follow_it(done, image):
    states, slider = [state.copy() for state in iterate(image)], done.panels.history.timeline
    assert slider.maximum() + 1 == len(states)
    done.display.show_stacks(True)
    for index in len(states) - 1, 0, 30, len(states) - 1:
        slider.setValue(index)
        done.wait_until(lambda: not done.session.busy)
        np.testing.assert_array_equal(done.layer("labels").data, states[index].labels)
        np.testing.assert_allclose(done.layer("posterior_stack").data[1:], states[index].posterior, atol=1e-6)
        np.testing.assert_allclose(done.layer("local_weights_stack").data[1:], states[index].local_weights, atol=1e-6)


def test_what_was_left_out_is_shown_and_one_click_takes_it_back(user, image):
    speck = np.hypot(*(np.indices(image.shape) - 30)) < 3
    user.viewer.add_image(np.where(speck, 100 * np.ptp(image), image))
    user.run()
    assert user.panels.excluded.line.text() == f"Left out: specks, {speck.mean():.2%} of the pixels."
    assert np.array_equal(user.layer("excluded").data > 0, speck)
    assert np.array_equal(user.layer("labels").data == 0, speck)
    user.press("Take back in")
    assert user.layer("labels").data.all()
    assert not user.panels.excluded.isVisible()
    assert not user.session.outputs.has("excluded")


def test_uneven_light_is_shown_as_a_layer(done, image):
    assert not done.session.outputs.has("shading")
    rows, columns = np.indices((128, 128))
    discs = np.hypot(rows % 32 - 16, columns % 32 - 16) < 9
    done.viewer.add_image(np.random.default_rng(0).normal(100 + 50 * discs + 0.6 * columns, 4))
    done.run()
    done.press("Shading")
    layer = done.layer("shading")
    assert np.corrcoef(layer.data.ravel(), columns.ravel())[0, 1] > 0.95
    assert layer.contrast_limits == pytest.approx([layer.data.min(), layer.data.max()])


@pytest.mark.parametrize("preset", ["default", "mm-paper"])
def test_stop_keeps_a_state_of_the_fit_and_says_why(user, image, preset):
    iteration = pause_early(user, image, preset)
    user.press("Stop")
    true = next(state for state in iterate(image, preset) if state.iteration == iteration)
    np.testing.assert_array_equal(user.state.global_weights, true.global_weights)
    np.testing.assert_array_equal(user.state.labels, true.labels)
    assert user.state.iteration == iteration
    assert user.status.startswith("Stopped with")
    np.testing.assert_array_equal(user.layer("labels").data, user.state.labels)


def test_layers_can_be_renamed_and_deleted_mid_run(user, image):
    pause_early(user, image)
    user.layer("labels").name = "mine"
    early = user.layer("labels").data.copy()
    user.viewer.layers.remove("rock edges")
    user.press("Resume")
    np.testing.assert_array_equal(user.viewer.layers["mine"].data, early)
    np.testing.assert_array_equal(user.viewer.layers["rock labels"].data, user.state.labels)
    assert "rock edges" not in user.viewer.layers
    user.press("Edges")
    assert user.viewer.layers["rock edges"].visible


@pytest.mark.parametrize("closing", ["dock", "window", "layers"])
def test_closing_mid_run_ends_the_worker(user, image, closing):
    pause_early(user, image)
    assert workers()
    if closing == "dock":
        user.frame.destroyOnClose()
    elif closing == "window":
        user.dock.window().hide()
    else:
        user.viewer.layers.clear()
    user.wait_until(lambda: not workers() and not user.session.busy, 10)
    assert closing != "layers" or not user.viewer.layers


def test_a_layer_is_removed_in_the_context_of_the_canvas(done):
    """In any other, napari frees the wrong OpenGL objects and soon crashes."""
    current = []
    done.viewer.layers.events.removing.connect(lambda: current.append(QOpenGLContext.currentContext()))
    done.canvas.doneCurrent()
    done.viewer.layers.remove("rock labels")
    assert current == [done.canvas.context()]
    done.open_tab("Objects")
    done.press("Find objects")
    done.viewer.layers.events.end_batch.connect(lambda: current.append(QOpenGLContext.currentContext()))
    done.viewer.layers.clear()
    assert set(current) == {done.canvas.context()}


def test_the_maps_go_on_to_the_next_image_and_the_labels_stay(done, image):
    done.add_maps()
    edges, labels = done.layer("edge_strength"), done.layer("labels")
    done.viewer.add_image(image[::-1, ::-1], name="next")
    done.run()
    assert (done.layer("edge_strength"), edges.name) == (edges, "next edges")
    assert (labels.name, labels.visible) == ("rock labels", False)
    names = [layer.name for layer in done.viewer.layers]
    assert names.index("next") < names.index("next local weights") < names.index("next edges")
    done.press("Undo")
    assert (done.layer("labels"), labels.visible, edges.name) == (labels, True, "rock edges")


def test_floating_the_dock_mid_run_goes_on_and_a_closed_dock_can_be_opened_again(user, image):
    pause_early(user, image)
    user.frame.setFloating(True)
    user.pause_for(0.1)
    user.frame.setFloating(False)
    user.press("Resume")
    assert user.state.stop_reason is not None
    user.frame.destroyOnClose()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    user.viewer.theme = "light"
    user.viewer.add_image(image[::-1], name="next")
    user.viewer.cursor.position = (3, 3)
    user.viewer.layers.remove("rock labels")
    again = User(user.viewer)
    assert again.state is user.state
    again.run()
    assert "next labels" in user.viewer.layers


def test_a_second_run_reuses_its_layers_unless_they_were_edited(done):
    layers = list(done.viewer.layers)
    done.run()
    assert list(done.viewer.layers) == layers

    labels = done.layer("labels")
    labels.paint((5, 5), 3)
    edited = labels.data.copy()
    assert done.state.labels[5, 5] == 1
    done.rename(1, "pore")
    np.testing.assert_array_equal(labels.data, edited)
    done.set(n_classes=2)
    done.run()
    np.testing.assert_array_equal(done.viewer.layers["rock labels (edited)"].data, edited)
    assert done.viewer.layers["rock labels"].data.max() == 2
    done.press("Undo")
    np.testing.assert_array_equal(labels.data, edited)
    assert list(done.viewer.layers) == layers
    done.press("Redo")

    done.layer("labels").name = "two classes"
    done.set(n_classes=3)
    done.run()
    assert done.viewer.layers["two classes"].data.max() == 2


@pytest.mark.parametrize(
    ("data", "words"),
    [(np.full((8, 8), np.nan), "no usable pixel"), (np.ones((4,) * 6), "Two or three")],
)
def test_bad_input_is_a_notice(user, data, words):
    assert not user.button("Run").isEnabled()
    assert "There is no image" in user.button("Run").toolTip()
    user.viewer.add_layer(Image(data, contrast_limits=(0, 1), rgb=False))
    user.press("Run")
    assert user.panels.run.status.is_problem
    assert words in user.status
    assert user.button("Run").isEnabled()


def test_a_failure_in_the_worker_leaves_the_last_result(done, monkeypatch):
    def broken(*arguments, **keywords):
        yield replace(flat, stop_reason=None)
        time.sleep(0.1)
        raise RuntimeError("it broke")

    labels, flat = done.state.labels, segment(np.zeros((72, 96)))
    monkeypatch.setattr(api, "run", broken)
    done.press("Run")
    assert "it broke" in done.status
    np.testing.assert_array_equal(done.layer("labels").data, labels)


@pytest.mark.parametrize("first", [2, 3])
def test_a_flat_image_runs_in_the_3d_view(user, image, first):
    user.viewer.add_image(np.stack([image] * 5))
    user.viewer.add_image(image)
    for ndisplay in (first, 5 - first):
        user.viewer.dims.ndisplay = ndisplay
        user.run()
        user.add_maps()
        assert not user.layer("local_weights").visible
    user.press("π")
    assert user.layer("local_weights").visible


def test_a_constant_image_is_one_class(user):
    user.viewer.add_image(np.full((20, 20), 7, np.uint8))
    user.run()
    assert user.status == "Found 1 class."
    for tab in ("Objects", "Explore", "Compare"):
        user.open_tab(tab)
    assert not user.panels.run.status.is_problem


def test_every_preset_shows_its_own_settings_and_the_maps_that_it_has(user, image):
    colour = np.clip(image[..., None] * [1, 0.7, 0.4], 0, 255).astype(np.uint8)
    user.viewer.add_image(colour)
    user.press("Settings")
    user.press("Paint first")
    for preset, names in ((name, preset.settings) for name, preset in PRESETS.items()):
        user.choose_preset(preset)
        user.open_tab("Paint")
        assert {name for name in SETTINGS if user.field(name).isVisible()} == set(names)
        user.run()
        np.testing.assert_array_equal(user.layer("labels").data, segment(colour, preset, channel_axis=-1).labels)
        user.add_maps()
        for key in ("local_weights", "edge_strength"):
            assert (user.layer(key) is None) == (getattr(user.state, key) is None), (preset, key)
        assert (user.layer("uncertainty") is None) == (user.state.posterior is None)
        for tab in ("Explore", "Classes"):
            user.open_tab(tab)
        assert not user.panels.run.status.is_problem, user.status


def test_the_plots_follow_the_theme(done):
    for theme in ("light", "dark"):
        done.viewer.theme = theme
        done.pause_for(0.05)
        ink = get_theme(theme).text.as_hex(format="long")
        assert done.panels.history.plot.palette().windowText().color().name() == ink
        assert done.panels.profiles.plot.plotItem.getAxis("left").textPen().color().name() == ink


def test_the_dock_fits_a_small_laptop(done):
    done.viewer.window.resize(1366, 700)  # 768, less a task bar and the window's title
    for index in range(done.dock.tabs.count()):
        done.open_tab(done.dock.tabs.tabText(index))
        done.pause_for(0.05)
        assert done.dock.horizontalScrollBar().maximum() == done.dock.verticalScrollBar().maximum() == 0
    assert done.dock.window().height() == 700
    assert done.dock.width() <= 1366 // 3
