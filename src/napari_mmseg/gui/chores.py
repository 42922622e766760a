"""Long work other than a fit, such as saving or measuring a large result. It shows its progress, and can be stopped."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from qtpy.QtCore import QObject, Signal

from napari_mmseg.core.state import Progress, Steps
from napari_mmseg.core.time_left import TimeLeft
from napari_mmseg.core.workers import connected
from napari_mmseg.gui.task import Task

if TYPE_CHECKING:
    from napari_mmseg.gui.session import Session


@dataclass(eq=False)
class Chore:
    verb: str  # such as "saving"
    task: Task
    time_left: TimeLeft
    fraction: float = 0.0


@dataclass(frozen=True)
class _Done:
    result: Any


class Chores(QObject):
    """Each chore has a task of its own, so that starting one does not cancel another."""

    changed = Signal()  # a chore began, went on or ended

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        self._chores: list[Chore] = []

    @property
    def latest(self) -> Chore | None:
        """The last chore to have begun of those that are under way. The status line and Stop are about this one."""
        return self._chores[-1] if self._chores else None

    def start(
        self, owner: QObject, verb: str, work: Callable[[], Iterable[Progress] | None], deliver: Callable[[Any], object]
    ) -> Task:
        """Call `work` on a thread. If it is a generator of `Progress`, `deliver` gets what that returns, or else None.

        The chore is cancelled if `owner` is in a dock that closes.
        """
        session, result = self._session, self._session.document.work.result
        cluster = session.cluster if result is not None and result.is_tiled else ""
        chore = Chore(verb, session.new_task(owner), TimeLeft())
        self._chores.append(chore)
        chore.task.toggled.connect(partial(self._on_toggled, chore))
        chore.task.stream(partial(_updates, work, cluster), partial(self._receive, chore, deliver), newest_only=True)
        return chore.task

    def stop(self) -> None:
        if (chore := self.latest) is not None:
            chore.task.cancel()
            self._session.say(f"Stopped {chore.verb}.")

    def _receive(self, chore: Chore, deliver: Callable[[Any], object], update: Progress | _Done) -> None:
        if isinstance(update, _Done):
            self._session.attempt(partial(deliver, update.result))
        elif chore is self.latest:
            chore.fraction = update.fraction
            self._session.say(chore.time_left.describe(update))
            self.changed.emit()

    def _on_toggled(self, chore: Chore, is_busy: bool) -> None:
        if not is_busy:
            self._chores.remove(chore)
        self.changed.emit()


def _updates(work: Callable[[], Iterable[Progress] | None], cluster: str) -> Iterator[Progress | _Done]:
    if (steps := work()) is None:
        yield _Done(None)
        return
    with connected(cluster) if cluster else nullcontext():
        result = yield from cast(Steps[Any], steps)
    yield _Done(result)
