import dask.array
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from file_samples import save_ome_zarr, stripes
from PIL import Image

from napari_mmseg import segment, write_maps, write_overlay
from napari_mmseg.files import tiff_write
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.read import read_image, read_labels
from napari_mmseg.files.write import write_labels

LABELS = np.random.default_rng(0).integers(0, 3, (2, 3, 20, 30), np.uint8)
TIME_LAPSE = Calibration("TZYX", {"T": 10, "Z": 2, "Y": 0.5, "X": 0.25}, "µm", "s")


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", ["a.tif", "a.nii", "a.nii.gz", "a.ome.zarr"])
def test_labels_come_back_with_their_calibration(tmp_path, name, lazy):
    write_labels(tmp_path / name, dask.array.from_array(LABELS, 8) if lazy else LABELS, TIME_LAPSE)
    calibration = read_image(tmp_path / name).calibration
    assert np.array_equal(np.asarray(read_labels(tmp_path / name, "TZYX")), LABELS)
    assert (calibration.steps, calibration.unit, calibration.time_unit) == (TIME_LAPSE.steps, "µm", "s")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_tiff_holds_the_class_colours(tmp_path):
    write_labels(tmp_path / "a.tif", LABELS, TIME_LAPSE, ["#ff0000", "#0080ff"])
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert (file.pages.first.colormap[:, :3].T >> 8).tolist() == [[0, 0, 0], [255, 0, 0], [0, 128, 255]]
        assert (file.series[0].axes, file.imagej_metadata["hyperstack"]) == ("TZYX", True)


@pytest.mark.parametrize("top", [300, 70_000])
def test_object_ids_past_one_byte_are_kept(tmp_path, top):
    ids = np.linspace(0, top, 600).astype(np.int32).reshape(20, 30)
    write_labels(tmp_path / "a.tif", ids, Calibration("YX"))
    assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), ids)


def test_a_huge_plane_is_written_in_tiles(tmp_path, monkeypatch):
    monkeypatch.setattr(tiff_write, "_MAX_STRIPPED_PLANE", 100)
    labels = np.tile(LABELS[0], (1, 30, 20))
    write_labels(tmp_path / "a.tif", labels, Calibration("ZYX"))
    assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), labels)


@pytest.mark.parametrize("spacing", [None, [7]])
def test_nifti_keeps_both_of_its_affines_and_not_the_scaling(tmp_path, spacing):
    oblique = np.array([[0, -2, 0.1, 5], [3, 0, 0, -7], [0, 0.1, 4, 9], [0, 0, 0, 1]])
    source = nibabel.Nifti1Image(LABELS[0].astype(np.int16), oblique)
    source.set_qform(np.diag([3, 2, 4, 1]), "scanner")
    source.header.set_slope_inter(2, 1)
    source.to_filename(tmp_path / "in.nii")
    write_labels(
        tmp_path / "out.nii.gz", LABELS[0], read_image(tmp_path / "in.nii").calibration.with_spacing(spacing, None)
    )
    written = nibabel.load(tmp_path / "out.nii.gz")
    assert np.array_equal(written.dataobj, LABELS[0])
    assert np.allclose(written.get_sform(), oblique)
    assert np.allclose(written.get_qform(), source.get_qform())
    assert (written.header["qform_code"], written.header["sform_code"]) == (1, 2)


def test_geotiff_keeps_its_place(tmp_path):
    keys = (1, 1, 0, 2, 1024, 0, 1, 1, 3076, 0, 1, 9001)
    tags = [(33550, "d", 3, (250, 250, 0)), (33922, "d", 6, (0, 0, 0, 598250, 5193000, 0)), (34735, "H", 12, keys)]
    tifffile.imwrite(tmp_path / "in.tif", LABELS[0, 0], extratags=tags)
    image = read_image(tmp_path / "in.tif")
    assert (image.spacing, image.unit) == ((250, 250), "m")
    write_labels(tmp_path / "out.tif", LABELS[0, 0], image.calibration)
    with tifffile.TiffFile(tmp_path / "in.tif") as source, tifffile.TiffFile(tmp_path / "out.tif") as written:
        assert written.geotiff_metadata == source.geotiff_metadata


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_ome_zarr_labels_line_up_with_every_level_of_the_image(tmp_path, zarr_format):
    data = np.stack([LABELS[0]] * 2)[None]
    levels, shift = [data, data[..., ::2, ::2]], [0, 0, 1, 2, 3]
    save_ome_zarr(tmp_path / "in.zarr", levels, "tczyx", [1, 1, 2, 0.5, 0.5], zarr_format, translation=shift)
    write_labels(tmp_path / "out.zarr", LABELS[0], read_image(tmp_path / "in.zarr").calibration, ["#ff0000"], ["=a"])

    def described(group):
        return group.attrs["ome"] if zarr_format == 3 else group.attrs

    root = zarr.open_group(tmp_path / "out.zarr")
    group = root["labels"][described(root["labels"])["labels"][0]]
    ours, theirs = (described(each)["multiscales"][0] for each in (group, zarr.open_group(tmp_path / "in.zarr")))
    assert ours["axes"] == theirs["axes"]
    for mine, original in zip(ours["datasets"], theirs["datasets"], strict=True):
        assert mine["coordinateTransformations"] == original["coordinateTransformations"]
    assert np.array_equal(group["1"][0, 0], LABELS[0, :, 1::2, 1::2])
    assert described(group)["image-label"]["colors"] == [{"label-value": 1, "rgba": [255, 0, 0, 255]}]


def test_a_pyramid_halves_a_coarse_axis_last(tmp_path):
    calibration = Calibration("ZYX", {"Z": 2, "Y": 1, "X": 1})
    write_labels(tmp_path / "a.zarr", np.ones((6, 20, 1000), np.uint8), calibration)
    levels = read_image(tmp_path / "a.zarr").levels
    assert [level.shape for level in levels] == [(6, 10, 500), (3, 5, 250)]
    assert np.all(levels[-1].compute() == 1)


def test_labels_never_replace_a_folder_of_something_else(tmp_path):
    zarr.create_array(tmp_path / "image.zarr", data=LABELS)
    with pytest.raises(ValueError, match="something other"):
        write_labels(tmp_path / "image.zarr", LABELS, TIME_LAPSE)


def test_posterior_and_overlay(tmp_path):
    image, truth = stripes((3, 24, 36))
    state = segment(image, spacing=(2, 0.5, 0.5), n_classes=3)
    calibration = Calibration.of_state(state, "micron")
    write_maps(tmp_path / "posterior.tif", state, calibration)
    posterior = read_image(tmp_path / "posterior.tif")
    assert (posterior.axes, posterior.spacing, posterior.unit) == ("ZCYX", (2, 0.5, 0.5), "µm")
    assert np.array_equal(posterior.data.argmax(axis=1) + 1, truth)
    write_overlay(tmp_path / "overlay.tif", state, calibration, opacity=1)
    assert np.array_equal(read_image(tmp_path / "overlay.tif").data, tiff_write.rgb_of(state.model.colours)[truth - 1])
    with pytest.raises(ValueError, match="one plane"):
        write_overlay(tmp_path / "overlay.png", state, calibration)


def test_an_overlay_of_one_plane_can_be_a_png(tmp_path):
    image, _ = stripes()
    state = segment(image[None, None], n_classes=3)
    write_overlay(tmp_path / "a.png", state, Calibration.of_state(state), opacity=0)
    with Image.open(tmp_path / "a.png") as picture:
        assert np.corrcoef(np.asarray(picture)[..., 0].ravel(), image.ravel())[0, 1] > 0.999
