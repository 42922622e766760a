"""Files that could be read without complaint and yet wrongly: in their values, their size or their place."""

import json
import shutil

import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from file_samples import save_ome_zarr, stripes
from instrument_samples import save_fei, save_lsm, save_micromanager, save_with_text
from PIL import Image

from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.read import read_image
from napari_mmseg.files.write import write_labels

GREY, TRUTH = stripes()
WIDE = GREY.astype(np.uint16) * 200
VOLUME = np.stack([WIDE, WIDE + 1, WIDE + 2, WIDE + 3, WIDE + 4])
JAGGED = np.random.default_rng(0).integers(0, 2**16, (3, 256), np.uint16)


def imagej(path, data, **keys):
    text = "ImageJ=1.54f\n" + "".join(f"{key}={value}\n" for key, value in keys.items())
    tifffile.imwrite(path, data, description=text, metadata=None)


SHOWN = {
    "imagej.tif": (GREY, lambda path: tifffile.imwrite(path, GREY, imagej=True, colormap=JAGGED)),
    "a.ome.tif": (GREY, lambda path: tifffile.imwrite(path, GREY, colormap=JAGGED)),
    "inverted.ome.tif": (GREY, lambda path: tifffile.imwrite(path, GREY, photometric="miniswhite")),
    "16-bit.tif": (WIDE, lambda path: tifffile.imwrite(path, WIDE, colormap=np.tile(JAGGED, 256))),
    "red.lsm": (WIDE, lambda path: save_lsm(path, WIDE[None])),
    "sem.tif": (GREY, lambda path: save_with_text(path, GREY, 34118, "0\n0\n0\n1e-6\n", colormap=JAGGED)),
}


@pytest.mark.parametrize("name", SHOWN)
def test_a_display_palette_changes_no_value(tmp_path, name):
    values, save = SHOWN[name]
    save(tmp_path / name)
    assert np.array_equal(read_image(tmp_path / name).data, values)


@pytest.mark.parametrize("memory", ["1GB", "20KB"])
@pytest.mark.parametrize(
    ("keys", "values"),
    [
        ({"cf": 0, "c0": -32768.0, "c1": 1.0}, WIDE - 32768.0),
        ({"cf": 1, "c0": 1, "c1": 2, "c2": 0.5}, 1 + 2.0 * WIDE + 0.5 * WIDE.astype(float) ** 2),
        ({"cf": 5, "c0": 3, "c1": 0.5}, 3 * np.sqrt(WIDE)),
    ],
)
def test_imagejs_value_calibration_is_applied(tmp_path, monkeypatch, memory, keys, values):
    monkeypatch.setenv("MMSEG_MEMORY", memory)
    imagej(tmp_path / "a.tif", WIDE, **keys)
    assert np.allclose(np.asarray(read_image(tmp_path / "a.tif").data), values)


def test_a_value_calibration_that_is_not_known_is_refused(tmp_path):
    imagej(tmp_path / "a.tif", WIDE, cf=22)
    with pytest.raises(ValueError, match="custom ImageJ calibration"):
        read_image(tmp_path / "a.tif")


def test_the_scale_and_offset_of_a_geotiff_or_zarr_are_applied_to_all_but_no_data(tmp_path):
    items = '<Item name="SCALE" sample="0" role="scale">0.5</Item><Item name="OFFSET" sample="0" role="offset">7</Item>'
    tags = [(42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>", True), (42113, "s", 0, "40", True)]
    tifffile.imwrite(tmp_path / "a.tif", GREY, extratags=tags)
    attributes = {"scale_factor": 0.5, "add_offset": 7, "_FillValue": 40}
    zarr.create_array(tmp_path / "a.zarr", data=GREY, attributes=attributes)
    for name in ("a.tif", "a.zarr"):
        np.testing.assert_array_equal(read_image(tmp_path / name).data, np.where(GREY == 40, np.nan, GREY / 2 + 7))


@pytest.mark.parametrize("dpi", [64, 127, 271, 1200, 25400])
def test_dpi_is_no_pixel_size_even_through_imagej(tmp_path, dpi):
    tifffile.imwrite(tmp_path / "plain.tif", GREY, resolution=(dpi, dpi), resolutionunit="inch")
    tifffile.imwrite(tmp_path / "imagej.tif", GREY, imagej=True, resolution=(dpi, dpi), metadata={"unit": "inch"})
    assert [read_image(tmp_path / name).spacing for name in ("plain.tif", "imagej.tif")] == [None, None]


def test_each_ome_image_gets_its_own_size_whatever_comes_before_it(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for name, size in (("label image", 25), ("scan", 0.75), ("scan", 0.25)):
            file.write(GREY, metadata={"Name": name, "PhysicalSizeX": size, "PhysicalSizeY": size})
    assert [read_image(tmp_path / "a.ome.tif", series=n).spacing for n in (0, 1)] == [(0.75, 0.75), (0.25, 0.25)]


def test_micromanagers_placeholder_is_no_size(tmp_path):
    save_micromanager(tmp_path / "a_MMStack.ome.tif", VOLUME[:, None], microns=0)
    calibration = read_image(tmp_path / "a_MMStack.ome.tif").calibration
    assert (calibration.steps, calibration.time_unit) == ({"T": 5000}, "ms")


def test_an_sem_picture_that_was_resized_has_no_size(tmp_path):
    save_fei(tmp_path / "a.tif", GREY, rows=40, columns=128)
    image = read_image(tmp_path / "a.tif")
    assert (image.spacing, image.mask) == (None, None)


def test_a_niftis_sform_gives_its_size_and_spare_bits_do_not_matter(tmp_path):
    volume = nibabel.Nifti1Image(VOLUME, np.array([[0, 3, 0, 0], [-2, 0, 0, 0], [0, 0, 4, 0], [0, 0, 0, 1]]))
    volume.header["pixdim"][1:4], volume.header["xyzt_units"] = 1, 2 | 0x40
    volume.to_filename(tmp_path / "a.nii")
    image = read_image(tmp_path / "a.nii")
    assert (image.spacing, image.unit) == ((2, 3, 4), "mm")
    write_labels(tmp_path / "labels.nii", VOLUME > 0, image.calibration)
    assert nibabel.load(tmp_path / "labels.nii").header.get_xyzt_units()[0] == "mm"


def test_a_depth_that_is_not_known_does_not_come_back_as_1(tmp_path):
    write_labels(tmp_path / "a.tif", VOLUME > 0, Calibration("ZYX", {"Y": 0.5, "X": 0.5}, "µm"))
    assert read_image(tmp_path / "a.tif").calibration.steps == {"Y": 0.5, "X": 0.5}


def test_a_unit_alone_converts_the_files_size(tmp_path):
    calibration = Calibration("TYX", {"T": 5, "Y": 200, "X": 200}, "nm", "s", {"X": 1000}).with_spacing(None, "um")
    assert (calibration.steps, calibration.origin, calibration.unit) == ({"T": 5, "Y": 0.2, "X": 0.2}, {"X": 1}, "µm")
    assert Calibration("YX", {"Y": 2, "X": 2}).with_spacing(None, "um").spacing == (2, 2)
    with pytest.raises(ValueError, match="--spacing"):
        Calibration("YX", {"Y": 2, "X": 2}, "degree").with_spacing(None, "um")


def old_ome_zarr(path, separator):
    """Its .zarray does not say how the chunks are named."""
    group = zarr.create_group(path, zarr_format=2, attributes={"multiscales": [{"datasets": [{"path": "0"}]}]})
    encoding = {"name": "v2", "separator": separator}
    group.create_array("0", data=WIDE[None, None, None], chunks=(1, 1, 1, 16, 16), chunk_key_encoding=encoding)
    header = json.loads((path / "0/.zarray").read_text())
    del header["dimension_separator"]
    (path / "0/.zarray").write_text(json.dumps(header))


@pytest.mark.parametrize("separator", "./")
def test_an_old_ome_zarr_is_read_however_its_chunks_are_named(tmp_path, separator):
    old_ome_zarr(tmp_path / "a.zarr", separator)
    assert np.array_equal(read_image(tmp_path / "a.zarr").data, WIDE)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_store_that_yields_none_of_its_chunks_is_refused(tmp_path, zarr_format):
    zarr.create_array(tmp_path / "a.zarr", data=GREY, zarr_format=zarr_format, chunks=GREY.shape)
    chunk = tmp_path / "a.zarr" / ("0.0" if zarr_format == 2 else "c/0/0")
    chunk.rename(chunk.with_name(f"{chunk.name} (copy)"))
    with pytest.raises(ValueError, match="holds no data"):
        read_image(tmp_path / "a.zarr")


def test_a_level_without_chunks_is_not_shown_as_zeros(tmp_path):
    save_ome_zarr(tmp_path / "a.zarr", [GREY, GREY[::2, ::2]], "yx", [1, 1])
    shutil.rmtree(tmp_path / "a.zarr/s1/c")
    assert read_image(tmp_path / "a.zarr").levels == ()


def transforms(path):
    group = zarr.open_group(path)
    multiscale = group.attrs.get("ome", group.attrs)["multiscales"][0]
    return [axis["name"] for axis in multiscale["axes"]], multiscale["datasets"][0]["coordinateTransformations"]


@pytest.mark.parametrize("names", [("t", "z", "y", "x"), ("t", "depth", "row", "col")])
def test_labels_keep_an_ome_zarrs_scale_and_translation_along_every_axis(tmp_path, names):
    data, scale, shift = VOLUME[:, None], [10, 2, 0.5, 0.25], [60, 7, 8, 9]
    save_ome_zarr(tmp_path / "a.zarr", [data], names, scale, translation=shift)
    image = read_image(tmp_path / "a.zarr")
    assert (image.axes, image.spacing) == ("TYX", (0.5, 0.25))
    write_labels(tmp_path / "labels.zarr", VOLUME > 0, image.calibration)
    assert transforms(tmp_path / "labels.zarr") == transforms(tmp_path / "a.zarr")


def test_axes_that_the_user_names_keep_their_scale_and_translation(tmp_path):
    group = zarr.create_group(tmp_path / "a.zarr")
    group.create_array("0", data=VOLUME)
    moves = [{"type": "scale", "scale": [2, 3, 4]}, {"type": "translation", "translation": [5, 6, 7]}]
    axes = [{"name": f"dim_{n}", "unit": "nanometer"} for n in range(3)]
    group.attrs["multiscales"] = [{"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": moves}]}]
    image = read_image(tmp_path / "a.zarr", "ZYX")
    assert (image.spacing, image.unit) == ((2, 3, 4), "nm")
    write_labels(tmp_path / "labels.zarr", VOLUME > 0, image.calibration)
    assert transforms(tmp_path / "labels.zarr")[1] == moves


@pytest.mark.parametrize("orientation", [3, 6])
def test_labels_keep_a_tiffs_orientation(tmp_path, orientation):
    tifffile.imwrite(tmp_path / "a.tif", TRUTH, compression="zlib", extratags=[(274, "H", 1, orientation, False)])
    image = read_image(tmp_path / "a.tif")
    write_labels(tmp_path / "labels.tif", image.data, image.calibration)
    with Image.open(tmp_path / "a.tif") as shown, Image.open(tmp_path / "labels.tif") as labels:
        assert not np.array_equal(shown, TRUTH)
        assert np.array_equal(labels, shown)


@pytest.mark.parametrize("ending", [".tif", ".nii", ".zarr"])
@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "metadata": {"axes": "TYX", "finterval": 2, "tunit": "min"}},
        {"ome": True, "metadata": {"axes": "TYX", "TimeIncrement": 2, "TimeIncrementUnit": "min"}},
    ],
)
def test_a_frame_interval_is_kept_without_a_pixel_size(tmp_path, options, ending):
    tifffile.imwrite(tmp_path / "a.tif", VOLUME, **options)
    write_labels(tmp_path / f"labels{ending}", VOLUME > 0, read_image(tmp_path / "a.tif").calibration)
    kept = read_image(tmp_path / f"labels{ending}").calibration
    assert (kept.steps["T"], kept.time_unit, kept.unit) == ((120, "s", None) if ending == ".nii" else (2, "min", None))
