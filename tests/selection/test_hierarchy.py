from itertools import pairwise

import numpy as np
import pytest
from drawn import ari, noisy, regions

from napari_mmseg import segment

TRUTH = regions(4)
IMAGE = noisy(TRUTH)


@pytest.fixture(scope="module")
def result():
    return segment(IMAGE)


def test_the_levels_are_nested_and_full(result):
    levels = [result.with_classes(count).labels for count in range(1, 13)]
    for count, (coarse, fine) in enumerate(pairwise(levels), 2):
        assert np.array_equal(np.unique(fine), np.arange(1, count + 1))
        assert len(np.unique(fine.astype(int) * 256 + coarse)) == count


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
