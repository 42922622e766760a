"""The parts of the default's search, one at a time."""

import numpy as np
import pytest
from drawn import dice, disc, noise, noisy, regions
from scipy import ndimage

from napari_mmseg import segment
from napari_mmseg.core.image import check_image
from napari_mmseg.core.mixture import MOST_SWEEPS, Mixture
from napari_mmseg.core.sites.grid import Grid, Planes
from napari_mmseg.core.sites.noise import best_blur, noise_reach
from napari_mmseg.corrections.artefacts import find_hot_pixels, is_drawing
from napari_mmseg.corrections.flaws import find_flaws
from napari_mmseg.corrections.flicker import estimate_flicker
from napari_mmseg.corrections.local_means import LocalMeans
from napari_mmseg.methods.residual import ResidualCriterion, class_means
from napari_mmseg.methods.rims import rim_classes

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


def flaws(image):
    return find_flaws(GRID, planes(image).values, np.zeros(1))


def test_a_speck_is_sure_only_beside_other_edges():
    speck = disc(SHAPE, (40, 40), 4)
    assert not flaws(noisy(TRUTH))
    for rest, is_sure in (noisy(TRUTH), True), (noise(SHAPE) + np.arange(128) / 20, False):
        (flaw,) = flaws(rest - 300 * speck)
        assert dice(GRID.shaped(flaw.sites), speck) > 0.95
        assert flaw.is_sure == is_sure


def test_a_mark_is_told_from_saturation_of_the_same_value():
    bar = np.zeros(SHAPE, bool)
    bar[-20:] = True
    (flaw,) = flaws(np.where(bar, 50, np.minimum(200 * np.exp(-(RADII**2) / 100) + noise(SHAPE), 50)))
    assert np.array_equal(GRID.shaped(flaw.sites), bar)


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
    flicker = estimate_flicker(check_image(film + offsets[:, None, None], time_axis=0))
    assert np.allclose(flicker.gains[:, 0], gains, atol=0.01)
    assert np.allclose(flicker.offsets[:, 0], offsets, atol=1)
    assert estimate_flicker(check_image(film / gains[:, None, None], time_axis=0)) is None


def test_local_means_against_a_plain_reference():
    inner = regions(2, SHAPE, 12) == 1
    image = inner + np.linspace(-0.2, 0.2, 128)
    means, whitening = np.array([[0.0], [1.0]]), np.eye(1)
    local = LocalMeans(means, whitening, means, np.array([whitening] * 2))
    drift = image - GRID.shaped(local.removed(planes(image), check_image(image), 1).values)[0]
    windows = ([ndimage.gaussian_filter(x * own, 6.2) for x in (image - inner, 1.0)] for own in (~inner, inner))
    assert np.abs(drift - sum(residual / (share + 0.03) for residual, share in windows) / 2).max() < 0.02
    assert np.abs(drift).max() > 0.1


def test_sweeps_are_spent_while_labels_change():
    clear, faint = segment(noisy(TRUTH, 12)), segment(noise(SHAPE) * (1 + regions(2)))
    assert clear.model.smoothing.sweeps == 1
    assert 3 < faint.model.smoothing.sweeps <= MOST_SWEEPS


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
