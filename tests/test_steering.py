import numpy as np
import pytest
from drawn import ari, disc, noise, noisy, regions
from scipy import ndimage

from napari_mmseg import segment, steering

TRUTH = regions(4)
IMAGE = noisy(TRUTH, 5)


@pytest.fixture(scope="module")
def result():
    return segment(IMAGE)


def refined(state, strokes=None):
    *_, last = steering.refine(state, strokes)
    return last


def dabs(truth, classes):
    strokes = np.zeros(truth.shape, int)
    for value, true_class in classes.items():
        strokes.flat[np.flatnonzero(truth == true_class)[200:240]] = value
    return strokes


def test_a_name_and_a_colour_stay_with_their_class(result):
    named = steering.recolour(steering.rename(result, 2, "=1+1"), 2, "#010203")
    for state in named, named.with_classes(7).with_classes(4), refined(named):
        assert (state.model.names[1], state.model.colours[1]) == ("=1+1", "#010203")
    assert result.model.names[1] == "Class 2"


def test_merging_and_splitting_undo_each_other(result):
    merged = steering.merge(result, [1, 4])
    assert ari(merged.labels, np.array([0, 1, 2, 3, 1])[result.labels]) == 1
    assert np.mean(merged.model.apply(IMAGE).labels == merged.labels) > 0.995
    assert ari(refined(merged).labels, merged.labels) > 0.99
    assert np.array_equal(steering.split(merged, merged.labels[TRUTH == 0][0]).labels, result.labels)


def test_splitting_finds_a_hidden_class_and_changes_no_other():
    truth = regions(3)
    two = segment(np.array([0, 3, 20])[truth] + noise(truth.shape), n_classes=2)
    three = steering.split(two, 1)
    assert np.array_equal(three.labels == 3, two.labels == 2)
    assert ari(three.labels, truth) > 0.95


def test_refining_keeps_the_count_of_the_slider(result):
    for count in 2, 6:
        state = refined(result.with_classes(count))
        assert state.n_classes == state.labels.max() == count
        assert state.hierarchy.found == 4
        assert state.iteration > result.iteration


def test_painted_pixels_are_pinned_and_unpainted_classes_are_still_found():
    strokes = dabs(TRUTH, {7: 0, 3: 2})
    strokes[tuple(np.argwhere(TRUTH == 3)[500])] = 7
    result = segment(IMAGE, strokes=strokes)
    assert set(result.labels[strokes == 7]) == {1}
    assert set(result.labels[strokes == 3]) == {3}
    assert ari(result.labels, TRUTH) > 0.98


def test_a_stroke_starts_a_class_that_was_missed():
    truth = regions(3)
    two = segment(np.array([0, 3, 20])[truth] + noise(truth.shape), n_classes=2)
    assert ari(refined(two, dabs(truth, {1: 0, 3: 1})).labels, truth) > 0.95


def test_a_correction_carries_over_to_pixels_like_it():
    bright, dim, other_dim = (disc((128, 128), centre, 12) for centre in [(30, 30), (90, 30), (60, 95)])
    bright |= disc((128, 128), (110, 100), 14)
    two = segment(40 * bright + 6 * (dim | other_dim) + noise(dim.shape), n_classes=2)
    assert (two.labels[other_dim] == 1).all()
    corrected = refined(two, 2 * disc(dim.shape, (90, 30), 3))
    assert corrected.n_classes == 2
    assert ari(corrected.labels, (bright | dim | other_dim).astype(int)) > 0.95


def test_a_stroke_that_slips_into_a_halo_grows_no_outline():
    objects = disc((128, 128), (30, 40), 8) | disc((128, 128), (90, 80), 8)
    two = segment(100 * objects + 60 * ndimage.gaussian_filter(objects * 1.0, 8) + noise(objects.shape), n_classes=2)
    strokes = np.zeros(objects.shape, int)
    strokes[29:32, 24:56] = 2
    assert np.array_equal(refined(two, strokes).labels[64:] == 2, objects[64:])


def test_a_stroke_on_plain_background_changes_only_its_own_pixels(result):
    strokes = dabs(TRUTH, {4: 0})
    state = refined(result, strokes)
    assert (state.labels[strokes > 0] == 4).all()
    assert np.mean(state.labels == result.labels) > 0.985


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda state: steering.merge(state, [2, 2]), "at least two"),
        (lambda state: steering.split(state, 5), "no class 5"),
        (lambda state: steering.recolour(state, 1, "red"), "#rrggbb"),
        (lambda _: steering.split(segment(np.ones((8, 8))), 1), "all alike"),
    ],
)
def test_what_cannot_be_done_is_refused(result, action, message):
    with pytest.raises(ValueError, match=message):
        action(result)
