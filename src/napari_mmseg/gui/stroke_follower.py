"""Shows the strokes as layers, and has the result follow them as they are painted."""

from dataclasses import replace
from functools import partial

import numpy as np

from napari_mmseg.core.model import Model
from napari_mmseg.core.palette import class_colour
from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.document.commands import painting
from napari_mmseg.document.commands.layers import turn_to
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.work import Option
from napari_mmseg.gui.follower import Follower
from napari_mmseg.gui.kinds import Content
from napari_mmseg.gui.task import are_same

LIVE = Option("live", True, "whether the result follows each stroke")


class StrokeFollower(Follower):
    def update(self) -> None:
        self._keep_layers("strokes", lambda own: own.strokes if own.shows_strokes else None)
        if self._session.document.work.own.has_new_strokes:
            self._soon.start()

    def take_brush(self, label: int | None) -> None:
        """Get the current image's strokes ready for the mouse to paint a class, or with None to erase."""
        painting.show_strokes(self._session.document)
        own = self._session.document.work.own
        self._session.take_brush("strokes", label and int(own.strokes.brushes_of_labels(own.model)[label]))

    def teach(self, is_follow_up: bool = False) -> None:
        """Start the job that makes the result follow the strokes."""
        session, work = self._session, self._session.document.work
        self._tried = work.own.strokes, work.result, work.own.overrides
        session.start(replace(painting.teach(work, session.visible_region(work.current)), is_follow_up=is_follow_up))

    def _put(self, image: str) -> None:
        work = self._session.document.work
        own, source = work.of(image), work.painting_source(image)
        colours = label_palette(own.model)
        by_brush = [colours[label - 1] for label in own.strokes.labels_of_brushes(own.model)[1:]]
        self._session.outputs.follow(source)
        self._session.outputs.put(
            "strokes", Content(source, own.strokes.drawn(source), by_brush, partial(self._paint, source))
        )

    def _paint(self, source: LayerSource, before: np.ndarray, after: np.ndarray) -> None:
        pixels = np.flatnonzero(before != after)
        turn_to(self._session.document, source.layer.id)
        painting.paint_strokes(self._session.document, source, pixels, after.flat[pixels])

    def _follow(self) -> None:
        """A job under way is left to finish, since the next one reuses its features."""
        work = self._session.document.work
        is_due = work.own.has_new_strokes and LIVE.of(work) and painting.can_teach(work.own)
        is_tried = are_same(self._tried, (work.own.strokes, work.result, work.own.overrides))
        if is_due and not is_tried and self._session.job is None:
            self.teach(is_follow_up=True)


def label_palette(model: Model | None) -> list[str]:
    """Return the colour of every label from 1. A new class is painted in the colour that it will get."""
    if model is None:
        return [class_colour(class_id) for class_id in range(MAX_CLASSES)]
    return [*model.colours, *(tag.colour for tag in model.spare_tags(MAX_CLASSES - len(model.classes)))]
