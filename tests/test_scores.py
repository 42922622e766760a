import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from napari_mmseg import scores

label_images = arrays(np.int64, (4, 5), elements=st.sampled_from([-3, 0, 1, 2, 7, 100_000]))
quick = settings(max_examples=40, derandomize=True, deadline=None)


@quick
@given(label_images, label_images)
def test_scores_equal_their_definitions(found, truth):
    table = scores.overlap(found, truth)
    in_found, in_truth = (labels.ravel()[:, None] == labels.ravel() for labels in (found, truth))
    pairs = np.triu_indices(found.size, 1)
    both, of_found, of_truth = (in_found & in_truth).sum(1), in_found.sum(1), in_truth.sum(1)
    best_overlap = [
        max(((found == f) & (truth == t)).sum() / ((found == f) | (truth == t)).sum() for f in np.unique(found))
        for t in truth.ravel()
    ]

    assert scores.rand_index(table) == pytest.approx((in_found == in_truth)[pairs].mean())
    assert scores.variation_of_information(table) == pytest.approx(np.log2(of_found * of_truth / both**2).mean())
    assert scores.global_consistency_error(table) == pytest.approx(
        min((1 - both / of_found).mean(), (1 - both / of_truth).mean())
    )
    assert scores.covering(table) == pytest.approx(np.mean(best_overlap))


@pytest.mark.parametrize(
    ("found", "truth", "expected"),
    [
        ([0, 0, 1, 2], [0, 0, 1, 1], 4 / 7),
        ([0, 1, 0, 1], [0, 0, 1, 1], -0.5),
        ([0, 1, 2], [5, 6, 7], 1),
        ([3, 3], [1, 1], 1),
        ([3], [1], 1),
    ],
)
def test_adjusted_rand_index(found, truth, expected):
    assert scores.adjusted_rand_index(scores.overlap(np.array(found), np.array(truth))) == pytest.approx(expected)


def split_at(column):
    return np.tile(1 + (np.arange(20) >= column), (6, 1))


def test_boundary_displacement():
    assert scores.boundary_displacement_error(split_at(8), split_at(12)) == 3.5
    assert np.isnan(scores.boundary_displacement_error(split_at(0), split_at(12)))


def test_dice_pairs_classes_one_to_one():
    matches = scores.matched_dice(np.array([9, 9, 9, 4, 4, 4]), np.array([1, 1, 2, 3, 3, 3]))
    assert matches == [scores.Match(1, 9, 0.8), scores.Match(2, None, 0.0), scores.Match(3, 4, 1.0)]


def test_unlabelled_pixels_are_not_scored():
    partly = split_at(8)
    partly[:, 15:] = 0
    assert scores.region_scores(split_at(8), [partly]) == {"PRI": 1, "VI": 0, "GCE": 0, "BDE": 0, "covering": 1}


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="shape"):
        scores.overlap(np.ones((2, 3)), np.ones((3, 2)))
    with pytest.raises(ValueError, match="no labelled pixel"):
        scores.region_scores(split_at(8), [np.zeros((6, 20), int)])
    with pytest.raises(ValueError, match="too many"):
        scores.overlap(np.arange(20_000), np.arange(20_000))
