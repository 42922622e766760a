"""The state of one dock: the run under way, the result with its undo list, and what is on screen."""

import math
from collections.abc import Collection
from functools import partial

import numpy as np
from napari.components import ViewerModel
from napari.utils.events import Event
from qtpy.QtCore import QObject, Signal

from napari_mmseg.analysis.timeline import Timeline
from napari_mmseg.core.state import Progress, State
from napari_mmseg.gui.fitting import FitRequest, Update
from napari_mmseg.gui.kinds import EXCLUDED_COLOUR, LIVE, MAPS, STACKS, Content
from napari_mmseg.gui.outputs import Outputs
from napari_mmseg.gui.result import Result, View, class_colours, muted_ids, quick_view, view_of
from napari_mmseg.gui.strokes import Strokes
from napari_mmseg.gui.task import Task
from napari_mmseg.gui.watching import RunControl

_UNDO_STEPS, _UNDO_BYTES = 30, 2**31


class Session(QObject):
    changed = Signal()  # a run began, paused or ended, or the result is another
    shown = Signal()  # `view` is another
    progressed = Signal()  # `progress` is another
    said = Signal(str, bool)  # a message, and whether it is about a problem

    def __init__(self, viewer: ViewerModel, parent: QObject) -> None:
        super().__init__(parent)
        self.viewer = viewer
        self.outputs, self.strokes = Outputs(viewer, self), Strokes(viewer)
        self.result: Result | None = None
        self.view: View | None = None
        self.fit: FitRequest | None = None
        self.control = RunControl()
        self.has_news = False  # whether the run under way has shown anything yet
        self.progress: Progress | None = None  # of its pass over a large image
        self.highlighted: frozenset[int] = frozenset()
        self.see_through: int | None = None  # the track of a class that the labels leave uncoloured
        self.past: list[Result] = []
        self.future: list[Result] = []
        self._timeline: Timeline[State] = Timeline()
        self._timeline_run = object()
        self._settled_view: View | None = None
        self._tasks: dict[Task, bool] = {}
        self._fitting, self._drawing, self._looking = self.new_task(), self.new_task(), self.new_task()
        self._looked_at: State | None = None
        self._fitting.failed.connect(self._give_up)
        self.outputs.caught_up.connect(self._on_caught_up)
        viewer.layers.events.removed.connect(self._on_removed)

    def new_task(self, saves: bool = False) -> Task:
        """Its problems are reported, and it ends when the dock is closed. Closing waits for one that `saves`."""
        task = Task(self)
        task.failed.connect(self.complain)
        self._tasks[task] = saves
        return task

    @property
    def busy(self) -> bool:
        return self.outputs.busy or any(task.busy for task in self._tasks)

    @property
    def settled(self) -> Result | None:
        """The result, unless a run is about to replace it."""
        return None if self.fit else self.result

    def as_painted(self) -> Result:
        """The result with the user's own changes to the labels layer: what is measured and saved."""
        if self.settled is None:
            raise ValueError("There is no result yet.")
        return self.settled.painted(self.outputs.edited("labels"))

    @property
    def frames(self) -> list[State]:
        """The recorded iterations that led to the result, which is not among them."""
        result = self.settled
        if result is None or result.run is not self._timeline_run:
            return []
        return [frame for frame in self._timeline.frames if frame.iteration < result.state.iteration]

    def say(self, message: str) -> None:
        self.said.emit(message, False)

    def complain(self, message: str) -> None:
        self.said.emit(message, True)

    def start(self, fit: FitRequest) -> None:
        self._stop_drawing()
        self.fit, self.has_news, self.progress = fit, False, None
        self.control = RunControl(wants_stacks=self.control.wants_stacks)
        run = fit.start.run if fit.start else object()
        if run is not self._timeline_run:
            self._timeline, self._timeline_run = Timeline(), run
        if fit.start is None:
            self.highlighted, self.see_through = frozenset(), None
            self.outputs.start_run(fit.source.layer)
        work = partial(fit.updates, run, self._timeline, self.control, lambda: self.highlighted)
        self._fitting.stream(work, self._receive, newest_only=True)
        self.changed.emit()

    def adopt(self, result: Result, amends: bool = False, view: View | None = None) -> None:
        """Make this the result, as a new undo step unless it `amends` the present one."""
        if self.result is not None and not amends:
            self.past.append(self.result)
            per_step = 8 * math.prod(result.source.shape) * max(result.state.n_classes, 4)
            del self.past[: -min(max(_UNDO_BYTES // per_step, 1), _UNDO_STEPS)]
        self.future.clear()
        self._become(result, view)

    def undo(self) -> None:
        self._travel(self.past, self.future)

    def redo(self) -> None:
        self._travel(self.future, self.past)

    def highlight(self, class_ids: Collection[int]) -> None:
        if frozenset(class_ids) == self.highlighted:
            return
        self.highlighted = frozenset(class_ids)
        if self.view is not None:
            self._display(self.view)
        if self.settled is not None and self.view is self._settled_view:
            self._redraw(self.settled)

    def show_through(self, class_id: int | None) -> None:
        if class_id != self.see_through:
            self.see_through = class_id
            if self.view is not None:
                self._display(self.view)

    def look_back(self, state: State | None) -> None:
        """Show a recorded iteration, or with None the result."""
        result, stacks, self._looked_at = self.settled, self.control.wants_stacks, state
        if result is None or self._settled_view is None:
            return
        if state is None:
            self._looking.cancel()
            self._display(self._settled_view)
            return
        muted = muted_ids(state.fitted, result.hidden, self.highlighted)
        # A copy is drawn, so that the timeline does not keep what is computed for it.
        self._looking.call(lambda: view_of(result.source, state.copy(), muted, None, False, stacks), self._display)

    def show_stacks(self, wanted: bool) -> None:
        """Keep the posterior and π of each class as layers, which follow whatever is shown."""
        self.control.wants_stacks = wanted
        for key in () if wanted else STACKS:
            self.outputs.drop(key)
        if self.settled is not None:
            self._redraw(self.settled)
            self.look_back(self._looked_at)

    def forget_all(self) -> None:
        """Before the layers are replaced by a project's."""
        for task in (self._fitting, self._drawing, self._looking):
            task.cancel()
        self.outputs.cancel()
        self.result = self.view = self._settled_view = self.fit = None
        self.past, self.future, self.strokes = [], [], Strokes(self.viewer)
        self.changed.emit()

    def shut_down(self) -> None:
        for task, saves in self._tasks.items():
            task.cancel()
            if saves:
                task.wait()
        self.outputs.cancel()
        self.fit = None
        self.changed.emit()

    def _stop_drawing(self) -> None:
        self._drawing.cancel()
        self._looking.cancel()
        self._looked_at = None

    def _travel(self, towards: list[Result], behind: list[Result]) -> None:
        if towards and self.result is not None:
            behind.append(self.result)
            self._become(towards.pop())

    def _become(self, result: Result, view: View | None = None) -> None:
        self.strokes.follow(result, self.fit.taught if self.fit and view else None)
        previous, self.result, self.fit = self.result, result, None
        self._fitting.cancel()
        self._stop_drawing()
        self.outputs.turn_to(result.source.layer)
        if previous is None or previous.labelling is not result.labelling:
            revisited = previous is not None and previous.source.layer is not result.source.layer
            self.outputs.keep_only([*LIVE, *["objects"] * revisited])
        self._settled_view = view or quick_view(result)
        self._display(self._settled_view)
        if view is None:
            self._redraw(result)
        self.changed.emit()

    def _redraw(self, result: Result) -> None:
        def deliver(view: View) -> None:
            is_on_screen, self._settled_view = self.view is self._settled_view, view
            if is_on_screen:
                self._display(view)

        muted = muted_ids(result.state.model, result.hidden, self.highlighted)
        stacks = self.control.wants_stacks
        self._drawing.call(lambda: view_of(result.source, result.state, muted, result.tiles, True, stacks), deliver)

    def _receive(self, update: Update | Progress) -> None:
        if isinstance(update, Progress):
            self.progress = update
            self.progressed.emit()
            return
        view, result = update
        self.has_news, self.progress = True, view.progress
        if result is None:
            self._display(view)
            self._on_caught_up()
        else:
            self.adopt(result, self.fit is not None and self.fit.amends, view)

    def _on_caught_up(self) -> None:
        if self.has_news and not self.outputs.busy:
            self.control.caught_up.set()

    def _display(self, view: View) -> None:
        self.view = view
        basis = self.fit.start if self.fit else self.result
        hidden, pictures = basis.hidden if basis else frozenset(), view.frame.pictures | {"shading": view.shading}
        for key in ("labels", "global_weights"):
            if "labels" in pictures:
                clear = hidden | {self.see_through} if key == "labels" and self.see_through is not None else hidden
                colours = class_colours(view.frame.model, clear, self.highlighted, faded=key == "global_weights")
                self.outputs.put(key, Content(view.source, pictures["labels"], colours))
            else:
                self.outputs.drop(key)
        for key in MAPS:
            if pictures.get(key) is not None:
                self.outputs.put(key, Content(view.source, pictures[key]))
            elif view.is_whole or (view.maps is not None and key != "shading"):
                self.outputs.drop(key)
        if view.excluded is not None:
            self.outputs.put("excluded", Content(view.source, view.excluded.view(np.uint8), [EXCLUDED_COLOUR]))
        elif view.is_whole or view.maps is not None:
            self.outputs.drop("excluded")
        for key in STACKS:
            if key in pictures and self.control.wants_stacks:
                self.outputs.put(key, Content(view.source, pictures[key]))
            elif view.is_whole:
                self.outputs.drop(key)
        self.shown.emit()

    def _give_up(self, message: str) -> None:
        self.fit = None
        if self.result is not None:
            self._become(self.result)
        self.changed.emit()
        self.complain(message)

    def _on_removed(self, event: Event) -> None:
        layer = event.value
        self.outputs.forget(layer)
        self.strokes.forget(layer)
        if self.fit is not None and layer is self.fit.source.layer:
            self.control.stopped = True
