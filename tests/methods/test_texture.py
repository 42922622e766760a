import numpy as np
import pytest
from scipy import ndimage
from skimage import data

from napari_mmseg import segment, steering
from napari_mmseg.core.colour import Exposure
from napari_mmseg.core.image import check_image
from napari_mmseg.core.sites.cells import Cells
from napari_mmseg.features.maps import feature_maps
from napari_mmseg.features.texture_bank import texture_features
from napari_mmseg.scores import adjusted_rand_index, overlap

Y, X = np.indices((256, 256))
TRUTH = np.where(np.hypot(Y - 128, X - 128) < 65, 2, X + 20 * np.sin(Y / 30) > 128)
NOISE = np.random.default_rng(0).normal(size=TRUTH.shape)


def mosaic(truth, *patterns):
    """All with the same mean and contrast."""
    image = np.empty(truth.shape)
    for value, pattern in enumerate(patterns):
        own = pattern[truth == value]
        image[truth == value] = (own - own.mean()) / own.std()
    return image


IMAGE = mosaic(TRUTH, data.gravel()[:256, :256], ndimage.gaussian_filter(NOISE, 0.7), np.sin(X + Y / 2) + NOISE / 4)


def agreement(labels, truth):
    return adjusted_rand_index(overlap(labels, truth))


@pytest.fixture(scope="module")
def result():
    return segment(IMAGE, "texture")


def test_the_finest_energies_are_means_of_differences():
    values = np.random.default_rng(0).integers(0, 4096, (9, 10)) / 4095
    bank = texture_features(Cells(check_image(values), 4), Exposure(np.zeros(1), np.ones(1)), threads=1)
    laplacian = ndimage.laplace(values, mode="mirror")
    expected = {
        "slopes along (0, 1)": abs(ndimage.correlate(values, [[-1, 0, 1]], mode="mirror")),
        "ridges along (1, 1)": abs(ndimage.correlate(values, np.diag([1, -2, 1]), mode="mirror")),
        "dark spots": laplacian.clip(0),
        "bright spots": (-laplacian).clip(0),
    }

    for name, energy in expected.items():
        means = [[energy[y : y + 4, x : x + 4].mean() for x in (0, 4, 8)] for y in (0, 4, 8)]
        assert np.allclose(np.exp(bank[f"{name} σ=0"]), np.add(means, 1e-3), atol=1e-5)


def test_it_finds_the_count_and_the_curved_borders(result):
    assert result.n_classes == 3
    assert agreement(result.labels, TRUTH) > 0.93


@pytest.mark.parametrize("pattern", [NOISE, data.grass(), data.gravel()], ids=["noise", "grass", "gravel"])
def test_one_texture_is_one_class(pattern):
    assert segment(pattern, "texture").n_classes == 1


def test_a_coarser_pattern_gets_a_wider_window():
    x = np.indices((512, 512))[1]
    dots = 1.0 * (np.random.default_rng(0).random(x.shape) < 0.0015)
    image = mosaic(x > 256, ndimage.gaussian_filter(dots, 4), ndimage.gaussian_filter(dots, (2, 8)))
    found, narrow = segment(image, "texture"), segment(image, "texture", texture_scale=4)

    assert agreement(found.labels, x > 256) > 0.9 > agreement(narrow.labels, x > 256)


def test_a_pattern_in_one_faint_channel_is_enough():
    image = np.stack([1000 * NOISE.T, IMAGE / 100, NOISE[::-1]])

    assert agreement(segment(image, "texture", channel_axis=0).labels, TRUTH) > 0.9


def test_fibres_of_two_directions_in_a_volume():
    noise = np.random.default_rng(0).normal(size=(48, 64, 64))
    truth = np.indices(noise.shape)[2] > 30
    image = mosaic(truth, ndimage.gaussian_filter(noise, (3, 1, 1)), ndimage.gaussian_filter(noise, (1, 3, 1)))

    assert agreement(segment(image, "texture").labels, truth) > 0.85


def test_the_edge_of_a_mask_is_no_texture():
    mask = np.hypot(Y - 128, X - 128) < 120
    labels = segment(np.where(mask, IMAGE, np.nan), "texture").labels

    assert labels.max() == 3
    assert agreement(labels[mask], TRUTH[mask]) > 0.9


def test_levels_keep_names(result):
    named = steering.rename(result, 1, "first")
    levels = [named.with_classes(count) for count in (3, 4, 9)]

    assert [(level.n_classes, "first" in level.model.names) for level in levels] == [(3, True), (4, True), (9, True)]
    assert np.array_equal(levels[-1].with_classes(3).labels, result.labels)


def test_its_model_gives_the_same_labels_and_a_split_changes_one_class(result):
    table = overlap(steering.split(result, 2).labels, result.labels)

    assert np.array_equal(result.model.apply(IMAGE).labels, result.labels)
    assert np.count_nonzero(table, axis=0).tolist() == [1, 2, 1]


def test_strokes_part_what_was_one_class():
    strokes = np.zeros(TRUTH.shape, np.uint8)
    strokes[20:230, 20], strokes[20:230, 235], strokes[128, 90:170] = 1, 2, 3
    *_, refined = steering.refine(segment(IMAGE, "texture", n_classes=1), strokes)

    for steered in (refined, segment(IMAGE, "texture", strokes=strokes)):
        assert agreement(steered.labels[strokes > 0], strokes[strokes > 0]) == 1
        assert agreement(steered.labels, TRUTH) > 0.85
    with pytest.raises(ValueError, match="paint 3 classes"):
        segment(IMAGE, "texture", strokes=strokes, n_classes=2)


def test_anisotropy_is_highest_on_the_stripes(result):
    anisotropy = ndimage.mean(feature_maps(result)["texture anisotropy"], TRUTH, [0, 1, 2])

    assert anisotropy[2] > 1.3 * max(anisotropy[:2])
