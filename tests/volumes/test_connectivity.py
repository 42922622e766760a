import numpy as np
import pytest
from analysis.made_up import state_with
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from small_blocks import blocks_of

from napari_mmseg import connectivity_table, slice_table

SHAPES = st.lists(st.integers(2, 11), min_size=2, max_size=3).map(tuple)
QUICK = settings(max_examples=60, deadline=None, derandomize=True)


def random_labels(shape, seed, outside):
    labels = np.random.default_rng(seed).choice(4, shape, p=np.array([outside, 6, 3, 1]) / (10 + outside))
    labels.flat[0] = 1
    return labels


def connected(labels, label, axis):
    """The voxels of a class in clusters that leave the mask within 5% of both its ends."""
    inside = np.moveaxis(labels > 0, axis, 0)
    clusters = np.moveaxis(ndimage.label(labels == label)[0], axis, 0)
    padded, index = np.pad(inside, [(1, 1)] + [(0, 0)] * (labels.ndim - 1)), np.indices(inside.shape)[0]
    first, last = index[inside].min(), index[inside].max()
    inlet = inside & ~padded[:-2] & (index <= first + 0.05 * (last - first))
    outlet = inside & ~padded[2:] & (index >= last - 0.05 * (last - first))
    return np.isin(clusters, list(set(clusters[inlet]) & set(clusters[outlet]) - {0})).sum()


@QUICK
@given(SHAPES | st.just((3, 45, 50)), st.integers(0, 999), st.sampled_from([0, 2]), st.sampled_from([16, 100, 10**6]))
def test_connected_shares_are_those_of_labelling_the_whole_volume(shape, seed, outside, block):
    labels = random_labels(shape, seed, outside)
    with blocks_of(block):
        table = connectivity_table(state_with(labels, n_classes=3))
    for axis, name in enumerate("zyx"[-len(shape) :]):
        expected = np.array([connected(labels, label, axis) for label in (1, 2, 3)])
        assert table[f"connected share along {name}"] == pytest.approx(expected / np.count_nonzero(labels))


def test_paths_through_a_cylindrical_core():
    z, y, x = np.indices((30, 44, 44))
    inside = np.hypot(y - 21.5, x - 21.5) < 20
    along_the_wall, across, closed = y <= 2, (z == 10) & (y == 21), (z == 20) & (y == 21) & (abs(x - 21) < 5)
    labels = np.where(along_the_wall | across | closed, 1, 2) * inside
    with blocks_of(4096):
        table = connectivity_table(state_with(labels))
    pores = (labels == 1).sum()
    assert table["connected along z"][0] == pytest.approx((along_the_wall & inside).sum() / pores)
    assert table["connected along x"][0] == pytest.approx(40 / pores)
    assert table["connected along y"] == [0, 1]


def test_classes_that_connect_only_together_and_the_names_of_the_axes():
    labels = np.full((6, 5, 4), 3)
    labels[:3, 2, 2], labels[3:, 2, 2] = 1, 2
    state = state_with(labels, spacing=(1, 1, 1))
    assert connectivity_table(state)["connected along z"] == [0, 0, 1]
    table = connectivity_table(state.with_axis_names("XYZ"), together=[1, 2])
    assert (table["name"], table["connected along x"]) == (["Class 1 + Class 2", "Class 3"], [1, 1])
    assert table["connected along z"] == [0, 1]
    with pytest.raises(ValueError, match="labels 1 to 3"):
        connectivity_table(state, together=[1, 4])


def test_each_frame_is_measured_alone():
    labels = np.full((5, 2, 6), 2)
    labels[:, 1, 3] = 1
    state = state_with(labels, time_axis=1)
    table = connectivity_table(state)
    assert table["frame"] == [0, 0, 1, 1]
    assert np.array_equal(table["connected along y"], [np.nan, 1, 1, 1], equal_nan=True)
    assert slice_table(state, "x")["pixels"][12:][6:8] == [5, 0]


@QUICK
@given(SHAPES, st.integers(0, 999), st.integers(1, 2), st.sampled_from([16, 10**6]))
def test_slices_are_counted_as_numpy_does(shape, seed, from_end, block):
    labels = random_labels(shape, seed, 2)
    with blocks_of(block):
        table = slice_table(state_with(labels, n_classes=3), "xy"[from_end - 1])
    planes = np.moveaxis(labels, -from_end, 0)
    assert table["pixels"] == [(plane == label).sum() for plane in planes for label in (1, 2, 3)]


def test_slices_have_their_position_and_no_share_outside_the_mask():
    labels = np.array([[[1, 2], [2, 2]], [[0, 0], [0, 0]], [[1, 2], [0, 0]]])
    table = slice_table(state_with(labels, spacing=(2.5, 1, 1)), unit="µm")
    assert table["z (µm)"] == [0, 0, 2.5, 2.5, 5, 5]
    assert np.array_equal(table["share"], [0.25, 0.75, np.nan, np.nan, 0.5, 0.5], equal_nan=True)
    with pytest.raises(ValueError, match="no axis z"):
        slice_table(state_with(labels[0]), "z")
