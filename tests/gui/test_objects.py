"""Objects from examples, from outlines and from another tool's layer, by clicks."""

import numpy as np
import pytest
from drawn import disc, noise

from napari_mmseg.gui.panels.objects import outline
from napari_mmseg.outlining import why_unavailable

SHAPE = (100, 160)
PLACES = [(25 + 50 * (n // 4), 20 + 40 * (n % 4)) for n in range(8)]
DISCS = [disc(SHAPE, place, 11) for place in PLACES]
IMAGE = (100 + np.tensordot([100] * 5 + [75] * 3, DISCS, 1) + 3 * noise(SHAPE)).astype(np.float32)


def found_at(user):
    return [bool(user.layer("objects").data[place]) for place in PLACES]


def overlap(mask, truth):
    return np.sum(mask & truth) / np.sum(mask | truth)


def test_two_examples_find_the_rest_and_a_deletion_teaches_what_is_not_meant(user):
    user.viewer.add_image(IMAGE)
    user.press("Examples")
    for place in PLACES[:2]:
        user.press("Example")
        user.layer("examples").brush_size = 22
        user.click(place)
    user.press("Find similar")
    user.follow()
    assert user.status == "Learnt from 2 examples."
    assert user.panels.objects.summary.text().startswith("8 objects")
    assert user.layer("objects").visible
    user.press("Edit")
    user.press("Delete")
    user.click(PLACES[5])
    user.follow()
    assert found_at(user) == [True] * 5 + [False] * 3
    user.press("Undo")
    user.follow()
    assert found_at(user) == [True] * 8

    user.viewer.layers.remove(user.layer("examples"))
    user.press("Background")
    assert np.count_nonzero(user.layer("examples").data) == len(user.work.own.objects.examples) > 600


def test_a_layer_from_another_tool_is_measured_and_edited_and_stays_as_it_was(user):
    masks = (40 * DISCS[0] + 7 * DISCS[6]).astype(np.uint16)
    user.viewer.add_image(IMAGE)
    layer = user.viewer.add_labels(masks.copy(), name="cellpose")
    user.press("Examples")
    user.press("From a layer")
    user.press("Measure")
    table = user.panels.objects.table.content
    assert table.columns["object"] == [7, 40]
    assert table.columns["mean"] == pytest.approx([175, 200], abs=1)
    user.press("Edit")
    user.press("Delete")
    user.click(PLACES[6])
    assert table.columns["object"] == [40]
    np.testing.assert_array_equal(layer.data, masks)


def test_a_thin_stack_can_drop_only_the_objects_at_its_sides(user):
    plane = disc((60, 80), (30, 25), 9) | disc((60, 80), (30, 76), 9)
    user.viewer.add_image(100 * plane + 5 * noise((5, 60, 80)))
    user.run()
    user.open_tab("Objects")
    user.press("Find objects")
    user.press("Drop at border")
    assert user.panels.objects.summary.text() == "0 of 2 objects. Dropped: 2 on the border."
    user.press("Sides only")
    assert user.panels.objects.summary.text().startswith("1 of 2 objects")


def test_without_the_extra_one_line_says_what_to_install(monkeypatch, request):
    monkeypatch.setattr(outline, "why_unavailable", lambda: "Install the extra.")
    user = request.getfixturevalue("user")
    user.viewer.add_image(IMAGE)
    user.press("Examples")
    user.press("Click to outline")
    assert user.panels.object_sources.outline.note.isVisible()
    assert not user.button("Click").isEnabled()


@pytest.mark.skipif(bool(why_unavailable()), reason="needs the extra deep")
def test_a_click_or_a_box_outlines_an_object_on_the_slice_that_is_shown(user):
    user.viewer.add_image(np.stack([IMAGE[::-1, ::-1], IMAGE, IMAGE[::-1]] + [IMAGE] * 2), scale=(2, 0.5, 0.5))
    user.viewer.dims.set_current_step(0, 1)
    user.press("Examples")
    user.press("Click to outline")
    user.viewer.reset_view()
    user.pause_for(0.2)
    user.press("Click", settle=False)
    panel = user.panels.object_sources.outline
    user.wait_until(lambda: not user.session.busy, 600)
    plane = panel.sketch.plane
    user.click((1, *PLACES[0]))
    assert overlap(user.layer("outline").data[0] > 0, DISCS[0]) > 0.8
    user.click((1, 25, 28), with_shift=True)
    assert not panel.sketch.mask[25, 28]
    user.press("Keep")
    assert user.layer("outline") is None
    assert np.flatnonzero(user.layer("examples").data.any(axis=(1, 2))).tolist() == [1]

    user.press("Box")
    user.stroke((1, 62, 47), (1, 88, 73))
    user.follow()
    assert panel.sketch.plane is plane
    user.choose(panel.use, "an object")
    user.press("Keep")
    assert overlap(user.layer("objects").data[1] > 0, DISCS[5]) > 0.8
