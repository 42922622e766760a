import numpy as np
import pytest
import tifffile
from drawn import disc
from PIL import Image

from napari_mmseg import Display, read_image, segment, write_figure
from napari_mmseg.exports.figure import scale_bar

DISC = disc((100, 200), (50, 60), 30)
YELLOW = (255, 212, 0)


def figure_of(tmp_path, pixels, objects=None, axes="YX", resolution=(2, 2), **options):
    tifffile.imwrite(
        tmp_path / "a.tif",
        pixels,
        imagej=True,
        resolution=resolution,
        metadata={"axes": axes, "unit": "um", "spacing": 1},
    )
    image = read_image(tmp_path / "a.tif")
    result = segment(image.data, **image.arguments, n_classes=2)
    write_figure(tmp_path / "a.png", image, result, objects, **options)
    return np.asarray(Image.open(tmp_path / "a.png")), result


def bar_length(figure, height):
    is_black = (figure[height:, figure.shape[1] // 2 :] == 0).all(axis=-1)
    return is_black.sum(axis=1).max()


def test_a_colour_image_keeps_every_pixel_but_those_of_the_outlines(tmp_path):
    noise = np.random.default_rng(0).integers(0, 9, (100, 200, 3))
    pixels = (np.where(DISC[..., None], (90, 40, 130), (230, 180, 200)) + noise).astype(np.uint8)
    figure, _ = figure_of(tmp_path, pixels, DISC.astype(np.uint8), "YXS")
    large, inside = (each.repeat(4, 0).repeat(4, 1) for each in (pixels, DISC))
    is_drawn = (figure[:400] != large).any(axis=-1)
    assert (figure[:400][is_drawn] == YELLOW).all()
    assert inside[is_drawn].all()
    assert is_drawn.sum() == pytest.approx(8 * 120, rel=0.15)
    assert (figure[400:] == YELLOW).all(axis=-1).any()
    assert bar_length(figure, 400) == 20 / 0.5 * 4


def test_each_class_is_outlined_in_its_colour_and_oblong_pixels_become_square(tmp_path):
    pixels = np.random.default_rng(0).poisson(20 + 200 * DISC).astype(np.uint16)
    figure, result = figure_of(tmp_path, pixels, resolution=(2, 1))
    for colour in result.model.colours:
        rows, columns = np.nonzero((figure[:800] == list(bytes.fromhex(colour[1:]))).all(axis=-1))
        assert (np.ptp(rows), np.ptp(columns)) == pytest.approx((480, 240), abs=12)
    assert bar_length(figure, 800) == 20 / 0.5 * 4


def test_channels_take_the_given_colours_and_contrast_in_the_given_slice(tmp_path):
    pixels = np.zeros((3, 2, 100, 200), np.uint16)
    pixels[0, 0], pixels[0, 1] = 100 * DISC, 50
    display = [Display(1, ("black", "blue"), 0, 100), Display("channel 2", ("black", "red"), 0, 250)]
    figure, _ = figure_of(tmp_path, pixels, pixels[:, 0] * 0, "ZCYX", z=0, display=display, name="\n" + "=x" * 500)
    assert (figure[200, 240].tolist(), figure[0, 0].tolist()) == ([51, 0, 255], [51, 0, 0])
    for options, words in (({"z": 3}, "from 0 to 2"), ({"display": [Display("GFP", ("red", "red"), 0, 1)]}, "GFP")):
        with pytest.raises(ValueError, match=words):
            figure_of(tmp_path, pixels, None, "ZCYX", **options)


@pytest.mark.parametrize(
    ("most", "unit", "expected"),
    [
        (2400, "µm", (2000, "2 mm")),
        (0.7, "µm", (0.5, "500 nm")),
        (99, None, (50, "50 px")),
        (0.3, "degree", (0.2, "0.2 degree")),
    ],
)
def test_the_bar_has_a_round_length(most, unit, expected):
    assert scale_bar(most, unit) == expected
