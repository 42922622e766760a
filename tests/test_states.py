"""What every state promises, under both mixtures on pixels."""

import numpy as np
import pytest
from drawn import ari, noise, noisy, regions
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import ndimage

from napari_mmseg import iterate, segment

TRUTH = regions(3, (64, 80), 16)
IMAGE = noisy(TRUTH, 6)
presets = pytest.mark.parametrize("preset", ["default", "mm-paper"])


@presets
def test_the_maps_of_every_state_agree_with_each_other(preset):
    image = IMAGE.copy()
    image[:4, :9] = np.nan
    inside, counts = np.isfinite(image), []
    for state in iterate(image, preset):
        assert np.array_equal(state.labels > 0, inside)
        assert np.array_equal(state.posterior.argmax(axis=0)[inside] + 1, state.labels[inside])
        np.testing.assert_allclose(state.posterior.sum(axis=0), inside, atol=1e-4)
        np.testing.assert_allclose(state.local_weights.sum(axis=0), inside, atol=1e-4)
        assert 0 <= state.edge_strength.min() <= state.edge_strength.max() <= 1
        assert state.global_weights.sum() == pytest.approx(1)
        counts.append(state.n_classes)
    changes = zip(np.diff(counts), state.history.iterations[1:], strict=True)
    assert all(change <= 0 or iteration.events for change, iteration in changes)
    assert (counts[0], counts[-1]) == (state.settings.max_classes, 3)
    assert np.mean(state.labels[inside] == TRUTH[inside] + 1) > 0.99
    on_edge = np.diff(TRUTH, prepend=TRUTH[:, :1]) != 0
    flat = ndimage.maximum_filter(TRUTH, 5) == ndimage.minimum_filter(TRUTH, 5)
    assert state.edge_strength[on_edge].mean() > 3 * state.edge_strength[flat].mean()


@presets
def test_threads_do_not_change_the_result(preset):
    image = noisy(regions(3, (420, 400)), 2)
    one, many = (segment(image, preset, threads=threads, max_iterations=20) for threads in (1, 5))
    assert np.array_equal(one.posterior, many.posterior)


@presets
@pytest.mark.parametrize(("factor", "offset"), [(1000, 0), (1, 10_000), (1e-30, 0), (1e30, 0)])
def test_units_and_offset_do_not_matter(preset, factor, offset):
    image = np.round(IMAGE * 64) / 64  # values that float32 keeps exactly beside the offset
    changed = image * np.float32(factor) + np.float32(offset)
    assert np.array_equal(segment(changed, preset).labels, segment(image, preset).labels)


@pytest.mark.parametrize("dtype", ["u1", "i1", ">u2", "<i4", "u8", "f2", ">f4", "f8", "longdouble"])
def test_every_dtype_gives_the_same_labels(dtype):
    image = np.round(IMAGE * 4 + 30)
    assert np.array_equal(segment(image.astype(dtype)).labels, segment(image).labels)


@presets
@pytest.mark.parametrize("value", [0, 7.5, True, 1e300])
def test_a_constant_image_is_one_class(preset, value):
    result = segment(np.full((20, 30), value), preset)
    assert result.n_classes == 1
    assert (result.labels == 1).all()


@presets
def test_values_outside_the_mask_have_no_say(preset):
    mask = regions(2, IMAGE.shape, 30, seed=5) > 0
    other = np.where(mask, IMAGE, 1e6 * noise(IMAGE.shape, 9))
    assert np.array_equal(segment(other, preset, mask=mask).labels, segment(IMAGE, preset, mask=mask).labels)


def test_frames_share_their_classes_but_are_not_neighbours():
    truth = np.stack([TRUTH, np.minimum(TRUTH[::-1], 1), np.full_like(TRUTH, 2)])
    assert np.mean(segment(noisy(truth, 3), time_axis=0).labels == truth + 1) > 0.98


def test_coarse_spacing_frees_a_single_slice():
    truth = np.zeros((9, 48, 48), int)
    truth[[1, 4, 7]] = 1
    image = noisy(truth, 1.5)
    assert ari(segment(image, spacing=(20, 1, 1), n_classes=2).labels, truth) > 0.97
    assert ari(segment(image, spacing=(1, 20, 20), n_classes=2).labels, truth) < 0.5


@presets
@pytest.mark.parametrize("limit", [1, 5, 20])
def test_the_iteration_limit_holds(preset, limit):
    reasons = [state.stop_reason for state in iterate(IMAGE, preset, max_iterations=limit)]
    assert len(reasons) <= limit
    assert reasons[-1]
    assert not any(reasons[:-1])


@presets
@settings(max_examples=60)
@given(
    image=arrays.arrays(
        np.float32,
        arrays.array_shapes(min_dims=2, max_dims=3, max_side=18),
        elements=st.floats(-1e6, 1e6, width=32) | st.sampled_from([0.0, 1.0, np.nan]),
    ),
    n_classes=st.none() | st.integers(1, 4),
)
def test_any_small_image_gets_valid_labels(preset, image, n_classes):
    image.flat[0] = 1
    result = segment(image, preset, spacing=[1] * image.ndim, n_classes=n_classes, max_iterations=20)
    is_excluded = False if result.excluded is None else result.excluded
    assert np.array_equal((result.labels > 0) ^ is_excluded, np.isfinite(image))
    assert result.labels.max() <= result.n_classes <= (n_classes or 12)
    assert np.isfinite(result.posterior).all()


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((0, 4)), {}, "empty"),
        (np.zeros(9), {}, "2 or 3 spatial"),
        (np.zeros((3, 3, 3, 3)), {}, "more than 3 spatial"),
        (IMAGE + 1j, {}, "complex"),
        (np.full((4, 4), "a"), {}, "numbers"),
        (np.full((4, 4), np.nan), {}, "no usable pixel"),
        (IMAGE, {"mask": np.zeros(IMAGE.shape)}, "mask is empty"),
        (IMAGE, {"mask": np.ones((3, 3))}, "mask has shape"),
        (IMAGE, {"spacing": (1, 0)}, "spacing"),
        (IMAGE, {"channel_axis": 5}, "channel_axis"),
        (IMAGE, {"smoothness": -1}, "smoothness"),
        (IMAGE, {"n_clases": 3}, "no setting named n_clases"),
        (IMAGE, {"preset": "best"}, "preset"),
        (IMAGE, {"strokes": np.ones((2, 2), int)}, "strokes have shape"),
        (IMAGE, {"strokes": TRUTH + 1, "n_classes": 2}, "paint 3 classes"),
    ],
)
def test_bad_input_gets_one_clear_line(image, options, message):
    with pytest.raises(ValueError, match=message) as raised:
        segment(image, **options)
    assert "\n" not in str(raised.value)
