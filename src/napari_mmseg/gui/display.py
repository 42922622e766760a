"""What is on screen: the document's result, an iteration of a fit under way, or one from the timeline."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_mmseg.analysis.timeline import Timeline
from napari_mmseg.core.regions import Region
from napari_mmseg.core.state import Progress, State
from napari_mmseg.document.commands.layers import turn_to
from napari_mmseg.document.commands.painting import edit_labels
from napari_mmseg.document.jobs import Job
from napari_mmseg.document.result import Result
from napari_mmseg.document.work import ImageWork
from napari_mmseg.gui.kinds import EXCLUDED_COLOUR, LIVE, MAPS, STACKS, Content
from napari_mmseg.gui.task import are_same
from napari_mmseg.gui.views import (
    View,
    Wishes,
    class_colours,
    quick_view,
    region_view,
    result_view,
    tiled_view,
    view_of,
    weight_colours,
)
from napari_mmseg.scale.looking import most_pixels
from napari_mmseg.scale.state import TiledState

if TYPE_CHECKING:
    from napari_mmseg.gui.session import Session


class Display(QObject):
    shown = Signal()  # `view` is another, or is drawn differently
    inspecting = Signal(bool)
    relabelling = Signal(object)  # the `Progress` of the part on screen of a result in tiles, or None when it is done

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session, self._outputs = session, session.outputs
        self.view: View | None = None
        self.wishes = Wishes()
        self.hidden: frozenset[int] = frozenset()  # the ids of the classes that the labels leave untinted
        self.is_inspecting = False
        self._result: Result | None = None  # the one that `_result_view` is of
        self._result_view: View | None = None
        self._drawn: dict[str, tuple] = {}  # by image, the result and the edits that its labels layer shows
        self._prepared: tuple[State, View] | None = None  # a job's last view, which need not be computed again
        self._is_live = False  # the view is of a fit under way
        self._looked_at: State | None = None
        self._timeline: Timeline[State] = Timeline()
        self._timeline_run = object()
        self._drawing, self._looking = session.new_task(self), session.new_task(self)
        self._region: Region | None = None  # the part of a result in tiles that is shown, or is being labelled
        for signal in (session.viewport.settled, self._outputs.changed, self.inspecting):
            signal.connect(self._follow_viewport)

    @property
    def busy(self) -> bool:
        return self._outputs.busy or self._drawing.busy or self._looking.busy

    @property
    def shows_result(self) -> bool:
        """Whether the view is of the document's result, and not of an iteration."""
        return self.view is not None and self.view is self._result_view

    @property
    def frames(self) -> list[State]:
        """The recorded iterations that led to the result, which is not among them."""
        result = self._session.settled
        if result is None or result.run is not self._timeline_run:
            return []
        return [frame for frame in self._timeline.frames if frame.iteration < result.state.iteration]

    def update(self) -> None:
        """Follow a change to the document."""
        work = self._session.document.work
        with_result = {image: own for image, own in work.images.items() if own.result is not None}
        job = self._session.job
        self._outputs.keep_images("labels", {*with_result, *([job.source.layer.id] if job else [])})
        self._drawn = {image: parts for image, parts in self._drawn.items() if image in with_result}
        for image, own in with_result.items():
            if image != work.current and not are_same(self._drawn.get(image, ()), (own.result, own.label_edits)):
                self._show_other(image, own)
        if self._is_live or (job is not None and job.start is None):
            return
        self._outputs.turn_to(work.current)
        if work.result is None:
            self._clear()
        elif work.result is not self._result or not are_same(
            self._drawn.get(work.current, ()), (work.result, work.own.label_edits)
        ):
            self._show_result(work.own)

    def begin(self, job: Job) -> Timeline[State]:
        """Make way for a job, and return the timeline that its iterations go to."""
        self._stop_drawing()
        if job.start is None or job.start.run is not self._timeline_run:
            self._timeline, self._timeline_run = Timeline(), object()
        if job.start is None:
            self.wishes = replace(self.wishes, highlighted=frozenset())
            self._outputs.start_run(job.source.layer.id)
        return self._timeline

    def show_live(self, view: View) -> None:
        self._is_live = True
        self._show(view)

    def end(self, result: Result | None = None, view: View | None = None) -> None:
        """The job is over. The next update shows the document's result, which may be this one."""
        self._is_live, self._drawn = False, {}
        if result is not None and view is not None:
            self._prepared, self._timeline_run = (result.state, view), result.run

    def highlight(self, class_ids: Collection[int]) -> None:
        if frozenset(class_ids) != self.wishes.highlighted:
            self._wish(highlighted=frozenset(class_ids))

    def show_stacks(self, wanted: bool) -> None:
        """Keep the posterior and π of each class as layers, which follow whatever is shown."""
        for key in () if wanted else STACKS:
            self._outputs.drop(key)
        self._wish(has_stacks=wanted)

    def inspect(self, is_inspecting: bool) -> None:
        if is_inspecting != self.is_inspecting:
            self.is_inspecting = is_inspecting
            self.inspecting.emit(is_inspecting)

    def look_back(self, state: State | None) -> None:
        """Show a recorded iteration, or with None the result."""
        result, wishes, self._looked_at = self._session.settled, self.wishes, state
        if result is None or self._result_view is None:
            return
        if state is None:
            self._looking.cancel()
            self._show(self._result_view)
        else:
            # A copy is drawn, so that the timeline does not keep what is computed for it.
            self._looking.call(lambda: view_of(result.source, state.copy(), wishes, is_last=False), self._show)

    def _wish(self, **wishes: object) -> None:
        self.wishes = replace(self.wishes, **wishes)  # type: ignore[arg-type]
        if self.view is not None:
            self._show(self.view)
        if self._session.settled is not None:
            self._redraw(self._session.document.work.own)
            self.look_back(self._looked_at)

    def _show_other(self, image: str, own: ImageWork) -> None:
        """Keep the labels layer of an image that is not the current one up to date."""
        result, job = own.require_result(), self._session.job
        if job is not None and job.source.layer.id == image:
            return
        self._drawn[image], view = (result, own.label_edits), quick_view(result, own.label_edits)
        self._outputs.follow(result.source)
        if "labels" in view.frame.pictures:
            self._put_labels(view, _background(view, frozenset()) if result.hidden is None else result.hidden, True)

    def _show_result(self, own: ImageWork) -> None:
        result, before, (state, prepared) = own.require_result(), self._result, self._prepared or (None, None)
        self._stop_drawing()
        self._outputs.follow(result.source)
        if before is None or before.labelling is not result.labelling:
            self._outputs.drop_shared(but=LIVE)
        if before is not None and before.lineage is not result.lineage:
            self.wishes = replace(self.wishes, highlighted=frozenset())
        is_prepared = state is result.state and not own.label_edits
        view = prepared if prepared and is_prepared else quick_view(result, own.label_edits)
        self._result, self._result_view, self._prepared = result, view, None
        self._drawn[result.source.layer.id] = result, own.label_edits
        self._show(view)
        if not is_prepared or result.is_tiled:
            self._redraw(own)

    def _redraw(self, own: ImageWork) -> None:
        def deliver(view: View) -> None:
            is_on_screen, self._result_view = self.shows_result, view
            if is_on_screen:
                self._show(view)

        def receive(step: Progress | View) -> None:
            self.relabelling.emit(step if isinstance(step, Progress) else None)
            if isinstance(step, View):
                deliver(step)

        result = own.require_result()
        if not result.is_tiled:
            self._drawing.call(partial(result_view, result, own.label_edits, self.wishes), deliver)
        elif (region := self._region_for(result)) is not None:
            self._region = region
            self._drawing.stream(partial(region_view, result, region, self.wishes), receive, newest_only=True)

    def _region_for(self, result: Result) -> Region | None:
        assert isinstance(result.state, TiledState)
        return self._session.viewport.region_of(result.source, most_pixels(result.state), self._region)

    def _follow_viewport(self) -> None:
        """Label the part of a result in tiles that has come on screen. Once all are labelled, only maps need that."""
        result = self._session.settled
        if result is None or result is not self._result or not result.is_tiled:
            return
        shows_maps = self.is_inspecting or any(map(self._outputs.is_shown, LIVE))
        if (result.tiles is None or shows_maps) and self._region_for(result) != self._region:
            self._redraw(self._session.document.work.own)

    def _stop_drawing(self) -> None:
        self._drawing.cancel()
        self._looking.cancel()
        self._looked_at = None

    def _clear(self) -> None:
        self._stop_drawing()
        self._outputs.drop_shared()
        was_shown, self.view, self._result, self._result_view = self.view is not None, None, None, None
        if was_shown:
            self.inspect(False)
            self.shown.emit()

    def _show(self, view: View) -> None:
        self.view, outputs, source, job = view, self._outputs, view.source, self._session.job
        basis = self._result if job is None else job.start
        chosen = None if basis is None else basis.hidden
        self.hidden = _background(view, self.hidden) if chosen is None else chosen
        pictures = view.frame.pictures | {"shading": view.shading}
        if "labels" in pictures:
            self._put_labels(self._with_all_labels(view), self.hidden, self.shows_result)
            outputs.put("global_weights", Content(source, pictures["labels"], weight_colours(view.frame.model)))
        elif job is not None and job.start is None:  # The labels of the result before would pass for those of this fit.
            outputs.drop("labels")
            outputs.drop("global_weights")
        is_new_fit = job is not None and job.start is None
        if view.is_of_tiles and view.maps is None and not is_new_fit:
            self.shown.emit()  # The maps' layers keep what they have, until the part on screen has been labelled.
            return
        for key in MAPS:
            if pictures.get(key) is not None:
                outputs.put(key, Content(source, pictures[key]))
            elif view.is_whole or (view.maps is not None and key != "shading"):
                outputs.drop(key)
        if view.excluded is not None:
            outputs.put("excluded", Content(source, view.excluded.view(np.uint8), [EXCLUDED_COLOUR]))
        elif view.is_whole or view.maps is not None:
            outputs.drop("excluded")
        for key in STACKS:
            if key in pictures and self.wishes.has_stacks:
                outputs.put(key, Content(source, pictures[key]))
            elif view.is_whole:
                outputs.drop(key)
        self.shown.emit()

    def _with_all_labels(self, view: View) -> View:
        """Return the view that the labels layer shows. Once all tiles are labelled, that is not only a part."""
        result = self._result
        has_all = view.is_of_tiles and self.shows_result and result is not None and result.tiles is not None
        return tiled_view(result.source, result.state, result.tiles) if has_all and result else view

    def _put_labels(self, view: View, hidden: frozenset[int], is_result: bool) -> None:
        labels, colours = (
            view.frame.pictures["labels"],
            class_colours(view.frame.model, hidden, self.wishes.highlighted),
        )
        on_edit = partial(self._edit, view.source.layer.id) if is_result and not view.is_of_tiles else None
        self._outputs.put("labels", Content(view.source, labels, colours, on_edit))

    def _edit(self, image: str, before: np.ndarray, after: np.ndarray) -> None:
        pixels = np.flatnonzero(before != after)
        turn_to(self._session.document, image)
        edit_labels(self._session.document, pixels, after.flat[pixels])


def _background(view: View, before: frozenset[int]) -> frozenset[int]:
    """Return the class with most of the image's rim. The one from `before` stays unless another has twice its share."""
    shares = view.rim_shares
    # The rim of one slice says little, so it counts only if no class has been chosen yet.
    if view.is_of_tiles and view.frame.table is None and (not shares or (before and before <= set(shares))):
        return before
    if not shares:
        return frozenset()
    largest = max(shares, key=shares.__getitem__)
    stays = len(before) == 1 and 2 * shares.get(min(before), 0) >= shares[largest]
    return before if stays else frozenset({largest})
