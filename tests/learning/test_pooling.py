import numpy as np
import pytest
from drawn import noise

from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.learning.pooling import pool, pooled_variances


def pooled(plane, couplings=None, inside=None, threads=1):
    couplings = couplings or (1.0,) * plane.ndim
    grid = Grid(np.ones(plane.shape, bool) if inside is None else inside, couplings, threads)
    planes = grid.flat(np.array([plane, 1 - plane]))
    pool(grid, planes, 3, np.array(couplings))
    return grid.shaped(planes)[0]


@pytest.mark.parametrize("couplings", [(1.0, 1.0), (0.5, 1.0)])
def test_faint_evidence_spreads_by_one_physical_width(couplings):
    plane = np.zeros((129, 129))
    plane[64, 64] = 1e-3
    shares = pooled(plane, couplings) / 1e-3
    assert shares.sum() == pytest.approx(1, abs=1e-4)
    for offsets, coupling in zip(np.indices(plane.shape) - 64, couplings, strict=True):
        assert (shares * np.square(offsets / coupling)).sum() == pytest.approx(
            pooled_variances(3, np.ones(2))[0], rel=0.01
        )


def test_a_weak_patch_goes_and_a_sure_line_stays():
    plane = np.full((96, 96), 0.1)
    plane[:, 20:23], plane[40:52, 60:72] = 1, 0.55
    plane[:, 40:] = np.maximum(plane[:, 40:], 0.3)
    found = pooled(plane) > 0.5
    assert found[:, 20:23].all()
    assert np.count_nonzero(found) == 3 * 96


def test_nothing_crosses_the_mask_a_frame_or_the_border():
    plane, inside = np.zeros((2, 40, 40)), np.ones((2, 40, 40), bool)
    plane[0, :, 21:], inside[..., 20] = 0.2, False
    np.testing.assert_allclose(pooled(plane, (0.0, 1.0, 1.0), inside), plane, atol=1e-7)


def test_threads_do_not_matter():
    plane = 0.5 + 0.1 * noise((300, 500))
    assert np.array_equal(pooled(plane, threads=1), pooled(plane, threads=3))
