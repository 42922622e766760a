import numpy as np
import pytest
from analysis.made_up import state_with
from drawn import disc, noise
from drawn_cells import CENTRES, by_place, discs, dna, foci
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from napari_mmseg import Assay, Cells, Positive, Ratio, Ring, Spots, result_of_objects
from napari_mmseg.batch import Objects, Range


def measured(image, objects, *steps, names=None, **axes):
    return Assay(steps).measure(result_of_objects(image, objects, **axes), objects, channel_names=names)


def numbered(shape, centres, radius):
    return sum(number * disc(shape, centre, radius) for number, centre in enumerate(centres, 1))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([(1, 1), (0.3, 0.3), (2, 1, 1)]), st.integers(0, 2))
def test_a_ring_holds_the_pixels_at_its_distances_and_each_goes_to_the_nearest_object(seed, spacing, gap):
    random, shape, step = np.random.default_rng(seed), (6, 20, 24)[-len(spacing) :], min(spacing)
    objects = np.zeros(shape, int)
    objects.flat[random.choice(objects.size, 4, replace=False)] = [2, 5, 9, 70]
    image = random.random(shape)
    table, sets = measured(image, objects, Ring(width=3 * step, gap=gap * step), spacing=spacing)
    rings = sets["ring"].objects
    distances = {n: ndimage.distance_transform_edt(objects != n, np.divide(spacing, step)) for n in table["object"]}
    nearest = np.min(list(distances.values()), axis=0)
    np.testing.assert_array_equal(rings > 0, (nearest > gap) & (nearest <= gap + 3))
    for n, mean in zip(table["object"], table["ring mean"], strict=True):
        np.testing.assert_allclose(distances[n][rings == n], nearest[rings == n])
        assert mean == pytest.approx(image[rings == n].mean())
    assert sets["ring"].table["parent"] == [2, 5, 9, 70]


def test_a_cell_follows_its_class_around_a_bend_and_does_not_jump_a_gap():
    labels, objects = np.ones((60, 80), int), np.zeros((60, 80), int)
    labels[5:15, 5:75] = labels[5:55, 65:75] = labels[45:55, 40:75] = 2  # The far end lies next to the other cell.
    labels[45:55, 5:32] = labels[25:35, 5:30] = 2  # the other cell, and an island without a nucleus
    objects[8:12, 8:12], objects[48:52, 24:28] = 1, 2
    labels[objects > 0] = 3
    labels[46:53, 10:17] = 1  # a hole
    steps = [Cells(classes=(2,)), Cells(classes=(2,), cytoplasm_only=True, name="cytoplasm")]
    table, sets = Assay(steps).measure(state_with(labels), objects)
    assert [sets["cell"].objects[at] for at in ((50, 42), (50, 8), (30, 10), (30, 50))] == [1, 2, 0, 0]
    assert table["cell area"][1] == 10 * 27
    assert np.subtract(table["cell area"], table["cytoplasm area"]).tolist() == [16, 16]


@pytest.mark.parametrize("level", [0, 60])
def test_cells_grow_where_a_channel_is_stained(level):
    objects = numbered((130, 210), CENTRES, 8)
    actin = 20 + discs([level] * 15, 16) * (objects == 0) + 4 * noise(objects.shape)
    table, _ = measured(actin, objects, Cells(channel=1))
    assert table["cell area"] == pytest.approx([np.pi * (16 if level else 8) ** 2] * 15, rel=0.12)


def test_the_surroundings_of_a_dropped_object_go_to_no_neighbour():
    shape = (40, 60)
    state = state_with(1 + (disc(shape, (20, 3), 7) | disc(shape, (20, 19), 7)))
    options = {"split_touching": False, "exact": True, "assay": Assay([Ring(width=6)])}
    both, one = (Objects(2, drop_border=drops, **options).measure_all(state) for drops in (False, True))
    assert one.table["ring mean"] == [1]
    np.testing.assert_array_equal(one.sets["ring"].objects > 0, both.sets["ring"].objects == both.objects[20, 19])


@pytest.mark.parametrize("scale", [1, 1e-3])
def test_foci_are_counted_on_any_diffuse_stain_and_know_their_nucleus(scale):
    objects, image = numbered((130, 210), CENTRES, 12), foci() * scale
    table, sets = measured(image, objects, Spots(diameter=4, name="foci"))
    assert table["foci count"] == [n % 6 for n in range(15)]
    spots, own = sets["foci"]
    assert [np.unique(objects[spots == n]).tolist() for n in own["object"]] == [[each] for each in own["parent"]]
    of_last = np.equal(own["parent"], 15)
    assert table["foci mean"][-1] == pytest.approx(np.array(own["mean"])[of_last].mean())
    assert table["foci total"][-1] == pytest.approx(image[(spots > 0) & (objects == 15)].sum())
    assert np.isnan(table["foci mean"][0])
    assert measured(image, objects, Spots(diameter=4, min_contrast=1000 * scale))[0]["spots count"] == [0] * 15


@pytest.mark.parametrize("light", [0, 0.05, 3, 5000])
def test_shot_noise_is_no_spot(light):
    objects = numbered((130, 210), CENTRES, 14)
    image = np.random.default_rng(0).poisson(ndimage.gaussian_filter(discs([light] * 15, 13), 1)).astype(np.uint16)
    assert sum(measured(image, objects, Spots(diameter=5))[0]["spots count"]) == 0


def test_spots_in_a_volume_with_thick_slices_and_in_cytoplasm():
    objects, points = np.zeros((9, 50, 50), int), np.zeros((9, 50, 50))
    objects[3:6, 18:32, 18:32] = 4
    points[4, 25, 25] = points[4, 12, 25] = points[1, 25, 25] = points[4, 2, 2] = 3000
    image = ndimage.gaussian_filter(points, (0.6, 1.2, 1.2)) + 3 * noise(points.shape)
    cytoplasm = Cells(reach=5, cytoplasm_only=True)
    steps = cytoplasm, Spots(diameter=2, name="inner"), Spots(diameter=2, name="outer", within="cell")
    table, _ = measured(image, objects, *steps, spacing=(1.5, 0.5, 0.5))
    assert (table["inner count"], table["outer count"]) == ([1], [2])


def test_numbers_that_repeat_in_the_frames_of_a_film_keep_their_own_children():
    objects = np.stack([numbered((130, 210), CENTRES, 12) * has_any for has_any in (1, 0, 1)])
    image = np.stack([foci(), foci(), dna()])
    table, sets = measured(image, objects, Spots(diameter=4), Ring(width=2), time_axis=0)
    assert table["spots count"] == [count for n in range(15) for count in (n % 6, 0)]
    assert set(sets["spots"].table["frame"]) == {0}
    assert table["ring area"][0] == table["ring area"][1] > 0


def test_a_filter_can_use_the_assay_and_takes_the_children_along():
    image = np.stack([dna(), foci()])
    state = state_with(1 + (discs([1] * 15, 12) > 0), image, channel_axis=0)
    assay = Assay([Spots(diameter=4, channel="h2ax"), Positive("spots count", 5)])
    every = Objects(2, exact=True, assay=assay).measure_all(state, None, ["dna", "h2ax"])
    assert by_place(every.table, "positive") == [n % 6 == 5 for n in range(15)]
    kept = Objects(2, exact=True, assay=assay, keep=(Range("spots count", 5),)).measure_all(
        state, None, ["dna", "h2ax"]
    )
    spots, table = kept.sets["spots"]
    assert sorted(table["parent"]) == sorted(5 * kept.table["object"]) != []
    assert np.unique(spots)[1:].tolist() == table["object"]


def test_an_image_without_objects_has_all_the_columns():
    steps = Ring(width=2), Cells(channel=1), Spots(diameter=4), Ratio("mean", "ring mean"), Positive("ratio", 1)
    assay, objects = Assay(steps, subtract_background=True), numbered((130, 210), CENTRES, 12)
    (full, full_sets), (empty, sets) = (
        assay.measure(result_of_objects(foci(), each), each) for each in (objects, 0 * objects)
    )
    assert empty == {heading: [] for heading in full}
    assert sets["spots"].table == {heading: [] for heading in full_sets["spots"].table}


def test_a_mask_is_one_object_and_huge_numbers_are_refused_before_they_take_memory():
    objects = numbered((130, 210), CENTRES, 12)
    assert measured(foci(), objects > 0, Spots(diameter=4))[0]["spots count"] == [33]
    with pytest.raises(ValueError, match="16 million"):
        measured(foci(), objects * 2**21, Spots(diameter=4))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda: [Spots(diameter=4, channel="GFP")], "no channel GFP"),
        (lambda: [Spots(diameter=400)], "400 pixels"),
        (lambda: [Spots(diameter=4, within="cell")], "earlier ring or cell"),
        (lambda: [Ring(width=0.2)], "less than one pixel"),
        (lambda: [Ring(width=float("nan"))], "above 0"),
        (lambda: [Ring(width=2, name="a/b"), Cells(name="A:b")], "too like"),
        (lambda: [Cells(classes=(7,))], "class that this result does not have"),
        (lambda: [Ratio("mean", "ring mean")], "no column ring mean"),
        (lambda: [Positive("mean", 1, name="area")], "already"),
    ],
)
def test_mistakes_are_named(steps, message):
    with pytest.raises(ValueError, match=message):
        measured(dna(), numbered((130, 210), CENTRES, 12), *steps())
