"""What the default gets right, with nothing set."""

import numpy as np
import pytest
from drawn import ari, dice, disc, noise, noisy, regions
from scipy import ndimage

from napari_mmseg import scores, segment
from napari_mmseg.samples.phantoms import three_classes

TRUTH = regions()
IMAGE = noisy(TRUTH)


def check(image, truth, least=0.95, **options):
    result = segment(image, **options)
    assert result.n_classes == len(np.unique(truth))
    assert ari(result.labels, truth) > least
    return result


@pytest.mark.parametrize(("classes", "gap", "least"), [(2, 1, 0.85), (4, 2, 0.93), (8, 3, 0.95)])
def test_the_count_is_found(classes, gap, least):
    truth = regions(classes, (192, 192))
    assert check(noisy(truth, gap), truth, least).shading is None


@pytest.mark.parametrize(
    "image",
    [
        noise((128, 128)),
        noise((16, 16)),
        ndimage.gaussian_filter(noise((256, 256)), 0.8),
        np.random.default_rng(0).poisson(0.5, (128, 128)),
        np.arange(128) / 12 + noise((128, 128)),
    ],
    ids=["white", "small", "correlated", "photons", "on a ramp"],
)
def test_noise_is_one_class(image):
    assert segment(image).n_classes == 1


@pytest.mark.parametrize("level", [15, 5, -4, 22], ids=["bright", "between", "dark", "very bright"])
@pytest.mark.parametrize("side", [256, 640])
def test_a_class_of_a_thousandth_survives(level, side):
    truth = regions(2, (side, side))
    spot = disc(truth.shape, (70, 150), side * np.sqrt(0.001 / np.pi))
    image = np.where(spot, level, 10 * truth) + noise(truth.shape)
    for result in segment(image), segment(image, n_classes=3):
        assert result.n_classes == 3
        assert dice(result.labels == result.labels[70, 150], spot) > 0.85


def test_lines_of_one_pixel_survive():
    truth = TRUTH.copy()
    truth[::16] = truth[:, ::23] = 3
    check(noisy(truth, 5), truth, 0.97)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("sigma", [0.003, 0.1])
def test_blurred_edges_are_no_class(width, sigma):
    truth = regions(2, (192, 192), 30)
    check(ndimage.gaussian_filter(truth * 1.0, width) + sigma * noise(truth.shape), truth, 0.93)


def test_classes_that_differ_only_in_spread():
    truth = regions(2, (192, 192), 32)
    check(noise(truth.shape) * (1 + 2 * truth), truth, 0.8)


def test_noise_that_grows_with_the_signal():
    truth = regions(3, (256, 256), 24)
    check(np.array([1, 3, 9])[truth] * np.random.default_rng(0).gamma(4, 0.25, truth.shape), truth, 0.9)


def test_dim_objects_belong_with_the_bright_ones():
    rng, image = np.random.default_rng(0), np.zeros((200, 200))
    for centre in np.mgrid[20:200:32, 20:200:32].reshape(2, -1).T:
        image[disc(image.shape, centre, 7)] = rng.uniform(25, 100)
    result = segment(ndimage.gaussian_filter(image, 0.7) + 2 * noise(image.shape), n_classes=2)
    assert ndimage.label(result.labels == 2)[1] == 36


@pytest.mark.parametrize("size", [4, 14], ids=["fine", "coarse"])
@pytest.mark.parametrize("kind", ["vignette", "glow"])
def test_shading_is_taken_out_and_shown(kind, size):
    truth = regions(3, (192, 192), size)
    y, x = np.mgrid[-1:1:192j, -1:1:192j]
    light, levels = np.exp(-0.25 * ((x - 0.2) ** 2 + y**2)), np.array([100.0, 150, 220])[truth]
    image = (levels * light if kind == "vignette" else levels + 300 * light) + 8 * noise(truth.shape)
    result = check(image, truth)
    assert np.corrcoef(result.shading.ravel(), light.ravel())[0, 1] > 0.99
    assert np.array_equal(result.model.apply(image).labels, result.labels)
    assert np.mean(result.model.apply(image[:, ::-1]).labels == truth[:, ::-1] + 1) > 0.97
    assert segment(image, correct_shading=False).shading is None


def test_no_light_falls_on_padding():
    truth = regions(3, (160, 160), 10)
    image = np.pad((100 + 50 * truth) * np.linspace(0.6, 1.3, 160) + 6 * noise(truth.shape), 50)
    result = segment(image)
    assert ari(result.labels, np.pad(truth + 1, 50)) > 0.98
    assert np.array_equal(result.model.apply(image).labels, result.labels)


def test_hundreds_of_channels():
    spectra = np.random.default_rng(0).random((3, 300))
    truth = TRUTH[:64, :64]
    check(spectra[truth] + noise((*truth.shape, 300)), truth, channel_axis=-1)


def test_a_faint_channel_counts_beside_a_loud_one_of_noise():
    check(np.stack([1e-3 * IMAGE, 1e4 * noise(TRUTH.shape, 2)]), TRUTH, channel_axis=0)


@pytest.mark.parametrize("width", [1, 40])
def test_padding_is_left_out_and_uses_up_no_class(width):
    image = np.pad(IMAGE + 100, width)
    for result in segment(image), segment(image, n_classes=3):
        assert result.n_classes == 3
        assert np.array_equal(result.labels == 0, image == 0)
        assert ari(result.labels[width:-width, width:-width], TRUTH) > 0.95


@pytest.mark.parametrize("value", [60, 1e4, 1e12])
def test_hot_pixels_steal_no_class(value):
    image = IMAGE.copy()
    image[5::31, 7::29] = value
    check(image, TRUTH)


@pytest.mark.parametrize(
    "image",
    [np.minimum(IMAGE, 6), np.maximum(IMAGE, 0.5), np.round(IMAGE / 3).astype(np.int8), np.array([0, 10, 255])[TRUTH]],
    ids=["saturated", "clipped to black", "few levels", "no noise"],
)
def test_flat_values_collapse_no_variance(image):
    check(image, TRUTH)


@pytest.mark.parametrize("order", [0, 3])
def test_an_enlarged_image(order):
    check(ndimage.zoom(IMAGE, 2, order=order), ndimage.zoom(TRUTH, 2, order=0), 0.93)


def test_a_volume():
    truth = regions(3, (24, 64, 64), 12)
    check(noisy(truth, 2), truth, 0.9, spacing=(2, 1, 1))


@pytest.mark.parametrize("count", [4, 6, 20])
def test_a_given_count_that_is_too_high_leaves_no_class_empty(count):
    image, truth = three_classes()
    result = segment(image, n_classes=count)
    assert np.array_equal(np.unique(result.labels), np.arange(1, count + 1))
    assert scores.overlap(result.labels, truth).max(axis=1).sum() > 0.98 * truth.size


def test_smoothness_trades_speckle_for_detail():
    image = noisy(TRUTH, 2)
    borders = [np.count_nonzero(np.diff(segment(image, smoothness=value).labels)) for value in (0, 0.3, 1, 5)]
    assert borders == sorted(borders, reverse=True)
    assert borders[0] > 5 * borders[2]


def test_without_global_weights_every_class_stays():
    result = segment(IMAGE, max_classes=6, use_global_weights=False)
    np.testing.assert_allclose(result.global_weights, np.full(6, 1 / 6))


def test_without_local_weights_a_label_depends_on_the_value_alone():
    result = segment(np.round(IMAGE, 1), use_local_weights=False)
    assert len(np.unique(np.round(IMAGE, 1) + 1000 * result.labels.astype(float))) == len(np.unique(np.round(IMAGE, 1)))


def test_a_given_count_keeps_a_rare_class_beside_classes_that_differ_in_spread():
    truth = regions(2, (256, 256), 40)
    spot = disc(truth.shape, (70, 150), 4)
    result = segment(np.where(spot, 14, 0) + noise(truth.shape) * (1 + truth), n_classes=4)
    assert dice(result.labels == result.labels[70, 150], spot) > 0.85
