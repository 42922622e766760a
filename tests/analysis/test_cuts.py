"""Objects are cut only at a neck or a seam, and come only from the chosen classes."""

import numpy as np
import pytest
from analysis.made_up import balls, state_with
from drawn import noise
from scipy import ndimage

from napari_mmseg import find_objects, object_table, result_of_objects, segment


def photographed(light, blur=1.0):
    return 100 + 400 * ndimage.gaussian_filter(light.astype(float), blur) + 15 * noise(light.shape)


def tube(shape, path, radius):
    line = np.zeros(shape, bool)
    line[*np.rint(path).astype(int)] = True
    return ndimage.distance_transform_edt(~line) <= radius


def count(light, **options):
    return find_objects(segment(photographed(light), n_classes=2), 2, **options).max()


ALONG = np.linspace(0, 1, 600)
ANGLES = 2 * np.pi * ALONG
LONG_SHAPES = {
    "rod": tube((120, 120), [20 + 70 * ALONG, 15 + 90 * ALONG], 6),
    "thin rod": tube((120, 120), [20 + 31 * ALONG, 15 + 90 * ALONG], 2.5),
    "worm": tube((90, 200), [45 + 25 * np.sin(1.5 * ANGLES), 15 + 170 * ALONG], 7),
    "ring": tube((100, 100), [50 + 30 * np.sin(ANGLES), 50 + 30 * np.cos(ANGLES)], 5),
    "rod in a volume": tube((40, 60, 60), [10 + 20 * ALONG, 10 + 35 * ALONG, 10 + 40 * ALONG], 5),
    "ring in a volume": tube(
        (36, 64, 64), [18 + 7 * np.sin(ANGLES), 32 + 20 * np.sin(ANGLES), 32 + 21 * np.cos(ANGLES)], 4
    ),
}


@pytest.mark.parametrize("name", LONG_SHAPES)
def test_a_shape_of_even_width_stays_whole(name):
    assert count(LONG_SHAPES[name]) == 1


@pytest.mark.parametrize("shape", [(80, 100), (50, 60, 70)])
def test_dark_nucleoli_do_not_cut_their_nucleus(shape):
    centre = np.array(shape) / 2
    nucleoli = [centre + np.append(np.zeros(len(shape) - 2), offset) for offset in ((-6, -7), (5, 8), (7, -5))]
    assert count(balls(shape, [centre], 20) - 1 - 0.6 * (balls(shape, nucleoli, 3.5) - 1)) == 1


def test_the_cut_between_unequal_discs_runs_through_their_neck():
    large, small = (balls((90, 130), [(45, x)], radius) == 2 for x, radius in ((45, 30), (86, 15)))
    objects = find_objects(state_with(1 + (large | small)), 2)
    assert objects.max() == 2
    assert np.count_nonzero(objects == objects[45, 90]) == pytest.approx(small.sum(), rel=0.07)


def test_ovals_side_by_side_are_cut_at_their_notches():
    ovals = balls((90, 70), [(22.5, 24), (22.5, 45)], 12, (0.5, 1))
    assert find_objects(state_with(ovals), 2).max() == 2


def test_a_fivefold_knock_down_lowers_the_count():
    centres = [(25 + 50 * (n // 4), 25 + 50 * (n % 4)) for n in range(8)]
    strong, weak = (balls((100, 200), part, 10) - 1 for part in (centres[:5], centres[5:]))
    model = segment(photographed(strong + weak)).model
    assert find_objects(model.apply(photographed(strong + weak / 5)), 2).max() == 5


@pytest.mark.parametrize("core_level", [2, 4])
def test_several_classes_count_as_one_and_a_bright_core_does_not_break_its_object(core_level):
    shape, centres = (60, 160), [(30, 30), (30, 80), (30, 130)]
    light = balls(shape, centres, 14) + (core_level - 1) * (balls(shape, centres[1:], 7) - 1)
    result = segment(100.0 * light + 4 * noise(shape), n_classes=3)
    assert object_table(result, find_objects(result, [2, 3]))["pixels"] == pytest.approx([613] * 3, rel=0.03)


def test_clear_small_cells_stay_and_all_that_is_dropped_is_counted():
    shape = (120, 200)
    light = (balls(shape, [(60, 40), (60, 110), (5, 170)], 25) == 2) | (balls(shape, [(70, 170), (100, 170)], 5) == 2)
    light[108:112, 10:14] = True
    result = segment(photographed(light, 0), n_classes=2)
    objects, dropped = find_objects(result, 2, return_dropped=True)
    assert (objects.max(), dropped) == (5, {"specks": 1, "too small": 0, "too large": 0, "on the border": 0})
    assert find_objects(result, 2, min_size=2).max() == 6
    objects, dropped = find_objects(result, 2, min_size=30, max_size=1500, drop_border=True, return_dropped=True)
    assert (objects.max(), dropped) == (2, {"specks": 0, "too small": 1, "too large": 2, "on the border": 1})


def test_filling_holes_leaves_the_gap_amid_several_cells():
    centres = [(30, 30), (30, 64), (64, 30), (64, 64)]
    labels = balls((95, 95), centres, 18)
    labels[28:32, 28:32] = 1
    objects = find_objects(state_with(labels), 2, fill_holes=True)
    assert (objects.max(), bool(objects[30, 30]), bool(objects[47, 47])) == (4, True, False)


def test_objects_from_another_program_are_measured_under_their_own_numbers():
    masks = np.zeros((20, 30), np.int64)
    masks[2:6, 2:7], masks[10:13, 20:22] = 700, 9
    result = result_of_objects(2.0 * masks, masks, spacing=(0.5, 0.5))
    table = object_table(result, masks)
    assert (table["object"], table["area"], table["mean"]) == ([9, 700], [1.5, 5], [18, 1400])
    np.testing.assert_array_equal(result.labels == 2, masks > 0)
    with pytest.raises(ValueError, match="shape"):
        result_of_objects(masks, masks.T)
