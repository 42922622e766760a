"""Finds and measures the objects that the document asks for, and shows them as a layer."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_mmseg.batch.selection import MeasuredObjects
from napari_mmseg.core.state import Steps
from napari_mmseg.document.axes import counted
from napari_mmseg.document.commands.layers import turn_to
from napari_mmseg.document.commands.objects import edit_objects, keep_found
from napari_mmseg.document.objects import ObjectWork, object_levels
from napari_mmseg.document.work import ImageWork
from napari_mmseg.gui.kinds import Content
from napari_mmseg.gui.task import Task, are_same
from napari_mmseg.gui.tracks import colours_by_track, tracks_content
from napari_mmseg.methods.base import outcome

if TYPE_CHECKING:
    from napari_mmseg.gui.session import Session


class _Found(NamedTuple):
    objects: ObjectWork
    measured: MeasuredObjects
    shown: Any  # the data of the layer


class ObjectFinder(QObject):
    changed = Signal()  # `measured` is another, or a search in tiles began or was given up

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        self.measured: MeasuredObjects | None = None  # those of the current result
        self.on_screen: np.ndarray | None = None  # those objects, with any edits that have yet to be measured
        self._is_watched = False
        self._searched: ImageWork | None = None  # what the latest search was made from
        self.problem = ""  # why the latest search failed, if it did
        self._task = session.new_task(self)
        self._task.failed.connect(self._on_failed)
        # A search in tiles may take minutes, so it is a chore, and runs only on the labels that it was asked for.
        self._chore: Task | None = None
        self._asked: object = None

    @property
    def busy(self) -> bool:
        return self._task.busy or self._chore is not None

    def find(self) -> None:
        """Search now, even in a result in tiles, and even if an earlier search was stopped."""
        self._asked = _labelling_of(self._session.document.work.own)
        self.watch(True)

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
            self._cancel()
            self._session.outputs.drop("tracks")
            self._searched, self.problem = None, ""
            self._announce(None)
        if work.current in wanted and (
            self._searched is None or not are_same(_parts_of(self._searched), _parts_of(own))
        ):
            before, self._searched = self._searched, own
            if before is None or self.measured is None or self.busy or not _needs_only_columns(before, own):
                self._search(own)
            else:
                rederive = partial(own.objects.rederived, before.objects, self.measured)
                self._task.call(rederive, self._announce)

    def edit(self, edited: np.ndarray) -> None:
        """Change the objects on screen to these."""
        if self.on_screen is not None:
            self._edit(self._session.document.work.current, self.on_screen, edited)

    def _on_failed(self, message: str) -> None:
        """The earlier measurements must not pass for those of the present options."""
        self.problem, self.measured = message, None
        self.changed.emit()

    def _search(self, own: ImageWork) -> None:
        self.problem = ""
        if not own.require_result().is_tiled:
            self._task.call(lambda: outcome(_searching(own)), self._deliver)
            return
        self._cancel()
        self._announce(None)
        self._chore = self._session.chores.start(self, "finding objects", partial(_searching, own), self._deliver)
        self._chore.toggled.connect(partial(self._on_chore_ended, self._chore))
        self.changed.emit()

    def _cancel(self) -> None:
        self._task.cancel()
        chore, self._chore = self._chore, None
        if chore is not None:
            chore.cancel()

    def _on_chore_ended(self, chore: Task) -> None:
        if chore is self._chore:
            self._chore = None
            if self.measured is None:  # It was stopped, or it failed.
                self._asked = None
                self.update()
                self.changed.emit()

    def _needs_objects(self, own: ImageWork, is_current: bool) -> bool:
        if own.result is None or not own.objects.is_wanted:
            return False
        if own.result.is_tiled:
            return own.result.labelling is self._asked
        is_found = own.objects.found is not None or own.objects.imported is not None
        return is_found or (is_current and self._is_watched)

    def _deliver(self, found: _Found) -> None:
        (objects, measured, shown), session = found, self._session
        result = session.document.work.own.require_result()
        self._searched = replace(session.document.work.own, objects=objects)
        keep_found(session.document, objects)
        on_edit = None if result.is_tiled else partial(self._edit, result.source.layer.id)
        session.outputs.put("objects", Content(result.source, shown, colours_by_track(measured.table), on_edit))
        if (tracks := tracks_content(measured.table, result)) is None:
            session.outputs.drop("tracks")
        else:
            session.outputs.put("tracks", tracks)
        if result.is_tiled:
            session.say(f"Found {counted(len(measured.table['object']), 'object')}.")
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


def _needs_only_columns(before: ImageWork, own: ImageWork) -> bool:
    return are_same(_parts_of(before)[:-1], _parts_of(own)[:-1]) and own.objects.differs_only_in_derived(before.objects)


def _searching(own: ImageWork) -> Steps[_Found]:
    result = own.painted()
    objects = yield from own.objects.finding(result)
    measured = yield from objects.measuring(result)
    shown = (yield from object_levels(measured.objects, result.state.image)) if result.is_tiled else measured.objects
    return _Found(objects, measured, shown)
