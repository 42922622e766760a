import numpy as np
import pytest
from gui.driving import LEFT, NO_KEY
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QDialog, QLabel, QTableView

from napari_mmseg import iterate
from napari_mmseg.core.presets import PRESETS


@pytest.fixture
def inspect(done):
    done.press("Inspect")
    done.pause_for(0.1)
    return done.panels.maps.inspect_view


def point_of(view, key, pixel):
    row, column = view.camera.place_of(view.maps[key].size(), *pixel)
    return QPoint(int(column), int(row))


def colour_at(view, key, pixel):
    """As it is really drawn."""
    return np.array(view.maps[key].grab().toImage().pixelColor(point_of(view, key, pixel)).getRgb()[:3])


def rgb(colour):
    return np.array(list(bytes.fromhex(colour[1:])))


def test_the_four_maps_differ_and_each_has_a_colour_bar_and_a_sentence(done, inspect):
    assert inspect.geometry() == done.canvas.rect()
    for legend in inspect.legends.values():
        assert legend.bar.scale is not None
        assert legend.sentence.text().count(".") == 1
    assert np.abs(colour_at(inspect, "local_weights", (36, 48)) - rgb(done.state.model.colours[2])).max() < 15
    assert (
        colour_at(inspect, "edge_strength", (5, 48)).min()
        > 150
        > 30
        > colour_at(inspect, "edge_strength", (5, 20)).max()
    )
    colours = [tuple(colour_at(inspect, key, (36, 48))) for key in inspect.maps]
    assert len(set(colours)) == 4


def test_a_thin_edge_stays_whole_when_zoomed_out(user):
    halves = np.indices((1500, 1500))[1] > 700
    user.viewer.add_image(np.random.default_rng(0).normal(100 * halves, 5).astype(np.float32))
    user.run()
    user.press("Inspect")
    user.pause_for(0.1)
    view = user.panels.maps.inspect_view
    edges = view.maps["edge_strength"]
    assert edges.painter(view.camera.window(edges.size())).max(axis=(1, 2)).min() > 150


def test_the_cameras_are_linked_and_a_click_does_not_reach_the_canvas(done, inspect):
    before = done.viewer.scene.camera.zoom
    point = QPointF(point_of(inspect, "labels", (36, 48)))
    wheel = QWheelEvent(
        point, point, QPoint(), QPoint(0, 120 * 8), Qt.MouseButton.NoButton, NO_KEY, Qt.ScrollPhase.NoScrollPhase, False
    )
    QApplication.sendEvent(inspect.maps["labels"], wheel)
    for view in inspect.maps.values():
        window = inspect.camera.window(view.size())
        assert 20 < window.rows[0] < 36 < window.rows[-1] < 52
    assert done.viewer.scene.camera.zoom == before
    QTest.mouseDClick(inspect.maps["global_weights"], LEFT)
    assert inspect.camera.zoom == 1


def test_a_click_gives_the_terms_of_each_class_at_any_iteration(done, inspect, image):
    QTest.mouseClick(inspect.maps["edge_strength"], LEFT, NO_KEY, point_of(inspect, "edge_strength", (36, 48)))
    assert inspect.reason.text().startswith("Pixel 36, 48: Its value fits Class 3 best")
    early = next(state for state in iterate(image) if state.iteration == 6)
    for state, index in ((done.state, None), (early, 5)):
        if index is not None:
            done.drag(done.panels.history.timeline, index)
        columns, best = inspect.table.content.columns, state.posterior[:, 36, 48].argmax()
        assert columns["class"][0] == state.model.names[best]
        assert columns["× π"][0] == pytest.approx(state.local_weights[best, 36, 48], rel=0.01)
        assert columns["× ω"][0] == pytest.approx(state.global_weights[best], rel=0.01)
        assert 0 < columns["likelihood"][0] <= 1


def test_it_is_live_and_each_tile_fades_with_its_weight(done, inspect):
    done.press("π of each class", within=inspect)
    done.panels.settings.paced.setChecked(True)
    seen = []

    def look():
        if done.display.view is None:  # The viewer is being closed.
            return
        weights = done.display.view.frame.model.global_weights
        shown = [tile.map for tile in inspect.tiles.tiles if tile.isVisible()]
        assert sorted(each.opacity for each in shown if each.painter) == pytest.approx(sorted(weights / weights.max()))
        seen.append((len(weights), len(shown), min(each.opacity for each in shown)))

    done.display.shown.connect(look)
    done.run()
    counts, tiles, opacities = zip(*seen, strict=True)
    assert (counts[0], counts[-1], tiles[-1]) == (12, 3, 3)
    assert len(set(counts)) > 5
    assert min(opacities) < 0.5


def test_it_follows_the_slice_and_the_order_of_the_axes(user, image):
    user.viewer.add_image(np.stack([np.roll(image, 6 * z, axis=1) for z in range(6)]), scale=(4, 1, 1))
    user.run()
    user.press("Inspect")
    view = user.panels.maps.inspect_view
    user.viewer.dims.set_current_step(0, 4)
    np.testing.assert_array_equal(view.camera.plane.of(user.state.labels), user.state.labels[4])
    user.viewer.dims.order = (1, 2, 0)
    user.viewer.dims.set_current_step(1, 30)
    np.testing.assert_array_equal(view.camera.plane.of(user.state.labels), user.state.labels[:, 30].T)
    assert view.camera.plane.pixel_size == (1, 4)


@pytest.mark.parametrize("preset", ["photo", "byy", "texture", "mm-paper-superpixels"])
def test_a_map_that_a_preset_lacks_says_so(done, inspect, preset):
    done.choose_preset(preset)
    done.run()
    QTest.mouseClick(inspect.maps["labels"], LEFT, NO_KEY, point_of(inspect, "labels", (36, 48)))
    inspect.grab()
    assert inspect.reason.text().startswith("Pixel 36, 48")
    local = inspect.maps["local_weights"]
    assert (local.painter is None) == (done.state.local_weights is None)
    assert local.painter or local.message == "This preset has no π."


def test_painting_and_a_maps_button_give_the_canvas_back_with_a_legend(done, inspect):
    done.open_tab("Paint")
    assert not inspect.isVisible()
    for button, ends in (("Uncertainty", ("sure", "unsure")), ("Edges", ("⟨u⟩ 1", "0")), ("ω", ("ω 0", "0.67"))):
        done.press("Inspect")
        done.press(button)
        legend = done.panels.maps.canvas_legend.legend
        assert legend.isVisible()
        assert not inspect.isVisible()
        assert (legend.bar.scale.left, legend.bar.scale.right) == ends


def test_the_plot_names_the_steps_and_the_jumps(done):
    panel, history = done.panels.history, done.state.history
    assert all(step.name in panel.plot.toolTip() for step in history.steps)
    index, jump = history.events[0]
    panel.plot.pointed.emit(index)
    assert jump == "back to 3 classes"
    assert jump in panel.caption.text()


def test_the_presets_are_grouped_under_plain_titles(user):
    box = user.panels.image.preset
    entries = [(box.itemText(index), box.itemData(index)) for index in range(box.count())]
    assert sorted(name for _, name in entries if name) == sorted(PRESETS)
    assert entries[entries.index(("PUBLISHED METHODS", None)) + 1] == ("MM mixture, as published", "mm-paper")


def test_the_papers_figure_5_by_clicks(user):
    user.viewer.open_sample("napari-mmseg", "three-classes")
    user.run()
    assert user.state.settings.preset == "mm-paper"
    assert "The lower bound then drops" in user.panels.history.caption.text()
    user.open_tab("Compare")
    user.press("Settings")
    scores = [user.panels.compare.comparison.rand_index]
    for switches in (["Local weights"], ["Local weights", "Global weights"]):
        for switch in switches:
            user.press(switch)
        user.run()
        scores.append(user.panels.compare.comparison.rand_index)
    assert scores == pytest.approx([0.997, 0.963, 0.798], abs=0.01)


def test_a_table_opens_as_wide_as_its_columns_or_the_screen(done):
    done.open_tab("Objects")
    assert "Find objects first" in done.button("Open wide").toolTip()
    done.press("Find objects")
    done.press("Open wide")
    table = done.panels.objects.findChild(QDialog).findChild(QTableView)
    assert table.model() is done.panels.objects.table.model()
    assert table.horizontalScrollBar().maximum() == 0 or table.width() > 0.85 * table.screen().availableSize().width()


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_no_text_is_cut_off_on_a_small_laptop(done, theme):
    done.viewer.theme = theme
    done.viewer.window.resize(1366, 700)
    done.press("Edges")
    for tab in [*map(done.dock.tabs.tabText, range(done.dock.tabs.count())), "Classes", "Inspect"]:
        done.press(tab) if tab == "Inspect" else done.open_tab(tab)
        done.pause_for(0.05)
        assert done.dock.verticalScrollBar().maximum() == 0, tab
        within = done.panels.maps.inspect_view if tab == "Inspect" else done.dock
        for label in within.findChildren(QLabel):
            if label.isVisible() and label.wordWrap():
                assert QLabel.heightForWidth(label, label.width()) <= label.height(), (tab, label.text())
