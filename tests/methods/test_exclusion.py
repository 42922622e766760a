"""Artefacts get the label 0 and change nothing else, and the user can take them back in."""

import numpy as np
import pytest
from drawn import ari, dice, disc, noise, regions
from scipy import ndimage

from napari_mmseg import load_model, segment, steering
from napari_mmseg.analysis.classes import class_table
from napari_mmseg.analysis.painting import with_labels

TRUTH = regions(2, (192, 192), 12)
CLEAN = 60 + 40 * TRUTH + 5 * noise(TRUTH.shape)
SPECK = disc(TRUTH.shape, (50, 120), 4)
SPECKED = np.where(SPECK, 3000, CLEAN)
RADII = np.linalg.norm(np.indices(TRUTH.shape) - 96, axis=0)


def rotated():
    outside = ndimage.rotate(np.ones(TRUTH.shape), 25, reshape=False, order=0) == 0
    return np.where(outside, 0, CLEAN), outside


def round_field():
    return np.where(RADII > 90, 255, CLEAN), RADII > 90


def fibre():
    line = np.abs(np.hypot(*np.indices(TRUTH.shape)) - 130) < 1.5
    return np.where(line, 400, CLEAN), line


@pytest.mark.parametrize("draw", [rotated, round_field, fibre, lambda: (SPECKED, SPECK)])
def test_an_artefact_is_left_out_as_if_it_had_been_masked(draw):
    image, artefact = draw()
    result = segment(image)
    assert np.array_equal(result.excluded, artefact)
    assert np.array_equal(result.labels, segment(image, mask=~artefact).labels)
    assert sum(class_table(result)["pixels"]) == np.count_nonzero(~artefact)


def test_a_scale_bar_is_left_out_where_the_noise_is_under_a_grey_level():
    image, bar = (3 + 20 * TRUTH + 0.35 * noise(TRUTH.shape)).round().astype(np.uint8), np.zeros(TRUTH.shape, bool)
    bar[-12:-8, -60:-10] = True
    assert np.array_equal(segment(np.where(bar, 255, image)).excluded, bar)


def test_a_coloured_mark_on_a_grey_image_is_left_out():
    image, mark = np.repeat(CLEAN.astype(np.uint8)[..., None], 3, axis=2), np.abs(RADII - 40) < 1.5
    image[mark] = 255, 255, 0
    result = segment(image, channel_axis=-1)
    assert np.array_equal(result.excluded, mark)
    assert ari(result.labels[~mark], TRUTH[~mark]) > 0.99


def test_a_rare_stain_in_one_channel_is_a_class():
    result = segment(np.stack([CLEAN, 10 + 500 * SPECK + noise(TRUTH.shape, 2)]), channel_axis=0)
    assert result.excluded is None
    assert dice(result.labels == result.labels[50, 120], SPECK) > 0.9


def test_a_few_cells_are_not_left_out_along_with_a_brighter_speck():
    cells = sum(disc(TRUTH.shape, centre, 9) for centre in ((30, 30), (120, 60), (150, 150), (90, 160), (170, 20))) > 0
    speck = disc(TRUTH.shape, (50, 120), 2)
    faint = 12.0 * disc(TRUTH.shape, (96, 96), 14) + 12.0 * disc(TRUTH.shape, (30, 80), 12)
    result = segment(np.where(speck, 4095, 10 + 100 * cells + faint + noise(TRUTH.shape)))
    assert np.array_equal(result.excluded, speck)


def test_the_setting_takes_a_speck_back_in_as_a_class():
    result = segment(SPECKED, exclude_artefacts=False)
    assert result.excluded is None
    assert dice(result.labels == result.n_classes, SPECK) > 0.9


def test_a_stroke_on_a_speck_takes_it_back_in():
    strokes = 3 * disc(TRUTH.shape, (50, 120), 2)
    *_, refined = steering.refine(segment(SPECKED), strokes)
    assert refined.labels.all()
    assert (refined.labels[strokes > 0] == 3).all()


def test_a_speck_that_is_painted_by_hand_is_measured():
    result = segment(SPECKED)
    painted = with_labels(result, np.where(SPECK, 3, result.labels).astype(np.uint8))
    assert class_table(painted)["mean"][2] == 3000
    assert not painted.excluded.any()


def test_a_model_leaves_out_the_artefacts_of_each_image_that_it_is_applied_to(tmp_path):
    segment(SPECKED).model.save(tmp_path / "model.json")
    model = load_model(tmp_path / "model.json")
    assert model.apply(CLEAN).labels.all()
    assert np.array_equal(model.apply(SPECKED.T).labels == 0, SPECK.T)


def test_tiles_leave_out_the_same_pixels():
    assert np.array_equal(np.asarray(segment(SPECKED, tiled=True).labels) == 0, SPECK)
