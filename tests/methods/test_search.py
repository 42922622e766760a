"""The parts of the default's search, one at a time."""

import numpy as np
import pytest
from drawn import dice, disc, noise, noisy, regions
from scipy import ndimage

from napari_mmseg import segment
from napari_mmseg.core.image import check_image
from napari_mmseg.core.mixture import MOST_SWEEPS, Mixture
from napari_mmseg.core.sites.grid import Grid, Planes
from napari_mmseg.core.sites.noise import best_blur, is_drawing, noise_reach
from napari_mmseg.corrections.flicker import Flicker
from napari_mmseg.corrections.hot_pixels import find_hot_pixels
from napari_mmseg.corrections.local_means import LocalMeans
from napari_mmseg.corrections.marks import find_ruled_marks
from napari_mmseg.corrections.scale import Scale
from napari_mmseg.corrections.specks import find_specks
from napari_mmseg.methods.default.rims import rim_classes
from napari_mmseg.methods.residual import ResidualCriterion, class_means

SHAPE = (128, 128)
GRID = Grid(np.ones(SHAPE, bool), (1.0, 1.0))
TRUTH = regions()
RADII = np.linalg.norm(np.indices(SHAPE) - 64, axis=0)


def planes(image):
    return Planes(GRID, GRID.flat(image[None]))


def judged(image, classes):
    """The arguments of the tests for rims."""
    seen, labels = planes(image), GRID.flat(classes[None] + 1, np.uint8)[0]
    return seen, best_blur(GRID, seen.values)[1], labels, class_means(seen.values, labels, classes.max() + 1)


def assessed(image, classes):
    seen, _, labels, means = judged(image, classes)
    return ResidualCriterion(seen, 1e-6 * np.eye(1), 5).assess(labels, Mixture.tied(means, np.eye(1)))


def test_the_criterion_prefers_the_true_classes_to_fewer_or_more():
    image = noisy(TRUTH)
    true, fewer = assessed(image, TRUTH), assessed(image, np.minimum(TRUTH, 1))
    more = assessed(image, TRUTH + (TRUTH == 2) * (RADII > 50))
    assert true.score > max(fewer.score, more.score)
    assert (true.is_white, fewer.is_white) == (True, False)
    assert {more.nearest, more.redundant} == {2, 3}


def test_cutting_a_ramp_finer_gains_less_than_it_costs():
    ramp = np.tile(np.linspace(0, 1, 128, endpoint=False), (128, 1))
    scores = [assessed(100 * ramp + noise(SHAPE), (ramp * count).astype(int)).score for count in (2, 4, 8)]
    assert scores == sorted(scores, reverse=True)


def test_a_rim_is_told_from_a_shell():
    shells = np.digitize(-RADII, [-33, -29])
    assert not rim_classes(*judged(noisy(shells, 20), shells)).any()
    blurred = ndimage.gaussian_filter(40.0 * (RADII < 31), 3) + noise(SHAPE)
    assert rim_classes(*judged(blurred, shells)).tolist() == [False, True, False]


def test_a_slope_is_told_from_terraces():
    steps = np.minimum(RADII // 12, 5).astype(int)
    assert segment(RADII + noise(SHAPE)).n_classes <= 2
    assert segment(noisy(steps, 12)).n_classes == 6


@pytest.mark.parametrize("zoom", [1, 2, 4])
def test_the_reach_of_noise_is_the_enlargement(zoom):
    enlarged = np.kron(noise((128 // zoom,) * 2), np.ones((zoom, zoom)))
    assert noise_reach(GRID, planes(enlarged).values[0]) == zoom


def test_noisier_images_are_blurred_more():
    faint, clear = (best_blur(GRID, planes(noisy(TRUTH, gap)).values)[0] for gap in (0.7, 8))
    assert faint > clear == 1


def test_a_speck_is_debris_only_beside_a_specimen():
    speck = disc(SHAPE, (40, 40), 4)
    assert not list(find_specks(check_image(noisy(TRUTH))))
    (found,) = find_specks(check_image(noisy(TRUTH) - 300 * speck))
    assert dice(found.mask, speck) > 0.95
    assert not list(find_specks(check_image(noise(SHAPE) - 300 * speck)))


def test_a_mark_is_told_from_saturation_of_the_same_value():
    bar = np.zeros(SHAPE, bool)
    bar[-20:] = True
    image = np.where(bar, 50, np.minimum(200 * np.exp(-(RADII**2) / 100) + noise(SHAPE), 50))
    (found,) = find_ruled_marks(check_image(image))
    assert np.array_equal(found.mask, bar)


@pytest.mark.parametrize("exponent", [0.3, 1, 1.5])
def test_the_scale_against_a_plain_reference(exponent):
    scale = Scale(exponent, black=np.array([10.0]), offset=np.array([5.0]), pivot=np.array([40.0]))
    values = np.linspace(0, 300, 301)[None]
    scaled = values.copy()
    scale.apply(scaled, None)
    powers = (values[0, 10:] - 5) ** exponent
    assert np.allclose(scaled[0, 10:], 40 + (powers - 35**exponent) / (exponent * 35 ** (exponent - 1)))
    assert np.allclose(np.diff(scaled[0, :11], 2), 0)
    assert np.allclose(scale.inverted(scaled), values)


def test_the_scale_compresses_the_end_at_which_classes_vary_most():
    levels = 10 + 100 * (regions(2) == 1) * np.exp(5 * ndimage.gaussian_filter(noise(SHAPE, 2), 4))
    image = levels + np.sqrt(levels) * noise(SHAPE)
    outcomes = [{step.name: step.outcome for step in segment(x).history.steps}[Scale.activity] for x in (image, -image)]
    bright, dark = (float(outcome.removeprefix("exponent ")) for outcome in outcomes)
    assert bright < 0.6 < 1 < dark


def test_a_hot_pixel_is_alone():
    image = noisy(TRUTH)
    image[7, 9] = 90
    assert np.argwhere(GRID.shaped(find_hot_pixels(GRID, planes(image).values))).tolist() == [[7, 9]]


def test_rounded_noise_is_no_drawing():
    assert is_drawing(GRID, planes(TRUTH).values)
    assert not is_drawing(GRID, planes(np.round(noisy(TRUTH) / 4)).values)


def test_flicker_is_measured():
    gains, offsets = np.array([1, 0.6, 1.4]), np.array([0, 30, -5])
    film = np.array([gain * (50 + 40 * TRUTH + noise(SHAPE, t)) for t, gain in enumerate(gains)])
    flicker = Flicker.of_overview(check_image(film + offsets[:, None, None], time_axis=0))
    assert np.allclose(flicker.gains[:, 0], gains, atol=0.01)
    assert np.allclose(flicker.offsets[:, 0], offsets, atol=1)
    assert Flicker.of_overview(check_image(film / gains[:, None, None], time_axis=0)) is None


def test_local_means_against_a_plain_reference():
    inner = regions(2, SHAPE, 12) == 1
    image = inner + np.linspace(-0.2, 0.2, 128)
    means, whitening = np.array([[0.0], [1.0]]), np.eye(1)
    local = LocalMeans(means, whitening, means, np.array([whitening] * 2))
    drift = image - GRID.shaped(local.removed(planes(image), planes(image).values, check_image(image), 1).values)[0]
    windows = ([ndimage.gaussian_filter(x * own, 6.2) for x in (image - inner, 1.0)] for own in (~inner, inner))
    assert np.abs(drift - sum(residual / (share + 0.03) for residual, share in windows) / 2).max() < 0.02
    assert np.abs(drift).max() > 0.1


def test_sweeps_are_spent_while_labels_change():
    clear, faint = segment(noisy(TRUTH, 12)), segment(noisy(TRUTH, 1.5))
    assert clear.model.smoothing.sweeps == 1
    assert 2 < faint.model.smoothing.sweeps <= MOST_SWEEPS


@pytest.mark.parametrize("shape", [(150, 170), (40, 70, 60)])
def test_a_part_with_its_halo_has_the_local_means_of_the_whole(shape):
    truth = regions(2, shape, 8)
    image = check_image(truth * (6 + 20 * ndimage.gaussian_filter(noise(shape, 2), 3)) + 0.2 * noise(shape))
    features = segment(image.channels[0], n_classes=2).model.features
    assert features.local_means is not None
    whole, part = (
        features.project(image, 1),
        features.project(image.read((*[slice(None)] * (len(shape) - 1), slice(7, None))), 1),
    )
    halo = features.halo(image.couplings, np.full(len(shape), 3))[-1]
    assert np.allclose(
        whole.grid.shaped(whole.values)[..., 7 + halo :], part.grid.shaped(part.values)[..., halo:], atol=0.01
    )
