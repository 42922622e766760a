import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_mmseg.analysis.blurs import blurred
from napari_mmseg.kernels.distances import depth_in


@given(st.lists(st.tuples(st.integers(1, 12), st.floats(0.1, 5)), min_size=2, max_size=3), st.integers(0, 999))
def test_the_depth_is_scipys_distance_transform(axes, seed):
    shape, steps = zip(*axes, strict=True)
    region = (np.random.default_rng(seed).random(shape[::-1]) < seed / 900).T
    expected = np.full(shape, np.inf) if region.all() else ndimage.distance_transform_edt(region, steps)
    np.testing.assert_allclose(depth_in(region, steps), expected, rtol=1e-5)


@pytest.mark.parametrize("sigmas", [(2, 6), (6.1, 9.5), (25, 3)])
def test_a_blur_of_any_width_is_near_the_gaussian(sigmas):
    step = np.pad(np.ones((100, 100), np.float32), 100)
    np.testing.assert_allclose(blurred(step, np.array(sigmas)), ndimage.gaussian_filter(step, sigmas), atol=0.02)
