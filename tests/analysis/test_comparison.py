import numpy as np
import pytest

from napari_mmseg.analysis.comparison import compare


def test_classes_are_matched_whatever_their_numbers():
    labels, reference = np.array([[1, 1, 1, 2, 2, 0, 1]]), np.array([[9, 9, 4, 4, 4, 9, 0]])
    found = compare(labels, reference)
    assert found.difference.tolist() == [[0, 0, 1, 0, 0, 0, 0]]
    assert found.share_different == 0.2
    assert [(match.truth, match.found, match.dice) for match in found.matches] == [(4, 2, 0.8), (9, 1, 0.8)]
    assert found.rand_index == pytest.approx(6 / 10)
    assert found.adjusted_rand_index == pytest.approx((2 - 1.6) / (4 - 1.6))
    assert found.variation_of_information == pytest.approx(2 * 0.6 * (np.log2(3) - 2 / 3))


def test_zero_is_the_background_of_a_binary_reference_or_on_request():
    labels = np.array([[1, 1, 2, 2, 3, 3]])
    assert compare(labels, labels == 3).share_different == pytest.approx(1 / 3)
    assert len(compare(labels, labels - 1).matches) == 2
    assert len(compare(labels, labels - 1, zero_is_class=True).matches) == 3


def test_a_class_without_a_partner_differs_everywhere():
    found = compare(np.ones((1, 5), int), np.array([[1, 1, 1, 2, 2]]))
    assert found.difference.tolist() == [[0, 0, 0, 1, 1]]
    assert (found.matches[1].found, found.matches[1].dice) == (None, 0)


@pytest.mark.parametrize(("reference", "words"), [(np.ones((3, 2), int), "shape"), (np.zeros((2, 2), int), "empty")])
def test_a_useless_reference_is_refused(reference, words):
    with pytest.raises(ValueError, match=words):
        compare(np.ones((2, 2), int), reference)
