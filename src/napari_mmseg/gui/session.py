"""Connects a viewer to its document. It runs the jobs, and outlives the docks, so closing one loses nothing."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from napari.utils.events import Event
from qtpy.QtCore import QObject, Signal

from napari_mmseg.core.regions import Region
from napari_mmseg.core.state import Progress
from napari_mmseg.document.axes import Role
from napari_mmseg.document.commands.examples import close_examples
from napari_mmseg.document.commands.painting import close_strokes
from napari_mmseg.document.document import Document
from napari_mmseg.document.jobs import Job
from napari_mmseg.document.result import Result
from napari_mmseg.document.source import LayerSource
from napari_mmseg.gui.chores import Chores
from napari_mmseg.gui.display import Display
from napari_mmseg.gui.example_follower import ExampleFollower
from napari_mmseg.gui.fitting import Update, updates
from napari_mmseg.gui.mirror import Mirror
from napari_mmseg.gui.mouse import Mouse
from napari_mmseg.gui.napari_layers import visible_region
from napari_mmseg.gui.object_finder import ObjectFinder
from napari_mmseg.gui.outputs import Outputs
from napari_mmseg.gui.preview import Preview
from napari_mmseg.gui.project import Project
from napari_mmseg.gui.slice_cache import fit_cache_to_limit
from napari_mmseg.gui.stroke_follower import StrokeFollower
from napari_mmseg.gui.task import Task, message_of
from napari_mmseg.gui.viewport import Viewport
from napari_mmseg.gui.watching import RunControl

# By the `id` of their viewer. A session is kept alive by its docks, and then by the main window that is its parent.
_SESSIONS: "WeakValueDictionary[int, Session]" = WeakValueDictionary()


def session_of(viewer: Any) -> "Session":
    # napari's proxy is slow, breaks `is`, and is not safe to read from a worker.
    viewer = getattr(viewer, "__wrapped__", viewer)
    session = _SESSIONS[id(viewer)] = _SESSIONS.get(id(viewer)) or Session(viewer)
    return session


class Session(QObject):
    changed = Signal()  # the document is another, or a job began, paused or ended
    progressed = Signal()  # `progress` is another
    said = Signal(str, bool)  # a message, and whether it is about a problem
    tab_wanted = Signal(str)
    examples_wanted = Signal()  # the controls for examples should be on screen

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        fit_cache_to_limit()
        self.viewer, self.document = viewer, Document(self._update)
        # These two belong to the computer. A project must not name a cluster, which would then get the user's pixels.
        self.is_paced, self.cluster = True, ""
        self.job: Job | None = None
        self.control = RunControl()
        self.has_news = False  # whether the job has shown anything yet
        self.progress: Progress | None = None  # of the job's pass over a large image
        self._tasks: WeakSet[Task] = WeakSet()
        self.mirror = Mirror(viewer, self.document, self)
        self.outputs, self.viewport = Outputs(self), Viewport(self)
        self.display, self.strokes, self.objects = Display(self), StrokeFollower(self), ObjectFinder(self)
        self.examples, self.mouse = ExampleFollower(self), Mouse(viewer, self.complain)
        self.preview, self.project, self.chores = Preview(self), Project(self), Chores(self)
        self._fitting = self.new_task(self)
        self._fitting.failed.connect(self._give_up)
        self.outputs.caught_up.connect(self._on_caught_up)
        viewer.layers.events.removed.connect(self._on_removed)
        self.mirror.collect()

    @property
    def busy(self) -> bool:
        is_due = self.strokes.busy or self.examples.busy or self.viewport.busy
        return is_due or self.outputs.busy or self.mirror.busy or any(task.busy for task in self._tasks)

    @property
    def settled(self) -> Result | None:
        """The current result, unless a job is about to replace it."""
        return None if self.job else self.document.work.result

    @property
    def correctable(self) -> Result | None:
        """The current result, unless a job is about to replace it and would ignore what the user does meanwhile."""
        is_kept = self.job is None or (self.job.learns and self.job.start is not None)
        return self.document.work.result if is_kept else None

    def new_task(self, owner: QObject) -> Task:
        """Return a task whose problems are reported. Closing a dock cancels the tasks of all that is in it."""
        task = Task(owner)
        task.failed.connect(self.complain)
        self._tasks.add(task)
        return task

    def say(self, message: str) -> None:
        self.said.emit(message, False)

    def complain(self, message: str) -> None:
        self.said.emit(message, True)

    def attempt(self, action: Callable[[], object], complain: Callable[[str], None] | None = None) -> None:
        """Do something, and show a refusal in the status line or else by `complain`."""
        try:
            action()
        except (ValueError, OSError, MemoryError) as error:
            (complain or self.complain)(message_of(error))

    def collect(self, thorough: bool = True) -> None:
        """Bring all that the user has painted or drawn into the document."""
        self.mirror.collect(thorough)
        self.outputs.collect(thorough)

    def visible_region(self, image: str) -> Region:
        return visible_region(self.mirror.layer(image), self.viewer)

    def take_brush(self, key: str, value: int | None) -> None:
        """Get the mouse ready to paint a value on one of our layers, or with None to erase."""
        self.display.inspect(False)
        self.outputs.show(key, True)
        if (layer := self.outputs.layer(key)) is None:
            return
        self.mouse.release()
        layers = self.viewer.layers
        layers.move(layers.index(layer), len(layers))
        layers.selection.active, layer.mode = layer, "erase" if value is None else "paint"
        if value is not None:
            layer.selected_label = value
        self.changed.emit()

    def start(self, job: Job, is_watched: bool = False) -> None:
        """Run a job in place of any that is under way. One that `is_watched` is slowed down if the user wants that."""
        self._face_space(job.source)
        self.job, self.has_news, self.progress, self.control = job, False, None, RunControl()
        timeline, paced = self.display.begin(job), is_watched and self.is_paced
        seen = self.viewport.region_of(job.source, math.inf) if job.labels_tiles else None
        work = partial(updates, job, timeline, self.control, lambda: self.display.wishes, paced, self.cluster, seen)
        self._fitting.stream(work, self._receive, newest_only=True)
        self._update()

    def abandon(self) -> None:
        """End the job under way, without a result."""
        if self.job is not None:
            self._end_job()
            self._update()

    def undo(self) -> None:
        self._travel(self.document.undo, "Undid", lambda: self.document.past)

    def redo(self) -> None:
        self._travel(self.document.redo, "Redid", lambda: self.document.future)

    def _travel(self, step: Callable[[], None], verb: str, steps: Callable[[], list]) -> None:
        """While a job is on its way to a step of its own, that job is all that gets taken back."""
        self.collect()
        self.strokes.try_again()
        self.examples.try_again()
        if self.job is not None and not (self.job.is_follow_up or self.job.amends):
            title = self.job.title
            self.preview.stop()
            self.abandon()
            self.say(f"Cancelled {title}.")
        elif steps():
            title = steps()[-1].title
            self.preview.stop()
            self._end_job()
            step()
            self.say(f"{verb} {title}.")

    def _update(self) -> None:
        work = self.document.work
        if self.job is not None and self.job.is_outdated(work):
            self._end_job()
        for view in (self.mirror, self.display, self.strokes, self.examples, self.objects, self.preview, self.project):
            view.update()
        self.changed.emit()

    def _receive(self, update: Update | Progress) -> None:
        if isinstance(update, Progress):
            self.progress = update
            self.progressed.emit()
            return
        self.collect(thorough=False)
        (view, finished), job = update, self.job
        if job is None:
            return
        self.has_news, self.progress = True, view.progress
        if finished is None:
            self.display.show_live(view)
            self._on_caught_up()
        else:
            self._end_job()
            self.display.end(finished.result, view)
            job.deliver(self.document, finished)

    def _end_job(self) -> None:
        if self.job is not None:
            self.job = None
            self._fitting.cancel()
            self.display.end()

    def _give_up(self, message: str) -> None:
        self.abandon()
        self.complain(message)

    def _on_caught_up(self) -> None:
        if self.has_news and not self.outputs.busy:
            self.control.caught_up.set()

    def _on_removed(self, event: Event) -> None:
        layer, work = event.value, self.document.work
        if (layer_id := self.mirror.id_of(layer)) is not None:
            self.outputs.collect()
            self.mirror.note_removed(layer_id, self.outputs.release(layer_id))
            if work.of(layer_id).result is not None or work.of(layer_id).strokes:
                self.say(f"{layer.name} was deleted with its result and strokes. Undo brings them back.")
        elif (slot := self.outputs.forget(layer)) is not None and slot[1] in ("labels", "objects"):
            self.say(
                f"Only the layer is gone. Press {'Labels' if slot[1] == 'labels' else 'Find objects'} to see it again."
            )
        elif slot is not None and slot[1] == "strokes":
            close_strokes(self.document, slot[0])
            self.say("The strokes are kept, and still teach. Press Undo or choose a brush to see them again.")
        elif slot is not None and slot[1] == "examples":
            close_examples(self.document, slot[0])
            self.say("The examples are kept. Press Example to see them again.")

    def _face_space(self, source: LayerSource) -> None:
        """An image with its channels last opens edge-on."""
        dims, ndim = self.viewer.dims, source.layer.ndim
        others = [axis + dims.ndim - ndim for axis, role in enumerate(source.roles) if role is not Role.SPACE]
        if dims.ndisplay == 2 and len(others) <= ndim - 2 and set(others) & set(dims.displayed):
            dims.order = sorted(dims.order, key=lambda axis: axis not in others)
            self.viewer.reset_view()
