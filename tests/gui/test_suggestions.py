import numpy as np
from qtpy.QtWidgets import QApplication

from napari_mmseg import scores, suggest
from napari_mmseg.core.presets import PRESETS


def test_pick_the_lines_from_the_thumbnails_and_go_on_with_them(user):
    rows, columns = np.indices((120, 160))
    lines = np.abs((rows + 8 * np.sin(columns / 25)) % 50 - 25) < 2.5
    image = columns - 25.0 * lines + np.random.default_rng(0).normal(0, 2, lines.shape)
    user.viewer.add_image(image)
    user.run()
    first, thumbnails = user.state, user.panels.suggestions.thumbnails
    assert not any(button.settings for button in thumbnails)

    user.open_tab("Pick")
    names = [PRESETS[result.settings.preset].title for result in suggest(image)]
    assert [button.text() for button in thumbnails if button.isVisible()] == names
    assert min(button.iconSize().width() for button in thumbnails if button.isVisible()) > 160
    assert user.state is first
    assert [button.text() for button in thumbnails if button.isChecked()] == ["Brightness and colour"]

    user.pick("dark-lines")
    assert scores.adjusted_rand_index(scores.overlap(user.layer("labels").data.ravel(), lines.ravel() + 1)) > 0.7
    assert [button.text() for button in thumbnails if button.isChecked()] == ["Dark lines"]
    assert user.work.settings.preset == "dark-lines"
    user.open_tab("Save")
    user.press("Copy as Python")
    exec(QApplication.clipboard().text(), made := {})
    np.testing.assert_array_equal(made["result"].labels, user.state.labels)

    user.open_tab("Classes")
    user.press("Undo")
    assert user.state is first
    assert [button.text() for button in thumbnails if button.isChecked()] == ["Brightness and colour"]


def test_the_thumbnails_of_another_image_replace_those_under_way(done):
    done.dock.tabs.setCurrentIndex(1)
    done.viewer.add_image(np.zeros((40, 40)))
    done.run()
    assert [button.text() for button in done.panels.suggestions.thumbnails if button.isVisible()] == [
        "Brightness and colour"
    ]
