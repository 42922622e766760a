import numpy as np
import pytest
from analysis.made_up import state_with
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from small_blocks import blocks_of

from napari_mmseg import partial_volume_maps, partial_volume_table, segment


def cracked(noise=4):
    """A bright solid with one wide pore and cracks of 1.4 pixels, drawn ten times finer and averaged."""
    y, x = np.indices((1200, 1200)) / 10
    pores = (np.hypot(y - 30, x - 30) < 18) | ((y > 55) & ((x + 0.3 * y) % 12 < 1.4))
    fraction = ndimage.gaussian_filter(pores.reshape(120, 10, 120, 10).mean(axis=(1, 3)), 0.6)
    return 200 - 150 * fraction + np.random.default_rng(0).normal(0, noise, fraction.shape), fraction


def test_thin_pores_come_nearer_the_truth_than_by_counting_labels():
    image, fraction = cracked()
    result = segment(image, n_classes=2)
    table, maps = partial_volume_table(result), partial_volume_maps(result)
    counted, unmixed = (abs(table[column][0] / fraction.mean() - 1) for column in ("share", "partial-volume share"))
    assert unmixed < min(0.02, counted / 3)
    assert table["pure value"] == pytest.approx([50, 200], abs=1)
    assert table["borders unmixed"] == [1, 1]
    assert np.abs(maps[0] - fraction).mean() < np.abs((result.labels == 1) - fraction).mean() / 3


def test_a_class_without_pure_pixels_is_counted_unless_its_value_is_given():
    image, fraction = (each[62:] for each in cracked())
    state = state_with(2 - (fraction > 0.4), image)
    table = partial_volume_table(state)
    assert (table["partial-volume share"], table["borders unmixed"]) == (table["share"], [0, 0])
    table = partial_volume_table(state, pure_values=[50, np.nan])
    assert table["partial-volume share"][0] == pytest.approx(fraction.mean(), rel=0.02)
    with pytest.raises(ValueError, match="2 rows"):
        partial_volume_table(state, pure_values=[50])


def test_classes_of_equal_brightness_keep_their_labels():
    labels = np.repeat([1, 2, 3], 20) * np.ones((40, 1), int)
    image = np.random.default_rng(0).normal(np.where(labels == 3, 200, 100), np.where(labels == 1, 10, 2))
    state = state_with(labels, image)
    assert partial_volume_table(state)["borders unmixed"] == [0, 0.5, 1]
    assert np.array_equal(partial_volume_maps(state)[0], labels == 1)


def test_colours_of_equal_brightness_are_unmixed():
    fraction = np.clip(np.arange(40) - 19.3, 0, 1) * np.ones((30, 1))
    image = np.stack([100 + 80 * fraction, 180 - 80 * fraction, np.full(fraction.shape, 7)])
    state = state_with(1 + (fraction > 0.5), image, channel_axis=0)
    assert partial_volume_maps(state)[1] == pytest.approx(fraction, abs=1e-5)
    assert partial_volume_table(state, "µm")["unmixed area (µm²)"][1] == pytest.approx(fraction.sum())


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([(40, 50), (14, 20, 24)]))
def test_fractions_sum_to_one_and_do_not_depend_on_the_blocks(seed, shape):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=shape), 4)
    labels = np.digitize(field, np.quantile(field, [0.1, 0.4, 0.7]))
    image = ndimage.gaussian_filter(50.0 * labels, 0.7) + rng.normal(size=shape)
    state = state_with(labels, np.where(labels > 0, image, np.nan))
    maps, table = partial_volume_maps(state), partial_volume_table(state)
    with blocks_of(256):
        assert partial_volume_maps(state) == pytest.approx(maps, abs=1e-5)
        assert partial_volume_table(state)["partial-volume share"] == pytest.approx(table["partial-volume share"])
    assert maps.min() >= 0
    assert maps.sum(axis=0) == pytest.approx(1.0 * (labels > 0), abs=1e-5)
    assert sum(table["partial-volume share"]) == pytest.approx(1)
