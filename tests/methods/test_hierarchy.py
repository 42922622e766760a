from itertools import pairwise

import numpy as np
import pytest
from drawn import ari, noisy, regions

from napari_mmseg import iterate, segment

TRUTH = regions(4)
IMAGE = noisy(TRUTH)


@pytest.fixture(scope="module")
def result():
    return segment(IMAGE)


@pytest.mark.parametrize("image", [IMAGE, np.tile(IMAGE, (3, 3))], ids=["all in the sample", "larger"])
def test_the_levels_are_the_states_that_were_watched(image):
    watched = {}
    for state in iterate(image):
        if np.isfinite(state.history.objective[-1]) or state.stop_reason:
            watched[state.n_classes] = state.copy()
    assert sorted(watched) == list(range(1, 13))
    for count, seen in watched.items():
        level = state.with_classes(count)
        assert level.model.classes == seen.model.classes
        assert np.array_equal(level.global_weights, seen.global_weights)
        assert np.array_equal(level.labels, seen.labels)


def test_without_pruning_the_lower_levels_join_the_closest_classes():
    result = segment(IMAGE, max_classes=6, use_global_weights=False)
    for fine, coarse in pairwise(result.with_classes(count).labels for count in range(6, 0, -1)):
        assert len(np.unique(fine.astype(int) * 256 + coarse)) == len(np.unique(fine))
    assert ari(result.with_classes(4).labels, TRUTH) > 0.9


def test_every_level_leads_back_to_the_result(result):
    for count in 1, 4, 9:
        back = result.with_classes(count).with_classes(4)
        assert np.array_equal(back.labels, result.labels)
        assert back.model.classes == result.model.classes


def test_the_criterion_is_lowest_at_the_count_found(result):
    assert len(result.hierarchy.criterion) == 12
    assert result.hierarchy.criterion.argmin() + 1 == result.hierarchy.found == 4


def test_a_level_has_maps_that_match_its_labels(result):
    for count in 2, 7:
        level = result.with_classes(count)
        assert np.mean(level.posterior.argmax(axis=0) + 1 == level.labels) > 0.999
        np.testing.assert_allclose(level.local_weights.sum(axis=0), 1, atol=1e-4)
        assert len(set(level.model.colours)) == count


def test_a_count_that_was_set_too_low_leads_up_to_the_true_classes():
    assert ari(segment(IMAGE, n_classes=2).with_classes(4).labels, TRUTH) > 0.9


@pytest.mark.parametrize("count", [0, 13, 2.5])
def test_a_level_that_does_not_exist(result, count):
    with pytest.raises(ValueError, match="from 1 to 12"):
        result.with_classes(count)
