"""Shows the examples as layers, and has a result that came from them follow each further one."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QObject, QTimer

from napari_mmseg.document.commands import examples
from napari_mmseg.document.commands.layers import turn_to
from napari_mmseg.document.objects import NOT_WANTED
from napari_mmseg.document.source import LayerSource
from napari_mmseg.gui.kinds import Content
from napari_mmseg.gui.task import are_same

if TYPE_CHECKING:
    from napari_mmseg.gui.session import Session

# The background is magenta, and the examples take turns with the other colours.
_COLOURS = ["#e040fb", *["#ffea00", "#00e5ff", "#76ff03", "#ff9100"] * 63]


class ExampleFollower(QObject):
    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        self._drawn: dict[str, tuple] = {}  # by image, what its layer was made from
        self._tried: tuple = ()  # what the last job started from, so that one which fails is not started again
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(partial(session.attempt, self._follow))

    @property
    def busy(self) -> bool:
        return self._soon.isActive()

    def update(self) -> None:
        work, outputs = self._session.document.work, self._session.outputs
        shown = {image: own for image, own in work.images.items() if own.objects.shows_examples}
        shown = {image: own for image, own in shown.items() if own.result is None or not own.result.is_tiled}
        outputs.keep_images("examples", shown)
        self._drawn = {image: parts for image, parts in self._drawn.items() if image in shown}
        for image, own in shown.items():
            parts = own.objects.examples, own.result.source if own.result else own.choices, work.layers[image].transform
            if not are_same(parts, self._drawn.get(image, ())):
                self._drawn[image] = parts
                with suppress(ValueError):  # The axes may be halfway through a change.
                    source = work.painting_source(image)
                    drawn = own.objects.examples.drawn(source).astype(np.uint32)
                    outputs.follow(source)
                    outputs.put("examples", Content(source, drawn, _COLOURS, partial(self._paint, source)))
        if work.own.objects.has_new_examples:
            self._soon.start()

    def try_again(self) -> None:
        """The last job was cancelled, and did not fail."""
        self._tried = ()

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

    def _paint(self, source: LayerSource, before: np.ndarray, after: np.ndarray) -> None:
        pixels = np.flatnonzero(before != after)
        turn_to(self._session.document, source.layer.id)
        examples.paint_examples(self._session.document, source, pixels, after.flat[pixels])

    def _follow(self) -> None:
        objects = self._session.document.work.own.objects
        is_due = objects.has_new_examples and objects.follows_examples and examples.has_examples(objects)
        if is_due and not are_same(self._tried, (objects.examples, objects.edits)) and self._session.job is None:
            self.learn(is_follow_up=True)
