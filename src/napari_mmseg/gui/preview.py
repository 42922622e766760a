"""“Preview here”: fit what is on screen, and again whenever the view or a setting changes."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from qtpy.QtCore import QObject, QTimer

from napari_mmseg.document.commands import fits
from napari_mmseg.document.jobs import Job
from napari_mmseg.document.result import Result
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.work import Work

if TYPE_CHECKING:
    from napari_mmseg.gui.session import Session

_SETTLING_MS = 250  # a preview waits this long for the next change


class Preview(QObject):
    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        self._source: LayerSource | None = None  # of the latest preview, for as long as previewing is on
        self._fitted_with: tuple = ()
        self._replaced: Result | None = None  # the result from before previewing, which Undo must lead back to
        self._settling = QTimer(self, singleShot=True, interval=_SETTLING_MS)
        self._settling.timeout.connect(partial(session.attempt, self._follow))
        session.viewer.dims.events.point.connect(self._on_moved)
        session.viewer.scene.camera.events.connect(self._on_moved)

    @property
    def is_on(self) -> bool:
        return self._source is not None

    def start(self) -> None:
        work = self._session.document.work
        self._replaced = work.of(work.chosen).result
        self._start(fits.run(work, self._session.visible_region(work.inputs.layer.id)))

    def stop(self) -> None:
        self._source = None
        self._settling.stop()

    def update(self) -> None:
        work, job = self._session.document.work, self._session.job
        if self._source is None:
            return
        if work.chosen != self._source.layer.id or (job is not None and not job.source.has_pixels_of(self._source)):
            self.stop()
        elif _inputs_of(work) != self._fitted_with:
            self._settling.start()

    def _start(self, job: Job) -> None:
        self._source, self._fitted_with = job.source, _inputs_of(self._session.document.work)
        self._session.start(job)

    def _follow(self) -> None:
        """Zooming in for a closer look keeps the preview."""
        if self._source is None:
            return
        work = self._session.document.work
        region, result = self._session.visible_region(work.chosen), work.of(work.chosen).result
        is_changed, is_moved = _inputs_of(work) != self._fitted_with, not self._source.covers(region)
        if result is None or (
            self._replaced is not None and result.run is self._replaced.run
        ):  # The first preview has yet to arrive.
            job = fits.run(work, region)
        elif is_changed:
            # A preview that the user has worked on is kept as an undo step of its own.
            job = replace(fits.run(work, region), is_follow_up=not result.is_steered)
        else:
            job = fits.move_preview(work, region)
        if is_changed or is_moved:
            self._start(job)

    def _on_moved(self) -> None:
        if self.is_on:
            self._settling.start()


def _inputs_of(work: Work) -> tuple:
    """Return all that a preview depends on. The features matter only to strokes, which follow them by themselves."""
    mask = work.inputs.mask
    return work.inputs.choices, work.settings.changed(features="auto"), mask and id(mask.data)
