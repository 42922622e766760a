"""Images that anyone would get right, each with one everyday flaw or trait."""

import dask.array as da
import imageio.v3 as imageio
import numpy as np
import pytest
from drawn import ari, dice, disc, noise, noisy, regions
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.filters import threshold_otsu

from napari_mmseg import load_model, segment
from napari_mmseg.analysis.classes import class_table

PLANE, VOLUME = (192, 192), (56, 56, 56)
shapes = pytest.mark.parametrize("shape", [PLANE, VOLUME], ids=["2-D", "3-D"])


def check(image, truth, least=0.95, **options):
    result = segment(image, **options)
    assert result.n_classes == len(np.unique(truth))
    assert ari(result.labels, truth) > least
    return result


def cell_radii(shape, pitch):
    return np.linalg.norm(np.indices(shape) % pitch - pitch // 2, axis=0)


def nuclei(shape):
    """Blurred balls of 30 to 45 on a ground of 10."""
    truth = cell_radii(shape, 28) < 7
    levels = np.random.default_rng(0).uniform(20, 35, 64)[ndimage.label(truth)[0] % 64]
    return 10 + ndimage.gaussian_filter(levels * truth, 0.7) + 1.5 * noise(shape), truth


def nested(shape, count, size):
    field = ndimage.gaussian_filter(noise(shape, 5), size)
    return np.digitize(field, np.quantile(field, np.arange(1, count) / count))


def soft_speck(image):
    squares = sum((axis - 28) ** 2 for axis in np.indices(image.shape))
    return image + 4000 * np.exp(-squares / 12), squares < 110


def hard_speck(image):
    return np.where(disc(image.shape, [28] * image.ndim, 3.5), 4095, image), disc(image.shape, [28] * image.ndim, 5)


def scale_bar(image):
    bar = np.zeros(image.shape, bool)
    bar[..., -5:-2, -40:-10] = True
    return np.where(bar, 255, image), bar


@shapes
@pytest.mark.parametrize("sign", [1, -1], ids=["bright", "dark"])
@pytest.mark.parametrize("flaw", [soft_speck, hard_speck, scale_bar])
def test_a_flaw_is_left_out(flaw, sign, shape):
    clean, truth = nuclei(shape)
    image, flawed = flaw(clean)
    result = segment(sign * image)
    assert result.n_classes == 2
    assert ari(result.labels[~flawed], truth[~flawed]) > 0.95
    assert result.excluded.flat[image.argmax()]
    assert np.array_equal(result.excluded, result.labels == 0)


def test_a_few_coloured_pixels_change_nothing():
    clean, truth = nuclei(PLANE)
    image = np.repeat(clean.round().astype(np.uint8)[..., None], 3, axis=2)
    image[28, 20:60] = 0, 255, 0
    result, others = segment(image, channel_axis=-1), image[..., 0] > 0
    assert result.n_classes <= 3
    assert ari(result.labels[others], truth[others]) > 0.95


def test_flaws_of_any_strength_are_all_left_out():
    clean, truth = nuclei(PLANE)
    speck, bar = disc(PLANE, (28, 28), 3.5), np.zeros(PLANE, bool)
    bar[-12:, 20:140] = True  # 4% of the image
    result = segment(np.where(bar, 255, np.where(speck, 1e5, clean)))
    assert result.n_classes == 2
    assert np.array_equal(result.excluded, bar | speck)
    assert ari(result.labels, np.where(bar | speck, 2, truth)) > 0.95


@pytest.mark.parametrize("flaw", [soft_speck, hard_speck])
@pytest.mark.parametrize("is_faint", [True, False], ids=["faint", "a continuum"])
def test_a_speck_hides_no_specimen_that_fills_the_field(is_faint, flaw):
    field = ndimage.gaussian_filter(noise(PLANE, 5), 4)
    clean = noisy(regions(2, PLANE, 30), 1.5) if is_faint else 10 * field / field.std() + noise(PLANE)
    image, flawed = flaw(clean)
    assert ari(segment(image).labels[~flawed], segment(clean).labels[~flawed]) > 0.9


@pytest.mark.parametrize(("paper", "ink"), [(255, 0), (0, 255)])
@pytest.mark.parametrize("side", [192, 512], ids=["whole", "sampled"])
def test_a_data_bar_hides_nothing(side, paper, ink):
    clean, truth = nuclei((side, side))
    letters = np.zeros((side // 5, side))
    letters[6:20, 10:150] = ndimage.uniform_filter(1.0 * (np.indices((14, 140)).sum(axis=0) % 7 < 2), 2)
    image = np.vstack([clean + 60, paper + (ink - paper) * letters]).round().astype(np.uint8)
    assert ari(segment(image).labels[:side], truth) > 0.95


def test_a_fibre_hides_nothing():
    clean, truth = nuclei((320, 320))
    offsets = np.abs(np.hypot(*np.indices(clean.shape)) - 200)
    labels = segment(clean + 1500 * np.exp(-(offsets**2) / 4)).labels
    assert ari(labels[offsets > 7], truth[offsets > 7]) > 0.95


@shapes
@pytest.mark.parametrize("ground", ["a halo", "mottle"])
def test_a_lone_cell_on_an_uneven_ground_is_the_specimen(ground, shape):
    truth = disc(shape, [30] * len(shape), 6)
    glow = ndimage.gaussian_filter(1.0 * truth if ground == "a halo" else noise(shape, 3), 8)
    glow = np.exp(glow / glow.std() / 2) if ground == "mottle" else 12 * glow / glow.max()
    result = segment(ndimage.gaussian_filter(80.0 * truth, 0.7) + glow + noise(shape))
    assert result.excluded is None
    assert dice(result.labels == result.n_classes, truth) > 0.85


@pytest.mark.parametrize(("height", "mottle"), [(700, 3), (140, 8)], ids=["saturated", "on a strong glow"])
def test_beads_are_neither_marks_nor_lost_in_the_glow(height, mottle):
    truth = (cell_radii((256, 256), 85) < 3.2).astype(int)
    field = ndimage.gaussian_filter(noise(truth.shape, 3), 10)
    ground = 20 + mottle * np.exp(field / field.std() / 2) + 2 * noise(truth.shape)
    result = segment(np.minimum(ground + ndimage.gaussian_filter(1.0 * height * truth, 0.7), 255))
    is_plain = ndimage.maximum_filter(truth, 7) == truth
    assert ari(result.labels[is_plain], truth[is_plain]) > 0.95
    assert result.excluded is None


def test_air_that_is_clipped_to_black_is_measured_and_not_left_out():
    """As around a rock in its holder. The noise comes right down to 0 there, so the black is no padding."""
    radii, phases = np.linalg.norm(np.indices((400, 400)) - 200, axis=0), regions(20, (400, 400), 10)
    truth = np.where(radii < 160, np.digitize(phases, [3, 4, 19]), 0)
    mottle = ndimage.gaussian_filter(noise(truth.shape, 2), 1.2)
    image = np.array([30.0, 80, 125, 240])[truth] * (radii < 178) - 0.8 * np.maximum(radii - 178, 0)
    image = np.maximum(image + 11 * mottle / mottle.std() * np.clip((200 - radii) / 15, 0, 1), 0)
    result = segment(image, n_classes=5)
    assert result.excluded is None
    assert dice(result.labels == 3, truth == 1) > 0.8


def test_the_colour_blocks_of_a_jpeg_are_no_class():
    truth = nested(PLANE, 2, 4)
    tint = np.linspace(0, 3, PLANE[1])[:, None] * np.array([1, 0, -1])
    image = (100 + 20 * truth + 7 * noise(PLANE))[..., None] * np.array([1, 0.97, 0.9]) + tint
    saved = imageio.imwrite("<bytes>", image.astype(np.uint8), extension=".jpg", quality=75)
    check(imageio.imread(saved), truth, 0.8, channel_axis=-1)


def test_a_lone_bright_object_is_the_specimen():
    truth = disc(PLANE, (90, 70), 6)
    assert check(noisy(truth, 30), truth).excluded is None


@shapes
@pytest.mark.parametrize("thickness", [3, 6])
@pytest.mark.parametrize("sigma", [0, 5])
def test_a_sharp_shell_is_no_rim(sigma, thickness, shape):
    radii = cell_radii(shape, 48)
    truth = (radii < 12).astype(int) + (radii < 12 + thickness)
    check(40 + 60 * truth + sigma * noise(shape), truth)


@shapes
@pytest.mark.parametrize("blur", [0.5, 0.7, 1, 1.5])
def test_the_edge_of_a_clear_object_is_no_shell(blur, shape):
    truth = cell_radii(shape, 32) < 11
    check(np.random.default_rng(0).poisson(ndimage.gaussian_filter(50.0 + 400 * truth, blur)), truth)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_layer_without_noise(axis):
    truth = np.array([0, 1, 2, 1])[np.digitize(np.indices(PLANE)[axis] % 46, [20, 23, 43])]
    check((40 + 60 * truth).astype(np.uint8), truth, 0.999)


@shapes
@pytest.mark.parametrize(("count", "size"), [(2, 1.4), (3, 4), (4, 8)])
def test_nested_phases(count, size, shape):
    truth = nested(shape, count, size)
    check(noisy(truth, 10), truth)


@shapes
def test_fine_phases_as_booleans(shape):
    truth = nested(shape, 2, 1.4) > 0
    check(truth, truth, 0.999)


def test_finer_phases_with_noise_are_not_taken_for_smooth_noise():
    truth = nested((256, 256), 2, 1)
    check(noisy(truth, 6), truth)


@shapes
@pytest.mark.parametrize(("blur", "sigma"), [(0, 1), (0, 0), (0.6, 1)], ids=["sharp", "no noise", "soft"])
def test_small_grains_in_eight_greys(blur, sigma, shape):
    seeds = np.random.default_rng(7).uniform(0, shape[0], (np.prod(shape) // 10 ** len(shape), len(shape)))
    truth = KDTree(seeds).query(np.moveaxis(np.indices(shape), 0, -1))[1] % 8
    image = ndimage.gaussian_filter(12.0 * truth, blur) + sigma * noise(shape)
    assert check(image, truth, 0.9 if blur else 0.95).excluded is None


@shapes
@pytest.mark.parametrize("count", [3, 4])
def test_a_soft_edge_has_no_line_of_the_middle_class(count, shape):
    truth = regions(count, shape, 24, seed=7)
    labels = check(ndimage.gaussian_filter(60.0 * truth, 1.5) + 3 * noise(shape), truth, 0.9).labels
    far_from_it = ndimage.distance_transform_edt(truth != 1) > 3
    assert np.mean(labels[far_from_it] == 2) < 0.005


def test_a_soft_edge_in_colour_has_no_line_either():
    truth, colours = regions(3, PLANE, 24, seed=7), np.array([[30, 20, 40.0], [110, 100, 90], [200, 190, 160]])
    image = ndimage.gaussian_filter(colours[truth], (1.5, 1.5, 0)) + 3 * noise((*PLANE, 3))
    labels = check(image, truth, channel_axis=-1).labels
    assert np.mean(labels[ndimage.distance_transform_edt(truth != 1) > 3] == 2) < 0.005


@pytest.mark.parametrize(("shape", "lines"), [(PLANE, (192, 1)), (PLANE, (1, 192)), (VOLUME, (56, 56, 1))])
def test_stripes_of_noise_are_one_class(shape, lines):
    assert segment((100 + 3 * noise(shape) + 1.5 * noise(lines, 2)).round().astype(np.uint16)).n_classes == 1


@shapes
def test_dim_objects_beside_bright_ones_keep_their_size(shape):
    truth = cell_radii(shape, 28) < 7
    objects, count = ndimage.label(truth)
    levels = np.append(0, np.random.default_rng(0).permutation(np.geomspace(35, 150, count)))
    found = segment(10 + ndimage.gaussian_filter(levels[objects], 1) + 1.5 * noise(shape), n_classes=2).labels == 2
    around = ndimage.maximum_filter(objects, 7)
    assert np.allclose(np.bincount(around[found])[1:], np.bincount(objects.ravel())[1:], rtol=0.25)


def test_dim_objects_are_not_lost_beside_much_brighter_ones():
    truth = cell_radii(PLANE, 28) < 7
    objects, count = ndimage.label(truth)
    levels = np.append(0, np.random.default_rng(0).permutation(np.geomspace(40, 200, count)))
    image = 10 + ndimage.gaussian_filter(levels[objects], 0.7) + 1.5 * noise(PLANE)
    assert dice(image > threshold_otsu(image), truth) < 0.85
    assert dice(segment(image, n_classes=2).labels == 2, truth) > 0.95


def test_a_small_phase_outlasts_the_halves_of_a_large_one():
    truth = np.digitize(regions(20, (256, 256), 10), [2, 3, 19])
    mottle = ndimage.gaussian_filter(noise(truth.shape, 2), 2)
    image = np.array([35, 80, 125, 240])[truth] + 11 * mottle / mottle.std() + 3 * noise(truth.shape)
    assert dice(segment(image).with_classes(4).labels == 2, truth == 1) > 0.8


def test_a_brain_is_not_taken_for_light():
    radii = np.linalg.norm(np.indices(VOLUME) - 27.5, axis=0)
    folds = 45 * ndimage.gaussian_filter(noise(VOLUME, 3), 1.5)
    truth = np.digitize(-radii - folds, [-25, -18])
    image = ndimage.gaussian_filter(np.array([40.0, 85, 110])[truth], 0.8) + 2 * noise(VOLUME)
    result = segment(image, mask=radii < 27, n_classes=3)
    assert result.shading is None
    assert np.mean(result.labels[(truth == 2) & (radii < 12)] == 3) > 0.99


LIGHTS = {"bleaching": np.geomspace(1, 0.5, 6), "flicker": np.array([1, 0.7, 1.3, 0.9, 1.2, 0.6])}


def filmed(scenes, gains):
    return np.array(
        [
            100 + gain * scene + 0.5 * noise(scene.shape, t)
            for t, (scene, gain) in enumerate(zip(scenes, gains, strict=True))
        ]
    )


@shapes
@pytest.mark.parametrize("light", LIGHTS)
@pytest.mark.parametrize("step", [0, 13], ids=["still", "moving"])
def test_changing_light_changes_no_label(step, light, shape):
    clean, truth = nuclei(shape)
    scenes, truths = ([np.roll(x, step * t, axis=0) for t in range(6)] for x in (clean, truth))
    labels = check(filmed(scenes, LIGHTS[light]), np.array(truths), time_axis=0).labels
    assert np.allclose([np.mean(frame == 2) for frame in labels], truth.mean(), rtol=0.05)


def test_a_class_that_grows_is_not_taken_for_light():
    truth = np.array([cell_radii(PLANE, 32) < radius for radius in (4, 6, 8, 10, 12, 14)])
    check(noisy(truth, 5), truth, time_axis=0)


@pytest.mark.parametrize("fitted_on", ["a frame", "the film"])
def test_a_model_follows_the_light(fitted_on, tmp_path):
    clean, truth = nuclei(PLANE)
    film, other = (filmed([clean] * 6, gains) for gains in LIGHTS.values())
    (segment(film[0]) if fitted_on == "a frame" else segment(film, time_axis=0)).model.save(tmp_path / "model.json")
    model = load_model(tmp_path / "model.json")
    for frame in *model.apply(other, time_axis=0).labels, model.apply(film[0]).labels:
        assert dice(frame == 2, truth) > 0.97


def test_tiles_and_tables_of_a_bleaching_film():
    film = filmed([nuclei(PLANE)[0]] * 6, LIGHTS["bleaching"])
    result = segment(film, time_axis=0)
    assert np.mean(np.asarray(segment(film, time_axis=0, tiled=True).labels) == result.labels) > 0.999
    assert class_table(result)["mean"][1] == pytest.approx(film[result.labels == 2].mean())


@pytest.mark.parametrize(("shape", "axes"), [((64, 64, 3), {}), ((64, 64, 4), {}), ((2, 64, 64, 3), {"time_axis": 0})])
def test_colours_are_not_taken_for_slices(shape, axes):
    image = noisy(np.indices(shape)[-2] > 30)
    with pytest.raises(ValueError, match="channel_axis=-1"):
        segment(image, **axes)
    volume = segment(image, spacing=(1, 1, 1), **axes)
    assert volume.labels.shape == shape
    with pytest.raises(ValueError, match="channel_axis=-1"):
        volume.model.apply(image, **axes)


@pytest.mark.parametrize("tiled", [False, True])
def test_the_mask_of_a_dask_array_counts(tiled):
    truth, hidden = regions(), disc((128, 128), (60, 60), 30)
    image = da.ma.masked_array(da.from_array(np.where(hidden, 99, noisy(truth)), 64), hidden)
    result = segment(image, tiled=tiled)
    assert result.n_classes == 3
    assert np.array_equal(np.asarray(result.labels) == 0, hidden)


@pytest.mark.parametrize("unit", [1e160, 1e300, 1e-200])
def test_the_unit_changes_nothing(unit):
    film = filmed([nuclei(PLANE)[0]] * 3, [1, 0.8, 0.6])
    result = segment(film * unit, time_axis=0)
    assert np.mean(result.labels == segment(film, time_axis=0).labels) > 0.9999
    assert np.mean(result.model.apply(film[0] * unit).labels == result.labels[0]) > 0.999
