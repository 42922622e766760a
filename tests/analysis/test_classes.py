import numpy as np
import pytest
from analysis.made_up import state_with
from hypothesis import given
from hypothesis import strategies as st

from napari_mmseg.analysis.classes import class_table, frame_table
from napari_mmseg.core import moments
from napari_mmseg.core.moments import label_moments


@given(st.integers(0, 99), st.sampled_from([7, 100, 10_000]), st.sampled_from([0, 1e8]))
def test_moments_match_numpy_however_the_image_is_cut(seed, piece, offset):
    rng = np.random.default_rng(seed)
    labels, channels = rng.integers(0, 4, (11, 17)), offset + rng.normal(size=(2, 11, 17))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(moments, "_PIECE", piece)
        columns = label_moments(labels, channels, 3).columns(["a", "b"])
    for name, channel in zip("ab", channels, strict=True):
        assert columns[f"mean {name}"] == pytest.approx([channel[labels == k].mean() for k in (1, 2, 3)], rel=1e-12)
        assert columns[f"sd {name}"] == pytest.approx([channel[labels == k].std() for k in (1, 2, 3)], rel=1e-6)


def test_shares_leave_out_the_mask_and_an_absent_class_has_no_mean():
    image = np.array([[np.nan, 2, 4], [9, 9, 9]])
    table = class_table(state_with([[0, 1, 1], [3, 3, 3]], image, spacing=(2, 0.25)), "µm")
    assert table["share"] == [0.4, 0, 0.6]
    assert table["area (µm²)"] == [1, 0, 1.5]
    np.testing.assert_array_equal(table["mean"], [3, np.nan, 9])
    np.testing.assert_array_equal(table["sd"], [1, np.nan, 0])


@pytest.mark.parametrize(
    ("shape", "axes", "heading", "size"),
    [
        ((2, 3, 4), {"spacing": (5, 1, 2)}, "volume (mm³)", 240),
        ((1, 3, 4), {"spacing": (5, 1, 2)}, "area (mm²)", 24),
        ((2, 3, 4), {"spacing": (1, 2), "time_axis": 0}, "area (mm²)", 48),
    ],
)
def test_a_size_spans_the_spatial_axes(shape, axes, heading, size):
    assert class_table(state_with(np.ones(shape), **axes), "mm")[heading] == [size]


def test_a_time_lapse_has_rows_per_frame():
    table = frame_table(state_with([[[1, 1], [1, 2]], [[2, 2], [2, 2]]], time_axis=0))
    assert (table["frame"], table["label"], table["share"]) == ([0, 0, 1, 1], [1, 2, 1, 2], [0.75, 0.25, 0, 1])
    with pytest.raises(ValueError, match="no time axis"):
        frame_table(state_with(np.ones((2, 2))))


def test_channels_of_one_name_keep_their_own_columns():
    table = class_table(state_with(np.ones((2, 2)), np.ones((2, 2, 2)) * [1, 5], channel_axis=-1), None, ["x", "x"])
    assert (table["mean channel 1"], table["mean channel 2"]) == ([1], [5])
