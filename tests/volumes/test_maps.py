import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from analysis.made_up import state_with
from small_blocks import blocks_of

import napari_mmseg as mmseg
from napari_mmseg.files import pieces, tiff_write
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.volumes.export import map_steps

CALIBRATION = Calibration("ZYX", {"Z": 2.0, "Y": 0.5, "X": 0.5}, "µm")


@pytest.fixture(scope="module", params=[False, True], ids=["in memory", "in tiles"])
def result(core, request):
    return mmseg.segment(core[0], n_classes=2, tiled=request.param)


@pytest.fixture(autouse=True)
def many_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "_SLAB_BYTES", 100_000)
    with blocks_of(2**15):
        yield


def read_maps(path):
    """Return the maps as (C, Z, Y, X), and the spacing."""
    if path.name.endswith(".nii.gz"):
        volume = nibabel.load(path)
        return np.asarray(volume.dataobj).T.reshape(-1, 40, 48, 64), volume.header.get_zooms()[2::-1]
    file = mmseg.read_image(path)
    data = np.asarray(file.data)
    return np.moveaxis(data, file.axes.index("C"), 0) if "C" in file.axes else data[None], file.spacing


@pytest.mark.parametrize("name", ["maps.tif", "maps.nii.gz", "maps.ome.zarr"])
@pytest.mark.parametrize("kind", ["posterior", "fractions", "unshaded"])
def test_maps_come_back_from_every_format(tmp_path, result, name, kind):
    compute = {"fractions": mmseg.partial_volume_maps, "unshaded": lambda state: mmseg.remove_shading(state)[None]}
    expected = np.asarray(compute[kind](result) if kind in compute else result.posterior)
    for _ in range(1 + (kind == "unshaded")):  # A store of ours may be replaced.
        mmseg.write_maps(tmp_path / name, result, CALIBRATION, kind)
    maps, spacing = read_maps(tmp_path / name)
    assert (maps.dtype, tuple(spacing)) == (np.float32, (2, 0.5, 0.5))
    assert np.array_equal(maps, expected)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_tiles_give_what_the_same_labels_give_in_memory(core):
    tiled = mmseg.segment(core[0], n_classes=2, correct_shading=False, tiled=True)
    whole = state_with(np.asarray(tiled.labels), core[0])
    for measure in (mmseg.connectivity_table, mmseg.slice_table, mmseg.partial_volume_table):
        assert measure(tiled) == measure(whole)
    assert np.array_equal(mmseg.class_mesh(tiled, 1).faces, mmseg.class_mesh(whole, 1).faces)


def test_the_unshaded_image_is_even(core, result):
    image, pores = core
    even = np.asarray(mmseg.remove_shading(result))
    assert image[~pores].std() > 100
    assert even[~pores].std() < 35
    assert even[~pores].mean() == pytest.approx(1000, rel=0.03)


def test_a_taught_model_removes_the_shading_of_its_base_in_the_units_of_another_image(core):
    image, pores = (each[20] for each in core)
    image, pores = np.tile(image, (3, 1)), np.tile(pores, (3, 1))
    strokes = np.where(np.arange(len(image))[:, None] == 30, 2 - pores, 0)
    model = mmseg.segment(image, n_classes=2, strokes=strokes).model
    even = mmseg.remove_shading(model.apply(4.0 * image + 500))
    assert even[~pores].std() < 4 * 40
    assert even[~pores].mean() == pytest.approx(4500, rel=0.04)


@pytest.mark.parametrize("in_squares", [False, True])
def test_an_overlay_has_the_classes_colours(tmp_path, result, monkeypatch, in_squares):
    if in_squares:
        monkeypatch.setattr(tiff_write, "_MAX_STRIPPED_PLANE", 100)
        monkeypatch.setattr(tiff_write, "_TILE_SIDE", 32)
    mmseg.write_overlay(tmp_path / "a.tif", result, CALIBRATION, opacity=1)
    colours = tiff_write.rgb_of(result.model.colours)
    assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), colours[np.asarray(result.labels) - 1])


def test_a_time_lapse_has_its_classes_on_the_fifth_axis_of_a_nifti(tmp_path):
    labels = 1 + (np.arange(2 * 5 * 6).reshape(2, 5, 6) % 3 == 0)
    soft = np.float32([labels == 1, labels == 2])
    mmseg.write_maps(tmp_path / "a.nii", state_with(labels, soft=soft, time_axis=0), Calibration("TYX"))
    assert np.array_equal(nibabel.load(tmp_path / "a.nii").dataobj, soft[:, :, None].T)


def test_a_zarr_of_maps_has_coarser_levels_and_the_names(tmp_path):
    labels = 1 + (np.arange(600) >= 300) * np.ones((8, 1), int)
    state = state_with(labels, soft=np.float32([labels == 1, labels == 2]))
    mmseg.write_maps(tmp_path / "a.zarr", state, Calibration("YX"))
    file = mmseg.read_image(tmp_path / "a.zarr")
    assert list(file.channel_names) == ["Class 1", "Class 2"]
    assert np.asarray(file.levels[-1]).mean(axis=(1, 2)).tolist() == [0.5, 0.5]


def test_maps_never_replace_another_store(tmp_path, result):
    zarr.create_array(tmp_path / "image.zarr", data=np.ones(3))
    mmseg.write_labels(tmp_path / "labels.zarr", np.ones((2, 3, 4), np.uint8), CALIBRATION)
    for name in ("image.zarr", "labels.zarr"):
        with pytest.raises(ValueError, match="something other"):
            mmseg.write_maps(tmp_path / name, result, CALIBRATION)


@pytest.mark.parametrize("name", ["a.tif", "a.nii", "a.zarr"])
def test_a_save_that_is_stopped_leaves_nothing(tmp_path, result, name):
    for activity in ("computing", "computing" if name == "a.zarr" else "writing"):
        steps = map_steps(tmp_path / name, result, CALIBRATION, "unshaded")
        next(step for step in steps if step.activity.startswith(activity) and step.fraction > 0)
        steps.close()
        assert not list(tmp_path.iterdir())


def test_closing_a_report_ends_its_writer():
    closed = []

    def write(report):
        try:
            while True:
                report(0.5)
        finally:
            closed.append(True)

    fractions = pieces.reported(write)
    assert next(fractions) == 0.5
    fractions.close()
    assert closed
