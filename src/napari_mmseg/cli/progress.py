"""The progress of a batch and the time left, as a bar on a terminal and as a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from napari_mmseg.batch.run import BatchProgress
from napari_mmseg.core.state import Progress
from napari_mmseg.core.time_left import TimeLeft

Show = Callable[[BatchProgress], None]

_LOG_SECONDS = 60.0  # so that a file which is done sooner has only its one line in a log


def progress_display() -> AbstractContextManager[Show]:
    return _bar() if sys.stderr.isatty() else nullcontext(_Log().show)


def printable(line: str) -> str:
    """A file's name may hold characters that the terminal cannot show, or would obey."""
    shown = "".join(character if character.isprintable() else "?" for character in line)
    return shown.encode(sys.stdout.encoding or "utf-8", "replace").decode(sys.stdout.encoding or "utf-8")


def _describe(now: BatchProgress, time_left: TimeLeft) -> str:
    doing = f"{now.name}: {now.activity}"
    if now.fraction is None:
        return printable(doing)
    return printable(f"{doing}: {now.fraction:.0%}{time_left.suffix(Progress(doing, now.fraction))}")


class _Log:
    def __init__(self) -> None:
        self._time_left, self._file, self._due = TimeLeft(), -1, 0.0

    def show(self, now: BatchProgress) -> None:
        line = _describe(now, self._time_left)
        if now.files_done != self._file:
            self._file, self._due = now.files_done, time.monotonic() + _LOG_SECONDS
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _LOG_SECONDS
            print(line, file=sys.stderr, flush=True)


@contextmanager
def _bar() -> Iterator[Show]:
    from rich import progress as bars
    from rich.console import Console

    columns = (bars.BarColumn(20), bars.TextColumn("{task.description}", markup=False))
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        files, endless, step = (bar.add_task("", total=total, visible=False) for total in (1, None, 1))
        batch_time, step_time = TimeLeft(), TimeLeft()

        def show(now: BatchProgress) -> None:
            done = Progress(f"{now.n_files} files", now.files_done / now.n_files)
            count = f"{now.files_done} of {now.n_files} files{batch_time.suffix(done)}"
            bar.update(files, completed=done.fraction, description=count, visible=now.n_files > 1)
            # rich cannot take a task's total away again, so work of unknown length has a bar of its own.
            doing = _describe(now, step_time)
            bar.update(endless, description=doing, visible=now.fraction is None)
            bar.update(step, completed=now.fraction or 0, description=doing, visible=now.fraction is not None)

        yield show
