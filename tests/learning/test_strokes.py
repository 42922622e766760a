import json

import numpy as np
import pytest
from drawn import ari, dice, disc, noise, noisy, regions
from scipy import ndimage

from napari_mmseg import iterate, load_model, segment, steering
from napari_mmseg.features.filters import Filters


def woven(truth, seed=1):
    """Class 1 has the mean and the spread of class 0, and a coarser grain."""
    fine, coarse = noise(truth.shape, seed), ndimage.gaussian_filter(noise(truth.shape, seed + 1), 1.2)
    return np.where(truth, coarse / coarse.std(), fine)


def scribbles(truth, seed=0, count=2):
    """Paint short thick strokes well within each class, in the last two axes."""
    strokes, rng = np.zeros(truth.shape, np.uint8), np.random.default_rng(seed)
    for index in np.unique(truth):
        inner = ndimage.minimum_filter(truth == index, 9, axes=(-2, -1))
        for *plane, row, column in rng.choice(np.argwhere(inner), count):
            box = (*plane, slice(max(row - 1, 0), row + 2), slice(max(column - 20, 0), column + 20))
            strokes[box][truth[box] == index] = index + 1
    return strokes


def taught(state, strokes, **options):
    *_, last = steering.refine(state, strokes, **options)
    return last


def named(labels, result, strokes):
    """Convert labels to the stroke values that `result` gave them to, counted from 0."""
    names = np.zeros(256, int)
    names[result.labels[strokes > 0]] = strokes[strokes > 0] - 1
    return names[labels]


TRUTH = regions(2, (160, 160), 40)
IMAGE, STROKES = woven(TRUTH), scribbles(TRUTH, count=4)


@pytest.fixture(scope="module")
def result():
    return segment(IMAGE, strokes=STROKES, n_classes=2)


def test_strokes_teach_what_values_cannot_tell(result):
    assert ari(result.labels, TRUTH) > 0.75
    assert ari(segment(IMAGE, n_classes=2).labels, TRUTH) < 0.1


def test_only_filters_tell_a_grain_that_has_a_direction():
    even, combed = (ndimage.gaussian_filter(noise(TRUTH.shape, 3), sigmas) for sigmas in [(1.1, 1.1), (0.4, 5.0)])
    image = np.where(TRUTH, combed / combed.std(), even / even.std())
    assert ari(segment(image, strokes=STROKES, n_classes=2, features="filters").labels, TRUTH) > 0.75
    assert ari(segment(image, strokes=STROKES, n_classes=2, features="values").labels, TRUTH) < 0.5


def test_auto_takes_filters_only_once_the_strokes_call_for_them(result):
    assert result.model.features.bank.name == "filters"
    assert segment(noisy(TRUTH, 6), strokes=STROKES).model.features.bank.name == "intensities"


def test_the_maps_are_those_that_gave_the_labels(result):
    assert np.array_equal(result.posterior.argmax(axis=0) + 1, result.labels)
    assert np.allclose(result.posterior.sum(axis=0), 1, atol=1e-4)
    assert np.allclose(result.local_weights.sum(axis=0), 1, atol=1e-4)
    assert result.global_weights.sum() == pytest.approx(1)
    assert 0 <= result.edge_strength.min() < result.edge_strength.max() <= 1


def test_only_the_last_state_says_that_it_is_the_last():
    reasons = [state.stop_reason for state in iterate(IMAGE, strokes=STROKES)]
    assert reasons[-1] == "finished"
    assert not any(reasons[:-1])


def test_a_further_stroke_computes_no_features_and_erasing_it_undoes_it(monkeypatch):
    start = segment(IMAGE, n_classes=2)
    first = taught(start, STROKES)
    monkeypatch.setattr(Filters, "features", None)
    second = taught(first, np.maximum(STROKES, scribbles(TRUTH, 1)))
    assert not np.array_equal(second.labels, first.labels)
    assert np.array_equal(taught(second, STROKES).labels, first.labels)
    assert np.mean(taught(second, 0 * STROKES).labels == start.labels) > 0.99


def test_the_region_that_comes_first_is_as_it_will_be():
    start, region = segment(IMAGE, n_classes=2), np.s_[30:90, 100:]
    states = steering.refine(start, STROKES, first=region)
    early, (*_, last) = next(states).labels, states
    assert np.mean(early[region] == last.labels[region]) > 0.998
    assert np.mean(early[region] == start.labels[region]) < 0.9
    assert np.array_equal(early[90:], start.labels[90:])


def test_one_class_painted_alone_is_told_from_the_rest():
    blobs = disc((160, 160), (40, 40), 24) | disc((160, 160), (115, 110), 24)
    strokes = np.zeros(blobs.shape, np.uint8)
    strokes[38:43, 22:58] = strokes[22:58, 38:43] = 5
    for image in noisy(blobs, 4), noise(blobs.shape) * (1 + 3 * blobs):
        result = segment(image, strokes=strokes)
        assert dice(result.labels == result.labels[40, 40], blobs) > 0.9


def test_a_stroke_on_a_missed_nucleus_does_not_swell_the_others():
    shape, centres = (160, 160), [(25, 25), (30, 90), (80, 50), (85, 130), (130, 25)]
    bright, dim = np.any([disc(shape, centre, 11) for centre in centres], axis=0), disc(shape, (130, 95), 11)
    start = segment(ndimage.gaussian_filter(100.0 * bright + 21.5 * dim, 2) + 2 * noise(shape), n_classes=2)
    assert (start.labels[dim] == 1).all()
    found = taught(start, 2 * disc(shape, (130, 95), 4)).labels == 2
    near = ndimage.binary_dilation(dim, iterations=8)
    assert dice(found & near, dim) > 0.75
    assert np.count_nonzero(found & ~near) == pytest.approx(np.count_nonzero(start.labels == 2), rel=0.03)


def test_one_stray_stroke_is_only_pinned_and_a_second_shows_that_it_was_meant():
    centres = [(25, 25), (30, 90), (80, 50), (130, 25)]
    grey, white = np.any([disc((160, 160), centre, 16) for centre in centres], axis=0), disc((160, 160), (120, 115), 24)
    start = segment(30 * grey + 60 * white + noise(grey.shape), n_classes=3)
    one, two, three = (disc(grey.shape, centre, 6) for centre in centres[:3])
    unpainted = disc(grey.shape, centres[3], 12)
    assert (taught(start, one).labels[unpainted] == 2).all()
    meant = taught(start, one | two).labels
    assert (meant[unpainted] == 1).all()
    assert dice(meant == 3, white) > 0.95
    assert np.mean(taught(start, (one | two) + 2 * three).labels[grey] == 2) > 0.2


def test_a_shade_that_is_painted_as_two_classes_is_not_claimed_for_one():
    bright, first, second = (disc((160, 160), centre, 24) for centre in [(40, 40), (120, 40), (80, 120)])
    start = segment(100 * bright + 8 * (first | second) + noise(bright.shape), n_classes=2)
    claim, denial = 2 * disc(bright.shape, (120, 40), 5), disc(bright.shape, (80, 120), 5)
    assert taught(start, claim).model.features.threshold_splits
    assert not taught(start, claim + denial).model.features.threshold_splits


def test_much_paint_teaches_a_class_with_two_looks_on_either_side_of_the_other():
    """The classes are not linearly separable, and one density fits the first badly, so only the trees can win."""
    shades = regions(5, (200, 200), 30)
    truth, strokes = shades % 2, np.zeros(shades.shape, int)
    strokes[::4] = truth[::4] + 1
    image = 2 * shades + noise(shades.shape)
    result = segment(image, strokes=strokes, n_classes=2, features="values")
    assert result.model.features.ensemble.forest_share > 0.75
    assert ari(result.model.apply(2 * shades.T + noise(shades.shape, 5)).labels, truth.T) > 0.8


def test_a_model_that_was_saved_without_pooling_opens_without_it(result, tmp_path):
    result.model.save(path := tmp_path / "model.json")
    stored = json.loads(path.read_text())
    del stored["features"]["doublings"], stored["features"]["classifier"]["forest_share"]
    path.write_text(json.dumps(stored))
    features = load_model(path).features
    assert (features.pooling_octaves, features.ensemble.forest_share) == (0, 0.4)


def test_strokes_on_several_frames_train_one_model():
    truth = np.array([TRUTH, TRUTH.T, TRUTH[::-1]])
    strokes = np.array([STROKES * (STROKES == 1), STROKES.T * (STROKES.T == 2), 0 * STROKES])
    result = segment(woven(truth), time_axis=0, strokes=strokes, n_classes=2)
    assert ari(result.labels[2], truth[2]) > 0.7


def test_strokes_on_several_images_train_one_model():
    other_truth = regions(2, (120, 140), 40, seed=3)
    other, other_strokes = woven(other_truth, 5), scribbles(other_truth) == 2
    start = segment(IMAGE, n_classes=1)
    both = taught(start, STROKES == 1, others=[(start.model.apply(other), 2 * other_strokes)])
    assert np.mean(both.labels == TRUTH + 1) > 0.85
    back = taught(both.model.apply(other), 2 * other_strokes, others=[(both, STROKES == 1)])
    assert np.mean(back.labels == other_truth + 1) > 0.85
    assert back.model.features.base_model is both.model.features.base_model


def test_what_lies_outside_the_mask_has_no_effect():
    mask = disc(TRUTH.shape, (80, 80), 75)
    one, two = (segment(np.where(mask, IMAGE, junk), mask=mask, strokes=STROKES) for junk in (1e9, np.nan))
    assert np.array_equal(one.labels, two.labels)
    assert np.array_equal(one.labels > 0, mask)


def test_a_class_that_shows_in_one_of_many_channels_is_learnt():
    image = 20 * regions(2, TRUTH.shape, 6, seed=9)[..., None] + noise((*TRUTH.shape, 20))
    image[..., 13] += 2 * TRUTH
    assert ari(segment(image, channel_axis=-1, strokes=STROKES, n_classes=2).labels, TRUTH) > 0.8


def test_units_offset_and_threads_do_not_matter(result):
    assert np.array_equal(segment(IMAGE, strokes=STROKES, n_classes=2, threads=1).labels, result.labels)
    assert ari(segment(1e-6 * IMAGE.astype(float) + 3, strokes=STROKES, n_classes=2).labels, result.labels) > 0.98


@pytest.mark.parametrize("features", ["auto", "values", "filters"])
@pytest.mark.parametrize("shape", [(1, 2), (2, 2), (1, 40), (3, 4, 5), (1, 9, 9)])
def test_tiny_and_flat_images_take_strokes(shape, features):
    strokes = np.zeros(shape, int)
    strokes.flat[[0, -1]] = 1, 2
    for image in np.zeros(shape), noise(shape):
        result = segment(image, strokes=strokes, features=features)
        assert result.labels.flat[0] != result.labels.flat[-1]
        assert np.isfinite(result.posterior).all()


def test_merged_classes_stay_merged_under_further_strokes():
    truth = regions(3)
    strokes = scribbles(truth)
    merged = steering.merge(segment(noisy(truth, 6), strokes=strokes), [1, 3])
    again = taught(merged, np.where(strokes > 0, merged.labels, 0))
    assert again.n_classes == 2
    assert np.mean(again.labels == merged.labels) > 0.99


def test_a_saved_model_labels_other_images_and_takes_further_strokes(result, tmp_path):
    result.model.save(tmp_path / "model.json")
    model, truth = load_model(tmp_path / "model.json"), regions(2, (150, 170), 40, seed=4)
    applied = model.apply(woven(truth, 7))
    assert np.array_equal(applied.labels, result.model.apply(woven(truth, 7)).labels)
    assert np.mean(named(applied.labels, result, STROKES) == truth) > 0.9
    assert np.mean(model.apply(IMAGE).labels == result.labels) > 0.999
    further = taught(applied, applied.labels * (scribbles(truth) > 0))
    further.model.save(tmp_path / "further.json")
    assert np.mean(load_model(tmp_path / "further.json").apply(woven(truth, 7)).labels == applied.labels) > 0.98


def test_a_model_of_shapes_is_not_refused_for_unfamiliar_colours():
    image = IMAGE[..., None] + np.array([50, 20, 20])
    result = segment(image, channel_axis=-1, strokes=STROKES, n_classes=2)
    assert ari(result.model.apply(image[..., ::-1], channel_axis=-1).labels, TRUTH) > 0.7


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: stored["classifier"]["forest"]["splits"][0].__setitem__(0, 10**6),
        lambda stored: stored["classifier"]["forest"]["splits"][0].__setitem__(2, 10**6),
        lambda stored: stored["classifier"]["forest"]["splits"][0].__setitem__(3, -1),
        lambda stored: stored["classifier"]["forest"]["sizes"].append(3),
        lambda stored: stored["classifier"]["variances"][0].__setitem__(0, 0),
        lambda stored: stored["bank"].update(n_axes=3),
        lambda stored: stored["bank"].update(name="values"),
        lambda stored: stored["votes"].pop(),
        lambda stored: stored.update(doublings=40),
        lambda stored: stored["start"].update(features=None),
        lambda stored: stored.update(stored["bank"]),
    ],
)
def test_a_damaged_taught_model_is_refused(result, tmp_path, damage):
    result.model.save(path := tmp_path / "model.json")
    damage((stored := json.loads(path.read_text()))["features"])
    path.write_text(json.dumps(stored))
    with pytest.raises(ValueError, match="is damaged"):
        load_model(path)


@pytest.mark.parametrize("crop", [np.s_[4:20, :96, :96], np.s_[10, :96, :96]], ids=["volume", "slice"])
def test_a_model_trained_on_a_crop_labels_a_volume_in_tiles_without_seams(crop, monkeypatch):
    truth = regions(2, (24, 96, 960), 24)
    volume, spacing = woven(truth), (2, 1, 1)
    strokes = scribbles(truth[crop], count=4)
    result = segment(volume[crop], strokes=strokes, n_classes=2, spacing=spacing[-strokes.ndim :])
    whole = result.model.apply(volume, spacing=spacing).labels
    monkeypatch.setenv("MMSEG_MEMORY", "400MiB")
    tiled = result.model.apply(volume, spacing=spacing).labels
    assert tiled.npartitions > 1
    assert np.mean(np.asarray(tiled) != whole) < 1e-5
    assert np.mean(named(whole, result, strokes) == truth) > 0.85


def test_the_next_stroke_goes_to_a_patch_that_is_like_neither_class():
    halves, odd = np.indices((128, 128))[1] >= 64, disc((128, 128), (90, 30), 10)
    image = np.where(odd, 2, 4 * halves) + noise(halves.shape)
    result = segment(image, strokes=scribbles(halves + 2 * odd) % 3, n_classes=2, features="filters")
    assert odd[steering.next_stroke(result)]
    assert steering.next_stroke(result, np.s_[:40, 90:]) is None


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda state: steering.refine(state, STROKES, features="best"), "features"),
        (lambda state: steering.refine(state, STROKES, first=np.s_[:5]), "2 slices"),
        (lambda state: steering.refine(state, STROKES, first=np.s_[500:, :]), "no pixel"),
        (lambda state: steering.refine(state, others=[(segment(noise((9, 9, 3)), channel_axis=2), None)]), "channels"),
        (lambda state: steering.split(state, 1), "paint a part"),
    ],
)
def test_what_cannot_be_done_is_refused(result, action, message):
    with pytest.raises(ValueError, match=message):
        action(result)
