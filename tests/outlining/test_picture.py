import numpy as np
import pytest
from drawn import disc

from napari_mmseg.outlining.picture import as_picture

SPOT = disc((60, 80), (30, 40), 12)


@pytest.mark.parametrize("n_channels", [1, 2, 3, 4, 9])
@pytest.mark.parametrize(("dtype", "level"), [(bool, 1), (np.int8, -128), (np.uint16, 65535), (np.float64, 1e-20)])
def test_any_channels_give_a_picture_with_full_contrast(n_channels, dtype, level):
    channels = np.zeros((n_channels, *SPOT.shape), dtype)
    channels[-1, SPOT] = level
    picture = as_picture(channels, np.ones_like(SPOT))
    assert picture.shape == (3, *SPOT.shape)
    assert np.abs(picture[:, 30, 40] - picture[:, 0, 0]).max() == 1


def test_a_lone_small_object_is_not_clipped_away():
    speck = disc((200, 200), (9, 9), 2)
    assert np.array_equal(as_picture(speck[None] * 7, np.ones_like(speck))[0], speck)


def test_unusable_pixels_look_like_the_background():
    channels = SPOT[None].astype(float)
    channels[0, 0, :2] = np.nan, np.inf
    assert np.array_equal(as_picture(channels, np.isfinite(channels[0]))[0], SPOT)
