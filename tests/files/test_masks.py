import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_mmseg.files.masks import read_mask
from napari_mmseg.files.read import read_image

DISC = np.hypot(*np.ogrid[-20:20, -15:35]) < 14
WHITE = DISC * np.uint8(255)
WHITE_RGB = (255, 255, 255)


def with_colours(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def with_palette(indices, greys):
    return with_colours(indices, np.repeat(greys, 3))


FORMS = {
    "booleans.tif": lambda path: tifffile.imwrite(path, DISC),
    "nan-outside.tif": lambda path: tifffile.imwrite(path, np.where(DISC, 1, np.nan)),
    "inverted-lut.tif": lambda path: tifffile.imwrite(path, WHITE, imagej=True, photometric="miniswhite"),
    "fax.tif": lambda path: tifffile.imwrite(path, ~DISC, photometric="miniswhite", software="scanner"),
    "one-bit.png": Image.fromarray(DISC).save,
    "red.png": Image.fromarray(np.dstack([WHITE, 0 * WHITE, 0 * WHITE])).save,
    "cut-out.png": Image.fromarray(np.dstack([WHITE | 255, WHITE])).save,
    "white-first.png": with_palette(~DISC, [255, 0]).save,
    "no-black.png": with_palette(DISC, [255, 100]).save,
    "black-class-on-white.png": with_colours(DISC * (1 + np.arange(50) % 2), [WHITE_RGB, (0, 0, 0), (255, 0, 0)]).save,
    "black-class-alone.png": with_colours(DISC, [WHITE_RGB, (0, 0, 0), (255, 0, 0)]).save,
    "red-first-on-black.png": with_colours(~DISC, [(255, 0, 0), (0, 0, 0)]).save,
    "lossy.jpg": Image.fromarray(WHITE).save,
}


@pytest.fixture
def image(tmp_path):
    tifffile.imwrite(tmp_path / "image.tif", WHITE)
    return read_image(tmp_path / "image.tif")


@pytest.mark.parametrize("name", FORMS)
def test_a_mask_is_the_same_however_it_is_stored(tmp_path, image, name):
    FORMS[name](tmp_path / name)
    assert np.array_equal(read_mask(tmp_path / name, image), DISC)


def test_a_mask_whose_values_and_look_disagree_is_refused(tmp_path, image):
    with_palette(WHITE, np.arange(256)[::-1]).save(tmp_path / "mask.png")
    with pytest.raises(ValueError, match="either may be the inside"):
        read_mask(tmp_path / "mask.png", image)


def test_a_nifti_mask_must_lie_on_the_image(tmp_path):
    volume = np.dstack([WHITE] * 3)
    for name, step in (("image", 1), ("same", 1.00001), ("mirrored", -1)):
        nibabel.Nifti1Image(volume, np.diag([step, 1, 1, 1])).to_filename(tmp_path / f"{name}.nii")
    image = read_image(tmp_path / "image.nii")
    assert np.array_equal(read_mask(tmp_path / "same.nii", image), volume > 0)
    with pytest.raises(ValueError, match="affine"):
        read_mask(tmp_path / "mirrored.nii", image)
