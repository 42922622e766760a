"""Finds and measures the objects that the document asks for, and shows them as a layer."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_mmseg.batch.selection import MeasuredObjects
from napari_mmseg.document.commands.layers import turn_to
from napari_mmseg.document.commands.objects import edit_objects, keep_found
from napari_mmseg.document.objects import ObjectWork
from napari_mmseg.document.work import ImageWork
from napari_mmseg.gui.kinds import Content
from napari_mmseg.gui.task import are_same

if TYPE_CHECKING:
    from napari_mmseg.gui.session import Session


class ObjectFinder(QObject):
    changed = Signal()  # `measured` is another

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        self.measured: MeasuredObjects | None = None  # those of the current result
        self.on_screen: np.ndarray | None = None  # those objects, with any edits that have yet to be measured
        self._is_watched = False
        self._searched: ImageWork | None = None  # what the latest search was made from
        self._task = session.new_task(self)

    @property
    def busy(self) -> bool:
        return self._task.busy

    def watch(self, is_watched: bool) -> None:
        """Objects are found again after the labels change only while the user looks at them, since that takes time."""
        self._is_watched = is_watched
        self.update()
        if is_watched and self.measured is not None:
            self._session.outputs.show("objects", True)
        elif self._session.outputs.is_shown("objects"):
            self._session.outputs.show("labels", True)

    def update(self) -> None:
        work, own = self._session.document.work, self._session.document.work.own
        wanted = {image for image, each in work.images.items() if self._needs_objects(each, image == work.current)}
        self._session.outputs.keep_images("objects", wanted)
        before = self._searched
        if work.current not in wanted or before is None or _labelling_of(before) is not _labelling_of(own):
            self._task.cancel()
            self._searched = None
            self._announce(None)
        if work.current in wanted and (
            self._searched is None or not are_same(_parts_of(self._searched), _parts_of(own))
        ):
            self._searched = own
            self._task.call(partial(_found_and_measured, own), self._deliver)

    def edit(self, edited: np.ndarray) -> None:
        """Change the objects on screen to these."""
        if self.on_screen is not None:
            self._edit(self._session.document.work.current, self.on_screen, edited)

    def _needs_objects(self, own: ImageWork, is_current: bool) -> bool:
        can_find = own.result is not None and not own.result.is_tiled and own.objects.is_wanted
        is_found = own.objects.found is not None or own.objects.imported is not None
        return can_find and (is_found or (is_current and self._is_watched))

    def _deliver(self, outcome: tuple[ObjectWork, MeasuredObjects]) -> None:
        (objects, measured), session = outcome, self._session
        source = session.document.work.own.require_result().source
        self._searched = replace(session.document.work.own, objects=objects)
        keep_found(session.document, objects)
        session.outputs.put("objects", Content(source, measured.objects, on_edit=partial(self._edit, source.layer.id)))
        if self._is_watched:
            session.outputs.show("objects", True)
        self._announce(measured)

    def _announce(self, measured: MeasuredObjects | None) -> None:
        if measured is not self.measured:
            self.measured, self.on_screen = measured, None if measured is None else measured.objects
            self.changed.emit()

    def _edit(self, image: str, before: np.ndarray, after: np.ndarray) -> None:
        turn_to(self._session.document, image)
        self.on_screen = after
        edit_objects(self._session.document, before, after)


def _labelling_of(own: ImageWork) -> object:
    return own.require_result().labelling


def _parts_of(own: ImageWork) -> tuple:
    return own.require_result().source, own.label_edits, own.objects


def _found_and_measured(own: ImageWork) -> tuple[ObjectWork, MeasuredObjects]:
    result = own.painted()
    objects = own.objects.with_found(result)
    return objects, objects.measure(result)
