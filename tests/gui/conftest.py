import gc

import numpy as np
import pytest
from gui.driving import User
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication

import napari_mmseg.gui  # noqa: F401  (before the first window, for PyQt5)


@pytest.fixture(autouse=True)
def quick_collections():
    """napari collects garbage whenever a layer is removed. Freezing keeps it from scanning what earlier tests left."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def user(make_napari_viewer):
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 740)
    user = User(viewer)
    user.panels.settings.paced.setChecked(False)
    return user


@pytest.fixture
def truth():
    """Three classes, numbered by rising brightness."""
    rows, columns = np.indices((72, 96))
    return np.where(np.hypot(rows - 36, columns - 48) < 20, 3, 1 + (columns >= 48)).astype(np.uint8)


@pytest.fixture
def image(truth):
    return (60.0 * truth + np.random.default_rng(0).normal(0, 6, truth.shape)).astype(np.float32)


@pytest.fixture
def done(user, image):
    """A user with a result on screen."""
    user.viewer.add_image(image, name="rock")
    user.run()
    return user
