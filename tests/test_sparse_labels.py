import dask.array
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_mmseg import SparseLabels

SHAPE = (5, 6, 7)
PARTS = st.one_of(st.integers(-5, 4), st.builds(slice, *[st.none() | st.integers(-8, 8)] * 2))
INDICES = st.lists(PARTS, max_size=3).map(tuple)


@given(st.lists(st.tuples(INDICES, st.integers(0, 3)), max_size=5), INDICES)
def test_it_behaves_as_an_array_does(assignments, read):
    sparse, dense = SparseLabels(SHAPE), np.zeros(SHAPE, np.uint8)
    for index, value in assignments:
        sparse[index] = dense[index] = value
    assert np.array_equal(sparse[read], dense[read])
    assert np.array_equal(sparse.at(np.arange(dense.size)), dense.ravel())
    assert np.array_equal(sparse.pixels, np.flatnonzero(dense))
    assert np.array_equal(SparseLabels.of(dask.array.from_array(dense, 2)), dense)


def test_a_terabyte_holds_only_its_strokes():
    strokes = SparseLabels((10_000,) * 3)
    strokes[9000, 40:43, 100:160] = 2
    assert strokes.values.tolist() == [2] * 180
    assert strokes[8990:9010, 41, 150].tolist() == [0] * 10 + [2] + [0] * 9
    strokes[:] = 0
    assert not len(strokes.pixels)


@pytest.mark.parametrize("pixels", [[-1, 3], [3, 3], [3, 210]])
def test_pixels_off_the_image_or_given_twice_are_refused(pixels):
    with pytest.raises(ValueError, match="different flat indices"):
        SparseLabels(SHAPE, pixels, [1, 2])


@pytest.mark.parametrize("value", [-1, 256, 1.5])
def test_a_value_that_is_no_label_is_refused(value):
    with pytest.raises(ValueError, match="whole numbers"):
        SparseLabels(SHAPE)[0] = value


@pytest.mark.parametrize("index", [np.s_[::2], np.s_[[0, 1]], np.s_[5], np.s_[0, 0, 0, 0]])
def test_an_index_that_it_cannot_follow_is_refused(index):
    with pytest.raises(IndexError):
        SparseLabels(SHAPE)[index] = 1
