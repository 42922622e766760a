import numpy as np
import pytest
import tifffile
from file_samples import stripes
from instrument_samples import save_envi

from napari_mmseg import read_image, write_labels
from napari_mmseg.files.formats import is_image

CUBE = np.stack([stripes((24, 36), seed=seed)[0] for seed in range(9)]).astype(np.float32)
BANDS = {"wavelength": "{\n" + ",\n".join(map(str, range(400, 490, 10))) + "}", "wavelength_units": "Nanometers"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_header_is_read_in_any_editors_encoding(tmp_path, encoding):
    names = ", ".join(f"{angle}°" for angle in range(9))
    save_envi(tmp_path / "a.hdr", CUBE, data_type=4, description="{at 20 °C,\nbands = 2}", band_names=f"{{{names}}}")
    text = (tmp_path / "a.hdr").read_text()
    (tmp_path / "a.hdr").write_text(text, encoding, newline="\r\n")
    image = read_image(tmp_path / "a.hdr")
    assert is_image(tmp_path / "a.hdr")
    assert image.channel_names[1] == "1°"
    np.testing.assert_array_equal(image.data, CUBE)


@pytest.mark.parametrize("memory", ["1GB", "100KB"])
@pytest.mark.parametrize(("empty", "stated"), [(np.nan, {}), (-9999, {"data_ignore_value": -9999})])
def test_bands_without_any_value_are_dropped(tmp_path, monkeypatch, empty, stated, memory):
    monkeypatch.setenv("MMSEG_MEMORY", memory)
    cube, kept = CUBE.copy(), [1, 2, 3, 6, 7, 8]
    cube[[0, 4, 5]] = empty
    save_envi(tmp_path / "a.hdr", cube, data_type=4, **BANDS, **stated)
    image = read_image(tmp_path / "a.hdr")
    np.testing.assert_array_equal(image.data, CUBE[kept])
    assert image.mask is None or image.mask.all()
    assert (image.wavelengths, image.calibration.wavelength_unit) == (tuple(400 + 10 * band for band in kept), "nm")
    assert image.channel_names[3] == "460 Nanometers"


@pytest.mark.parametrize(
    ("info", "key", "code", "corner"),
    [
        ("UTM, 1, 1, 5e5, 4e6, 30, 20, 13, North, WGS-84, units=Meters", "ProjectedCSTypeGeoKey", 32613, [5e5, 4e6]),
        ("UTM, 1.5, 2, 500, 400, 30, 20, 55, South, WGS-84", "ProjectedCSTypeGeoKey", 32755, [485, 420]),
        ("Geographic Lat/Lon, 1, 1, -120, 38, 0.5, 0.5, WGS-84", "GeographicTypeGeoKey", 4326, [-120, 38]),
        ("Albers Conical Equal Area, 1, 1, 70, 80, 30, 30, WGS-84", "ProjLinearUnitsGeoKey", 9001, [70, 80]),
    ],
)
def test_tiff_labels_lie_on_the_cubes_map(tmp_path, info, key, code, corner):
    save_envi(tmp_path / "a.hdr", CUBE, data_type=4, map_info=f"{{{info}}}")
    image = read_image(tmp_path / "a.hdr")
    write_labels(tmp_path / "labels.tif", CUBE[0] > 100, image.calibration)
    with tifffile.TiffFile(tmp_path / "labels.tif") as file:
        assert (file.geotiff_metadata[key], file.geotiff_metadata["ModelTiepoint"]) == (code, [0, 0, 0, *corner, 0])
    labels = read_image(tmp_path / "labels.tif")
    assert (labels.spacing, labels.unit) == (image.spacing, image.unit)


def test_a_rotated_map_turns_to_the_left(tmp_path):
    save_envi(tmp_path / "a.hdr", CUBE, data_type=4, map_info="{UTM, 1, 1, 5, 4, 2, 2, 13, North, WGS-84, rotation=90}")
    write_labels(tmp_path / "labels.tif", CUBE[0] > 100, read_image(tmp_path / "a.hdr").calibration)
    with tifffile.TiffFile(tmp_path / "labels.tif") as file:
        np.testing.assert_allclose(
            file.geotiff_metadata["ModelTransformation"][:2], [[0, 2, 0, 5], [2, 0, 0, 4]], atol=1e-9
        )
