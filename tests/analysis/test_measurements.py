import itertools

import numpy as np
import pytest
from analysis.made_up import balls, state_with
from scipy import ndimage, spatial
from skimage.measure import regionprops_table

from napari_mmseg.analysis.measurements import measure_objects
from napari_mmseg.analysis.objects import find_objects
from napari_mmseg.core.image import check_image

CASES = [((60, 70), (0.5, 2)), ((14, 24, 24), (3, 1, 0.7))]


def blobs(shape):
    return ndimage.label(ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 1.3) > 0.1)[0]


def table_of(objects, **axes):
    return measure_objects(check_image(np.ones(objects.shape), **axes), objects)


def side_middles(region):
    offsets = np.concatenate([np.eye(region.ndim), -np.eye(region.ndim)]) / 2
    return (np.argwhere(region)[:, None] + offsets).reshape(-1, region.ndim)


def test_the_columns_keep_their_places():
    table = measure_objects(check_image(np.ones((2, 5, 5)), 0), np.ones((5, 5), int), "µm", "ab")
    assert ", ".join(table) == (
        "object, area (µm²), diameter (µm), mean a, sd a, mean b, sd b, length (µm), width (µm), y (µm), x (µm), "
        "pixels, on border, total a, total b, perimeter (µm), roundness, median a, min a, max a, median b, min b, "
        "max b, solidity, max Feret (µm), min Feret (µm)"
    )


@pytest.mark.parametrize(("shape", "spacing"), CASES)
def test_intensities_are_those_of_the_finite_pixels(shape, spacing):
    objects, random = blobs(shape), np.random.default_rng(1)
    values = random.normal(size=shape)
    values[random.random(shape) < 0.1], values[objects == 2] = np.inf, np.nan
    table = measure_objects(check_image(values, spacing=spacing), objects)
    functions = {"mean": np.mean, "sd": np.std, "total": np.sum, "median": np.median, "min": np.min, "max": np.max}
    parts = [values[(objects == number) & np.isfinite(values)] for number in table["object"]]
    for name, function in functions.items():
        np.testing.assert_allclose(table[name], [function(part) if len(part) else np.nan for part in parts])
    assert table["pixels"] == np.bincount(objects.ravel())[1:].tolist()


def test_solidity_is_that_of_scikit_image():
    objects = blobs((90, 90))
    expected = regionprops_table(objects, properties=["solidity"])["solidity"]
    assert table_of(objects, spacing=(0.5, 2))["solidity"] == pytest.approx(expected)


@pytest.mark.parametrize(("shape", "spacing"), CASES)
def test_hulls_match_scipy(shape, spacing):
    objects = blobs(shape)
    table, pixels = table_of(objects, spacing=spacing), np.argwhere(np.ones(shape))
    for row, number in enumerate(table["object"]):
        hull = spatial.ConvexHull(side_middles(objects == number))
        n_within = (pixels @ hull.equations[:, :-1].T + hull.equations[:, -1] < 1e-9).all(axis=1).sum()
        assert table["solidity"][row] == pytest.approx(table["pixels"][row] / n_within)
        corners = hull.points[hull.vertices] * spacing
        assert table["max Feret"][row] == pytest.approx(spatial.distance.pdist(corners).max())
        # The least width of a body is the distance from 0 to the nearest face of the hull of its differences.
        differences = spatial.ConvexHull((corners[:, None] - corners).reshape(-1, len(shape)))
        assert table["min Feret"][row] == pytest.approx(-differences.equations[:, -1].max())


@pytest.mark.parametrize("spacing", [(0.5, 0.25), (1, 0.5, 0.25)])
def test_a_ball_and_a_box_have_their_true_sizes(spacing):
    ball = table_of(
        balls([int(24 / step) for step in spacing], [(12.1,) * len(spacing)], 10, spacing) - 1, spacing=spacing
    )
    assert ball["max Feret"] + ball["min Feret"] == pytest.approx([20, 20], abs=max(spacing))
    box = table_of(np.pad(np.ones((4, 30, 40)[: len(spacing)], int), 1), spacing=spacing)
    assert box["solidity"] + box["min Feret"] == pytest.approx([1, 4 * spacing[0]])


@pytest.mark.parametrize("dtype", [bool, "i1", "u1", ">u2", "i4", "u4", "i8", "u8"])
def test_ids_may_be_of_any_type_and_size(dtype):
    objects, largest = np.zeros((8, 9), dtype), 1 if dtype is bool else np.iinfo(dtype).max
    objects[5:7, 2:5] = largest
    objects[0, 0] = smallest = 0 if dtype is bool else 3
    table = table_of(objects)
    rows = list(zip(table["object"], table["pixels"], table["x"], table["on border"], strict=True))
    assert rows == [(3, 1, 0, True)] * bool(smallest) + [(largest, 6, 3, False)]


@pytest.mark.parametrize("shape", [(5, 6), (4, 5, 6)])
def test_no_objects_give_every_column_and_no_row(shape):
    assert table_of(np.zeros(shape, int)) == {name: [] for name in table_of(np.ones(shape, int))}
    with pytest.raises(ValueError, match="integers"):
        table_of(np.ones(shape))


@pytest.mark.parametrize("time_axis", range(3))
def test_an_id_has_a_row_in_each_of_its_frames(time_axis):
    objects = np.zeros((3, 8, 9), int)
    objects[0, 1:3, 1:3] = objects[2, 4:7, 5:8] = 7
    table = table_of(np.moveaxis(objects, 0, time_axis), time_axis=time_axis)
    assert [table[name] for name in ("object", "frame", "area", "x")] == [[7, 7], [0, 2], [4, 9], [1.5, 6]]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_sides_are_all_but_the_ends_of_z(order):
    labels = np.ones((3, 12, 20), int)
    labels[:, 4:7, 3:6] = labels[:, :2, 8:10] = labels[1, 8, 18:] = labels[1, 8, 12] = 2
    labels[0, 8, 12] = 0
    state = state_with(labels.transpose(order)).with_axis_names(["zyx"[axis] for axis in order])

    def sizes(drop_border):
        objects = find_objects(state, 2, split_touching=False, exact=True, drop_border=drop_border)
        return sorted(np.bincount(objects.ravel())[1:])

    assert (sizes(False), sizes("sides"), sizes(True)) == ([1, 2, 12, 27], [27], [])
    with pytest.raises(ValueError, match="sides"):
        sizes("top")


def test_a_flat_image_has_only_sides():
    state = state_with(balls((30, 30), [(0, 15), (15, 0), (15, 15)], 4))
    assert find_objects(state, 2, exact=True, drop_border="sides").max() == 1
