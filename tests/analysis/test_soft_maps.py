from dataclasses import replace

import numpy as np
import pytest
from analysis.made_up import state_with
from drawn import noise, noisy, regions
from scipy import ndimage

from napari_mmseg import iterate, segment
from napari_mmseg.analysis.frames import frame_of
from napari_mmseg.analysis.soft_maps import SoftMaps, sketched_labels, uncertainty


@pytest.fixture
def state():
    """Three components in two classes, and one pixel outside."""
    soft = np.moveaxis(np.random.default_rng(0).dirichlet([1, 1, 1], (5, 6)), -1, 0).astype(np.float32)
    labels = soft.argmax(axis=0) + 1
    labels[0, 0] = soft[:, 0, 0] = 0
    three = state_with(labels, soft=soft)
    return replace(three, fitted=three.fitted.regrouped(np.array([0, 1, 0])))


def test_uncertainty_is_what_the_own_class_lacks(state):
    own = np.take_along_axis(state.posterior, np.maximum(state.labels, 1)[None] - 1, 0)[0]
    np.testing.assert_allclose(uncertainty(state), (1 - own) * (state.labels > 0), atol=1e-6)
    with pytest.raises(ValueError, match="no posterior"):
        uncertainty(state_with(np.ones((2, 2))))


def test_a_reading_is_per_class(state):
    reading = SoftMaps.of(state).at((2, 3))
    assert (reading.label, reading.edge_strength) == (state.labels[2, 3], None)
    np.testing.assert_allclose(reading.posterior, state.posterior[:, 2, 3], rtol=1e-6)


def test_a_frame_mixes_the_colours_of_the_classes_that_are_not_muted(state):
    tints = np.array([list(bytes.fromhex(colour[1:])) for colour in state.model.colours])
    pictures = frame_of(state).pictures
    assert set(pictures) == {"labels", "local_weights", "uncertainty"}
    mixed = np.moveaxis(state.local_weights, 0, -1) @ tints
    np.testing.assert_allclose(pictures["local_weights"], np.dstack([mixed, 255 * (state.labels > 0)]), atol=0.51)
    np.testing.assert_allclose(pictures["uncertainty"], 100 * uncertainty(state), atol=0.51)
    alone = frame_of(state, muted=[state.model.classes[0].class_id]).pictures["local_weights"]
    np.testing.assert_allclose(alone[..., :3], state.local_weights[1, ..., None] * tints[1], atol=0.51)


def test_a_sketch_of_a_large_image_covers_its_mask_and_agrees_with_its_labels():
    rng = np.random.default_rng(0)
    image = rng.normal(np.arange(601) // 201, 0.1, (525, 601))
    states = iterate(image, mask=rng.random(image.shape) > 0.1)
    state = next(state for state in states if state.n_classes == 3)
    maps = SoftMaps.of(state, sketched=True)
    assert maps.labels.size < image.size
    pictures = frame_of(state, maps).pictures
    np.testing.assert_array_equal(pictures["labels"] > 0, state.image.inside)
    np.testing.assert_array_equal(pictures["labels"], sketched_labels(state))
    np.testing.assert_array_equal(pictures["local_weights"][..., 3] > 0, state.image.inside)
    assert [maps.at((524, x)).label for x in range(601)] == pictures["labels"][524].tolist()
    assert np.mean(pictures["labels"] == state.labels) > 0.98


@pytest.mark.parametrize("blur", [0, 2], ids=["noise alone", "soft, uneven classes"])
def test_uncertainty_is_about_the_share_of_wrong_labels(blur):
    truth = regions(2, (192, 192), 12)
    detail = ndimage.gaussian_filter(noise(truth.shape, 3), 2)
    image = (
        noisy(truth, 2)
        if not blur
        else ndimage.gaussian_filter(truth * 1.0, blur) + 1.5 * detail + noise(truth.shape) / 20
    )
    result = segment(image, n_classes=2)
    assert 0.5 < uncertainty(result).mean() / np.mean(result.labels != truth + 1) < 2
