import numpy as np
import pytest
from analysis.made_up import balls, state_with
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import regionprops_table

from napari_mmseg import segment
from napari_mmseg.analysis.clumps import deleted, divided, joined
from napari_mmseg.analysis.objects import find_objects, object_table
from napari_mmseg.analysis.painting import with_labels


def blobs(shape, seed):
    return 1 + (ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2) > 0.03)


@pytest.mark.parametrize(("shape", "spacing"), [((60, 70), (0.5, 2)), ((16, 30, 30), (3, 1, 1))])
def test_measurements_match_scikit_image(shape, spacing):
    image = np.random.default_rng(1).normal(size=shape)
    state = state_with(blobs(shape, 0), image, spacing=spacing)
    objects = find_objects(state, 2, split_touching=False, exact=True)
    np.testing.assert_array_equal(objects, ndimage.label(state.labels == 2)[0])
    table = object_table(state, objects)
    names = ("area", "equivalent_diameter_area", "intensity_mean", "centroid", "axis_major_length")
    expected = regionprops_table(objects, image, names, spacing=spacing)
    assert table["area" if len(shape) == 2 else "volume"] == pytest.approx(expected["area"])
    assert table["diameter"] == pytest.approx(expected["equivalent_diameter_area"])
    assert table["mean"] == pytest.approx(expected["intensity_mean"])
    assert table["x"] == pytest.approx(expected[f"centroid-{len(shape) - 1}"])
    largest = np.argmax(table["pixels"])
    assert table["length"][largest] == pytest.approx(expected["axis_major_length"][largest], rel=0.01)


@pytest.mark.parametrize("radius", [6, 15, 60])
def test_touching_discs_are_split_at_any_size_and_an_oval_is_not(radius):
    centres = radius * np.array([[2, 2], [2, 3.6], [3.4, 4.4]])
    state = state_with(balls((6 * radius, 6 * radius), centres, radius))
    assert find_objects(state, 2, split_touching=False).max() == 1
    table = object_table(state, find_objects(state, 2, split_touching=True))
    np.testing.assert_allclose(np.transpose([table["y"], table["x"]]), centres, atol=0.15 * radius)
    oval = state_with(balls((3 * radius, 8 * radius), [(1.5 * radius, 1.3 * radius)], radius, (1, 1 / 3)))
    assert find_objects(oval, 2, split_touching=True).max() == 1


@pytest.mark.parametrize("sign", [1, -1])
def test_a_faint_seam_is_cut_where_the_outline_has_no_neck_but_noise_is_not(sign):
    labels = balls((40, 90), [(20, 22)], 14, (1, 0.5))
    noise = np.random.default_rng(0).normal(size=labels.shape)
    seamed = 1000 + sign * 100 * (labels - 1) * np.where(abs(np.arange(90) - 38) <= 1, 0.4, 1) + 5 * noise
    objects = find_objects(state_with(labels, seamed), 2, split_touching=True)
    assert objects[20, [20, 35, 41, 68]].tolist() in ([1, 1, 2, 2], [2, 2, 1, 1])
    for image in (noise, noise + labels, noise + 3 * labels):
        assert find_objects(state_with(labels, image), 2, split_touching=True).max() == 1


def test_touching_balls_are_split_across_thick_slices():
    state = state_with(balls((16, 30, 30), [(13, 15, 15), (31, 15, 15)], 11, (3, 1, 1)), spacing=(3, 1, 1))
    assert find_objects(state, 2, split_touching=False).max() == 1
    assert find_objects(state, 2, split_touching=True).max() == 2


@given(st.integers(0, 999))
def test_splitting_neither_loses_pixels_nor_joins_pieces(seed):
    state = state_with(1 + (np.random.default_rng(seed).random((20, 20)) < seed / 999), n_classes=2)
    whole, split = (find_objects(state, 2, splits, exact=True) for splits in (False, True))
    np.testing.assert_array_equal(split > 0, whole > 0)
    assert np.unique(np.stack([whole, split]).reshape(2, -1)[:, split.ravel() > 0], axis=1).shape[1] == split.max()


def test_filters():
    labels = np.ones((12, 24), int)
    labels[:2, :2] = labels[4:9, 4:9] = labels[4:6, 12:14] = labels[4:7, 19:22] = 2
    labels[6, 6], labels[:, 22] = 1, 0
    state = state_with(labels, spacing=(2, 1))

    def areas(**options):
        return object_table(state, find_objects(state, 2, False, exact=True, **options))["area"]

    assert areas() == [8, 48, 8, 18]
    assert areas(fill_holes=True) == [8, 50, 8, 18]
    assert areas(min_size=18) == [48, 18]
    assert areas(min_size=9, max_size=18) == [18]
    assert areas(drop_border=True) == [48, 8]
    assert areas(min_size=99) == []
    for options, words in [({"label": 3}, "classes 1 to 2"), ({"label": 2, "min_size": 2, "max_size": 1}, "below")]:
        with pytest.raises(ValueError, match=words):
            find_objects(state, **options)


@pytest.mark.parametrize("split_touching", [False, True])
def test_frames_have_objects_of_their_own(split_touching):
    state = state_with([balls((20, 20), [(10, 10)], 5)] * 3, time_axis=0)
    table = object_table(state, find_objects(state, 2, split_touching, drop_border=True))
    assert (table["frame"], table["area"]) == ([0, 1, 2], [81] * 3)


@pytest.mark.parametrize("is_dark", [False, True])
@pytest.mark.parametrize("zoom", [1, 3])
def test_with_nothing_set_dim_objects_are_found_specks_are_not_and_each_has_its_own_size(zoom, is_dark):
    shape, radius, levels = (100 * zoom, 200 * zoom), 10 * zoom, [1, 0.9, 1.1, 1.5, 1, 1.2, 1, 0.38]
    discs = [balls(shape, [zoom * np.array([25 + 50 * (n // 4), 25 + 50 * (n % 4)])], radius) - 1 for n in range(8)]
    light = np.tensordot(levels, discs, 1) + 1.5 * (balls(shape, [(50 * zoom, 100 * zoom)], 1.5) - 1)
    light = ndimage.gaussian_filter(light, 1.3 * zoom)
    image = (1000 * np.exp(-0.5 * light) if is_dark else 50 + 300 * light) + np.random.default_rng(0).normal(
        0, 6, shape
    )
    result = segment(image, n_classes=2)
    table = object_table(result, find_objects(result, 1 if is_dark else 2))
    assert table["area"] == pytest.approx([np.pi * radius**2] * 8, rel=0.12)


def test_objects_keep_out_of_a_neighbouring_phase():
    phases = np.full((120, 120), 3)
    phases[20:60, 20:100] = 2
    phases[balls(phases.shape, [(60, 40), (60, 80), (100, 60)], 9) == 2] = 1
    result = segment(np.take([0, 30, 70, 200], phases) + np.random.default_rng(0).normal(0, 4, phases.shape))
    assert object_table(result, find_objects(result, 1))["pixels"] == pytest.approx([253] * 3, rel=0.1)


def test_one_control_sets_how_readily_objects_split():
    pairs = [[(40, 40 + 140 * n), (40, 40 + 140 * n + gap)] for n, gap in enumerate((58, 40, 20))]
    state = state_with(balls((80, 420), np.concatenate(pairs), 30))
    counts = [find_objects(state, 2, splitting=readiness).max() for readiness in (0, 0.5, 1)]
    assert counts[0] < counts[1] < counts[2] == 6


def test_a_click_divides_joins_or_deletes():
    state = state_with(balls((40, 100), [(20, 20), (20, 36), (20, 80)], 12))
    objects = find_objects(state, 2, split_touching=False)
    parted = divided(objects, (20, 20), state.image)
    assert np.bincount(parted.ravel())[[1, 3]] == pytest.approx([np.sum(objects == 1) / 2] * 2, rel=0.08)
    assert {parted[20, 15], parted[20, 41]} == {1, 3}
    assert np.array_equal(joined(parted, (20, 15), (20, 41)) == parted[20, 15], objects == 1)
    assert np.unique(deleted(objects, (20, 20))).tolist() == [0, 2]
    with pytest.raises(ValueError, match="no object"):
        deleted(objects, (0, 0))


def test_what_is_painted_on_the_labels_counts_and_leaves_the_other_objects_as_they_were():
    discs = balls((60, 160), [(30, 30), (30, 80), (30, 130)], 14)
    result = segment(
        ndimage.gaussian_filter(100.0 * discs, 2) + np.random.default_rng(0).normal(0, 4, discs.shape), n_classes=2
    )
    before, labels = find_objects(result, 2), result.labels.copy()
    labels[:, 105:], labels[54:58, 53:57] = 1, 2
    after = find_objects(with_labels(result, labels), 2)
    assert np.bincount(after.ravel())[1:] == pytest.approx([np.sum(before == before[30, 30])] * 2 + [16], rel=0.03)


@pytest.mark.parametrize(("core", "expected"), [(4, 613), (11, 613 - 377)])
def test_a_small_bright_core_is_part_of_its_object_but_a_class_that_fills_a_shell_is_not(core, expected):
    centres = [(30, 30), (30, 80)]
    phases = balls((60, 110), centres, 14) + balls((60, 110), centres, core) - 1
    result = segment(100.0 * phases + np.random.default_rng(0).normal(0, 4, phases.shape), n_classes=3)
    assert np.count_nonzero(find_objects(result, 2)) == pytest.approx(2 * expected, rel=0.1)
