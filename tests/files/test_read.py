import gzip
import re
import struct
import zlib

import imagecodecs
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from file_samples import save_ome_zarr, stripes
from PIL import Image, ImageOps

from napari_mmseg import segment
from napari_mmseg.files.read import read_image, read_labels
from napari_mmseg.files.stored import SeveralSeries, UnknownAxes

GREY, TRUTH = stripes()
RGB = np.stack([GREY] * 3, axis=-1)
OPAQUE = np.full_like(GREY, 255)
SHUFFLE = np.random.default_rng(0).permutation(256).astype(np.uint8)  # the grey of each palette entry
INDICES = np.argsort(SHUFFLE).astype(np.uint8)[GREY]
STACK = np.random.default_rng(0).integers(0, 4000, (2, 5, 3, 40, 48), np.uint16)


def tiff(data, **options):
    return lambda path: tifffile.imwrite(path, data, **options)


def picture(data):
    return lambda path: Image.fromarray(data).save(path)


def palette_picture(path):
    image = Image.fromarray(INDICES)
    image.putpalette(np.repeat(SHUFFLE, 3).tobytes())
    image.save(path)


FORMS = {
    "grey.png": picture(GREY),
    "rgb.png": picture(RGB),
    "rgba.png": picture(np.dstack([RGB, OPAQUE])),
    "grey-alpha.png": picture(np.dstack([GREY, OPAQUE])),
    "16-bit-rgb.png": lambda path: path.write_bytes(imagecodecs.png_encode(RGB.astype(np.uint16) + 1000)),
    "palette.png": palette_picture,
    "palette.gif": palette_picture,
    "palette.bmp": palette_picture,
    "palette.tif": tiff(INDICES, colormap=np.stack([SHUFFLE.astype(np.uint16) * 257] * 3)),
    "big-endian.TIF": tiff(GREY.astype(np.uint16) * 257, byteorder=">"),
    "float.tiff": tiff(GREY / np.float32(255), compression="lzw", bigtiff=True),
    "planar.tif": tiff(np.moveaxis(RGB, -1, 0), photometric="rgb", planarconfig="separate"),
    "rgba.tif": tiff(np.dstack([RGB, OPAQUE]), photometric="rgb"),
    "white-is-zero.tif": tiff(255 - GREY, photometric="miniswhite"),
    "cmyk.tif": tiff(np.dstack([0 * RGB, 255 - GREY]), photometric="separated"),
    "singletons.tif": tiff(GREY[None, None]),
    "plain.zarr": lambda path: zarr.create_array(path, data=GREY),
}


@pytest.mark.parametrize("name", FORMS)
def test_the_same_pixels_give_the_same_labels_however_they_are_stored(tmp_path, name):
    FORMS[name](tmp_path / name)
    image = read_image(tmp_path / name)
    assert (image.axes, image.mask, image.spacing) == ("YX", None, None)
    assert np.array_equal(segment(image.data, **image.arguments).labels, segment(GREY).labels)


def test_an_imagej_look_up_table_is_not_data(tmp_path):
    green = np.outer([0, 257, 0], np.arange(256)).astype(np.uint16)
    tifffile.imwrite(tmp_path / "green.tif", GREY, imagej=True, colormap=green)
    assert np.array_equal(read_image(tmp_path / "green.tif").data, GREY)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_alpha_0_is_masked_and_hides_the_colour_under_it(tmp_path, name):
    rgba = np.dstack([RGB, OPAQUE])
    rgba[:5] = (255, 0, 0, 0)
    Image.fromarray(rgba).save(tmp_path / name)
    image = read_image(tmp_path / name)
    assert image.axes == "YX"
    assert np.array_equal(image.mask, rgba[..., 3] > 0)


@pytest.mark.parametrize("metadata", [{}, None])
def test_a_fourth_channel_that_its_writer_called_alpha_is_questioned(tmp_path, metadata):
    channels = np.moveaxis(STACK[0, :4, 0], 0, -1)
    tifffile.imwrite(tmp_path / "a.tif", channels, photometric="rgb", metadata=metadata)
    with pytest.raises(UnknownAxes, match="--axes YXC"):
        read_image(tmp_path / "a.tif")
    assert np.array_equal(read_image(tmp_path / "a.tif", "YXC").data, channels)
    assert read_image(tmp_path / "a.tif", "YXS").data.shape[-1] == 3


@pytest.mark.parametrize(
    ("dtype", "text"), [("f4", "-3.39999999999999996e+38"), ("f4", "-3.4028235e38"), ("i2", "-9999")]
)
def test_the_declared_no_data_value_is_masked(tmp_path, dtype, text):
    data = GREY.astype(dtype)
    data[3] = float(text)
    tifffile.imwrite(tmp_path / "a.tif", data, extratags=[(42113, "s", 0, text, True)])
    assert np.flatnonzero(~read_image(tmp_path / "a.tif").mask.all(axis=1)).tolist() == [3]


def test_a_geotiffs_own_mask_and_a_zarrs_fill_value_are_masked(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(GREY, metadata=None)
        file.write(GREY != 40, metadata=None, subfiletype=4, photometric="mask")
    zarr.create_array(tmp_path / "a.zarr", data=GREY, attributes={"_FillValue": 40})
    for name in ("a.tif", "a.zarr"):
        assert np.array_equal(np.asarray(read_image(tmp_path / name).mask), GREY != 40)


def test_an_image_that_is_all_transparent_is_refused(tmp_path):
    Image.fromarray(np.dstack([RGB, 0 * OPAQUE])).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match="transparent"):
        read_image(tmp_path / "a.png")


def test_booleans_come_back_as_they_were_saved(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", TRUTH == 1)
    assert np.array_equal(read_image(tmp_path / "a.tif").data, TRUTH == 1)


def test_lab_colours_do_not_jump_at_grey(tmp_path):
    signed = np.array([[[50, -1, 1], [50, 0, 0], [50, 1, -1]]] * 2, np.int8)
    tifffile.imwrite(tmp_path / "a.tif", signed.view(np.uint8), photometric="cielab")
    assert read_image(tmp_path / "a.tif").data[0].tolist() == [[50, 127, 129], [50, 128, 128], [50, 129, 127]]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_is_turned_upright(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(GREY).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as stored:
        assert np.array_equal(read_image(tmp_path / "a.jpg").data, ImageOps.exif_transpose(stored))


def test_an_imagej_hyperstack_states_its_axes_and_sizes(tmp_path):
    metadata = {"axes": "TZCYX", "unit": "\\u00B5m", "spacing": 3.0, "finterval": 10}
    tifffile.imwrite(tmp_path / "a.tif", STACK, imagej=True, resolution=(4, 2), metadata=metadata)
    image = read_image(tmp_path / "a.tif")
    assert (image.time_axis, image.channel_axis, image.spacing, image.unit) == (0, 2, (3, 0.5, 0.25), "µm")
    assert (image.calibration.steps["T"], image.calibration.time_unit) == (10, "s")


def test_ome_sizes_are_brought_to_one_unit(tmp_path):
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 200, "PhysicalSizeZUnit": "nm"}
    metadata = {"axes": "ZCYX", "Channel": {"Name": ["DAPI", "GFP", "RFP"]}} | sizes
    tifffile.imwrite(tmp_path / "a.ome.tif", STACK[0], photometric="minisblack", metadata=metadata)
    image = read_image(tmp_path / "a.ome.tif")
    assert image.spacing == pytest.approx((0.2, 0.5, 0.5))
    assert (image.name, image.unit, image.channel_names) == ("a", "µm", ("DAPI", "GFP", "RFP"))


@pytest.mark.parametrize(
    ("resolution", "unit", "spacing"),
    [(72, "inch", None), (118.11, "centimeter", None), (20000, "centimeter", (0.5, 0.5))],
)
def test_a_print_size_is_no_pixel_size(tmp_path, resolution, unit, spacing):
    tifffile.imwrite(tmp_path / "a.tif", GREY, resolution=(resolution, resolution), resolutionunit=unit)
    assert read_image(tmp_path / "a.tif").spacing == spacing


def test_nifti_is_scaled_and_keeps_its_axis_order(tmp_path):
    stored = nibabel.Nifti1Image(STACK[0, :, 0], np.diag([2.0, -3, 4, 1]))
    stored.header.set_slope_inter(0.5, 7)
    stored.header.set_xyzt_units("mm")
    stored.to_filename(tmp_path / "a.nii.gz")
    image = read_image(tmp_path / "a.nii.gz")
    assert (image.axes, image.spacing, image.unit) == ("XYZ", (2, 3, 4), "mm")
    assert np.array_equal(image.data, STACK[0, :, 0] * 0.5 + 7)
    assert np.array_equal(image.affine, stored.affine)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_ome_zarr_is_lazy_calibrated_and_loses_its_axes_of_length_1(tmp_path, zarr_format):
    data = STACK[:1, None, :, 0]
    save_ome_zarr(tmp_path / "a.ome.zarr", [data, data[..., ::2, ::2]], "tczyx", [1, 1, 2, 0.5, 0.5], zarr_format)
    image = read_image(tmp_path / "a.ome.zarr")
    assert (image.axes, image.spacing, image.unit) == ("ZYX", (2, 0.5, 0.5), "µm")
    assert np.array_equal(image.data.compute(), data[0, 0])
    assert [level.shape for level in image.levels] == [(5, 20, 24)]


def test_ome_zarr_0_6_has_its_axes_in_a_coordinate_system(tmp_path):
    group = zarr.create_group(tmp_path / "a.zarr")
    group.create_array("0", data=GREY)
    moves = [{"type": "scale", "scale": [2, 3]}, {"type": "translation", "translation": [10, 20]}]
    transform = {"type": "sequence", "input": {"path": "0"}, "output": {"name": "stage"}, "transformations": moves}
    system = {"name": "stage", "axes": [{"name": name, "type": "space", "unit": "nanometer"} for name in "yx"]}
    multiscale = {"coordinateSystems": [system], "datasets": [{"path": "0", "coordinateTransformations": [transform]}]}
    group.attrs["ome"] = {"version": "0.6", "multiscales": [multiscale]}
    image = read_image(tmp_path / "a.zarr")
    assert (image.axes, image.spacing, image.unit, image.calibration.origin) == ("YX", (2, 3), "nm", {"Y": 10, "X": 20})


def test_a_zarr_that_cannot_be_seen_any_more_is_not_read_as_zeros(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=GREY)
    data = read_image(tmp_path / "a.zarr").data
    (tmp_path / "a.zarr").rename(tmp_path / "elsewhere")
    with pytest.raises(ValueError, match="cannot see"):
        data.compute()


def test_a_damaged_chunk_is_a_clear_error(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=GREY, chunks=(16, 16))
    (tmp_path / "a.zarr/c/1/1").write_text("damaged")
    with pytest.raises(ValueError, match="cannot be read"):
        segment(read_image(tmp_path / "a.zarr").data)


def test_a_large_nifti_is_read_in_pieces_unless_it_is_packed(tmp_path, monkeypatch):
    monkeypatch.setenv("MMSEG_MEMORY", "30KB")
    volume = STACK[0, :, 0].T
    for name in ("a.nii", "a.nii.gz"):
        nibabel.Nifti1Image(volume, None).to_filename(tmp_path / name)
    assert np.array_equal(read_image(tmp_path / "a.nii").data[3:, :, 2].compute(), volume[3:, :, 2])
    with pytest.raises(ValueError, match="gunzip"):
        read_image(tmp_path / "a.nii.gz")


@pytest.mark.parametrize(
    "options", [{"byteorder": ">"}, {"compression": "lzw"}, {"tile": (16, 16), "compression": "zlib"}]
)
def test_a_large_tiff_is_read_in_pieces(tmp_path, monkeypatch, options):
    tifffile.imwrite(tmp_path / "a.ome.tif", STACK, photometric="minisblack", metadata={"axes": "TZCYX"}, **options)
    monkeypatch.setenv("MMSEG_MEMORY", "100KB")
    data = read_image(tmp_path / "a.ome.tif").data
    assert np.array_equal(data[1, 2:, :, 5:30].compute(), STACK[1, 2:, :, 5:30])


def test_axes_that_a_file_does_not_name_are_asked_for(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[0, :, 0], metadata=None)
    with pytest.raises(UnknownAxes, match="--axes ZYX or --axes TYX or --axes CYX"):
        read_image(tmp_path / "a.tif")
    assert read_image(tmp_path / "a.tif", "tyx").time_axis == 0
    with pytest.raises(ValueError, match="3 different letters"):
        read_image(tmp_path / "a.tif", "ZZX")


def test_a_cube_of_spectra_is_offered_its_channels_last(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([GREY] * 100))
    with pytest.raises(UnknownAxes, match="--axes YXC"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("memory", ["1GB", "50KB"])
def test_planes_that_were_appended_are_one_stack(tmp_path, monkeypatch, memory):
    monkeypatch.setenv("MMSEG_MEMORY", memory)
    for plane in STACK[0, :, 0]:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    assert np.array_equal(np.asarray(read_image(tmp_path / "a.tif", "TYX").data), STACK[0, :, 0])


def test_one_of_several_series_is_asked_for_but_a_thumbnail_is_none(tmp_path):
    for name, kind in (("two.tif", 0), ("thumbnail.tif", 1)):
        with tifffile.TiffWriter(tmp_path / name) as file:
            file.write(GREY, metadata=None)
            file.write(GREY[:7, :20], metadata=None, subfiletype=kind)
    with pytest.raises(SeveralSeries, match="--series"):
        read_image(tmp_path / "two.tif")
    assert read_image(tmp_path / "two.tif", series=1).data.shape == (7, 20)
    assert read_image(tmp_path / "thumbnail.tif").data.shape == GREY.shape


STACKS = {
    "imagej.tif": tiff(STACK, imagej=True),
    "imagej-zip.tif": tiff(STACK, imagej=True, compression="zlib"),
    "pages.tif": tiff(STACK[0, :, 0], metadata=None, compression="lzw"),
    "shaped.tif": tiff(STACK, photometric="minisblack"),
    "stack.ome.tif": tiff(STACK, photometric="minisblack"),
    "volume.nii": lambda path: nibabel.Nifti1Image(STACK[0, 0], None).to_filename(path),
    "volume.nii.gz": lambda path: nibabel.Nifti1Image(STACK[0, 0], None).to_filename(path),
    "photo.jpg": picture(RGB),
    "grey.png": picture(GREY),
}


@pytest.mark.parametrize("kept", [0, 0.05, 0.5, 0.85])
@pytest.mark.parametrize("name", STACKS)
def test_a_file_that_is_cut_short_is_refused(tmp_path, name, kept):
    path = tmp_path / name
    STACKS[name](path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match=r"cannot be read|cut short"):
        read_image(path)


def absurd_tiff(path, compression):
    tifffile.imwrite(path, GREY, metadata=None, compression=compression)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages.first.tags[tag].overwrite(400_000)


def absurd_ome(path, size):
    tifffile.imwrite(path, STACK[0, :, 0], metadata={"axes": "ZYX"})
    tifffile.tiffcomment(path, re.sub(f'{size}="\\d+"', f'{size}="1000000000"', tifffile.tiffcomment(path)))


def absurd_zarr(path):
    zarr.create_array(path, shape=(10**5, 10**5), chunks=GREY.shape, dtype="u1")[:48, :64] = GREY


def absurd_png(path):
    whole = imagecodecs.png_encode(GREY)
    header = b"IHDR" + struct.pack(">II", 40_000, 40_000) + whole[24:29]
    path.write_bytes(whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:])


def absurd_nifti(path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((3000, 3000, 3000))
    path.write_bytes(gzip.compress(header.binaryblock + bytes(1000)))


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("raw.tif", lambda path: absurd_tiff(path, None), "too small for the shape"),
        ("zip.tif", lambda path: absurd_tiff(path, "zlib"), "too small for the shape"),
        ("z.ome.tif", lambda path: absurd_ome(path, "SizeZ"), "too small for the shape"),
        ("x.ome.tif", lambda path: absurd_ome(path, "SizeX"), "too small for the shape"),
        ("c.zarr", absurd_zarr, "holds no data"),
        ("a.png", absurd_png, "too small for the shape"),
        ("a.nii.gz", absurd_nifti, "too small for the shape"),
        ("a.zarr", lambda path: zarr.create_array(path, shape=(10**9, 10**9), chunks=(9, 9), dtype="u1"), "limit"),
        ("b.zarr", lambda path: zarr.create_array(path, shape=(10**5, 10**5), dtype="u1"), "holds no data"),
    ],
)
def test_a_header_with_absurd_dimensions_is_refused(tmp_path, name, save, message):
    save(tmp_path / name)
    with pytest.raises(ValueError, match=message):
        read_image(tmp_path / name)


def test_labels_are_a_palettes_indices_or_numbered_colours(tmp_path):
    palette_picture(tmp_path / "indices.png")
    assert np.array_equal(read_labels(tmp_path / "indices.png"), INDICES)
    Image.fromarray(np.array([[0, 0, 0], [0, 0, 9], [9, 0, 0]], np.uint8)[TRUTH - 1]).save(tmp_path / "colours.png")
    assert np.array_equal(read_labels(tmp_path / "colours.png"), TRUTH - 1)
