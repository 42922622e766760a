"""Shows the examples as layers, and has a result that came from them follow each further one."""

from dataclasses import replace
from functools import partial

import numpy as np

from napari_mmseg.document.commands import examples
from napari_mmseg.document.commands.layers import turn_to
from napari_mmseg.document.marks import Marks
from napari_mmseg.document.objects import NOT_WANTED
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.work import ImageWork
from napari_mmseg.gui.follower import Follower
from napari_mmseg.gui.kinds import Content
from napari_mmseg.gui.task import are_same

# The background is magenta, and the examples take turns with the other colours.
_COLOURS = ["#e040fb", *["#ffea00", "#00e5ff", "#76ff03", "#ff9100"] * 63]


class ExampleFollower(Follower):
    def update(self) -> None:
        self._keep_layers("examples", _shown_examples)
        if self._session.document.work.own.objects.has_new_examples:
            self._soon.start()

    def take_brush(self, is_example: bool | None) -> None:
        """Get the mouse ready to paint one more example or the background, or with None to erase."""
        session = self._session
        examples.show_examples(session.document)
        number = examples.next_number(session.document.work.own.objects) if is_example else NOT_WANTED
        session.take_brush("examples", None if is_example is None else number)

    def learn(self, is_follow_up: bool = False) -> None:
        session, work = self._session, self._session.document.work
        job = replace(examples.find_like_examples(work), is_follow_up=is_follow_up)
        self._tried = work.own.objects.examples, work.own.objects.edits
        session.preview.stop()
        session.start(job)

    def _put(self, image: str) -> None:
        work, outputs = self._session.document.work, self._session.outputs
        source = work.painting_source(image)
        drawn = work.of(image).objects.examples.drawn(source).astype(np.uint32)
        outputs.follow(source)
        outputs.put("examples", Content(source, drawn, _COLOURS, partial(self._paint, source)))

    def _paint(self, source: LayerSource, before: np.ndarray, after: np.ndarray) -> None:
        pixels = np.flatnonzero(before != after)
        turn_to(self._session.document, source.layer.id)
        examples.paint_examples(self._session.document, source, pixels, after.flat[pixels])

    def _follow(self) -> None:
        objects = self._session.document.work.own.objects
        is_due = objects.has_new_examples and objects.follows_examples and examples.has_examples(objects)
        if is_due and not are_same(self._tried, (objects.examples, objects.edits)) and self._session.job is None:
            self.learn(is_follow_up=True)


def _shown_examples(own: ImageWork) -> Marks | None:
    is_tiled = own.result is not None and own.result.is_tiled
    return own.objects.examples if own.objects.shows_examples and not is_tiled else None
