import numpy as np
import pytest
from scipy import special, stats

from napari_mmseg.core.sparse_labels import SparseLabels
from napari_mmseg.learning import ensemble
from napari_mmseg.learning.ensemble import Ensemble, logistic_regression
from napari_mmseg.learning.training_pixels import TrainingPixels


def walked(forest, features, n_classes):
    """Yield the class that each tree gives to one pixel."""
    for tree in np.split(forest.splits, np.cumsum(forest.sizes)[:-1]):
        place = n_classes
        while place >= n_classes:
            feature, threshold, below, above = tree[place - n_classes]
            place = above if features[feature] > threshold else below
        yield place


@pytest.mark.parametrize(("n_classes", "n_painted", "share"), [(1, 0, 0.4), (2, 0, 0.4), (5, 0, 0.4), (3, 8000, 0.8)])
def test_the_kernels_give_the_average_of_the_three_learners(n_classes, n_painted, share):
    rng = np.random.default_rng(0)
    features = rng.integers(256, size=(13, 1111), dtype=np.uint8)
    classes = features[0].astype(int) * n_classes // 256
    rows = features[:, :300], classes[:300], np.full(300, 1 / 300)
    fitted = Ensemble.fit(*rows, n_classes, *np.full((2, 13), 9.0), 0, n_painted)
    votes = np.array(
        [np.bincount(list(walked(fitted.forest, pixel, n_classes)), None, n_classes) for pixel in features.T]
    )
    linear = special.softmax(features.T @ fitted.coefficients.T + fitted.intercepts, axis=1)
    logs = stats.t.logpdf(features.T[:, None], ensemble._DEGREES_OF_FREEDOM, fitted.centres, np.sqrt(fitted.variances))
    bayes = special.softmax(ensemble._EFFECTIVE_FEATURES * logs.mean(axis=2), axis=1)
    expected = share * votes / len(fitted.forest.sizes) + (1 - share) * (linear + bayes) / 2
    assert np.allclose(fitted.probabilities(features), expected.T, atol=1e-3)
    assert np.mean(votes.argmax(axis=1) == classes) > 0.9


def test_the_regression_ends_where_its_gradient_vanishes():
    rng = np.random.default_rng(0)
    members, weights = np.eye(3)[:, rng.integers(3, size=90)], rng.dirichlet(np.ones(90))
    values = rng.normal(size=(4, 3)) @ members + rng.normal(size=(4, 90))
    slopes, intercepts = logistic_regression(values, members, weights)
    errors = (members - special.softmax(slopes @ values + intercepts[:, None], axis=0)) * weights
    assert np.allclose(errors @ values.T, ensemble._MAX_PENALTY * slopes, atol=1e-3)
    assert np.allclose(errors.sum(axis=1), 0, atol=1e-3)


def test_a_stroke_is_a_connected_piece_of_one_class_in_one_frame():
    strokes = np.zeros((2, 6, 6), np.uint8)
    strokes[:, range(4), range(4)], strokes[0, 4, 4], strokes[0, 0, 5] = 1, 2, 1
    assert TrainingPixels.from_strokes(SparseLabels.of(strokes), (1, 2), 0).n_strokes == 4
    assert TrainingPixels.from_strokes(SparseLabels.of(strokes), (0, 1, 2), 0).n_strokes == 3


def test_a_small_stroke_keeps_its_say_beside_a_painted_field():
    strokes = np.zeros((400, 400), np.uint8)
    strokes[:390], strokes[395, :100] = 1, 2
    pixels = TrainingPixels.from_strokes(SparseLabels.of(strokes), (0, 1), 0)
    assert len(pixels.flat_indices) < 5000
    assert np.bincount(pixels.classes, pixels.weights) == pytest.approx([np.sqrt(390 * 400), 10], rel=0.1)
