import documents
import numpy as np
import pytest
import tifffile
from documents import contents, measured
from drawn import disc, noise

from napari_mmseg.analysis.clumps import deleted
from napari_mmseg.document.commands import classes, examples, fits, layers, objects, outlines, painting
from napari_mmseg.document.layers import Layer
from napari_mmseg.document.marks import Marks
from napari_mmseg.document.project.file import read_project, write_project
from napari_mmseg.document.recipes import corrected_recipe, recipe_of
from napari_mmseg.document.scripts import script_of

SHAPE = (100, 160)
PLACES = [(25 + 50 * (n // 4), 20 + 40 * (n % 4)) for n in range(8)]
DISCS = [disc(SHAPE, place, 11) for place in PLACES]
# The last three are less bright, and a user may or may not mean them.
IMAGE = (100 + np.tensordot([100] * 5 + [75] * 3, DISCS, 1) + 3 * noise(SHAPE)).astype(np.float32)


def outline(mask):
    return Marks(np.flatnonzero(mask), np.ones(mask.sum(), np.uint8))


def learn(document):
    examples.find_like_examples(document.work).run(document)
    return measured(document).objects


def reopened(document, path):
    write_project(document.work, path)
    document.open(read_project(path).work, path)
    return document


@pytest.fixture
def document(tmp_path):
    tifffile.imwrite(tmp_path / "discs.tif", IMAGE)
    document = documents.with_file(tmp_path / "discs.tif")
    painting.turn_to_chosen(document)
    return document


@pytest.fixture
def taught(document):
    for mask in DISCS[:2]:
        outlines.keep_as_example(document, outline(mask))
    assert learn(document).max() == 8
    return document


def test_a_deletion_teaches_the_rest_and_the_users_own_options_and_names_stay(taught):
    classes.rename(taught, 2, "beads")
    objects.set_object_options(taught, min_size=30.0, max_size=900.0)
    shown = measured(taught).objects
    objects.edit_objects(taught, shown, deleted(shown, PLACES[5]))
    assert taught.work.own.objects.has_new_examples
    found, own = learn(taught), taught.work.own
    assert [bool(found[place]) for place in PLACES] == [True] * 5 + [False] * 3
    assert (own.objects.options.min_size, own.objects.options.max_size, own.model.names[1]) == (30, 900, "beads")
    assert not own.objects.has_new_examples


def test_a_new_run_keeps_the_examples_but_no_longer_follows_them(taught):
    before = taught.work.own.objects.examples
    fits.run(taught.work).run(taught)
    assert taught.work.own.objects.examples is before
    assert not taught.work.own.objects.follows_examples


def test_the_project_the_recipe_and_the_script_give_the_objects_on_screen(taught, tmp_path):
    before, shown, script = contents(taught.work), measured(taught).objects, {}
    assert contents(reopened(taught, tmp_path / "work.mmseg").work) == before
    np.testing.assert_array_equal(measured(taught).objects, shown)
    np.testing.assert_array_equal(corrected_recipe(taught.work).apply(tmp_path / "discs.tif").objects, shown)
    assert recipe_of(taught.work).apply(tmp_path / "discs.tif").objects.max() == 8
    exec(script_of(taught.work.own).text(), script)
    np.testing.assert_array_equal(script["objects"], shown)


@pytest.mark.parametrize("runs_first", [False, True])
def test_a_layer_is_measured_edited_and_filtered_under_its_own_numbers(document, tmp_path, runs_first):
    masks = (500 * DISCS[0] + 7 * DISCS[1] + 90 * disc(SHAPE, (50, 80), 3)).astype(np.int32)
    layer, script = Layer.of(masks.copy(), {"name": "masks"}, "labels"), {}
    layers.add_layer(document, layer)
    if runs_first:
        documents.run(document)
    objects.import_objects(document.work, layer).run(document)
    assert measured(document).table["object"] == [7, 90, 500]
    objects.edit_objects(document, masks, deleted(masks, PLACES[1]))
    objects.set_object_options(document, min_size=50.0)
    documents.run(reopened(document, tmp_path / "work.mmseg"))
    now = measured(document)
    assert (now.table["object"], now.dropped["too small"]) == ([500], 1)
    np.testing.assert_array_equal(document.work.layers[layer.id].data, masks)
    exec(script_of(document.work.own).text(), script)
    assert script["table"]["object"] == [500]


def test_a_layer_with_huge_numbers_is_numbered_anew_and_an_empty_one_is_refused(document):
    huge = Layer.of(2**40 * DISCS[0] + 5 * DISCS[1], {"name": "huge"}, "labels")
    objects.import_objects(document.work, huge).run(document)
    assert measured(document).objects[*np.transpose(PLACES[:3])].tolist() == [2, 1, 0]
    with pytest.raises(ValueError, match="no objects of empty"):
        objects.import_objects(document.work, Layer.of(np.zeros(SHAPE, int), {"name": "empty"}, "labels")).run(document)


def test_outlines_become_objects_paint_and_one_mask(document):
    outlines.keep_as_first_object(document.work, outline(DISCS[0])).run(document)
    outlines.keep_as_object(document, outline(DISCS[1]), measured(document).objects)
    np.testing.assert_array_equal(measured(document).objects, DISCS[0] + 2 * DISCS[1])
    outlines.keep_as_paint(document, outline(DISCS[2]), 2)
    np.testing.assert_array_equal(document.work.stroke_labels(), 2 * DISCS[2])
    for mask in DISCS[3:5]:
        outlines.keep_as_mask(document, outline(mask))
    np.testing.assert_array_equal(documents.run(document).work.result.state.labels > 0, DISCS[3] | DISCS[4])


def test_objects_that_cover_most_of_the_image_are_still_the_foreground():
    document = documents.run(documents.with_image(100 * disc((64, 64), (32, 32), 29) + 5 * noise((64, 64))))
    assert document.work.own.objects.labels_in(document.work.result) == [2]


def test_the_whole_foreground_is_preselected_and_edits_stay_when_another_class_is_ticked():
    document = documents.run(documents.with_image(documents.cells()))
    objects.want_objects(document)
    shown = measured(document).objects
    assert (document.work.result.state.n_classes, shown.max()) == (3, 4)
    objects.edit_objects(document, shown, deleted(shown, documents.CENTRES[1]))
    for label, count in ((2, 2), ((2, 3), 3), (3, 1), ((2, 3), 4), (2, 2)):
        objects.set_object_options(document, label=label)
        assert len(measured(document).table["object"]) == count, label
