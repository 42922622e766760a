"""Shows the strokes as layers, and has the result follow them as they are painted."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from napari_mmseg.core.model import Model
from napari_mmseg.core.palette import class_colour
from napari_mmseg.core.regions import Region, shape_of, shrunk, whole_of
from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.document.commands import painting
from napari_mmseg.document.commands.layers import turn_to
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.work import Option
from napari_mmseg.gui.follower import Follower
from napari_mmseg.gui.kinds import Content
from napari_mmseg.gui.task import are_same

if TYPE_CHECKING:
    from napari_mmseg.gui.session import Session

LIVE = Option("live", True, "whether the result follows each stroke")
# A slice with more pixels than this is painted on through a layer that covers only the part on screen.
_MOST_PIXELS = 4096**2


class StrokeFollower(Follower):
    """On an image beyond memory, the layer holds one slice of the strokes, and moves along with the view."""

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._regions: dict[str, Region | None] = {}  # by image, the part of it that the layer covers
        for signal in (session.viewport.sliced, session.viewport.settled):
            signal.connect(self._follow_viewport)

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
        self._regions[image] = region = self._region_of(image)
        source = source if region is None else source.part(region)
        self._session.outputs.put(
            "strokes", Content(source, own.strokes.drawn(source), by_brush, partial(self._paint, source))
        )

    def _region_of(self, image: str) -> Region | None:
        """Return the region of the labels that the layer should cover, or None for all of them."""
        work, viewport = self._session.document.work, self._session.viewport
        if not work.is_beyond_memory(image):
            return None
        source = work.painting_source(image)
        region = viewport.slice_of(source)
        if region is not None and math.prod(shape_of(region)) > _MOST_PIXELS:
            region = viewport.region_of(source)
        return shrunk(region or whole_of(source.shape), _MOST_PIXELS)

    def _follow_viewport(self) -> None:
        image = self._session.document.work.current
        with suppress(ValueError):  # The axes may be halfway through a change.
            if image in self._drawn and self._regions.get(image) not in (None, self._region_of(image)):
                self._session.outputs.collect()
                self._put(image)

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
