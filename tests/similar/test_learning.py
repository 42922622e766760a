import numpy as np
import pytest
import tifffile
from drawn import disc, noise
from scipy import ndimage

from napari_mmseg import find_similar, read_image
from napari_mmseg.batch import Recipe, load_recipe, save_recipe

SHAPE = (150, 200)
PLACES = [(25 + 50 * (n // 4), 25 + 50 * (n % 4)) for n in range(12)]


def grains(wanted, seed=1):
    """Discs of one mean brightness, of which the wanted ones are rough and the rest smooth."""
    truth = sum(number * disc(SHAPE, PLACES[n], 15) for number, n in enumerate(wanted, 1))
    everything = np.any([disc(SHAPE, place, 15) for place in PLACES], axis=0)
    return 100 + 100 * everything + np.where(truth > 0, 40, 4) * noise(SHAPE, seed), truth


def lesson(truth):
    background = np.zeros(SHAPE, bool)
    background[24:27, 2:9] = background[74:77, 112:139] = True  # the second on a smooth disc
    return truth * (truth <= 3), background


def matches(objects, truth):
    """For each true object, its intersection over union with the found one at its centre."""
    centres = np.rint(ndimage.center_of_mass(truth > 0, truth, np.unique(truth)[1:])).astype(int)
    pairs = [((objects == objects[*centre]) & (objects > 0), truth == truth[*centre]) for centre in centres]
    return [np.sum(found & true) / np.sum(found | true) for found, true in pairs]


def test_three_examples_find_the_objects_of_their_kind_and_come_back_as_they_were_outlined():
    image, truth = grains([0, 2, 5, 7, 8, 11])
    objects = find_similar(image, *lesson(truth))
    assert objects.max() == 6
    assert matches(objects, truth)[:3] == [1, 1, 1]
    assert min(matches(objects, truth)) > 0.8


def test_examples_teach_whether_a_dumbbell_is_one_object_or_two():
    left, right = (sum(n * disc(SHAPE, (y, x + dx), 9) for n, (y, x) in enumerate(PLACES, 1)) for dx in (-8, 8))
    image = 100 + 100 * (left + right > 0) + 5 * noise(SHAPE)
    whole, halves = np.maximum(left, right), np.where(left > 0, 2 * left - 1, 2 * right)
    assert find_similar(image, whole * (whole <= 3)).max() == 12
    assert find_similar(image, halves * (halves <= 4)).max() == 24


@pytest.mark.parametrize("is_on_one_slice", [False, True])
def test_examples_in_a_volume(is_on_one_slice):
    shape = (24, 60, 60)
    centres = [(12, 10 + 20 * (n // 3), 10 + 20 * (n % 3)) for n in range(9)]
    truth = sum(number * disc(shape, centre, 7) for number, centre in enumerate(centres, 1))
    examples = truth * (truth <= 3) * (np.indices(shape)[0] == 12 if is_on_one_slice else 1)
    objects = find_similar(100 + 60 * (truth > 0) + 10 * noise(shape), examples)
    assert objects.max() == 9
    assert min(matches(objects, truth)) > 0.7


def test_what_was_learnt_is_saved_and_counts_another_file(tmp_path):
    (image, truth), (other, other_truth) = grains([0, 2, 5, 7, 8, 11]), grains([1, 3, 4, 9], seed=2)
    for name, pixels in (("taught", image), ("other", other)):
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels.astype(np.float32))
    save_recipe(Recipe.from_examples(read_image(tmp_path / "taught.tif"), *lesson(truth)), tmp_path / "recipe.json")
    measured = load_recipe(tmp_path / "recipe.json").apply(tmp_path / "other.tif")
    assert len(measured.tables["objects"]["object"]) == 4
    assert min(matches(measured.objects, other_truth)) > 0.8


@pytest.mark.parametrize(
    ("examples", "options", "words"),
    [
        (np.zeros(SHAPE, int), {}, "no example"),
        (np.ones(SHAPE[::-1], int), {}, "shape of examples"),
        (np.ones(SHAPE), {}, "whole numbers"),
        (np.ones(SHAPE, int), {}, "leave some background"),
        (np.eye(*SHAPE, dtype=int), {"features": "best"}, "features must be"),
    ],
)
def test_bad_examples_are_refused(examples, options, words):
    with pytest.raises(ValueError, match=words):
        find_similar(noise(SHAPE), examples, **options)
