import numpy as np
import pytest
from scipy import ndimage

from napari_mmseg import SpotCheck, segment
from napari_mmseg.volumes import blocks


@pytest.fixture(scope="module")
def field():
    return ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(90, 110)), 5)


@pytest.fixture(scope="module")
def image(field):
    return 100.0 * (field > 0) + np.random.default_rng(1).normal(0, 5, field.shape)


@pytest.fixture(scope="module")
def result(image):
    return segment(image, n_classes=2)


def answers_of(check, truth):
    return truth[tuple(check.points.T)]


@pytest.mark.parametrize("mistake", ["none", "a shifted border", "a missed class"])
def test_the_intervals_hold_the_truth_and_the_estimates_have_no_bias(result, field, mistake):
    truth = 1 + (field > (0.015 if mistake == "a shifted border" else 0))
    truth[:20] = 3 if mistake == "a missed class" else truth[:20]
    share, accuracy, rows = np.mean(truth == 2), np.mean(truth == result.labels), []
    for seed in range(100):
        check = SpotCheck(result, 100, seed)
        table, found = check.table(answers_of(check, truth)), check.accuracy(answers_of(check, truth))
        holds = table["low"][1] <= share <= table["high"][1], found.low <= accuracy <= found.high
        rows.append((*holds, table["share"][1], found.value))
    share_held, accuracy_held, *means = np.mean(rows, axis=0)
    assert min(share_held, accuracy_held) >= 0.9
    assert means == pytest.approx([share, accuracy], abs=0.01)


def test_right_labels_give_a_narrower_interval_than_a_plain_count(result):
    check = SpotCheck(result)
    table = check.table(answers_of(check, result.labels))
    assert table["share"] == pytest.approx(table["labelled share"])
    assert table["labelled share"] == pytest.approx(np.bincount(result.labels.ravel())[1:] / result.labels.size)
    assert 0 < table["high"][0] - table["low"][0] < 0.4 * 3.92 * np.sqrt(0.25 / 100)


def test_fewer_answers_give_a_wider_interval(result):
    check = SpotCheck(result)
    answers = answers_of(check, result.labels)
    skipped = np.where(np.arange(100) < 20, answers, 0)
    assert check.table(answers[:20]) == check.table(skipped)
    assert check.accuracy(skipped).low < check.accuracy(answers).low


def test_points_are_distinct_and_inside_the_mask_in_blocks_too(image, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_PIXELS", 2**8)
    mask = np.zeros(image.shape, bool)
    mask[30:40, 20:80:4] = True
    check = SpotCheck(segment(image, mask=mask, n_classes=2, tiled=True), 1000)
    assert sorted(check.points.tolist()) == np.argwhere(mask).tolist()


@pytest.mark.parametrize("answers", [[], [0, 0], [1.5], [-1], [1] * 101, [[1]], [300]])
def test_answers_that_are_no_labels_are_refused(result, answers):
    with pytest.raises(ValueError, match="answer"):
        SpotCheck(result).table(answers)
