import numpy as np
import pytest
from drawn import noise
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from napari_mmseg import Settings
from napari_mmseg.core.image import check_image
from napari_mmseg.features.filters import Filters
from napari_mmseg.kernels import separable
from napari_mmseg.kernels.tensors import anisotropy, eigenvalues

SETTINGS = Settings()


@given(st.lists(st.tuples(st.integers(1, 12), st.floats(0, 5)), min_size=1, max_size=3))
def test_the_separable_filters_agree_with_scipy(axes):
    shape, sigmas = zip(*axes, strict=True)
    values, radii = noise(shape), np.array(sigmas, int)
    assert np.allclose(
        separable.gaussian(values, sigmas), ndimage.gaussian_filter(values, sigmas, truncate=3), atol=1e-5
    )
    assert np.array_equal(separable.dilation(values, radii), ndimage.maximum_filter(values, 2 * radii + 1))
    assert np.array_equal(separable.erosion(values, radii), ndimage.minimum_filter(values, 2 * radii + 1))
    assert np.allclose(separable.derivative(values, 0, 2), ndimage.correlate1d(values, [-0.25, 0, 0.25], 0), atol=1e-6)


@pytest.mark.parametrize("size", [2, 3])
def test_eigenvalues_agree_with_lapack(size):
    matrices = noise((200, size, size))
    matrices += matrices.transpose(0, 2, 1).copy()
    matrices[0], matrices[1] = 0, np.eye(size)
    matrices[2:] += 9 * np.eye(size)
    expected = np.linalg.eigvalsh(matrices)[:, ::-1]
    first, second = ([matrices[:, i, j].astype("f4") for i in range(size) for j in range(i, size)] for _ in range(2))
    assert np.allclose(np.transpose(eigenvalues(first)), expected, atol=2e-3)
    assert np.allclose(anisotropy(second)[1:], expected[1:].std(axis=1) / expected[1:].mean(axis=1), atol=1e-4)


@given(st.lists(st.tuples(st.integers(1, 60), st.integers(0, 59), st.integers(1, 40)), min_size=2, max_size=3))
@settings(max_examples=25)
def test_the_features_of_a_region_are_those_of_the_whole_there(axes):
    shape = [size for size, _, _ in axes]
    core = tuple(slice(start % size, min(start % size + length, size)) for size, start, length in axes)
    image = check_image(noise((2, *shape)), channel_axis=0, spacing=[1.5, 1, 1][-len(shape) :])
    bank, whole = Filters.fit(image, SETTINGS)
    assert np.abs(bank.transform(image, SETTINGS, core).values - whole.values[:, *core].astype(int)).max() <= 1


def test_long_rows_are_filtered_in_strips_without_a_seam():
    values = noise((9, 7, 413))
    expected = ndimage.gaussian_filter(values, 2, truncate=3)[2:5, :, 30:400]
    assert np.allclose(separable.gaussian(values, (2, 2, 2), np.s_[2:5, 0:7, 30:400]), expected, atol=1e-5)


def test_a_volume_with_coarser_slices_has_the_same_features():
    volume = ndimage.gaussian_filter(noise((61, 40, 40)), 4)
    bank, fine = Filters.fit(check_image(volume), SETTINGS)
    told, untold = (bank.transform(check_image(volume[::2], spacing=s), SETTINGS) for s in [(2, 1, 1), None])
    gaps = [np.abs(codes.values - fine.values[:, ::2].astype(int))[:, 5:-5].mean() for codes in (told, untold)]
    assert gaps[0] < 3
    assert gaps[1] > 4 * gaps[0]


def test_frames_do_not_see_each_other():
    frames = noise((3, 40, 50))
    bank, codes = Filters.fit(check_image(frames, time_axis=0), SETTINGS)
    assert np.array_equal(codes.values[:, 1], bank.transform(check_image(frames[1]), SETTINGS).values)


@pytest.mark.parametrize("shape", [(30, 260), (8, 10, 160)])
def test_nothing_beyond_the_halo_counts(shape):
    image = check_image(noise((*shape, 4)), channel_axis=-1, mask=noise(shape, 2) < 1)
    bank, codes = Filters.fit(image, SETTINGS)
    halo = bank.halo(image.couplings, np.zeros(len(shape), int))[-1]
    part = bank.transform(image.read((*[slice(None)] * (len(shape) - 1), slice(20, None))), SETTINGS)
    assert np.array_equal(part.values[..., halo:], codes.values[..., 20 + halo :])
