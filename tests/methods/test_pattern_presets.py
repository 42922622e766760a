"""What texture, photo, byy and mm-paper-superpixels have in common: any image gets labels or a clear refusal."""

import numpy as np
import pytest

from napari_mmseg import iterate, load_model, segment, steering
from napari_mmseg.features.maps import feature_maps
from napari_mmseg.scores import adjusted_rand_index, overlap

MIXTURES = ["texture", "byy", "mm-paper-superpixels"]
PRESETS = [*MIXTURES, "photo"]
COLOURS = np.array([[40, 30, 90], [200, 170, 60]])


def halves(*shape):
    """Two noisy colours, the brighter on the right, and the truth from 1."""
    truth = np.broadcast_to(np.arange(shape[-1]) >= shape[-1] // 2, shape).astype(int)
    noise = np.random.default_rng(0).normal(0, 6, (*shape, 3))
    return (COLOURS[truth] + noise).round().astype(np.uint8), truth + 1


def agreement(labels, truth):
    return adjusted_rand_index(overlap(labels[truth > 0], truth[truth > 0]))


def two_classes(image, preset, **arguments):
    return segment(image, preset, n_classes=2, max_iterations=30, **arguments)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_state_is_whole(preset):
    image, _ = halves(64, 80)
    states = [state.copy() for state in iterate(image, preset, -1, max_iterations=25)]

    assert [state.stop_reason is None for state in states] == [True] * (len(states) - 1) + [False]
    for count, state in enumerate(states, 1):
        assert state.iteration == count
        assert state.labels.min() >= 1 and state.labels.max() <= state.n_classes
        assert state.global_weights.sum() == pytest.approx(1)
        for shares in (state.posterior, state.local_weights):
            assert shares is None or np.allclose(shares.sum(axis=0), 1, atol=1e-3)
        assert state.edge_strength is None or 0 <= state.edge_strength.min() <= state.edge_strength.max() <= 1


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("n_channels", [1, 2, 3, 20])
def test_any_channels_with_a_mask_and_nan(preset, n_channels):
    image, truth = halves(64, 80)
    image = image[..., np.arange(n_channels) % 3].astype(np.float32)
    mask = np.hypot(*(np.indices(truth.shape) - [[[32]], [[40]]])) < 36
    image[~mask], image[20:26, 10:14, 0] = 1e30, np.nan
    truth = truth * mask * ~np.isnan(image[..., 0])

    result = two_classes(image, preset, channel_axis=-1, mask=mask)

    assert np.array_equal(result.labels > 0, truth > 0)
    assert (result.labels == truth)[truth > 0].mean() > 0.95
    for plane in (features := feature_maps(result)).values():
        assert plane.shape == truth.shape and np.isfinite(plane).all() and not plane[truth == 0].any()
    assert features


@pytest.mark.parametrize("preset", MIXTURES)
@pytest.mark.parametrize("axes", [{"spacing": (3, 1, 1)}, {"time_axis": 0}, {"time_axis": 1}])
def test_volumes_and_time_series(preset, axes):
    image, truth = halves(6, 24, 96)
    mask = np.ones(truth.shape, bool)
    mask[2] = False

    result = two_classes(image, preset, channel_axis=-1, mask=mask, **axes)

    assert (result.labels == truth * mask).mean() > 0.95
    assert all(plane.shape == truth.shape for plane in feature_maps(result).values())


@pytest.mark.parametrize("axes", [{}, {"time_axis": 0}])
def test_photo_names_the_presets_that_take_a_stack(axes):
    with pytest.raises(ValueError, match=r"one flat picture.*use default"):
        segment(halves(4, 16, 16)[0], "photo", -1, **axes)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (2, 2), (3, 40), (1, 9, 9)])
@pytest.mark.parametrize("n_classes", [None, 3])
def test_tiny_images_are_labelled(preset, shape, n_classes):
    result = segment(np.random.default_rng(0).random(shape), preset, n_classes=n_classes, max_iterations=20)

    assert result.labels.shape == shape
    assert result.labels.min() >= 1 and result.labels.max() <= result.n_classes
    assert all(plane.shape == shape for plane in feature_maps(result).values())


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("value", [0, 7.5, True])
def test_a_constant_image_is_one_class(preset, value):
    result = segment(np.full((70, 90), value), preset)

    assert result.n_classes == 1
    assert (result.labels == 1).all()


@pytest.mark.parametrize("preset", PRESETS)
def test_units_offset_and_threads_do_not_matter(preset):
    image, _ = halves(64, 80)
    plain = segment(image, preset, -1, max_iterations=30, threads=1).labels

    for same in (image * np.uint16(257), image.astype(np.float32) + 10_000):
        assert np.array_equal(segment(same, preset, -1, max_iterations=30, threads=2).labels, plain)


@pytest.mark.parametrize("preset", MIXTURES)
def test_a_saved_model_keeps_its_ids_where_a_class_is_absent(preset, tmp_path):
    image, truth = halves(64, 80)
    two_classes(image, preset, channel_axis=-1).model.save(tmp_path / "model.json")
    model = load_model(tmp_path / "model.json")

    assert (model.apply(image[:, ::-1], -1).labels == truth[:, ::-1]).mean() > 0.95
    assert (model.apply(image[:, 44:], -1).labels == 2).all()


@pytest.mark.parametrize("preset", ["texture", "byy"])
def test_a_model_of_pictures_refuses_a_volume(preset):
    model = two_classes(halves(32, 32)[0], preset, channel_axis=-1).model

    with pytest.raises(ValueError, match="pictures or volumes"):
        model.apply(halves(8, 16, 16)[0], -1)


@pytest.mark.parametrize("preset", PRESETS)
def test_refining_keeps_the_classes_and_their_names(preset):
    image, truth = halves(64, 80)
    named = steering.rename(two_classes(image, preset, channel_axis=-1), 2, "bright")

    *_, refined = steering.refine(named)

    assert refined.model.names == ("Class 1", "bright")
    assert agreement(refined.labels, truth) > 0.9


@pytest.mark.parametrize("preset", PRESETS)
def test_a_merge_survives_refining_and_can_be_split_again(preset):
    result = two_classes(halves(64, 80)[0], preset, channel_axis=-1).copy()
    merged = steering.merge(result, [1, 2])

    *_, refined = steering.refine(merged)

    assert (refined.labels == 1).all()
    assert np.array_equal(steering.split(merged, 1).labels, result.labels)


@pytest.mark.parametrize("preset", ["photo", "byy", "mm-paper-superpixels"])
def test_strokes_are_refused_by_naming_a_preset_that_takes_them(preset):
    image, truth = halves(16, 16)

    with pytest.raises(ValueError, match=r"no strokes. Use default"):
        segment(image, preset, -1, strokes=truth)
