import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from file_samples import save_ome_zarr
from instrument_samples import save_dicom_series, save_envi
from napari.layers._source import layer_source
from npe2 import PluginManifest
from PIL import Image
from qtpy.QtWidgets import QApplication

from napari_mmseg import segment
from napari_mmseg.cli import main
from napari_mmseg.document.opening import read_layers
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.formats import SUFFIXES
from napari_mmseg.files.read import read_image
from napari_mmseg.files.write import write_labels
from napari_mmseg.gui import launch
from napari_mmseg.samples import SAMPLES


def test_every_sample_opens_from_the_menu(user):
    offered = PluginManifest.from_file(Path(__file__).parents[2] / "src/napari_mmseg/napari.yaml").contributions
    assert [sample.key for sample in offered.sample_data] == list(SAMPLES)
    assert sorted(offered.readers[0].filename_patterns) == sorted(f"*{suffix}" for suffix in SUFFIXES)
    for name, sample in SAMPLES.items():
        layer, *truth = user.viewer.open_sample("napari-mmseg", name)
        assert user.session.mirror.layer(user.work.chosen) is layer
        assert len(truth) == (sample.truth is not None)
        assert user.work.settings.preset == sample.preset


def test_a_hyperstack_comes_in_calibrated_and_runs_as_on_the_command_line(user, image, tmp_path):
    frame = np.stack([np.stack([image, image[::-1, ::-1]])] * 3)
    stack, path = np.stack([frame, frame[..., ::-1]]), tmp_path / "cells.tif"
    tifffile.imwrite(
        path, stack, imagej=True, resolution=(4, 4), metadata={"axes": "TZCYX", "spacing": 2, "unit": "um"}
    )
    layers = user.viewer.open(path, plugin="napari-mmseg")
    assert [layer.name for layer in layers] == ["cells channel 1", "cells channel 2"]
    assert layers[0].scale.tolist() == [1, 2, 0.25, 0.25]
    assert user.panels.image.summary.text() == "Volume 3 × 72 × 96, 2 channels, 2 frames: channel 1, channel 2"
    user.run()
    np.testing.assert_array_equal(user.layer("labels").data, segment(stack, **read_image(path).arguments).labels)
    assert {"volume (µm³)", "mean channel 1"} <= set(user.panels.classes.model.headings)
    assert user.layer("labels").name == "cells labels"

    user.open_tab("Save")
    user.press("Copy as Python")
    script, names = QApplication.clipboard().text(), {}
    assert "viewer" not in script
    exec(script, names)
    np.testing.assert_array_equal(names["result"].labels, user.state.labels)
    user.press_and_name_file("Labels…", tmp_path / "cells.labels.tif")
    (reopened,) = user.viewer.open(tmp_path / "cells.labels.tif", plugin="napari-mmseg")
    np.testing.assert_array_equal(reopened.data, user.state.labels)
    assert reopened.scale.tolist() == [1, 2, 0.25, 0.25]


def test_the_channels_that_another_reader_split_go_together(user, image):
    with layer_source(path="cells.czi"):
        user.viewer.add_image(np.stack([image] * 3), channel_axis=0)
    assert user.panels.image.summary.text().startswith("Image 72 × 96, 3 channels: ")


def test_nifti_keeps_its_affine_through_the_window(user, image, tmp_path):
    affine = np.array([[0, -2, 0, 10], [1.5, 0, 0, -20], [0, 0, 3, 5], [0, 0, 0, 1]])
    volume = nibabel.Nifti1Image(np.stack([image] * 3, axis=-1), affine)
    volume.header.set_xyzt_units("mm")
    nibabel.save(volume, tmp_path / "head.nii.gz")
    (layer,) = user.viewer.open(tmp_path / "head.nii.gz", plugin="napari-mmseg")
    assert (layer.scale.tolist(), str(layer.units[0]), layer.rgb) == ([1.5, 2, 3], "millimeter", False)
    user.run()
    user.open_tab("Save")
    user.press_and_name_file("Labels…", tmp_path / "out.nii.gz")
    saved = nibabel.load(tmp_path / "out.nii.gz")
    np.testing.assert_allclose(saved.affine, affine)
    np.testing.assert_array_equal(saved.get_fdata(), user.state.labels)


def test_unnamed_axes_stay_a_guess_and_series_all_open(tmp_path):
    tifffile.imwrite(tmp_path / "plain.tif", np.zeros((2, 20, 20), np.uint8), photometric="minisblack")
    ((data, style, _),) = read_layers(str(tmp_path / "plain.tif"))
    assert data.shape == (2, 20, 20)
    assert "axis_labels" not in style
    with tifffile.TiffWriter(tmp_path / "two.ome.tif") as file:
        for value in (0, 1):
            file.write(np.full((8, 8), value, np.uint8))
    assert [(data[0, 0], style["visible"]) for data, style, _ in read_layers(str(tmp_path / "two.ome.tif"))] == [
        (1, False),
        (0, True),
    ]


def test_what_a_file_masks_stays_masked(tmp_path):
    pixels = np.random.default_rng(0).integers(1, 255, (8, 8, 4), np.uint8)
    pixels[..., 3] = 255 * np.tri(8)
    Image.fromarray(pixels).save(tmp_path / "colour.png")
    Image.fromarray(pixels[..., 2:].copy()).save(tmp_path / "grey.png")
    np.testing.assert_array_equal(read_layers(str(tmp_path / "colour.png"))[0][0], pixels)
    np.testing.assert_array_equal(np.isfinite(read_layers(str(tmp_path / "grey.png"))[0][0]), np.tri(8))


def test_mmseg_view_opens_a_sample_with_the_dock(make_napari_viewer, monkeypatch):
    viewer = make_napari_viewer()
    monkeypatch.setattr(launch.napari, "Viewer", lambda: viewer)
    monkeypatch.setattr(launch.napari, "run", lambda: None)
    assert main(["view"]) == 0
    (dock,) = viewer.window.dock_widgets.values()
    assert dock.session.document.work.inputs.layer.name == "nuclei"


@pytest.mark.parametrize(("lacking", "words"), [("qt", "pip install"), ("file", "There is no file")])
def test_mmseg_view_says_in_one_line_what_is_missing(lacking, words, monkeypatch, capsys):
    if lacking == "qt":
        monkeypatch.setattr(sys.modules["napari_mmseg.cli.view"], "find_spec", lambda name: None)
    assert main(["view", "absent.tif"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


@pytest.mark.parametrize("name", ["mine.tif", "mine.nii.gz", "mine.zarr"])
def test_labels_reopen_as_labels_under_any_name(tmp_path, name):
    ids = np.arange(20, dtype=np.uint8).reshape(4, 5) % 3
    write_labels(tmp_path / name, ids, Calibration("YX"), ["#ff0000", "#00ff00"])
    ((data, style, kind),) = read_layers(str(tmp_path / name))
    assert kind == "labels"
    assert len(style["axis_labels"]) == data.ndim
    np.testing.assert_array_equal(np.squeeze(data), ids)


def test_a_spectral_cube_opens_as_a_picture_at_one_wavelength(user, image, tmp_path):
    cube = np.dstack([image] * 20)
    tifffile.imwrite(tmp_path / "cube.tif", cube, photometric="minisblack", planarconfig="contig")
    (layer,) = user.viewer.open(tmp_path / "cube.tif", plugin="napari-mmseg")
    assert (layer.data.shape, tuple(layer.axis_labels)) == ((20, *image.shape), ("c", "y", "x"))
    user.run()
    user.open_tab("Save")
    user.press("Copy as Python")
    script, names = QApplication.clipboard().text(), {}
    assert "viewer" not in script
    exec(script, names)
    np.testing.assert_array_equal(names["result"].labels, user.state.labels)


def test_a_folder_of_slices_and_a_dicom_series_open_as_one_volume(user, tmp_path):
    volume = np.arange(11 * 20, dtype=np.uint16).reshape(11, 4, 5)
    save_dicom_series(tmp_path / "ct", volume)
    (tmp_path / "slices").mkdir()
    for number, plane in enumerate(volume):
        tifffile.imwrite(tmp_path / f"slices/{number}.tif", plane)
    for given in (tmp_path / "ct", tmp_path / "slices", sorted((tmp_path / "slices").iterdir())):
        (layer,) = user.viewer.open(given, stack=isinstance(given, list), plugin="napari-mmseg")
        np.testing.assert_array_equal(layer.data, volume)


def test_an_ome_zarr_opens_at_its_translation_with_every_level(user, image, tmp_path):
    save_ome_zarr(tmp_path / "a.zarr", [image, image[::2, ::2]], "yx", [2, 3], translation=[10, 20])
    (layer,) = user.viewer.open(tmp_path / "a.zarr", plugin="napari-mmseg")
    assert (layer.translate.tolist(), layer.multiscale) == ([10, 20], True)


def test_a_masks_file_can_be_chosen_as_it_opens(user, image, tmp_path):
    inside = np.zeros((*image.shape, 3), np.float32)
    inside[10:60, 20:80], inside[0] = 1, np.nan
    for name, volume in (("mask", inside), ("head", np.stack([image] * 3, axis=-1))):
        nibabel.save(nibabel.Nifti1Image(volume, np.diag([2, 2, 3, 1])), tmp_path / f"{name}.nii.gz")
        user.viewer.open(tmp_path / f"{name}.nii.gz", plugin="napari-mmseg")
    user.press("Channels, axes and mask")
    picker = user.panels.inputs.mask
    assert [picker.itemText(index) for index in range(1, picker.count())] == ["mask"]
    user.choose(picker, "mask")
    user.run()
    np.testing.assert_array_equal(user.state.labels > 0, inside == 1)


def test_a_cubes_spectra_are_drawn_over_its_wavelengths(user, image, tmp_path):
    wavelengths = [400 + band**2 for band in range(8)]
    stated = {"wavelength": f"{{{str(wavelengths)[1:-1]}}}", "wavelength_units": "nm"}
    save_envi(tmp_path / "cube.hdr", np.stack([image] * 8).astype(np.uint16), **stated)
    user.viewer.open(tmp_path / "cube.hdr", plugin="napari-mmseg")
    user.run()
    user.open_tab("Explore")
    user.choose(user.panels.profiles.which, "Spectrum")
    plot = user.panels.profiles.plot
    user.wait_until(lambda: plot.plotItem.listDataItems())
    assert plot.plotItem.getAxis("bottom").labelText == "wavelength (nm)"
    assert plot.plotItem.listDataItems()[0].xData.tolist() == wavelengths


def test_labels_keep_their_files_place_when_the_pixel_size_is_changed(user, image, tmp_path):
    affine = np.array([[0, -2, 0, 10], [1.5, 0, 0, -20], [0, 0, 3, 5], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(np.stack([image] * 3, axis=-1), affine), tmp_path / "head.nii")
    (layer,) = user.viewer.open(tmp_path / "head.nii", plugin="napari-mmseg")
    layer.scale = (1, 1, 2)
    user.run()
    user.open_tab("Save")
    user.press_and_name_file("Labels…", tmp_path / "out.nii.gz")
    saved = nibabel.load(tmp_path / "out.nii.gz")
    np.testing.assert_allclose(saved.affine, affine)
    np.testing.assert_array_equal(saved.dataobj, user.state.labels)
