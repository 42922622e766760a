import json
import pickle

import h5py
import imagecodecs
import instrument_samples as samples
import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from file_samples import save_ome_set
from PIL import Image

from napari_mmseg.files.formats import files_of, is_image
from napari_mmseg.files.masks import read_mask
from napari_mmseg.files.read import read_image
from napari_mmseg.files.stored import SeveralSeries, UnknownAxes
from napari_mmseg.files.write import write_labels

VOLUME = np.random.default_rng(0).integers(1, 4000, (5, 20, 30), np.uint16)
PLANE, OTHER = VOLUME[0], VOLUME[::-1].copy()
GREY = (PLANE // 16).astype(np.uint8)
NANOMETRES = [(2000, "nm"), (500, "nm"), (500, "nm")]
STEPS = np.diag([0.5, 0.5, 2])

# Each holds VOLUME, with these steps along Z, Y and X.
VOLUMES = {
    "a.czi": (lambda p: samples.save_czi(p, VOLUME[None, None, None], {"X": 5e-7, "Y": 5e-7, "Z": 2e-6}), "µm"),
    "a.nd2": (lambda p: samples.save_nd2(p, VOLUME[None, ..., None], 0.5), "µm"),
    "a.dm3": (lambda p: samples.save_dm(p, VOLUME, NANOMETRES), "µm"),
    "a.dm4": (lambda p: samples.save_dm(p, VOLUME, NANOMETRES), "µm"),
    "a.lif": (lambda p: samples.save_lif(p, {"one": VOLUME[None, :, None]}), "µm"),
    "a.lsm": (lambda p: samples.save_lsm(p, VOLUME), "µm"),
    "a.mrc": (lambda p: samples.save_mrc(p, VOLUME, (0.5, 0.5, 2)), "Å"),
    "a.rec": (lambda p: samples.save_mrc(p, VOLUME.astype(">u2"), (0.5, 0.5, 2)), "Å"),
    "a.mha": (lambda p: samples.save_metaimage(p, VOLUME.astype(">u2"), ElementSpacing="0.5 0.5 2"), "mm"),
    "a.mhd": (lambda p: samples.save_metaimage(p, VOLUME, ElementSpacing="0.5 0.5 2", DistanceUnits="um"), "µm"),
    "a.h5": (lambda p: samples.save_hdf5(p, VOLUME.T[..., None], "xyzc", element_size_um=[2, 0.5, 0.5]), "µm"),
    "series": (lambda p: samples.save_dicom_series(p, VOLUME, PixelSpacing=[0.5, 0.5]), "mm"),
}
# These can be decoded only in one piece.
PACKED = {
    "a.map.gz": (lambda p: samples.save_mrc(p, VOLUME, (0.5, 0.5, 2)), "Å"),
    "packed.mha": (lambda p: samples.save_metaimage(p, VOLUME, True, ElementSpacing="0.5 0.5 2"), "mm"),
    "a.nrrd": (lambda p: samples.save_nrrd(p, VOLUME, space_directions=STEPS, space_units=["microns"] * 3), "µm"),
    "slicer.nhdr": (lambda p: samples.save_nrrd(p, VOLUME, space_directions=STEPS, space="LPS"), "mm"),
    "bare.nrrd": (lambda p: samples.save_nrrd(p, VOLUME, spacings=[0.5, 0.5, 2], encoding="raw"), None),
}


@pytest.mark.parametrize("name", VOLUMES | PACKED)
def test_a_volume_has_its_pixels_and_its_size(tmp_path, name):
    save, unit = (VOLUMES | PACKED)[name]
    save(tmp_path / name)
    image = read_image(tmp_path / name)
    assert is_image(tmp_path / name)
    assert (image.axes, image.unit, image.data.dtype) == ("ZYX", unit, np.uint16)
    assert image.spacing == pytest.approx((2, 0.5, 0.5))
    assert np.array_equal(image.data, VOLUME)


@pytest.mark.parametrize("name", VOLUMES)
def test_a_large_volume_is_read_in_pieces_also_on_a_cluster(tmp_path, monkeypatch, name):
    VOLUMES[name][0](tmp_path / name)
    monkeypatch.setenv("MMSEG_MEMORY", "20KB")
    data = pickle.loads(pickle.dumps(read_image(tmp_path / name).data))
    assert np.array_equal(data[1:4, 3:, ::2].compute(), VOLUME[1:4, 3:, ::2])
    assert np.array_equal(data[2, 7].compute(), VOLUME[2, 7])


BOTH = np.stack([OTHER, VOLUME])
POSITIONS = {
    "a.czi": lambda path: samples.save_czi(path, BOTH[:, None, None]),
    "a.nd2": lambda path: samples.save_nd2(path, BOTH[..., None]),
    "tiles.lif": lambda path: samples.save_lif(path, {"scan": BOTH[:, :, None]}),
    "images.lif": lambda path: samples.save_lif(path, {"one": BOTH[:1, :, None], "two": BOTH[1:, :, None]}),
    "a_MMStack.ome.tif": lambda path: samples.save_micromanager(path, BOTH.swapaxes(0, 1)),
    "a.h5": lambda path: [samples.save_hdf5(path, BOTH[n], "zyx", f"group/{n}") for n in (0, 1)],
    "study": lambda path: [samples.save_dicom_series(path, BOTH[n], prefix=f"{n}-", series=f"1.{n}") for n in (0, 1)],
}


@pytest.mark.parametrize("name", POSITIONS)
def test_each_position_tile_or_dataset_is_a_series(tmp_path, name):
    POSITIONS[name](tmp_path / name)
    with pytest.raises(SeveralSeries, match="holds 2 images"):
        read_image(tmp_path / name)
    assert np.array_equal([read_image(tmp_path / name, series=n).data for n in (0, 1)], BOTH)


UNCALIBRATED = {
    "a.czi": lambda path: samples.save_czi(path, VOLUME[None, None, None], {"X": 0, "Y": 0}),
    "a.nd2": lambda path: samples.save_nd2(path, VOLUME[None, ..., None]),
    "diffraction.dm4": lambda path: samples.save_dm(path, PLANE, [(0.5, "1/nm")] * 2),
    "a.mrc": lambda path: samples.save_mrc(path, VOLUME, (0, 0, 0)),
    "imod.mrc": lambda path: samples.save_mrc(path, VOLUME, (1, 1, 1)),
    "itk.mha": lambda path: samples.save_metaimage(path, VOLUME, ElementSpacing="1 1 1"),
    "itk.nrrd": lambda path: samples.save_nrrd(path, VOLUME, space="LPS", space_directions=np.eye(3)),
    "x-ray.dcm": lambda path: samples.save_dicom(path, PLANE, PixelSpacing=None),
    "a.hdr": lambda path: samples.save_envi(path, VOLUME, map_info="{Arbitrary, 1, 1, 0, 0, 1, 1}"),
}


@pytest.mark.parametrize("name", UNCALIBRATED)
def test_a_placeholder_is_no_size(tmp_path, name):
    UNCALIBRATED[name](tmp_path / name)
    assert read_image(tmp_path / name).unit is None


def test_channels_have_their_names(tmp_path):
    samples.save_nd2(tmp_path / "a.nd2", np.moveaxis(BOTH, 0, -1)[None])
    image = read_image(tmp_path / "a.nd2")
    assert (image.axes, image.channel_names) == ("CZYX", ("dye 0", "dye 1"))
    assert np.array_equal(image.data, BOTH)


@pytest.mark.parametrize("memory", ["1GB", "9KB"])
def test_what_lies_between_the_tiles_of_a_mosaic_is_masked(tmp_path, monkeypatch, memory):
    monkeypatch.setenv("MMSEG_MEMORY", memory)
    samples.save_czi(tmp_path / "a.czi", VOLUME[:2, None, None, None], corners=[(100, -30), (120, 0)])
    image = read_image(tmp_path / "a.czi")
    assert np.array_equal(np.asarray(image.mask), np.kron(np.eye(2), np.ones(PLANE.shape)))
    assert np.array_equal(np.asarray(image.data)[20:, 30:], VOLUME[1])


def test_a_slide_has_its_size_and_not_its_label(tmp_path):
    rgb = np.dstack([GREY, GREY // 2, 255 - GREY])
    samples.save_svs(tmp_path / "a.svs", rgb)
    image = read_image(tmp_path / "a.svs")
    assert (image.rgb, image.spacing, image.unit) == (True, (0.499, 0.499), "µm")
    assert np.array_equal(image.data, rgb)


def test_a_micromanager_file_of_one_position_stands_for_that(tmp_path):
    paths = [tmp_path / f"a_MMStack_Pos{n}.ome.tif" for n in (0, 1)]
    for n, path in enumerate(paths):
        samples.save_micromanager(path, BOTH[n, :, None], positions=[n], n_positions=2)
    assert np.array_equal([read_image(path).data for path in paths], BOTH)
    assert np.array_equal(read_image(paths[0], series=1).data, VOLUME)
    assert files_of(paths[1]) == [paths[1]]


@pytest.mark.parametrize("memory", ["1GB", "20KB"])
@pytest.mark.parametrize("header", [None, "set0.ome.tif", "set.companion.ome"])
def test_any_file_of_an_ome_set_gives_the_whole_image(tmp_path, monkeypatch, header, memory):
    monkeypatch.setenv("MMSEG_MEMORY", memory)
    paths = save_ome_set(tmp_path, VOLUME, header)
    image = read_image(paths[3])
    assert np.array_equal(np.asarray(image.data), VOLUME)
    assert image.spacing == (2, 0.5, 0.5)
    assert files_of(paths[3]) == sorted(tmp_path.iterdir())


@pytest.mark.parametrize("kept", [None, 600])
def test_an_ome_set_with_a_file_missing_or_cut_short_is_refused(tmp_path, kept):
    paths = save_ome_set(tmp_path, VOLUME, "set.companion.ome")
    paths[2].write_bytes(paths[2].read_bytes()[:kept]) if kept else paths[2].unlink()
    with pytest.raises(ValueError, match="cut short"):
        read_image(paths[0])


def jeol_sem(path):
    Image.fromarray(GREY).save(path, dpi=(254, 254))
    notes = "$CM_MAG 30\n$$SM_MICRON_BAR 3\n$$SM_MICRON_MARKER 10um\n$CM_FULL_SIZE 30 16\n"
    path.with_suffix(".txt").write_text(notes, newline="\r\n")


def jeol_tem(path, mode):
    optics = f"<ModeString>{mode}</ModeString><SelectorValue>5000</SelectorValue>"
    text = f"<TemReporter><Eos><EosMode>eosTEM</EosMode></Eos><ImageFormingSystem>{optics}</ImageFormingSystem>"
    options = {"description": f"{text}</TemReporter>", "resolution": (1000, 1000), "resolutionunit": "centimeter"}
    samples.save_with_text(path, GREY, 271, "JEOL Ltd.", **options)


def with_text(code, text):
    return lambda path: samples.save_with_text(path, GREY, code, text)


def velox(unit):
    sides = f'<X unit="{unit}">2e-9</X><Y unit="{unit}">2e-9</Y>'
    return with_text(34683, f"<Metadata><BinaryResult><PixelSize>{sides}</PixelSize></BinaryResult></Metadata>")


TIA = [(65450, 5, 1, (5_000_000, 1), True), (65451, 5, 1, (5_000_000, 1), True), (65452, "H", 1, 3, True)]
PHENOM = '<FeiImage><databarHeight>4</databarHeight><pixelWidth unit="nm">70</pixelWidth></FeiImage>'
# The pixel size in µm, and the rows above the data bar.
SCANS = {
    "fei.tif": (lambda path: samples.save_fei(path, GREY, rows=16), 3.4, 16),
    "fei-rgb.tif": (lambda path: samples.save_fei(path, np.dstack([GREY] * 3), rows=16), 3.4, 16),
    "fei-no-bar.tif": (lambda path: samples.save_fei(path, GREY, rows=20), 3.4, 20),
    "fei-camera.tif": (with_text(34682, "[IRBeam]\nHFW=0.003\n[Image]\nResolutionX=30\nResolutionY=16\n"), 100, 16),
    "phenom.tif": (with_text(34683, PHENOM), 0.07, 16),
    "tia.tif": (lambda path: tifffile.imwrite(path, GREY, extratags=TIA), 0.002, 20),
    "velox.tif": (velox("m"), 0.002, 20),
    "velox-diffraction.tif": (velox("1/m"), None, 20),
    "zeiss.tif": (with_text(34118, "0\nAP_IMAGE_PIXEL_SIZE\nImage Pixel Size = 2.5 µm\n"), 2.5, 20),
    "zeiss-for-1024.tif": (with_text(34118, "0\nAP_PIXEL_SIZE\nPixel Size = 30 nm\n"), 1.024, 20),
    "zeiss-old.tif": (with_text(34118, "0\n0\n0\n3e-8\n"), 1.024, 20),
    "jeol.tif": (jeol_sem, 10 / 3, 16),
    "jeol.bmp": (jeol_sem, 10 / 3, 16),
    "jeol-tem.tif": (lambda path: jeol_tem(path, "MAG"), 0.002, 20),
    "jeol-diffraction.tif": (lambda path: jeol_tem(path, "DIFF"), None, 20),
}


@pytest.mark.parametrize("name", SCANS)
def test_an_electron_micrograph_has_its_size_and_its_data_bar_is_masked(tmp_path, name):
    save, microns, rows = SCANS[name]
    save(tmp_path / name)
    image = read_image(tmp_path / name)
    assert np.array_equal(image.data, GREY)
    assert (image.spacing, image.unit) == ((pytest.approx((microns, microns)), "µm") if microns else (None, None))
    inside = np.ones(GREY.shape, bool) if image.mask is None else image.mask
    assert inside[:rows].all()
    assert not inside[rows:].any()


def test_an_mrcs_axes_are_put_in_order_and_a_stack_is_no_volume(tmp_path):
    samples.save_mrc(tmp_path / "a.map", VOLUME.transpose(1, 2, 0), mapc=3, mapr=1, maps=2)
    image = read_image(tmp_path / "a.map")
    assert (image.axes, image.spacing) == ("ZYX", (1, 2, 3))
    assert np.array_equal(image.data, VOLUME)
    samples.save_mrc(tmp_path / "tilts.mrc", VOLUME, ispg=0, mz=1)
    assert read_image(tmp_path / "tilts.mrc").axes == "TYX"


@pytest.mark.parametrize(("flags", "dtype"), [(0, np.uint8), (1, np.int8)])
def test_imod_says_whether_its_bytes_are_signed(tmp_path, flags, dtype):
    samples.save_mrc(tmp_path / "a.mrc", GREY.view(np.int8))
    with (tmp_path / "a.mrc").open("r+b") as file:
        file.seek(152)
        file.write(np.array([1146047817, flags], "<i4").tobytes())
    assert np.array_equal(read_image(tmp_path / "a.mrc").data, GREY.view(dtype))


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_an_envi_cube_has_its_bands_first_and_is_calibrated(tmp_path, interleave):
    fields = {"wavelength": "{1,2,3,4,5}", "wavelength_units": "nm", "data_gain_values": "{1,2,3,4,5}"}
    fields |= {"map_info": "{UTM, 1, 1, 0, 0, 30, 20, 13, North, WGS-84, units=Meters}", "byte_order": 1}
    samples.save_envi(tmp_path / "a.hdr", VOLUME.astype(">u2"), interleave, **fields)
    image = read_image(tmp_path / "a.hdr")
    assert (image.axes, image.spacing, image.unit, image.channel_names[1]) == ("CYX", (20, 30), "m", "2 nm")
    assert np.array_equal(image.data, VOLUME * np.arange(1, 6)[:, None, None])


def test_ilastiks_resolutions_have_their_units(tmp_path):
    tags = {"axes": [{"key": key, "resolution": step} for key, step in zip("tyx", (3, 500, 0.25), strict=True)]}
    units = {"t": "sec", "y": "nm", "x": "μm"}
    samples.save_hdf5(tmp_path / "a.h5", VOLUME, axistags=json.dumps(tags), axis_units=json.dumps(units))
    calibration = read_image(tmp_path / "a.h5").calibration
    assert (calibration.steps, calibration.unit, calibration.time_unit) == ({"T": 3, "Y": 0.5, "X": 0.25}, "µm", "s")


def test_hdf5_without_axis_tags_is_asked_about_and_one_that_is_empty_is_refused(tmp_path):
    samples.save_hdf5(tmp_path / "a.h5", VOLUME, element_size_um=[2, 0.5, 0.5])
    with pytest.raises(UnknownAxes):
        read_image(tmp_path / "a.h5")
    assert read_image(tmp_path / "a.h5", "ZYX").spacing == (2, 0.5, 0.5)
    with h5py.File(tmp_path / "empty.h5", "w") as file:
        file.create_dataset("never written", (20, 30), "u1")
    with pytest.raises(ValueError, match="holds no data"):
        read_image(tmp_path / "empty.h5")


def test_files_of_other_kinds_with_these_endings_are_no_images(tmp_path):
    for name in ("linker.map", "analyze.hdr", "philips.rec", "README"):
        (tmp_path / name).write_bytes(bytes(400))
        assert not is_image(tmp_path / name)


def test_dicom_slices_are_each_rescaled_and_their_padding_is_left_out(tmp_path):
    for n in range(3):
        stated = {"RescaleSlope": n + 1, "RescaleIntercept": -1024, "PixelPaddingValue": int(PLANE[0, 0])}
        samples.save_dicom(tmp_path / f"{n}.dcm", PLANE, position=(0, 0, n), **stated)
    values = np.where(PLANE[0, 0] == PLANE, np.nan, PLANE) * np.arange(1, 4)[:, None, None] - 1024
    np.testing.assert_array_equal(read_image(tmp_path).data, values)


SAGITTAL = np.array([[0, 0, 2, -10], [-0.25, 0, 0, -20], [0, -0.5, 0, -30], [0, 0, 0, 1]])
SAGITTAL_STEPS = np.array([[0, 0.25, 0], [0, 0, -0.5], [-2, 0, 0]])
PLACED = {
    "series": lambda p: samples.save_dicom_series(p, VOLUME, (-2, 0, 0), ImageOrientationPatient=[0, 1, 0, 0, 0, -1]),
    "a.nrrd": lambda p: samples.save_nrrd(
        p, VOLUME, space="LPS", space_directions=SAGITTAL_STEPS, space_origin=[10, 20, -30]
    ),
    "a.mha": lambda p: samples.save_metaimage(
        p, VOLUME, ElementSpacing="0.25 0.5 2", TransformMatrix="0 1 0 0 0 -1 -1 0 0", Offset="10 20 -30"
    ),
}


@pytest.mark.parametrize("name", PLACED)
def test_nifti_labels_lie_on_a_medical_volume_and_a_mirrored_mask_does_not(tmp_path, name):
    PLACED[name](tmp_path / name)
    image = read_image(tmp_path / name)
    write_labels(tmp_path / "labels.nii", image.data > 2000, image.calibration)
    written = nibabel.load(tmp_path / "labels.nii")
    assert np.allclose(written.affine, SAGITTAL)
    assert np.array_equal(written.dataobj, VOLUME.T > 2000)
    assert np.array_equal(read_mask(tmp_path / "labels.nii", image), VOLUME > 2000)
    written.slicer[:, ::-1].to_filename(tmp_path / "mirrored.nii")
    with pytest.raises(ValueError, match="affine"):
        read_mask(tmp_path / "mirrored.nii", image)


def test_a_dicom_series_with_a_gap_has_no_size_and_a_copy_counts_once(tmp_path):
    for n in (0, 1, 3):
        samples.save_dicom(tmp_path / str(n), VOLUME[n], position=(0, 0, n))
    (tmp_path / "copy").write_bytes((tmp_path / "1").read_bytes())
    image = read_image(tmp_path)
    assert np.array_equal(image.data, VOLUME[[0, 1, 3]])
    assert image.spacing is None


def test_a_dicom_series_that_was_taken_twice_is_a_time_lapse(tmp_path):
    for time in (1, 0):
        samples.save_dicom_series(tmp_path, BOTH[time], prefix=f"{1 - time}-", TriggerTime=100 * time)
    image = read_image(tmp_path)
    assert image.axes == "TZYX"
    assert np.array_equal(image.data, BOTH)
    (tmp_path / "0-0").unlink()
    with pytest.raises(ValueError, match="incomplete"):
        read_image(tmp_path)


def test_the_frames_of_an_enhanced_dicom_go_by_their_own_positions(tmp_path):
    frames = [
        samples.functional_group(PlanePositionSequence={"ImagePositionPatient": [0, 0, -3 * n]}) for n in range(5)
    ]
    shared = [samples.functional_group(PixelValueTransformationSequence={"RescaleSlope": 2, "RescaleIntercept": 1})]
    samples.save_dicom(
        tmp_path / "a.dcm", VOLUME, PerFrameFunctionalGroupsSequence=frames, SharedFunctionalGroupsSequence=shared
    )
    image = read_image(tmp_path / "a.dcm")
    assert image.spacing == (3, 0.5, 0.25)
    assert np.array_equal(image.data, 2 * VOLUME[::-1] + 1)


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("syntax", [pydicom.uid.JPEGLosslessSV1, pydicom.uid.JPEGLSLossless])
def test_losslessly_compressed_dicom_keeps_its_negative_values(tmp_path, syntax, bits):
    values = PLANE.astype(np.int16) - 2000
    stored = values.view(np.uint16) & (2**bits - 1)
    if syntax == pydicom.uid.JPEGLSLossless:
        encoded = imagecodecs.jpegls_encode(stored)
    else:
        encoded = imagecodecs.jpeg8_encode(stored, lossless=True, bitspersample=bits)
    dataset = samples.dicom_slice(values, BitsStored=bits, HighBit=bits - 1)
    dataset.PixelData, dataset.file_meta.TransferSyntaxUID = pydicom.encaps.encapsulate([bytes(encoded)]), syntax
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    assert np.array_equal(read_image(tmp_path / "a.dcm").data, values)
