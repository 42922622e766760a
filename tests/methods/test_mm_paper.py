import numpy as np
import pytest
from drawn import ari, noisy, regions

from napari_mmseg import iterate, scores, segment
from napari_mmseg.samples.phantoms import mondrian, three_classes


def test_the_papers_experiment_and_its_ablations():
    image, truth = three_classes()
    changes = {}, {"use_local_weights": False}, {"use_global_weights": False}
    results = [segment(image, "mm-paper", max_classes=7, epsilon=5, **change) for change in changes]
    both, no_local, no_global = (scores.rand_index(scores.overlap(result.labels, truth)) for result in results)
    assert [result.n_classes for result in results] == [3, 3, 7]
    assert both >= 0.99
    assert both > no_local > no_global


def test_classes_fade_and_are_pruned():
    result = segment(three_classes()[0], "mm-paper")
    history = result.history
    assert result.stop_reason == "converged"
    assert (np.diff(history.n_classes) <= 0).all()
    assert len(history.prunings) == 4
    np.testing.assert_allclose(history.global_weights.sum(axis=1), 1)


def test_the_largest_class_outlives_any_epsilon():
    assert segment(three_classes()[0], "mm-paper", epsilon=0.01).n_classes == 1


def test_a_given_count_in_a_masked_volume_with_channels():
    truth = regions(3, (12, 40, 40), 10)
    image = np.stack([noisy(truth, 5), 1000 * noisy(truth[::-1], 0)], axis=-1)
    mask = np.ones(truth.shape, bool)
    mask[:, :5] = False
    result = segment(image, "mm-paper", channel_axis=-1, mask=mask, spacing=(2, 1, 1), n_classes=3)
    assert not result.labels[~mask].any()
    assert ari(result.labels[mask], truth[mask]) > 0.95


def test_a_copy_outlives_its_iteration():
    states = iterate(three_classes()[0], "mm-paper")
    first = next(states)
    kept, weights = first.copy(), first.local_weights
    for _ in range(3):
        next(states)
    assert np.array_equal(kept.local_weights, weights)


@pytest.mark.parametrize("count", [6, 10, 18])
def test_the_final_count_does_not_depend_on_the_first(count):
    assert segment(mondrian()[0], "mm-paper", max_classes=count, epsilon=10).n_classes == 5


@pytest.mark.parametrize("seed", range(4))
def test_no_surviving_weight_sinks_on_the_mondrian(seed):
    image, truth = mondrian(seed=seed)
    result = segment(image, "mm-paper")
    assert result.stop_reason == "converged"
    assert result.global_weights.min() >= 0.01
    assert scores.adjusted_rand_index(scores.overlap(result.labels, truth)) >= 0.965
