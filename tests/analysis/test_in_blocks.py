"""Objects, their table and thickness are the same in blocks as in one piece."""

import gc
import tempfile
import threading
from unittest.mock import patch

import dask.array
import numpy as np
import pytest
from analysis.grain_pack import grains, no_spare_memory, scanned, small_blocks
from analysis.made_up import balls, state_with
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from napari_mmseg import find_objects, object_table, segment
from napari_mmseg.analysis import gathering, parts, sampling
from napari_mmseg.analysis.measurements import measure_objects
from napari_mmseg.analysis.shapes import local_thickness, thickness_table
from napari_mmseg.api import run_model
from napari_mmseg.batch import Objects, Range
from napari_mmseg.core.image import check_image
from napari_mmseg.kernels.compiled import available_cores
from napari_mmseg.methods.base import finish
from napari_mmseg.scale import passes

SHAPES = st.sampled_from([(50, 70), (33, 17), (1, 40), (20, 30, 25), (3, 40, 36)])
SEEDS = st.integers(0, 999)


def blobs(shape, seed, n_classes=2, blur=2.0):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur)
    return 1 + np.searchsorted(np.quantile(field, np.arange(1, n_classes) / n_classes), field)


def assert_same_tables(found, expected, rtol=1e-9):
    assert list(found) == list(expected)
    for heading, column in expected.items():
        if heading == "name":
            assert found[heading] == column
        else:
            np.testing.assert_allclose(np.array(found[heading], float), column, rtol, 1e-9, err_msg=heading)


@settings(max_examples=12)
@given(SHAPES, SEEDS, st.booleans(), st.booleans(), st.booleans())
def test_any_blobs_give_the_same_objects_in_blocks(shape, seed, splits, fills, exact):
    labels = blobs(shape, seed, 3)
    labels[..., seed % 7 :: 23] *= seed % 2
    image = labels + np.random.default_rng(seed).normal(0, 0.2, shape)
    state = state_with(labels, image, n_classes=3, spacing=(1 + seed % 3, 1, 1)[-len(shape) :])
    with small_blocks(16):
        expected = find_objects(state, [2, 3], splits, fills, exact=exact, return_dropped=True)
        with no_spare_memory():
            objects, dropped = find_objects(state, [2, 3], splits, fills, exact=exact, return_dropped=True)
    np.testing.assert_array_equal(objects, expected[0])
    assert dropped == expected[1]


@settings(max_examples=12)
@given(SHAPES, SEEDS, st.sampled_from([0, 2**17]))
def test_any_label_image_gives_the_same_table_in_blocks(shape, seed, large):
    rng = np.random.default_rng(seed)
    objects = np.array([0, 9, 2**40, -3])[blobs(shape, seed, 4) - 1] * (seed % 10 > 0)
    channels = rng.normal(size=(2, *shape))
    channels[1, objects == 9] = channels[1, rng.random(shape) < 0.1] = np.nan
    image = check_image(channels[:1], 0, mask=rng.random(shape) < 0.999 + seed % 2)
    image = type(image)(channels, image.inside, image.spacing)
    expected = measure_objects(image, objects)
    with small_blocks(16), no_spare_memory(), patch.object(gathering, "_LARGE", large):
        assert_same_tables(measure_objects(image, dask.array.from_array(objects, 11)), expected)


def test_a_large_object_with_too_many_values_for_a_histogram_keeps_its_statistics():
    image = check_image(np.random.default_rng(0).gamma(2, size=(128, 128)) + 1000)
    expected = measure_objects(image, np.ones(image.shape, bool))
    with (
        small_blocks(),
        no_spare_memory(),
        patch.object(gathering, "_LARGE", 0),
        patch.object(parts, "_MOST_LEVELS", 512),
    ):
        found = measure_objects(image, np.ones(image.shape, bool))
    assert (found["min"], found["max"]) == (expected["min"], expected["max"])
    assert found["total"] == pytest.approx(expected["total"], rel=1e-12)
    assert found["sd"] == pytest.approx(expected["sd"], rel=0.005)
    assert found["median"] == pytest.approx(expected["median"], abs=0.01)


@settings(max_examples=12)
@given(SHAPES, SEEDS)
def test_thickness_in_blocks_is_that_in_one_piece(shape, seed):
    state = state_with(blobs(shape, seed, 3, blur=1 + seed % 6), spacing=(1 + seed % 3, 1, 1)[-len(shape) :])
    expected = thickness_table(state)
    with small_blocks(16), no_spare_memory():
        found = thickness_table(state)
    for label in (1, 2, 3):
        means = [
            np.average(table["mean thickness"], weights=np.equal(table["label"], label) * table["pixels"])
            for table in (found, expected)
        ]
        assert means[0] == pytest.approx(means[1], rel=0.01)
    assert sum(found["pixels"]) == np.prod(shape)


def test_a_cavity_that_is_wider_than_many_blocks_has_its_true_thickness():
    state = state_with(balls((150, 160), [(75, 80)], 70))
    with small_blocks(16), no_spare_memory():
        table = thickness_table(state)
    assert table["mean thickness"][-1] == pytest.approx(140, abs=1)
    assert table["share of class"][-1] > 0.99


@given(st.sampled_from([(18, 30), (9, 12, 14)]), SEEDS)
def test_thickness_lies_between_those_of_all_balls_with_and_without_slack(shape, seed):
    """The edge of the array is far from the region here, and no depth is lowered by more than half a pixel."""
    steps = np.array([1 + seed % 2, 1, 1.0])[-len(shape) :]
    region = np.pad(blobs(shape, seed, blur=3) == 2, 1)
    points, depths = np.argwhere(region) * steps, ndimage.distance_transform_edt(region, steps)[region]
    distances, radii = np.linalg.norm(points[:, None] - points, axis=-1), local_thickness(region, steps)[region] / 2
    surely = depths - steps.max() / 2
    assert (radii >= (surely * (distances <= surely)).max(axis=1) - 1e-4).all()
    assert (radii <= (depths * (distances <= depths + 0.5001)).max(axis=1) + 1e-4).all()


@pytest.fixture(scope="module")
def sandstone():
    """The same classes in memory and in tiles."""
    image = scanned(grains((48, 64, 80)))
    tiled = segment(image, n_classes=2, spacing=(2, 2, 2), tiled=True)
    return segment(image, n_classes=2, spacing=(2, 2, 2)), tiled


@pytest.mark.parametrize("sample_pixels", [2**21, 2**16])
def test_touching_grains_in_tiles_are_split_as_in_memory(sandstone, sample_pixels):
    whole, tiled = sandstone
    with small_blocks(), patch.object(sampling, "_PIXELS", sample_pixels), patch.dict(sampling._SIDES, {3: 32}):
        expected, objects = find_objects(whole, 2), find_objects(tiled, 2)
        table = object_table(tiled, objects, "µm")
    assert isinstance(objects, dask.array.Array)
    assert expected.max() == 3 * 4 * 5
    np.testing.assert_array_equal(objects.compute(), expected)
    np.testing.assert_array_equal(objects[20, 5:, ::3].compute(), expected[20, 5:, ::3])
    assert_same_tables(table, object_table(whole, expected, "µm"))


def test_a_network_of_pores_through_every_block_is_one_object(sandstone):
    whole, tiled = sandstone
    wanted = Objects("dark", split_touching=False, exact=True)
    with small_blocks(), patch.object(gathering, "_LARGE", 1000):
        table, expected = wanted.measure(tiled)[1], wanted.measure(whole)[1]
    assert max(table["pixels"]) > 0.99 * np.count_nonzero(whole.labels == 1)
    assert_same_tables(table, expected)


@pytest.mark.parametrize(
    "options",
    [{"drop_border": True}, {"drop_border": "sides", "min_size": 20_000}, {"keep": (Range("x", 40, 100),)}],
)
def test_limits_and_filters_in_tiles(sandstone, options):
    with small_blocks():
        found, expected = (Objects(2, **options).measure_all(state) for state in sandstone[::-1])
    assert 0 < len(found.table["object"]) < 60
    assert found.dropped == expected.dropped
    np.testing.assert_array_equal(found.objects, expected.objects)
    assert_same_tables(found.table, expected.table)


def test_a_time_lapse_in_tiles_with_an_empty_frame_and_other_channels_to_measure():
    frames = np.stack([scanned(grains((48, 64), seed) * (seed != 1), seed) for seed in range(3)], axis=1)
    model = segment(frames[:, 0], n_classes=2).model
    whole, tiled = (
        finish(run_model(model, frames, time_axis=1, tiled=is_tiled)).with_recorded(np.stack([frames, 2 * frames]))
        for is_tiled in (False, True)
    )
    with small_blocks():
        (objects, table), expected = Objects(2).measure(tiled), Objects(2).measure(whole)
        assert thickness_table(tiled)["frame"] == thickness_table(whole)["frame"]
    assert set(table["frame"]) == {0, 2}
    np.testing.assert_array_equal(objects, expected[0])
    assert_same_tables(table, expected[1])


def test_the_progress_rises_and_work_that_is_abandoned_stops_and_leaves_no_files(sandstone, tmp_path, monkeypatch):
    tiled = sandstone[1]
    list(tiled.keep_labels())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with small_blocks():
        fractions = [progress.fraction for progress in Objects(2).finding(tiled)]
        assert fractions == sorted(fractions)
        assert len(fractions) > 100
        assert 0.8 < fractions[-1] <= 1
        with patch.object(passes, "_files", wraps=passes._files) as done:
            steps = Objects(2).finding(tiled)
            while next(steps).fraction < 0.4:
                pass
            n_done = done.call_count
            assert any(tmp_path.iterdir())
            steps.close()
            for thread in threading.enumerate():
                if thread.name.startswith("mmseg_"):
                    thread.join()
            assert done.call_count <= n_done + available_cores()
    del done
    gc.collect()
    assert not any(tmp_path.iterdir())
