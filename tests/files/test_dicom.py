import pickle
import struct

import imagecodecs
import instrument_samples as samples
import numpy as np
import pydicom
import pytest
from pydicom import uid

from napari_mmseg import read_image
from napari_mmseg.files.readers import dicom_pixels

VOLUME = np.random.default_rng(0).integers(100, 4000, (5, 20, 30), np.uint16)
SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless]


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_the_header_is_not_read_again_for_each_frame(tmp_path, monkeypatch, syntax):
    samples.save_enhanced_dicom(tmp_path / "a.dcm", np.tile(VOLUME, (4, 1, 1)), syntax=syntax)
    reads, dcmread = [], pydicom.dcmread
    monkeypatch.setattr(pydicom, "dcmread", lambda *given, **options: reads.append(1) or dcmread(*given, **options))
    image = read_image(tmp_path / "a.dcm")
    assert (image.spacing, len(reads)) == ((3, 0.5, 0.25), 1 + syntax.is_deflated)
    np.testing.assert_array_equal(image.data, np.tile(VOLUME, (4, 1, 1)))


@pytest.mark.parametrize("has_table", [False, True])
@pytest.mark.parametrize("n_fragments", [1, 3])
def test_frames_in_several_fragments_are_read_lazily_and_on_a_cluster(tmp_path, monkeypatch, n_fragments, has_table):
    dataset = samples.dicom_slice(VOLUME, SpacingBetweenSlices=2)
    frames = [bytes(imagecodecs.jpegls_encode(plane)) for plane in VOLUME]
    dataset.PixelData = pydicom.encaps.encapsulate(frames, n_fragments, has_table)
    dataset.file_meta.TransferSyntaxUID = uid.JPEGLSLossless
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    monkeypatch.setenv("MMSEG_MEMORY", "20KB")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(read_image(tmp_path / "a.dcm").data)).compute(), VOLUME)


def test_a_deflated_slice_is_read_and_one_beyond_memory_is_not_inflated(tmp_path, monkeypatch):
    dataset = samples.dicom_slice(np.tile(VOLUME[0], (20, 20)))
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    np.testing.assert_array_equal(read_image(tmp_path / "a.dcm").data[:20, :30], VOLUME[0])
    monkeypatch.setenv("MMSEG_MEMORY", "100KB")
    monkeypatch.delattr(dicom_pixels.pydicom, "dcmread")
    with pytest.raises(ValueError, match="without deflation"):
        read_image(tmp_path / "a.dcm")


@pytest.mark.parametrize(
    ("stated", "spacing"),
    [
        ({}, (0.2, 0.1)),
        ({"EstimatedRadiographicMagnificationFactor": 2}, (0.1, 0.05)),
        ({"PixelSpacing": [3, 4]}, (3, 4)),
    ],
)
def test_a_radiograph_has_its_detectors_pixel_size(tmp_path, stated, spacing):
    samples.save_dicom(tmp_path / "a.dcm", VOLUME[0], ImagerPixelSpacing=[0.2, 0.1], **{"PixelSpacing": None} | stated)
    image = read_image(tmp_path / "a.dcm")
    assert (image.spacing, image.unit) == (spacing, "mm")


@pytest.mark.parametrize("ends", [(100, 900), (900, 100)])
@pytest.mark.parametrize("calibration", ["none", "rescaled", "table"])
def test_a_range_of_padding_is_left_out(tmp_path, ends, calibration):
    dataset = samples.dicom_slice(VOLUME[0], RescaleIntercept=-1024 * (calibration == "rescaled"))
    dataset.add_new("PixelPaddingValue", "US", ends[0])
    dataset.add_new("PixelPaddingRangeLimit", "US", ends[1])
    if calibration == "table":
        dataset.ModalityLUTSequence = [table := pydicom.Dataset()]
        table.add_new("LUTDescriptor", "US", [4000, 0, 16])
        table.add_new("LUTData", "US", list(range(4000, 0, -1)))
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    image = read_image(tmp_path / "a.dcm")
    inside = np.isfinite(image.data) if image.mask is None else image.mask
    np.testing.assert_array_equal(inside, VOLUME[0] > 900)
    expected = {"none": VOLUME[0], "rescaled": VOLUME[0] - 1024.0, "table": 4000 - VOLUME[0]}[calibration]
    np.testing.assert_array_equal(image.data[inside], expected[inside])


def csa_header(**fields):
    """Siemens' own header, in its second version."""
    content = b"SV10\4\3\2\1" + struct.pack("<2I", len(fields), 77)
    for name, (kind, values) in fields.items():
        content += struct.pack("<64si4s3i", name.encode(), len(values), kind, 0, len(values), 77)
        for text in (f"{value}\0".encode() for value in values):
            content += struct.pack("<4i", len(text), len(text), 77, len(text)) + text + bytes(-len(text) % 4)
    return content


def save_mosaic(path, volume, count=None, normal=None, **attributes):
    tiles = np.concatenate([volume, np.zeros_like(volume[:4])]).reshape(3, 3, 20, 30)
    dataset = samples.dicom_slice(np.block([list(row) for row in tiles]), SpacingBetweenSlices=3, **attributes)
    dataset.ImageType = ["ORIGINAL", "PRIMARY", "M", "MOSAIC"]
    if count:
        dataset.private_block(0x0019, "SIEMENS MR HEADER", create=True).add_new(0x0A, "US", count)
    if normal:
        csa = csa_header(NumberOfImagesInMosaic=(b"US", [5]), SliceNormalVector=(b"FD", normal))
        dataset.private_block(0x0029, "SIEMENS CSA HEADER", create=True).add_new(0x10, "OB", csa)
    dataset.save_as(path, enforce_file_format=True)


@pytest.mark.parametrize(("stated", "first", "depth"), [({"count": 5}, 1, 0), ({"normal": [0, 0, -1]}, -1, -12)])
def test_a_siemens_mosaic_is_a_volume(tmp_path, stated, first, depth):
    save_mosaic(tmp_path / "a.dcm", VOLUME, **stated)
    image = read_image(tmp_path / "a.dcm")
    assert (image.axes, image.spacing) == ("ZYX", (3, 0.5, 0.25))
    np.testing.assert_array_equal(image.data, VOLUME[::first])
    np.testing.assert_allclose(image.affine[:3, 3], [-30 * 0.25, -20 * 0.5, depth])


def test_a_series_of_mosaics_is_a_time_lapse_and_one_without_its_count_is_refused(tmp_path):
    for time in range(3):
        save_mosaic(tmp_path / f"{9 - time}.dcm", VOLUME + time, 5, InstanceNumber=time + 1)
    image = read_image(tmp_path)
    assert image.axes == "TZYX"
    np.testing.assert_array_equal(image.data, [VOLUME + time for time in range(3)])
    save_mosaic(tmp_path / "anonymised.dcm", VOLUME)
    with pytest.raises(ValueError, match="mosaic that has lost the count"):
        read_image(tmp_path / "anonymised.dcm")
