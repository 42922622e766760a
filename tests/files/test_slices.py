import numpy as np
import pytest
import tifffile
from instrument_samples import save_fei
from PIL import Image

from napari_mmseg.files.read import read_image

VOLUME = np.random.default_rng(0).integers(0, 255, (12, 20, 30), np.uint8)


def save_slices(folder, name="scan7_{}.tif", planes=VOLUME, save=tifffile.imwrite):
    for number, plane in enumerate(planes):
        save(folder / name.format(number), plane)


@pytest.mark.parametrize("memory", ["1GB", "20KB"])
def test_slices_go_by_their_numbers_and_a_file_of_another_name_is_left_out(tmp_path, monkeypatch, memory):
    monkeypatch.setenv("MMSEG_MEMORY", memory)
    save_slices(tmp_path)
    tifffile.imwrite(tmp_path / "scan7_preview.tif", VOLUME[0, :5])
    image = read_image(tmp_path)
    assert (image.axes, image.name, isinstance(image.data, np.ndarray)) == ("ZYX", tmp_path.name, memory == "1GB")
    assert np.array_equal(np.asarray(image.data), VOLUME)
    assert read_image(tmp_path, "TYX").time_axis == 0


def test_each_slice_is_read_through_its_own_palette(tmp_path):
    colours = np.stack([VOLUME // 64 * 80, VOLUME // 128 * 90, 0 * VOLUME], axis=-1)
    save_slices(tmp_path, "{}.gif", colours, lambda path, plane: Image.fromarray(plane).save(path))
    image = read_image(tmp_path)
    assert image.rgb
    assert np.array_equal(image.data, colours)


def test_sem_slices_keep_their_pixel_and_lose_their_data_bar_but_have_no_depth(tmp_path):
    save_slices(tmp_path, save=lambda path, plane: save_fei(path, plane, rows=16))
    image = read_image(tmp_path)
    assert (image.calibration.steps, image.spacing) == (pytest.approx({"Y": 3.4, "X": 3.4}), None)
    assert np.array_equal(image.mask, np.broadcast_to(np.arange(20)[:, None] < 16, VOLUME.shape))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "scan7_4.tif").unlink(), "after scan7_3.tif is missing"),
        (lambda folder: tifffile.imwrite(folder / "scan7_4.tif", VOLUME[0, :9]), "scan7_4.tif is uint8 of shape"),
        (lambda folder: tifffile.imwrite(folder / "scan7_4.tif", VOLUME), "scan7_4.tif holds more than one plane"),
        (lambda folder: (folder / "scan7_4.tif").write_text("damaged"), "scan7_4.tif: The file cannot be read"),
        (lambda folder: save_slices(folder, "scan8_{}.tif"), "exactly one number"),
        (lambda folder: save_slices(folder, "other{}.tif"), "two folders"),
    ],
)
def test_a_folder_that_is_no_one_volume_is_refused(tmp_path, spoil, message):
    save_slices(tmp_path)
    spoil(tmp_path)
    with pytest.raises(ValueError, match=message):
        read_image(tmp_path)
