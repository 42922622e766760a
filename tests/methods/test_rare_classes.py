"""A rare class has its true size, whatever else in the image comes near its value."""

import numpy as np
import pytest
from drawn import disc, noise, regions
from file_samples import stripes
from scipy import ndimage

from napari_mmseg import segment, steering

SHAPE = (1000, 1000)  # more than the sample holds
SPOT = disc(SHAPE, (333, 333), 12)


def long_tailed(spot_value, tail_from):
    """Two classes at 0 and 4. Patches of the brighter reach up to 9. A higher `tail_from` makes them rarer."""
    field = ndimage.gaussian_filter(noise(SHAPE, seed=0), 2)
    tail = np.clip(4 * (field / field.std() - tail_from), 0, 5)
    return np.where(SPOT, spot_value, regions(2, SHAPE, 12) * (4 + tail)) + 0.3 * noise(SHAPE)


def size_of_spots_class(result):
    return np.count_nonzero(result.labels == result.labels[333, 333])


def test_a_rare_class_does_not_grow_into_the_tail_of_a_common_one():
    result = segment(long_tailed(15, tail_from=1.8))
    *_, refined = steering.refine(result)
    for each in result, refined:
        assert each.n_classes == 3
        assert size_of_spots_class(each) == pytest.approx(SPOT.sum(), rel=0.15)


def test_no_rare_class_is_added_that_would_be_mostly_the_tail_of_a_common_one():
    assert segment(long_tailed(14, tail_from=1.7)).n_classes == 2


@pytest.mark.parametrize(("blur", "n_classes"), [(0, 3), (0.7, 2)])
def test_no_rare_class_is_added_that_would_be_mostly_the_edges_of_common_ones(blur, n_classes):
    image = ndimage.gaussian_filter(np.where(SPOT, 0.5, regions(2, SHAPE, 32)), blur) + 0.01 * noise(SHAPE)
    assert segment(image).n_classes == n_classes


def test_a_rare_class_does_not_collect_the_noise_of_a_large_image():
    image = stripes((5000, 5000), levels=(60, 120), noise=15)[0].astype(np.float32)
    spot = disc((30, 30), (15, 15), 12)
    image[2485:2515, 3735:3765] += 60 * spot
    assert np.count_nonzero(segment(image).labels == 3) == pytest.approx(spot.sum(), rel=0.05)
