"""Work off the main thread.

The main thread fetches results on a timer. Signals would queue them without limit and freeze the window, and napari's
own workers lose a `RuntimeError` and an early resume.
"""

import logging
import operator
import threading
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from qtpy.QtCore import QObject, QTimer, Signal

from napari_mmseg.batch.run import describe

T = TypeVar("T")

_POLL_MS = 15


def message_of(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory for this. Try a part of the image, or start from fewer classes."
    if not isinstance(error, ValueError | OSError):
        logging.getLogger(__name__).error("napari-mmseg failed", exc_info=error)
    return describe(error)


@dataclass(eq=False)
class _Job:
    results: deque
    cancelled: threading.Event = field(default_factory=threading.Event)
    ended: bool = False
    problem: str | None = None

    def run(self, work: Callable[[], Iterable], previous: threading.Thread | None) -> None:
        if previous is not None:
            previous.join()
        try:
            for result in () if self.cancelled.is_set() else work():
                if result is not None:
                    self.results.append(result)
                if self.cancelled.is_set() or not threading.main_thread().is_alive():
                    break
        except Exception as error:
            self.problem = message_of(error) if threading.main_thread().is_alive() else None
        self.ended = True


def are_same(first: tuple, second: tuple) -> bool:
    """Tell whether two tuples hold the very same objects, which is how a view sees that its part is unchanged."""
    return len(first) == len(second) and all(map(operator.is_, first, second))


class Task(QObject):
    """One job at a time. A new job replaces the one before, whose results are never delivered."""

    failed = Signal(str)
    toggled = Signal(bool)  # whether it is busy

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._job: _Job | None = None
        self._thread: threading.Thread | None = None
        self._deliver: Callable[[Any], object] | None = None
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._fetch)

    @property
    def busy(self) -> bool:
        return self._job is not None

    def call(self, work: Callable[[], T | None], deliver: Callable[[T], object]) -> None:
        self.stream(lambda: [work()], deliver)

    def stream(
        self, work: Callable[[], Iterable[T | None]], deliver: Callable[[T], object], newest_only: bool = False
    ) -> None:
        """`work` runs on a thread and can be cancelled whenever it yields, None too. `deliver` runs on this one."""
        if self._job is not None:
            self._job.cancelled.set()
        self._job, self._deliver = _Job(deque(maxlen=1 if newest_only else None)), deliver
        self._thread = threading.Thread(target=self._job.run, args=(work, self._thread), name="mmseg window")
        self._thread.start()
        self._timer.start()
        self.toggled.emit(True)

    def cancel(self) -> None:
        if self._job is not None:
            self._job.cancelled.set()
            self._job = self._deliver = None
            self._timer.stop()
            self.toggled.emit(False)

    def wait(self) -> None:
        if self._thread is not None:
            self._thread.join()

    def _fetch(self) -> None:
        job, deliver = self._job, self._deliver
        if job is None or deliver is None:
            return
        ended = job.ended
        for _ in range(len(job.results)):
            if job is self._job:
                deliver(job.results.popleft())
        if ended and job is self._job:
            self.cancel()
            if job.problem is not None:
                self.failed.emit(job.problem)
