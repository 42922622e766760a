import numpy as np
import pytest
from analysis.made_up import state_with

from napari_mmseg.analysis.densities import class_densities

LABELS = np.repeat([[1, 1, 1, 2]], 50, axis=1).repeat(200, axis=0)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_the_curves_add_up_to_the_histogram_of_gaussian_classes(dtype):
    image = np.random.default_rng(0).normal(60 * LABELS, 6 * LABELS).astype(dtype)
    histogram = class_densities(state_with(LABELS, image)).histogram()
    assert histogram.fitted.sum(axis=1) == pytest.approx([0.75, 0.25], abs=0.01)
    np.testing.assert_allclose(histogram.fitted.sum(axis=0), histogram.shares, atol=0.05 * histogram.shares.max())


def test_a_hot_pixel_does_not_squeeze_the_histogram_and_a_constant_has_one():
    image = np.random.default_rng(0).normal(LABELS, 0.1)
    image[0, 0] = 1e6
    assert class_densities(state_with(LABELS, image)).histogram().edges[-1] < 3
    for value in (7, 0.5):
        histogram = class_densities(state_with(np.ones((4, 4)), np.full((4, 4), value))).histogram()
        assert histogram.shares.sum() == histogram.fitted.sum() == 1


def test_an_ellipse_lies_two_deviations_from_its_mean():
    covariance = np.array([[4, 3], [3, 9]])
    image = np.random.default_rng(0).multivariate_normal([0, 0], covariance, LABELS.shape) + 50 * LABELS[..., None]
    ellipses = class_densities(state_with(LABELS, image, channel_axis=-1)).ellipses(0, 1)
    assert [label for label, _ in ellipses] == [1, 2]
    for label, outline in ellipses:
        offsets = outline - 50 * label
        np.testing.assert_allclose(np.sqrt((offsets * np.linalg.solve(covariance, offsets)).sum(axis=0)), 2, rtol=0.05)
