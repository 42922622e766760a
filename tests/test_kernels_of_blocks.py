"""The filters, hulls, components and watershed that objects are made with, against SciPy and scikit-image."""

from unittest.mock import patch

import numpy as np
import scipy
import skimage
from analysis.grain_pack import small_blocks
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from napari_mmseg.analysis.basins import basins
from napari_mmseg.analysis.components import components
from napari_mmseg.analysis.depths import depths
from napari_mmseg.kernels.boxes import box_maximum, box_mean, cell_means
from napari_mmseg.kernels.polyhedra import convex_hull
from napari_mmseg.methods.base import outcome
from napari_mmseg.scale.fields import Enlarged, whole
from napari_mmseg.scale.passes import Workspace

SEEDS = st.integers(0, 999)
AXES = st.lists(st.tuples(st.integers(1, 12), st.integers(0, 9)), min_size=2, max_size=3)
SHAPES = st.sampled_from([(40, 37), (18, 20, 35), (1, 50)])


def in_blocks(work, *arguments):
    with small_blocks(16):
        return outcome(work(Workspace("testing", block_bytes=1), *arguments))


def smooth_noise(shape, seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1 + seed % 3).astype(np.float32)


@given(AXES, SEEDS)
def test_box_filters_are_scipys(axes, seed):
    shape, radii = np.transpose(axes)
    values = np.random.default_rng(seed).normal(size=shape).astype(np.float32)
    np.testing.assert_array_equal(box_maximum(values, radii), ndimage.maximum_filter(values, 2 * radii + 1))
    np.testing.assert_allclose(box_mean(values, radii), ndimage.uniform_filter(values, 2 * radii + 1), atol=1e-5)


def test_a_ramp_comes_back_from_the_means_of_its_cells():
    ramp = np.add.outer(3.0 * np.arange(24), np.arange(32))
    enlarged = Enlarged(cell_means(ramp, (2, 8)), (2, 8), ramp.shape)
    np.testing.assert_allclose(enlarged[slice(1, 23), slice(4, 28)], ramp[1:23, 4:28], rtol=1e-6)
    assert cell_means(np.arange(5)[None], (1, 3)).tolist() == [[1, 3.5]]


@given(SEEDS, st.sampled_from([2, 5, 100]))
def test_the_hull_is_qhulls_even_with_many_coplanar_points(seed, side):
    points = np.r_[np.random.default_rng(seed).integers(side, size=(seed % 200, 3)), np.eye(4, 3, dtype=int)]
    triangles, neighbours, normals = convex_hull(points)
    assert np.isclose(np.linalg.det(points[triangles]).sum() / 6, scipy.spatial.ConvexHull(points).volume)
    assert (points @ normals.T <= (points[triangles[:, 0]] * normals).sum(axis=1) + 1e-9).all()
    for face, corner in np.ndindex(triangles.shape):
        assert set(triangles[face]) - set(triangles[neighbours[face, corner]]) == {triangles[face, corner]}


@settings(max_examples=10)
@given(SHAPES, SEEDS)
def test_components_in_blocks_are_scipys(shape, seed):
    values = smooth_noise(shape, seed)
    found = in_blocks(components, "numbering", values > 0, {"sum": values}, {"top": values})
    expected, count = ndimage.label(values > 0)
    order, numbers = np.argsort(found.totals.firsts[1:]) + 1, np.arange(1, count + 1)
    np.testing.assert_array_equal(whole(found.numbers), np.append(0, order)[expected])
    np.testing.assert_allclose(found.totals.sums["sum"][order], ndimage.sum_labels(values, expected, numbers))
    np.testing.assert_allclose(found.totals.maxima["top"][order], ndimage.maximum(values, expected, numbers))
    assert found.is_open[order].tolist() == (~np.isin(numbers, skimage.segmentation.clear_border(expected))).tolist()


@settings(max_examples=10)
@given(SHAPES, SEEDS)
def test_the_depths_of_all_labels_in_blocks_are_scipys(shape, seed):
    labels = np.digitize(smooth_noise(shape, seed).argsort(None).argsort().reshape(shape), [3, 20]).astype(np.uint8)
    steps = np.array([1 + seed % 3, 1.5, 1])[-len(shape) :]
    expected = sum(ndimage.distance_transform_edt(labels == label, steps) for label in (1, 2))
    np.testing.assert_allclose(whole(in_blocks(depths, labels, steps)), expected, rtol=1e-5)


@settings(max_examples=10)
@given(SHAPES, SEEDS, st.sampled_from([0.001, 0.02, 0.1]))
def test_the_basins_in_blocks_are_those_of_a_flooding_from_the_clear_summits(shape, seed, dip):
    relief = smooth_noise(shape, seed)
    height, inside = np.exp(relief), relief > np.quantile(relief, 0.2)
    # With the thinnest halo, many paths leave their blocks.
    with patch("napari_mmseg.analysis.basins._HALO", 2):
        found = whole(in_blocks(basins, height * inside, np.exp(dip), height).numbers)
    in_one_piece = outcome(basins(Workspace("testing"), height * inside, np.exp(dip), height))
    np.testing.assert_array_equal(found, whole(in_one_piece.numbers))
    sides, relief = ndimage.generate_binary_structure(len(shape), 1), (np.log(height, dtype=float) + 9) * inside
    levelled = skimage.morphology.reconstruction(relief - dip, relief, footprint=sides)
    summits, count = ndimage.label(skimage.morphology.local_maxima(np.pad(levelled, 1, constant_values=-1), sides))
    expected = skimage.segmentation.watershed(-relief, summits[(slice(1, -1),) * len(shape)], mask=inside)
    assert found.max() == count
    overlaps = skimage.metrics.contingency_table(expected, found).toarray()
    assert overlaps.max(axis=1).sum() > 0.98 * found.size


@given(st.sampled_from([(10**5, 2 * 10**5), (10**4,) * 3, (20, 512, 512), (300, 40)]), st.integers(0, 30), SEEDS)
def test_a_block_with_its_halo_fits_in_its_memory(shape, halo, seed):
    space = Workspace("testing", block_bytes=2**26)
    assert np.minimum(np.add(space.piece(shape, halo, 36), 2 * halo), shape).prod() * 36 <= 2**26
    lines = seed % len(shape)
    piece = space.piece(shape, 0, 20, lines)
    assert piece[lines] == shape[lines]
    assert np.prod(piece) * 20 <= 2**26
