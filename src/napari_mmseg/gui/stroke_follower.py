"""Shows the strokes as layers, and has the result follow them as they are painted."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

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


class _Part(NamedTuple):
    """The region of an image's labels that its strokes layer covers."""

    whole: LayerSource
    region: Region


class StrokeFollower(Follower):
    """On an image beyond memory, the layer holds one slice of the strokes, and moves along with the view."""

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._parts: dict[str, _Part] = {}  # by image, for those beyond memory
        for signal in (session.viewport.sliced, session.viewport.settled):
            signal.connect(self._follow_viewport)

    def update(self) -> None:
        self._keep_layers("strokes", lambda own: own.strokes if own.shows_strokes else None)
        self._parts = {image: part for image, part in self._parts.items() if image in self._drawn}
        if self._session.document.work.own.has_new_strokes:
            self._soon.start()

    @property
    def is_cut_short(self) -> bool:
        """Whether more of the current image is on screen than its layer covers."""
        part = self._parts.get(self._session.document.work.current)
        return part is not None and self._session.viewport.shows_more_than(*part)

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
        if not work.is_beyond_memory(image):
            self._parts.pop(image, None)
        else:
            # Only `_follow_viewport` moves the layer, since a stroke may be under way on it now.
            held = self._parts.get(image)
            is_valid = held is not None and held.whole.has_pixels_of(source)
            self._parts[image] = part = _Part(
                source, held.region if held and is_valid else self._region_of(source, None)
            )
            source = source.part(part.region)
        self._session.outputs.put(
            "strokes", Content(source, own.strokes.drawn(source), by_brush, partial(self._paint, source))
        )

    def _region_of(self, source: LayerSource, held: Region | None) -> Region:
        """Return the region of the labels for the layer to cover: the slice on screen, or a part of a large one."""
        viewport = self._session.viewport
        region = viewport.slice_of(source)
        if region is not None and math.prod(shape_of(region)) > _MOST_PIXELS:
            region = viewport.region_of(source, _MOST_PIXELS, held)
        return region or shrunk(whole_of(source.shape), _MOST_PIXELS)

    def _follow_viewport(self) -> None:
        image, outputs = self._session.document.work.current, self._session.outputs
        if image not in self._drawn or (part := self._parts.get(image)) is None:
            return
        if (region := self._region_of(part.whole, part.region)) == part.region:
            return
        outputs.collect(thorough=True)  # napari reports a stroke only at its end, and one may be under way.
        self._parts[image] = part._replace(region=region)
        with suppress(ValueError):  # The axes may be halfway through a change.
            self._put(image)
        outputs.hurry("strokes")  # The next stroke may begin at once.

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
