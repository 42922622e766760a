"""Changes that keep every value leave the classes of a real image as they are."""

import numpy as np
import pytest
from drawn import ari
from skimage import data

from napari_mmseg import segment

IMAGES = {"coins": data.coins, "cell": lambda: data.cell()[200:500, 250:550], "gravel": lambda: data.gravel()[:200]}
CHANGES = {  # each with the same change of the labels
    "flip": (np.flip, np.flip),
    "transpose": (np.transpose, np.transpose),
    "16 bits": (lambda image: image.astype(np.uint16) * 257, np.asarray),
    "enlarge": (lambda image: image.repeat(2, 0).repeat(2, 1),) * 2,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", IMAGES)
def test_the_classes_stay(name, change):
    image, (of_image, of_labels) = IMAGES[name](), CHANGES[change]
    before, after = segment(image), segment(of_image(image))
    assert after.n_classes == before.n_classes
    assert ari(after.labels, of_labels(before.labels)) > 0.9


@pytest.mark.parametrize("turn", [np.flip, np.flipud, np.transpose])
def test_the_light_of_an_8_bit_image_is_the_same_when_it_is_turned(turn):
    def light(image):
        result = segment(image)
        (shading,) = result.model.features.corrections
        return shading.gain, shading.brightness(result.image.positions)

    (gain, field), (turned_gain, turned_field) = light(data.coins()), light(turn(data.coins()))
    assert turned_gain == pytest.approx(gain, abs=0.005)
    np.testing.assert_allclose(turned_field, turn(field), atol=0.5)  # in grey levels
