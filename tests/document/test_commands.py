import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from documents import CENTRES, SHAPE, cells, measured, paint, pixels_around, run, teach, with_image

from napari_mmseg import segment
from napari_mmseg.analysis.clumps import deleted, divided, joined
from napari_mmseg.batch import Range
from napari_mmseg.document import document as undo_list
from napari_mmseg.document.commands import classes, fits, inputs, layers, objects, painting
from napari_mmseg.document.layers import Layer
from napari_mmseg.document.marks import Painting
from napari_mmseg.document.project.file import write_project
from napari_mmseg.document.recipes import corrected_recipe
from napari_mmseg.document.scripts import script_of


@pytest.fixture
def document():
    """With the classes background, dim and bright."""
    document = run(with_image(cells()))
    assert document.work.result.state.n_classes == 3
    return document


def find_all_four(document):
    classes.merge(document, [2, 3])
    objects.want_objects(document)
    found = measured(document).objects
    assert found.max() == 4
    return found


def test_the_document_needs_neither_qt_nor_napari(document, tmp_path):
    write_project(document.work, tmp_path / "a.mmseg")
    code = "import sys, napari_mmseg as m; print(m.load_project(sys.argv[1]).result.n_classes, *sys.modules)"
    output = subprocess.run([sys.executable, "-c", code, tmp_path / "a.mmseg"], capture_output=True, text=True).stdout
    assert output.split()[0] == "3"
    assert not {"napari", "qtpy"} & set(output.split())


@pytest.mark.parametrize("change", ["mask", "name", "split", "merge", "stroke", "labels", "filter"])
def test_any_handwork_counts_as_unsaved_and_a_plain_run_does_not(document, change):
    mask = Layer.of(np.ones(SHAPE, np.uint8), {"name": "mask"}, "labels")
    layers.add_layer(document, replace(mask, group="a file"))
    assert not document.is_unsaved
    {
        "mask": lambda: inputs.set_mask(document, mask.id),
        "name": lambda: classes.rename(document, 1, "glass"),
        "split": lambda: classes.split(document.work, 1).run(document),
        "merge": lambda: classes.merge(document, [1, 2]),
        "stroke": lambda: paint(document, 1, pixels_around((5, 40))),
        "labels": lambda: painting.edit_labels(document, np.array([7]), np.array([2])),
        "filter": lambda: objects.set_object_options(document, min_size=3),
    }[change]()
    assert document.is_unsaved
    document.undo()
    assert not document.is_unsaved


def test_undo_never_closes_a_layer_that_the_user_opened(document):
    with_image(cells(1), "later", document)
    document.undo()
    assert [layer.name for layer in document.work.layers.values()] == ["cells", "later"]
    assert document.work.result is None


def test_the_undo_list_forgets_its_oldest_steps_by_count_and_by_memory(document, monkeypatch):
    monkeypatch.setattr(undo_list, "MOST_STEPS", 5)
    for number in range(9):
        classes.rename(document, 1, str(number))
    assert [step.work.own.model.names[0] for step in document.past] == list("34567")
    monkeypatch.setattr(undo_list, "MOST_BYTES", 2.5 * 32 * np.prod(SHAPE))
    for _ in range(4):
        run(document)
    assert len(document.past) == 2


@pytest.mark.parametrize(
    "option",
    [{"drop_border": True}, {"exact": True}, {"split_touching": False}, {"min_size": 90}, {"fill_holes": True}],
)
def test_edited_objects_outlast_a_change_of_options(document, option):
    found = find_all_four(document)
    edited = divided(deleted(found, CENTRES[1]), CENTRES[2], document.work.result.state.image)
    objects.edit_objects(document, found, edited)
    objects.set_object_options(document, **option)
    assert not measured(document).objects[found == found[CENTRES[1]]].any()
    objects.set_object_options(document, **{name: 0 if name == "min_size" else not on for name, on in option.items()})
    np.testing.assert_array_equal(measured(document).objects, edited)


def test_filters_apply_to_edited_objects_and_an_edit_under_a_filter_keeps_the_hidden_ones(document):
    found = find_all_four(document)
    objects.edit_objects(document, found, joined(found, CENTRES[0], CENTRES[1]))
    objects.set_object_options(document, drop_border=True)
    inner = measured(document)
    assert (inner.table["object"], inner.dropped["on the border"]) == ([2, 3], 1)
    drawn = inner.objects.copy()
    drawn[16:20, 38:42] = 1  # the number that the hidden pair has
    objects.edit_objects(document, inner.objects, drawn)
    objects.set_object_options(document, drop_border=False)
    again = measured(document).objects
    assert again[CENTRES[0]] == again[CENTRES[1]] != 0
    assert len({again[pixel] for pixel in (*CENTRES[1:], (17, 39))} - {0}) == 4


def test_deleted_objects_stay_deleted_after_a_new_run_and_in_the_script_and_the_recipe(document):
    objects.set_object_options(document, label=2)
    objects.want_objects(document)
    found = measured(document).objects
    objects.edit_objects(document, found, deleted(found, CENTRES[1]))
    inputs.set_setting(document, "smoothness", 3)
    run(document)
    again = measured(document).objects
    assert (again[CENTRES[1]], len(np.unique(again)) - 1) == (0, 2)
    np.testing.assert_array_equal(corrected_recipe(document.work).corrections[0].objects, again)
    assert "objects = np.frombuffer" in script_of(document.work.own).text()


def test_a_new_image_starts_without_the_last_ones_preset_and_filters(document):
    objects.set_object_options(document, keep=(Range("mean", 1000),))
    inputs.set_preset(document, "dark-lines")
    first = document.work.chosen
    run(with_image(cells(1), "next", document))
    assert (document.work.settings.preset, document.work.own.objects.options.keep) == ("default", ())
    layers.choose_image(document, first)
    assert document.work.settings.preset == "dark-lines"


def test_hand_edits_follow_their_class_through_a_merge_a_stroke_and_the_slider(document):
    corner = np.arange(44, 48)
    painting.edit_labels(document, corner, np.full(4, 3))

    def is_in_the_bright_class():
        labels = document.work.own.painted().state.labels
        return (labels.flat[corner] == labels[CENTRES[3]]).all()

    for change in (
        lambda: [classes.set_count(document.work, count).run(document) for count in (1, 3)],
        lambda: classes.merge(document, [1, 2]),
        lambda: (paint(document, 3, pixels_around(CENTRES[1])), teach(document)),
    ):
        change()
        assert is_in_the_bright_class()
    assert document.work.own.painted().state.n_classes == 3


def test_a_preview_takes_its_taught_classes_to_the_next_slice_and_its_strokes_to_the_whole_run():
    document = with_image(np.stack([cells(seed) for seed in range(6)]))
    whole = tuple(slice(0, size) for size in SHAPE)
    run(document, (slice(1, 2), *whole))
    paint(document, 4, pixels_around((5, 42)))
    teach(document)
    classes.rename(document, 4, "corner")
    fits.move_preview(document.work, (slice(2, 3), *whole)).run(document)
    assert document.work.result.source.region[0] == slice(2, 3)
    assert document.work.own.model.names[3] == "corner"
    paint(document, 2, pixels_around(CENTRES[1]))
    teach(document)
    assert document.work.own.model.apply(cells(1)[None]).labels[0, 5, 42] == 4  # The first slice's stroke still counts.
    run(document)
    assert np.unique(np.nonzero(document.work.stroke_labels())[0]).tolist() == [1, 2]


def test_strokes_keep_to_their_classes_when_a_model_that_was_merged_elsewhere_comes_back(document):
    first = document.work.chosen
    for label, centre in ((2, CENTRES[1]), (3, CENTRES[3])):
        paint(document, label, pixels_around(centre))
    teach(document)
    fits.carry_to_chosen(with_image(cells(1), "next", document).work).run(document)
    classes.merge(document, [2, 3])
    layers.choose_image(document, first)
    fits.carry_to_chosen(document.work).run(document)
    assert np.unique(document.work.stroke_labels()).tolist() == [0, 2]


def test_label_edits_on_an_earlier_preview_are_kept_when_a_new_run_starts():
    document, whole = with_image(np.stack([cells(seed) for seed in range(6)])), tuple(map(slice, (0, 0), SHAPE))
    run(document, (slice(1, 2), *whole))
    painting.edit_labels(document, np.array([100]), np.array([3]))
    fits.move_preview(document.work, (slice(2, 3), *whole)).run(document)
    _, kept = run(document).work.layers.values()
    assert (kept.data.tolist(), kept.transform.translate) == ([[[3]]], (1, 2, 4))


def test_a_pixel_size_a_setting_and_a_drawn_mask_keep_to_their_own_image(document):
    first, mask = document.work.chosen, Layer.of(np.ones(SHAPE, np.uint8), {"name": "mask"}, "labels")
    layers.add_layer(document, mask)
    inputs.set_mask(document, mask.id)
    inputs.set_setting(document, "smoothness", 2)
    with_image(cells()[:30], "smaller", document)
    inputs.set_setting(document, "smoothness", 3)
    document.undo()
    layers.set_pixel_size(document, [2], "µm")
    assert [layer.transform.scale[0] for layer in document.work.layers.values()] == [1, 1, 2]
    assert (document.work.inputs.mask, document.work.of(first).settings.smoothness) == (None, 2)


def test_a_new_class_has_a_brush_after_two_painted_classes_are_merged():
    model = segment(np.tile([0.0, 9.0], (8, 1)).repeat(4, axis=1), n_classes=2).model
    first, second = (tag.class_id for tag in model.classes)
    painting = Painting(np.arange(3), np.array([1, 2, 3], np.uint8), {1: first, 2: second, 3: second})
    assert painting.labels_of_brushes(model)[painting.brushes_of_labels(model)[3]] == 3
