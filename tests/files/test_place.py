"""Results must lie on their image in other programs. ITK is the reader of 3D Slicer and ITK-SNAP."""

from dataclasses import replace
from functools import partial

import instrument_samples as samples
import mrcfile
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image
from scipy.spatial.transform import Rotation

from napari_mmseg.document.opening import read_layers
from napari_mmseg.files import nifti_write
from napari_mmseg.files.masks import read_mask
from napari_mmseg.files.pieces import unreported
from napari_mmseg.files.read import read_image, read_labels
from napari_mmseg.files.write import write_labels

# Every voxel has a value of its own, and serves as its own label.
VOLUME = np.random.default_rng(0).permutation(np.arange(1, 211, dtype=np.uint16)).reshape(5, 6, 7)
PLANE = VOLUME[0].astype(np.uint8)
BLOCKS = np.kron(PLANE, np.ones((8, 8), np.uint8))  # JPEG's decoders agree on flat blocks.
OBLIQUE, TURNED = (
    Rotation.from_rotvec([0.3, -0.5, 0.8]).as_matrix(),
    Rotation.from_rotvec([0, 0, 0.5]).as_matrix()[:2, :2],
)
TILTED = [1, 0, 0, 0, 0.8, -0.6]

sitk.ProcessObject.SetGlobalWarningDisplay(False)  # Printing them crashes the C++ runtime of Wine 8.


def by_itk(pixels, direction=None, steps=(0.25, 0.5, 2), origin=(10, -20, 30)):
    def save(path):
        image = sitk.GetImageFromArray(pixels)
        if direction is not None:
            image.SetDirection(np.ravel(direction).tolist())
            image.SetSpacing(steps[: pixels.ndim])
            image.SetOrigin(origin[: pixels.ndim])
        sitk.WriteImage(image, path)

    return save


def tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, photometric="minisblack", **options)


def picture(pixels, orientation=1, **options):
    exif = Image.Exif()
    exif[274] = orientation
    return lambda path: Image.fromarray(pixels).save(path, exif=exif, **options)


def series(**attributes):
    return partial(samples.save_dicom_series, volume=VOLUME, **attributes)


def series_with_a_gap(folder):
    folder.mkdir()
    for plane, depth in zip(VOLUME, (0, 2, 4, 8, 10), strict=True):
        samples.save_dicom(folder / f"{depth}.dcm", plane, position=(10, 20, depth))


def radiograph(path, calibrated=None):
    dataset = samples.dicom_slice(VOLUME[0], ImagerPixelSpacing=[0.2, 0.1], PixelSpacing=calibrated)
    dataset.SOPClassUID = pydicom.uid.DigitalXRayImageStorageForPresentation
    del dataset.ImagePositionPatient, dataset.ImageOrientationPatient
    dataset.save_as(path, enforce_file_format=True)


def spect(path):
    dataset = samples.dicom_slice(VOLUME, SpacingBetweenSlices=2, SOPClassUID=pydicom.uid.NuclearMedicineImageStorage)
    del dataset.ImagePositionPatient, dataset.ImageOrientationPatient
    detector = {"ImagePositionPatient": [1, 2, 3], "ImageOrientationPatient": TILTED}
    dataset.update(samples.functional_group(DetectorInformationSequence=detector))
    dataset.save_as(path, enforce_file_format=True)


def slices(folder):
    folder.mkdir()
    for number, plane in enumerate(VOLUME):
        tifffile.imwrite(folder / f"{number}.tif", plane)


def nifti(affine, unit="mm"):
    def save(path):
        volume = nibabel.Nifti1Image(VOLUME.T, affine)
        volume.header.set_xyzt_units(unit)
        volume.to_filename(path)

    return save


mrc, nrrd, metaimage = (
    partial(partial, save, volume=VOLUME) for save in (samples.save_mrc, samples.save_nrrd, samples.save_metaimage)
)
MICRONS = {"axes": "ZYX", "unit": "um", "spacing": 3, "xorigin": 4}
FILES = {
    **{
        f"{name}.{ending}": save
        for ending in ("nrrd", "nhdr", "mha", "mhd", "nii.gz", "h5")
        for name, save in {
            "default": by_itk(VOLUME),
            "oblique": by_itk(VOLUME, OBLIQUE),
            "mirrored": by_itk(VOLUME, OBLIQUE * [1, -1, 1]),
            "flat": by_itk(VOLUME[0]),
            "flat-turned": by_itk(VOLUME[0], TURNED),
            "flat-mirrored": by_itk(VOLUME[0], TURNED * [1, -1]),
        }.items()
    },
    "ras.nrrd": nrrd(space="RAS", space_directions=np.eye(3)),
    "las.nrrd": nrrd(space="LAS", space_directions=OBLIQUE * 2, space_origin=[1, 2, 3]),
    "microns.nrrd": nrrd(space_dimension=3, space_directions=np.diag([1, 2, 3]), space_units=["um"] * 3),
    "spacings.nrrd": nrrd(spacings=[-1, 2, 3], axis_mins=[4, 5, 6]),
    "nodes.nrrd": nrrd(spacings=[1, 2, 3], axis_mins=[4, 5, 6], centerings=["node"] * 3),
    "microns.mha": metaimage(ElementSpacing="1 2 3", DistanceUnits="um"),
    "microns.nii": nifti(np.diag([2, -3, 4, 1]), "micron"),
    "unplaced.nii": nifti(None),
    "sized.mrc": mrc(origin=(5, 6, 7)),
    "unsized.mrc": mrc(angstroms=(0, 0, 0)),
    "started.mrc": mrc(nxstart=3, nzstart=-2),
    "permuted.mrc": mrc(mapc=3, mapr=1, maps=2, origin=(5, 6, 7)),
    "flat.mrc": partial(samples.save_mrc, volume=VOLUME[0]),
    "stack.tif": tiff(VOLUME),
    "flat.tif": tiff(PLANE),
    "imagej.tif": tiff(VOLUME, imagej=True, resolution=(2, 4), metadata=MICRONS),
    "a.ome.tif": tiff(VOLUME, metadata={"axes": "ZYX"} | {f"PhysicalSize{axis}": 0.5 for axis in "XYZ"}),
    "dpi.tif": tiff(VOLUME, resolution=(300, 150), resolutionunit="inch"),
    "metric.tif": tiff(PLANE, resolution=(20000, 10000), resolutionunit="centimeter"),
    **{f"orientation-{n}.tif": tiff(PLANE, extratags=[(274, "H", 1, n, False)]) for n in range(2, 9)},
    "flat.lsm": partial(samples.save_lsm, volume=VOLUME[:1]),
    "sized.lsm": partial(samples.save_lsm, volume=VOLUME[:1], info_bytes=512),
    "slices": slices,
    "plain.png": picture(PLANE, dpi=(300, 300)),
    "sized.png": by_itk(PLANE, np.eye(2), origin=(0, 0)),
    "plain.bmp": picture(PLANE),
    "dpi.jpg": picture(BLOCKS, dpi=(300, 150), quality=100),
    **{f"exif-{n}.jpg": picture(BLOCKS, n, quality=100) for n in range(2, 9)},
    "dicom-axial": series(),
    "dicom-oblique": series(step=2 * OBLIQUE[:, 2], ImageOrientationPatient=OBLIQUE.T[:2].ravel().round(8).tolist()),
    "dicom-tilted": series(ImageOrientationPatient=TILTED),
    "dicom-gap": series_with_a_gap,
    "slice.dcm": partial(samples.save_dicom, pixels=VOLUME[0], position=(1, 2, 3), ImageOrientationPatient=TILTED),
    "radiograph.dcm": radiograph,
    "calibrated-radiograph.dcm": partial(radiograph, calibrated=[0.5, 0.25]),
    "spect.dcm": spect,
    "frames.dcm": partial(samples.save_enhanced_dicom, volume=VOLUME),
    "frames-downwards.dcm": partial(samples.save_enhanced_dicom, volume=VOLUME, step=(0, 0, -3)),
    "frames-tilted.dcm": partial(samples.save_enhanced_dicom, volume=VOLUME, orientation=TILTED),
}


def opened(folder, name):
    """Save a file, and return its path and the options that it needs."""
    FILES[name](folder / name)
    options = {"series": 1} if name.endswith(".h5") else {}
    is_unnamed = name in ("stack.tif", "dpi.tif") or (name.endswith(".h5") and "flat" not in name)
    return folder / name, options | {"axes": "ZYX" if is_unnamed else None}


def read_by_itk(path):
    if not path.is_dir():
        image = sitk.ReadImage(path)
        return sitk.VectorIndexSelectionCast(image, 0) if image.GetNumberOfComponentsPerPixel() > 1 else image
    files = sorted(map(str, path.glob("*.tif"))) or sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path))
    return sitk.ReadImage(files)


@pytest.mark.parametrize("spacing", [None, [0.7]])
@pytest.mark.parametrize("name", FILES)
def test_nifti_labels_lie_on_itks_reading_of_the_image(tmp_path, name, spacing):
    path, options = opened(tmp_path, name)
    file = read_image(path, **options)
    write_labels(tmp_path / "labels.nii.gz", file.data, file.calibration.with_spacing(spacing, spacing and "um"))
    image, labels = read_by_itk(path), sitk.ReadImage(tmp_path / "labels.nii.gz")
    for shift in (-0.45, 0, 0.45):  # Only the right place gives the same labels on both sides.
        origin = image.TransformContinuousIndexToPhysicalPoint([shift] * image.GetDimension())
        grid = image.GetSize(), sitk.Transform(), sitk.sitkNearestNeighbor, origin, image.GetSpacing()
        resampled = sitk.Resample(labels, *grid, image.GetDirection())
        np.testing.assert_array_equal(sitk.GetArrayFromImage(resampled), sitk.GetArrayFromImage(image))


@pytest.mark.parametrize("info_bytes", [464, 512])
def test_nifti_labels_have_itks_grid_of_an_lsm_stack(tmp_path, info_bytes):
    """ITK loses count of the planes among the thumbnails, so there are no pixels to compare."""
    samples.save_lsm(tmp_path / "a.lsm", VOLUME, info_bytes)
    file, reader = read_image(tmp_path / "a.lsm"), sitk.ImageFileReader()
    write_labels(tmp_path / "labels.nii", file.data, file.calibration)
    reader.SetFileName(str(tmp_path / "a.lsm"))
    reader.ReadImageInformation()
    labels = sitk.ReadImage(tmp_path / "labels.nii")
    for name in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        np.testing.assert_allclose(getattr(labels, name)(), getattr(reader, name)(), 1e-6)


@pytest.mark.parametrize("ending", [".nii.gz", ".tif", ".zarr"])
@pytest.mark.parametrize(
    "name",
    [
        *("dicom-tilted", "dicom-gap", "slice.dcm", "flat-turned.nrrd", "microns.nrrd", "default.mha"),
        *("started.mrc", "imagej.tif", "metric.tif", "exif-6.jpg"),
    ],
)
def test_labels_reopen_on_their_image_in_napari(tmp_path, name, ending):
    path, options = opened(tmp_path, name)
    file = read_image(path, **options)
    write_labels(tmp_path / f"labels{ending}", file.data, file.calibration)
    ((image, placed, _),), ((labels, style, kind),) = (
        read_layers(str(path)),
        read_layers(str(tmp_path / f"labels{ending}")),
    )
    assert kind == "labels"
    np.testing.assert_array_equal(labels, image)
    assert (style["axis_labels"], style["units"]) == (placed["axis_labels"], placed["units"])
    np.testing.assert_allclose([style["scale"], style["translate"]], [placed["scale"], placed["translate"]], 1e-6)


def test_nifti_maps_reopen_as_channels_on_their_image(tmp_path):
    calibration = read_image(opened(tmp_path, "imagej.tif")[0]).calibration
    maps = np.stack([VOLUME, 2 * VOLUME]).astype(np.float32)
    nifti_write.write_channels(tmp_path / "maps.nii", maps, calibration, unreported)
    file = read_image(tmp_path / "maps.nii")
    assert (file.axes, file.spacing, file.unit) == ("ZCYX", (3, 0.25, 0.5), "µm")
    np.testing.assert_array_equal(np.moveaxis(file.data, 1, 0), maps)


def test_the_sform_keeps_the_true_place_of_a_tilted_scan(tmp_path):
    file = read_image(opened(tmp_path, "dicom-tilted")[0])
    write_labels(tmp_path / "labels.nii", file.data, file.calibration)
    expected = [[-0.25, 0, 0, -10], [0, -0.4, 0, -20], [0, -0.3, 2, -30], [0, 0, 0, 1]]
    np.testing.assert_allclose(nibabel.load(tmp_path / "labels.nii").affine, expected, atol=1e-6)


@pytest.mark.parametrize(("name", "unit"), [("dicom-axial", "mm"), ("metric.tif", "micron"), ("imagej.tif", "unknown")])
def test_the_header_states_a_unit_only_if_pixdim_is_the_true_size(tmp_path, name, unit):
    file = read_image(opened(tmp_path, name)[0])
    write_labels(tmp_path / "labels.nii", file.data, file.calibration)
    assert nibabel.load(tmp_path / "labels.nii").header.get_xyzt_units()[0] == unit


@pytest.mark.parametrize("spacing", [None, [0.7]])
def test_a_mask_from_itk_fits_a_tilted_scan_and_a_mirrored_one_does_not(tmp_path, spacing):
    path, _ = opened(tmp_path, "dicom-tilted")
    file, mask = read_image(path), read_by_itk(path) > 100
    file = replace(file, calibration=file.calibration.with_spacing(spacing, None))
    sitk.WriteImage(mask, tmp_path / "mask.nii.gz")
    sitk.WriteImage(mask[:, ::-1], tmp_path / "mirrored.nii.gz")
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.nii.gz", file), VOLUME > 100)
    with pytest.raises(ValueError, match="affine"):
        read_mask(tmp_path / "mirrored.nii.gz", file)


def test_an_mrcs_tiff_labels_have_their_rows_as_fiji_shows_the_mrc(tmp_path):
    """Bio-Formats reverses the rows of an MRC, and ImageJ shows those of a TIFF as they are stored."""
    path, _ = opened(tmp_path, "sized.mrc")
    file = read_image(path)
    for name in ("labels.tif", "again.tif"):
        write_labels(tmp_path / name, file.data, file.calibration)
        np.testing.assert_array_equal(tifffile.imread(tmp_path / name), mrcfile.read(path)[:, ::-1])
        np.testing.assert_array_equal(read_labels(tmp_path / name), VOLUME)
        file = read_image(tmp_path / name)
