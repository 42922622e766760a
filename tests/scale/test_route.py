import dask.array
import numpy as np
import pytest
import zarr
from file_samples import stripes, unevenly_lit
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from scipy import ndimage

from napari_mmseg import iterate, segment
from napari_mmseg.analysis.classes import class_table
from napari_mmseg.api import run_model
from napari_mmseg.core.sites import overview
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.read import read_labels
from napari_mmseg.methods.base import finish
from napari_mmseg.scale import tiles
from napari_mmseg.scale.export import export_labels
from napari_mmseg.scale.lazy import lazy_map
from napari_mmseg.steering import merge


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "_TILE_PIXELS", 2**15)


def blobs(shape, noise=18):
    random = np.random.default_rng(0)
    field = ndimage.gaussian_filter(random.normal(size=shape), 5)
    truth = np.digitize(field, np.quantile(field, [0.35, 0.7]))
    return (70 + 50 * truth + random.normal(0, noise, shape)).astype(np.float32), truth + 1


def applied_in_tiles(model, image, **arguments):
    arguments = dict.fromkeys(["channel_axis", "time_axis", "mask", "spacing"]) | arguments
    return finish(run_model(model, image, **arguments, tiled=True))


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("shape", [(300, 333), (50, 70, 75)])
def test_tiles_leave_no_seam(shape):
    image, _ = blobs(shape)
    image[..., 20:40, 25:45] = np.nan
    model = segment(image).model
    whole, tiled = model.apply(image), applied_in_tiles(model, image)
    assert tiled.labels.npartitions >= 4
    assert np.mean(tiled.labels.compute() != whole.labels) < 1e-4
    assert np.abs(tiled.posterior[:, 30].compute() - whole.posterior[:, 30]).max() < 0.02


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("box", [np.s_[:, :], np.s_[301:500, 420:], np.s_[1::2]], ids=["all", "a box", "odd rows"])
def test_tiles_get_the_same_fit_as_the_whole_whatever_the_storage(monkeypatch, box):
    monkeypatch.setattr(overview, "MAX_PIXELS", 2**17)
    (image, _), mask = blobs((700, 900)), np.zeros((700, 900), bool)
    mask[box] = True
    whole = segment(image, mask=mask)
    for store in image, zarr.create_array({}, data=image, chunks=(9, 900)), dask.array.from_array(image, 170):
        tiled = segment(store, mask=mask, tiled=True)
        assert np.array_equal(tiled.model.mixture.means, whole.model.mixture.means)
        assert np.array_equal(tiled.history.global_weights, whole.history.global_weights)
    assert np.mean(tiled.labels.compute() != whole.labels) < 1e-4


@pytest.mark.usefixtures("small_tiles")
def test_uneven_light_is_corrected_across_the_tiles(monkeypatch):
    monkeypatch.setattr(overview, "MAX_PIXELS", 2**18)
    image, truth = unevenly_lit((600, 800))
    result = segment(image, tiled=True)
    assert np.mean(result.labels.compute() == truth) > 0.995
    assert np.allclose(result.shading[300].compute(), np.linspace(-60, 60, 800), atol=3)
    assert result.settings.correct_shading
    assert np.mean(result.with_classes(2).labels[:, -100:].compute() == 1) > 0.2
    other, other_truth = unevenly_lit((600, 800), slope=-60, seed=1)
    assert np.mean(applied_in_tiles(result.model, other).labels.compute() == other_truth) > 0.995


def test_an_image_no_larger_than_a_sample_is_fitted_whole():
    image, _ = unevenly_lit((200, 300))
    whole = segment(image)
    assert np.array_equal(segment(image, tiled=True).labels.compute(), whole.labels)
    assert np.array_equal(applied_in_tiles(whole.model, image).labels.compute(), whole.labels)


@pytest.mark.parametrize("level", [15, 110, 240])
def test_a_rare_class_is_not_missed(monkeypatch, level):
    monkeypatch.setattr(overview, "MAX_PIXELS", 2**18)
    image, _ = stripes((1500, 2000), levels=(60, 160))
    rare = np.s_[1000:1030, 300:330]
    image[rare] = stripes((30, 30), levels=(level,))[0]
    result = segment(image, tiled=True)
    labels = result.labels.compute()
    assert result.n_classes == 3
    assert np.mean(labels[rare] == labels[1015, 315]) > 0.95
    assert np.sum(labels == labels[1015, 315]) < 1000


def test_a_class_that_is_too_rare_for_the_sample_is_found_at_its_true_size(monkeypatch):
    monkeypatch.setattr(overview, "MAX_PIXELS", 2**18)
    image, _ = stripes((2000, 2000), levels=(60, 120), noise=12)
    image[1000:1020, 1500:1520] += 60
    result = segment(image, tiled=True)
    assert result.n_classes == 3
    assert np.sum(result.labels[:, 1000:].compute() == 3) == pytest.approx(400, abs=40)


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize("level", [15, 110, 240])
@pytest.mark.parametrize(("shape", "side"), [((1500, 2000), 24), ((120, 160, 200), 10)])
def test_a_class_with_few_pixels_in_the_overview_is_found(monkeypatch, shape, side, level, tiled):
    monkeypatch.setattr(overview, "MAX_PIXELS", 2**14)
    image, _ = stripes(shape, levels=(60, 160))
    assert segment(image, tiled=tiled).n_classes == 2
    rare = tuple(slice(size // 3, size // 3 + side) for size in shape)
    image[rare] = stripes((side,) * len(shape), levels=(level,))[0]
    result = segment(image, tiled=tiled)
    labels = np.asarray(result.labels)
    label = np.bincount(labels[rare].ravel()).argmax()
    assert result.n_classes == 3
    assert np.mean(labels[rare] == label) > 0.95
    assert np.sum(labels == label) < 1.1 * labels[rare].size


@pytest.mark.usefixtures("small_tiles")
def test_channels_time_singletons_and_a_mask_for_every_frame(monkeypatch):
    monkeypatch.setattr(overview, "MAX_PIXELS", 2**17)
    image, truth = stripes((3, 1, 200, 240))
    mask = np.ones((1, 200, 240), bool)
    mask[:, :150, :150] = False
    data = dask.array.from_array(np.stack([image, image // 2], axis=2), 64)
    result = segment(data, channel_axis=2, time_axis=0, mask=mask, spacing=(1, 2, 2), tiled=True)
    assert np.array_equal(result.labels.compute(), truth * mask)
    table = class_table(result, "µm")
    assert table["area (µm²)"] == (4.0 * np.bincount((truth * mask).ravel())[1:]).tolist()
    assert table["sd channel 1"] == pytest.approx([image[truth * mask == label].std() for label in (1, 2, 3)])


def test_only_the_last_state_says_why_it_stopped(monkeypatch):
    monkeypatch.setattr(overview, "MAX_PIXELS", 2**16)
    *early, last = (state.stop_reason for state in iterate(stripes((300, 300))[0], tiled=True))
    assert last
    assert set(early) == {None}


@pytest.mark.parametrize("pixels", [2**14, 2**21])
def test_a_constant_image_is_one_class_and_an_empty_one_is_refused(monkeypatch, pixels):
    monkeypatch.setattr(overview, "MAX_PIXELS", pixels)
    assert np.all(segment(np.full((200, 200), 7), tiled=True).labels.compute() == 1)
    with pytest.raises(ValueError, match="no usable pixel"):
        segment(np.full((200, 200), np.nan), tiled=True)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("name", ["a.ome.zarr", "a.tif", "a.nii.gz"])
def test_labels_are_saved_whole_or_not_at_all(tmp_path, name):
    image, truth = stripes((40, 70, 90))
    result = segment(image, tiled=True)
    cancelled = export_labels(tmp_path / name, result, Calibration("ZYX"))
    assert next(cancelled) < 1
    cancelled.close()
    assert not list(tmp_path.iterdir())
    assert list(export_labels(tmp_path / name, result, Calibration("ZYX")))[-1] == 1
    assert np.array_equal(np.asarray(read_labels(tmp_path / name, "ZYX")), truth)


@given(st.one_of(basic_indices((2, 7, 9), allow_ellipsis=False), st.just(np.s_[:, [5, 1, 2]])))
def test_a_lazy_map_slices_like_an_array(index):
    values = np.arange(2 * 7 * 9).reshape(2, 7, 9)
    lazy = lazy_map(lambda region: values[:, *region], (7, 9), (4, 4), values.dtype, 2)
    assert np.array_equal(lazy[index].compute(), values[index])


@pytest.mark.usefixtures("small_tiles")
def test_kept_labels_serve_a_merged_result_without_labelling_again(monkeypatch):
    image, _ = blobs((300, 333))
    result = segment(image, tiled=True, n_classes=3)
    expected = np.array([0, 1, 1, 2])[result.labels.compute()]
    next(result.keep_labels())  # This is stopped after one block.
    assert (result.maps.keeping.n_done, result.maps.kept) == (1, None)
    assert [step.fraction for step in result.keep_labels()][-1] == 1
    monkeypatch.delattr(tiles.Tiler, "fill")
    merged = merge(result, [1, 2])
    assert np.array_equal(merged.labels.compute(), expected)
    assert class_table(merged)["pixels"] == np.bincount(expected.ravel())[1:].tolist()
