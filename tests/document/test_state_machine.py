"""Random commands, undos, saves and loads lose no work."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import documents
import numpy as np
from documents import CENTRES, SHAPE, cells, contents, pixels_around
from drawn import disc
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from napari_mmseg.analysis.clumps import deleted, divided
from napari_mmseg.document.commands import classes, examples, fits, inputs, layers, objects, painting
from napari_mmseg.document.document import Document
from napari_mmseg.document.geometry import Transform
from napari_mmseg.document.layers import Layer
from napari_mmseg.document.project.file import read_project, write_project
from napari_mmseg.document.work import THICKNESS

PLACES = st.sampled_from([*CENTRES[1:], (12, 6), (36, 24)])
NUMBERS = st.integers(0, 11)
HALVES = st.sampled_from([(slice(0, 40), slice(0, 30)), (slice(8, 40), slice(16, 48))])


def has_result(machine):
    return machine.work.result is not None


def has_image(machine):
    return bool(machine.work.chosen)


class Editing(RuleBasedStateMachine):
    """Beside the document, it keeps a plain list of what every step left, and what the project holds."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path, self.document = Path(self.folder.name) / "work.mmseg", Document()
        self.past, self.future, self.saved = [], [], None

    def teardown(self):
        self.folder.cleanup()

    @property
    def work(self):
        return self.document.work

    def label(self, number, spare=0):
        return 1 + number % (len(self.work.own.model.classes) + spare if self.work.result else 2)

    def step(self, command, touches=()):
        """Run a command. It may be refused, and may change no strokes or edits but those that it `touches`."""
        before, n_steps, old = contents(self.work), len(self.document.past), self.work
        with suppress(ValueError):
            command()
        if self.work.revision is old.revision:
            assert contents(self.work) == before
            return
        self.future = [] if not self.document.future else self.future
        self.past += [before] * (len(self.document.past) - n_steps)
        for image in old.images.keys() & self.work.images.keys():
            was, now = old.of(image), self.work.of(image)
            kept = [layer for key, layer in self.work.layers.items() if key not in old.layers]
            kept = [layer for layer in kept if image and layer.name.startswith(old.layers[image].name)]
            if "strokes" not in touches:
                assert (now.strokes.pixels is was.strokes.pixels) and (now.strokes.values is was.strokes.values)
            if "labels" not in touches and now.label_edits.values is not was.label_edits.values and was.label_edits:
                (layer,) = (layer for layer in kept if "labels" in layer.name)
                edits = was.label_edits.as_labels(was.model)
                corner = np.rint(np.divide(layer.transform.translate, layer.transform.scale)).astype(int)
                rows, columns = np.unravel_index(edits.pixels, SHAPE) - corner[:, None]
                is_inside = edits.drawn(was.result.source).any() and was.result.state.image.inside.all()
                assert (layer.data[rows, columns] == edits.values).all() or not is_inside
            if "examples" not in touches:
                assert now.objects.examples is was.objects.examples
            if "objects" not in touches:
                lost = [edits for edits in was.objects.edits.values() if edits not in now.objects.edits.values()]
                assert sum(edits.values.any() for edits in lost) == sum(
                    "objects (edited)" in layer.name for layer in kept
                )

    def job(self, make):
        self.step(lambda: make(self.work).run(self.document))

    @initialize(starts_with_run=st.booleans())
    def open_layers(self, starts_with_run):
        documents.with_image(cells(1), "other", self.document)
        documents.with_image(cells(), "cells", self.document)
        mask = np.ones(SHAPE, np.uint8)
        mask[:, :3] = 0
        layers.add_layer(self.document, Layer.of(mask, {"name": "mask"}, "labels"))
        layers.add_layer(self.document, Layer("points", "points", np.ones((1, 2)), Transform.of(2)))
        if starts_with_run:
            self.job(fits.run)

    @rule(number=NUMBERS)
    def choose_image(self, number):
        if images := [key for key, layer in self.work.layers.items() if layer.kind == "image"]:
            layers.choose_image(self.document, images[number % len(images)])

    @precondition(lambda self: self.work.layers)
    @rule(number=NUMBERS)
    def delete_a_layer_and_undo_that(self, number):
        before, keys = contents(self.work), list(self.work.layers)
        self.step(lambda: layers.remove_layer(self.document, keys[number % len(keys)]))
        if number % 4 or len(keys) < 3:
            self.undo()
            assert contents(self.work) == before

    @rule(place=PLACES)
    def draw(self, place):
        for layer in self.work.layers.values():
            if layer.kind == "points":
                drawn = replace(layer, data=np.vstack([layer.data, place]))
                self.step(lambda drawn=drawn: layers.draw_on_layer(self.document, drawn))

    @precondition(has_image)
    @rule(number=NUMBERS)
    def set_up(self, number):
        mask = next((key for key, layer in self.work.layers.items() if layer.name.endswith("mask")), None)
        commands = [
            lambda: inputs.set_mask(self.document, mask),
            lambda: inputs.set_setting(self.document, "n_classes", 2 + number % 2),
            lambda: inputs.set_preset(self.document, "bright-objects"),
            lambda: inputs.set_option(self.document, THICKNESS, True),
            lambda: layers.set_pixel_size(self.document, [0.5], "µm"),
        ]
        self.step(commands[number % len(commands)])

    @precondition(has_image)
    @rule(region=st.none() | HALVES)
    def run(self, region):
        self.job(lambda work: fits.run(work, region))

    @precondition(has_result)
    @rule(region=st.none() | HALVES)
    def carry(self, region):
        names = self.work.own.model.names
        self.job(lambda work: fits.carry(work, work.inputs.source(region)))
        assert self.work.own.model.names == names

    @precondition(has_result)
    @rule(number=NUMBERS, action=st.sampled_from(["rename", "recolour", "hide", "merge", "split", "count"]))
    def change_classes(self, number, action):
        label, document = self.label(number), self.document
        commands = {
            "rename": lambda: classes.rename(document, label, f"={number}<b>"),
            "recolour": lambda: classes.recolour(document, label, f"#0000{number:02}"),
            "hide": lambda: classes.set_hidden(document, self.work.result.class_ids[:label]),
            "merge": lambda: classes.merge(document, [label, self.label(number + 1)]),
            "split": lambda: classes.split(self.work, label).run(document),
            "count": lambda: classes.set_count(self.work, 1 + number % 4).run(document),
        }
        self.step(commands[action])

    @precondition(has_image)
    @rule(number=NUMBERS, place=PLACES, teaches=st.booleans())
    def paint(self, number, place, teaches):
        if not self.work.current:
            painting.turn_to_chosen(self.document)
        pixels = pixels_around(place, self.work.painting_source(self.work.current).shape)
        self.step(lambda: documents.paint(self.document, self.label(number, 1), pixels), touches=["strokes"])
        if teaches and painting.can_teach(self.work.own):
            self.job(painting.teach)
            if self.work.result is not None and not self.work.own.has_new_strokes:
                strokes, labels = self.work.stroke_labels(), self.work.result.state.labels
                assert (strokes == labels)[(strokes > 0) & (labels > 0)].all()

    @precondition(has_result)
    @rule(number=NUMBERS, place=PLACES)
    def edit_labels(self, number, place):
        pixels, label = pixels_around(place, self.work.result.source.shape), self.label(number, 2) - 1
        self.step(lambda: painting.edit_labels(self.document, pixels, np.full(len(pixels), label)), touches=["labels"])
        state = self.work.own.painted().state
        assert (state.labels.flat[pixels] == label * state.image.inside.flat[pixels]).all()

    @precondition(has_result)
    @rule(number=NUMBERS, option=st.sampled_from(["drop_border", "exact", "fill_holes", "split_touching"]))
    def edit_objects_and_change_an_option(self, number, option):
        self.step(lambda: objects.want_objects(self.document))
        # Examples teach a smallest size, which would drop a small piece of a cut.
        self.step(lambda: objects.set_object_options(self.document, min_size=0.0))
        before = documents.measured(self.document).objects
        if not before.any():
            return
        pixel = tuple(np.argwhere(before == np.unique(before[before > 0])[-1])[0])
        after = deleted(before, pixel) if number % 3 else divided(before, pixel, self.work.result.state.image)
        self.step(lambda: objects.edit_objects(self.document, before, after), touches=["objects"])
        np.testing.assert_array_equal(documents.measured(self.document).objects, after)
        for _ in range(2):
            value = not getattr(self.work.own.objects.options, option)
            self.step(lambda value=value: objects.set_object_options(self.document, **{option: value}))
            assert not documents.measured(self.document).objects[(before > 0) & (after == 0)].any()
        np.testing.assert_array_equal(documents.measured(self.document).objects, after)

    @precondition(has_result)
    @rule(place=PLACES, learns=st.booleans())
    def give_an_example(self, place, learns):
        source = self.work.result.source
        pixels = np.flatnonzero(disc(source.shape, place, 6))
        numbers = np.full(len(pixels), examples.next_number(self.work.own.objects))
        self.step(lambda: examples.paint_examples(self.document, source, pixels, numbers), touches=["examples"])
        if learns:
            self.job(examples.find_like_examples)

    @precondition(has_result)
    @rule(place=PLACES)
    def take_objects(self, place):
        self.job(lambda work: objects.take_objects(work, "a disc", lambda source: 9 * disc(source.shape, place, 5)))

    @precondition(has_result)
    @rule()
    def make_a_mask(self):
        self.step(lambda: objects.use_as_mask(self.document, objects.mask_within(self.work, "hull")))

    @precondition(lambda self: self.past)
    @rule()
    def undo(self):
        self.future.append(contents(self.work))
        self.document.undo()
        assert contents(self.work) == self.past.pop()

    @precondition(lambda self: self.future)
    @rule()
    def redo(self):
        self.past.append(contents(self.work))
        self.document.redo()
        assert contents(self.work) == self.future.pop()

    @rule(goes_on_from_it=st.booleans())
    def save_and_load(self, goes_on_from_it):
        self.saved = contents(self.work)
        write_project(self.work, self.path)
        self.document.note_saved(self.work, self.path)
        opened = read_project(self.path)
        assert not opened.problems
        assert contents(opened.work) == self.saved
        if goes_on_from_it:
            self.document.open(opened.work, self.path)
            self.past, self.future = [], []
        assert not self.document.is_unsaved

    @invariant()
    def closing_without_a_question_loses_nothing(self):
        now = contents(self.work)
        if not now["layers"]:  # The user has deleted everything, so there is nothing to save.
            return
        if self.saved is not None and not self.document.is_unsaved:
            # The first look at an image gives it the mask of the one before, which is no work of the user's.
            assert _without_inputs(now) == _without_inputs(self.saved)
        elif not self.document.is_unsaved:
            assert not any(own.strokes or own.label_edits or own.objects.edits for own in self.work.images.values())
            assert not any(own.objects.examples or own.objects.imported for own in self.work.images.values())
            assert not any(own.result and own.result.is_steered for own in self.work.images.values())


def _without_inputs(everything):
    return everything | {"images": {key: own | {"inputs": None} for key, own in everything["images"].items()}}


TestEditing = Editing.TestCase
# Shrinking a failure would take many minutes, since most steps fit an image.
TestEditing.settings = settings(
    max_examples=40, stateful_step_count=30, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
