"""With the real weights, which the first run downloads."""

import sys

import numpy as np
import pytest
from drawn import disc

from napari_mmseg import find_similar
from napari_mmseg.core.image import check_image
from napari_mmseg.features import pretrained
from napari_mmseg.outlining import sam
from napari_mmseg.similar.deep import outlined_again

pytest.importorskip("torch")


def discs(shape, centres, radius):
    truth = np.zeros(shape, int)
    for number, centre in enumerate(centres, 1):
        truth[disc(shape, centre, radius)] = number
    return truth


def noisy(values):
    return np.random.default_rng(0).normal(values, 0.03)


def assert_same_objects(found, truth):
    assert len(np.unique(found)) == len(np.unique(truth))
    for number in np.unique(truth[truth > 0]):
        own = truth == number
        match = (found == np.bincount(found[own]).argmax()) & (found > 0)
        assert (match & own).sum() > 0.75 * (match | own).sum()


def test_look_alikes_that_were_painted_as_background_are_left_out():
    truth = discs((100, 160), [(25 + 50 * row, 20 + 40 * column) for row, column in np.ndindex(2, 4)], 12)
    image = noisy(np.stack([(truth > 0) & (truth <= 5), truth > 5, 0.5 * (truth > 0)], axis=-1))
    background = np.zeros(truth.shape, bool)
    background[49:52, 10:150] = background[74:77, 130:150] = True
    found = find_similar(image, truth * (truth <= 3), background, channel_axis=-1, features="deep")
    assert_same_objects(found, truth * (truth <= 5))


def test_sam_parts_a_clump_and_outlines_an_object_wider_than_its_first_window():
    truth = discs((120, 180), [(30, 20), (30, 37), (45, 29), (90, 30)], 9)
    truth[disc(truth.shape, (60, 120), 42)] = 5
    image = check_image(noisy(np.array([0, 0.6, 1, 0.8, 0.9, 0.7])[truth]))
    clumps = np.array([0, 1, 1, 1, 2, 3])[truth]
    assert_same_objects(outlined_again(image, np.float32(truth > 0), clumps, 250), truth)


def test_objects_on_the_seams_of_tiles_are_found_once():
    truth = discs((32, 900), [(16, column) for column in range(10, 900, 22)], 6)
    nothing = np.zeros_like(truth)
    assert_same_objects(outlined_again(check_image(noisy(truth > 0)), np.float32(truth > 0), nothing, 110), truth)


def test_each_frame_gets_its_own_objects_and_none_outside_the_mask():
    frame = discs((48, 80), [(24, 20), (24, 60)], 10)
    truth, mask = np.stack([frame, 0 * frame, np.where(frame, frame + 2, 0)]), np.ones((3, 48, 80), bool)
    mask[2, :, 40:] = False
    image = check_image(noisy(truth > 0), time_axis=0, mask=mask)
    assert_same_objects(outlined_again(image, np.float32(truth > 0), np.zeros_like(truth), 300), truth * mask)


def test_an_image_without_the_class_is_not_embedded(monkeypatch):
    monkeypatch.setattr(sam, "Embedding", None)
    nothing = np.zeros((40, 40), int)
    assert not outlined_again(check_image(noisy(nothing)), np.float32(nothing), nothing, 100).any()


def test_a_volume_keeps_its_objects():
    objects = np.stack([discs((20, 20), [(9, 9)], 5)] * 4)
    assert np.array_equal(outlined_again(check_image(noisy(objects)), np.float32(objects), objects, 300), objects)


def test_without_the_extra_one_line_says_what_to_do(monkeypatch):
    monkeypatch.setattr(pretrained, "_load", pretrained._load.__wrapped__)
    monkeypatch.setitem(sys.modules, "torch", None)
    truth = discs((40, 40), [(20, 20)], 8)
    with pytest.raises(ValueError, match=r"^Outlining with SAM needs an extra: .*\.$"):
        find_similar(noisy(truth), truth, features="deep")
